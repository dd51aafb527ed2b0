"""The results and the trends as tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from repscope.study.finished import Cell, Finished
from repscope.study.trends import SCORES, Trend

_NUMBERS = ("raw", "calibrated", "pvalue", "qvalue", "threshold", "chance")
_COLUMNS = ("left", "right", "metric", *_NUMBERS, "aggregate", "alpha", "n", "permutations")
_COLUMNS_AFTER = ("best_left", "best_right", "interval_low", "interval_high", "notes", "error")
_TRENDS = ("side", "number", "metric", "aggregate", "score", "models", "rho", "rho_within", "pvalue")


def results_table(study: Finished) -> pd.DataFrame:
    table = pd.DataFrame([_row(study, cell) for cell in study.cells()], columns=[*_COLUMNS, *_COLUMNS_AFTER])
    return table.astype({"n": "Int64", "permutations": "Int64"})  # a failed row must not make them floats


def _row(study: Finished, cell: Cell) -> dict[str, Any]:
    row: dict[str, Any] = {**cell._asdict(), "alpha": study.alpha}
    if cell in study.failures:
        return row | {"error": study.failures[cell]}
    result = study.results[cell]
    row |= {name: getattr(result, name) for name in (*_NUMBERS, "n") if name != "qvalue"}
    row |= zip(("best_left", "best_right"), result.best_layers, strict=True)
    row |= zip(("interval_low", "interval_high"), result.interval or (), strict=False)
    on_null = ["The null is approximate, and drawn from moments."] * (
        result.settings.get("null") == "moments"
    )
    notes = " | ".join([*on_null, *result.notes]) or None
    return row | {"qvalue": study.qvalues[cell], "permutations": len(result.null), "notes": notes}


def trends_table(trends: Sequence[Trend]) -> pd.DataFrame:
    rows = [
        {**vars(trend), **vars(trend.tests[score]), "score": score, "models": len(trend.points)}
        | {"notes": " | ".join(trend.notes)}
        for trend in trends
        for score in SCORES
    ]
    return pd.DataFrame(rows, columns=[*_TRENDS, "least_pvalue", "notes"])
