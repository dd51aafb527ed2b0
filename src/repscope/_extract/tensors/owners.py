"""Which input of a model each mask, or entry of lengths, belongs to."""

import re
from collections.abc import Mapping, Sequence

import torch

from repscope._extract.inputs import Entries, Entry
from repscope._extract.models import TorchNetwork
from repscope._extract.tensors.padding import ATTENTION_MASK, LengthsRule, Rule, is_plain, stated_rules

_WORD = re.compile(r"[a-z]+|\d+")
_COMMON_WORD = re.compile(r"masks?|attention|attn|key|pad(ding)?|len(gth)?s?|inputs?|ids")


def named_after(name: str, inputs: Mapping[Entry, str]) -> Entry | None:
    """The one input that a name points to, as "tgt_mask" does to "tgt", and "mask" to "input_ids"."""
    words = _words(name)
    if not words:
        return next((key for key, other in inputs.items() if other == "input_ids"), None)
    same = [key for key, other in inputs.items() if _words(other) == words]
    close = [key for key, other in inputs.items() if _words(other) & words]
    found = same or close
    return found[0] if len(found) == 1 else None


def _words(name: str) -> set[str]:
    return {word for word in _WORD.findall(name.lower()) if not _COMMON_WORD.fullmatch(word)}


def find_owners(
    sample: Sequence[Entries], inputs: Mapping[Entry, str], given: dict[Entry, str], network: TorchNetwork
) -> tuple[dict[Entry, list[Entry]], bool]:
    """The entries that may tell the padding of each input; and whether some entry's input is a guess."""
    rules: dict[Entry, dict[Entry, list[Rule]]] = {}  # by the entry that they read, and then by input
    for key in inputs:
        for rule in stated_rules(sample[0], given, key, network):
            rules.setdefault(rule.entry, {}).setdefault(key, []).append(rule)
    named = {}
    for entry, fitting in rules.items():
        name = given.get(entry) or (entry if isinstance(entry, str) else None)
        if name and (owner := named_after(name, inputs)) in fitting:
            named[entry] = owner

    owned: dict[Entry, list[Entry]] = {key: [] for key in inputs}
    guessed = False
    for entry, fitting in rules.items():
        owners = [key for key in fitting if any(_is_filled(key, rule, sample) for rule in fitting[key])]
        if entry in named:
            owners = [named[entry], *(key for key in owners if key not in named.values())]
        if not owners:
            owners = list(fitting)[:1]
            guessed |= len(fitting) > 1
        for key in owners:
            owned[key].append(entry)
    if ATTENTION_MASK in sample[0] and ATTENTION_MASK not in rules:  # it may count tokens that the model adds
        owned[next(iter(inputs))].append(ATTENTION_MASK)
    return owned, guessed


def _is_filled(key: Entry, rule: Rule, sample: Sequence[Entries]) -> bool:
    """Whether an input holds one value wherever the rule sees padding, and never just before."""
    fills, lasts = [], []
    for entries in sample:
        mask, values = rule.mask(entries), entries[key]
        if mask is None or not is_plain(values) or mask.shape[1] not in values.shape[1:]:
            return False
        axis = rule.axis if isinstance(rule, LengthsRule) else values.shape.index(mask.shape[1], 1)
        steps = values.movedim(axis, 1).nan_to_num()
        fills += list(steps[~mask])
        lasts += list(steps[torch.arange(len(steps)), mask.sum(dim=1) - 1])
    if len(fills) < 2 or any(torch.equal(last, fills[0]) for last in lasts):
        return False
    return all(torch.equal(fill, fills[0]) for fill in fills)
