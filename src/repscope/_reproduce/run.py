"""Running the trials of a claim, and judging them."""

import json
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from repscope._base import DataWarning
from repscope._base.json_values import plain
from repscope._base.progress import Advance, progress_bar
from repscope._chance.streams import Streams
from repscope._reproduce.claim import Claim, Finding, GridCell, Row
from repscope._reproduce.store import TrialFile
from repscope._version import __version__

SAVE_EVERY = 10.0  # seconds: the most that a killed run loses, beside the trial under way


def run_claim(claim: Claim, cells: Sequence[GridCell], seed: int = 0, folder: Path | None = None) -> Finding:
    """With a `folder`, finished trials are kept there and never run twice."""
    rows: list[Row] = []
    total = sum(cell.trials for cell in cells)
    with warnings.catch_warnings(), progress_bar(claim.name, total) as advance:
        warnings.simplefilter("ignore", DataWarning)  # the experiments provoke them on purpose
        for cell in cells:
            for trial in _trials(claim, cell, seed, folder, advance):
                rows += [{**cell.settings, **row} for row in trial]
    table = pd.DataFrame(
        [{key: np.nan if value is None else value for key, value in r.items()} for r in rows]
    )
    return Finding(claim, table, claim.judge(table))


def _trials(
    claim: Claim, cell: GridCell, seed: int, folder: Path | None, advance: Advance
) -> list[list[Row]]:
    # A trial's numbers depend on its own settings alone: not on the rest of the grid, nor on a restart.
    streams = Streams.of(seed).child(claim.name).child(json.dumps(cell.settings, sort_keys=True))
    key = {"claim": claim.name, "settings": cell.settings, "seed": seed, "version": __version__}
    store = None if folder is None else TrialFile(folder, key)
    done = [] if store is None else store.read()[: cell.trials]
    advance(len(done))
    saved = time.monotonic()
    while len(done) < cell.trials:
        done.append(plain(list(claim.trial(streams.child(len(done)).generator(), **cell.settings))))
        if store is not None and (len(done) == cell.trials or time.monotonic() - saved >= SAVE_EVERY):
            store.write(done)
            saved = time.monotonic()
        advance(1)
    return done
