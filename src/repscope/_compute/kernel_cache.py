"""The disk cache of compiled kernels. It only saves time, so nothing that happens to it stops the work."""

import os
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


class KernelCache(FunctionCache):
    """numba's cache, with a folder for each kind of processor and files of their own for each variant.

    numba numbers a function's variants in one index, and writes the index before the code. Two jobs that
    compile different variants can take the same number, and a failed write leaves the number on older
    code. Later runs then load the wrong machine code. Here a file's name says all that is in it.
    """

    def __init__(self, function: Any, stamp: str) -> None:
        super().__init__(function)
        self._stamp = stamp

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            self._use_files_of(signature, context.codegen())
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk, a quota, or another user's folder
            os.makedirs(self._use_files_of(signature, compiled.codegen), exist_ok=True)
            self.flush()  # saving reads the index first, and it may be damaged
            super().save_overload(signature, compiled)

    def _use_files_of(self, signature: Any, codegen: Any) -> str:
        """Turn to the files of this variant, and return their folder."""
        folder = os.path.join(self.cache_path, f"cpu-{_digest(codegen.magic_tuple())}")
        variant = _digest(str(signature), self._stamp, numba.__version__)
        self._cache_file = IndexDataCacheFile(folder, f"{self._impl.filename_base}.{variant}", self._stamp)
        return folder


def _digest(*parts: Any) -> str:
    return blake2b(repr(parts).encode(), digest_size=6).hexdigest()
