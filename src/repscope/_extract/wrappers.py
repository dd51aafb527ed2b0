"""Telling what kind of model an object is, without importing the package that made it."""

from typing import Any

# Classes that only hand their inputs on, and the attribute that holds the model.
_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "PeftModel": "base_model",
    "PeftMixedModel": "base_model",
    "BaseTuner": "model",
}


def is_a(value: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(value).__mro__)


def is_transformer(model: Any) -> bool:
    return is_a(model, "PreTrainedModel")


def learns_prompt(model: Any) -> bool:
    """Whether this is a peft model that adds virtual tokens, and leaves the modules as they are."""
    return is_a(model, "PeftModel") and model.active_peft_config.is_prompt_learning


def unwrapping(model: Any) -> list[Any]:
    """The model, and each that is wrapped in it in turn."""
    for name, attribute in _WRAPPERS.items():
        if is_a(model, name) and hasattr(model, attribute):
            return [model, *unwrapping(getattr(model, attribute))]
    return [model]


def innermost(model: Any) -> Any:
    return unwrapping(model)[-1]
