"""The task head of a transformers model, which is loaded and run only when a layer of it is asked for."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import torch

from repscope._extract.models.hooks import CALL, is_hidden_state, parts_of
from repscope._extract.models.network import TorchNetwork

Choices = Sequence[str | int] | None


def class_with_head(config: Any, layers: Choices) -> Any:
    """The class that the checkpoint was saved from, if `layers` asks for its head; otherwise None."""
    import transformers

    if config.model_type == "timm_wrapper":  # without its head, it has an identity under the same name
        classifier = getattr(config, "pretrained_cfg", {}).get("classifier")
        asked = f"timm_model.{classifier}" in (layers or ())
        return transformers.TimmWrapperForImageClassification if asked else None
    kind = saved_class(config)
    if kind is None or not _module_choices(layers):
        return None
    try:
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            skeleton = kind(copy.deepcopy(config))
    except Exception:  # a head that cannot be built, for whatever reason, must not stop the other layers
        return None
    return kind if asks_for_head(skeleton, layers) else None


def saved_class(config: Any) -> Any:
    return transformers_class((config.architectures or [""])[0], config)


def transformers_class(name: str, config: Any) -> Any:
    """The model of this name in transformers, if there is one that takes this configuration."""
    import transformers

    kind = getattr(transformers, name, None)
    return kind if getattr(kind, "config_class", None) is type(config) else None


def asks_for_head(model: Any, layers: Choices) -> bool:
    """Whether some choice means a part of the head, and nothing in the model beneath it."""
    base = dict(model.base_model.named_modules())
    beneath = set(base.values())
    head = [name for name, module in model.named_modules() if name and module not in beneath]
    return any(_matches(choice, head) and not _matches(choice, base) for choice in _module_choices(layers))


def asks_for(modules: Iterable[Any], network: TorchNetwork, layers: Choices) -> bool:
    """Whether some choice means one of these modules, under any of its names."""
    wanted = set(modules)
    names = [name for name, part in parts_of(network).items() if part in wanted]
    return any(_matches(choice, names) for choice in _module_choices(layers))


def with_base_names(network: TorchNetwork) -> TorchNetwork:
    """The names that work without a task head also work with one."""
    return replace(network, aliases={**dict(network.root.base_model.named_modules()), **network.aliases})


def is_classifier(model: Any) -> bool:
    return type(model).__name__.endswith(("ForSequenceClassification", "ForQuestionAnswering"))


def _module_choices(layers: Choices) -> list[str]:
    names = [choice for choice in layers or () if isinstance(choice, str)]
    return [choice.partition(CALL)[0] for choice in names if not is_hidden_state(choice)]


def _matches(pattern: str, names: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names)
