"""NIfTI, CIFTI and GIFTI images, each as a series of maps over one grid or surface."""

import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._base.optional import require
from repscope._data.arrays import as_array
from repscope._data.rows.ids import is_instance
from repscope._data.snapshot import reading
from repscope._io.paths import split_key

_FILE_NAME = re.compile(r"(?is).*\.(nii|gii)(\.gz)?")
_AFFINE_TOLERANCE = 1e-3  # of a voxel; headers hold float32
SIDE = "AnatomicalStructurePrimary"  # where GIFTI says which hemisphere it holds


class BrainImage(NamedTuple):
    label: str
    kind: str
    shape: tuple[int, ...]  # of one map
    maps: int
    read: Callable[[slice], np.ndarray]  # some of the maps, along the last axis
    space: Any  # NIfTI's affine, CIFTI's axis of places, or GIFTI's hemisphere if it names one
    names: dict[int, str]  # of the regions that its values number
    template: int = 0  # NIfTI's code for what the affine leads to, such as MNI's space
    map_names: tuple[str, ...] = ()


def is_image(value: Any) -> bool:
    """Whether this is one of nibabel's images, the name of a file of one, or a list of such."""
    if isinstance(value, list | tuple):
        return bool(value) and is_image(value[0])
    if isinstance(value, str | os.PathLike):
        return _FILE_NAME.fullmatch(os.fspath(value)) is not None
    return is_instance(value, "nibabel", "FileBasedImage")


def open_image(given: Any, label: str) -> BrainImage:
    if not is_image(given) or isinstance(given, list | tuple):
        found = repr(str(given)) if isinstance(given, str | os.PathLike) else f"a {type(given).__name__}"
        raise InputError(
            f"{label} is {found}, but must be a brain image or the path of one (.nii, .nii.gz, .gii), so "
            "that its grid can be checked. Wrap an array in nibabel.Nifti1Image(array, affine)."
        )
    path = split_key(given)[0] if isinstance(given, str | os.PathLike) else None
    nibabel = require("nibabel", extra="brain", purpose="Reading brain images")

    def read(maps: slice) -> np.ndarray:
        with reading(path, "a brain image") if path else nullcontext():
            return as_array(image.read(maps), label).reshape(*image.shape, -1)

    with reading(path, "a brain image") if path else nullcontext():
        if path is not None:
            # If it were opened for each band, a compressed file would be unpacked from its start each time.
            options = {"keep_file_open": True} if path.name.lower().endswith(".nii.gz") else {}
            given = nibabel.load(path, **options)
        readers = {nibabel.Cifti2Image: _cifti, nibabel.GiftiImage: _gifti}
        image = readers.get(type(given), _nifti)(given, label)
    return image._replace(read=read)


def _nifti(image: Any, label: str) -> BrainImage:
    """AFNI puts its maps on the fifth axis, and a single map may have no axis."""
    if image.affine is None:
        raise InputError(f"{label} has no affine, so it is no image on a grid of voxels. Give one that is.")
    grid, further = image.shape[:3], image.shape[3:]
    if len(grid) < 3 or sum(size > 1 for size in further) > 1:
        raise InputError(f"{label} has shape {image.shape}, but must have three axes and one of trials.")

    def read(maps: slice) -> np.ndarray:
        return image.dataobj[..., *(maps if size > 1 else 0 for size in further)]

    template = int(image.get_sform(coded=True)[1]) if hasattr(image, "get_sform") else 0
    return BrainImage(label, "NIfTI", grid, max(further, default=1), read, image.affine, {}, template)


def _cifti(image: Any, label: str) -> BrainImage:
    rows, places = map(image.header.get_axis, (0, -1 % image.ndim))
    if image.ndim != 2 or hasattr(rows, "nvertices") or not hasattr(places, "nvertices"):
        raise InputError(f"{label} is CIFTI, but holds no series of maps. Give a dscalar or dtseries file.")
    names = {key: name for key, (name, _) in rows.label[0].items()} if hasattr(rows, "label") else {}
    kind = "CIFTI" if hasattr(places, "vertex") else "parcellated CIFTI"
    found = BrainImage(
        label, kind, (len(places),), len(rows), lambda maps: image.dataobj[maps].T, places, names
    )
    return found._replace(map_names=tuple(getattr(rows, "name", ())))


def _gifti(image: Any, label: str) -> BrainImage:
    if not image.darrays or image.get_arrays_from_intent("pointset"):
        raise InputError(f"{label} is GIFTI, but holds no values on a surface. Give a func or label file.")
    values = np.column_stack([array.data for array in image.darrays])
    side = image.meta.get(SIDE) or image.darrays[0].meta.get(SIDE)
    names = image.labeltable.get_labels_as_dict()
    found = BrainImage(
        label, "GIFTI", values.shape[:1], values.shape[1], lambda maps: values[:, maps], side, names
    )
    return found._replace(map_names=tuple(array.meta.get("Name", "") for array in image.darrays))


def refuse_other_space(own: BrainImage, image: BrainImage) -> None:
    """Refuse `own` unless its places are those of `image`."""
    if (own.kind, own.shape) != (image.kind, image.shape):
        found = (
            f"is {own.kind} of shape {own.shape}, but {image.label} is {image.kind} of shape {image.shape}"
        )
    elif own.kind == "NIfTI":
        corners = np.array([[*(np.array(corner) * own.shape), 1] for corner in np.ndindex(2, 2, 2)])
        shift = np.linalg.norm(corners @ (own.space - image.space).T, axis=1).max()
        if shift <= _AFFINE_TOLERANCE * np.linalg.norm(image.space[:3, :3], axis=0).min():
            return
        found = (
            f"has the affine {own.space[:3].round(4).tolist()}, but {image.label} has "
            f"{image.space[:3].round(4).tolist()}, so their voxels lie up to {shift:.3g} mm apart"
        )
    elif own.space is None or image.space is None or own.space == image.space:
        return
    else:
        found = f"covers other vertices or voxels than {image.label}, such as those of the other hemisphere"
    raise InputError(
        f"{own.label} {found}. Resample it to that space: for volumes, with "
        "nilearn.image.resample_to_img(..., interpolation='nearest')."
    )


def only_map(own: BrainImage, image: BrainImage) -> np.ndarray:
    """The values of a mask or an atlas at the places of `image`, with 0 for NaN."""
    if own.maps != 1:
        raise InputError(f"{own.label} has {own.maps:,} maps, but must have one. Save that one alone.")
    values = own.read(slice(None))[..., 0].astype(np.float64)
    if own.kind == image.kind == "CIFTI" and _same_meshes(own.space, image.space):
        # Atlases often lack the subcortex that scans have, and have the medial wall that scans lack.
        by_place = dict(zip(_cifti_places(own.space), values, strict=True))
        values = np.array([by_place.get(place, 0.0) for place in _cifti_places(image.space)])
    else:
        refuse_other_space(own, image)
    values[np.isnan(values)] = 0
    if not values.any():
        where = "" if own.label == image.label else f" in {image.label}"
        raise InputError(f"{own.label} is 0 everywhere{where}, so it picks nothing. Check the file.")
    return values


def _same_meshes(a: Any, b: Any) -> bool:
    surfaces_agree = all(b.nvertices.get(name, size) == size for name, size in a.nvertices.items())
    return surfaces_agree and (a.affine is None or b.affine is None or np.allclose(a.affine, b.affine))


def _cifti_places(axis: Any) -> list[tuple[Any, ...]]:
    """A vertex is counted within its structure, and a voxel within the whole volume."""
    return list(zip(np.where(axis.surface_mask, axis.name, ""), axis.vertex, *axis.voxel.T, strict=True))
