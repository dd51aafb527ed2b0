"""What a sentence-transformers model adds to its transformer: how it reads text, and its own embedding."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from repscope._base import InputError
from repscope._extract.inputs.text import TextStyle
from repscope._extract.models.modules import digest_of
from repscope._extract.models.network import TorchNetwork, seeded
from repscope._extract.models.repository import Repository
from repscope._extract.models.untrained import untrained
from repscope._extract.settings import Settings

LAYER = "sentence_embedding"
# Older files have a flag for each mode, and the results are joined in this order.
_MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The settings under which a transformer's last hidden state for plain text is what gets pooled.
_PLAIN = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    "processing_kwargs": {},
}

_Passed = dict[str, Any]


@dataclass
class Sentences:
    style: TextStyle
    steps: Callable[[], list[Any]]  # builds the modules after the transformer
    transformer_settings: dict[str, Any]
    width: int | None  # to which the embedding is cut
    tokenizer: Any = None  # where an object brings its own

    def attach(self, network: TorchNetwork, tokenizer: Any, settings: Settings) -> TorchNetwork:
        """The network, with the published embedding as a layer if that is asked for."""
        if LAYER not in (settings.layers or ()):
            return network
        for key, plain in _PLAIN.items():
            if (self.transformer_settings.get(key) or plain) != plain:
                raise _unknown(f"the {key} {self.transformer_settings[key]!r}")
        with seeded(settings.seed):
            embedder = _Embedder(self.steps(), self.width, _prompt_length(tokenizer, self.style))
            if settings.untrained:
                embedder, _ = untrained(embedder)
        embedder.to(device=network.device, dtype=network.dtype).eval()
        return replace(
            network,
            embedder=embedder,
            aliases={**network.aliases, LAYER: embedder},
            fingerprint=lambda: network.fingerprint() + digest_of(embedder),
        )


def from_object(model: Any) -> tuple[Any, Sentences]:
    """The transformer within a SentenceTransformer, and the rest of it."""
    first, *steps = model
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
    settings = {key: getattr(first, key, None) for key in _PLAIN}
    copied, tokenizer = partial(copy.deepcopy, steps), getattr(first, "tokenizer", None)
    return first.auto_model, Sentences(style, copied, settings, model.truncate_dim, tokenizer)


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
        style = TextStyle(
            max_length=int(settings.get("max_seq_length") or 0) or None,
            lower_case=bool(settings.get("do_lower_case")),
            prompt=(whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
        )
    steps = partial(_steps, repository, modules[1:])
    return home, Sentences(style, steps, settings, whole.get("truncate_dim"))


def _prompt_length(tokenizer: Any, style: TextStyle) -> int:
    if not style.prompt:
        return 0
    tokens = tokenizer(style.apply(""))["input_ids"]
    return len(tokens) - 1 if tokens[-1] in tokenizer.all_special_ids else len(tokens)


def _unknown(what: str) -> InputError:
    return InputError(
        f"Layer {LAYER!r} cannot be read: the model has {what}, which only sentence-transformers can run. "
        "Compare the array that its encode() returns."
    )


class _Embedder(nn.Module):
    """Runs steps that pass a dict along, as the modules of sentence-transformers do."""

    def __init__(self, steps: list[Any], width: int | None, prompt_length: int) -> None:
        super().__init__()
        self.steps, self.width, self.prompt_length = nn.ModuleList(steps), width, prompt_length

    def forward(self, tokens: torch.Tensor, states: tuple[Any, ...], inputs: _Passed) -> torch.Tensor:
        device = inputs["input_ids"].device
        features = {**inputs, "token_embeddings": tokens.to(device), "all_layer_embeddings": states}
        features["attention_mask"] = inputs["attention_mask"].clone()  # some steps write to it
        if self.prompt_length:
            features["prompt_length"] = self.prompt_length
        for step in self.steps:
            features = step(features)
        if LAYER not in features:
            raise _unknown("no pooling")
        return features[LAYER][:, : self.width]


def _steps(repository: Repository, modules: list[dict[str, Any]]) -> list[Any]:
    with repository.loading(LAYER):
        return [_step(repository, module["type"], module["path"]) for module in modules]


def _step(repository: Repository, full_name: str, folder: str) -> Any:
    """The step that the files describe. Names in them choose among known classes, and import nothing."""
    kind = full_name.rpartition(".")[2] if full_name.startswith("sentence_transformers.") else None
    config = repository.json(f"{folder}/config.json") or {}
    names = {config.get(key) or LAYER for key in ("module_input_name", "module_output_name")}
    if names != {LAYER} or config.get("use_residual"):
        raise _unknown(f"a {full_name} with the settings {config}")
    if kind == "Pooling":
        return _Pooling(config)
    if kind == "Normalize":
        return _OnEmbedding(unit=nn.functional.normalize)
    if kind == "Dropout":
        return _OnEmbedding()
    if kind == "LayerNorm":
        step = _OnEmbedding(norm=nn.LayerNorm(config["dimension"]))
    elif kind == "Dense":
        activation = config.get("activation_function", "torch.nn.Tanh")
        name = activation.rpartition(".")[2]
        if not activation.startswith("torch.nn.") or name not in ("Identity", *nn.modules.activation.__all__):
            raise _unknown(f"the activation {activation}")
        linear = nn.Linear(config["in_features"], config["out_features"], bias=config.get("bias", True))
        step = _OnEmbedding(linear=linear, activation_function=getattr(nn, name)())
    else:
        raise _unknown(f"a {full_name}")
    if path := repository.file(f"{folder}/model.safetensors"):
        step.load_state_dict(load_file(path))
    elif path := repository.file(f"{folder}/pytorch_model.bin"):
        step.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    else:
        raise InputError(f"{repository.name} lacks the weights of {folder}, which {LAYER!r} needs.")
    return step


class _OnEmbedding(nn.Module):
    """Functions of the pooled vector, under the names that their saved weights have."""

    def __init__(self, **functions: Any) -> None:
        super().__init__()
        self.order = list(functions)
        for name, function in functions.items():
            setattr(self, name, function)

    def forward(self, features: _Passed) -> _Passed:
        vectors = features[LAYER]
        for name in self.order:
            vectors = getattr(self, name)(vectors)
        return {**features, LAYER: vectors}


class _Pooling(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        modes = config.get("pooling_mode") or [mode for flag, mode in _MODES.items() if config.get(flag)]
        self.modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        self.include_prompt = config.get("include_prompt", True)
        if not set(self.modes) <= set(_MODES.values()):
            raise _unknown(f"the pooling {self.modes}")

    def forward(self, features: _Passed) -> _Passed:
        tokens, real = features["token_embeddings"], features["attention_mask"].bool()
        if not self.include_prompt:
            real[:, : features.get("prompt_length", 0)] = False
        wide = tokens.to(torch.promote_types(tokens.dtype, torch.float32))
        pooled = torch.cat([_pool(wide, real, mode) for mode in self.modes], dim=1)
        return {**features, LAYER: pooled.to(tokens.dtype)}


def _pool(tokens: torch.Tensor, real: torch.Tensor, mode: str) -> torch.Tensor:
    rows = torch.arange(len(tokens))
    if mode == "cls":
        return tokens[rows, real.int().argmax(dim=1)]
    if mode == "lasttoken":
        return tokens[rows, real.cumsum(dim=1).argmax(dim=1)]
    if mode == "max":
        return tokens.masked_fill(~real[..., None], -torch.inf).amax(dim=1)
    weights = real.to(tokens.dtype)
    if mode == "weightedmean":
        weights = weights * torch.arange(1, real.shape[1] + 1, device=real.device)
    sums = (tokens.masked_fill(~real[..., None], 0) * weights[..., None]).sum(dim=1)
    total = weights.sum(dim=1, keepdim=True)
    return sums / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)
