"""The workflow: find the features, do what is not stored yet, and write the table and the report."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import pandas as pd

from repscope._base import Fix, InputError, Note, counted, distinct, warn
from repscope._base.files import PathLike, guarding
from repscope._base.fixes import spelled
from repscope._base.json_values import plain
from repscope._base.progress import advance, portion
from repscope._compute.pool import threads
from repscope._io import Source
from repscope._show.csv_files import write_csv
from repscope._version import __version__
from repscope.study._entries import ModelEntry
from repscope.study._executors import connect, run_on
from repscope.study._finished import Finished, Model, PairView, open_study
from repscope.study._paths import Shortener
from repscope.study._schedule import Pair, StudyJob, share_out
from repscope.study._sources import FeatureFile, find_file, refuse_unplaced_values
from repscope.study._spec import Study, as_toml, read_study
from repscope.study._store import StudyStore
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
    failures: dict[PairView, str]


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
    for why, cells in finished.problems().items():
        warn([Note("study-no-result", f"No result for {finished.where(cells)}: {why}")])
    warn([*finished.notes(), *distinct(note for trend in outcome.trends for note in trend.notes)])
    notes = [(note, cells) for note, cells in finished.pair_notes().items() if note._warns]
    warn(Note(note.code, f"{note} ({finished.where(cells)})") for note, cells in notes[:_MOST_WARNINGS])
    if more := notes[_MOST_WARNINGS:]:
        warn([Note("study-more-notes", f"The column 'notes' has {counted(len(more), 'more note')}.")])
    return results_table(finished)


@guarding()
@spelled(as_toml)
def run(
    given: PathLike | Mapping[str, Any],
    out: PathLike,
    executor: Any = None,
    shard: str | None = None,
    tell: Callable[[str], None] = lambda news: None,
) -> Outcome:
    """Run a study, or the shard "I/N" of it. `tell` hears of what should not wait for the end."""
    study, store = read_study(given), StudyStore(out)
    places = {entry: place for place, entry in enumerate(study.entries)}
    whole = StudyJob(tuple((places[x], places[y]) for x, y in study.pairs), tuple(study.metrics))
    job = whole if shard is None else _shard(whole, shard)
    store.claim()
    models = _Models(study, store, tell)
    with connect(executor, tell) as workers:
        models.find(job, extract=True)
        work = Work(study, models.files, store)
        missing = {pair: work.missing(pair, job.metrics) for pair in job.pairs if models.ready(pair)}
        wanted = {view.metric for views in missing.values() for view in views}
        pairs = tuple(pair for pair in missing if missing[pair])
        todo = StudyJob(pairs, tuple(metric for metric in job.metrics if metric in wanted))
        failed: Failures = {}
        if todo.pairs:
            with study.options.run.started("Comparing") as state:
                per_task = portion(advance, 1 / (len(todo.pairs) * len(wanted)))
                state.shortcuts = work.shortcuts()
                if workers is None:
                    failed = do_job(work, todo, study.options.run, per_task)
                else:
                    failed = run_on(workers, work, todo, per_task)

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
    finished, trends = _finish(study, store, models.files, rows)
    return Outcome(finished, trends, *counts)


def _shard(job: StudyJob, shard: str) -> StudyJob:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard.strip())
    if not match or not int(match[2]) or int(match[1]) > int(match[2]):
        raise InputError(f"The shard is {shard!r}, but must be I/N with I from 1 to N, such as 3/8.")
    # Job arrays count from 0 or from 1. With 0 as another name for N, both cover every shard once.
    jobs, place = share_out(job, int(match[2])), (int(match[1]) - 1) % int(match[2])
    return jobs[place] if place < len(jobs) else StudyJob((), ())


class _Models:
    """The file of each model, by its place in the study, or why it has none."""

    def __init__(self, study: Study, store: StudyStore, tell: Callable[[str], None]) -> None:
        self.study, self._store, self._tell = study, store, tell
        self.files: dict[int, FeatureFile] = {}
        self.errors: dict[int, str] = {}

    def find(self, job: StudyJob, extract: bool) -> None:
        entries, options = self.study.entries, self.study.options
        tell = self._tell if extract else None
        for place in sorted(job.last_uses().keys() - self.files.keys() - self.errors.keys()):
            entry = entries[place]
            # Extraction runs a model's own code, which may raise anything.
            caught = (Exception,) if entry.is_extracted else EXPECTED_ERRORS
            try:
                with threads(None if entry.is_extracted else options.run.workers):
                    file = find_file(entry, self._store, options.run.progress, tell)
                if file is not None:
                    self._refuse_trained_control(entry, file)
                    self.files[place] = file
            except caught as error:
                self.errors[place] = f"{entry.name}: {reason(error)}"
                if extract:
                    self._tell(f"Going on without {self.errors[place]}")
        firsts = {entries[place].name: self.files[place] for place in job.models(0) if place in self.files}
        refuse_unplaced_values(firsts, options)

    def _refuse_trained_control(self, entry: ModelEntry, file: FeatureFile) -> None:
        controls = [other.untrained_control for other in self.study.entries if other.side == entry.side]
        if entry.name in controls and file.provenance.get("untrained") is False:
            raise InputError(
                "It is named as an untrained_control, but its features were extracted with trained weights. "
                f"Extract them with {Fix(untrained=True)}."
            )

    def ready(self, pair: Pair) -> bool:
        return all(place in self.files for place in pair)


def _rows(job: StudyJob, work: Work, models: _Models, failed: Failures) -> dict[PairView, dict[str, str]]:
    """For each cell, the key of its result or its error."""
    rows = {}
    for pair in job.pairs:
        left, right = (models.study.entries[place].name for place in pair)
        unread = next((models.errors[place] for place in pair if place in models.errors), None)
        for view in work.views(pair, job.metrics):
            error = unread or failed.get(work.key(pair, view))
            rows[PairView(left, right, *view)] = {"error": error} if error else {"key": work.key(pair, view)}
    return rows


def _finish(
    study: Study, store: StudyStore, files: dict[int, FeatureFile], rows: dict[PairView, dict[str, str]]
) -> tuple[Finished, list[Trend]]:
    from repscope.study._report.page import write_study_report

    given = [str(entry.origin.path) for entry in study.entries if isinstance(entry.origin, Source)]
    shorten = Shortener(study.folder, [*given, *(name for file in files.values() for name in file.widths)])
    models = [_model(entry, files.get(place)) for place, entry in enumerate(study.entries)]
    manifest = {
        "version": __version__,
        "title": study.title,
        "alpha": float(study.options.chance.alpha),
        "consecutive": study.consecutive,
        "models": [replace(model, provenance=shorten(model.provenance)) for model in models],
        "cells": [cell._asdict() | shorten(row) for cell, row in rows.items()],
    }
    store.claim()  # again, since hours may have passed
    with guarding(False):
        store.put_manifest(plain(manifest))
        finished = open_study(store.folder)
        for cell, result in finished.results.items():
            finished.results[cell] = replace(result, notes=shorten(result.notes))
        write_csv(results_table(finished), store.folder / "results.csv")
        trends = find_trends(finished)
        write_csv(trends_table(trends), store.folder / "trends.csv")
        write_study_report(finished, trends, store.folder / "report.html")
    return finished, trends


def _model(entry: ModelEntry, file: FeatureFile | None) -> Model:
    n, layers, provenance = (file.n, file.widths, file.provenance) if file else (None, {}, {})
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
