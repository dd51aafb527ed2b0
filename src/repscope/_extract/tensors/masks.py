"""The mask of each input among a user's tensors: finding it, saying so, and handing it to the model."""

from collections.abc import Callable, Iterable, Sequence

from repscope._base import Note
from repscope._extract.inputs import Entries, Entry, Feed
from repscope._extract.layers import probes
from repscope._extract.models import TorchNetwork
from repscope._extract.tensors import padding
from repscope._extract.tensors.owners import find_owners, named_after
from repscope._extract.tensors.padding import ATTENTION_MASK, LengthsRule, MaskRule, Padding, Rule, TokenRule

Read = Callable[[Sequence[int]], Iterable[Entries]]  # yields the batches of any rows

_SAMPLED_LENGTHS = 256  # rows among which a long and a short one are sought, where the mask is given
_SAMPLED_OWNERS = 32  # rows that show which input is padded where a mask says


class Masks:
    """`given` names the entries that reach the model. `first` and `feed` hold the first of the `rows`."""

    def __init__(
        self,
        first: Entries,
        feed: Feed,
        given: dict[Entry, str],
        rows: Sequence[int],
        read: Read,
        network: TorchNetwork,
    ) -> None:
        self.given, self.network = given, network
        self.inputs = padding.sequences(first, given)
        self.main = next(iter(self.inputs), ATTENTION_MASK)
        self.found: dict[Entry, Padding] = {}  # for each input that has a mask
        self.arguments: dict[Entry, str] = {}  # under which the model gets an input's mask that it lacks
        self.owners: dict[Entry, Entry] = {}  # the input of each entry that holds padding, or tells of it
        self.guessed = False  # whether some mask may be that of another input
        self.explained: set[Entry] = set()  # the entries that were taken for masks
        self.notes: list[Note] = []

        owned = {self.main: list(first)}
        self.pads: dict[Entry, int | None] = {}
        if len(self.inputs) > 1:
            sample = list(read(_spread(rows, _SAMPLED_OWNERS)))
            owned, self.guessed = find_owners(sample, self.inputs, given, network)
            self.pads = probes.pad_tokens(network, feed)
        # The input of an attention_mask comes first, as its mask serves a padded batch.
        for key, entries in sorted(owned.items(), key=lambda pair: ATTENTION_MASK not in pair[1]):
            own = {entry: value for entry, value in first.items() if entry == key or entry in entries}
            found = self._find(key, own, rows, read)
            self.explained |= found.explained
            if found.rule is not None:
                self._adopt(key, found.rule)
                self.found[key] = found
                told = dict.fromkeys([*found.explained, self.arguments.get(key, key)], key)
                self.owners = told | self.owners | {key: key}

    def _find(self, key: Entry, own: Entries, rows: Sequence[int], read: Read) -> Padding:
        if padding.attention_mask(own) is not None:
            sampled = _spread(rows, _SAMPLED_LENGTHS)
            return padding.given_padding(sampled, read(sampled))
        if key not in self.inputs:
            return Padding()
        pad, ends = padding.special_tokens(self.network) if key == self.main else (None, set())
        if key != self.main or not self.network.hidden_states:
            pad = self.pads.get(key, pad)
        if key != self.main and len(own) == 1 and pad is None:
            return Padding()
        return padding.find_padding(own, self.given, key, read(rows), self.network, pad=pad, end=ends)

    def _adopt(self, key: Entry, rule: Rule) -> None:
        is_lacking = isinstance(rule, TokenRule) or rule.entry not in self.given
        if is_lacking and (argument := self._argument(key, rule)):
            self.arguments[key] = argument
        if not isinstance(rule, padding.AttentionRule) or key in self.arguments:
            self.notes.append(self._note(key, rule))

    def _argument(self, key: Entry, rule: Rule) -> str | None:
        if isinstance(rule, LengthsRule) and isinstance(rule.entry, int):
            return self.network.positional[rule.entry]
        taken = {*self.given.values(), *self.arguments.values()}
        owners = {name: named_after(name, self.inputs) for name in self.network.takes - taken}
        free = [
            name
            for name, owner in owners.items()
            if name.endswith("mask") and key == (self.main if owner is None else owner)
        ]
        known = [name for name in free if name.endswith("key_padding_mask")]
        for name in free:
            if name == ATTENTION_MASK or (name.endswith(ATTENTION_MASK) and key != self.main):
                return name
        if len(known) == 1:
            return known[0]
        # Of any other argument it is not known whether 1 means real, so it gets only the user's own mask.
        alone = len(free) == 1 and isinstance(rule, MaskRule) and not self.network.hidden_states
        return free[0] if alone else None

    def _note(self, key: Entry, rule: Rule) -> Note:
        source = f"entry {self.given.get(rule.entry) or rule.entry!r} of the inputs"
        if isinstance(rule, TokenRule):
            source = f"the model's pad token, {rule.token}"
        elif isinstance(rule, LengthsRule):
            source = f"the lengths in {source}"
        elif isinstance(rule, MaskRule):
            source = f"{source}, where {int(rule.real)} is a real position"
        which = f" in {self.inputs[key] or key!r}" if len(self.inputs) > 1 else ""
        text = f"Padding{which} was left out of the pooling, by a mask from {source}."
        if key in self.arguments:
            text += f" The model got it as {self.arguments[key]}."
        return Note("mask-found", text)

    def add_to(self, feed: Feed, entries: Entries) -> bool:
        """Give a feed its masks. False if its batch is not padded as the rules say."""
        for key, found in self.found.items():
            if found.rule is None or (mask := found.rule.mask(entries)) is None:
                return False
            feed.masks[key] = mask
            argument = self.arguments.get(key, "")
            if argument.endswith(ATTENTION_MASK):
                feed.kwargs[argument] = mask.long()
            elif argument.endswith("key_padding_mask"):
                feed.kwargs[argument] = ~mask
            elif argument:
                feed.kwargs[argument] = entries[found.rule.entry]
        feed.mask = next(iter(feed.masks.values()), None)
        return True


def _spread(rows: Sequence[int], count: int) -> Sequence[int]:
    """About `count` rows, evenly spaced."""
    return rows[:: max(1, len(rows) // count)]
