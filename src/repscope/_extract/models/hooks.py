"""Watching modules during a pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch.jit import ScriptModule

from repscope._extract.inputs import Feed, Output
from repscope._extract.models.network import OUTPUT, TorchNetwork

CALL = "#"  # "relu#2" is the second call of "relu" in one pass

Key = tuple[str | int, int]  # a module's name or a hidden state's place, and which call


def first_tensor(output: Any) -> Any:
    """The tensor itself, or the first one in a tuple, list or dict; None if there is none."""
    if isinstance(output, Output):
        return output
    if isinstance(output, Mapping):
        output = list(output.values())
    parts = output if isinstance(output, tuple | list) else ()
    return next((found for part in parts if (found := first_tensor(part)) is not None), None)


@contextmanager
def watching(modules: Mapping[str, Any], see: Callable[[str, int, Any, Any], None]) -> Iterator[Counter[str]]:
    """Call `see(name, call, arguments, tensor)` each time that a module returns; yield the calls so far."""
    calls: Counter[str] = Counter()

    def hook(name: str, module: Any, arguments: Any, output: Any) -> None:
        if (tensor := first_tensor(output)) is not None:
            see(name, calls[name], arguments, tensor)
            calls[name] += 1

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.callback(module.register_forward_hook(partial(hook, name)).remove)
        yield calls


def run_watched(
    network: TorchNetwork, feed: Feed, modules: Mapping[str, Any], see: Callable[[Key, Any], None]
) -> Counter[str]:
    """One pass, with `see(key, tensor)` for each output of `modules` and each hidden state.

    Returns how often each module ran.
    """
    inner = {name: module for name, module in modules.items() if module is not network.root}
    with watching(inner, lambda name, call, _, tensor: see((name, call), tensor)) as calls:
        output, states = network(feed)
    for name in modules.keys() - inner.keys():
        if (tensor := first_tensor(output)) is not None:
            see((name, 0), tensor)
            calls[name] += 1
    for place, state in enumerate(states):
        if isinstance(state, torch.Tensor):
            see((place, 0), state)
    return calls


def parts_of(network: TorchNetwork) -> dict[str, Any]:
    """Every module that can be watched, by name."""
    named = dict(network.root.named_modules(remove_duplicate=False))
    named |= {name: module for name, module in network.aliases.items() if name not in named}
    parts = {name: part for name, part in named.items() if name and not isinstance(part, ScriptModule)}
    return parts if network.hidden_states else {OUTPUT: network.root, **parts}


def is_hidden_state(choice: str) -> bool:
    """Whether a name or pattern could mean a hidden state, in a model of any depth."""
    return any(fnmatchcase(name, choice) for name in ("embedding", *(f"layer{n}" for n in range(1, 1000))))
