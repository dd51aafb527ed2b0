"""Importing the packages that only some work needs."""

from importlib import import_module
from typing import Any

from repscope._base import InputError


def require(*modules: str, extra: str | None = "models", purpose: str = "Extraction") -> Any:
    """Import these modules and return the first; or refuse, with the way to install the one that fails.

    `extra` is the extra of repscope that brings them, or None for a package that is in none.
    """
    imported = []
    for module in modules:
        try:
            imported.append(import_module(module))
        # A package whose shared library is absent raises OSError, and one built for another NumPy ValueError.
        except (ImportError, OSError, ValueError) as error:
            package = module.partition(".")[0]
            if extra is None:
                fix = f"Run: pip install --upgrade {package}"
            else:
                fix = f'In the repscope folder, run: pip install ".[{extra}]"'
            raise InputError(
                f"{purpose} needs the package {package}, which cannot be imported ({error}). {fix}"
            ) from error
    return imported[0]
