"""Data whose truth is known, for the tests and for the figures of `benchmarks/levels.py`."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.spatial.distance import pdist
from scipy.stats import ttest_1samp

import repscope as rs
from repscope._chance.aggregates import Aggregate
from repscope._scoring import Options, prepare, score

QUICK = {"permutations": 19, "workers": 1}

# The number of controls, the columns of each side, and the noise. Both sides are linear in the controls.


def mispaired_pvalues(metric, n, seed, width=5):
    """The p-values of a twentieth of n items, whose partners are those of items outside the sample."""
    generator, count = np.random.default_rng(seed), n // 20
    shared = generator.standard_normal((n + count, width))
    x, y = (shared + 0.5 * generator.standard_normal(shared.shape) for _ in "xy")
    return rs.compare_items(x[:n], y[np.r_[n : n + count, count:n]], metric, rng=seed, workers=1).pvalues[
        :count
    ]


def conditions(seed, sizes, noisier=1.0, shift=0.0, rows=60):
    """Models of one layer, and their conditions. The second has more noise, or a part of its own."""
    generator = np.random.default_rng(seed)
    shared, own = generator.standard_normal((2, rows, 6))
    labels = [condition for condition, size in enumerate(sizes) for _ in range(size)]
    models = {
        f"m{number}": shared
        + label * shift * own
        + 0.5 * noisier**label * generator.standard_normal((rows, 6))
        for number, label in enumerate(labels)
    }
    return models, labels


def compared(seed, sizes, **options):
    models, labels = conditions(seed, sizes, **options)
    return rs.compare_models(models, conditions=labels, permutations=199, rng=seed, workers=1)


def usual_gap_pvalue(result):
    """The mean score within conditions less that between, under the same permutations of the labels."""
    table, labels = result.scores[0], np.array(result.conditions)

    def gap(labels):
        first, off = labels == "0", ~np.eye(len(labels), dtype=bool)
        within = [table[np.outer(kind, kind) & off].mean() for kind in (first, ~first)]
        return np.mean(within) - table[np.outer(first, ~first)].mean()

    generator = np.random.default_rng(0)
    return (1 + sum(gap(generator.permutation(labels)) >= gap(labels) for _ in range(99))) / 100


AGGREGATES = ("max", "mean", "row-max", "column-max", "top:k=5", "diagonal", "matched", "max-adjusted")
AWKWARD_KINDS = ("gaussian", "heavy", "sparse", "very sparse", "outliers", "long rows", "classes", "repeats")


def awkward_layers(kind, n, width, generator, count=6):
    """Layers that share a part, and whose rows are of one kind."""
    base, lengths = generator.standard_normal((n, width)), np.ones((n, 1))
    if kind == "heavy":
        lengths = generator.chisquare(5, (n, 1)) ** -0.5
    if kind in ("outliers", "long rows"):
        rows, length = (3, 10) if kind == "outliers" else (n // 7, 3)
        lengths[generator.choice(n, rows, replace=False)] = length
    layers = (base + generator.standard_normal((count, n, width))) * lengths
    if "sparse" in kind:
        layers *= generator.random(layers.shape) < (0.02 if kind == "very sparse" else 0.1)
    if kind == "repeats":
        layers[:, : n // 10] = layers[:, -(n // 10) :]
    return list(np.eye(5)[generator.integers(0, 5, (count, n))] if kind == "classes" else layers)


def moment_levels(x, y, metric, permutations, alphas=(0.05,), aggregates=AGGREGATES, **options):
    """By aggregate and alpha, the share of real permutations that the null from moments rejects."""
    chosen, tables = rs.metrics.get(metric), {}
    for null, count in (("moments", 20_000), ("permutations", permutations)):
        settings = Options.from_keywords(null=null, permutations=count, shuffle="free", **options)
        with settings.run.started("Comparing"):
            sides = prepare({"x": x, "y": y}, [chosen], settings)
            tables[null] = score(chosen, sides["x"], sides["y"], sides.design).tables
    levels = {}
    for name in aggregates:
        aggregate = Aggregate.of(name)
        chance = tables["moments"].chance() if name == "max-adjusted" else None
        drawn, real = (aggregate.totals(each, chance).scores[1:] for each in tables.values())
        levels |= {(name, alpha): np.mean(real >= np.quantile(drawn, 1 - alpha)) for alpha in alphas}
    return levels


STUDY_ITEMS = 30
STUDY_LAYERS = 4
# Under each of these nulls, what a study must not claim.
STUDY_CASES = {
    "subjects share nothing": ("pvalue", "both"),
    "they share structure; the model is random": ("pvalue", "both"),
    "subjects' effects vary about 0": ("both",),
    "two models are equally good": ("differences",),
    "the same, but subjects favour different ones": ("differences",),
}


def brain_study(case, count, layers, seed, advantage=0.0):
    """Models and subjects as RDMs. The model "first" has this many layers, and "second" has one.

    A subject is a weighted sum of all those layers, of a structure that no model has, and of its own noise.
    """
    generator = np.random.default_rng(seed)

    def rdms(number):
        points = generator.standard_normal((number, STUDY_ITEMS, 5))
        return np.array([pdist(each, "sqeuclidean") for each in points])

    parts, (shared,), noise = rdms(layers + 1), rdms(1), rdms(count)
    place = list(STUDY_CASES).index(case)
    mean, spread = [(0, 0), (0, 0), (0, 0.5), (0.5, 0), (0.5, 0.5)][place]
    weights = mean + spread * generator.standard_normal((count, layers + 1))
    weights[:, 0] += advantage
    subjects = weights @ parts + (place == 1) * shared + noise
    models = {"first": [rs.RDM(part) for part in parts[:-1]], "second": rs.RDM(parts[-1])}
    return models, {f"s{number}": rs.RDM(subject) for number, subject in enumerate(subjects)}


def study_claims(case, count, layers, corr, seed, advantage=0.0):
    """Whether each test rejects at 0.05 in one simulated study."""
    models, subjects = brain_study(case, count, layers, seed, advantage)
    options = {"metric": f"rsa:corr={corr}", "rng": seed, "workers": 1}
    if STUDY_CASES[case] == ("differences",):
        result = rs.compare_subjects(models, subjects, permutations=19, **options)
        return {"differences": result._differences[0].pvalue <= 0.05}
    result = rs.compare_subjects(
        {"first": models["first"]}, subjects, permutations=99, interval=None, **options
    )
    (row,) = result._rows
    scores = result.scores["first"][:, result.layers["first"].index(row.best_layer), 0]
    return {
        "pvalue": row.pvalue <= 0.05,
        "both": max(row.pvalue, row.pvalue_subjects) <= 0.05,
        "t-test": ttest_1samp(scores, 0, alternative="greater").pvalue <= 0.05,
    }


def time_course(seed, count, mean, spread):
    """Subjects follow the model at the last five of eight times, each by a slope of its own."""
    generator = np.random.default_rng(seed)
    model = pdist(generator.standard_normal((20, 3)))
    slopes = mean + spread * generator.standard_normal(count)
    effects = np.outer(np.arange(8) >= 3, (model - model.mean()) / model.std())
    subjects = {
        f"s{number}": [rs.RDM(rdm) for rdm in 20 + slope * effects + generator.standard_normal(effects.shape)]
        for number, slope in enumerate(slopes)
    }
    options = {"series": True, "interval": None, "permutations": 199, "rng": seed, "workers": 1}
    return rs.compare_subjects({"m": rs.RDM(model)}, subjects, **options)


LONG = 200
UNEQUAL = np.sort(np.random.default_rng(0).integers(0, 20, LONG))
SCATTERED = np.random.default_rng(1).permutation(LONG)


def noise(generator, d, n=LONG):
    return generator.normal(size=(n, d))


def autoregressive(generator, d, rho=0.9):
    return lfilter([1], [1, -rho], noise(generator, d, LONG + 50), axis=0)[50:]


def clustered(generator, d, labels):
    return noise(generator, d, labels.max() + 1)[labels] + 0.5 * noise(generator, d)


DEPENDENT_ROWS = {
    "weak AR": lambda g, d: autoregressive(g, d, 0.2),
    "AR": autoregressive,
    "alternating": lambda g, d: autoregressive(g, d, -0.7),
    "walk": lambda g, d: noise(g, d).cumsum(axis=0),
    "smoothed over 3": lambda g, d: gaussian_filter1d(noise(g, d), 3, axis=0),
    "smoothed over 8": lambda g, d: gaussian_filter1d(noise(g, d), 8, axis=0),
    "clusters of 5": lambda g, d: clustered(g, d, np.arange(LONG) // 5),
    "unequal clusters": lambda g, d: clustered(g, d, UNEQUAL),
    "stored groups": lambda g, d: rs.Features(clustered(g, d, SCATTERED // 5), groups=SCATTERED // 5),
    "repeated items": lambda g, d: noise(g, d, 50)[SCATTERED // 4],
    "unequal repeats": lambda g, d: noise(g, d, 20)[UNEQUAL[SCATTERED]],
}


def outcome(x, y, metric="cka-unbiased", **options):
    try:
        result = rs.compare(x, y, metric, permutations=39, workers=1, **options)
    except rs.AmbiguousInput:
        return "refused"
    return "significant" if result.pvalue <= 0.05 else "not"
