"""The methods paragraph: what was done, in sentences that a paper can take as they are."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from platform import python_version
from typing import Any

from repscope import metrics
from repscope._base import in_words
from repscope._questions.common.result import Answer
from repscope._questions.pair.result import Comparison

_PREPROCESSING = {
    "platonic": "Each model's features were clamped at the mean 0.95 quantile of their magnitudes, and each "
    "row was scaled to unit length (Huh et al. 2024).",
    "unit": "Each row of features was scaled to unit length.",
    "zscore": "Each feature was standardised to zero mean and unit variance.",
}
_AGGREGATES = {
    "max": "the closest pair",
    "mean": "the mean over all pairs",
    "row-max": "the mean best match of the first model's layers",
    "column-max": "the mean best match of the second model's layers",
    "diagonal": "the mean over corresponding layers",
    "matched": "the mean over the best one-to-one assignment of layers",
    "max-adjusted": "the largest (score − chance) / (best possible − chance)",
}


def methods(results: Sequence[Comparison]) -> str:
    return " ".join(_sentences(results))


def measuring(results: Sequence[Answer]) -> Iterator[str]:
    """What was measured, on how many items, after what preparation."""
    fewest, most = min(r.n for r in results), max(r.n for r in results)
    rows = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"Representations of {rows} items were compared by {in_words(map(_with_parameters, results))}."
    for name in dict.fromkeys(r.metric.partition(":")[0] for r in results):
        if name in metrics.names() and (text := type(metrics.get(name)).__doc__):
            yield f"{name}: {text.splitlines()[0].replace('`', '')}"
    yield from (_PREPROCESSING[name] for name in _found(results, "preprocess"))
    for control in _found(results, "control"):
        if _found(results, "control_directions") == [0]:  # an RDM or a kernel, which takes no rows
            yield (
                f"Scores are partial correlations of the metric's matrices, given {control}. Under each "
                "permutation one residual was permuted and regressed again, so p-values are approximate."
            )
        else:
            yield (
                f"The linear effect of {control} was removed from every layer. Scores are those of Theil's "
                "BLUS residuals (Theil 1965; Winkler et al. 2020), and the count of items is that of those "
                "rows."
            )


def aggregate_in_words(name: str) -> str:
    return f"{_AGGREGATES[name]} ({name})" if name in _AGGREGATES else name


def _found(results: Sequence[Answer], setting: str) -> list[Any]:
    return [value for value in dict.fromkeys(r.settings.get(setting) for r in results) if value is not None]


def _sentences(results: Sequence[Comparison]) -> Iterator[str]:
    found = partial(_found, results)
    yield from measuring(results)
    if layered := any(r.scores.size > 1 for r in results) or found("aggregate") != ["max"]:
        ways = map(aggregate_in_words, found("aggregate"))
        yield f"Every pair of layers was scored, and the table was summarised by {in_words(ways)}."
    seeds = "".join(f" (seed {seed})" for seed in found("seed"))
    whole = ", each applied to all layers at once" if layered and "moments" not in found("null") else ""
    yield f"The null distribution came from {in_words(found('design'), 'or')}{seeds}{whole}."
    if "moments" in found("null"):
        yield (
            "The null is approximate. Its mean and variance are those of all permutations (Kazi-Aoual et al. "
            "1995), and its shape is a Pearson type III curve with widened tails. The p-value is the share "
            "of its draws, and of the real score, that are at least as good."
        )
    elif "shift" in found("shuffle"):
        yield "The p-value is that of the conservative shift test (Harris 2020, arXiv:2012.06862)."
    else:
        yield "The p-value is the share of pairings, the real one included, that scored at least as well."
    unbounded = any(r.settings["bound"] is None for r in results)
    yield (
        f"Scores were calibrated at α = {results[0].alpha:g} as max(0, (score − threshold) / (best possible "
        "− threshold)), where the threshold is the score that must be beaten for p ≤ α (Gröger, Wen and "
        "Brbić 2026, arXiv:2602.14486)"
        + ("; a metric with no best score was not rescaled." if unbounded else ".")
    )
    if any(r.scores.size > 1 for r in results):
        yield (
            "P-values of single layer pairs were adjusted for the whole table by its largest standardised "
            "score (Westfall and Young 1993)."
        )
    yield from (f"The {100 * level:g}% intervals come from half-samples." for level in found("interval"))


def software(results: Sequence[Answer]) -> str:
    ours = in_words(r.settings["version"] for r in results)
    others = ", ".join(f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "Numba"))
    return f"The analysis used repscope {ours} (Python {python_version()}, {others})."


def _with_parameters(result: Answer) -> str:
    parameters = ", ".join(f"{key} = {value}" for key, value in result.settings["parameters"].items())
    return f"{result.metric.partition(':')[0]} ({parameters})" if parameters else result.metric
