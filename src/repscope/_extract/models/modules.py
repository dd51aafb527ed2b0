"""A caller's own torch module as a `TorchNetwork`. Whatever must change is changed on a copy."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from repscope._base import Fix, InputError, Note
from repscope._extract.inputs import content
from repscope._extract.models.network import OUTPUT, TorchNetwork, as_device, move, seeded, shared_name
from repscope._extract.models.untrained import copy_of, untrained
from repscope._extract.settings import Settings
from repscope._extract.wrappers import is_a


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
    if weights:
        device = as_device(settings.device) if settings.device else weights[0].device
        dtype = getattr(torch, settings.dtype) if settings.dtype else weights[0].dtype
        if settings.untrained or (device, dtype) != (weights[0].device, weights[0].dtype):
            model = move(model, device, dtype, copier=copy_of if model is given else None)
        if dtype.itemsize < 4 and not settings.dtype:
            kind = str(dtype).removeprefix("torch.")
            text = f"The model came in {kind} and ran in it, which is coarser than the usual float32."
            notes.append(Note("coarse-dtype", f"{text} Pass {Fix(dtype=...)} to choose."))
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


def digest_of(model: Any) -> str:
    digest = hashlib.sha256()
    for name, value in model.state_dict().items():
        digest.update(name.encode() + content(value))
    return digest.hexdigest()
