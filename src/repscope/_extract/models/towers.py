"""Which part of a transformers model reads which inputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch

from repscope._base import InputError, listing
from repscope._extract.models import heads
from repscope._extract.models.hooks import first_tensor, watching
from repscope._extract.models.modules import timm_stages
from repscope._extract.models.network import TorchNetwork, arguments
from repscope._extract.wrappers import learns_prompt

_ARGUMENTS = {
    "text": {"input_ids"},
    "image": {"pixel_values"},
    "audio": {"input_values", "input_features"},
    "video": {"pixel_values_videos"},
}
_TOWERS = {"text": "text_model", "image": "vision_model", "audio": "audio_model"}
_ENCODERS = {"image": ("vision_tower", "visual", "vision_model"), "audio": ("audio_tower", "audio_encoder")}
# Checkpoints often lack these, and no hidden state depends on them.
_UNUSED = ("pooler", "mask_token", "masked_spec_embed")


def clip_length(model: Any) -> int | None:
    """How many frames a video model takes; None for any other model."""
    config = getattr(model.config, "vision_config", model.config)
    return getattr(config, "num_frames", None) or getattr(config, "frames_per_clip", None)


def modalities(model: Any) -> list[str]:
    found = [kind for kind, names in _ARGUMENTS.items() if names & arguments(model)]
    if "image" in found and "video" not in found:  # frame by frame, unless it takes only clips
        return [kind for kind in found if kind != "image" or not clip_length(model)] + ["video"]
    return found


def choose_tower(network: TorchNetwork, modality: str | None, layers: heads.Choices) -> TorchNetwork:
    """The encoder of an encoder-decoder, or one tower of two. Tensors, of no modality, get the whole."""
    model = network.root
    if hasattr(model, "timm_model"):  # hooks see its class token, which its hidden states leave out
        return replace(network, defaults=timm_stages(model.timm_model, "timm_model."))
    kind = "image" if modality == "video" else modality
    tower = entry = model
    reads_head = heads.is_classifier(model) and heads.asks_for_head(model, layers)
    if kind and hasattr(model, "get_text_features") and hasattr(model, _TOWERS[kind]):
        # Unlike the tower, this method also runs the projection into the shared space.
        name = "get_video_features" if kind == "image" and clip_length(model) else f"get_{kind}_features"
        tower, entry = getattr(model, _TOWERS[kind]), getattr(model, name, model)
        if entry is not model:
            entry = _reporting_states(entry, tower)
    elif kind in ("image", "audio") and "input_ids" in arguments(model):
        tower = entry = _encoder_of(model, kind)
        # Only the model knows how its tower takes tiles, grids or sizes.
        method = getattr(model, "get_image_features", None) if kind == "image" else None
        if method is not None and not any(name.endswith("input_ids") for name in arguments(method)):
            entry = _reporting_states(method, tower)
    elif reads_head:
        pass  # its head reads the decoder, if it has one, for which it makes the inputs itself
    elif "decoder_input_ids" in arguments(model) or getattr(model.config, "is_encoder_decoder", False):
        encoder = model.get_encoder()
        if set.union(*_ARGUMENTS.values()) & arguments(encoder):  # DETR's takes a backbone's output
            tower = entry = encoder
    if tower is not model and learns_prompt(network.wrapper):
        raise InputError(
            f"The adapter adds a prompt, which works only on the whole {type(model).__name__}, and not on "
            "its encoder. Pass a dict of all its inputs, and name the peft model's modules in layers."
        )
    paths = {id(module): f"{name}." if name else "" for name, module in model.named_modules()}
    missing = [name for name in network.unloaded if name.startswith(paths[id(tower)])]
    unused = () if reads_head else _UNUSED  # a classifier reads the pooler
    if needed := [name for name in missing if not any(part in name for part in unused)]:
        raise InputError(
            f"{network.provenance['model']} lacks weights that {type(model).__name__} needs "
            f"({listing(needed, 3)}), which would be random. Load it with its own class and pass the module."
        )
    chosen = replace(network, tower=tower, entry=entry, hidden_states=True, reads_head=reads_head)
    return _without_unread_heads(chosen, layers)


def _without_unread_heads(network: TorchNetwork, layers: heads.Choices) -> TorchNetwork:
    """The logits of a language model take more memory than all its hidden states."""
    model, base, entry = network.root, network.root.base_model, network.entry
    spared: dict[str, Any] = {"use_cache": False}
    if not heads.asks_for(set(model.modules()) - set(base.modules()), network, layers):
        spared["logits_to_keep"] = 1  # for an adapter, which may work only through the whole model
        takes_inputs = model.main_input_name in arguments(base)
        if takes_inputs and entry is network.root and network.wrapper is None:
            entry = base
    if hasattr(model, "predictor") and not heads.asks_for(model.predictor.modules(), network, layers):
        spared["skip_predictor"] = True  # V-JEPA's head lies within the model
    return replace(network, entry=entry, spared=spared)


def _encoder_of(model: Any, modality: str) -> Any:
    """The part of a multimodal language model that reads images or sound."""
    if hasattr(model, "get_encoder") and "modality" in arguments(model.get_encoder):
        return model.get_encoder(modality=modality)
    for name in _ENCODERS[modality]:  # transformers 4
        for holder in (model, model.base_model):
            if (encoder := getattr(holder, name, None)) is not None:
                return encoder
    return model


def _reporting_states(method: Callable[..., Any], tower: Any) -> Callable[..., Any]:
    """Older releases of transformers return no hidden states here. They are then read from the blocks."""
    blocks = next((part for part in tower.modules() if isinstance(part, torch.nn.ModuleList)), ())
    can_ask = bool({"**", "output_hidden_states"} & arguments(method))

    @wraps(method)
    def entry(*args: Any, **kwargs: Any) -> Any:
        states: list[Any] = []

        def see(name: str, call: int, given: Any, tensor: Any) -> None:
            states.extend([tensor] if states else [first_tensor(given), tensor])

        if not can_ask:
            del kwargs["output_hidden_states"], kwargs["return_dict"]
        with watching({str(place): block for place, block in enumerate(blocks)}, see):
            output = method(*args, **kwargs)
        return output if getattr(output, "hidden_states", None) else SimpleNamespace(hidden_states=states)

    return entry
