"""From what the user passed to a model that can run and a source of its inputs."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope._errors import InputError
from repscope._extract import signals, towers
from repscope._extract.feeds import Feeder
from repscope._extract.items import Items, kind_of, modality_of
from repscope._extract.modules import from_module, is_transformer
from repscope._extract.network import Network
from repscope._extract.settings import Settings
from repscope._extract.tensors import TensorFeeder
from repscope._extract.text import TextFeeder
from repscope._optional import require

Ids = tuple[str, ...] | None
_PARTS = {"text": "tokenizer", "audio": "feature_extractor"}


def set_up(
    model: Any, inputs: Any, settings: Settings, ids: Ids, processor: Any, folder: Path
) -> tuple[Network, Feeder]:
    named = isinstance(model, str | os.PathLike)
    if not named and not isinstance(model, torch.nn.Module):
        raise InputError(
            f"model is a {type(model).__name__}, but must be a Hugging Face name, a folder or a torch module."
        )
    modality = settings.modality or (modality_of(inputs) if isinstance(inputs, list) else None)
    if not named and not is_transformer(model):
        return _plain(model, inputs, settings, ids, processor, modality)
    if isinstance(inputs, np.ndarray) and kind_of(inputs[0]) == "image":  # a stack of raw pictures
        inputs, modality = list(inputs), modality or "image"
    items = Items.of(inputs, modality, ids, folder) if modality and isinstance(inputs, list) else None
    require("transformers")
    from repscope._extract import pretrained

    network = pretrained.from_name(model, settings) if named else from_module(model, settings)
    if items is None:
        _refuse_unused(settings, None)
        network = towers.choose_tower(network, modality)
        return network, TensorFeeder(inputs, processor, ids, network)
    takes = towers.modalities(network.root)
    if items.modality == "video" and takes == ["audio"] and not settings.modality:
        items.modality = "audio"  # the sound track
    if items.modality not in takes:
        raise InputError(
            f"{network.provenance['model']} takes {' or '.join(takes) or 'other data'}, but the inputs "
            f"are {items.modality}, such as {str(items.values[0])[:60]!r}. Check the column or the model, or "
            "say what they are with modality (--modality)."
        )
    _refuse_unused(settings, items.modality)
    network = towers.choose_tower(network, items.modality)
    if processor is None:
        processor = pretrained.load_processor(network.root.name_or_path, items.modality, settings)
    processor = getattr(processor, _PARTS.get(items.modality, "image_processor"), processor)
    feeder: Feeder
    if items.modality == "text":
        feeder = TextFeeder(items, processor, network.tower, settings.max_length)
    elif items.modality == "audio":
        feeder = signals.AudioFeeder(items, processor, settings.progress)
    else:
        wrap = signals.by_processor if hasattr(processor, "preprocess") else signals.by_function
        feeder = _visual(items, wrap(processor), towers.clip_length(network.root), settings)
    feeder.provenance = {"modality": items.modality, **feeder.provenance}
    return network, feeder


def _plain(
    model: Any, inputs: Any, settings: Settings, ids: Ids, processor: Any, modality: str | None
) -> tuple[Network, Feeder]:
    """A module of the user's own: it takes tensors, or whatever `processor` turns into them."""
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
    feeder = _visual(items, signals.by_function(processor), None, settings)
    feeder.provenance = {"modality": modality, **feeder.provenance}
    return network, feeder


def _visual(items: Items, pixels: signals.Pixels, clip_length: int | None, settings: Settings) -> Feeder:
    if items.modality == "image":
        return signals.ImageFeeder(items, pixels, settings.progress)
    return signals.VideoFeeder(items, pixels, clip_length, settings.frames, settings.progress)


def _refuse_unused(settings: Settings, modality: str | None) -> None:
    for option, needs in (("max_length", "text"), ("frames", "video")):
        if getattr(settings, option) is not None and modality != needs:
            raise InputError(
                f"{option} is for {needs}, but the inputs are {modality or 'tensors'}. Leave it out."
            )
