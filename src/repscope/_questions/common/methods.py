"""The methods paragraph: what was done, in sentences that a paper can take as they are."""

from collections.abc import Iterator, Sequence
from platform import python_version
from typing import Any

from repscope import metrics
from repscope._base import in_words
from repscope._questions.common.result import Answer

_PREPROCESSING = {
    "platonic": "Each model's features were clamped at the mean 0.95 quantile of their magnitudes, and each "
    "row was scaled to unit length (Huh et al. 2024).",
    "unit": "Each row of features was scaled to unit length.",
    "zscore": "Each feature was standardised to zero mean and unit variance.",
}
_CONTROLS = {
    "stripped": "It was removed from the Gram matrices of unbiased CKA, with the noise variance of each row.",
    "blus": "Other scores are those of BLUS residuals (Theil 1965; Winkler et al. 2020), and the count of "
    "items is that of those rows.",
    "residuals": "Other scores are those of the residuals.",
    "partial": "Correlations of matrices are partial correlations, given the control's matrices.",
}
_TEST_BEYOND = (
    "Every p-value is at least that of unbiased CKA beyond the control, tested by flipping the signs of "
    "independent rows or groups."
)
_AGGREGATES = {
    "max": "the closest pair",
    "mean": "the mean over all pairs",
    "row-max": "the mean best match of the first model's layers",
    "column-max": "the mean best match of the second model's layers",
    "diagonal": "the mean over corresponding layers",
    "matched": "the mean over the best one-to-one assignment of layers",
    "max-adjusted": "the largest (score − chance) / (best possible − chance)",
}


def measuring(results: Sequence[Answer]) -> Iterator[str]:
    """What was measured, on how many items, after what preparation."""
    fewest, most = min(r.n for r in results), max(r.n for r in results)
    rows = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"Representations of {rows} items were compared by {in_words(map(_with_parameters, results))}."
    for name in dict.fromkeys(r.metric.partition(":")[0] for r in results):
        if name in metrics.names() and (text := type(metrics.get(name)).__doc__):
            yield f"{name}: {text.splitlines()[0].replace('`', '')}"
    yield from (_PREPROCESSING[name] for name in values_of(results, "preprocess"))
    for effects in values_of(results, "control_effects") or values_of(results, "control"):
        yield f"The control was {effects}."
    yield from (_CONTROLS[method] for method in values_of(results, "control_method"))
    if values_of(results, "control_method"):
        yield _TEST_BEYOND


def aggregate_in_words(name: str) -> str:
    return f"{_AGGREGATES[name]} ({name})" if name in _AGGREGATES else name


def values_of(results: Sequence[Answer], setting: str) -> list[Any]:
    """The distinct values of a setting, other than None."""
    return [value for value in dict.fromkeys(r.settings.get(setting) for r in results) if value is not None]


def software(results: Sequence[Answer]) -> str:
    from importlib.metadata import version  # slow to import

    ours = in_words(r.settings["version"] for r in results)
    others = ", ".join(f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "Numba"))
    return f"The analysis used repscope {ours} (Python {python_version()}, {others})."


def _with_parameters(result: Answer) -> str:
    parameters = ", ".join(f"{key} = {value}" for key, value in result.settings["parameters"].items())
    return f"{result.metric.partition(':')[0]} ({parameters})" if parameters else result.metric
