"""Images and clips reach a tower as the model itself hands them on."""

import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import BODY, VISION, assert_same

import repscope as rs

LANGUAGE = dict(**BODY, vocab_size=16, num_key_value_heads=2)
GRIDS = [[16, 32], [32, 16], [32, 32]]


def tiles():
    config = tf.LlavaNextConfig(
        text_config=tf.LlamaConfig(**LANGUAGE),
        vision_config=tf.CLIPVisionConfig(**VISION),
        image_grid_pinpoints=GRIDS,
    )
    model, sizes = tf.LlavaNextModel(config), {"height": 16, "width": 16}
    kind = tiny.pillow_processor("LlavaNextImageProcessor")
    processor = kind(size={"shortest_edge": 16}, crop_size=sizes, image_grid_pinpoints=GRIDS)
    return model, processor, lambda state: state[:, 0].mean(0)


def packed():
    text = dict(**LANGUAGE, rope_scaling={"rope_type": "default", "mrope_section": [2, 1, 1]})
    vision = dict(depth=2, embed_dim=16, hidden_size=16, num_heads=2, patch_size=4)
    model = tf.Qwen2VLModel(tf.Qwen2VLConfig(text_config=text, vision_config=vision))
    processor = tiny.pillow_processor("Qwen2VLImageProcessor")(patch_size=4, min_pixels=64, max_pixels=2048)
    return model, processor, lambda state: state.mean(0)


def joined():
    vision = tf.PixtralVisionConfig(**BODY, image_size=32, patch_size=4, head_dim=8)
    model = tf.Mistral3Model(
        tf.Mistral3Config(text_config=tf.MistralConfig(**LANGUAGE), vision_config=vision)
    )
    kind = tiny.pillow_processor("PixtralImageProcessor")
    return (
        model,
        kind(size={"longest_edge": 32}, patch_size={"height": 8, "width": 8}),
        lambda state: state[0].mean(0),
    )


def first_block(model, run, inputs, rule):
    """What leaves the first block of the tower, for each input alone."""
    towers = [getattr(model, name, None) for name in ("vision_tower", "visual", "vision_model", "encoder")]
    parts = next(tower for tower in towers if tower is not None).modules()
    block, seen = next(part for part in parts if isinstance(part, torch.nn.ModuleList))[0], []
    with block.register_forward_hook(
        lambda _, __, out: seen.append(out[0] if isinstance(out, tuple) else out)
    ):
        for one in inputs:
            run(one)
    return [torch.stack([rule(state) for state in seen]).detach()]


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("build", [tiles, packed, joined])
def test_an_image_gives_one_row_however_it_is_cut_up(build, batch_size):
    model, processor, rule = build()
    images = [*tiny.images(2, (32, 32)), *tiny.images(1, (16, 32))]
    encodings = [processor([image], return_tensors="pt") for image in images]
    expected = first_block(model.eval(), lambda one: model.get_image_features(**one), encodings, rule)
    assert_same(
        rs.extract(model, images, processor=processor, layers="layer1", batch_size=batch_size), expected
    )


@pytest.mark.parametrize("name", ["x-clip", "v-jepa"])
def test_a_clip_gives_one_row(tmp_path, name):
    if name == "x-clip":
        mixer = dict(mit_hidden_size=16, mit_intermediate_size=16, mit_num_attention_heads=2, num_frames=4)
        config = tf.XCLIPConfig(
            text_config=tiny.TEXT,
            vision_config={**VISION, **mixer},
            projection_dim=16,
            prompt_num_attention_heads=2,
        )
        model = tf.XCLIPModel(config).eval()
        run, rule = model.get_video_features, lambda state: state[:, 0].mean(0)
    else:
        head = dict(pred_hidden_size=24, pred_num_hidden_layers=1, pred_num_attention_heads=2)
        config = tf.VJEPA2Config(
            **{**BODY, "hidden_size": 24}, **head, crop_size=16, patch_size=8, frames_per_clip=4
        )
        model = tf.VJEPA2Model(config).eval()
        model.predictor.register_forward_hook(lambda *_: pytest.fail("the predictor ran"))
        run, rule = model.encoder, lambda state: state[0].mean(0)
    clips = [tiny.images(8)[:4], tiny.images(8)[4:]]
    paths = [tiny.write_video(tmp_path / f"{row}.mov", clip) for row, clip in enumerate(clips)]
    pixels = [tiny.clips()(clip, return_tensors="pt").pixel_values for clip in clips]
    expected = first_block(model, run, pixels, rule)
    assert_same(rs.extract(model, paths, processor=tiny.clips(), layers="layer1"), expected)


def test_a_frame_that_the_extractor_fills_up_is_not_pooled():
    model = tf.Wav2Vec2BertModel(tf.Wav2Vec2BertConfig(**BODY, output_hidden_size=16)).eval()
    extractor, wave = tf.SeamlessM4TFeatureExtractor(), tiny.tone(0.11)
    encoded = extractor(wave, sampling_rate=16000, return_tensors="pt")
    assert encoded.attention_mask[0].tolist() == [1, 1, 1, 1, 0]
    expected = model(**encoded).last_hidden_state[:, :4].mean(1).detach()
    assert_same(rs.extract(model, [(wave, 16000)], processor=extractor, layers=-1), [expected])
