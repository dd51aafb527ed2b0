"""Images, sound and video as batches of tensors."""

from collections.abc import Callable
from typing import Any

import torch

from repscope._base import InputError, Note
from repscope._extract.inputs import media
from repscope._extract.inputs.feeds import Feed, ItemFeeder
from repscope._extract.inputs.items import Items

FRAMES = 8
_WHITE = 2**16 - 1
_DIM = 2**14  # cameras and scanners store 10, 12 or 14 bits in 16

# From PIL images to the arguments of a model, with one entry per image along the first axis.
Pixels = Callable[[list[Any]], tuple[tuple[Any, ...], dict[str, Any]]]


def tensors_of(encoded: Any) -> dict[str, Any]:
    return {key: value for key, value in encoded.items() if isinstance(value, torch.Tensor)}


def by_processor(processor: Any) -> Pixels:
    return lambda images: ((), tensors_of(processor(images, return_tensors="pt")))


def by_function(function: Callable[[Any], Any]) -> Pixels:
    return lambda images: ((torch.stack([torch.as_tensor(function(image)) for image in images]),), {})


class ImageFeeder(ItemFeeder):
    def __init__(self, items: Items, pixels: Pixels, progress: bool | None) -> None:
        super().__init__(items, items.measure(progress))
        self.pixels = pixels
        if any(low < 0 or high > _WHITE for low, high in items.deep):
            raise InputError(f"Some images have values outside 0 to {_WHITE:,}. Scale them into that range.")
        if items.deep and (brightest := max(high for _, high in items.deep)) < _DIM:
            raise InputError(
                f"The 16-bit images have no value above {brightest:,} of {_WHITE:,}, and so would be dark. "
                "If they hold fewer bits, scale them up. If they are meant to be dark, save them with 8 bits."
            )

    def prepare(self, row: int) -> Feed:
        args, kwargs = self.pixels([media.read_image(self.items.values[row])])
        mask = kwargs.get("pixel_attention_mask")  # SigLIP 2 pads every image to one number of patches
        return Feed([row], kwargs, args, mask=mask.bool() if mask is not None and mask.ndim == 2 else None)


class VideoFeeder(ItemFeeder):
    """Evenly spaced frames: one clip for a video model, or images whose features are then averaged."""

    def __init__(
        self, items: Items, pixels: Pixels, clip_length: int | None, frames: int | None, progress: bool | None
    ) -> None:
        if clip_length and frames not in (None, clip_length):
            raise InputError(f"frames is {frames}, but this model takes exactly {clip_length}. Leave it out.")
        super().__init__(items, items.measure(progress))
        self.pixels, self.frames = pixels, clip_length or frames or FRAMES
        self.repeats = 1 if clip_length else self.frames
        self.provenance |= {"frames": self.frames, "frames_averaged": not clip_length}
        if short := sum(size < self.frames for size in self.sizes):
            text = (
                f"{short:,} of {len(self.sizes):,} videos have fewer than {self.frames} frames, "
                "so some of their frames were repeated."
            )
            self.notes.append(Note("frames-repeated", text))

    def prepare(self, row: int) -> Feed:
        frames = media.read_frames(self.items.values[row], int(self.sizes[row]), self.frames)
        args, kwargs = self.pixels(frames)
        return Feed([row], kwargs, args, repeats=self.repeats)


class AudioFeeder(ItemFeeder):
    """Clips are never padded to each other's length: group norm in wav2vec2 would see the padding."""

    def __init__(self, items: Items, extractor: Any, progress: bool | None) -> None:
        super().__init__(items, items.measure(progress))
        self.extractor, self.rate = extractor, extractor.sampling_rate
        # Whisper pads or cuts every clip to this many samples.
        self.window = getattr(extractor, "n_samples", None)
        self.provenance |= {"sample_rate": self.rate}
        seconds = self.window / self.rate if self.window else _fixed_seconds(extractor)
        if seconds and (cut := sum(size > seconds for size in self.sizes)):
            text = (
                f"{cut:,} of {len(self.sizes):,} clips were truncated to the model's {seconds:g} s; "
                f"the longest has {max(self.sizes):,.1f} s."
            )
            self.notes.append(Note("clips-truncated", text))
        if seconds and not self.window and min(self.sizes) < seconds:
            text = f"This model fills short clips up to {seconds:g} s, and the filling is pooled too."
            self.notes.append(Note("clips-filled", text))
        self.longest = round(seconds * self.rate) if seconds else None

    def prepare(self, row: int) -> Feed:
        samples = media.resample(*media.read_audio(self.items.values[row]), self.rate)[: self.longest]
        kwargs = tensors_of(self.extractor(samples, sampling_rate=self.rate, return_tensors="pt"))
        if not self.window:
            mask = kwargs.get("attention_mask")  # an extractor may fill up a last frame
            return Feed([row], kwargs, mask=None if mask is None else mask.bool(), stretch=True)
        real = torch.arange(0, self.window, self.extractor.hop_length) < len(samples)
        return Feed([row], kwargs, mask=real[None], stretch=True)


def _fixed_seconds(extractor: Any) -> float | None:
    """The length that CLAP or AST gives to every clip. AST counts frames of 10 ms."""
    if type(extractor).__name__ == "ASTFeatureExtractor":
        return extractor.max_length / 100
    return getattr(extractor, "max_length_s", None)
