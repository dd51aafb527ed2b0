"""What a sentence-transformers model adds to its transformer: how it reads text, and its own embedding.

A length limit, lower case and a prompt are applied here. For all else the library itself runs.
"""

import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import torch
from transformers.utils.versions import require_version

from repscope._base import InputError
from repscope._base.optional import require
from repscope._extract.inputs.text import TextStyle
from repscope._extract.models.modules import digest_of
from repscope._extract.models.network import TorchNetwork, move, seeded
from repscope._extract.models.repository import Repository
from repscope._extract.models.untrained import untrained
from repscope._extract.settings import Settings

LAYER = "sentence_embedding"
# Earlier releases import the classes that a folder names, whether or not its code is trusted.
_LIBRARY = "sentence-transformers>=6.3"
_STYLE = ("max_seq_length", "do_lower_case")
# The settings under which a text goes through the tokenizer and the transformer, and nothing else.
_PLAIN = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    "processing_kwargs": {},
}


@dataclass
class Sentences:
    style: TextStyle
    transformer_settings: dict[str, Any]
    model: Any = None  # the library's object

    def needs_library(self, settings: Settings) -> bool:
        others = {key: value for key, value in self.transformer_settings.items() if key not in _STYLE}
        is_plain = all(not value or value == _PLAIN.get(key) for key, value in others.items())
        return not is_plain or LAYER in (settings.layers or ())

    def attach(self, network: TorchNetwork, settings: Settings) -> TorchNetwork:
        """The network as `encode()` runs it, with the embedding as a layer."""
        if not hasattr(self.model, "preprocess"):
            raise InputError(f"Running this model as its encode() does needs {_LIBRARY}. Upgrade it.")
        # The copy holds the network's transformer, which may be untrained or on another device.
        model = copy.deepcopy(self.model, {id(self.model[0].auto_model): network.outermost})
        with seeded(settings.seed):
            for place in range(1, len(model)):
                step = untrained(model[place])[0] if settings.untrained else model[place]
                model[place] = move(step, network.device, network.dtype).eval()
        embedding, config = torch.nn.Identity(), network.root.config

        def encode(features: dict[str, Any], **_: Any) -> Any:
            given = {key: network.place(value) for key, value in features.items()}
            before, config.output_hidden_states = config.output_hidden_states, True
            try:
                found = model({**given, "output_hidden_states": True})
            finally:
                config.output_hidden_states = before
            if LAYER in found:
                embedding(found[LAYER][:, : model.truncate_dim])
            return SimpleNamespace(hidden_states=found.get("all_layer_embeddings"))

        return replace(
            network,
            entry=encode,
            aliases={**network.aliases, LAYER: embedding},
            fingerprint=lambda: network.fingerprint() + "".join(map(digest_of, list(model)[1:])),
        )


def from_object(model: Any) -> tuple[Any, Sentences]:
    """The transformer within a SentenceTransformer, and the rest of it."""
    first = model[0]
    if not hasattr(first, "auto_model"):
        raise InputError(
            f"This SentenceTransformer starts with a {type(first).__name__}, not a transformer, so it has no "
            "layers to read. Compare the array that its encode() returns."
        )
    style = TextStyle(
        max_length=model.max_seq_length,
        lower_case=getattr(first, "do_lower_case", False),
        prompt=model.prompts.get(model.default_prompt_name) or "",
    )
    return first.auto_model, Sentences(style, {key: getattr(first, key, None) for key in _PLAIN}, model)


def from_repository(repository: Repository) -> tuple[Repository, Sentences | None]:
    """Where the transformer is; and the rest, if sentence-transformers saved the model."""
    modules = repository.json("modules.json")
    with repository.loading("file modules.json"):
        if not modules or not modules[0]["type"].endswith("Transformer"):
            return repository, None
        home = repository
        if modules[0]["path"] and repository.is_folder and not repository.file("config.json"):
            home = replace(repository, name=f"{repository.name}/{modules[0]['path']}")
        settings = home.json("sentence_bert_config.json") or {}
        whole = repository.json("config_sentence_transformers.json") or {}
        if whole.get("model_type", "SentenceTransformer") != "SentenceTransformer":  # such as a cross-encoder
            return home, None
        style = TextStyle(
            max_length=int(settings.get("max_seq_length") or 0) or None,
            lower_case=bool(settings.get("do_lower_case")),
            prompt=(whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
        )
    return home, Sentences(style, settings)


def load(repository: Repository, device: torch.device | None, dtype: Any) -> Any:
    """The library's own object, on this device or spread over all."""
    library = require(
        "sentence_transformers", extra=None, purpose=f"Running {repository.name} as encode() does"
    )
    options = {"dtype": dtype, "device_map": "auto"} if device is None else {"dtype": dtype}
    with repository.loading("model"), seeded(repository.settings.seed):
        require_version(_LIBRARY)
        return library.SentenceTransformer(
            repository.name, device=device and str(device), model_kwargs=options, **repository.options
        )
