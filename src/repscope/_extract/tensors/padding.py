"""Finding the padding of one input among a user's tensors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from repscope._base import InputError, listing
from repscope._extract.inputs import Entries, Entry, is_ragged, leading
from repscope._extract.models import TorchNetwork

ATTENTION_MASK = "attention_mask"

_MASK = re.compile(r"masks?$|^pad")
_OTHER_MASK = re.compile(r"label|loss|target|special|decoder")
_LENGTHS = re.compile(r"(^|_)len(gth)?s?$")
_ADVICE = "Pass a dict with an attention_mask, padded on the right; or of ones, if nothing is padding."


@dataclass(frozen=True)
class Rule:
    """One way to read, from an entry of each batch, which positions are real."""

    entry: Entry

    def mask(self, entries: Entries) -> torch.Tensor | None:
        """(items, positions); or None if, by this rule, the batch is not padded at its end."""
        raise NotImplementedError


@dataclass(frozen=True)
class AttentionRule(Rule):
    def mask(self, entries: Entries) -> torch.Tensor | None:
        given = attention_mask(entries)
        return None if given is None else given.bool()


@dataclass(frozen=True)
class MaskRule(Rule):
    real: bool  # the value of real positions

    def mask(self, entries: Entries) -> torch.Tensor | None:
        given = entries[self.entry]
        if not _is_binary(given):
            return None
        mask = given.flatten(1).bool() == self.real
        is_sequence = mask.shape[1] == max(given.shape[1:])
        return _if_padded_at_end(mask) if is_sequence or mask.all() else None


@dataclass(frozen=True)
class LengthsRule(Rule):
    main: Entry
    axis: int

    def mask(self, entries: Entries) -> torch.Tensor | None:
        lengths, size = entries[self.entry], entries[self.main].shape[self.axis]
        return leading(lengths, size) if lengths.min() >= 1 and lengths.max() <= size else None


@dataclass(frozen=True)
class TokenRule(Rule):
    token: int

    def mask(self, entries: Entries) -> torch.Tensor | None:
        return _if_padded_at_end(entries[self.entry] != self.token)


def attention_mask(entries: Entries) -> torch.Tensor | None:
    mask = entries.get(ATTENTION_MASK)
    if not isinstance(mask, torch.Tensor) or mask.ndim != 2:
        return None
    if not mask[:, 0].all():
        raise InputError(
            "The inputs are padded on the left, which shifts positions by an amount that depends on the "
            "batch. Tokenize with padding_side='right'."
        )
    return mask


def _if_padded_at_end(mask: torch.Tensor) -> torch.Tensor | None:
    fits = mask[:, 0].all() and torch.equal(mask, leading(mask.sum(dim=1), mask.shape[1]))
    return mask if fits else None


def _is_binary(value: Any) -> bool:
    """A mask that is added to attention scores holds minus infinity in place of 1."""
    return is_plain(value) and bool(((value == 0) | (value == 1) | value.isneginf()).all())


def _is_step(value: Any) -> bool:
    """Whether each row changes its value at most once, as a mask of padding at either end does."""
    return _is_binary(value) and bool((value.flatten(1).bool().diff().sum(dim=1) <= 1).all())


def is_plain(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not (is_ragged(value) or value.is_sparse or value.is_complex())


def is_integer(value: Any, rank: int) -> bool:
    return is_plain(value) and value.ndim == rank and value.dtype in (torch.int32, torch.int64)


@dataclass
class Padding:
    """What was found for one input."""

    rule: Rule | None = None
    ends: list[int] = field(default_factory=list)  # the rows of the longest item and the shortest
    seen: bool = True  # whether some item was seen to be padded
    explained: set[Entry] = field(default_factory=set)  # the entries that were taken for masks


def sequences(first: Entries, given: dict[Entry, str]) -> dict[Entry, str]:
    """The inputs that may have positions, with their names. The main one comes first."""
    keys = [key for key in given if is_plain(first[key]) and first[key].ndim > 1]
    keys.sort(key=lambda key: given[key] != "input_ids")
    return {key: given[key] for key in keys if not _MASK.search(given[key])}


def _ends(rows: Sequence[int], lengths: list[int]) -> list[int]:
    if len(set(lengths)) == 1:
        return [rows[0], rows[-1]]
    return [rows[lengths.index(max(lengths))], rows[lengths.index(min(lengths))]]


def given_padding(rows: Sequence[int], batches: Iterable[Entries]) -> Padding:
    """What the `attention_mask` of these rows says."""
    masks = [mask.bool() for entries in batches if (mask := attention_mask(entries)) is not None]
    ends = _ends(rows, [length for mask in masks for length in mask.sum(dim=1).tolist()])
    seen = not all(mask.all() for mask in masks)
    return Padding(AttentionRule(ATTENTION_MASK), ends=ends, seen=seen, explained={ATTENTION_MASK})


def find_padding(
    first: Entries,
    given: dict[Entry, str],
    main: Entry,
    batches: Iterable[Entries],
    network: TorchNetwork,
    *,
    pad: int | None,
    end: set[int],
) -> Padding:
    """The rule that holds for input `main` of every item, by the entries of `first` or the `pad` token."""
    rules = stated_rules(first, given, main, network)
    masks = {rule.entry for rule in rules if isinstance(rule, MaskRule)}
    # SigLIP was trained to attend to its padding.
    has_tokens = is_integer(first[main], rank=2) and not network.model_type.startswith("siglip")
    if has_tokens and pad is not None and pad not in end:
        rules.append(TokenRule(main, pad))
    if not rules and not has_tokens:
        return Padding()

    lengths: dict[Rule, list[int]] = {rule: [] for rule in rules}
    padded, full = set(), set()
    repeats = _Repeats()
    # A mask of pairs of positions is no padding, and nor are unnamed zeros and ones in any pattern.
    unclear = {key for key in masks if first[key][0].numel() == max(first[key].shape[1:])}
    for entries in batches:
        unclear = {key for key in unclear if _MASK.search(given.get(key, str(key))) or _is_step(entries[key])}
        if has_tokens:
            repeats.add(entries[main])
        for rule in list(lengths):
            if (mask := rule.mask(entries)) is None:
                del lengths[rule]
                continue
            lengths[rule] += mask.sum(dim=1).tolist()
            if not mask.all():
                padded.add(rule)
            if mask.all(dim=1).any():
                full.add(rule)

    def is_credible(rule: Rule) -> bool:
        """Zeros and then ones may be padding on the left, unless the name or a row of zeros says no."""
        if not isinstance(rule, MaskRule) or rule.real:
            return True
        return rule in full or "pad" in _names(given, network).get(rule.entry, str(rule.entry))

    valid = [rule for rule in lengths if is_credible(rule)]
    found = Padding(explained=masks)
    # An entry that the user wrote outranks the tokens.
    stated = [rule for rule in valid if not isinstance(rule, TokenRule)]
    chosen = [rule for rule in stated or valid if rule in padded]
    if len({tuple(lengths[rule]) for rule in chosen}) > 1:
        names = listing([given.get(rule.entry, rule.entry) for rule in chosen])
        raise InputError(f"The entries {names} mark different padding. {_ADVICE}")
    elif chosen:
        # Lengths may fit several axes of the input. The right one is as long as the longest item.
        found.rule = next((rule for rule in chosen if rule in full), chosen[0])
        found.ends = _ends(range(len(lengths[found.rule])), lengths[found.rule])
        found.explained.add(found.rule.entry)
    elif unread := sorted(unclear - {rule.entry for rule in valid}, key=str):
        raise InputError(
            f"Entry {unread[0]!r} of the inputs looks like a mask, but does not clearly mark padding at the "
            f"end. {_ADVICE}"
        )
    elif not stated and (suspects := repeats.suspects({pad, *end})):
        raise InputError(
            f"Token {min(suspects)} repeats at an end of some inputs, as padding does. {_ADVICE}"
        )
    return found


def stated_rules(first: Entries, given: dict[Entry, str], main: Entry, network: TorchNetwork) -> list[Rule]:
    """The ways in which the other entries may tell the padding of input `main`."""
    return [*_mask_rules(first, given, main), *_lengths_rules(first, given, main, network)]


def _names(given: dict[Entry, str], network: TorchNetwork) -> dict[Entry, str]:
    """An entry of a tuple that the model does not require has the name of the argument in its place."""
    names: dict[Entry, str] = dict(enumerate(network.positional))
    return names | given


def _mask_rules(first: Entries, given: dict[Entry, str], main: Entry) -> list[Rule]:
    rules: list[Rule] = []
    for key, value in first.items():
        if key == main or not _is_binary(value) or value.ndim < 2:
            continue
        if max(value.shape[1:]) not in first[main].shape[1:]:
            continue
        name = given.get(key, str(key))
        by_name = _MASK.search(name) and (key in given or not _OTHER_MASK.search(name))
        by_place = isinstance(key, int) and value.ndim == 2 and first[main].ndim <= 3
        if by_name or (by_place and key not in given):
            rules += [MaskRule(key, real=True), MaskRule(key, real=False)]
        elif by_place:  # zeros and then ones in an input of another name may be the types of tokens
            rules.append(MaskRule(key, real=True))
    return rules


def _lengths_rules(first: Entries, given: dict[Entry, str], main: Entry, network: TorchNetwork) -> list[Rule]:
    names = _names(given, network)
    return [
        LengthsRule(key, main, axis)
        for key, value in first.items()
        if is_integer(value, rank=1) and _LENGTHS.search(names.get(key, str(key)))
        for axis in range(1, first[main].ndim)
    ]


def special_tokens(network: TorchNetwork) -> tuple[int | None, set[int]]:
    """The pad token that the model declares, and those that end a text."""
    if not network.hidden_states:
        tables = (module for module in network.tower.modules() if isinstance(module, torch.nn.Embedding))
        return getattr(next(tables, None), "padding_idx", None), set()
    config = network.tower.config.get_text_config()
    end: Any = getattr(config, "eos_token_id", None)
    ends = {end} if isinstance(end, int) else set(end or ())
    return getattr(config, "pad_token_id", None), ends


class _Repeats:
    """The tokens that stand twice at an end of some row, as padding does."""

    def __init__(self) -> None:
        self.at_start: set[int] = set()
        self.at_end: set[int] = set()
        self.followed: set[int] = set()  # by another token

    def add(self, tokens: torch.Tensor) -> None:
        if tokens.shape[1] > 2:
            same = tokens[:, :-1] == tokens[:, 1:]
            self.at_start.update(tokens[same[:, 0], 0].tolist())
            self.at_end.update(tokens[same[:, -1], -1].tolist())
            self.followed.update(tokens[:, :-1][~same].unique().tolist())

    def suspects(self, special: set[int | None]) -> set[int]:
        return (self.at_end - self.followed) | ((self.at_start | self.at_end) & special)
