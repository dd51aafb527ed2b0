"""The contract that every metric passes, and synthetic data whose answer is known."""

from repscope.testing._contract import check_metric
from repscope.testing._generators import clustered_rows, layer_stacks, signal_pair, time_series

__all__ = ["check_metric", "clustered_rows", "layer_stacks", "signal_pair", "time_series"]
