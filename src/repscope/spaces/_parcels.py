"""The regions of an atlas."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from repscope._base import InputError
from repscope._data.rows.ids import id_text, is_missing
from repscope._io.formats.brain import is_image, open_image
from repscope._io.formats.brain_regions import find_regions
from repscope.spaces._grid import Grid
from repscope.spaces._space import Space
from repscope.spaces._volume import in_mm


def parcels(atlas: Any, region_names: Any = None) -> Space:
    """One neighbourhood for each region of an atlas, in the order of their numbers.

    Args:
        atlas: A NIfTI, GIFTI or CIFTI image or its path, with a whole number for each region and 0 outside.
            The channels are then in the order of `data[atlas != 0]`. Or one number or name for each channel.
        region_names: For an image, a dict by number, or the path of a table such as BIDS dseg.tsv.
    """
    if not is_image(atlas):
        return _of_labels(atlas)
    image = open_image(atlas, "atlas")
    regions = find_regions(image, None, atlas, region_names).places
    places = np.concatenate(list(regions.values()))
    order = np.lexsort(places.T[::-1])
    owners = np.repeat(np.arange(len(regions)), list(map(len, regions.values())))[order]
    middles = np.array([each.mean(axis=0) for each in regions.values()])
    return Space(
        csr_array((np.ones(len(owners), bool), (owners, np.arange(len(owners))))),
        coordinates=in_mm(middles, image.space) if image.kind == "NIfTI" else None,
        names=tuple(regions),
        _kind="parcels",
        _grid=Grid(image, places[order]),
    )


def _of_labels(given: Any) -> Space:
    labels = np.asarray(given, object)
    channels = [place for place, label in enumerate(labels.ravel()) if not (is_missing(label) or label == 0)]
    if labels.ndim != 1 or not channels:
        raise InputError(
            f"atlas has shape {labels.shape} and {len(channels):,} labels other than 0, but must be a brain "
            "image, or a vector with the region of each channel."
        )
    regions, owners = np.unique(labels[channels].tolist(), return_inverse=True)
    members = csr_array((np.ones(len(owners), bool), (owners, channels)), (len(regions), len(labels)))
    return Space(members, names=tuple(map(id_text, regions.tolist())), _kind="parcels")
