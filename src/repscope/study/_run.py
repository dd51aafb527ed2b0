"""The workflow: find the features, do what is not stored yet, and write the table and the report."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from repscope._base import InputError, warn
from repscope._base.files import PathLike
from repscope._base.json_values import plain
from repscope._base.progress import advance, portion
from repscope._compute.pool import threads
from repscope._show.csv_files import write_csv
from repscope._version import __version__
from repscope.study._entries import Entry
from repscope.study._executors import connect, run_on
from repscope.study._finished import Cell, Finished, Model, open_study
from repscope.study._schedule import Job, share_out
from repscope.study._sources import Source, find_source, refuse_unplaced_values
from repscope.study._spec import Study, read_study
from repscope.study._store import Store
from repscope.study._tables import results_table, trends_table
from repscope.study._trends import Trend, find_trends
from repscope.study._work import EXPECTED_ERRORS, Failures, Work, do_job, reason

_MOST_WARNINGS = 10  # about single models and pairs


@dataclass(frozen=True)
class Outcome:
    """What one run did. `study` is None after a shard, while other results are still to come."""

    study: Finished | None
    trends: list[Trend]
    computed: int
    reused: int
    failures: dict[Cell, str]


def run_study(study: PathLike | Mapping[str, Any], out: PathLike, executor: Any = None) -> pd.DataFrame:
    """Compare all pairs of a study by all its metrics, and return the table of `out/results.csv`.

    Each result is stored as it is finished, so a second run does only what is new or changed. A pair that
    fails has its reason in the column `error`, gives a `DataWarning`, and does not stop the others.

    Args:
        study: The path of a TOML study file, or the same as a dict, in which a model may also be `Features`.
        out: The folder for results.csv, trends.csv, report.html and the stored results.
        executor: A `concurrent.futures` executor, a Dask client, or the address of a Dask scheduler.
            Its workers must see the feature files and `out` under the same paths.

    Raises:
        InputError: If the study is not valid, or if no pair has a result.
    """
    outcome = run(study, out, executor)
    finished = outcome.study
    assert finished is not None
    warn(f"No result for {finished.where(cells)}: {why}" for why, cells in finished.problems().items())
    warn([*finished.notes(), *dict.fromkeys(note for trend in outcome.trends for note in trend.notes)])
    notes = [f"{note} ({finished.where(cells)})" for note, cells in finished.pair_notes().items()]
    warn(notes[:_MOST_WARNINGS])
    if len(notes) > _MOST_WARNINGS:
        warn([f"The column 'notes' has {len(notes) - _MOST_WARNINGS:,} more notes."])
    return results_table(finished)


def run(
    given: PathLike | Mapping[str, Any],
    out: PathLike,
    executor: Any = None,
    shard: str | None = None,
    tell: Callable[[str], None] = lambda news: None,
) -> Outcome:
    """Run a study, or the shard "I/N" of it. `tell` hears of what should not wait for the end."""
    study, store = read_study(given), Store(out)
    places = {entry: place for place, entry in enumerate(study.entries)}
    whole = Job(tuple((places[left], places[right]) for left, right in study.pairs), tuple(study.metrics))
    job = whole if shard is None else _shard(whole, shard)
    store.begin()
    models = _Models(study, store, tell)
    with connect(executor, tell) as workers:
        models.find(job, extract=True)
        work = Work.of(study, models.sources, store)
        missing = {pair: work.missing(pair, job.metrics) for pair in job.pairs if models.ready(pair)}
        wanted = {view.metric for views in missing.values() for view in views}
        todo = Job(
            tuple(pair for pair in missing if missing[pair]), tuple(m for m in job.metrics if m in wanted)
        )
        failed: Failures = {}
        if todo.pairs:
            with study.options.run.started("Comparing") as state:
                per_task = portion(advance, 1 / (len(todo.pairs) * len(wanted)))
                state.shortcuts = work.shortcuts()
                failed = (
                    do_job(work, todo, per_task) if workers is None else run_on(workers, work, todo, per_task)
                )

    rows = _rows(job, work, models, failed)
    failures = {cell: row["error"] for cell, row in rows.items() if "error" in row}
    computed = sum(work.key(pair, view) not in failed for pair, views in missing.items() for view in views)
    counts = (computed, len(rows) - len(failures) - computed, failures)
    if shard is not None:  # whichever shard finds everything stored finishes the study
        models.find(whole, extract=False)
        if not all(models.ready(pair) and not work.missing(pair, whole.metrics) for pair in whole.pairs):
            return Outcome(None, [], *counts)
        rows = _rows(whole, work, models, {})
    elif len(failures) == len(rows):
        cell, why = next(iter(failures.items()))
        raise InputError(f"No pair has a result. {cell.left} (x) with {cell.right} (y): {why}")
    finished, trends = _finish(study, store, models, rows)
    return Outcome(finished, trends, *counts)


def _shard(job: Job[int], shard: str) -> Job[int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard.strip())
    if not match or not int(match[2]) or int(match[1]) > int(match[2]):
        raise InputError(f"--shard is {shard!r}, but must be I/N with I from 1 to N, such as 3/8.")
    # Job arrays count from 0 or from 1. With 0 as another name for N, both cover every shard once.
    jobs, place = share_out(job, int(match[2])), (int(match[1]) - 1) % int(match[2])
    return jobs[place] if place < len(jobs) else Job((), ())


class _Models:
    """The source of each model, by its place in the study, or why it has none."""

    def __init__(self, study: Study, store: Store, tell: Callable[[str], None]) -> None:
        self.study, self._store, self._tell = study, store, tell
        self.sources: dict[int, Source] = {}
        self.errors: dict[int, str] = {}

    def find(self, job: Job[int], extract: bool) -> None:
        for place in sorted(job.last_uses().keys() - self.sources.keys() - self.errors.keys()):
            entry, options = self.study.entries[place], self.study.options
            # Extraction runs a model's own code, which may raise anything.
            caught = (Exception,) if entry.is_extracted else EXPECTED_ERRORS
            try:
                with threads(None if entry.is_extracted else options.run.workers):
                    source = find_source(
                        entry, self._store.features, options.run.progress, self._tell if extract else None
                    )
                if source is not None:
                    self._refuse_trained_control(entry, source)
            except caught as error:
                self.errors[place] = f"{entry.name}: {reason(error)}"
                if extract:
                    self._tell(f"Going on without {self.errors[place]}")
            else:
                if source is not None:
                    self.sources[place] = source
        firsts = [place for place in job.models(0) if place in self.sources]
        named = {self.study.entries[place].name: self.sources[place] for place in firsts}
        refuse_unplaced_values(named, self.study.options)

    def _refuse_trained_control(self, entry: Entry, source: Source) -> None:
        models = [other for other in self.study.entries if other.side == entry.side]
        is_control = any(other.untrained_control == entry.name for other in models)
        if is_control and source.provenance.get("untrained") is False:
            raise InputError(
                "It is named as an untrained_control, but its features were extracted with trained weights. "
                "Extract them with --untrained."
            )

    def ready(self, pair: tuple[int, int]) -> bool:
        return all(place in self.sources for place in pair)


def _rows(job: Job[int], work: Work, models: _Models, failed: Failures) -> dict[Cell, dict[str, str]]:
    """For each cell, the key of its result or its error."""
    rows = {}
    for pair in job.pairs:
        left, right = (models.study.entries[place].name for place in pair)
        unread = next((models.errors[place] for place in pair if place in models.errors), None)
        for view in work.views(job.metrics):
            error = unread or failed.get(work.key(pair, view))
            rows[Cell(left, right, *view)] = {"error": error} if error else {"key": work.key(pair, view)}
    return rows


def _finish(
    study: Study, store: Store, models: _Models, rows: dict[Cell, dict[str, str]]
) -> tuple[Finished, list[Trend]]:
    from repscope.study._report.page import write_study_report

    manifest = {
        "version": __version__,
        "title": study.title,
        "alpha": float(study.options.chance.alpha),
        "consecutive": study.consecutive,
        "models": [_model(entry, models.sources.get(place)) for place, entry in enumerate(study.entries)],
        "cells": [cell._asdict() | row for cell, row in rows.items()],
    }
    store.put_manifest(plain(manifest))
    finished = open_study(store.folder)
    write_csv(results_table(finished), store.folder / "results.csv")
    trends = find_trends(finished)
    write_csv(trends_table(trends), store.folder / "trends.csv")
    write_study_report(finished, trends, store.folder / "report.html")
    return finished, trends


def _model(entry: Entry, source: Source | None) -> Model:
    n, layers, provenance = (source.n, source.widths, source.provenance) if source else (None, {}, {})
    untrained = provenance.get("untrained") is True if entry.untrained is None else entry.untrained
    size = provenance.get("parameters")
    numbers = ({"size": float(size)} if isinstance(size, Real) and size else {}) | entry.numbers
    return Model(
        side=entry.side,
        name=entry.name,
        family=entry.family,
        untrained=untrained,
        checkpoint=entry.checkpoint,
        numbers=numbers,
        n=n,
        layers=layers,
        provenance=provenance,
        untrained_control=entry.untrained_control if isinstance(entry.untrained_control, str) else None,
    )
