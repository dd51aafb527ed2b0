"""From a model and its inputs to `Features`. Nothing here imports torch until a model is to run."""

from repscope._extract.api import extract

__all__ = ["extract"]
