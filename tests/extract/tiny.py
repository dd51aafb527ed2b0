"""Tiny models with random weights, saved as a user's would be, and small inputs for them."""

import av
import numpy as np
import torch
import transformers as tf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["a", "the", "cat", "dog", "sat", "ran", "on", "under", "mat", "tree", "red", "old"]
TEXTS = ["a cat", "the old dog ran under the red tree", "mat", "the cat sat on a mat", "a red dog sat"]
BODY = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24)
TEXT = dict(**BODY, vocab_size=16, max_position_embeddings=12, pad_token_id=1, bos_token_id=2, eos_token_id=3)
VISION = dict(**BODY, image_size=16, patch_size=8)
GPT2 = dict(vocab_size=16, n_positions=12, n_embd=16, n_layer=2, n_head=2, bos_token_id=2, eos_token_id=3)
T5 = dict(vocab_size=16, d_model=16, d_kv=8, d_ff=24, num_layers=2, num_heads=2)
BART = dict(
    **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim", "vocab_size"], 16),
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 1),
    eos_token_id=3,
)
MAMBA = dict(vocab_size=16, hidden_size=16, num_hidden_layers=2)
RESNET = dict(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1])
WAVES = dict(
    **BODY,
    conv_dim=(8, 8),
    conv_stride=(5, 4),
    conv_kernel=(10, 8),
    num_conv_pos_embeddings=4,
    num_conv_pos_embedding_groups=2,
)
WHISPER = dict(
    **dict.fromkeys(["encoder_layers", "encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim", "vocab_size"], 16),
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
    decoder_layers=1,
    max_source_positions=50,
)


def tokenizer(class_token=False):
    """Like GPT-2's, it has no pad token; and it asks for padding on the left. Or else like BERT's."""
    names = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *WORDS]
    core = Tokenizer(models.WordLevel({name: place for place, name in enumerate(names)}, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    if not class_token:
        inputs = ["input_ids", "attention_mask"]
        return tf.PreTrainedTokenizerFast(
            tokenizer_object=core, padding_side="left", model_input_names=inputs
        )
    core.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core, cls_token="[CLS]", sep_token="[SEP]", pad_token="[PAD]"
    )


def pillow_processor(name):
    """Early releases of transformers have only the class that uses Pillow, under the plain name."""
    return getattr(tf, f"{name}Pil", None) or getattr(tf, name)


def pictures():
    return pillow_processor("ViTImageProcessor")(size={"height": 16, "width": 16})


def clips():
    return pillow_processor("VideoMAEImageProcessor")(
        size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16}
    )


BUILDERS = {
    "gpt2": lambda: (tf.GPT2LMHeadModel(tf.GPT2Config(**GPT2)), tokenizer()),
    "llama": lambda: (tf.LlamaModel(tf.LlamaConfig(**TEXT)).half(), tokenizer()),
    "bert": lambda: (tf.BertForMaskedLM(tf.BertConfig(**TEXT)), tokenizer(True)),
    "bert classifier": lambda: (tf.BertForSequenceClassification(tf.BertConfig(**TEXT)), tokenizer(True)),
    "gpt2 classifier": lambda: (tf.GPT2ForSequenceClassification(tf.GPT2Config(**GPT2)), tokenizer()),
    "bart classifier": lambda: (tf.BartForSequenceClassification(tf.BartConfig(**BART)), tokenizer(True)),
    "roberta": lambda: (tf.RobertaModel(tf.RobertaConfig(**TEXT)), tokenizer(True)),
    "fnet": lambda: (tf.FNetModel(tf.FNetConfig(**TEXT)), tokenizer(True)),
    "t5": lambda: (tf.T5Model(tf.T5Config(**T5)), tokenizer()),
    "t5 encoder": lambda: (tf.T5EncoderModel(tf.T5Config(**T5)), tokenizer()),
    "mamba": lambda: (tf.MambaModel(tf.MambaConfig(**MAMBA)), tokenizer()),
    "vit": lambda: (tf.ViTForImageClassification(tf.ViTConfig(**VISION)), pictures()),
    "mae": lambda: (tf.ViTMAEModel(tf.ViTMAEConfig(**VISION, mask_ratio=0.75)), pictures()),
    "resnet": lambda: (tf.ResNetModel(tf.ResNetConfig(**RESNET)), pictures()),
    "clip": lambda: (_two_towers(tf.CLIPModel, tf.CLIPConfig), tokenizer(True), pictures()),
    "siglip": lambda: (_two_towers(tf.SiglipModel, tf.SiglipConfig), tokenizer(True), pictures()),
    "videomae": lambda: (tf.VideoMAEModel(tf.VideoMAEConfig(**VISION, num_frames=4)), clips()),
    "wav2vec2": lambda: (tf.Wav2Vec2Model(tf.Wav2Vec2Config(**WAVES)), tf.Wav2Vec2FeatureExtractor()),
    "whisper": lambda: (
        tf.WhisperModel(tf.WhisperConfig(**WHISPER, suppress_tokens=None, begin_suppress_tokens=None)),
        tf.WhisperFeatureExtractor(chunk_length=1),
    ),
}


def _two_towers(model, config):
    return model(config(text_config=TEXT, vision_config=VISION))


def build(name):
    """The model in eval mode, and its processors."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1234)
        model, *others = BUILDERS[name]()
    return model.eval().requires_grad_(False), *others


def save(name, folder):
    for part in build(name):
        part.save_pretrained(folder)
    return folder


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


class Made(torch.nn.Module):
    """A module from a function and its parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.requires_grad_(False)

    def forward(self, x):
        return self.function(self, x)


def images(count, size=(20, 24)):
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(0, 256, (*size, 3), dtype=np.uint8)) for _ in range(count)]


def tone(seconds, rate=16000, pitch=440):
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time))).astype(np.float32)


def write_video(path, frames):
    """Without loss, so that the frames read back exactly."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=10)
        stream.width, stream.height, stream.pix_fmt = *frames[0].size, "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def assert_same(features, expected, tolerance=2e-5):
    """Layer by layer, in order. `expected` is a mapping or a list."""
    expected = list(expected.values()) if hasattr(expected, "values") else expected
    for (name, found), wanted in zip(features.items(), expected, strict=True):
        np.testing.assert_allclose(found, np.asarray(wanted), rtol=tolerance, atol=tolerance, err_msg=name)


def one_by_one(model, encodings, pool):
    """Hidden states straight from transformers, with no batch and so no padding."""
    states = [model(**encoding, output_hidden_states=True).hidden_states for encoding in encodings]
    return [torch.stack([pool(state[0]) for state in layer]) for layer in zip(*states, strict=True)]
