"""Which layers to read and how, settled and tried on two items before the long run starts."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, listing
from repscope._extract.inputs import Feed, Feeder, Output
from repscope._extract.layers.axes import find_channels, given_channels
from repscope._extract.layers.choice import choose, modules_of, opened, readable
from repscope._extract.layers.class_token import Added, added_tokens, class_place
from repscope._extract.layers.first_token import is_first_huge
from repscope._extract.layers.pooling import PaddingError, Reading, pool
from repscope._extract.layers.survey import Survey, survey
from repscope._extract.models import OUTPUT, Key, TorchNetwork, parts_of, run_watched
from repscope._extract.settings import Settings

Rows = dict[str, np.ndarray]


@dataclass
class ReadingPlan:
    network: TorchNetwork
    readings: list[Reading]
    modules: dict[str, Any]  # those to watch
    calls: Counter[str]  # how often each runs in one pass
    final_norm: str | None
    notes: list[Note]

    @property
    def is_coarse(self) -> bool:
        return self.network.dtype is not None and self.network.dtype.itemsize < 4

    def read(self, feed: Feed) -> Rows:
        """Run one pass, and return each layer as (items or words, width)."""
        wanted = {reading.key: reading for reading in self.readings}
        found = {}

        def see(key: Key, output: Output) -> None:
            if key in wanted:
                found[key] = pool(output, wanted[key], feed)

        calls = run_watched(self.network, feed, self.modules, see)
        for name in self.modules:
            if calls[name] != self.calls[name]:
                raise InputError(
                    f"The module {name!r} runs {self.calls[name]} times on some inputs and {calls[name]} on "
                    f"others, so its calls are not the same layers. Leave it out with {Fix(layers=...)}."
                )
        return {reading.name: found[reading.key].cpu().numpy() for reading in self.readings}

    def agree(self, one: Rows, other: Rows) -> str | None:
        """The first layer that differs by more than the rounding of the model's type, or None."""
        # GPUs round float32 convolutions to ten bits.
        on_cpu = getattr(self.network.device, "type", "cpu") == "cpu"
        tolerance = 0.1 if self.is_coarse else 2e-4 if on_cpu else 1e-2
        for name, values in one.items():
            if values.shape != other[name].shape:
                return name
            wide = values.astype(np.float64)
            with np.errstate(invalid="ignore"):  # what is not finite is refused by name later
                if np.linalg.norm(wide - other[name]) > tolerance * (np.linalg.norm(wide) + 0.01):
                    return name
        return None


def make_plan(network: TorchNetwork, feeder: Feeder, settings: Settings, batch_size: int) -> ReadingPlan:
    row = feeder.ends[0]  # the shortest item may have too few positions to show where they are
    single = feeder.feed([row])
    double = feeder.feed([row, row]) if batch_size > 1 else single
    states = survey(network, single, {}).states if network.hidden_states else []
    if not states and not network.defaults and settings.layers is None:
        raise InputError(
            f"This model reports no hidden states. Choose {Fix(layers=...)} among its modules: "
            f"{listing(list(parts_of(network)))}."
        )
    chosen, exact = choose(settings.layers, states, network)
    notes = []
    if settings.layers is None and not states:
        chosen = opened(chosen, network, single)
        if scripted := [name for name in chosen if name not in parts_of(network)]:
            text = f"Left out, since TorchScript modules cannot be watched: {listing(scripted)}."
            notes.append(Note("scripted-layers-left-out", text))
            chosen = [name for name in chosen if name not in scripted] or [OUTPUT]
    modules = modules_of([name for name in chosen if name not in states], exact, network)
    one = survey(network, single, modules)
    two = one if double is single else survey(network, double, modules)
    _refuse_items_as_steps(one, two)
    layers, left_out = readable(chosen, exact, one, two, network, feeder)
    if left_out:
        text = f"Left out, having no row per item or no trained weights: {listing(left_out)}."
        notes.append(Note("unreadable-layers-left-out", text))
    sources = {layer.key[0] for layer in layers}
    used = {name: module for name, module in modules.items() if name in sources}

    pooled = [layer for layer in layers if not layer.is_vector and settings.pool != "flatten"]
    channels = given_channels(pooled, settings.channel_axes or {})
    channels |= {layer.key: (2,) for layer in pooled if layer.stacked}
    unnamed = [layer for layer in pooled if layer.key not in channels]
    channels |= find_channels(unnamed, two, network, double, used)
    layers = [replace(layer, channel_axes=channels.get(layer.key, ())) for layer in layers]

    is_tokenized = feeder.is_text or (feeder.has_tokens and network.hidden_states)
    may_matter = settings.pool in (None, "cls") or settings.skip_first
    is_needed = may_matter and not is_tokenized and any(layer.is_sequence for layer in layers)
    added = added_tokens(network, single, feeder.is_media) if is_needed else {}
    readings = [_with_pool(layer, added, network, feeder, settings) for layer in layers]
    if settings.skip_first and not any(reading.skipped for reading in readings):
        raise InputError(
            f"skip_first has no effect on {listing([reading.name for reading in readings])}: the model gives "
            "one vector per input there, and no tokens. Leave it out."
        )
    if feeder.doubt and any(not reading.is_vector and reading.pool != "cls" for reading in readings):
        raise InputError(feeder.doubt)
    if settings.skip_first is None and feeder.has_tokens:
        readings = _without_first(readings, network, feeder)
    return ReadingPlan(network, readings, used, one.calls, one.final_norm, notes)


def _without_first(readings: list[Reading], network: TorchNetwork, feeder: Feeder) -> list[Reading]:
    """A start token is always left out. A token of the input's own is, only where it would swamp the rest."""
    averaged = [one for one in readings if one.has_tokens and one.pool in ("mean", "word")]
    if not averaged or not (feeder.has_start or is_first_huge(averaged, network, feeder)):
        return readings
    if averaged[0].pool == "word" and not feeder.has_start:
        raise AmbiguousInput(
            "The model's first token outweighs the others, and no start token can be put in its place.",
            {"no first words": Fix(skip_first=True), "all words": Fix(skip_first=False)},
        )
    return [replace(one, skipped=(0,)) if one in averaged else one for one in readings]


def _refuse_items_as_steps(one: Survey, two: Survey) -> None:
    for name, (steps, sequences, width) in one.stepwise.items():
        if steps == 1 and sequences > 1 and (two is one or two.stepwise.get(name) == (2, sequences, width)):
            raise InputError(
                f"The module {name!r} has batch_first=False, so it takes the items for the steps of one "
                "sequence. Build it with batch_first=True, or wrap the model to transpose its input."
            )


def _with_pool(
    layer: Reading, by_length: Added, network: TorchNetwork, feeder: Feeder, settings: Settings
) -> Reading:
    """The layer with its rule of pooling, if it has what that rule needs."""
    name = layer.name
    added = by_length.get(layer.length, ()) if layer.is_sequence else ()
    own = class_place(added, network)
    how = settings.pool or ("mean" if own is None else "cls")
    place = feeder.class_place if own is None else own
    # Only their author knows whether the user's own tensors start with a class token.
    is_own_data = not (network.named or feeder.is_text or feeder.is_media)
    trusted = layer.is_sequence and is_own_data and not by_length
    if not layer.is_vector and how == "cls" and place is None and not trusted:
        raise InputError(
            f"pool is 'cls', but layer {name!r} has no class token. Use 'mean', or 'last' for "
            "a model that reads from left to right."
        )
    if len(layer.positions) > 1 and how == "last":
        raise InputError(f"pool is 'last', but layer {name!r} is a grid, not a sequence. Use 'mean'.")
    if how == "word" and not layer.has_tokens:
        raise InputError(
            f"pool is 'word', but layer {name!r} has shape {layer.describe()}, and not one vector for "
            f"each token. Leave it out with {Fix(layers=...)}."
        )
    skip_first = bool(settings.skip_first) and not layer.is_vector
    if skip_first and (not layer.has_tokens or (feeder.is_media and not added)):
        raise InputError(f"skip_first is set, but layer {name!r} has no first token to skip. Leave it out.")
    if skip_first and how == "cls":
        raise InputError(
            f"skip_first leaves the first token out of a mean, but of layer {name!r} the class token is "
            f"taken. Add {Fix(pool='mean')}, for the mean of the other tokens."
        )
    return replace(layer, pool=how, class_place=place or 0, skipped=(added or (0,)) if skip_first else ())


def rehearse(
    plan: ReadingPlan, feeder: Feeder, batch_size: int, may_be_random: bool = False
) -> tuple[Rows, int]:
    """The features of the longest item; and how many items can share a pass without changing each other.

    The longest and the shortest item run alone and unpadded, and then together, which is the most padding
    there can be. They run together in both orders, since some models and loaders sort a batch by length.
    """
    ends, feeder.pads = feeder.ends, False
    first, last = (plan.read(feeder.feed([row])) for row in ends)
    refuse_other_widths(last, ends[1], first, feeder)
    random = plan.agree(last, plan.read(feeder.feed(ends[1:])))
    if random and not may_be_random:
        raise InputError(
            f"Layer {random!r} gives different values each time for {feeder.describe(ends[1])}, even in eval "
            "mode. Turn off what is random in the model or in the inputs, such as augmentation."
        )
    if batch_size == 1 or not feeder.can_batch or any(reading.stacked for reading in plan.readings):
        return first, 1
    if random:  # no trial can show that padding is harmless, so there is none
        return first, batch_size
    # Half precision would hide what padding does.
    feeder.pads = feeder.can_pad and not plan.is_coarse and _follows_mask(plan, feeder.feed(ends[1:]))
    with suppress(PaddingError):
        differs = _differs_together(plan, feeder, ends, [first, last])
        if differs is None and ends[0] != ends[1]:
            differs = _differs_together(plan, feeder, ends[::-1], [last, first])
        if differs is None:
            return first, batch_size
        text = f"Layer {differs!r} changes with padding or with the rest of a batch, so each item ran alone."
        plan.notes.append(Note("items-ran-alone", text))
    feeder.pads = False
    return first, 1


def _follows_mask(plan: ReadingPlan, feed: Feed) -> bool:
    """Whether every pooled layer is as long as this one item. Others may have the padded length by chance."""
    tensors = survey(plan.network, feed, plan.modules).tensors
    pooled = [one for one in plan.readings if not one.is_vector and one.pool != "cls"]
    widths = {one.key: math.prod(one.shape[axis] for axis in one.channel_axes) for one in pooled}
    return all(tensors[key].numel() // width in feed.mask_lengths() for key, width in widths.items())


def refuse_other_widths(layers: Rows, row: int, longest: Rows, feeder: Feeder) -> None:
    for name, values in layers.items():
        if values.shape[1] != longest[name].shape[1]:
            raise InputError(
                f"Layer {name!r} has {longest[name].shape[1]:,} columns for "
                f"{feeder.describe(feeder.ends[0])} and {values.shape[1]:,} for {feeder.describe(row)}. Use "
                f"{Fix(pool='mean')}, or another layer."
            )


def _differs_together(plan: ReadingPlan, feeder: Feeder, rows: list[int], alone: list[Rows]) -> str | None:
    together = [plan.read(feed) for feed in feeder.feeds([rows])]
    expected, found = (
        {name: np.concatenate([part[name] for part in parts]) for name in alone[0]}
        for parts in (alone, together)
    )
    return plan.agree(expected, found)
