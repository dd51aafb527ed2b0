"""The public function."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from repscope._base.files import PathLike, guarding
from repscope._base.optional import require
from repscope._data import Features
from repscope._extract.settings import Settings


def extract(
    model: Any,
    inputs: Any,
    *,
    layers: str | int | Sequence[str | int] | None = None,
    pool: str | None = None,
    skip_first: bool | None = None,
    channel_axes: int | Sequence[int] | Mapping[str, int | Sequence[int]] | None = None,
    batch_size: int | None = None,
    device: Any = None,
    dtype: Any = None,
    revision: str | None = None,
    untrained: bool = False,
    seed: int = 0,
    ids: Any = None,
    out: PathLike | None = None,
    modality: str | None = None,
    processor: Any = None,
    max_length: int | None = None,
    frames: int | None = None,
    trust_remote_code: bool = False,
    progress: bool | None = None,
) -> Features:
    """Run a model on inputs, and return one row per input, or per word, for each layer.

    Args:
        model: A Hugging Face name or folder (also of a peft adapter or a sentence-transformers model), or
            any `torch.nn.Module`, which is left as it was.
        inputs: A list of texts, of chat conversations, of paths to image, audio or video files, of PIL
            images, or of `(samples, rate)` pairs. Or what the model's `forward` takes: an array or tensor
            with one row per item, a dict of them, a `Dataset`, or a `DataLoader` that does not shuffle.
        layers: Names, shell patterns or positions. By default the hidden states of a Hugging Face
            model ("embedding", "layer1", ...) and the direct children of another module. Any name in
            `named_modules()` can be chosen, and "sentence_embedding" of a sentence-transformers model.
        pool: "mean", "cls", "last" or "flatten". By default the class token where the
            model adds one to the layer, and otherwise the mean over real tokens, frames or pixels. "word"
            gives one row for each word of each text, under ids that no tokenizer changes, with the texts
            as `groups`. Each text may then be a list of its words.
        skip_first: Whether a mean leaves out the first position, which is huge in models such as GPT-2. By
            default it does for a causal model, whose start token is put there so that no word is lost. False
            keeps every token, as published results do. True drops the first that the tokenizer gives, and
            with pool="word" each text's first word; of an image, the class and register tokens.
        channel_axes: The axis or axes of a layer's output that pooling keeps, such as -1; or a dict from
            names or patterns of layers to those. By default they are found by trial.
        batch_size: Items per pass: 16, or that of a `DataLoader`. It changes only rounding, and with 1 no
            pass holds two items.
        device: As in torch, or "auto" to spread a named model over all devices. By default a named
            model runs on CUDA where there is one, and a module runs where it is.
        dtype: The type that the model computes in. "auto" is that of its checkpoint, and the default but
            for a named model on the CPU, which runs in float32. Pooling is in float32 or wider.
        revision: A branch, tag or commit on the hub, such as a training checkpoint.
        untrained: Use the same architecture with fresh weights, drawn from `seed`.
        ids: One id per input, by which `compare` matches rows.
        out: A .safetensors file to write. With it, an interrupted run resumes. It may replace an earlier
            feature file, and no other.
        modality: "text", "image", "audio" or "video". By default it is told from the inputs.
        processor: A tokenizer, image processor or feature extractor to use in place of the model's
            own. For another module, a function from one input (an image file comes opened) to a tensor.
        max_length: Cut texts to this many tokens. By default the model's limit.
        frames: How many frames of a video an image model averages over. By default 8.
        trust_remote_code: Allow Python code from the model's repository to run.
        progress: Whether to draw a bar. By default on a terminal or in a notebook.
    """
    given = locals()
    settings = Settings(**{option.name: given[option.name] for option in fields(Settings)})
    require("torch")
    from repscope._extract.run import run

    with guarding():
        return run(model, inputs, settings, ids=ids, out=out, processor=processor)
