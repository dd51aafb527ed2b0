"""The results and the trends as tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from repscope.study._finished import Finished, PairView
from repscope.study._samples import sample_count
from repscope.study._trends import Trend

_NUMBERS = ("raw", "calibrated", "pvalue", "qvalue", "threshold", "chance")
_COLUMNS = ("left", "right", "metric", *_NUMBERS, "aggregate", "alpha", "n", "permutations")
_COLUMNS_AFTER = ("best_left", "best_right", "interval_low", "interval_high", "notes", "error")
_TRENDS = ("side", "number", "metric", "aggregate", "score", "models", "rho", "rho_within", "pvalue")


def results_table(study: Finished) -> pd.DataFrame:
    """Columns for sizes, untrained controls and a control are there only if the study has those."""
    columns = [*_COLUMNS, *_COLUMNS_AFTER]
    if study.is_sampled:
        columns += ["rows", "samples"]
    for side in ("left", "right"):
        if any(model.untrained_control for model in study.paired(side).values()):
            columns.append(f"untrained_{side}")
    if any(result.settings.get("control") for result in study.results.values()):
        columns.append("control")
    table = pd.DataFrame([_row(study, cell) for cell in study.cells()], columns=columns)
    # A failed row must not make the counts floats.
    return table.astype({name: "Int64" for name in ("n", "permutations", "samples") if name in columns})


def _row(study: Finished, cell: PairView) -> dict[str, Any]:
    row: dict[str, Any] = {**cell._asdict(), "alpha": study.alpha}
    if cell in study.failures:
        return row | {"error": study.failures[cell]}
    result = study.results[cell]
    row |= {name: getattr(result, name) for name in (*_NUMBERS, "n") if name != "qvalue"}
    row |= zip(("best_left", "best_right"), result.best_layers, strict=True)
    row |= zip(("interval_low", "interval_high"), result.interval or (), strict=False)
    for side in ("left", "right"):
        if (untrained := study.with_untrained(cell, side)) is not None:
            row[f"untrained_{side}"] = untrained.calibrated
    notes: list[str] = list(result.notes)
    if result.settings.get("null") == "moments":
        notes.insert(0, "The null is approximate, and drawn from moments.")
    return row | {
        "qvalue": study.qvalues[cell],
        "permutations": len(result.null),
        "notes": " | ".join(notes) or None,
        "samples": sample_count(result),
        "control": result.settings.get("control"),
    }


def trends_table(trends: Sequence[Trend]) -> pd.DataFrame:
    rows = [
        {**vars(trend), **trend.view._asdict(), **vars(test), "score": score, "models": len(trend.points)}
        | {"notes": " | ".join(trend.notes)}
        for trend in trends
        for score, test in trend.tests.items()
    ]
    sizes = ["rows"] if any(trend.view.rows for trend in trends) else []
    return pd.DataFrame(rows, columns=[*_TRENDS, "least_pvalue", "notes", *sizes])
