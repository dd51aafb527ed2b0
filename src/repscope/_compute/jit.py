"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

from repscope._compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # Never parallel=True: numba's own threads kill the process after a fork or under user threads.
    options |= {"nogil": True, "error_model": "numpy"}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no cache folder is writable: compile in each process instead
        compiled._cache = KernelCache(function)  # where cache=True would put numba's own
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, keeping the order of its arithmetic."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be regrouped into vectors. The grouping is fixed at compilation."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inline(function: Function) -> Function:
    """A piece of a kernel that is too small to pay for a call."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


def readonly(array: np.ndarray) -> np.ndarray:
    """A view that nothing can write through. Kernels given only such views compile once, not twice."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
