"""Trials that are lost in the same items for all subjects, which no one subject can tell from chance."""

from collections.abc import Mapping

import numpy as np

from repscope._base import Fix, InputError, listing
from repscope._data import Features

_SHUFFLES = 999  # chance passes them all once in a thousand


def refuse_shared_shortfall(subjects: Mapping[str, Features]) -> None:
    """Means of fewer trials lie farther out, so subjects that lack the same ones agree on pure noise."""
    lacking = {name: each for name, each in subjects.items() if each.ids and "lacking" in each.provenance}
    if len(lacking) < 2:
        return
    items = sorted(set.intersection(*(set(each.ids or ()) for each in lacking.values())))
    lost = np.array(
        [[each.provenance["lacking"].get(item, 0) for item in items] for each in lacking.values()]
    )
    generator = np.random.default_rng(0)  # a refusal does not depend on the user's seed
    totals = lost.sum(axis=0)
    shuffled = (generator.permuted(lost, axis=1).sum(axis=0) for _ in range(_SHUFFLES))
    if all(each @ each < totals @ totals for each in shuffled):
        rarest = [items[place] for place in np.argsort(-totals, kind="stable") if totals[place]]
        raise InputError(
            f"The subjects lack trials of the same items, most of all {listing(rarest, 3)}, whose noisier "
            f"means would pass for structure. Call from_trials with {Fix(distance='crossnobis')} or "
            f"{Fix(unequal='trim')}; {Fix(unequal='keep')} accepts that bias."
        )
