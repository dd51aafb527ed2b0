"""The named layers of one model."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, as_note, in_context, listing, one_of
from repscope._base.files import PathLike
from repscope._data.arrays import Axes, Index, Stored, as_stored, without_axis
from repscope._data.foreign.descriptors import is_squared, names_along, names_of_rdms
from repscope._data.foreign.gradients import warn_of_lost_gradients
from repscope._data.foreign.labelled import Labelled, holds_rdm, is_dataset, is_rdms, rdm_names, unlabel
from repscope._data.matrices import RDM, Kernel, Pairwise, refuse_like_rdm
from repscope._data.rows.ids import as_groups
from repscope._data.rows.names import RowNames, best_descriptor, common_names
from repscope._data.rows.selection import chosen_rows
from repscope._data.store import Metadata, save

MAX_LAYERS = 10_000
MAX_ROWS = 2**31 - 1  # row numbers are 32-bit integers in the kernels


class Features(Mapping[str, Any]):
    """Named layers of one model: a mapping from name to an (n, d) array, `RDM` or `Kernel`.

    Args:
        layers: One array, or a list or dict of them. Row i is the same item in all. Arrays are
            not copied, and never changed. Objects of pandas, xarray, AnnData and rsatoolbox bring
            the names of their rows.
        ids: One id per row. When both sides of a comparison have ids, rows are matched by them.
            "position" drops the names that the rows have.
        layer_axis: For an array that stacks several layers, the axis that counts them.
        pool: For layers of three or more dimensions, "flatten" or "mean". The mean is over axis 1
            of (items, tokens, width), and over all axes after the channels of (items, channels, ...).
        rdm: Whether each layer is a dissimilarity matrix. If it is not said, what looks like one is refused.
        groups: One label per row, such as the text that each word came from. They are saved with the
            features, and `shuffle` uses them where a comparison has no `groups` of its own.
        provenance: JSON values that say where the features came from; saved with them.
        notes: What the reader of a result should know about these features.
    """

    def __init__(
        self,
        layers: Any,
        ids: Any = None,
        layer_axis: int | None = None,
        pool: str | None = None,
        *,
        rdm: bool | None = None,
        groups: Any = None,
        provenance: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        if pool is not None:
            one_of("pool", pool, ("flatten", "mean"))
        self._file: str | None = None  # the short name of the file that they were loaded from, for figures
        if isinstance(layers, Features):
            ids = layers.row_names if ids is None else ids
            self._file = layers._file
            groups = layers.groups if groups is None else groups
            provenance = layers.provenance if provenance is None else provenance
            notes, layers = (*layers.notes, *notes), layers.stored
        elif is_rdms(layers):
            ids = best_descriptor(layers.pattern_descriptors) if ids is None else ids
            names = rdm_names(names_of_rdms(layers.rdm_descriptors), layers.n_rdm)
            as_rdm = partial(RDM, squared=is_squared(layers.dissimilarity_measure, layers.rdm_descriptors))
            layers = dict(zip(names, map(as_rdm, layers.dissimilarities), strict=True))
        named, own_names, all_notes = _name_layers(layers, bool(rdm)), {}, list(map(as_note, notes))
        found: dict[str, tuple[Stored, str]] = {}
        for name, value in named.items():
            what = "The array" if len(named) == 1 else f"Layer {name!r}"
            own = _store(value, what, Axes(layer_axis, pool), rdm)
            stored, own_names[name] = own.values, own.names
            all_notes += [as_note(note) for note in own.notes if note not in all_notes]
            parts = {name: stored}
            if layer_axis is not None and (len(stored.shape) > 2 or len(named) == 1):
                axis = checked_layer_axis(1 if own.layers_second else layer_axis, stored.shape)
                whole = stored.read()  # once, not once for each of its layers
                prefix = name if len(named) > 1 else None
                parts = unstack(stored, whole.__getitem__, axis, prefix, names_along(value, layer_axis))
            for part, layer in parts.items():
                if rdm is None and not isinstance(value, Stored):
                    refuse_like_rdm(what, layer)
                found[part] = _store(layer, what, Axes(), rdm).values, what
        shapes = {layer.shape for layer, _ in found.values()}
        self.stored: dict[str, Stored] = {
            name: _as_matrix(layer, pool, what, shapes) for name, (layer, what) in found.items()
        }
        self.n: int = _common_rows(self.stored)
        self.row_names: RowNames | None = None
        self.ids = _common_names(own_names) if ids is None else ids
        self.groups = groups
        self.provenance: dict[str, Any] = dict(provenance or {})
        if rdm is False:
            self.provenance["rdm"] = False
        self.notes: tuple[Note, ...] = tuple(all_notes)

    @property
    def ids(self) -> tuple[str, ...] | None:
        """One id per row, or None."""
        return None if self.row_names is None else self.row_names.ids

    @ids.setter
    def ids(self, ids: Any) -> None:
        if not isinstance(ids, RowNames | None):
            ids = RowNames.given(ids, self.n)
        elif ids is not None and len(ids.values) not in (0, self.n):
            raise InputError(f"ids has {len(ids.values):,} entries for {self.n:,} rows. Give one id per row.")
        self.row_names = ids

    @property
    def groups(self) -> tuple[str, ...] | None:
        """The group of each row, or None."""
        return self._groups

    @groups.setter
    def groups(self, groups: Any) -> None:
        self._groups = None if groups is None else as_groups(groups, self.n, self.ids)

    def __getitem__(self, name: str) -> Any:
        layer = self.stored[name]
        if layer.squared:
            # Each subject's items come in an order of their own, which only the ids can tell.
            rdm = RDM(layer.read(), squared=True)
            rdm.row_names = self.row_names
            return rdm
        if layer.kind != "features":
            return (RDM if layer.kind == "rdm" else Kernel)(layer.read())
        return layer.read()

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        ids = "" if self.ids is None else " with ids"
        groups = "" if self.groups is None else f" in {len(set(self.groups)):,} groups"
        return f"Features({self.n:,} rows{ids}{groups}; layers {listing(list(self))})"

    def select(self, pattern: str | Sequence[str]) -> "Features":
        """The layers whose names match, in their own order. The others are never read.

        A pattern is a name, a shell pattern such as "layer1?", or several with commas between.
        """
        chosen = matching_names(self, pattern)
        kept = {name: layer for name, layer in self.stored.items() if name in chosen}
        return with_layers(self, kept)

    def take(self, rows: Any, *, by: str | None = None) -> "Features":
        """Some rows of every layer, with their ids and groups. An RDM or kernel keeps those columns too.

        Args:
            rows: Positions, a slice, a boolean mask, or ids, in the order wanted. Text is ids. Whole
                numbers are positions, unless they are all ids and cannot all be positions. A number that
                is a position and also the id of another row is refused without `by`.
            by: "position" or "id", to say what whole numbers are.
        """
        return Features(take_rows(self, chosen_rows(rows, self.n, self.ids, by)))

    def save(self, path: PathLike) -> None:
        """Write a .safetensors file that keeps the layer order, ids, groups and provenance."""
        metadata = Metadata(self.row_names, self.groups, self.provenance, self.notes)
        self.stored |= save(path, self.stored, metadata)


def matching_names(names: Collection[str], pattern: str | Sequence[str]) -> set[str]:
    """The names that `Features.select` takes. A part of the pattern that matches none is refused."""
    chosen: set[str] = set()
    for given in [pattern] if isinstance(pattern, str) else list(pattern):
        if not isinstance(given, str):
            raise InputError(f"Layers are chosen by name, not by {given!r}. They are {listing(list(names))}.")
        for part in [given] if given in names else [part.strip() for part in given.split(",")]:
            found = [part] if part in names else [name for name in names if fnmatchcase(name, part)]
            if not found:
                close = get_close_matches(part, list(names), n=3)
                hint = f" The nearest names are {listing(close)}." if close else ""
                raise InputError(f"No layer matches {part!r}. The layers are {listing(list(names))}.{hint}")
            chosen.update(found)
    return chosen


def as_features(value: Any, side: str) -> Features:
    """Whatever a user passed as `side`, as `Features`."""
    if isinstance(value, Features):
        return value
    if isinstance(value, str | os.PathLike):
        raise InputError(
            f"{side} is the path {str(value)!r}, but must be arrays. Pass rs.load({str(value)!r})."
        )
    warn_of_lost_gradients(value, side)
    with in_context(f"{side}: "):
        return Features(value)


def is_one_layer(value: Any) -> bool:
    """Whether this is a bare array, RDM or kernel, and not a collection of layers (even of one)."""
    if is_rdms(value):
        return bool(value.n_rdm == 1)
    return not (
        isinstance(value, Mapping) or (isinstance(value, list | tuple) and any(map(_is_layer, value)))
    )


def one_for_each_layer(features: Features) -> dict[str, Features]:
    """Each layer as a model of its own, with the ids, provenance and notes of the whole."""
    return {name: with_layers(features, {"layer0": layer}) for name, layer in features.stored.items()}


def with_layers(features: Features, layers: Mapping[str, Stored]) -> Features:
    """Other layers of the same rows, with all that is known about those rows."""
    return _derived(features, layers, features.row_names, features.groups)


def _derived(
    features: Features, layers: Mapping[str, Stored], names: RowNames | None, groups: tuple[str, ...] | None
) -> Features:
    """With the origin of `features`. The groups come from theirs, so they are not checked again."""
    made = Features(layers, names, provenance=features.provenance, notes=features.notes)
    made._groups, made._file = groups, features._file
    return made


def take_rows(features: Features, rows: np.ndarray) -> Features:
    """These rows of every layer, copied only when a layer is read."""
    if len(rows) == features.n and np.array_equal(rows, np.arange(features.n)):
        return features
    layers = {name: take_layer_rows(layer, rows) for name, layer in features.stored.items()}
    names = None if features.row_names is None else features.row_names.take(np.asarray(rows))
    groups = None if features.groups is None else tuple(features.groups[row] for row in rows)
    return _derived(features, layers, names, groups)


def take_layer_rows(layer: Stored, rows: np.ndarray) -> Stored:
    if layer.kind == "features":
        return layer.then(itemgetter(rows), (len(rows), *layer.shape[1:]))
    return layer.then(itemgetter(np.ix_(rows, rows)), (len(rows), len(rows)))


def _name_layers(layers: Any, rdm: bool) -> dict[str, Any]:
    _refuse_models(layers)
    if isinstance(layers, Mapping):
        named = {str(name): value for name, value in layers.items()}
        if len(named) < len(layers):
            raise InputError(
                f"Two layers have the same name as text, among {listing(list(layers))}. Rename one."
            )
    elif isinstance(layers, list | tuple) and (not layers or any(map(_is_layer, layers))):
        named = {f"layer{place}": value for place, value in enumerate(layers)}
    else:
        named = {"layer0": layers}
    if not named:
        raise InputError("There are no layers. Give at least one array with one row per item.")
    if (
        len(named) > 1
        and not rdm
        and not any(isinstance(value, Stored) or _is_layer(value) for value in named.values())
    ):
        raise InputError(
            f"All {len(named):,} entries are vectors, and each could be an item or a layer. For items, pass "
            "rs.Features(list(d.values()), ids=list(d)); for layers, give each the shape (n, 1)."
        )
    refuse_many_layers(len(named))
    return named


def _refuse_models(layers: Any) -> None:
    if not isinstance(layers, Mapping | list | tuple):
        return
    for key, value in layers.items() if isinstance(layers, Mapping) else enumerate(layers):
        if isinstance(value, Features) or (
            isinstance(value, Mapping) and any(map(_is_layer, value.values()))
        ):
            raise InputError(
                f"Its entries are whole models, not the layers of one: entry {key!r} has the layers "
                f"{listing(list(value), 3)}. Pass one of them as a side, as in models[{key!r}], or compare "
                "them all with rs.compare_models(models)."
            )


def _is_layer(value: Any) -> bool:
    """Whether a list holding this is a list of layers, and not a list of the rows of one layer."""
    if isinstance(value, list | tuple):
        return bool(value) and (isinstance(value[0], list | tuple) or len(getattr(value[0], "shape", ())) > 0)
    return len(getattr(value, "shape", ())) >= 2 or holds_rdm(value) or is_dataset(value)


def refuse_many_layers(count: int) -> None:
    if count > MAX_LAYERS:
        raise InputError(
            f"There are {count:,} layers, and the limit is {MAX_LAYERS:,}. If they are really items, "
            f"stack them as the rows of one array (for files, with {Fix(stack='items')}); otherwise "
            "pass fewer."
        )


def _store(value: Any, what: str, axes: Axes, rdm: bool | None) -> Labelled:
    """One layer, with `Stored` values."""
    is_unsaid = not isinstance(value, Stored | Pairwise) or value.kind == "features"
    if holds_rdm(value) or (rdm and is_unsaid and axes.layer_axis is None):
        value = RDM(value)
    if isinstance(value, Pairwise):
        stored = Stored.of(value.matrix, kind=value.kind)
        return Labelled(replace(stored, squared=value.squared), value.row_names)
    found = unlabel(value, what, axes)
    stored = as_stored(found.values, what)
    return found._replace(values=replace(stored, header=found.header) if found.header else stored)


def checked_layer_axis(given: Any, shape: tuple[int, ...]) -> int:
    """The axis that counts layers, counted from the first."""
    if (axis := Axes(given).layers_in(shape)) is None:
        raise InputError(
            f"layer_axis is {given!r}, but the array has shape {shape}. It must be one of the axes "
            "of an array with three or more dimensions."
        )
    refuse_many_layers(shape[axis])
    return axis


def unstack(
    stack: Stored,
    fetch: Callable[[Index], np.ndarray],
    axis: int,
    name: str | None,
    parts: Sequence[str] = (),
) -> dict[str, Stored]:
    """The layers along an axis. Their names are `parts`, or else their places, after the stack's `name`."""
    shape, prefix = without_axis(stack.shape, axis), "" if name is None else f"{name}."
    before = [slice(None)] * axis
    return {
        prefix + part: Stored(shape, stack.dtype, partial(fetch, (*before, place)), stack.kind)
        for place, part in enumerate(rdm_names(parts, stack.shape[axis]))
    }


def _as_matrix(stored: Stored, pool: str | None, what: str, shapes: Collection[tuple[int, ...]]) -> Stored:
    shape = stored.shape
    if not shape or 0 in shape:
        raise InputError(f"{what} has shape {shape}, but needs one row per item and at least one column.")
    if len(shape) == 2:
        return stored
    if len(shape) == 1 or pool == "flatten":
        return stored.then(_flatten, (shape[0], math.prod(shape[1:])))
    if pool == "mean" and has_heads(what, shape, shapes):
        stored = stored.then(_join_heads, shape := (*shape[:2], math.prod(shape[2:])))
    if pool == "mean":
        return stored.then(pooled, pooled_shape(shape))
    readings = {
        "layers that one axis counts": Fix(layer_axis=...),
        "the mean over each item's tokens or pixels": Fix(pool="mean"),
        "all of an item's values in one row": Fix(pool="flatten"),
    }
    raise AmbiguousInput(f"{what} has shape {shape}, and which axis is which is never guessed.", readings)


def _flatten(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), -1)


def _join_heads(array: np.ndarray) -> np.ndarray:
    return array.reshape(*array.shape[:2], -1)


def has_heads(what: str, shape: tuple[int, ...], others: Collection[tuple[int, ...]]) -> bool:
    """Whether this is (items, tokens, heads, width), as the (items, tokens, width) beside it show."""
    widths = [other[2] for other in others if len(other) == 3 and other[:2] == shape[:2]]
    if len(shape) != 4 or not widths:
        return False
    if all(width % math.prod(shape[2:]) for width in widths):
        raise InputError(
            f"{what} has shape {shape}, and axis 1 may be channels, or tokens as in the layers of shape "
            f"{(*shape[:2], widths[0])}. Save it as (items, tokens, width), or apart from those if it has "
            f"channels; or leave it out with {Fix(layers=...)}."
        )
    return True


def pooled_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0], shape[2] if len(shape) == 3 else shape[1]


def pooled(array: np.ndarray) -> np.ndarray:
    """The mean over the tokens or pixels."""
    with np.errstate(invalid="ignore"):  # opposite infinities give NaN, which is refused by name later
        return array.mean(axis=1 if array.ndim == 3 else tuple(range(2, array.ndim)), dtype=np.float64)


def _common_rows(layers: dict[str, Stored]) -> int:
    if not layers:
        raise InputError("There are no layers: the layer axis has length 0.")
    refuse_many_layers(len(layers))
    (first, reference), *others = layers.items()
    for name, layer in others:
        if layer.shape[0] != reference.shape[0]:
            raise InputError(
                f"Layer {first!r} has shape {reference.shape} but layer {name!r} has shape {layer.shape}. "
                "All layers of a model need the same items as rows: leave out the odd one. If they are "
                "batches of rows, join them with np.concatenate."
            )
    if reference.shape[0] > MAX_ROWS:
        raise InputError(
            f"There are {reference.shape[0]:,} rows, and the limit is {MAX_ROWS:,}. Use a sample."
        )
    return reference.shape[0]


def _common_names(found: dict[str, RowNames | None]) -> RowNames | None:
    chosen, clashes = common_names(found)
    if clashes:
        owner, layer, _ = clashes[0]
        raise InputError(f"Layers {owner!r} and {layer!r} have different ids or orders. Sort both by id.")
    return chosen
