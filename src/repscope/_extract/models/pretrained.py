"""A transformer from a name, a folder or an object, with whatever is wrapped around it; and its processor."""

import os
from dataclasses import replace
from typing import Any

import torch
import transformers

from repscope._base import InputError
from repscope._base.optional import require
from repscope._extract.models import adapters, heads, sentences
from repscope._extract.models.modules import from_module
from repscope._extract.models.network import TorchNetwork, as_device, move, seeded, shared_name
from repscope._extract.models.repository import Repository
from repscope._extract.settings import Settings
from repscope._extract.wrappers import innermost, is_a, unwrapping

Opened = tuple[TorchNetwork, Repository, sentences.Sentences | None]
_PROCESSOR_FILES = ("tokenizer_config.json", "preprocessor_config.json", "processor_config.json")


def open_transformer(model: Any, settings: Settings, is_text: bool) -> Opened:
    """The transformer, the repository of its processor, and what sentence-transformers adds to it."""
    if not isinstance(model, str | os.PathLike):
        return _from_object(model, settings)
    named = Repository.locate(model, settings.revision, settings)
    home, rest = sentences.from_repository(named)
    if rest is None or not is_text or not rest.needs_library(settings):
        return *_from_name(home, named.name, settings), rest
    loaded = sentences.load(named, *_placement(settings))
    network, _, rest = _from_object(loaded, replace(settings, revision=None, device=None, dtype=None))
    origin = {"model": shared_name(named.name), **named.origin("modules.json")}
    return replace(network, provenance=origin, fingerprint=home.stamp, named=True), home, rest


def _from_object(model: Any, settings: Settings) -> Opened:
    rest = None
    if is_a(innermost(model), "SentenceTransformer"):
        model, rest = sentences.from_object(innermost(model))
    # Of all wrappers, only an adapter changes the result.
    *wrappers, inner = unwrapping(model)
    model = next((one for one in wrappers if is_a(one, "PeftModel", "PeftMixedModel")), inner)
    network = adapters.unwrap(from_module(model, settings, renew=adapters.untrained_with_adapter))
    return heads.with_base_names(network), Repository(inner.name_or_path, None, settings), rest


def _placement(settings: Settings) -> tuple[torch.device | None, Any]:
    """The device, or None for all of them; and the type, or "auto" for the checkpoint's."""
    usual = "cuda" if torch.cuda.is_available() else "cpu"
    spread = settings.device == "auto"
    if spread:
        require("accelerate")
    device = as_device(usual if spread else settings.device or usual)
    # Most CPUs are slow in half precision, and float32 would double what an accelerator must hold.
    name = settings.dtype or ("float32" if device.type == "cpu" else "auto")
    return None if spread else device, name if name == "auto" else getattr(torch, name)


def _from_name(repository: Repository, name: str, settings: Settings) -> tuple[TorchNetwork, Repository]:
    """The model, and the repository that holds its processor. `name` may be that of a folder around it."""
    device, dtype = _placement(settings)
    adapter = adapters.SavedAdapter.find(repository)
    base = repository if adapter is None else adapter.base
    if not base.file("config.json") and base.is_folder:
        raise InputError(f"The folder {base.name} has no config.json. Give one that save_pretrained() wrote.")

    with base.loading("model"), seeded(settings.seed):
        config = transformers.AutoConfig.from_pretrained(base.name, **base.options)
        if adapter is None:
            kind = heads.class_with_head(config, settings.layers) or _model_class(config)
        else:
            kind = adapter.model_class(config) or _model_class(config)
        loaded, missing = _build(kind, config, base, dtype)
        if kind is transformers.AutoModel and adapter is None and len(missing) > len(loaded.state_dict()) / 2:
            # Without its head, the class looks for the weights under other names.
            loaded, missing = _build(heads.saved_class(config) or kind, config, base, dtype)
        if adapter is not None:
            loaded, missing = adapter.attach(loaded, missing, settings.untrained)
        if device is None and settings.untrained:
            _spread(loaded)
    if device is not None:
        move(loaded, device)

    provenance = {"model": shared_name(name), **base.origin("config.json")}
    home = repository
    if adapter is not None:
        provenance["base_model"] = shared_name(base.name)
        provenance["base_commit"] = provenance["commit"]
        provenance |= repository.origin(adapters.ADAPTER_CONFIG)
        if not any(repository.file(name) for name in _PROCESSOR_FILES):
            home = base
    stamp = repository.stamp() + base.stamp()
    network = TorchNetwork(loaded, loaded, loaded, lambda: stamp, provenance, unloaded=missing, named=True)
    return _with_head(adapters.unwrap(network)), home


def _build(kind: Any, config: Any, repository: Repository, dtype: Any) -> tuple[Any, list[str]]:
    """The model, and the weights that its checkpoint lacks."""
    settings = repository.settings
    if not settings.untrained:
        options = {**repository.options, "device_map": "auto" if settings.device == "auto" else None}
        options |= {"config": config, "dtype": dtype}  # the configuration has an adapter's number of labels
        loaded, report = kind.from_pretrained(repository.name, output_loading_info=True, **options)
        return loaded, sorted(report["missing_keys"])
    saved = config.dtype
    # Drawn in float32, since one seed gives other weights in another type.
    if hasattr(kind, "from_config"):
        fresh = kind.from_config(config, dtype=torch.float32, trust_remote_code=settings.trust_remote_code)
    else:
        fresh = kind._from_config(config, dtype=torch.float32)
    return move(fresh, None, saved if dtype == "auto" else dtype), []


def _with_head(network: TorchNetwork) -> TorchNetwork:
    """A model with a task head takes the same inputs and names as one without."""
    model = network.root
    if model.base_model is model:
        return network
    config = model.config
    if heads.is_classifier(model) and getattr(config, "pad_token_id", 0) is None:
        config.pad_token_id = 0  # without one it refuses a batch; only its own choice of a token uses it
    prefix = f"{model.base_model_prefix}."
    unloaded = [*network.unloaded, *(name.removeprefix(prefix) for name in network.unloaded)]
    return replace(heads.with_base_names(network), unloaded=list(dict.fromkeys(unloaded)))


def load_processor(repository: Repository, modality: str, is_clip: bool) -> Any:
    """The tokenizer, image processor or feature extractor that was saved with a model."""
    what = {"text": "tokenizer", "audio": "feature extractor"}.get(modality, "image processor")
    name, options = repository.name, repository.options
    if not name:
        raise InputError(f"The model was not loaded from a name or folder. Pass its {what} as processor=.")
    with repository.loading(what):
        if modality == "audio":
            return transformers.AutoFeatureExtractor.from_pretrained(name, **options)
        if modality == "video" and is_clip and repository.file("video_preprocessor_config.json"):
            return transformers.AutoVideoProcessor.from_pretrained(name, **options)
        if modality != "text":
            # Always Pillow: torchvision resizes a little differently, and is not always installed.
            has_backends = hasattr(transformers, "ViTImageProcessorPil")
            pillow = {"backend": "pil"} if has_backends else {"use_fast": False}
            return transformers.AutoImageProcessor.from_pretrained(name, **pillow, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    # Where the files are absent, transformers builds an empty tokenizer, to which all texts look alike.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer files. Save them there with tokenizer.save_pretrained().")
    return tokenizer


def _model_class(config: Any) -> Any:
    """The model without a task head, where transformers has one for this configuration."""
    if type(config) in transformers.MODEL_MAPPING or "AutoModel" in getattr(config, "auto_map", {}):
        return transformers.AutoModel
    for auto in getattr(config, "auto_map", {}):
        if auto.startswith("AutoModel"):
            return getattr(transformers, auto)
    return getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)


def _spread(model: Any) -> None:
    from accelerate import dispatch_model, infer_auto_device_map

    places = infer_auto_device_map(model, no_split_module_classes=list(model._no_split_modules or ()))
    dispatch_model(model, places)
