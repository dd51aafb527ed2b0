"""Which layers of two models correspond."""

import re
from collections.abc import Sequence

_NUMBERED = re.compile(r"(\D*)(\d{1,9})(.*)", re.S)

Stack = tuple[str, str]  # what stands before and after the number, as in "blocks.", ".mlp"


def _stacks_of(names: Sequence[str]) -> dict[Stack, dict[int, str]]:
    """Names that differ only in their first number, by that number."""
    stacks: dict[Stack, dict[int, str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        stacks.setdefault((match[1], match[3]), {})[int(match[2])] = match[0]
    return stacks


def at_equal_depth(names: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """Each name's counterpart among the others, if it has one: as far through its stack, or a namesake."""
    counterparts = {name: name for name in set(names) & set(others)}
    theirs = _stacks_of(others)
    for stack, ours in _stacks_of(names).items():
        own = theirs.get(stack, {})
        if min(len(ours), len(own)) > 1 and max(ours) != max(own):
            shift = max(own) - max(ours)
            is_renumbered = {number + shift for number in ours} == set(own)  # as from 0 and from 1
            for number, name in ours.items():
                depth = number + shift if is_renumbered else number * max(own) / max(ours)
                counterparts[name] = own[min(own, key=lambda other: abs(other - depth))]
    return counterparts
