"""The first position of a causal model, where it parks attention. In GPT-2 it outweighs all the others.

Its weight in a mean is one over the number of tokens, so a mean that holds it measures length.
"""

import torch

from repscope._extract.inputs import Feed, Feeder, Output, padded
from repscope._extract.layers import probes
from repscope._extract.layers.pooling import Reading
from repscope._extract.models import Key, TorchNetwork, parts_of, run_watched

_HUGE = 4.0  # times the median norm of the other tokens; GPT-2 has over 30, and an encoder under 2
_ROUNDING = 1e-5
_TWO_TEXTS = ([4, 5, 6, 7], [4, 7, 5, 5])  # tokens that any vocabulary has


def is_causal(network: TorchNetwork) -> bool:
    """Whether the first position comes out the same whatever follows it."""
    firsts = []
    for text in _TWO_TEXTS:
        tokens = torch.tensor([text])
        states = probes.states(network, Feed([0], {"input_ids": tokens}))
        if not states or states[-1].ndim != 3:
            return False
        firsts.append(states[-1][0, 0].float())
    return bool((firsts[0] - firsts[1]).norm() <= _ROUNDING * firsts[0].norm())


def is_first_huge(readings: list[Reading], network: TorchNetwork, feeder: Feeder) -> bool:
    """Whether some layer's first token outweighs the others, in the longest item and in the shortest."""
    feeds = (feeder.feed([row]) for row in feeder.ends)
    ratios = [found for feed in feeds if (found := _ratios(readings, network, feed))]
    return bool(ratios) and all(max(found) >= _HUGE for found in ratios)


def _ratios(readings: list[Reading], network: TorchNetwork, feed: Feed) -> list[float]:
    """Of every hidden state, so that the choice of layers has no say; or else of a module's own layers."""
    own = {} if network.hidden_states else {one.key: one for one in readings if one.has_tokens}
    parts, ratios = parts_of(network), []

    def see(key: Key, output: Output) -> None:
        tensor = padded(output)[0].float()
        if key in own:
            tokens = tensor.movedim(own[key].positions[0], 0).flatten(1)
        elif isinstance(key[0], int) and tensor.ndim == 3:
            tokens = tensor[0]
        else:
            return
        norms = tokens[: None if feed.mask is None else int(feed.mask.sum())].norm(dim=1)
        if len(norms) > 1 and norms[1:].median() > 0:
            ratios.append(float(norms[0] / norms[1:].median()))

    run_watched(network, feed, {str(name): parts[str(name)] for name, _ in own}, see)
    return ratios
