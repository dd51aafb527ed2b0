"""A torch function near one input, known by the products of its Jacobian J with vectors."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch.func import vjp, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from repscope._base import InputError
from repscope._compute import memory
from repscope._compute.pool import spans
from repscope._data.arrays import as_array

Product = Callable[[np.ndarray], np.ndarray]  # from some rows to their images

_LARGE, _FEW = 1024, 5  # where both sides of J are larger, only so many values are found by default
_ROUNDS = 30  # about how many the iteration takes, each with two products for each value
_SETTLED = 1e-5  # the share of the largest value by which a last round moves any
_AT_ONCE = 16  # vectors in one backward pass


class Linearised:
    def __init__(self, function: Callable[[Any], torch.Tensor], item: torch.Tensor) -> None:
        self._item = item
        output, backward = vjp(lambda x: function(x[None].clone()), item)
        self._output, self._output_shape = output.flatten(), tuple(output.shape[1:])
        self._backward = lambda row: backward(row.reshape(output.shape))
        self.shape = (len(self._output), item.numel())

    def _pull(self, rows: np.ndarray) -> np.ndarray:
        """rows @ J"""
        return _products(self._backward, rows, self._output)

    def _push(self, rows: np.ndarray) -> np.ndarray:
        """rows @ J.T"""
        return _products(self._forward, rows, self._item)

    @cached_property
    def _forward(self) -> Callable[..., Any]:
        # The derivative of the backward pass, since many operations have no forward-mode rule.
        return vjp(lambda row: self._backward(row)[0], torch.zeros_like(self._output))[1]

    def singular_values(self, rank: int | None, generator: np.random.Generator) -> np.ndarray:
        (outputs, inputs), short = self.shape, min(self.shape)
        count = min(short, rank or (short if short <= _LARGE else _FEW))
        # Pushing needs a second derivative, so it is for where it saves much.
        is_tall = outputs > max(inputs, _LARGE)
        there, back, size = (self._push, self._pull, inputs) if is_tall else (self._pull, self._push, outputs)
        vectors = min(size, 2 * _ROUNDS * count)
        memory.require(24 * vectors * max(self.shape), "The Jacobian", "Ask for a lower rank.")
        try:
            if vectors < short:
                return _leading_values(there, back, generator.normal(size=(count, size)))
            return np.linalg.svdvals(there(np.eye(size)))[:count]
        except FloatingPointError:
            return np.full(count, np.nan)

    def boundary_distance(self) -> float:
        """The least, over the other classes, of the lead over one by the length of that lead's gradient."""
        if sum(size > 1 for size in self._output_shape) > 1:
            raise InputError(
                f"The output for one input has shape {self._output_shape}, but a classifier has one logit "
                "for each class. Choose one token or pixel, as in lambda x: model(x)[:, -1]."
            )
        logits = self._output.detach().cpu().double().numpy()
        top, nearest = logits.argmax(), math.inf
        for rivals in spans(len(logits), _AT_ONCE):
            leads = -np.eye(rivals.stop - rivals.start, len(logits), rivals.start)
            if len(logits) > 1:
                leads[:, top] += 1
            try:
                slopes = np.linalg.norm(self._pull(leads), axis=1)
            except FloatingPointError:
                return math.nan
            moves = slopes > 0
            nearest = np.min(np.abs(leads @ logits)[moves] / slopes[moves], initial=nearest)
        return float(nearest)


@torch.no_grad()
def _products(product: Callable[..., Any], rows: np.ndarray, like: torch.Tensor) -> np.ndarray:
    """Raises `FloatingPointError` if the point `like`, or a product, is not finite."""
    vectors = torch.from_numpy(rows).to(like).reshape(len(rows), *like.shape)
    (images,) = vmap(product, chunk_size=_AT_ONCE)(vectors)
    if not (like.isfinite().all() and images.isfinite().all()):
        raise FloatingPointError
    return images.reshape(len(rows), -1).cpu().double().numpy()


def _leading_values(there: Product, back: Product, block: np.ndarray) -> np.ndarray:
    """Block Lanczos, for one value per row of the start. A single vector would miss values that repeat."""
    (count, size), start = block.shape, block
    basis, images, gram, values = np.empty((0, size)), [], np.empty((0, 0)), np.zeros(count)
    while len(basis) + count <= size:
        for _ in range(2):  # once is not enough where little is new
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        basis = np.vstack([basis, block])
        images.append(there(block))
        column = np.vstack([image @ images[-1].T for image in images])
        gram = np.block([[gram, column[:-count]], [column.T]])
        earlier, values = values, np.sqrt(np.linalg.eigvalsh(gram)[::-1][:count].clip(min=0))
        if np.abs(values - earlier).max() <= _SETTLED * values[0]:
            break
        # A trace of the start, moved round, keeps the block new where J has no more directions.
        block = back(images[-1] / values[0]) / values[0] + _SETTLED**2 * np.roll(start, len(images), axis=1)
    return values


@contextmanager
def linearisations(function: Any, inputs: Any) -> Iterator[Iterator[Linearised]]:
    """The function at each input in turn, for as long as the block lasts."""
    if not callable(function):
        raise InputError(
            f"function is a {type(function).__name__}, but must be a torch module or function. For a matrix "
            "that you already have, use jacobian_spectrum."
        )
    modules = list(function.modules()) if isinstance(function, torch.nn.Module) else []
    weights = (p for module in modules for p in module.parameters(recurse=False) if p.is_floating_point())
    items = _items(inputs, next(weights, None))
    with ExitStack() as undo:
        for module in modules:
            undo.callback(setattr, module, "training", module.training)
            module.training = False
        undo.enter_context(torch.enable_grad())  # or some layers keep too little for their backward pass
        undo.enter_context(sdpa_kernel(SDPBackend.MATH))  # fused attention has no second derivative
        if "torch._dynamo" in sys.modules:  # compiled code fails under torch.func
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        outputs = partial(_outputs, function)
        _check(outputs, items)
        yield (Linearised(outputs, item) for item in items)


def _items(inputs: Any, weight: torch.Tensor | None) -> torch.Tensor:
    """The inputs in the type of a module's weights, and on their device."""
    is_tensor = isinstance(inputs, torch.Tensor)
    items = inputs.detach() if is_tensor else torch.from_numpy(np.array(as_array(inputs, "inputs")))
    if not items.is_floating_point():
        raise InputError(
            f"inputs has type {items.dtype}, but a derivative needs real numbers. Convert pixels to floats; "
            "for tokens, pass their embeddings, and a function that starts from those."
        )
    if not items.ndim or not items.numel():
        raise InputError(f"inputs has shape {tuple(items.shape)}, but needs an item along its first axis.")
    if weight is not None:
        return items.to(weight)
    return items if is_tensor else items.to(torch.get_default_dtype())


def _outputs(function: Any, batch: torch.Tensor) -> torch.Tensor:
    output = function(batch)
    output = getattr(output, "logits", output)
    if not isinstance(output, torch.Tensor) or not output.is_floating_point():
        raise InputError(
            f"function returns {getattr(output, 'dtype', type(output).__name__)}, but must return one tensor "
            "of real numbers. Wrap it to choose one, as in lambda x: model(x)[0]."
        )
    return output


def _check(outputs: Callable[[Any], torch.Tensor], items: torch.Tensor) -> None:
    """Refuse a function whose Jacobian on a batch of one would not be that of the item."""
    fix = (
        f"The first axis of inputs, of shape {tuple(items.shape)}, counts the items: for one, pass x[None]. "
        "Call eval() on any model within function. If it takes a single item, pass torch.vmap(function)."
    )
    is_tracked = False

    def tracked(batch: torch.Tensor) -> torch.Tensor:
        nonlocal is_tracked
        output = outputs(batch.clone())
        is_tracked = output.requires_grad
        return output.flatten()

    try:
        together, *alone = (vjp(tracked, items[rows])[0].detach() for rows in ([0, -1], [0], [-1]))
    except RuntimeError as error:
        raise InputError(
            f"function fails under torch.func on a batch of the inputs ({error}). {fix}"
        ) from error
    if not is_tracked:
        raise InputError(
            "The output of function has no gradient. Remove torch.no_grad() or detach() from it."
        )
    expected, found = (each.nan_to_num(0, 0, 0) for each in (torch.cat(alone), together))
    tolerance = max(0.01, 16 * torch.finfo(found.dtype).eps)  # GPUs round convolutions to ten bits
    if expected.shape != found.shape or (expected - found).abs().max() > tolerance * expected.abs().max():
        raise InputError(f"function is random, or mixes the items of a batch. {fix}")
