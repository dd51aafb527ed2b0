"""Files and folders as `Features`."""

from repscope.io._load import load

__all__ = ["load"]
