"""Every model against every other, one layer at a time."""

from typing import NamedTuple

import numpy as np

from repscope._base.progress import step
from repscope._compute.cache import Cache, Content
from repscope._compute.run import running
from repscope._scoring import Findings, Sides, Slot, score, score_halves
from repscope._scoring.halves import whole_share
from repscope.metrics import Metric

_SHARED_BY_ROLES = (Content.PRODUCTS, Content.PREPARED)  # each model is both an x and a y
_CACHE_SHARE = 0.4  # of the budget


class Depths(NamedTuple):
    """Tables of shape (layers, models, models), with NaN for a model that has no score."""

    raw: np.ndarray
    chance: np.ndarray
    adjusted: np.ndarray
    margin: np.ndarray
    findings: Findings

    @property
    def complete(self) -> np.ndarray:
        """For each layer, whether every model has a score."""
        return ~np.isnan(self.raw).any(axis=(1, 2))


def members_at(sides: Sides, layer: str) -> list[Slot]:
    """The layer of this name in each model. Models of one layer may each call it what they like."""
    return [
        Slot(label, side.names.index(layer) if len(side.names) > 1 else 0) for label, side in sides.items()
    ]


def score_depths(metric: Metric, sides: Sides, layers: tuple[str, ...]) -> Depths:
    room = int(_CACHE_SHARE * running().budget)
    running().budget -= room
    tables, findings = [], []
    for layer in layers:
        with step(1 / len(layers)):
            own_tables, own_findings = _score_layer(metric, sides, layer, Cache(room, _SHARED_BY_ROLES))
        tables.append(own_tables)
        findings.append(own_findings)
    raw, chance, adjusted, margin = np.stack(tables, axis=1)
    return Depths(raw, chance, adjusted, margin, Findings.merged(findings))


def _score_layer(metric: Metric, sides: Sides, layer: str, cache: Cache) -> tuple[np.ndarray, Findings]:
    """The models' layers of this name are scored against each other as the layers of one side would be."""
    models, level = (
        sides.joined(f"layer {layer!r}", members_at(sides, layer)).with_cache(cache),
        sides.options.interval,
    )
    with step(whole_share(level)):
        scores = score(metric, models, models, sides.design, may_be_empty=True)
    observed = scores.tables.scores[0]
    margin = np.zeros(observed.shape)
    if level is not None and not scores.is_empty:
        halves = score_halves(scores, sides.design.halves())
        margin = sides.design.margin(
            [half.tables.scores[0] for half in halves], level, observed - scores.tables.chance()
        )
    tables = scores.spread(np.array([observed, scores.tables.chance(), scores.tables.adjusted(), margin]))
    return np.triu(tables) + np.triu(tables, 1).mT if metric.symmetric else tables, scores.findings
