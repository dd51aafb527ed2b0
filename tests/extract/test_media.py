import struct
import zlib
from contextlib import nullcontext

import av
import numpy as np
import pytest
import soundfile
import torch
from extract import tiny
from extract.tiny import assert_same, one_by_one, tone
from PIL import Image

import repscope as rs
from repscope._extract.models.network import TorchNetwork


@pytest.mark.parametrize(
    ("name", "pool", "rule"),
    [
        ("vit", None, lambda state: state[0]),
        ("vit", "mean", lambda state: state.mean(0)),
        ("resnet", None, lambda state: state.mean((1, 2))),
        ("resnet", "flatten", torch.flatten),
    ],
)
def test_images_get_the_features_they_have_alone(saved, name, pool, rule):
    model, processor = tiny.build(name)
    images = tiny.images(5)
    expected = one_by_one(model, [processor(image, return_tensors="pt") for image in images], rule)
    assert_same(rs.extract(saved(name), images, pool=pool, batch_size=3), expected)
    assert_same(rs.extract(saved(name), np.stack(images), pool=pool), expected)
    assert_same(
        rs.extract(saved(name), processor(images, return_tensors="pt").pixel_values, pool=pool), expected
    )


def test_layers_without_a_class_token_are_averaged_or_refused(saved):
    features = rs.extract(saved("vit"), tiny.images(2), layers="layer*,embeddings.patch_embeddings")
    assert features.provenance["pool_exceptions"] == {"embeddings.patch_embeddings": "mean"}
    for pool, message in (("cls", "class token"), ("last", "is a grid")):
        with pytest.raises(rs.InputError, match=message):
            rs.extract(saved("resnet"), tiny.images(2), pool=pool)


def test_a_masked_autoencoder_sees_every_patch(saved):
    model, processor = tiny.build("mae")
    images = tiny.images(3)
    assert_same(rs.extract(model, images, processor=processor), rs.extract(saved("mae"), images), 1e-6)
    assert model.config.mask_ratio == 0.75
    model.config.mask_ratio = 0.0
    expected = one_by_one(model, [processor(image, return_tensors="pt") for image in images], lambda s: s[0])
    assert_same(rs.extract(saved("mae"), images), expected)


def test_every_way_to_store_a_picture_gives_the_same_features(saved, tmp_path):
    grey = tiny.images(1)[0].convert("L")
    grey.paste(255, (0, 0, 8, 8))
    clear = grey.convert("RGBA")
    clear.paste((9, 9, 9, 0), (0, 0, 8, 8))
    exif = Image.Exif()
    exif[274] = 6  # to be turned a quarter clockwise
    grey.convert("RGB").save(tmp_path / "rgb.png")
    grey.save(tmp_path / "grey.png")
    clear.save(tmp_path / "rgba.png")
    grey.convert("P").save(tmp_path / "palette.gif")
    grey.convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "16 bits.png")
    grey.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    paths = [*sorted(tmp_path.iterdir()), grey.rotate(180)]
    *rows, other = rs.extract(saved("vit"), paths)["layer2"]
    np.testing.assert_allclose(rows, [rows[0]] * 7, atol=1e-6)
    assert np.abs(other - rows[0]).max() > 1e-4


def write_deep_colour(path, values):
    """A PNG of 16 bits for each colour, which Pillow cannot write."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


@pytest.mark.parametrize(
    ("kind", "low", "high", "cause"),
    [
        ("uint16", 0, 4095, "no value above 4,095"),
        ("colour", 0, 4095, "would be dark"),
        ("int32", -1000, 30000, "outside 0 to"),
        ("uint16", 0, 60000, None),
        ("colour", 0, 60000, None),
    ],
)
def test_a_deep_image_that_loses_its_range_is_refused(saved, tmp_path, kind, low, high, cause):
    values, path = np.linspace(low, high, 48).reshape(4, 12), tmp_path / "scan.tif"
    if kind == "colour":
        write_deep_colour(path := tmp_path / "scan.png", values.reshape(4, 4, 3))
    else:
        Image.fromarray(values.astype(kind)).save(path)
    with pytest.raises(rs.InputError, match=cause) if cause else nullcontext():
        rs.extract(saved("vit"), [path, *tiny.images(1)])
    if low >= 0:  # a dark image among bright ones is ordinary
        rs.extract(saved("vit"), [path, Image.fromarray(np.full((4, 4), 60000, np.uint16))])


def test_every_unreadable_file_is_named_before_the_model_runs(saved, tmp_path, monkeypatch):
    paths = [tmp_path / f"{row}.jpg" for row in range(100)]
    for path, image in zip(paths, tiny.images(100), strict=True):
        image.save(path)
    paths[40].write_bytes(paths[40].read_bytes()[:-150])
    paths[70].write_bytes(b"")
    paths[99].write_text("version https://git-lfs.github.com/spec/v1")
    monkeypatch.setattr(TorchNetwork, "__call__", lambda *_: pytest.fail("the model ran"))
    causes = r"(?s)3 of 100.*40\.jpg, row 40: .*truncated.*70\.jpg.*empty.*99\.jpg.*Git LFS"
    with pytest.raises(rs.InputError, match=causes):
        rs.extract(saved("vit"), paths)
    paths[5].unlink()
    with pytest.raises(rs.InputError, match=r"5\.jpg, row 5: there is no such file"):
        rs.extract(tmp_path / "the model is not even looked for", paths)


def test_whisper_pools_only_the_frames_of_the_clip(saved):
    model, extractor = tiny.build("whisper")
    waves = [tone(0.2), tone(0.61, pitch=900), tone(1.5)]
    with pytest.warns(rs.DataWarning, match="1 of 3 clips were truncated to the model's 1 s"):
        features = rs.extract(saved("whisper"), [(wave, 16000) for wave in waves])
    assert len(features.notes) == 1
    inputs = extractor(waves, sampling_rate=16000, return_tensors="pt").input_features
    counts = [10, 31, 50]  # a frame is 20 ms

    def real(layer, scale=1):
        return torch.stack([rows[: count * scale].mean(0) for rows, count in zip(layer, counts, strict=True)])

    assert_same(features, map(real, model.encoder(inputs, output_hidden_states=True).hidden_states))
    counts = [20, 61, 100]  # before the stride, with channels first
    early = rs.extract(saved("whisper"), [(wave, 16000) for wave in waves], layers="encoder.conv1")
    assert_same(early, [real(model.encoder.conv1(inputs).mT)])


def test_wav2vec2_clips_are_never_padded(saved):
    model, extractor = tiny.build("wav2vec2")
    assert model.config.feat_extract_norm == "group"
    waves = [tone(0.05), tone(0.1, pitch=900), tone(0.05, pitch=200), tone(0.07)]
    encodings = [extractor(wave, sampling_rate=16000, return_tensors="pt") for wave in waves]
    features = rs.extract(saved("wav2vec2"), [(wave, 16000) for wave in waves])
    assert_same(features, one_by_one(model, encodings, lambda state: state.mean(0)))
    with pytest.raises(rs.InputError, match=r"failed on .*row 1"):
        rs.extract(saved("wav2vec2"), [(waves[0], 16000), (np.ones(3), 16000)])


def test_stereo_and_other_rates_and_containers_are_converted(saved, tmp_path):
    wave, side = tone(0.1), tone(0.1, pitch=1500) / 2
    soundfile.write(tmp_path / "stereo.wav", np.stack([wave + side, wave - side], axis=1), 16000, "FLOAT")
    soundfile.write(tmp_path / "slow.flac", tone(0.1, 8000), 8000)
    soundfile.write(tmp_path / "fast.wav", tone(0.1, 44100), 44100)
    with av.open(str(tmp_path / "track.mkv"), "w") as container:
        stream = container.add_stream("pcm_f32le", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None], format="flt", layout="mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode()])
    inputs = [
        (wave, 16000),
        *sorted(tmp_path.iterdir()),
        ((wave * 32767).astype(np.int16), 16000),
        (side, 16000),
    ]
    first, *same, other = rs.extract(saved("wav2vec2"), inputs)["layer2"]
    assert np.abs(same - first).max() < np.abs(other - first).max() / 20


@pytest.mark.parametrize(("wave", "why"), [(np.zeros(0), "no samples"), (np.full(900, np.nan), "NaN")])
def test_a_bad_sound_is_named(saved, tmp_path, wave, why):
    soundfile.write(tmp_path / "bad.wav", wave, 16000, "FLOAT")
    with pytest.raises(rs.InputError, match=rf"bad\.wav, row 0: .*{why}"):
        rs.extract(saved("whisper"), [tmp_path / "bad.wav"])


@pytest.fixture
def videos(tmp_path):
    """A long and a short video, and the four frames that stand for each."""
    frames = tiny.images(14)
    paths = [
        tiny.write_video(tmp_path / "long.mov", frames[:12]),
        tiny.write_video(tmp_path / "short.mov", frames[12:]),
    ]
    return paths, [[frames[place] for place in places] for places in ([1, 4, 7, 10], [12, 12, 13, 13])]


def test_a_video_model_gets_evenly_spaced_frames_and_a_short_clip_repeats_them(saved, videos):
    model, processor = tiny.build("videomae")
    paths, clips = videos
    with pytest.warns(rs.DataWarning, match="1 of 2 videos have fewer than 4 frames"):
        features = rs.extract(saved("videomae"), paths)
    encodings = [processor(clip, return_tensors="pt") for clip in clips]
    assert_same(features, one_by_one(model, encodings, lambda state: state.mean(0)))
    with pytest.raises(rs.InputError, match="takes exactly 4"):
        rs.extract(saved("videomae"), paths, frames=8)


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_an_image_model_averages_over_frames(saved, videos, name):
    paths, clips = videos
    stills = rs.extract(saved(name), clips[0] + clips[1])
    expected = [layer.reshape(2, 4, -1).mean(1) for layer in stills.values()]
    assert_same(rs.extract(saved(name), paths, frames=4), expected)


def test_a_video_filmed_on_its_side_is_turned_upright(saved, tmp_path):
    frame = tiny.images(1)[0]
    upright = tiny.write_video(tmp_path / "upright.mov", [frame])
    content = tiny.write_video(tmp_path / "side.mov", [frame.rotate(90, expand=True)]).read_bytes()
    # The track header's matrix, as a phone writes it for "turn a quarter clockwise".
    start, matrix = content.index(b"tkhd") + 44, np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    (tmp_path / "side.mov").write_bytes(content[:start] + matrix + content[start + 20 :])
    rows = rs.extract(saved("vit"), [upright, tmp_path / "side.mov"], frames=1)["layer2"]
    np.testing.assert_allclose(rows[0], rows[1], atol=1e-6)


def test_a_damaged_video_is_named(saved, videos):
    paths, _ = videos
    paths[0].write_bytes(paths[0].read_bytes()[:3000])
    with pytest.raises(rs.InputError, match=r"long\.mov, row 0"):
        rs.extract(saved("videomae"), paths)
