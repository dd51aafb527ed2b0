"""Spheres of voxels."""

from typing import Any

import numpy as np

from repscope._base import InputError, positive
from repscope._io.formats.brain import BrainImage, only_map, open_image
from repscope._io.formats.brain_regions import inside_mask
from repscope.spaces._grid import Grid
from repscope.spaces._space import Space, refuse_lone_channels, within


def volume(mask: Any, radius: float) -> Space:
    """A sphere about each voxel of a mask, which holds the mask's voxels up to `radius` mm away.

    Centres and channels are those voxels, in the order of `data[mask != 0]`.

    Args:
        mask: A NIfTI image or its path, which is 0 outside the voxels to use.
        radius: In mm.
    """
    radius, image = positive("radius", radius), open_image(mask, "mask")
    if image.kind != "NIfTI":
        raise InputError(f"mask is {image.kind}, but a volume needs NIfTI. Give the surface's mesh too.")
    places = places_inside(image)
    coordinates = in_mm(places, image.space)
    neighbours = within(coordinates, radius)
    refuse_lone_channels(neighbours, radius, coordinates, "voxel")
    kind, grid = f"spheres of radius {radius:g} mm", Grid(image, places)
    return Space(neighbours, within(places, 1), coordinates=coordinates, _kind=kind, _grid=grid)


def places_inside(mask: BrainImage) -> np.ndarray:
    return np.argwhere(inside_mask(only_map(mask, mask)))


def in_mm(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return voxels @ affine[:3, :3].T + affine[:3, 3]
