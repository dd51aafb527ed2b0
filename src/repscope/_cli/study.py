"""`repscope study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from repscope._base import counted
from repscope._cli.flags import argument, option
from repscope._cli.printing import print_table, say, tell

if TYPE_CHECKING:
    from repscope.study._finished import Finished
    from repscope.study._trends import Trend


def command(
    study: Annotated[Path, argument("STUDY.toml", "The models, metrics and options.")],
    /,
    *,
    out: Annotated[Path, option("DIR", "For the results; a rerun reuses what is there.")],
    scheduler: Annotated[
        str | None, option("ADDRESS", "Compare on the workers of this Dask scheduler.")
    ] = None,
    shard: Annotated[str | None, option("I/N", "Do part I of N. The last to end writes the results.")] = None,
) -> int:
    from repscope.study._run import run

    outcome = run(study, out, scheduler, shard, tell)
    finished = outcome.study
    failed = len(outcome.failures if finished is None else finished.failures)
    print(f"Results: {outcome.computed:,} computed, {outcome.reused:,} reused, {failed:,} failed.")
    if finished is None:
        for cell, why in outcome.failures.items():
            tell(f"failed: {cell.left} with {cell.right}; {cell.metric}: {why}")
        print("Other results are still missing. If no shard reports the table, run once without --shard.")
    else:
        _summarise(finished, outcome.trends)
        say(f"\nTable:  {out / 'results.csv'}\nReport: {out / 'report.html'}")
    return 1 if failed else 0


def _summarise(study: "Finished", trends: list["Trend"]) -> None:
    from repscope._show.text import wrap_note
    from repscope.study._report.findings import summaries, trend_verdict

    print()
    print_table(
        ("metric", f"q <= {study.alpha:g}", "mean raw", "mean chance", "mean calibrated"),
        (
            (s.label, f"{s.passed} of {s.pairs}", f"{s.raw:.3f}", f"{s.chance:.3f}", f"{s.calibrated:.3f}")
            for s in summaries(study)
        ),
    )
    if trends:
        print()
        scores = ["raw", "calibrated"]
        if any("gain" in trend.tests for trend in trends):
            scores.append("gain")
        print_table(
            ("trend against", "metric", *scores),
            (
                (
                    f"{t.number} ({t.side})",
                    study.label(t.view),
                    *(trend_verdict(t, score, study.alpha) if score in t.tests else "" for score in scores),
                )
                for t in trends
            ),
        )
    notes: list[str] = [*study.notes(), *dict.fromkeys(note for trend in trends for note in trend.notes)]
    if count := len(study.pair_notes()):
        notes.append(f"The report has {counted(count, 'note')} on single models and pairs.")
    for note in notes:
        tell(wrap_note(note))
    for why, cells in study.problems().items():
        tell(f"failed: {study.where(cells)}: {why}")
