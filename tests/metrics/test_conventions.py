"""The docs' conversions to other tools' numbers, against the plain definitions of those."""

import numpy as np
import pytest
import reference
from pytest import approx
from reference import centre, gram, related
from scipy import linalg, stats

import repscope as rs

X, Y = related(50, [5, 8], seed=0)


def ours(metric):
    return rs.similarity(X, Y, metric)


def padded(x):
    return np.pad(x, [(0, 0), (0, 8 - x.shape[1])])


def unit(matrix):
    return matrix / np.linalg.norm(matrix)


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(min=0)) @ vectors.T


def gap_after_rotating(a, b):
    return np.linalg.norm(a @ linalg.orthogonal_procrustes(a, b)[0] - b)


def test_angular_cka_is_the_angle_between_the_gram_matrices():
    angle = linalg.subspace_angles(gram(X).reshape(-1, 1), gram(Y).reshape(-1, 1))[0]
    assert np.arccos(ours("cka")) == approx(angle, abs=1e-5)


def test_procrustes_distances_are_what_the_best_rotation_leaves():
    gap = gap_after_rotating(unit(padded(centre(X))), unit(centre(Y)))
    assert 2 - 2 * ours("procrustes") == approx(gap**2)


def test_normalised_bures_similarity():
    fidelity = np.trace(root(root(gram(X)) @ gram(Y) @ root(gram(X))))
    assert ours("procrustes") == approx(fidelity / np.sqrt(np.trace(gram(X)) * np.trace(gram(Y))), abs=1e-6)


def test_the_angle_between_whitened_layers():
    a, b = (unit(padded(side @ np.linalg.inv(root(side.T @ side)))) for side in (centre(X), centre(Y)))
    assert np.arccos(ours("cca") * np.sqrt(5 / 8)) == approx(2 * np.arcsin(gap_after_rotating(a, b) / 2))


def test_rsa_of_correlation_matrices():
    pairs = np.triu_indices(50, 1)
    expected = stats.spearmanr(np.corrcoef(X)[pairs], np.corrcoef(Y)[pairs])[0]
    assert ours("rsa:distance=correlation") == approx(expected, abs=1e-6)


def test_the_length_of_the_common_subsequence():
    lists = zip(reference.neighbours(X, 7), reference.neighbours(Y, 7), strict=True)
    assert 7 * ours("lcs-knn:k=7") == approx(np.mean([len(a) * reference.lcs(a, b) for a, b in lists]))


def test_isoscore():
    variances, d = np.linalg.eigvalsh(np.cov(Y.T)), 8
    defect = np.linalg.norm(np.sqrt(d) * unit(variances) - 1) / np.sqrt(2 * (d - np.sqrt(d)))
    expected = ((d - defect**2 * (d - np.sqrt(d))) ** 2 - d) / (d * (d - 1))
    assert (rs.geometry.spectrum(Y).participation_ratio - 1) / (d - 1) == approx(expected)


def test_rankme_of_the_covariance():
    expected = np.exp(stats.entropy(np.linalg.eigvalsh(np.cov(Y.T))))
    assert rs.geometry.spectrum(Y).effective_rank == approx(expected)


@pytest.mark.parametrize("widths", [(18, 18), (12, 25), (25, 12)])
def test_pwcca_takes_the_mean_weight_over_all_bases_of_what_both_layers_must_span(widths):
    x, y = related(30, widths, seed=1)
    found, generator = rs.similarity(x, y, "pwcca"), np.random.default_rng(0)
    for rows in (generator.permutation(30) for _ in range(3)):
        assert rs.similarity(3 * x[rows, ::-1], y[rows], "pwcca") == approx(found, abs=1e-9)
    assert found == approx(reference.pwcca(x, y), abs=1e-7)

    qx, qy, shared = linalg.orth(centre(x)), linalg.orth(centre(y)), sum(widths) - 29
    u, correlations, _ = np.linalg.svd(qx.T @ qy, full_matrices=False)
    loadings, turns = centre(x).T @ qx @ u, stats.ortho_group.rvs(shared, 1000, generator)
    weights = np.abs(loadings).sum(axis=0)
    weights[:shared] = np.abs(loadings[:, :shared] @ turns).sum(axis=1).mean(axis=0)
    assert found == approx(np.average(correlations, weights=weights), abs=5e-4)
