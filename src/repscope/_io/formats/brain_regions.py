"""The maps of brain images as rows, and the voxels or vertices of each region as columns."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, Note, in_context, listing
from repscope._compute import memory
from repscope._compute.pool import spans
from repscope._data.rows.ids import id_text, is_missing
from repscope._io.formats.brain import BrainImage, only_map, open_image, refuse_other_space
from repscope._io.labels import load_labels

_WHOLE_TOLERANCE = 0.01  # a scaled integer type does not give its whole numbers back exactly
_BAND_ENTRIES = 2**24  # read at a time, so that the voxels outside the regions are never all in memory


class Regions(NamedTuple):
    image: BrainImage  # in whose space they lie
    places: dict[str, np.ndarray]  # for each, one row of indices for each voxel or vertex, in C order
    notes: list[Note]


def read_regions(images: Sequence[Any], label: str, regions: Regions) -> tuple[dict[str, Any], list[int]]:
    """One layer for each region, and the number of maps in each image. One file is open at a time."""
    bands, sizes = defaultdict[str, list[np.ndarray]](list), []
    width = sum(map(len, regions.places.values()))
    for place, given in enumerate(images):
        image = open_image(given, label if len(images) == 1 else f"image {place + 1} of {label}")
        refuse_other_space(image, regions.image)
        sizes.append(image.maps)
        for maps in spans(image.maps, _BAND_ENTRIES // int(np.prod(image.shape))):
            band = image.read(maps)
            if not bands:
                size = 2 * len(images) * image.maps * width * band.itemsize  # the bands, and then the layers
                memory.require(size, f"Reading {width:,} voxels of {label}", "Use fewer voxels.")
            for name, places in regions.places.items():
                bands[name].append(band[tuple(places.T)].T)
    return {name: np.concatenate(bands.pop(name)) for name in regions.places}, sizes


def find_regions(image: BrainImage, mask: Any, atlas: Any, names: Any) -> Regions:
    if mask is None and atlas is None and image.kind == "NIfTI":
        raise InputError(
            f"{image.label} is an image, most of whose voxels may lie outside the brain. Say which to "
            f"use, with {Fix(mask=...)} or with regions in {Fix(atlas=...)}."
        )
    inside = (
        np.ones(image.shape, bool) if mask is None else inside_mask(only_map(open_image(mask, "mask"), image))
    )
    if atlas is None:
        return Regions(image, {"layer0": np.argwhere(inside)}, [])
    atlas = open_image(atlas, "atlas")
    numbers = _region_numbers(only_map(atlas, image))
    places = np.argwhere(inside & (numbers != 0))
    if not len(places):
        raise InputError("No region of atlas has a voxel inside mask. Check that they are of the same brain.")
    of_places = numbers[tuple(places.T)]
    named = _region_names(np.setdiff1d(numbers, 0).tolist(), atlas.names, names)
    regions = {named[number]: places[of_places == number] for number in np.unique(of_places)}
    outside = [name for name in named.values() if name not in regions]
    text = f"Regions with no voxel inside the mask were left out: {listing(outside)}."
    return Regions(image, regions, [Note("regions-outside-mask", text)] if outside else [])


def _region_names(numbers: list[int], carried: Mapping[int, str], given: Any) -> dict[int, str]:
    """A name that several regions have, as in two hemispheres, is followed by each one's number."""
    if given is None:
        names = {number: carried.get(number) or str(number) for number in numbers}
    else:
        known = _lookup_table(given)
        if absent := [number for number in numbers if is_missing(known.get(str(number)))]:
            raise InputError(
                f"region_names has no name for the regions {listing(absent)} of atlas. Its numbers are "
                f"{listing(list(known))}. Check that it belongs to this atlas."
            )
        names = {number: id_text(known[str(number)]) for number in numbers}
    uses = Counter(names.values())
    return {number: name if uses[name] == 1 else f"{name}_{number}" for number, name in names.items()}


def _lookup_table(given: Any) -> dict[str, Any]:
    form = "region_names must be a dict from number to name, or a table with the columns index and name."
    if isinstance(given, str | os.PathLike):
        with in_context(f"{form} "):
            numbers, names = (load_labels(f"{given}:{column}").values for column in ("index", "name"))
        given = dict(zip(numbers, names, strict=True))
    if not isinstance(given, Mapping):
        raise InputError(f"{form} A {type(given).__name__} does not say which number has which name.")
    return {id_text(number): name for number, name in given.items()}


def inside_mask(mask: np.ndarray) -> np.ndarray:
    levels = np.unique(mask[mask != 0])
    if len(levels) > 1:
        raise InputError(
            f"mask has {len(levels):,} different values beside 0, from {levels[0]:g} to {levels[-1]:g}, but "
            f"must have one. Threshold it, or if it numbers regions, pass it as {Fix(atlas=...)}."
        )
    return mask != 0


def _region_numbers(atlas: np.ndarray) -> np.ndarray:
    whole = np.rint(np.where(np.isfinite(atlas), atlas, 0))
    if (odd := np.abs(atlas - whole) > _WHOLE_TOLERANCE).any():
        raise InputError(
            f"atlas has the value {atlas[odd][0]:g}, but must have a whole number for each region. If it was "
            "resampled, do that again with interpolation='nearest'."
        )
    return whole.astype(np.int64)
