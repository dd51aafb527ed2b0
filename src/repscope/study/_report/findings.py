"""What a study found, in plain words and a few numbers. The report and the command both say this."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from repscope._base import in_words
from repscope.study._finished import Finished
from repscope.study._trends import Trend

_SHOWN = 3  # decimals of a score; a smaller lead is not called one


class Summary(NamedTuple):
    """One view over the pairs of trained models, or over all if no pair is that."""

    label: str
    pairs: int
    passed: int
    raw: float
    chance: float
    calibrated: float
    control: float | None  # the mean calibrated score of the pairs with an untrained model
    closest: tuple[str, str] | None


def summaries(study: Finished) -> Iterator[Summary]:
    controls = study.control_pairs()
    for view in study.views:
        if not (results := study.of(view)):
            continue
        cells = [cell for cell in results if cell[:2] not in controls] or list(results)
        untrained = [result.calibrated for cell, result in results.items() if cell[:2] in controls]
        best = max(cells, key=lambda cell: results[cell].calibrated)
        raw, chance, calibrated = (
            fmean(getattr(results[cell], name) for cell in cells) for name in ("raw", "chance", "calibrated")
        )
        passed, control = sum(map(study.passes, cells)), fmean(untrained) if untrained else None
        closest = (best.left, best.right) if study.passes(best) else None
        yield Summary(study.label(view), len(cells), passed, raw, chance, calibrated, control, closest)


def trend_verdict(trend: Trend, score: str, alpha: float) -> str:
    test = trend.tests[score]
    figures = [("rho", test.rho_within if trend.is_tested else test.rho), ("p", test.pvalue)]
    shown = ", ".join(f"{name} {value:.2g}" for name, value in figures if not math.isnan(value))
    found = trend.direction(score, alpha)
    return f"{found} ({shown})" if shown else found


def verdict(study: Finished, found: Sequence[Summary]) -> Iterator[str]:
    """Whether pairs beat shuffled pairing, and how they stand to the controls."""
    trained = " of trained models" if 0 < len(study.control_pairs()) < len(study.pairs) else ""
    every, none = [s for s in found if s.passed == s.pairs], [s for s in found if not s.passed]
    some = [s for s in found if 0 < s.passed < s.pairs]
    counts = [f"{s.passed:,} of {s.pairs:,}" for s in some]
    few = f"{counts[0]} pairs{trained}" if len(set(counts)) == 1 else f"Some pairs{trained}"
    verb = "is" if len(set(counts)) == 1 and some[0].passed == 1 else "are"
    scored = " that has a result" if study.failures else ""
    beyond = next((f"{result._beyond()}," for result in study.results.values() if result._beyond()), "")
    for who, group in (
        (f"Every pair{trained}{scored} is", every),
        (f"{few} {verb}", some),
        (f"No pair{trained}{scored} is", none),
    ):
        if group:
            under = _under(study, [summary.label for summary in group], len(found))
            yield f"{who} above shuffled pairing{beyond} under {under}."
    if trained and (judged := [summary for summary in found if summary.control is not None]):
        above = [s.label for s in judged if round(s.calibrated, _SHOWN) > round(s.control or 0, _SHOWN)]
        others = [s.label for s in judged if s.label not in above]
        but = f", but not under {_under(study, others, len(judged))}" if above and others else ""
        yield (
            "Their mean calibrated score is higher than that of the untrained controls under "
            f"{_under(study, above, len(judged))}{but}; that difference is not tested."
        )


def trend_findings(study: Finished, trends: Sequence[Trend]) -> Iterator[str]:
    """On the trends of one side and number."""
    outcomes: dict[tuple[str, str], list[str]] = {}
    for trend in trends:
        raw, calibrated = (trend.direction(score, study.alpha) for score in ("raw", "calibrated"))
        outcomes.setdefault((raw, calibrated), []).append(study.label(trend.view))
    for (raw, calibrated), labels in outcomes.items():
        under = _under(study, labels, len(trends))
        if raw == "not tested":
            cause = "These are checkpoints" if trends[0].checkpoints else "Some models have no family"
            yield f"{cause}, so the curves are drawn and not tested."
        elif raw == "constant within families":
            yield "The number is constant within each family, so there is no trend to test."
        elif raw == "too few models":
            yield f"The families have too few models to show a trend under {under}."
        elif raw == calibrated == "no clear trend":
            yield f"There is no clear trend under {under}."
        elif raw == calibrated:
            yield f"Agreement {raw} under {under}, both raw and calibrated."
        elif calibrated == "no clear trend":
            yield f"Raw agreement {raw} under {under}, but no clear trend is left after calibration."
        else:
            before = "has no clear trend" if raw == "no clear trend" else raw
            yield f"Calibrated agreement {calibrated} under {under}, while the raw score {before}."
    controlled = [trend for trend in trends if "gain" in trend.tests]
    for found in ("rises", "falls", "no clear trend"):
        labels = [study.label(t.view) for t in controlled if t.direction("gain", study.alpha) == found]
        if labels:
            does = "has no clear trend" if found == "no clear trend" else found
            yield f"The gain over the untrained controls {does} under {_under(study, labels, len(trends))}."


def _under(study: Finished, labels: Sequence[str], total: int) -> str:
    varied = {"metric": True, "aggregate": len(study.aggregates) > 1, "rows": len(study.sizes) > 1}
    choices = [name for name, varies in varied.items() if varies]
    what = "metrics" if len(choices) == 1 else f"choices of {in_words(choices)}"
    if len(labels) == total > 3:
        return f"all {total} {what}"
    if len(labels) > 4:
        return f"{len(labels)} of the {total} {what}"
    return in_words(labels) if labels else "no metric"
