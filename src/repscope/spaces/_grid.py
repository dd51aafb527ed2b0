"""The places of a space's channels in brain images, to read them and to write them."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._base.files import atomic
from repscope._base.optional import require
from repscope._io.formats.brain import SIDE, BrainImage, only_map

_ENDINGS = {
    "NIfTI": (".nii.gz", ".nii"),
    "GIFTI": (".func.gii", ".shape.gii"),
    "CIFTI": (".dscalar.nii",),
    "parcellated CIFTI": (".pscalar.nii",),
}


class Grid(NamedTuple):
    """An image, and for each channel one row of indices into a map of it."""

    like: BrainImage
    places: np.ndarray

    @property
    def endings(self) -> tuple[str, ...]:
        """Those of the names of its images' files."""
        return _ENDINGS[self.like.kind]

    def filled(self, maps: np.ndarray, outside: float) -> np.ndarray:
        """From (maps, channels) to whole maps, along the last axis."""
        whole = np.full((*self.like.shape, len(maps)), outside, np.float32)
        whole[tuple(self.places.T)] = maps.T
        return whole

    def places_in(self, image: BrainImage) -> np.ndarray:
        """Those of the channels in another image, which CIFTI may list differently."""
        count = len(self.places)
        numbered = self.filled(np.arange(1, count + 1)[None], 0)
        numbers = only_map(self.like._replace(maps=1, read=lambda _: numbered), image)
        places = np.argwhere(numbers)
        if len(places) < count:
            raise InputError(
                f"{image.label} lacks {count - len(places):,} of the {count:,} vertices and voxels of "
                f"{self.like.label}. Make the space from those that every subject has."
            )
        return places[np.argsort(numbers[tuple(places.T)])]

    def image(self, maps: np.ndarray, outside: float, names: Sequence[str] = ()) -> Any:
        nibabel = require("nibabel", extra="brain", purpose="Writing brain images")
        whole, like = self.filled(maps, outside), self.like
        names = names or [f"map {number + 1}" for number in range(len(maps))]
        if like.kind == "GIFTI":
            gifti = nibabel.gifti
            arrays = [
                gifti.GiftiDataArray(values, meta=gifti.GiftiMetaData(Name=name))
                for name, values in zip(names, whole.T, strict=True)
            ]
            side = {SIDE: like.space} if like.space else {}
            return nibabel.GiftiImage(darrays=arrays, meta=gifti.GiftiMetaData(side))
        if like.kind != "NIfTI":
            image = nibabel.Cifti2Image(whole.T, (nibabel.cifti2.ScalarAxis(names), like.space))
            image.nifti_header.set_intent("ConnDenseScalar" if like.kind == "CIFTI" else "ConnParcelScalr")
            return image
        image = nibabel.Nifti1Image(whole[..., 0] if len(maps) == 1 else whole, like.space)
        image.set_sform(like.space, like.template or "aligned")
        image.header.set_xyzt_units("mm")
        return image


def save_image(image: Any, path: Path) -> None:
    content = image.to_bytes()
    with atomic(path) as scratch:
        scratch.write_bytes(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)
