"""The one way in which kernels are compiled, and the size of work that does without them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

SMALL_ENTRIES = 50_000  # a matrix of 223 rows squared


def is_small(entries: int) -> bool:
    """Whether to leave an array of this size to NumPy. Starting numba takes a second, even with a cache.

    Only size may decide this, and never what is compiled already: the two ways can round differently.
    """
    return entries <= SMALL_ENTRIES


class _Kernel:
    """Stands for numba's dispatcher, which is made on first use, so that small work never imports numba."""

    def __init__(self, function: Callable[..., Any], cached: bool, **options: Any) -> None:
        self._function, self._cached, self._options = function, cached, options
        self._stamp = _stamp(function)  # now: a file may be edited before the kernel is compiled
        self._made: dict[None, Any] = {}
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """How numba sees this kernel when another calls it."""
        return self.dispatcher._numba_type_

    @property
    def dispatcher(self) -> Any:
        # Threads that arrive together all get the first one stored. A lock could be left held by a fork.
        return self._made[None] if self._made else self._made.setdefault(None, self._make())

    def _make(self) -> Any:
        import numba
        import scipy.linalg  # noqa: F401  (numba would begin at a submodule, which can deadlock with a thread)

        from repscope._compute.kernel_cache import KernelCache

        # Never parallel=True: numba's own threads kill the process after a fork or under user threads.
        compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **self._options)(self._function)
        if self._cached and self._stamp is not None:
            with suppress(RuntimeError):  # no cache folder is writable: compile in each process instead
                compiled._cache = KernelCache(self._function, self._stamp)  # where numba's own would be
        return compiled


def _stamp(function: Callable[..., Any]) -> str | None:
    """A digest of the kernel's own file and of those that it may call into. None inside an archive."""
    try:
        own = Path(function.__code__.co_filename).read_bytes()
    except OSError:
        return None
    return blake2b(own + _shared_digest()).hexdigest()


@cache
def _shared_digest() -> bytes:
    return blake2b(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, keeping the order of its arithmetic."""
    return cast(Function, _Kernel(function, cached=True, nogil=True))


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be regrouped into vectors. The grouping is fixed at compilation."""
    return cast(Function, _Kernel(function, cached=True, nogil=True, fastmath={"reassoc", "contract"}))


def unfused_summing_kernel(function: Function) -> Function:
    """Like `summing_kernel`, but each product is rounded before it is used, as in NumPy."""
    return cast(Function, _Kernel(function, cached=True, nogil=True, fastmath={"reassoc"}))


def inline(function: Function) -> Function:
    """A piece of a kernel that is too small to pay for a call."""
    return cast(Function, _Kernel(function, cached=False, forceinline=True))


def readonly(array: np.ndarray) -> np.ndarray:
    """A view that nothing can write through. Kernels given only such views compile once, not twice."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
