"""Images, sound and video in whatever form they are stored, converted to the form that models take."""

import os
import re
from typing import Any

import numpy as np


def read_image(source: Any) -> Any:
    """A file, PIL image or uint8 array as an upright RGB image, with white behind what is transparent."""
    from PIL import Image, ImageOps

    if isinstance(source, os.PathLike):
        with Image.open(os.fspath(source)) as opened:
            return read_image(opened)
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else ImageOps.exif_transpose(source)
    if image.mode == "F":
        raise ValueError("its pixels are floats, whose range is not known; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey at 255, which leaves it white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def deep_range(source: Any) -> tuple[int, int] | None:
    """The darkest and brightest value of an image of over 8 bits, on a scale to 65,535; or else None."""
    from PIL import Image

    if isinstance(source, os.PathLike):
        with Image.open(os.fspath(source)) as opened:
            return deep_range(opened)
    if isinstance(source, np.ndarray):
        return None
    if source.mode.startswith("I"):
        values = np.asarray(source)
        return int(values.min()), int(values.max())
    # Of 16-bit colour Pillow keeps the high byte, and only its plan for decoding tells that there was more.
    if any(re.search(r"RGBA?;16[BLN]", str(tile[3])) for tile in getattr(source, "tile", ())):
        values = np.asarray(source.convert("RGB"))
        return int(values.min()) * 256, int(values.max()) * 256
    return None


def read_audio(source: Any) -> tuple[np.ndarray, int]:
    """A file or a `(samples, rate)` pair as mono float32 samples, and their rate."""
    samples, rate = _decode_audio(source) if isinstance(source, os.PathLike) else source
    samples = np.asarray(samples)
    if samples.dtype.kind == "i" and samples.itemsize <= 4:
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise ValueError(f"its samples are {samples.dtype} of shape {samples.shape}, not a waveform")
    if not samples.size:
        raise ValueError("it has no samples")
    if not np.isfinite(samples).all():
        raise ValueError("it has samples that are NaN or infinite")
    if rate != int(rate) or rate < 1:
        raise ValueError(f"its sample rate is {rate}")
    if samples.ndim == 2:  # libraries disagree on the order of the axes; channels are the fewer
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    return samples.astype(np.float32), int(rate)


def _decode_audio(path: os.PathLike[str]) -> tuple[np.ndarray, int]:
    import soundfile

    try:
        return soundfile.read(path, dtype="float32")
    except soundfile.LibsndfileError:  # it lacks AAC, and the sound tracks of videos
        import av

    with open(path, "rb") as file, av.open(file, "r") as container:
        if not container.streams.audio:
            raise ValueError("it has no sound track")
        stream, planar = container.streams.audio[0], av.AudioResampler(format="fltp")
        parts = [part for frame in container.decode(stream) for part in planar.resample(frame)]
        mono = [part.to_ndarray().mean(axis=0) for part in parts]
        return np.concatenate([np.zeros(0, np.float32), *mono]), stream.rate


def resample(samples: np.ndarray, rate: int, target: int) -> np.ndarray:
    if rate == target:
        return samples
    from scipy.signal import resample_poly

    return resample_poly(samples, target, rate).astype(np.float32)


def _frames(path: os.PathLike[str]) -> Any:
    import av

    # An open file, because FFmpeg would take a name with a colon or percent sign for an address or pattern.
    with open(path, "rb") as file, av.open(file, "r") as container:
        if not container.streams.video:
            raise ValueError("it has no picture track")
        yield from container.decode(container.streams.video[0])


def count_frames(path: os.PathLike[str]) -> int:
    """The frames that a video really has: the count in a header is often absent or wrong."""
    count = sum(1 for _ in _frames(path))
    if not count:
        raise ValueError("it has no frames")
    return count


def read_frames(path: os.PathLike[str], total: int, count: int) -> list[Any]:
    """The middle frames of `count` equal parts of a video, upright. A short video repeats frames."""
    places = [(2 * part + 1) * total // (2 * count) for part in range(count)]
    images = {
        place: frame.to_image().rotate(frame.rotation, expand=True)
        for place, frame in enumerate(_frames(path))
        if place in places
    }
    return [images[place] for place in places]
