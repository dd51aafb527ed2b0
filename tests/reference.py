"""Each metric as its plain float64 definition, sharing no code with the package."""

from functools import partial

import numpy as np
from scipy import linalg, sparse, stats
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist, pdist, squareform


def centre(x):
    return x - x.mean(axis=0)


def cos(a, b):
    return np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b))


def double_centre(m):
    return centre(centre(m).T)


def hsic(k, m):
    n, k, m = len(k), k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
    return (np.sum(k * m.T) + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * k.sum(0) @ m.sum(1) / (n - 2)) / (
        n * (n - 3)
    )


def unbiased(k, m):
    return hsic(k, m) / np.sqrt(hsic(k, k) * hsic(m, m))


def gram(x):
    return centre(x) @ centre(x).T


def cka(x, y):
    return cos(gram(x), gram(y))


def cka_depcols(x, y):
    def own(a):
        columns = sum(hsic(np.outer(c, c), np.outer(c, c)) for c in centre(a).T)
        return (hsic(gram(a), gram(a)) - columns) * a.shape[1] / (a.shape[1] - 1)

    return hsic(gram(x), gram(y)) / np.sqrt(own(x) * own(y))


def rbf(x, median=1, sigma=None):
    squares = cdist(x, x, "sqeuclidean")
    return np.exp(-squares / (2 * (median**2 * np.median(squares) if sigma is None else sigma**2)))


def cka_rbf(x, y, **bandwidth):
    return cos(double_centre(rbf(x, **bandwidth)), double_centre(rbf(y, **bandwidth)))


def tau_a(a, b):
    return sum(np.sign(a - u) @ np.sign(b - v) for u, v in zip(a, b, strict=True)) / (len(a) * (len(a) - 1))


def rsa(x, y, distance="euclidean", corr=lambda a, b: stats.spearmanr(a, b)[0]):
    return corr(pdist(x, distance), pdist(y, distance))


def neighbours(x, k, distance="cosine"):
    distances = cdist(x, x, distance)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def by_row(score):
    def metric(x, y, k=10, distance="cosine"):
        lists = zip(neighbours(x, k, distance), neighbours(y, k, distance), strict=True)
        return np.mean([score(list(a), list(b)) for a, b in lists])

    return metric


def lcs(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = table[i, j] + 1 if a[i] == b[j] else max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1] / len(a)


def edit(a, b):
    table = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = min(table[i, j] + (a[i] != b[j]), table[i, j + 1] + 1, table[i + 1, j] + 1)
    return 1 - table[-1, -1] / len(a)


mknn = by_row(lambda a, b: len(set(a) & set(b)) / len(a))


def cycle_knn(x, y, k=10):
    near_x, near_y = neighbours(x, k), neighbours(y, k)
    return np.mean([i in near_x[near_y[i]] for i in range(len(x))])


def cknna(x, y, k=10):
    def kernel_and_mask(a):
        mask = np.zeros((len(a), len(a)))
        np.put_along_axis(mask, neighbours(a, k), 1, axis=1)
        return 1 - cdist(a, a, "cosine"), mask

    (kx, mx), (ky, my) = kernel_and_mask(x), kernel_and_mask(y)
    return hsic(mx * my * kx, mx * my * ky) / np.sqrt(hsic(mx * kx, mx * kx) * hsic(my * ky, my * ky))


def cca(x, y):
    return np.cos(linalg.subspace_angles(centre(x), centre(y))).mean()


def svcca(x, y, components=None):
    def leading(a):
        u, s, _ = np.linalg.svd(centre(a), full_matrices=False)
        return u[:, : components or 1 + np.sum(np.cumsum(s**2) / np.sum(s**2) < 0.99)]

    return cca(leading(x), leading(y))


def pwcca(x, y):
    qx, qy = linalg.orth(centre(x)), linalg.orth(centre(y))
    u, correlations, _ = np.linalg.svd(qx.T @ qy, full_matrices=False)
    loadings = centre(x).T @ qx @ u
    weights, tied = np.abs(loadings).sum(axis=0), correlations > 1 - 1e-12
    if (m := tied.sum()) > 1:  # the mean over directions, of which one squared coordinate has this law
        mean_coordinate = stats.beta(1 / 2, (m - 1) / 2).expect(np.sqrt)
        weights[tied] = mean_coordinate * np.linalg.norm(loadings[:, tied], axis=1).sum()
    return np.average(correlations, weights=weights)


def procrustes(x, y):
    return (
        np.linalg.norm(centre(x).T @ centre(y), "nuc") / np.linalg.norm(centre(x)) / np.linalg.norm(centre(y))
    )


def matching(x, y):
    table = np.corrcoef(x.T, y.T)[: x.shape[1], x.shape[1] :]
    return table[linear_sum_assignment(-table)].mean()


def soft_matching(x, y):
    """As a linear programme over the plan."""
    p, q = x.shape[1], y.shape[1]
    table = np.corrcoef(x.T, y.T)[:p, p:]
    sums = sparse.vstack([sparse.kron(np.eye(p), np.ones((1, q))), sparse.kron(np.ones((1, p)), np.eye(q))])
    return -linprog(-table.ravel(), A_eq=sums, b_eq=[1 / p] * p + [1 / q] * q).fun


def aligned_cosine(x, y):
    u, _, vt = np.linalg.svd(x.T @ y, full_matrices=False)
    products = np.sum((x @ u) * (y @ vt.T), axis=1)
    return np.mean(products / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1))


def second_order_cosine(x, y, k=10, distance="cosine"):
    unions = map(np.union1d, neighbours(x, k, distance), neighbours(y, k, distance))
    rows = zip(cdist(x, x, distance), cdist(y, y, distance), unions, strict=True)
    return np.mean([cos(a[union], b[union]) for a, b, union in rows])


def imbalance(x, y, k=1, distance="euclidean"):
    distances = cdist(y, y, distance)
    np.fill_diagonal(distances, np.inf)
    ranks = stats.rankdata(distances, axis=1)
    return 2 / len(x) * np.take_along_axis(ranks, neighbours(x, k, distance), axis=1).mean()


def predictivity(x, y, folds):
    """Ridge by its normal equations, with the penalty chosen by a bound on generalised cross-validation."""

    def ratio(matrix):
        return np.sum(matrix**2) ** 2 / np.sum((matrix.T @ matrix) ** 2)

    error = 0
    for fold in np.unique(folds):
        test = folds == fold
        a, b, fits = centre(x[~test]), centre(y[~test]), []
        for penalty in np.logspace(-6, 6, 25) * np.sum(a**2) / np.linalg.matrix_rank(a):
            solver = a.T @ np.linalg.inv(a @ a.T + penalty * np.eye(len(a)))
            removed = np.eye(len(a)) - 1 / len(a) - a @ solver
            freedom = min(20, ratio(removed) * ratio(centre(y)))
            bound = np.sum((removed @ b) ** 2) * freedom / stats.chi2.ppf(0.01, freedom)
            fits.append((bound / np.trace(removed) ** 2, solver @ b))
        weights = min(fits, key=lambda fit: fit[0])[1]
        error += np.sum((y[test] - y[~test].mean(0) - (x[test] - x[~test].mean(0)) @ weights) ** 2)
    return 1 - error / np.sum(centre(y) ** 2)


def rho_a(a, b):
    return 12 * centre(stats.rankdata(a)) @ centre(stats.rankdata(b)) / (len(a) ** 3 - len(a))


def whitened_cosine(a, b):
    """The cosine under the inverse covariance of the distances between items of white noise."""
    n = len(squareform(a))
    first, second = np.triu_indices(n, 1)
    contrasts = np.eye(n)[first] - np.eye(n)[second]
    solved_a, solved_b = np.linalg.solve((contrasts @ contrasts.T) ** 2, np.column_stack([a, b])).T
    return a @ solved_b / np.sqrt((a @ solved_a) * (b @ solved_b))


DEFINITIONS = {
    "cka": cka,
    "cka-unbiased": lambda x, y: unbiased(gram(x), gram(y)),
    "cka-depcols": cka_depcols,
    "cka-rbf": cka_rbf,
    "cka-rbf:median=0.3": partial(cka_rbf, median=0.3),
    "cka-rbf:sigma=2": partial(cka_rbf, sigma=2),
    "cka-rbf:unbiased=true": lambda x, y: unbiased(rbf(x), rbf(y)),
    "dcor": lambda x, y: np.sqrt(cos(double_centre(cdist(x, x)), double_centre(cdist(y, y)))),
    "rsa": rsa,
    "rsa:distance=correlation": partial(rsa, distance="correlation"),
    "rsa:distance=cosine,corr=pearson": partial(
        rsa, distance="cosine", corr=lambda a, b: stats.pearsonr(a, b)[0]
    ),
    "rsa:distance=sqeuclidean,corr=cosine": partial(rsa, distance="sqeuclidean", corr=cos),
    "rsa:corr=kendall": partial(rsa, corr=lambda a, b: stats.kendalltau(a, b)[0]),
    "rsa:corr=kendall-a": partial(rsa, corr=tau_a),
    "rsa:corr=rho-a": partial(rsa, corr=rho_a),
    "rsa:corr=whitened-cosine": partial(rsa, corr=whitened_cosine),
    "rsa:corr=whitened-pearson": partial(rsa, corr=lambda a, b: whitened_cosine(centre(a), centre(b))),
    "mknn": mknn,
    "mknn:k=3,distance=euclidean": partial(mknn, k=3, distance="euclidean"),
    "jaccard": by_row(lambda a, b: len(set(a) & set(b)) / len(set(a) | set(b))),
    "cycle-knn:k=4": partial(cycle_knn, k=4),
    "cknna": cknna,
    "lcs-knn": by_row(lcs),
    "edit-knn": by_row(edit),
    "cca": cca,
    "svcca": svcca,
    "svcca:components=3": partial(svcca, components=3),
    "pwcca": pwcca,
    "procrustes": procrustes,
    "shape-distance": lambda x, y: np.arccos(procrustes(x, y)),
    "matching": matching,
    "second-order-cosine": second_order_cosine,
    "second-order-cosine:k=3,distance=euclidean": partial(second_order_cosine, k=3, distance="euclidean"),
    "aligned-cosine": aligned_cosine,
    "imbalance": imbalance,
    "imbalance:k=3": partial(imbalance, k=3),
    "soft-matching": soft_matching,
}


def rule(observed, null, alpha, bound=1.0):
    """The p-value, threshold and calibrated score, in exact arithmetic where it matters."""
    from fractions import Fraction
    from math import ceil

    null = np.where(np.isclose(null, observed, rtol=0, atol=1e-12), observed, null)
    threshold = sorted([observed, *null])[ceil((1 - Fraction(str(alpha))) * (len(null) + 1)) - 1]
    excess = max(0, observed - threshold)
    calibrated = excess if bound is None or excess == 0 else excess / (bound - threshold)
    return (1 + np.sum(null >= observed)) / (len(null) + 1), threshold, calibrated


def related(n, widths, seed, noise=1.0):
    """Layers that share three factors, so that their columns are correlated and every metric is defined."""
    generator = np.random.default_rng(seed)
    latent = generator.standard_normal((n, 3))
    return [
        latent @ generator.standard_normal((3, d)) + noise * generator.standard_normal((n, d)) for d in widths
    ]
