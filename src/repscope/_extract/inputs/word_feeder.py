"""Texts as batches of tokens, with the tokens of each word."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from repscope._base import Fix, InputError, Note, listing
from repscope._extract.inputs.feeds import Feed, WordTokens, without_repeats
from repscope._extract.inputs.items import Items
from repscope._extract.inputs.text import TextFeeder, TextStyle
from repscope._extract.inputs.words import Span, find_words, is_unspaced, word_ids
from repscope._extract.settings import Settings

# SentencePiece's sign for a space. Alone at the start of a text, it gets the offsets of the first letter.
_SPACE_TOKEN = "\N{LOWER ONE EIGHTH BLOCK}"


class WordFeeder(TextFeeder):
    """`given` has the words of those texts that came as lists, by row.

    Attributes:
        tokens: For each text, the first token of each word that has a row, and the one after its last.
        ids, groups: For each row of the result, its own id and that of its text.
    """

    def __init__(
        self,
        items: Items,
        tokenizer: Any,
        tower: Any,
        settings: Settings,
        style: TextStyle,
        given: Mapping[int, list[Span]],
    ) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise InputError(
                f"pool is 'word', but a {type(tokenizer).__name__} does not say which characters each token "
                f"comes from. Pass a fast tokenizer as processor=, or use {Fix(pool='mean')}."
            )
        names = _names(items)
        super().__init__(items, tokenizer, tower, settings, style)
        self.findings: Counter[str] = Counter()
        self.tokens: list[np.ndarray] = []
        ids = []
        for row, text in enumerate(items.values):
            spans = given[row] if row in given else find_words(text)
            self.findings["unspaced"] += row not in given and is_unspaced(text)
            offsets = style.offsets(text)
            found = self._whole_words(row, [(offsets[start], offsets[end]) for start, end in spans])
            all_ids = word_ids(names[row], text, spans)
            ids.append([all_ids[number] for number in found])
            self.tokens.append(np.array(list(found.values()), np.int32).reshape(-1, 2) + self.started[row])
        if settings.skip_first:
            self._refuse_needless_skip()
            # Of every text, even one that opens with a quotation mark, so that all keep the same positions.
            self.tokens, ids = [each[1:] for each in self.tokens], [each[1:] for each in ids]
        self.ids = tuple(name for each in ids for name in each)
        self.groups = tuple(name for name, each in zip(names, ids, strict=True) for _ in each)
        self.starts = list(accumulate(map(len, ids), initial=0))
        self._order_texts_with_rows()
        self.notes += _notes(self.findings)

    def _whole_words(self, row: int, spans: list[Span]) -> dict[int, Span]:
        """The tokens of each word that has some and keeps them all, by the word's number."""
        found = whole = self._tokens_of_words(row, spans, None)
        if self.limit and self.sizes[row] > self.limit:
            kept = self._tokens_of_words(row, spans, self.room(row))
            found = {number: span for number, span in kept.items() if _size(span) == _size(whole[number])}
        self.findings["dropped"] += len(spans) - len(whole)
        self.findings["cut"] += len(whole) - len(found)
        self.findings["shared"] += sum(before[1] > after[0] for before, after in pairwise(found.values()))
        return found

    def _tokens_of_words(self, row: int, spans: list[Span], limit: int | None) -> dict[int, Span]:
        """A token belongs to each word with which it shares a character."""
        encoded = self.tokenize(self.items.values[row], limit, return_offsets_mapping=True)
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        tokens = encoded.tokens()
        found: dict[int, Span] = {}
        for position, (start, end) in enumerate(encoded["offset_mapping"]):
            if start < end and tokens[position] != _SPACE_TOKEN:
                for number in range(bisect_right(ends, start), bisect_left(starts, end)):
                    first = found[number][0] if number in found else position
                    found[number] = (first, position + 1)
        return found

    def _refuse_needless_skip(self) -> None:
        if not any(len(each) and each[0, 0] == 0 for each in self.tokens):
            raise InputError(
                "skip_first has no effect with pool='word' here: no text's first token is part of a word, as "
                "a special token or a prompt is not. Leave it out; the words will still match by id."
            )

    def _order_texts_with_rows(self) -> None:
        keys = {
            row: (self.items.values[row], each.tobytes()) for row, each in enumerate(self.tokens) if len(each)
        }
        if not keys:
            raise InputError(
                f"pool is 'word', but no word is left of the texts, such as {self.items.values[0][:60]!r}. "
                f"Check the column, max_length and skip_first, or use {Fix(pool='mean')}."
            )
        self.findings["wordless"] += len(self.tokens) - len(keys)
        self.order, self.copies = without_repeats(keys, self.sizes)
        self.ends = [self.order[0], self.order[-1]]

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for feed in super().feeds(batches):
            words = [(item, span) for item, row in enumerate(feed.rows) for span in self.tokens[row].tolist()]
            entries = [
                (item, position, word) for word, (item, span) in enumerate(words) for position in range(*span)
            ]
            yield replace(feed, words=WordTokens(*torch.tensor(entries).T))

    def places(self, row: int) -> range:
        return range(self.starts[row], self.starts[row + 1])

    def fingerprint(self) -> str:
        """Of the words too, since one text can be split in several ways."""
        layout = np.concatenate(self.tokens).tobytes() + np.array(self.starts, np.int64).tobytes()
        return super().fingerprint() + hashlib.sha256(layout).hexdigest()


def _notes(counts: Counter[str]) -> Iterator[Note]:
    if n := counts["unspaced"]:
        text = f"{n:,} texts are in a script without spaces, in which each character counts as a word."
        yield Note("unspaced-script", f"{text} For real words, pass each text as a list of its words.")
    if n := counts["dropped"]:
        yield Note("words-dropped", f"{n:,} words have no row, because the tokenizer gives them no token.")
    if n := counts["cut"]:
        text = f"{n:,} words lie wholly or partly beyond the last token that is kept, and have no row."
        yield Note("words-cut", text)
    if n := counts["shared"]:
        text = (
            f"{n:,} words share a token with the word before them. Such a token counts in the rows of both."
        )
        yield Note("words-share-token", text)
    if n := counts["wordless"]:
        yield Note("wordless-texts", f"{n:,} texts have no row, as they have no word, or none that is kept.")


def _size(span: Span) -> int:
    return span[1] - span[0]


def _names(items: Items) -> Sequence[str]:
    """The ids of the texts, or else their rows."""
    if repeated := [name for name, count in Counter(items.ids or ()).items() if count > 1]:
        raise InputError(
            f"pool is 'word', so each text needs an id of its own, but these repeat: {listing(repeated, 3)}. "
            "Make the ids unique, or leave them out."
        )
    return items.ids or [str(row) for row in range(len(items.values))]
