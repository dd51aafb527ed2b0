"""A transformer from a name, a folder or an object, with whatever is wrapped around it."""

import os
from typing import Any, NamedTuple

from repscope._extract import adapters, heads, pretrained, sentences
from repscope._extract.modules import from_module
from repscope._extract.network import Network
from repscope._extract.repository import Repository
from repscope._extract.settings import Settings
from repscope._extract.wrappers import innermost, is_a, unwrapping


class Opened(NamedTuple):
    network: Network
    home: Repository  # of its processor
    sentences: sentences.Sentences | None
    tokenizer: Any = None  # where the object brings its own


def open_transformer(model: Any, settings: Settings) -> Opened:
    if isinstance(model, str | os.PathLike):
        named = Repository.locate(model, settings.revision, settings)
        repository, rest = sentences.from_repository(named)
        return Opened(*pretrained.from_name(repository, named.name, settings), rest)
    rest = tokenizer = None
    if is_a(innermost(model), "SentenceTransformer"):
        tokenizer = getattr(innermost(model)[0], "tokenizer", None)
        model, rest = sentences.from_object(innermost(model))
    # Of all wrappers, only an adapter changes the result.
    *wrappers, inner = unwrapping(model)
    model = next((one for one in wrappers if is_a(one, "PeftModel", "PeftMixedModel")), inner)
    network = adapters.unwrap(from_module(model, settings, renew=adapters.untrained_with_adapter))
    network = heads.with_base_names(network)
    return Opened(network, Repository(inner.name_or_path, None, settings), rest, tokenizer)
