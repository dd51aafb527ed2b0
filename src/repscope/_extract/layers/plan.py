"""Which layers to read and how, settled and tried on two items before the long run starts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, listing
from repscope._extract.inputs import Feed, Feeder, Output
from repscope._extract.layers.axes import find_channels, given_channels
from repscope._extract.layers.choice import choose, modules_of, opened, readable
from repscope._extract.layers.first_token import is_first_huge
from repscope._extract.layers.pooling import PaddingError, Reading, pool
from repscope._extract.layers.sources import with_masks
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

    def read(self, feed: Feed) -> Rows:
        """Run one pass, and return each layer as (items or words, width)."""
        return {name: rows.cpu().numpy() for name, rows in self.each(feed, self.readings, pool).items()}

    def each(self, feed: Feed, readings: list[Reading], read: Callable[..., Any]) -> dict[str, Any]:
        """Run one pass, and return `read(output, reading, feed)` for each of these layers."""
        wanted = {reading.key: reading for reading in readings}
        found = {}

        def see(key: Key, output: Output) -> None:
            if key in wanted:
                found[key] = read(output, wanted[key], feed)

        calls = run_watched(self.network, feed, self.modules, see)
        for name in self.modules:
            if calls[name] != self.calls[name]:
                raise InputError(
                    f"The module {name!r} runs {self.calls[name]} times on some inputs and {calls[name]} on "
                    f"others, so its calls are not the same layers. Leave it out with {Fix(layers=...)}."
                )
        return {reading.name: found[reading.key] for reading in readings}

    def agree(self, one: Rows, other: Rows) -> str | None:
        """The first layer that differs by more than the rounding of the model's type, or None."""
        coarse = self.network.dtype is not None and self.network.dtype.itemsize < 4
        # GPUs round float32 convolutions to ten bits.
        on_cpu = getattr(self.network.device, "type", "cpu") == "cpu"
        tolerance = 0.1 if coarse else 2e-4 if on_cpu else 1e-2
        for name, values in one.items():
            if values.shape != other[name].shape:
                return name
            wide = values.astype(np.float64)
            with np.errstate(invalid="ignore"):  # what is not finite is refused by name later
                if np.linalg.norm(wide - other[name]) > tolerance * (np.linalg.norm(wide) + 0.01):
                    return name
        return None


def make_plan(network: TorchNetwork, feeder: Feeder, settings: Settings) -> ReadingPlan:
    row = feeder.ends[0]  # the shortest item may have too few positions to show where they are
    single, double = feeder.feed([row]), feeder.feed([row, row])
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
    one, two = survey(network, single, modules), survey(network, double, modules)
    _refuse_items_as_steps(one, two)
    layers, left_out = readable(chosen, exact, one, two, network, single.repeats)
    if left_out:
        text = f"Left out, having no row per item or no trained weights: {listing(left_out)}."
        notes.append(Note("unreadable-layers-left-out", text))
    sources = {layer.key[0] for layer in layers}
    used = {name: module for name, module in modules.items() if name in sources}

    pooled = [layer for layer in layers if not layer.is_vector and settings.pool != "flatten"]
    channels = given_channels(pooled, settings.channel_axes or {})
    unnamed = [layer for layer in pooled if layer.key not in channels]
    found, doubts = find_channels(unnamed, two, network, double, used)
    channels |= found
    layers = [replace(layer, channel_axes=channels.get(layer.key, ())) for layer in layers]
    readings = [_with_pool(layer, two, network, feeder, settings) for layer in layers]
    if settings.skip_first and not any(reading.skip_first for reading in readings):
        raise InputError(
            f"skip_first has no effect on {listing([reading.name for reading in readings])}: the model gives "
            "one vector per input there, and no tokens. Leave it out."
        )
    if settings.skip_first is None and feeder.has_tokens:
        readings = _without_first(readings, network, feeder)
    notes += doubts
    readings, doubts = with_masks(readings, two, network, feeder, used)
    notes += doubts
    firsts = [reading.name for reading in readings if not reading.is_vector and reading.pool == "cls"]
    if firsts and settings.pool is None and feeder.several_inputs and not network.hidden_states:
        text = (
            f"The model has a class token, so the first token was taken of {listing(firsts)}. It has several "
            f"inputs: for the layers of one with no class token, use {Fix(pool='mean')} or 'last'."
        )
        notes.append(Note("class-token-assumed", text))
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
    return [replace(one, skip_first=one in averaged) for one in readings]


def _refuse_items_as_steps(one: Survey, two: Survey) -> None:
    for name, (steps, sequences, width) in one.stepwise.items():
        if steps == 1 and sequences > 1 and two.stepwise.get(name) == (2, sequences, width):
            raise InputError(
                f"The module {name!r} has batch_first=False, so it takes the items for the steps of one "
                "sequence. Build it with batch_first=True, or wrap the model to transpose its input."
            )


def _with_pool(
    layer: Reading, two: Survey, network: TorchNetwork, feeder: Feeder, settings: Settings
) -> Reading:
    """The layer with its rule of pooling, if it has what that rule needs."""
    name, shape = layer.name, layer.shape
    sequence = layer.has_tokens and len(shape) - 1 in layer.channel_axes
    has_class = feeder.class_token
    if has_class is None:  # a patch embedding comes before the class token is added, and is shorter
        whole = isinstance(layer.key[0], int) or shape[layer.item_axis] * layer.length >= two.tokens
        has_class = network.class_token and sequence and whole
    how = settings.pool or ("cls" if has_class and feeder.class_token is None else "mean")
    # Only its author knows whether the first token of a plain module is a class token.
    trusted = sequence and not network.named and not network.class_token and feeder.class_token is None
    if not layer.is_vector and how == "cls" and not has_class and not trusted:
        raise InputError(
            f"pool is 'cls', but layer {name!r} does not start with a class token. Use 'mean', or 'last' for "
            "a model that reads from left to right."
        )
    if len(layer.positions) > 1 and how == "last":
        raise InputError(f"pool is 'last', but layer {name!r} is a grid, not a sequence. Use 'mean'.")
    if how == "word" and not layer.has_tokens:
        raise InputError(
            f"pool is 'word', but layer {name!r} has shape {shape} for two texts, and not one vector for "
            f"each token. Leave it out with {Fix(layers=...)}."
        )
    skip_first = bool(settings.skip_first) and not layer.is_vector
    if skip_first and (not layer.has_tokens or (feeder.is_media and not has_class)):
        raise InputError(f"skip_first is set, but layer {name!r} has no first token to skip. Leave it out.")
    if skip_first and how == "cls":
        raise InputError(
            f"skip_first leaves the first token out of a mean, but of layer {name!r} the class token is "
            f"taken. Add {Fix(pool='mean')}, for the mean of the other tokens."
        )
    return replace(layer, pool=how, skip_first=skip_first)


def rehearse(plan: ReadingPlan, feeder: Feeder) -> tuple[Rows, bool]:
    """The features of the longest item; and whether items can share a batch without changing each other.

    The longest and the shortest item run alone and together, which is the most padding there can be.
    They run together in both orders, since some models and loaders sort a batch by length.
    """
    ends = feeder.ends
    first, last = (plan.read(feeder.feed([row])) for row in ends)
    refuse_other_widths(last, ends[1], first, feeder)
    main = next(iter(feeder.padded), None)
    if feeder.may_pad and not all(one.masked and one.input in (None, main) for one in plan.readings):
        return first, False  # these two items need not differ in the length of any other input
    try:
        differs = _differs_together(plan, feeder, ends, [first, last])
        if differs is None and ends[0] != ends[1]:
            differs = _differs_together(plan, feeder, ends[::-1], [last, first])
    except PaddingError:
        return first, False
    if differs is None:
        return first, True
    for row, before in zip(ends, (first, last), strict=True):
        if random := plan.agree(before, plan.read(feeder.feed([row]))):
            raise InputError(
                f"Layer {random!r} gives different values each time for {feeder.describe(row)}, even in eval "
                "mode. Turn off what is random in the model or in the inputs, such as augmentation."
            )
    text = f"Layer {differs!r} changes with the other items of a batch, so each item ran alone."
    plan.notes.append(Note("items-ran-alone", text))
    return first, False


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
