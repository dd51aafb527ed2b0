"""A caller's own torch module as a `Network`. Whatever must change is changed on a copy."""

import copy
import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from repscope._errors import InputError, listing
from repscope._extract.network import OUTPUT, Network, as_device, seeded
from repscope._extract.settings import Settings
from repscope._extract.tensors import content


def is_transformer(model: Any) -> bool:
    return any(kind.__name__ == "PreTrainedModel" for kind in type(model).__mro__)


def from_module(model: Any, settings: Settings) -> Network:
    if settings.revision is not None:
        raise InputError(
            f"revision is {settings.revision!r}, but the model is already loaded. Pass its name."
        )
    if settings.device == "auto":
        raise InputError("device='auto' needs a model's name. Leave device out to run a module where it is.")
    given = model = getattr(model, "_orig_mod", model)  # hooks added after torch.compile would never run
    notes: list[str] = []
    if settings.untrained:
        model, notes = _untrained(model, settings.seed)
    weights = [p for p in given.parameters() if p.is_floating_point()]
    if weights:
        device = as_device(settings.device) if settings.device else weights[0].device
        dtype = getattr(torch, settings.dtype) if settings.dtype else weights[0].dtype
        if settings.untrained or (device, dtype) != (weights[0].device, weights[0].dtype):
            model = (copy.deepcopy(model) if model is given else model).to(device=device, dtype=dtype)
        if dtype.itemsize < 4 and not settings.dtype:
            notes.append(
                f"The model came in {str(dtype).removeprefix('torch.')} and ran in it, which is coarser "
                "than the usual float32. Pass dtype to choose."
            )
    name = getattr(model, "name_or_path", None) or type(model).__name__
    provenance = {"model": name}
    defaults = timm_stages(model) or list(_children(model)) or [OUTPUT]
    return Network(
        model, model, model, partial(_fingerprint, model), provenance, defaults=defaults, notes=notes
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


def _untrained(model: Any, seed: int) -> tuple[Any, list[str]]:
    with seeded(seed), torch.no_grad():
        if is_transformer(model):
            return type(model)(copy.deepcopy(model.config)), []
        fresh = copy.deepcopy(model).cpu()
        weights = {name: p for name, p in fresh.named_parameters() if p.is_floating_point()}
        for weight in weights.values():  # marks what no rule reaches, which must not keep its training
            weight.fill_(torch.nan)
        for module in reversed(list(fresh.modules())):  # a parent's rule overrides those of its parts
            for method in ("reset_parameters", "_reset_parameters"):
                if hasattr(module, method):
                    getattr(module, method)()
        missed = [name for name, weight in weights.items() if weight.isnan().any()]
        for name in missed:
            weights[name].normal_(std=0.02)
    note = (
        f"No reset_parameters() sets {listing(missed)}, so the untrained model draws them from N(0, 0.02²)."
    )
    return fresh, [note] if missed else []


def _fingerprint(model: Any) -> str:
    digest = hashlib.sha256()
    for name, value in model.state_dict().items():
        digest.update(name.encode() + content(value))
    return digest.hexdigest()
