"""The reference of the public names, and the check that each has a docstring."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from typing import Any, get_args

from manual import ManualError
from repscope import metrics

# The public modules that `repscope.__all__` does not list, with their names if they have no `__all__`.
OTHER_MODULES = {"repscope.torch": None, "repscope.study.headline": ["headline"]}


def public_names() -> dict[str, dict[str, Any]]:
    """By module, each public function and class. Asking for a lazy name loads it."""
    modules: dict[str, list[str] | None] = {"repscope": None}
    modules |= {each.__name__: None for each in _members("repscope").values() if inspect.ismodule(each)}
    modules |= OTHER_MODULES
    return {
        module: {name: each for name, each in _members(module, names).items() if callable(each)}
        for module, names in modules.items()
    }


def _members(module: str, names: list[str] | None = None) -> dict[str, Any]:
    loaded = import_module(module)
    listed = names or loaded.__all__
    if missing := [name for name in listed if not hasattr(loaded, name)]:
        raise ManualError(f"{module} lists {', '.join(missing)} as public, but has no such name.")
    return {name: getattr(loaded, name) for name in listed}


def returned_classes(function: Any) -> list[type]:
    """The project's classes in the annotation of what this function returns."""
    if not inspect.isfunction(function):
        return []
    found = _classes_in(inspect.signature(function).return_annotation, function)
    return list(dict.fromkeys(kind for kind in found if kind.__module__.startswith("repscope.")))


def _classes_in(annotation: Any, function: Any) -> Iterator[type]:
    if isinstance(annotation, str):  # a class that is defined further down the function's file
        annotation = inspect.unwrap(function).__globals__.get(annotation)
    if inspect.isclass(annotation):
        yield annotation
    for part in get_args(annotation):
        yield from _classes_in(part, function)


def has_docstring(value: Any) -> bool:
    """Dataclasses and named tuples give themselves their signature as a docstring, which does not count."""
    text = (value.__doc__ or "").strip()
    return bool(text) and not text.startswith(f"{value.__name__}(")


def api_pages() -> dict[str, str]:
    """The text of each page of the reference, by its path."""
    modules = public_names()
    everything = {f"{module}.{name}": each for module in modules for name, each in modules[module].items()}
    returned = {kind for value in everything.values() for kind in returned_classes(value)}
    results = sorted(returned - set(everything.values()), key=lambda kind: kind.__name__)
    everything |= {_home(kind): kind for kind in results}
    if bare := [name for name, value in everything.items() if not has_docstring(value)]:
        raise ManualError(f"Write a docstring for {', '.join(bare)}.")

    pages = {f"reference/{module}.rst": _module_page(module, names) for module, names in modules.items()}
    pages["reference/results.rst"] = "".join(
        [
            _heading("Result classes", "="),
            "Functions return these classes, and you never need to import them. The other result classes\n"
            "are on the pages of their modules.\n\n",
            *(_entry(_home(kind), kind) for kind in results),
        ]
    )
    return pages


def _home(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _module_page(module: str, names: dict[str, Any]) -> str:
    parts = [_heading(module, "="), f".. automodule:: {module}\n\n"]
    for title, are_classes in (("Functions", False), ("Classes", True)):
        chosen = [name for name in sorted(names) if inspect.isclass(names[name]) == are_classes]
        if chosen:
            parts.append(_heading(title, "-"))
            parts.extend(_entry(f"{module}.{name}", names[name]) for name in chosen)
    return "".join(parts)


def _heading(title: str, line: str) -> str:
    return f"{title}\n{line * len(title)}\n\n"


def _entry(name: str, value: Any) -> str:
    if inspect.isclass(value):
        lines = [f".. autoclass:: {name}"]
        if methods := _methods(value):
            lines += [f"   :members: {', '.join(methods)}", "   :undoc-members:"]
    else:
        lines = [f".. autofunction:: {name}"]
        lines += [f"\n   :Result: :class:`~{_home(kind)}`" for kind in returned_classes(value)]
    return "\n".join(lines) + "\n\n"


def _methods(kind: type) -> list[str]:
    """The public methods and properties, with those of the project's own base classes."""
    if kind in {type(metrics.get(name)) for name in metrics.names()}:
        return []  # a finished metric has the methods of its base class, which are for those who write one
    owners = [owner for owner in kind.__mro__ if owner.__module__.startswith("repscope.")]
    members = [member for owner in owners for member in vars(owner).items()]
    return sorted({name for name, value in members if not name.startswith("_") and _is_method(value)})


def _is_method(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, property)
