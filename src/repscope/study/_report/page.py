"""The report of a study."""

from collections.abc import Iterator, Sequence

from repscope._base import in_words
from repscope._base.files import PathLike
from repscope._chance.trends import DRAWS
from repscope._questions.common.methods import software
from repscope._questions.pair.words import methods
from repscope._show.page import origin, write_page
from repscope.study._finished import Finished
from repscope.study._report import charts, findings
from repscope.study._trends import Trend

MOST_CARDS = 2_000  # pairs times metrics times sizes whose layer table and null are drawn, at about 3 kB each


def write_study_report(study: Finished, trends: Sequence[Trend], path: PathLike) -> None:
    by_axis: dict[tuple[str, str], list[Trend]] = {}
    for trend in trends:
        by_axis.setdefault((trend.side, trend.number), []).append(trend)
    drawn = study.metrics[: max(1, MOST_CARDS // (len(study.pairs) * len(study.sizes)))]
    write_page(
        "study.html",
        path,
        study=study,
        summaries=list(findings.summaries(study)),
        trends=by_axis,
        drawn_metrics=drawn,
        scored={(*cell[:3], cell.rows) for cell in study.cells()},
        drawn_pairs={pair: place for place, pair in enumerate(study.pairs[:MOST_CARDS])},
        numbers=list(dict.fromkeys(key for model in study.models for key in model.numbers)),
        methods=" ".join(_methods(study, trends)),
        charts=charts,
        findings=findings,
        origin=origin,
    )


def _methods(study: Finished, trends: Sequence[Trend]) -> Iterator[str]:
    if not (results := list(study.results.values())):
        return
    yield methods(results)
    if study.is_sampled:
        sizes = in_words(f"{size:,}" for size in study.sizes)
        yield (
            f"The items were cut at random into disjoint samples of {sizes}. Each sample was scored and "
            "calibrated on its own, and the scores were averaged. The p-value is that of the mean raw score, "
            "with the items permuted inside each sample."
        )
    if len(study.pairs) > 1:
        apart = ", and those with an untrained model apart from the others" if study.control_pairs() else ""
        yield (
            "The p-values of the pairs of models were adjusted for each metric and aggregate by the method "
            f"of Benjamini and Hochberg (1995){apart}."
        )
    if any(trend.is_tested for trend in trends):
        yield (
            "For trends, each trained model's score was averaged over its trained partners. The correlation "
            "of ranks taken within families was tested, two-sided, by permuting models within their family "
            f"(all orders, or {DRAWS:,} random ones if there are more), with no adjustment across metrics."
        )
    if any("gain" in trend.tests for trend in trends):
        yield "A model's gain is its calibrated score less that of its untrained control."
    yield software(results)
