"""A copy of a module, with its own weights or with fresh ones."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.utils import parametrize

from repscope._base import Note, listing
from repscope._extract.wrappers import is_a, is_transformer

_SPREAD = 0.02  # of weights for which the module has no rule
_POWER_ITERATIONS = 50


def copy_of(model: Any) -> Any:
    """A deep copy. Alone, `deepcopy` fails on a weight that weight_norm or pruning has computed."""
    computed = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in (*vars(module).values(), *module.buffers(recurse=False))
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    return copy.deepcopy(model, computed)


@torch.no_grad()
def untrained(model: Any) -> tuple[Any, list[Note]]:
    """The same architecture with weights from torch's global generator, and notes on how they were set."""
    if is_transformer(model):
        return type(model)(copy.deepcopy(model.config)), []
    fresh = copy_of(model).cpu()
    before = {name: buffer.clone() for name, buffer in fresh.named_buffers() if _may_be_learnt(buffer)}
    with ExitStack() as stack:
        derived = {}
        for path, module in list(fresh.named_modules()):
            for name, store in _derived_weights(module):
                derived[f"{path}.{name}".lstrip(".")] = stack.enter_context(_plain(module, name, store))
        missed = _reset(fresh, derived)

    buffers = dict(fresh.named_buffers())
    pruned = [name for name in derived if f"{name}_mask" in buffers]
    kept = [name for name, old in before.items() if name in buffers and torch.equal(buffers[name], old)]
    notes = []
    if missed:
        text = (
            f"No reset_parameters() sets {listing(missed)}, so the untrained model draws them from "
            f"N(0, {_SPREAD}²)."
        )
        notes.append(Note("weights-drawn", text))
    if pruned:
        text = f"The untrained model is not pruned, since masks are learnt too: {listing(pruned)}."
        notes.append(Note("pruning-undone", text))
    if kept:
        text = f"The untrained model keeps the buffers {listing(kept)}: it draws only weights anew."
        notes.append(Note("buffers-kept", text))
    return fresh, notes


def _may_be_learnt(buffer: torch.Tensor) -> bool:
    """Counters, masks and constants are not."""
    return buffer.is_floating_point() and not buffer.is_sparse and buffer.unique().numel() > 2


def _reset(model: Any, derived: dict[str, torch.Tensor]) -> list[str]:
    """Call every rule that sets weights. Returns the names of those that none reached."""
    weights = {name: p for name, p in model.named_parameters() if p.is_floating_point()}
    for weight in weights.values():  # marks what no rule reaches, which must not keep its training
        weight.fill_(torch.nan)
    drawn = {name: weight.normal_(std=_SPREAD).clone() for name, weight in derived.items()}
    for module in reversed(list(model.modules())):  # a parent's rule overrides those of its parts
        for method in ("reset_parameters", "_reset_parameters"):
            if hasattr(module, method):
                getattr(module, method)()
    sources = {f"{name}{suffix}" for name in derived for suffix in ("_g", "_v", "_orig")}
    own = {
        name: weight
        for name, weight in weights.items()
        if name not in sources and not ("parametrizations." in name and ".original" in name)
    }
    missed = [name for name, weight in own.items() if weight.isnan().any()]
    for name in missed:
        own[name].normal_(std=_SPREAD)
    return missed + [name for name, weight in derived.items() if torch.equal(weight, drawn[name])]


# Sets the parameters from which a module computes the weight of this name, so that it has this value.
Store = Callable[[Any, str, torch.Tensor], None]


def _derived_weights(module: Any) -> list[tuple[str, Store]]:
    found: list[tuple[str, Store]] = []
    if parametrize.is_parametrized(module):
        found += [(name, _store_parametrized) for name in module.parametrizations]
    for hook in module._forward_pre_hooks.values():
        if is_a(hook, "WeightNorm", "SpectralNorm"):
            found.append((hook.name, _store_hooked))
        elif is_a(hook, "BasePruningMethod"):
            found.append((hook._tensor_name, _store_pruned))
    return found


@contextmanager
def _plain(module: Any, name: str, store: Store) -> Iterator[torch.Tensor]:
    """For a while the weight is an ordinary tensor, so that reset_parameters() can write to it."""
    value, kind = getattr(module, name).detach().cpu().clone(), type(module)
    # The class holds the computed property, and is shared with the model that this is a copy of.
    module.__class__ = type(kind.__name__, (kind,), {name: value})
    vars(module).pop(name, None)
    yield value
    module.__class__ = kind
    if store is not _store_parametrized:
        vars(module)[name] = value
    store(module, name, value)


def _store_pruned(module: Any, name: str, value: torch.Tensor) -> None:
    getattr(module, f"{name}_orig").copy_(value)
    getattr(module, f"{name}_mask").fill_(1)


def _store_hooked(module: Any, name: str, value: torch.Tensor) -> None:
    hook = next(hook for hook in module._forward_pre_hooks.values() if getattr(hook, "name", None) == name)
    if is_a(hook, "WeightNorm"):
        getattr(module, f"{name}_v").copy_(value)
        getattr(module, f"{name}_g").copy_(torch.norm_except_dim(value, 2, hook.dim))
        return
    getattr(module, f"{name}_orig").copy_(value)
    getattr(module, f"{name}_u").normal_()
    for _ in range(_POWER_ITERATIONS):  # in eval mode nothing else would bring the estimate of the norm near
        hook.compute_weight(module, do_power_iteration=True)


def _store_parametrized(module: Any, name: str, value: torch.Tensor) -> None:
    steps = module.parametrizations[name]
    try:
        steps.right_inverse(value)
    except RuntimeError:  # without an inverse, torch too takes the fresh weight as the unconstrained one
        for original in steps.parameters(recurse=False):
            if original.shape == value.shape:
                original.copy_(value)
            else:
                original.normal_(std=_SPREAD)
    for step in steps:
        if is_a(step, "_SpectralNorm") and hasattr(step, "_v"):
            step._v.normal_()
            step.train()
            for _ in range(_POWER_ITERATIONS):
                steps()
