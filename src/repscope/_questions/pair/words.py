"""The report of one pair of representations."""

from collections.abc import Iterator, Sequence
from functools import partial

from repscope._base import in_words
from repscope._questions.common.methods import aggregate_in_words, measuring, values_of
from repscope._questions.common.report import Page, Picture
from repscope._questions.pair.result import Comparison

_LABELS = ("x", "y")


def page(results: Sequence[Comparison], names: Sequence[str]) -> Page:
    """The results are those of one pair under one or more metrics."""
    # The page names the sides, so the null's title need not.
    null = Picture("The observed score among those of shuffled pairings", "null", (5.2, 3.4), _LABELS)
    table = Picture("The raw score of each pair of layers", "table", (5.6, 4.4))
    return Page(
        results=results,
        title=f"{names[0]} against {names[1]}",
        pictures=[table, null._replace(inches=(5.2, 4.4))] if results[0].scores.size > 1 else [null],
        methods=_sentences(results),
        labels=_LABELS,
        template="comparison.html",
    )


def methods(results: Sequence[Comparison]) -> str:
    return " ".join([*measuring(results), *_sentences(results)])


def _sentences(results: Sequence[Comparison]) -> Iterator[str]:
    found = partial(values_of, results)
    if layered := any(r.scores.size > 1 for r in results) or found("aggregate") != ["max"]:
        ways = map(aggregate_in_words, found("aggregate"))
        yield f"Every pair of layers was scored, and the table was summarised by {in_words(ways)}."
    for count in found("neighbours"):
        yield f"A k under 1 is a share of the items, which came to {count:,} neighbours."
    for count in found("queries"):
        yield f"The score is the mean over {count:,} random items, each with its exact neighbours among all."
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
