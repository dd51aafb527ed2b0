"""Where in the brain?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repscope import metrics
from repscope._base import Fix, InputError, Note, one_of
from repscope._base.progress import step
from repscope._chance.calibration import draws_needed, refuse_unreachable
from repscope._chance.chance import Chance, is_count
from repscope._chance.streams import Streams
from repscope._data import Features
from repscope._questions.common.covariate import Covariate
from repscope._questions.common.result import settings_of
from repscope._questions.searchlight import models as against
from repscope._questions.searchlight.information import contrast_in_words, contrast_of, information_maps
from repscope._questions.searchlight.inputs import models_by_name, subjects_by_name
from repscope._questions.searchlight.maps import Maps, Scan
from repscope._questions.searchlight.patches import SHORTCUTS, Patches
from repscope._questions.searchlight.patterns import Subject, on_empty_channels, read_subjects, scratch_file
from repscope._questions.searchlight.probes import check_metric
from repscope._questions.searchlight.result import SearchlightMaps
from repscope._scoring import Options, diagnosis
from repscope._show.result import announced
from repscope._version import __version__
from repscope.metrics import Metric
from repscope.spaces import Space

CORRECTIONS = ("max", "tfce")
_REFUSED = ("aggregate", "preprocess", "interval", "block", "null")
_READING_SHARE = 0.3  # roughly, of the time
_FEWEST_OF_CLASS = 6  # four varied subjects against twelve steady ones gave a false slope in 10% of maps


class _Found(NamedTuple):
    maps: Maps
    z: np.ndarray
    layers: dict[str, tuple[str, ...]]
    metric: str
    n: int
    settings: dict[str, Any]
    notes: list[Note]


def searchlight(
    models: Any,
    subjects: Any,
    space: Space,
    metric: Any = "rsa:corr=rho-a",
    *,
    contrast: Any = None,
    covariate: Any = None,
    correction: str = "max",
    permutations: Any = 1_000,
    **options: Any,
) -> SearchlightMaps:
    """Score models in every neighbourhood of a space, with p-values that allow for all of them.

    Args:
        models: One model, or a dict of them by name, as for `compare_subjects`. A model may have layers.
            None maps information: where the items differ at all. That needs `Trials`.
        subjects: One subject, or a dict or list of them. A subject is an (items, channels) array, or a brain
            image or its path with one map for each item; or `Trials`, for crossnobis distances.
        space: One of `rs.spaces`.
        metric: `rsa` with corr as "rho-a", "spearman", "pearson" or "cosine"; or "cka-unbiased".
        contrast: Without models: an item or a list of items to tell from the rest, or a dict of weights.
        covariate: By subject, a number or one of two classes on which scores may depend; or "FILE:COLUMN".
        correction: "max" tests each centre against the largest of each draw. "tfce" weighs clusters.
        options: Those of `compare`, but for `aggregate`, `preprocess`, `interval`, `block` and `null`.
    """
    chosen, own = metrics.get(metric), ["contrast", "covariate", "correction"]
    check_metric(chosen)
    settings = Options.of("searchlight", options, refused=_REFUSED, own=own, permutations=permutations)
    _check_space(space, one_of("correction", correction, CORRECTIONS))
    named, given = None if models is None else models_by_name(models), subjects_by_name(subjects)
    _check_question(named, contrast, settings)
    trait = None if covariate is None else Covariate.of(covariate, list(given), _FEWEST_OF_CLASS)
    chance = settings.chance

    with settings.run.started("Searching") as run, scratch_file() as file:
        run.shortcuts = SHORTCUTS
        with step(_READING_SHARE):
            group = read_subjects(given, space, file)
        scan = Scan(
            patches=Patches(space, group[0].is_live, correction == "tfce"),
            draws=permutations if is_count(permutations) else len(permutations),
            streams=Streams.of(chance.rng),
            over_subjects=_can_flip(len(group), chance),
            covariate=None if trait is None else trait.line,
        )
        with step(1 - _READING_SHARE):
            if named is None:
                found = _information(group, contrast, scan, chance)
            else:
                found = _models(named, group, chosen, scan, settings)

    maps = found.maps
    second = None if maps.second is None else "subjects" if scan.over_subjects else "runs"
    more = {
        "space": repr(space),
        "distance": "crossnobis" if group[0].runs > 1 else "squared Euclidean",
        "correction": correction,
        "second_test": second,
        "second_draws": None if maps.second is None else len(maps.second.null),
        "covariate": trait and trait.effect,
    }
    untested = np.full(maps.raw.shape, np.nan)
    result = SearchlightMaps(
        metric=found.metric,
        models=tuple(found.layers),
        subjects=tuple(given),
        layers=found.layers,
        raw=maps.raw,
        chance=maps.chance,
        z=found.z,
        pvalue_items=untested if maps.items is None else maps.items.pvalues,
        pvalue_subjects=untested if maps.second is None else maps.second.pvalues,
        significant=_passes(maps, chance.alpha),
        scores=maps.scores,
        best_layer=maps.best,
        slope=maps.slope,
        pvalue_slope=np.max([test.pvalues for test in maps.of_slope], axis=0) if trait else None,
        alpha=float(chance.alpha),
        n=found.n,
        settings=found.settings | more,
        notes=(*found.notes, *on_empty_channels(group[0].is_live)),
        _space=space,
        _tests={
            name: test for name, test in {"items": maps.items, second: maps.second}.items() if name and test
        },
    )
    return announced(result)


def _models(
    named: dict[str, Features], group: Sequence[Subject], metric: Metric, scan: Scan, options: Options
) -> _Found:
    matchup, alpha = against.Matchup.of(named, group, metric, options), options.chance.alpha
    matchup, probes, maps = against.model_maps(matchup, scan)
    assert maps.items is not None
    z = maps.items.statistics
    if not scan.over_subjects and _can_flip(_free_runs(group), options.chance):
        with step(0):
            over_runs = information_maps(matchup.items, replace(scan, covariate=None))[1]
        maps = replace(maps, second=over_runs._replace(pvalues=over_runs.pvalues.repeat(len(named), axis=0)))

    passing, notes = np.flatnonzero(_passes(maps, alpha).any(axis=1)).tolist(), []
    if suspects := against.followed_by_noise(matchup, probes, passing, scan):
        assert maps.items is not None
        maps.items.pvalues[suspects] = np.nan
        notes.append(against.on_noise([matchup.models[model] for model in suspects]))
    highest = np.where(_passes(maps, alpha), z, -np.inf).argmax(axis=1)
    peaks = {model: int(highest[model]) for model in passing}
    notes += [*against.on_models(matchup, probes), *against.on_order(matchup, maps, peaks, scan)]
    layers = {name: tuple(model) for name, model in named.items()}
    sides = matchup.sides
    return _Found(maps, z, layers, str(metric), sides.design.n, settings_of(metric, sides), notes)


def _information(group: Sequence[Subject], contrast: Any, scan: Scan, chance: Chance) -> _Found:
    if group[0].runs == 1:
        raise InputError(
            "Without a model, a searchlight maps what agrees between runs, but the subjects have none. Give "
            f"models, or trials with their {Fix(items=...)} and {Fix(runs=...)}."
        )
    if not (scan.over_subjects or _can_flip(_free_runs(group), chance)):
        needed = int(np.ceil(np.log2(draws_needed(chance.alpha) + 1)))
        raise InputError(
            f"Flipping the signs of {sum(subject.runs for subject in group)} runs cannot reach "
            f"alpha={chance.alpha:g}. That needs {needed + 1} runs of one subject, or {needed} subjects."
        )
    names = group[0].sample.ids or ()
    weights = None if contrast is None else contrast_of(contrast, names)
    maps = information_maps({each: np.arange(len(names)) for each in group}, scan, weights)[0]
    notes = [note.of(subject.label) for subject in group for note in subject.sample.notes]
    notes = diagnosis.said_once(notes, [subject.label for subject in group], "subject")
    name = "information" if weights is None else contrast_in_words(weights, len(names))
    settings = {"parameters": {}, "interval": None, "contrast": weights, "version": __version__}
    assert maps.second is not None
    return _Found(
        maps, maps.second.statistics, {name: ("layer0",)}, "crossnobis", len(names), settings, notes
    )


def _free_runs(group: Sequence[Subject]) -> int:
    """Flipping all the runs of a subject changes nothing."""
    return sum(subject.runs - 1 for subject in group)


def _can_flip(count: int, chance: Chance) -> bool:
    """Whether the signs of so many things can reach alpha."""
    return 2**count > draws_needed(chance.alpha)


def _passes(maps: Maps, alpha: float) -> np.ndarray:
    return np.all([test.pvalues <= alpha for test in (maps.items, maps.second) if test is not None], axis=0)


def _check_space(space: Any, correction: str) -> None:
    if not isinstance(space, Space):
        raise InputError(
            f"space is a {type(space).__name__}, but must be one of rs.spaces, such as "
            "rs.spaces.volume(mask, radius=8)."
        )
    if correction == "tfce" and space.adjacency is None:
        raise InputError(
            f"{Fix(correction='tfce')} joins centres that touch, but this space does not say which do. Use "
            f"{Fix(correction='max')}, or a Space with an adjacency."
        )


def _check_question(models: dict[str, Features] | None, contrast: Any, options: Options) -> None:
    chance = options.chance
    if is_count(chance.permutations):
        refuse_unreachable(chance.alpha, chance.permutations)
    if models is not None and contrast is not None:
        raise InputError(f"{Fix(contrast=...)} is tested in place of models. Leave one of the two out.")
    if models is not None:
        return
    chance.refuse_array("without a model the signs of runs are flipped")
    for name, value in {"control": options.controls.control, "shuffle": chance.shuffle}.items():
        if value is not None:
            raise InputError(
                f"{Fix(**{name: ...})} is for the test of a model, but there is none. Leave it out."
            )
