"""Texts as batches of tokens."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from repscope._errors import InputError
from repscope._extract.feeds import Feed, ItemFeeder
from repscope._extract.items import Items


class TextFeeder(ItemFeeder):
    """Pads on the right whatever the tokenizer prefers: padding on the left shifts every position."""

    def __init__(self, items: Items, tokenizer: Any, tower: Any, max_length: int | None) -> None:
        self.tokenizer = tokenizer
        self.limit = _limit(tokenizer, tower, max_length)
        lengths = [
            len(tokens)
            for start in range(0, len(items.values), 1024)
            for tokens in tokenizer(items.values[start : start + 1024], verbose=False)["input_ids"]
        ]
        items.refuse({row: "it has no tokens" for row, length in enumerate(lengths) if not length})
        super().__init__(items, lengths)
        # Masked positions never reach a result, so a tokenizer without a pad token may use any.
        self.pad = tokenizer.pad_token_id or 0
        # SigLIP was trained on text padded to its full length, and attends to that padding.
        self.full = self.limit if tower.config.model_type.startswith("siglip") else None
        self.class_token = tokenizer(items.values[0], verbose=False)["input_ids"][0] == tokenizer.cls_token_id
        self.provenance = {"max_length": self.limit}
        if self.limit and (cut := sum(length > self.limit for length in lengths)):
            self.notes.append(
                f"{cut:,} of {len(lengths):,} texts were truncated to {self.limit:,} tokens; "
                f"the longest has {max(lengths):,}."
            )
        if all(os.path.splitext(text)[1] and os.path.isfile(text) for text in items.values[:5]):
            self.notes.append(
                f"The inputs, such as {items.values[0]!r}, name files, but were read as text. For what the "
                "files hold, pass their text, or set modality (--modality)."
            )

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows in batches:
            encoded = self.tokenizer(
                [self.items.values[row] for row in rows],
                truncation=self.limit is not None,
                max_length=self.limit,
            )
            mask = self._padded([[1] * len(tokens) for tokens in encoded["input_ids"]], 0)
            kwargs = {"input_ids": self._padded(encoded["input_ids"], self.pad)}
            if "token_type_ids" in encoded:
                kwargs["token_type_ids"] = self._padded(encoded["token_type_ids"], 0)
            if not self.full:
                kwargs["attention_mask"] = mask
            yield Feed(list(rows), kwargs, mask=mask.bool())

    def _padded(self, lists: list[list[int]], value: int) -> torch.Tensor:
        padded = pad_sequence([torch.tensor(entry) for entry in lists], batch_first=True, padding_value=value)
        spare = self.full - padded.shape[1] if self.full else 0
        return torch.nn.functional.pad(padded, (0, spare), value=value)


def _limit(tokenizer: Any, tower: Any, asked: int | None) -> int | None:
    """The most tokens that a text keeps, or None where the model has no limit."""
    positions = getattr(tower.config.get_text_config(), "max_position_embeddings", None) or -1
    table: Any = getattr(getattr(tower.base_model, "embeddings", None), "position_embeddings", None)
    if getattr(table, "padding_idx", None) is not None:  # RoBERTa counts positions from after its pad token
        positions = table.num_embeddings - table.padding_idx - 1
    if asked is None:
        # A tokenizer without a limit reports 1e30, and a model without one reports -1.
        return min((int(n) for n in (positions, tokenizer.model_max_length) if 0 < n < 1e9), default=None)
    least = tokenizer.num_special_tokens_to_add() + 1
    if asked < least or 0 < positions < asked:
        allowed = f"from {least} to {positions:,}" if positions > 0 else f"at least {least}"
        raise InputError(f"max_length is {asked:,}, but for this model it must be {allowed}.")
    return asked
