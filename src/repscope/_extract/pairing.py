"""From what the user passed to a model that can run and a source of its inputs."""

import os
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope._base import AmbiguousInput, Fix, InputError
from repscope._base.optional import require
from repscope._extract.inputs import Feeder, signals
from repscope._extract.inputs.items import Items, is_chat, kind_of, modality_of
from repscope._extract.inputs.text import SentenceFeeder, TextFeeder, TextStyle
from repscope._extract.inputs.word_feeder import WordFeeder
from repscope._extract.inputs.words import Span, joined
from repscope._extract.layers.first_token import is_causal
from repscope._extract.models import CALL, OUTPUT, TorchNetwork, is_hidden_state, towers
from repscope._extract.models.modules import from_module
from repscope._extract.settings import Settings
from repscope._extract.tensors.feeder import TensorFeeder
from repscope._extract.wrappers import innermost, is_a, is_transformer, learns_prompt

Ids = tuple[str, ...] | None
_PARTS = {"text": "tokenizer", "audio": "feature_extractor"}


def set_up(
    model: Any, inputs: Any, settings: Settings, ids: Ids, processor: Any, folder: Path, out: Path | None
) -> tuple[TorchNetwork, Feeder]:
    named = isinstance(model, str | os.PathLike)
    if not named and not isinstance(model, torch.nn.Module):
        raise InputError(
            f"model is a {type(model).__name__}, but must be a Hugging Face name, a folder or a torch module."
        )
    spans: dict[int, list[Span]] = {}
    if settings.pool == "word":
        inputs, spans = _texts_with_words(inputs, settings)
    modality = settings.modality or (modality_of(inputs) if isinstance(inputs, list) else None)
    chat = isinstance(inputs, list) and is_chat(inputs[0])
    if chat and processor is not None and not hasattr(processor, "apply_chat_template"):
        modality = None  # the user's own function turns messages into tensors
    if not named and not _runs_as_transformer(model, modality, processor, settings):
        return _plain(model, inputs, settings, ids, processor, modality)
    if isinstance(inputs, np.ndarray) and kind_of(inputs[0]) == "image":  # a stack of raw pictures
        inputs, modality = list(inputs), modality or "image"
    items = Items.of(inputs, modality, ids, folder) if modality and isinstance(inputs, list) else None
    if items is not None:
        items.protect(out)
    require("transformers")
    from repscope._extract.models import pretrained

    network, home, sentences = pretrained.open_transformer(model, settings, is_text=modality == "text")
    if items is None:
        _refuse_unused(settings, None)
        network = towers.choose_tower(network, modality, settings.layers)
        return network, TensorFeeder(inputs, processor, ids, network)
    takes = towers.modalities(network.root)
    if items.modality == "video" and takes == ["audio"] and not settings.modality:
        items.modality = "audio"  # the sound track
    if items.modality not in takes:
        raise AmbiguousInput(
            f"{network.provenance['model']} takes {' or '.join(takes) or 'other data'}, but the inputs "
            f"are {items.modality}, such as {str(items.values[0])[:60]!r}. Check the column or the model.",
            {f"inputs that are {kind}": Fix(modality=kind) for kind in takes},
        )
    _refuse_unused(settings, items.modality)
    network = towers.choose_tower(network, items.modality, settings.layers)
    clip_length = towers.clip_length(network.root)
    by_library = sentences is not None and items.modality == "text" and sentences.needs_library(settings)
    if by_library and (processor is not None or settings.pool == "word"):
        raise InputError(
            "This model reads its texts as sentence-transformers does, so neither processor nor pool='word' "
            "can apply. Leave them out, or pass the transformer within it."
        )
    if processor is None:
        own = getattr(sentences.model, "tokenizer", None) if sentences and modality == "text" else None
        processor = own or pretrained.load_processor(home, items.modality, is_clip=bool(clip_length))
    processor = getattr(processor, _PARTS.get(items.modality, "image_processor"), processor)
    if items.modality == "audio":
        return network, signals.AudioFeeder(items, processor, settings.progress)
    if items.modality != "text":
        wrap = signals.by_processor if hasattr(processor, "preprocess") else signals.by_function
        return network, _visual(items, wrap(processor), clip_length, settings)
    style = TextStyle() if sentences is None else sentences.style
    if settings.skip_first is None and settings.pool not in ("cls", "flatten"):
        exact = network.reads_head or sentences is not None or learns_prompt(network.wrapper)
        style = replace(style, causal=is_causal(network), exact=exact)
    if sentences is not None and by_library:
        feeder = SentenceFeeder(items, sentences.model, network.tower, settings, style)
        return sentences.attach(network, settings), feeder
    if settings.pool == "word":
        return network, WordFeeder(items, processor, network.tower, settings, style, spans)
    return network, TextFeeder(items, processor, network.tower, settings, style)


def _runs_as_transformer(model: Any, modality: str | None, processor: Any, settings: Settings) -> bool:
    """A wrapped transformer does, unless it gets tensors and `layers` names the wrapper's own modules."""
    if is_transformer(model):
        return True
    if not is_transformer(innermost(model)) and not is_a(innermost(model), "SentenceTransformer"):
        return False
    own_function = processor is not None and not hasattr(processor, "save_pretrained")
    if settings.layers is None or (modality is not None and not own_function):
        return True
    names = [OUTPUT, *(name for name, _ in getattr(model, "_orig_mod", model).named_modules())]

    def is_own(choice: str | int) -> bool:
        if isinstance(choice, int) or is_hidden_state(choice):
            return False
        return any(fnmatchcase(name, choice.partition(CALL)[0]) for name in names)

    return not all(map(is_own, settings.layers))


def _plain(
    model: Any, inputs: Any, settings: Settings, ids: Ids, processor: Any, modality: str | None
) -> tuple[TorchNetwork, Feeder]:
    """A module of the user's own: it takes tensors, or whatever `processor` turns into them."""
    if settings.pool == "word":
        raise InputError(
            f"pool is 'word', which needs a Hugging Face model and its tokenizer, but a "
            f"{type(model).__name__} is read as a plain module. Use {Fix(pool='mean')}."
        )
    visual = isinstance(inputs, list) and modality in ("image", "video") and not hasattr(inputs[0], "dtype")
    _refuse_unused(settings, modality if visual else None)
    network = from_module(model, settings)
    if not visual:
        return network, TensorFeeder(inputs, processor, ids, network)
    if processor is None and hasattr(model, "pretrained_cfg"):
        from timm.data import create_transform, resolve_model_data_config

        processor = create_transform(**resolve_model_data_config(model))
    if processor is None:
        raise InputError(
            f"The inputs are {modality}s, but a {type(model).__name__} takes tensors. Pass processor=, a "
            "function from one PIL image to a tensor."
        )
    items = Items.of(inputs, str(modality), ids, Path())
    return network, _visual(items, signals.by_function(processor), None, settings)


def _visual(items: Items, pixels: signals.Pixels, clip_length: int | None, settings: Settings) -> Feeder:
    if items.modality == "image":
        return signals.ImageFeeder(items, pixels, settings.progress)
    return signals.VideoFeeder(items, pixels, clip_length, settings.frames, settings.progress)


def _texts_with_words(inputs: Any, settings: Settings) -> tuple[list[Any], dict[int, list[Span]]]:
    texts, spans = joined(inputs) if isinstance(inputs, list) else ([], {})
    modality = (settings.modality or modality_of(texts)) if texts else None
    if texts and is_chat(texts[0]):
        raise InputError(
            "pool is 'word', but the inputs are chat messages, to which each model's template adds words of "
            f"its own. Pass plain texts, or use {Fix(pool='mean')}."
        )
    if modality != "text":
        raise InputError(
            f"pool is 'word', which is for text, but the inputs are {modality or 'tensors'}. Pass texts, or "
            f"use {Fix(pool='mean')}."
        )
    return texts, spans


def _refuse_unused(settings: Settings, modality: str | None) -> None:
    for option, needs in (("max_length", "text"), ("frames", "video")):
        if getattr(settings, option) is not None and modality != needs:
            raise InputError(
                f"{option} is for {needs}, but the inputs are {modality or 'tensors'}. Leave it out."
            )
