"""Which part of a transformers model reads which inputs."""

from dataclasses import replace
from typing import Any

from repscope._errors import InputError, listing
from repscope._extract.modules import timm_stages
from repscope._extract.network import Network, arguments

_ARGUMENTS = {
    "text": {"input_ids"},
    "image": {"pixel_values"},
    "audio": {"input_values", "input_features"},
}
_TOWERS = {"text": "text_model", "image": "vision_model", "audio": "audio_model"}
# Checkpoints often lack these, and no hidden state depends on them.
_UNUSED = ("pooler", "mask_token", "masked_spec_embed")


def clip_length(model: Any) -> int | None:
    """How many frames a video model takes; None for any other model."""
    config = getattr(model.config, "vision_config", model.config)
    return getattr(config, "num_frames", None)


def modalities(model: Any) -> list[str]:
    found = [kind for kind, names in _ARGUMENTS.items() if names & arguments(model)]
    if "image" in found:
        found = [kind for kind in found if kind != "image" or not clip_length(model)] + ["video"]
    return found


def choose_tower(network: Network, modality: str | None) -> Network:
    """The encoder of an encoder-decoder, or one tower of two. Tensors, of no modality, get the whole."""
    model = network.root
    if hasattr(model, "timm_model"):  # hooks see its class token, which its hidden states leave out
        return replace(network, defaults=timm_stages(model.timm_model, "timm_model."))
    kind = "image" if modality == "video" else modality
    tower = entry = model
    if kind and hasattr(model, "get_text_features") and hasattr(model, _TOWERS[kind]):
        # Unlike the tower, this method also runs the projection into the shared space.
        tower, entry = getattr(model, _TOWERS[kind]), getattr(model, f"get_{kind}_features", model)
    elif kind in ("image", "audio") and "input_ids" in arguments(model):
        tower = entry = model.get_encoder(modality=kind)
    elif "decoder_input_ids" in arguments(model) or getattr(model.config, "is_encoder_decoder", False):
        encoder = model.get_encoder()
        if set.union(*_ARGUMENTS.values()) & arguments(encoder):  # DETR's takes a backbone's output
            tower = entry = encoder
    paths = {id(module): f"{name}." if name else "" for name, module in model.named_modules()}
    missing = [name for name in network.unloaded if name.startswith(paths[id(tower)])]
    if needed := [name for name in missing if not any(part in name for part in _UNUSED)]:
        raise InputError(
            f"{network.provenance['model']} lacks weights that {type(model).__name__} needs "
            f"({listing(needed, 3)}), which would be random. Load it with its own class and pass the module."
        )
    return replace(network, tower=tower, entry=entry, hidden_states=True)
