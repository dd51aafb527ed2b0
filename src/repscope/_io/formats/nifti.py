"""The volumes of a NIfTI image as rows, and the voxels of each region as columns."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, Note, listing
from repscope._base.optional import require
from repscope._compute import memory
from repscope._compute.pool import spans
from repscope._data import Features
from repscope._data.arrays import as_array
from repscope._data.snapshot import reading
from repscope._io.paths import split_key

SUFFIXES = (".nii", ".nii.gz")

_AFFINE_TOLERANCE = 1e-3  # of a voxel; headers hold float32
_WHOLE_TOLERANCE = 0.01  # a scaled integer type does not give its whole numbers back exactly
_BAND_ENTRIES = 2**24  # read at a time, so that the voxels outside the regions are never all in memory


class _Image(NamedTuple):
    data: Any  # read when it is sliced
    affine: np.ndarray
    label: str
    path: Path | None

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext() if self.path is None else reading(self.path, "a NIfTI image")


def is_nifti(value: Any) -> bool:
    """Whether this is one of nibabel's images, or is named as the file of one."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).lower().endswith(SUFFIXES)
    return hasattr(value, "dataobj") and hasattr(value, "affine")


def read_regions(given: Any, label: str, *, mask: Any, atlas: Any) -> tuple[Features, dict[str, np.ndarray]]:
    """One layer for each region, and the (voxels, 3) places of its columns, which are in C order."""
    image = _open(given, label)
    if len(image.data.shape) != 4:
        raise InputError(
            f"{label} has shape {image.data.shape}, but must have four axes, with one volume for each trial. "
            "Join single volumes with nibabel.concat_images."
        )
    regions, notes = _regions(image, mask, atlas)
    *grid, n = image.data.shape
    layers: dict[str, np.ndarray] = {}
    for volumes in spans(n, _BAND_ENTRIES // int(np.prod(grid))):
        with image.reading():
            band = as_array(image.data[..., volumes], label)
        if not layers:
            width, dtype = sum(map(len, regions.values())), band.dtype.newbyteorder("=")
            memory.require(
                n * width * dtype.itemsize, f"Reading {width:,} voxels of {label}", "Use fewer voxels."
            )
            layers = {name: np.empty((n, len(voxels)), dtype) for name, voxels in regions.items()}
        for name, voxels in regions.items():
            layers[name][volumes] = band[tuple(voxels.T)].T
    return Features(layers, notes=notes), regions


def _open(given: Any, label: str) -> _Image:
    if not is_nifti(given):
        found = repr(str(given)) if isinstance(given, str | os.PathLike) else f"a {type(given).__name__}"
        raise InputError(
            f"{label} is {found}, but must be a NIfTI image or the path of one (.nii, .nii.gz), so that its "
            "grid can be checked. Wrap an array in nibabel.Nifti1Image(array, affine)."
        )
    path = None
    if isinstance(given, str | os.PathLike):
        nibabel = require("nibabel", extra="brain", purpose="Reading NIfTI")
        path = split_key(given)[0]
        with reading(path, "a NIfTI image"):
            # If it were opened for each band, a compressed file would be unpacked from its start each time.
            given = nibabel.load(path, keep_file_open=True)
    if not is_nifti(given) or given.affine is None:
        raise InputError(f"{label} has no affine, so it is no image on a grid of voxels. Give one that is.")
    return _Image(given.dataobj, np.asarray(given.affine), label, path)


def _regions(image: _Image, mask: Any, atlas: Any) -> tuple[dict[str, np.ndarray], list[Note]]:
    if mask is None and atlas is None:
        raise InputError(
            f"{image.label} is an image, most of whose voxels may lie outside the brain. Say which to "
            f"use, with {Fix(mask=...)} or with regions in {Fix(atlas=...)}."
        )
    inside = np.ones(image.data.shape[:3], bool) if mask is None else _inside(_volume(mask, "mask", image))
    if atlas is None:
        return {"layer0": np.argwhere(inside)}, []
    numbers = _region_numbers(_volume(atlas, "atlas", image))
    voxels = np.argwhere(inside & (numbers != 0))
    if not len(voxels):
        raise InputError("No region of atlas has a voxel inside mask. Check that they are of the same brain.")
    of_voxels = numbers[tuple(voxels.T)]
    regions = {str(number): voxels[of_voxels == number] for number in np.unique(of_voxels)}
    outside = np.setdiff1d(numbers, [0, *np.unique(of_voxels)]).tolist()
    text = f"Regions with no voxel inside the mask were left out: {listing(outside)}."
    return regions, [Note("regions-outside-mask", text)] if outside else []


def _volume(given: Any, label: str, image: _Image) -> np.ndarray:
    """The values of a mask or an atlas on the grid of `image`, with 0 for NaN."""
    own, grid = _open(given, label), tuple(image.data.shape[:3])
    fix = "Resample it to that grid, as with nilearn.image.resample_to_img(..., interpolation='nearest')."
    if tuple(own.data.shape) not in (grid, (*grid, 1)):
        raise InputError(
            f"{label} has shape {own.data.shape}, but the volumes of {image.label} have {grid}. {fix}"
        )
    corners = np.array([[*(np.array(corner) * grid), 1] for corner in np.ndindex(2, 2, 2)])
    shift = np.linalg.norm(corners @ (own.affine - image.affine).T, axis=1).max()
    voxel_size = np.linalg.norm(image.affine[:3, :3], axis=0).min()
    if not shift <= _AFFINE_TOLERANCE * voxel_size:
        raise InputError(
            f"{label} has the affine {own.affine[:3].round(4).tolist()}, but {image.label} has "
            f"{image.affine[:3].round(4).tolist()}, so their voxels lie up to {shift:.3g} mm apart. {fix}"
        )
    with own.reading():
        values = as_array(own.data[...], label).reshape(grid).astype(np.float64)
    values[np.isnan(values)] = 0
    if not values.any():
        raise InputError(f"{label} is 0 everywhere, so it picks no voxel. Check the file.")
    return values


def _inside(mask: np.ndarray) -> np.ndarray:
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
