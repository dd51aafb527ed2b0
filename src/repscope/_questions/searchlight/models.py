"""Models against the subjects: matched rows, a control, and the checks before agreement is claimed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist, squareform

from repscope._base import Fix, Note, Undefined, in_words
from repscope._base.progress import step
from repscope._chance.calibration import pvalue
from repscope._chance.maps import MapTest
from repscope._compute.cache import Cache
from repscope._data import RDM, Features
from repscope._data.controls import as_controls
from repscope._questions.common.named import label_of
from repscope._questions.searchlight.fit import fit_maps
from repscope._questions.searchlight.inputs import refuse_unset_order
from repscope._questions.searchlight.maps import Maps, Scan
from repscope._questions.searchlight.patterns import Subject, sampled_channels
from repscope._questions.searchlight.probes import Probes, probes_of, with_allowance
from repscope._scoring import Options, Sides, diagnosis, prepare
from repscope._scoring.beyond import CLEARLY_NOT, TEST, Beyond, through_the_control
from repscope._scoring.side import check_side
from repscope.metrics import Metric

_NOISE_RISK = 0.005  # in each direction, of suspecting noise that is the same for all items
_SAME_SCORE = 1 - 1e-6  # the cosine of two vectors of a model that differ in rounding alone


@dataclass(frozen=True, eq=False)
class Matchup:
    """The models and the subjects in the same rows. Each subject's side is only a sample of its channels."""

    metric: Metric
    sides: Sides
    models: list[str]  # their labels
    group: Sequence[Subject]

    @classmethod
    def of(
        cls, models: Mapping[str, Features], group: Sequence[Subject], metric: Metric, options: Options
    ) -> "Matchup":
        given = {label_of(name): model for name, model in models.items()}
        controls = {control.label: control.features for control in as_controls(options.controls.control)}
        refuse_unset_order(group, given | controls)
        samples = {subject.label: subject.sample for subject in group}
        return cls(
            metric, prepare(given | samples, [metric], options, x_count=len(given)), list(given), group
        )

    @property
    def plain(self) -> Sides:
        """Before any control."""
        return self.sides.removal.sides if isinstance(self.sides, Beyond) else self.sides

    @property
    def items(self) -> dict[Subject, np.ndarray]:
        scored = slice(None) if self.plain.design.rows is None else self.plain.design.rows
        return {subject: self.plain.rows[subject.label][scored] for subject in self.group}

    def at(self, centres: Sequence[int], scan: Scan) -> "Matchup":
        """With these neighbourhoods as each subject's layers. A control's terms are found anew on them."""
        patches, by_label = [scan.patches.at(np.array([centre])) for centre in centres], {}
        for subject in self.group:
            pairs = np.array(np.triu_indices(subject.sample.n, 1))
            layers = [
                RDM(squareform(patch.distances(subject, pairs)[0]), squared=True)
                if subject.runs > 1
                else subject.read(patch.channels)[:, 0].T
                for patch in patches
            ]
            rows = self.plain.rows[subject.label]
            by_label[subject.label] = check_side(
                subject.label, Features(layers, rdm=False), rows, None, Cache()
            )
        sides: Sides = replace(self.plain, by_label=self.plain.by_label | by_label)
        if isinstance(self.sides, Beyond):
            sides = replace(self.sides.removal, sides=sides).for_metric(self.metric)
        return replace(self, sides=sides)


def model_maps(matchup: Matchup, scan: Scan) -> tuple[Matchup, Probes, Maps]:
    """Under a control, the matchup is at the centres where the control is most likely to act."""
    if not isinstance(matchup.sides, Beyond):
        probes = probes_of(matchup.metric, matchup.sides, matchup.models)
        return matchup, probes, fit_maps(probes, matchup.items, scan)
    with step(1 / 6):
        unshuffled = replace(matchup.plain, design=matchup.plain.design.unshuffled())
        scores_alone = Scan(patches=scan.patches, draws=0, streams=scan.streams)
        raw = fit_maps(probes_of(matchup.metric, unshuffled, matchup.models), matchup.items, scores_alone).raw
    matchup = matchup.at(np.nanargmax(raw, axis=1).tolist(), scan)
    return matchup, *_beyond_control(matchup, scan)


def _beyond_control(matchup: Matchup, scan: Scan) -> tuple[Probes, Maps]:
    """No p-value is below that of `cka-unbiased` beyond the control, less its allowance."""
    sides, items, alpha = matchup.sides, matchup.items, matchup.sides.options.chance.alpha
    assert isinstance(sides, Beyond)
    stripped, has_own_test = sides.removal.stripped(), sides.control.method != "stripped"
    probes = bare = probes_of(TEST, stripped, matchup.models)
    guarded = with_allowance(bare, stripped, [subject.label for subject in matchup.group])
    with step(1 / 2 if has_own_test else 5 / 6):
        own = floor = fit_maps(guarded, items, scan)
    if has_own_test:
        with step(1 / 3):
            probes = probes_of(matchup.metric, sides, matchup.models)
            own = fit_maps(probes, items, scan)

    lost = _least(floor) > max(alpha, CLEARLY_NOT)
    if has_own_test:
        lost &= _least(own) <= alpha
    if lost.any() and guarded.allowance.any():
        with step(0):
            undecided = np.flatnonzero(lost & (_least(fit_maps(bare, items, scan)) <= alpha))
        if len(undecided):
            raise through_the_control(sides.removal, f"{matchup.models[undecided[0]]} and the subjects")
    items_test, second = _at_least(own.items, floor.items), _at_least(own.second, floor.second)
    return probes, replace(own, items=items_test, second=second, of_slope=[*own.of_slope, *floor.of_slope])


def _least(maps: Maps) -> np.ndarray:
    assert maps.items is not None
    return np.nanmin(maps.items.pvalues, axis=1)


def _at_least(own: MapTest | None, floor: MapTest | None) -> MapTest | None:
    return own and floor and own._replace(pvalues=np.maximum(own.pvalues, floor.pvalues))


def on_models(matchup: Matchup, probes: Probes) -> Iterator[Note]:
    sides = replace(matchup.sides, by_label={label: matchup.sides[label] for label in matchup.models})
    notes = diagnosis.on_sides(sides, matchup.metric, probes.findings, as_x=matchup.models)
    notes_once = diagnosis.said_once(notes, matchup.models, "model")
    yield from diagnosis.said_once(notes_once, [subject.label for subject in matchup.group], "subject")
    yield from diagnosis.on_twins(sides.values())

    if sides.control.method == "stripped":
        return
    least = _SAME_SCORE * np.vecdot(probes.observed, probes.observed)
    ties = sum(np.sum(np.vecdot(batch, probes.observed) >= least, axis=0) for batch in probes.null())
    for label, layers in zip(matchup.models, probes.by_model, strict=True):
        smallest = (1 + np.min(np.asarray(ties)[layers])) / probes.design.denominator
        if smallest > sides.options.chance.alpha:
            yield Note(
                "cannot-reach-alpha",
                f"Many shuffles leave {label} as it is, so p cannot be under about {smallest:.2g}. To test "
                f"some items against others, give Trials and {Fix(contrast=...)} in place of a model.",
            )


def on_order(matchup: Matchup, maps: Maps, peaks: Mapping[int, int], scan: Scan) -> Iterator[Note]:
    """Each model that passes, at its peak. `peaks` has the centre by the number of the model."""
    if not (peaks and matchup.sides.may_be_ordered) or matchup.group[0].runs > 1:
        return
    sides = matchup.at(list(peaks.values()), scan).sides
    for place, (model, centre) in enumerate(peaks.items()):
        x = sides[matchup.models[model]]
        layer, of_subjects = (
            x.layers.get(maps.best[model, centre]),
            [sides[each.label] for each in matchup.group],
        )
        pairs = [(layer, y.layers[place]) for y in of_subjects if layer and place in y.layers]
        yield from diagnosis.on_agreement(sides, pairs, f"{x.label} and the subjects")


def followed_by_noise(matchup: Matchup, probes: Probes, passing: Sequence[int], scan: Scan) -> list[int]:
    """The models that the differences between runs follow or oppose. Shuffling is no test of those.

    Any signal passes the test over runs. That over subjects holds unless the noise opposes the model: noisier
    distances are more skewed, and so have lower ranks.
    """
    if not (passing and matchup.sides.may_be_ordered and matchup.group[0].runs > 1):
        return []
    distances = 0
    for subject, rows in matchup.items.items():
        present = subject.present[:, rows]
        values = subject.read(sampled_channels(subject.is_live))[:, :, rows].astype(np.float64)
        for axis in (2, 1):  # the mean of each run, and then of each item
            values -= values.sum(axis, keepdims=True) / present.sum(axis - 1, keepdims=True).clip(min=1)
            values *= present
        distances += pdist(values.reshape(-1, len(rows)).T, "sqeuclidean") / np.sum(values**2).clip(
            min=1e-300
        )
    (observed,), (for_null,) = probes.vectors(np.array([distances], np.float32))
    null = np.concatenate([batch @ for_null for batch in probes.null()])
    scores, risk = probes.observed @ observed, max(_NOISE_RISK, 1 / (len(null) + 1))

    def is_followed(layers: slice, sign: int) -> bool:
        return pvalue(np.max(sign * scores[layers]), np.max(sign * null[:, layers], axis=1)) <= risk

    signs = (-1,) if scan.over_subjects else (1, -1)
    return [model for model in passing if any(is_followed(probes.by_model[model], sign) for sign in signs)]


def on_noise(labels: Sequence[str]) -> Note:
    return Undefined(
        "pvalue_items",
        f"No p-value over items is given for {in_words(labels)}: the differences between runs go with it, "
        "as when each run shows the items in one order, and that alone can pass. If each run had a random "
        f"order, use {Fix(shuffle='free')}.",
    )
