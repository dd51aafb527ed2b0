"""A name, folder or module as a network that can run. Nothing imported here needs transformers."""

from repscope._extract.models.hooks import (
    CALL,
    Key,
    first_tensor,
    is_hidden_state,
    parts_of,
    run_watched,
    watching,
)
from repscope._extract.models.network import OUTPUT, TorchNetwork
