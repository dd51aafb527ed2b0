"""The shapes of tile that this processor holds in its registers."""

from functools import cache

WIDTHS = (4, 8, 16)  # streamed layers in one strip
MAX_ROWS = 13  # gathered layers in one tile


@cache
def rows_that_fit(width: int) -> int:
    """The most rows of `width` floats that stay in registers. A tile that spills is three times slower."""
    import numba
    from llvmlite import binding

    features = numba.config.CPU_FEATURES
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM does not know this processor
            features = ""
    if "+avx512f" in features:
        lanes, registers = 16, 32
    elif "+avx" in features:
        lanes, registers = 8, 16
    else:
        lanes, registers = 4, 32 if binding.get_process_triple().startswith(("aarch64", "arm64")) else 16
    vectors = -(-width // lanes)
    return max(1, min(MAX_ROWS, (registers - vectors - 2) // vectors))
