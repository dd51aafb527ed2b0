"""The contract that every metric passes, and synthetic data whose answer is known."""

from repscope.testing._generators import clustered_rows, layer_stacks, signal_pair, time_series

__all__ = ["clustered_rows", "layer_stacks", "signal_pair", "time_series"]
