"""A caller's own torch module as a `TorchNetwork`. Whatever must change is changed on a copy."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch

from repscope._base import InputError, Note
from repscope._extract.inputs import content
from repscope._extract.models.network import OUTPUT, TorchNetwork, as_device, move, seeded, shared_name
from repscope._extract.models.untrained import copy_of, untrained
from repscope._extract.settings import Settings
from repscope._extract.wrappers import innermost, is_a, is_transformer


def from_module(
    model: Any, settings: Settings, renew: Callable[[Any], tuple[Any, list[Note]]] = untrained
) -> TorchNetwork:
    """`renew` makes the untrained model."""
    if settings.revision is not None:
        raise InputError(
            f"revision is {settings.revision!r}, but the model is already loaded. Pass its name."
        )
    if settings.device == "auto":
        raise InputError("device='auto' needs a model's name. Leave device out to run a module where it is.")
    given = model = getattr(model, "_orig_mod", model)  # hooks added after torch.compile would never run
    notes: list[Note] = []
    if settings.untrained:
        with seeded(settings.seed):
            model, notes = renew(model)
    weights = [p for p in given.parameters() if p.is_floating_point()]
    device = as_device(settings.device) if settings.device else None
    dtype = None if settings.dtype in (None, "auto") else getattr(torch, settings.dtype)
    if settings.untrained and weights:  # it runs as the trained model would. Weights on disk have no device.
        device = device or next((p.device for p in weights if not p.is_meta), None)
        is_rebuilt = is_transformer(innermost(given))  # in float32, where another module keeps its types
        model = move(model, device, dtype or (weights[0].dtype if is_rebuilt else None))
    elif any(device not in (None, p.device) or dtype not in (None, p.dtype) for p in weights):
        model = move(model, device, dtype, copier=copy_of)
    name = getattr(model, "name_or_path", None) or type(model).__name__
    provenance = {"model": shared_name(str(name))}
    defaults = timm_stages(model) or list(_children(model)) or [OUTPUT]
    # Spread over several devices, each hook would see only a part of the batch.
    entry = model.module if is_a(model, "DataParallel") else model
    return TorchNetwork(
        model, model, entry, partial(digest_of, model), provenance, defaults=defaults, notes=notes
    )


def timm_stages(model: Any, prefix: str = "") -> list[str]:
    """The blocks or stages that a timm model itself lists as its features."""
    stages, names = getattr(model, "feature_info", None), dict(model.named_modules())
    if not isinstance(stages, list):
        return []
    return [prefix + stage["module"] for stage in stages if stage.get("module") and stage["module"] in names]


def _children(module: Any, prefix: str = "") -> Iterator[str]:
    """The direct children; and theirs, where a child is only a list, or is all that the module has."""
    if isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
        return
    children = [(name, child) for name, child in module.named_children() if name != "parametrizations"]
    for name, child in children:
        is_list = isinstance(child, torch.nn.ModuleList | torch.nn.ModuleDict)
        inner = list(_children(child, f"{prefix}{name}.")) if is_list or len(children) == 1 else []
        yield from inner or [prefix + name]


def count_parameters(model: Any) -> int:
    """Quantised weights count too, though they are packed, or held where `parameters()` does not look."""
    count = model.num_parameters() if is_transformer(model) else sum(p.numel() for p in model.parameters())
    quantised = [part for part in model.modules() if type(part).__module__.startswith("torch.ao.nn.")]
    for part, name in product(quantised, ("weight", "bias", "get_weight", "get_bias")):
        if inspect.ismethod(unpack := getattr(part, name, None)) and (found := unpack()) is not None:
            count += sum(one.numel() for one in (found.values() if isinstance(found, dict) else [found]))
    return count


def digest_of(model: Any) -> str:
    digest = hashlib.sha256()
    for name, value in model.state_dict().items():
        digest.update(name.encode() + content(value))
    return digest.hexdigest()
