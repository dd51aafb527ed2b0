"""Watching modules during a pass, and choosing which to watch."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch

from repscope._base import InputError, listing
from repscope._extract.feeds import Feed
from repscope._extract.network import OUTPUT, Network
from repscope._extract.ragged import Output

CALL = "#"  # "relu#2" is the second call of "relu" in one pass

Key = tuple[str | int, int]  # a module's name or a hidden state's place, and which call


def first_tensor(output: Any) -> Any:
    """The tensor itself, or the first one in a tuple, list or dict; None if there is none."""
    if isinstance(output, Output):
        return output
    parts = (
        output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    )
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
    network: Network, feed: Feed, modules: Mapping[str, Any], see: Callable[[Key, Any], None]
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


def parts_of(network: Network) -> dict[str, Any]:
    """Every module that can be watched, by name."""
    named = dict(network.root.named_modules(remove_duplicate=False))
    named |= {name: module for name, module in network.aliases.items() if name not in named}
    parts = {
        name: module
        for name, module in named.items()
        if name and not isinstance(module, torch.jit.ScriptModule)
    }
    return parts if network.hidden_states else {OUTPUT: network.root, **parts}


def opened(names: list[str], network: Network, feed: Feed) -> list[str]:
    """These layers, with its parts in place of each that the model loops over or never calls whole."""
    parts = parts_of(network)
    listed = {parts[name] for name in names if name in parts}
    ran = run_watched(network, feed, parts, lambda *_: None)

    def running(name: str) -> list[str]:
        if ran[name] or name not in parts:
            return [name]
        children = [child for child, module in parts[name].named_children() if module not in listed]
        return [part for child in children for part in running(f"{name}.{child}")]

    return [part for name in names for part in running(name)] or names


def means_call(choice: str, module: str, call: int) -> bool:
    """Whether a name such as "relu", "relu#2" or "relu#*" means this call, counted from 0, of a module."""
    name, _, calls = choice.rpartition(CALL)
    return choice == module or (name == module and fnmatchcase(str(call + 1), calls))


def is_hidden_state(choice: str) -> bool:
    """Whether a name or pattern could mean a hidden state, in a model of any depth."""
    return any(fnmatchcase(name, choice) for name in ("embedding", *(f"layer{n}" for n in range(1, 1000))))


def choose(
    choices: Sequence[str | int] | None, states: list[str], network: Network
) -> tuple[list[str], set[str]]:
    """The names that the choices mean; and those among them that were given in full, and so must work.

    A pattern means hidden states if it matches any, so that "layer*" does not bring in "layernorm".
    """
    parts = parts_of(network)
    defaults = states or network.defaults
    if choices is None:
        return defaults, set()
    chosen, exact = [], set()
    for choice in choices:
        if isinstance(choice, int):
            if not -len(defaults) <= choice < len(defaults):
                raise InputError(
                    f"layers holds {choice}, but there are {len(defaults)}: {listing(defaults)}."
                )
            choice = defaults[choice]
        module, mark, call = choice.rpartition(CALL)
        if choice in states or choice in parts or module in parts:
            found = [choice]
            exact.add(choice)
        else:
            inner = [name for name in parts if parts[name] is not network.root]
            found = [name for name in states if fnmatchcase(name, choice)]
            found = found or [name for name in inner if fnmatchcase(name, choice)]
            found = found or [name + mark + call for name in inner if fnmatchcase(name, module)]
        if not found:
            close = get_close_matches(choice, [*states, *parts], n=3, cutoff=0.5)
            hint = f" The nearest names are {listing(close)}." if close else ""
            raise InputError(
                f"No layer matches {choice!r}.{hint} The default layers are {listing(defaults)}; the name of "
                "any of the model's modules works too."
            )
        chosen += found
    return list(dict.fromkeys(chosen)), exact
