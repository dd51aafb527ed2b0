"""Holding BLAS at one thread, so that it neither oversubscribes the cores nor varies its sums.

Apple's Accelerate is not held: threadpoolctl does not see it.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any


@cache
def _libraries() -> tuple[Any, Any]:
    """The loaded libraries whose limit is for the whole process, and those whose limit is per thread."""
    import threadpoolctl

    _load_blas_of_scipy()
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    per_thread = {info["filepath"]: _is_per_thread(info, threadpoolctl.__version__) for info in blas.info()}
    shared, local = (
        blas.select(filepath=[path for path in per_thread if per_thread[path] == kind])
        for kind in (False, True)
    )
    return shared, local


def _load_blas_of_scipy() -> None:
    """SciPy carries a BLAS of its own, which can be held only once it is loaded.

    Work may import `scipy.linalg` at any time, but importing it here would take longer than a small
    comparison does. Opening one of its extensions as a plain library loads the same BLAS.
    """
    import scipy

    folders = [os.path.join(folder, "linalg") for folder in scipy.__path__]
    extension = PathFinder.find_spec("cython_blas", folders)
    if extension is not None and extension.origin is not None:
        with suppress(OSError):
            ctypes.CDLL(extension.origin)
            return
    import_module("scipy.linalg")


def _is_per_thread(info: dict[str, Any], threadpoolctl_version: str) -> bool:
    if info["internal_api"] == "mkl":  # before 3.7, threadpoolctl set MKL's limit for the whole process
        major, minor = threadpoolctl_version.split(".")[:2]
        return (int(major), int(minor)) >= (3, 7)
    return info["internal_api"] == "openblas" and info.get("threading_layer") == "openmp"


class _Shared:
    """The process-wide limit, set by the first caller and lifted by the last, which may be another thread."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = _libraries()[0].limit(limits=1)
                # threadpoolctl lets only the thread that set a limit change it, until a `with` block ends.
                with _libraries()[0].limit(limits=1):
                    pass
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                with self.limit:  # leaving it restores what was there before
                    pass


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_shared, "lock", threading.Lock()))


@contextmanager
def serial_blas() -> Iterator[None]:
    local = _libraries()[1]
    with _shared, local.limit(limits=1) if len(local) else nullcontext():
        yield
