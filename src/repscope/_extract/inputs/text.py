"""Texts as batches of tokens."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from repscope._base import AmbiguousInput, Fix, InputError, Note
from repscope._extract.inputs.feeds import Feed, ItemFeeder, in_batches
from repscope._extract.inputs.items import Items
from repscope._extract.settings import Settings

_COUNTED_AT_ONCE = 1024


@dataclass(frozen=True)
class TextStyle:
    """How a model declares that its texts are to be read."""

    max_length: int | None = None
    lower_case: bool = False
    prompt: str = ""
    causal: bool = False  # whether its first position is to be kept for a start token
    exact: bool = False  # whether it was tuned to a way of reading texts, so that no token may be added

    def apply(self, text: str) -> str:
        text = self.prompt + text
        return text.lower() if self.lower_case else text

    def offsets(self, text: str) -> Sequence[int]:
        """Where each character of a text, and its end, lie after `apply`. "İ" has two in lower case."""
        sizes = (len(char.lower()) if self.lower_case else 1 for char in text)
        return list(accumulate(sizes, initial=len(self.apply(""))))


class TextFeeder(ItemFeeder):
    """Pads on the right whatever the tokenizer prefers: padding on the left shifts every position."""

    has_tokens = can_pad = True

    def __init__(
        self, items: Items, tokenizer: Any, tower: Any, settings: Settings, style: TextStyle
    ) -> None:
        chat = not isinstance(items.values[0], str)
        texts = _rendered(items, tokenizer) if chat else items.values
        items = replace(items, values=[style.apply(text) for text in texts])
        # A chat template writes the special tokens itself.
        self.tokenizer = partial(tokenizer, add_special_tokens=not chat, verbose=False)
        self.limit = _limit(tokenizer, tower, settings.max_length, style.max_length)
        is_marked = style.causal and (chat or _adds_start(tokenizer))
        self.start = (
            _start_token(tokenizer, tower) if style.causal and not (is_marked or style.exact) else None
        )
        self.has_start = is_marked or self.start is not None
        parts = (self.tokenize(part)["input_ids"] for part in in_batches(items.values, _COUNTED_AT_ONCE))
        counts = [(len(tokens), self._lacks_start(tokens, settings)) for part in parts for tokens in part]
        self.started = [lacks for _, lacks in counts]  # for each text, whether it gets `start`
        lengths = [count + lacks for count, lacks in counts]
        if any(self.started) and self.limit == tokenizer.num_special_tokens_to_add() + 1:
            raise InputError(f"max_length is {self.limit}, which leaves no room beside the start token.")
        items.refuse({row: "it has no tokens" for row, length in enumerate(lengths) if not length})
        super().__init__(items, lengths)
        # Masked positions never reach a result, so a tokenizer without a pad token may use any.
        self.pad = tokenizer.pad_token_id or 0
        # SigLIP was trained on text padded to its full length, and attends to that padding.
        trained = _limit(tokenizer, tower, None, style.max_length) or 0
        self.full = max(self.limit or 0, trained) if tower.config.model_type.startswith("siglip") else None
        tokens = self.tokenize(items.values[0])["input_ids"]
        self.class_place = next((place for place in (0, -1) if tokens[place] == tokenizer.cls_token_id), None)
        self.provenance["max_length"] = self.limit
        if any(self.started):
            self.provenance["start_token"] = tokenizer.convert_ids_to_tokens(self.start)
        if chat:
            self.provenance["chat_template"] = True
        if style.prompt:
            self.provenance["prompt"] = style.prompt
            text = f"Each text follows the model's default prompt, {style.prompt!r}."
            self.notes.append(Note("default-prompt", text))
        if self.limit and (cut := sum(length > self.limit for length in lengths)):
            text = (
                f"{cut:,} of {len(lengths):,} texts were truncated to {self.limit:,} tokens; "
                f"the longest has {max(lengths):,}."
            )
            self.notes.append(Note("texts-truncated", text))
        are_files = all(os.path.splitext(text)[1] and os.path.isfile(text) for text in texts[:5])
        if are_files and not settings.modality:
            raise AmbiguousInput(
                f"The inputs, such as {texts[0]!r}, name files. For what the files hold, pass their text.",
                {"the names themselves": Fix(modality="text")},
            )

    def _lacks_start(self, tokens: list[int], settings: Settings) -> bool:
        """Where the last token is taken, only a text that has no other needs a start token."""
        is_wanted = len(tokens) == 1 if settings.pool == "last" else bool(tokens)
        return is_wanted and self.start not in (None, tokens[0])

    def tokenize(self, texts: Any, limit: int | None = None, **options: Any) -> Any:
        return self.tokenizer(texts, truncation=limit is not None, max_length=limit, **options)

    def room(self, row: int) -> int | None:
        """The most tokens that a text keeps of those that its tokenizer gives."""
        return None if self.limit is None else self.limit - self.started[row]

    def feeds(self, batches: Sequence[Sequence[int]]) -> Iterator[Feed]:
        for rows in batches:
            lengths = {row: min(self.sizes[row], self.limit or self.sizes[row]) for row in rows}
            runs = [rows] if self.pads else [list(run) for _, run in groupby(rows, lengths.get)]
            yield from map(self._feed, runs)

    def _feed(self, rows: Sequence[int]) -> Feed:
        encoded = [self.tokenize(self.items.values[row], self.room(row)) for row in rows]
        fronts = [[self.start] if self.started[row] else [] for row in rows]
        tokens = [front + one["input_ids"] for front, one in zip(fronts, encoded, strict=True)]
        mask = self._padded([[1] * len(one) for one in tokens], 0)
        kwargs = {"input_ids": self._padded(tokens, self.pad)}
        if "token_type_ids" in encoded[0] and self.start is None:
            kwargs["token_type_ids"] = self._padded([one["token_type_ids"] for one in encoded], 0)
        if not self.full:
            kwargs["attention_mask"] = mask
        return Feed(list(rows), kwargs, mask=mask.bool())

    def _padded(self, lists: list[list[int]], value: int) -> torch.Tensor:
        padded = pad_sequence([torch.tensor(entry) for entry in lists], batch_first=True, padding_value=value)
        spare = self.full - padded.shape[1] if self.full else 0
        return torch.nn.functional.pad(padded, (0, spare), value=value)


class SentenceFeeder(TextFeeder):
    """Texts as a sentence-transformers model prepares them."""

    def __init__(self, items: Items, model: Any, tower: Any, settings: Settings, style: TextStyle) -> None:
        super().__init__(items, model.tokenizer, tower, settings, style)
        self.given = [value if isinstance(value, str) else list(value) for value in items.values]
        self.model, self.options = model, {"prompt": style.prompt or None, "max_length": settings.max_length}

    def _feed(self, rows: Sequence[int]) -> Feed:
        features = dict(self.model.preprocess([self.given[row] for row in rows], **self.options))
        mask = features.get("attention_mask")
        return Feed(list(rows), args=(features,), mask=None if mask is None else mask.bool())


def _adds_start(tokenizer: Any) -> bool:
    """Whether the tokenizer puts a token before a text, and not only after it."""
    marked, bare = (tokenizer("a", add_special_tokens=add)["input_ids"] for add in (True, False))
    return marked[:1] != bare[:1]


def _start_token(tokenizer: Any, tower: Any) -> int | None:
    """The token that stood before each text in training, which may be the one that ended the last."""
    if tokenizer.bos_token_id is not None or tokenizer.eos_token_id is None:
        # For a tokenizer that marks neither end, the number in the configuration is only its class's default.
        return tokenizer.bos_token_id
    declared = getattr(tower.config.get_text_config(), "bos_token_id", None)
    return declared if declared in tokenizer.all_special_ids else tokenizer.eos_token_id


def _rendered(items: Items, tokenizer: Any) -> list[str]:
    if not getattr(tokenizer, "chat_template", None):
        raise InputError(
            "The inputs are chat messages, but the model's tokenizer has no chat template. Pass plain "
            "texts, or use a model that was tuned for chat."
        )
    texts, problems = [], {}
    for row, messages in enumerate(items.values):
        try:
            texts.append(tokenizer.apply_chat_template(list(messages), tokenize=False))
        except Exception as error:  # a template raises what it likes, as when the roles do not alternate
            problems[row] = f"the chat template refuses it: {error}"
    items.refuse(problems)
    return texts


def _limit(tokenizer: Any, tower: Any, asked: int | None, declared: int | None) -> int | None:
    """The most tokens that a text keeps, or None where the model has no limit."""
    positions = getattr(tower.config.get_text_config(), "max_position_embeddings", None) or -1
    embeddings = getattr(getattr(tower, "base_model", tower), "embeddings", None)
    table: Any = getattr(embeddings, "position_embeddings", None)
    if getattr(table, "padding_idx", None) is not None:  # RoBERTa counts positions from after its pad token
        positions = table.num_embeddings - table.padding_idx - 1
    if asked is None:
        # A tokenizer without a limit reports 1e30, and a model without one reports -1.
        limits = (positions, declared or tokenizer.model_max_length)
        return min((int(n) for n in limits if 0 < n < 1e9), default=None)
    least = tokenizer.num_special_tokens_to_add() + 1
    if asked < least or 0 < positions < asked:
        allowed = f"from {least} to {positions:,}" if positions > 0 else f"at least {least}"
        raise InputError(f"max_length is {asked:,}, but for this model it must be {allowed}.")
    return asked
