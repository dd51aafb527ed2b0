"""An invertible network, and its training by likelihood under the prior of CITRIS (Lippe et al. 2022).

This file imports torch, so it is itself imported only for a nonlinear fit. Tensors here have one column per
step: torch is much slower along a last axis of only a few factors.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import ortho_group
from torch import Tensor, nn
from torch.nn.functional import silu

from repscope._base import InputError
from repscope._base.progress import Advance

LAYERS = 12
LEAST_WIDTH = 32  # hidden units of each layer, and of the prior
WIDTH_PER_FACTOR = 8
# A batch is a few runs of consecutive transitions, so that most steps serve as both present and past.
RUNS, RUN_LENGTH = 32, 8
LEARNING_RATE = 0.01
BETAS = (0.9, 0.99)
WARM_UP = 0.05  # the share of the updates over which the learning rate rises; it then falls to 0
MOST_GRADIENT = 1.0
CHUNK = 4096  # steps that pass through a trained network at once


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))


def _parameter(values: np.ndarray) -> nn.Parameter:
    """All starting values come from NumPy, so torch's own generator is never touched."""
    return nn.Parameter(_tensor(values))


def _width(k: int) -> int:
    return max(LEAST_WIDTH, WIDTH_PER_FACTOR * k)


class Flow(nn.Module):
    """Layers that scale and shift each coordinate by a function of those before it, and then mix them all.

    It begins as the rotation `start`. The layers' weights are stacked, which makes an update cheaper.
    """

    def __init__(self, start: np.ndarray, generator: np.random.Generator) -> None:
        super().__init__()
        k, width = len(start), _width(len(start))
        turns = [np.atleast_2d(ortho_group.rvs(k, random_state=generator)) for _ in range(LAYERS)]
        last = start.T @ np.linalg.multi_dot(turns[::-1]).T
        self.mixers = _parameter(np.stack([*turns, last]))
        # A hidden unit reads the first few coordinates and moves only the others: the Jacobian is triangular.
        inputs = 1 + np.arange(width)[:, None] % max(k - 1, 1)
        reads = np.arange(k) < inputs
        self.register_buffer("reads", _tensor(reads))
        self.register_buffer("moves", _tensor(np.tile(~reads.T, (2, 1))))
        self.inner = _parameter(generator.normal(size=(LAYERS, width, k)) / np.sqrt(inputs))
        self.inner_bias = _parameter(generator.normal(size=(LAYERS, width, 1)))
        self.outer = _parameter(np.zeros((LAYERS, 2 * k, width)))
        self.outer_bias = _parameter(np.zeros((LAYERS, 2 * k, 1)))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The factors of each step, and the log of the Jacobian's determinant there."""
        first, *mixers = self.mixers
        stacks = self.inner * self.reads, self.inner_bias, self.outer * self.moves, self.outer_bias, mixers
        h, log_scales = first @ x, []
        for inner, inner_bias, outer, outer_bias, mixer in zip(*stacks, strict=True):
            hidden = silu(torch.addmm(inner_bias, inner, h))
            shift, unbounded = torch.addmm(outer_bias, outer, hidden).chunk(2)
            log_scales.append(unbounded.tanh())
            h = mixer @ torch.addcmul(shift, h, log_scales[-1].exp())
        return h, torch.cat(log_scales).sum(dim=0) + torch.linalg.slogdet(self.mixers).logabsdet.sum()


class Prior(nn.Module):
    """A Gaussian for each factor. Its mean follows from the previous step and the factor's own target.

    Its spread follows from that target alone. A spread that saw the past could stand in for the targets.
    """

    def __init__(self, k: int, generator: np.random.Generator) -> None:
        super().__init__()
        self.inner = _parameter(generator.normal(size=(_width(k), k)) / np.sqrt(k))
        self.inner_bias = _parameter(generator.normal(size=(_width(k), 1)))
        # Of each output, the first half is for steps with an intervention and the second for those without.
        self.outer = _parameter(np.zeros((2 * k, _width(k))))
        self.direct = _parameter(np.zeros((2 * k, k)))
        self.outer_bias = _parameter(np.zeros((2 * k, 1)))
        self.log_scales = _parameter(np.zeros((2 * k, 1)))

    def forward(self, past: Tensor, present: Tensor, hit: Tensor) -> tuple[Tensor, Tensor]:
        """Each factor's error in units of its spread, and its log density up to a constant."""
        hidden = silu(torch.addmm(self.inner_bias, self.inner, past))
        means = self.outer_bias + self.direct @ past + self.outer @ hidden / len(hidden)
        mean, log_scale = torch.where(hit, *means.chunk(2)), torch.where(hit, *self.log_scales.chunk(2))
        errors = (present - mean) / log_scale.exp()
        return errors, -errors.square() / 2 - log_scale


@contextmanager
def _own_settings() -> Iterator[None]:
    """Gradients on, no autocast, and one thread so that the bits repeat. All are then put back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)


@_own_settings()
def train(
    white: np.ndarray,
    steps: np.ndarray,
    hits: np.ndarray,
    *,
    start: np.ndarray,
    updates: int,
    generator: np.random.Generator,
    advance: Advance,
) -> tuple[Flow, Prior]:
    """Maximise the likelihood of `white[steps]` given `white[steps - 1]`. Both come back fixed, in float64.

    `hits` says which factors were intervened on in each of `steps`.
    """
    flow, prior = Flow(start, generator), Prior(len(start), generator)
    parameters = [*flow.parameters(), *prior.parameters()]
    optimiser = torch.optim.Adam(parameters, lr=LEARNING_RATE, betas=BETAS, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: min((done + 1) / (WARM_UP * updates + 1), 1 - done / updates)
    )
    for _ in range(updates):
        runs = generator.integers(len(steps), size=(RUNS, 1)) + np.arange(RUN_LENGTH)
        batch = runs.ravel() % len(steps)
        rows, places = np.unique([steps[batch] - 1, steps[batch]], return_inverse=True)
        past, present = torch.from_numpy(places.reshape(2, -1))
        factors, log_det = flow(_tensor(white[rows].T))
        hit = torch.from_numpy(hits[batch].T.copy())
        _, density = prior(factors.index_select(1, past), factors.index_select(1, present), hit)
        loss = -(density.sum(dim=0) + log_det.index_select(0, present)).mean()
        optimiser.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(parameters, MOST_GRADIENT, foreach=True).isfinite():
            raise InputError(
                "Training diverged. Check x for outliers and for parts without noise, or try another rng."
            )
        optimiser.step()
        schedule.step()
        advance(1)
    optimiser.zero_grad()
    return flow.double().requires_grad_(False), prior.double().requires_grad_(False)


def _unmixed(flow: Flow, white: np.ndarray) -> np.ndarray:
    chunks = torch.from_numpy(white.T.copy()).split(CHUNK, dim=1)
    return torch.cat([flow(chunk)[0] for chunk in chunks], dim=1).numpy().T


class Predictions(NamedTuple):
    """How the prior fares at each step (rows) and factor."""

    errors: np.ndarray  # in units of the predicted spread
    gains: np.ndarray  # the log density with an intervention, less that without
    ratios: np.ndarray  # for each factor, the variance with an intervention over that without


@_own_settings()
def predict(flow: Flow, prior: Prior, white: np.ndarray, steps: np.ndarray, hits: np.ndarray) -> Predictions:
    factors = _unmixed(flow, white)
    past, present, hit = (torch.from_numpy(part.T) for part in (factors[steps - 1], factors[steps], hits))
    errors, _ = prior(past, present, hit)
    gains = prior(past, present, torch.ones_like(hit))[1] - prior(past, present, torch.zeros_like(hit))[1]
    under, without = prior.log_scales.numpy().reshape(2, -1)
    return Predictions(errors.numpy().T, gains.numpy().T, np.exp(2 * (under - without)))


class Unmixer(NamedTuple):
    """The whole map from centred observations to factors of mean 0 and variance 1."""

    whitening: np.ndarray
    flow: Flow
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, flow: Flow, whitening: np.ndarray, white: np.ndarray) -> "Unmixer":
        factors = _unmixed(flow, white)
        return cls(whitening, flow, factors.mean(axis=0), factors.std(axis=0))

    def factors(self, centred: np.ndarray) -> np.ndarray:
        return (_unmixed(self.flow, centred @ self.whitening) - self.centre) / self.spread
