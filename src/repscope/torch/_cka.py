"""Linear CKA in torch: a loss to train with, and a running estimate over minibatches."""

from typing import TYPE_CHECKING, Any, NamedTuple

from repscope._base import InputError
from repscope.torch._tensors import matrices, require_torch, result_type, without_autocast

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_ROWS = 2
_LEAST_UNBIASED_ROWS = 4
_HAVE_FLOAT64 = ("cpu", "cuda", "meta")
_ROUNDINGS = 64  # a self term within this many roundings of the sum that it was taken from counts as 0


def cka(x: "Tensor", y: "Tensor", unbiased: bool = False) -> "Tensor":
    """Linear CKA, with gradients for both inputs. `1 - cka(student, teacher)` is a loss.

    Args:
        x, y: (n, d) tensors on one device, of any widths. Row i is the same item in both. A vector is one
            column. More axes are refused, since tokens or pixels could be rows or columns.
        unbiased: Whether to use the unbiased HSIC, as the metric "cka-unbiased" does. It needs 4 rows.

    Returns:
        A scalar on the inputs' device. It is float64 if either input is, and otherwise float32. Where CKA
        is undefined, as when all rows of an input are the same, the value and the gradients are 0.
    """
    x, y = matrices(x, y)
    if not isinstance(unbiased, bool):
        raise InputError(f"unbiased is {unbiased!r}, but must be True or False.")
    least = _LEAST_UNBIASED_ROWS if unbiased else _LEAST_ROWS
    if len(x) < least:
        raise InputError(
            f"There are {len(x)} rows, but at least {least} are needed. If this is the last batch of an "
            "epoch, skip it, as a DataLoader does with drop_last=True."
        )
    return _Terms.of(x, y, unbiased).cka().to(result_type(x, y))


class RunningCKA:
    """Unbiased linear CKA over minibatches, in constant memory (Nguyen et al. 2021).

    Each of the three HSIC terms is summed over the batches, weighted by their rows. Batches must be random
    samples of the data: each is centred on its own mean, so what differs only between batches is not seen.
    It keeps no graph and gives no gradient. To train, use `cka`.

    Attributes:
        rows: How many rows have been counted.
    """

    def __init__(self) -> None:
        require_torch()
        self.reset()

    def reset(self) -> None:
        """Forget all batches."""
        self.rows = 0
        self._terms: _Terms | None = None
        self._waiting: tuple[Tensor, Tensor] | None = None
        self._layout: str | None = None
        self._type: Any = None

    def update(self, x: "Tensor", y: "Tensor") -> None:
        """Add a batch, given as to `cka`. One of under 4 rows is counted with the next, if one comes."""
        import torch

        x, y = (side.detach() for side in matrices(x, y))
        layout = f"{x.shape[1]:,} and {y.shape[1]:,} columns on {x.device}"
        if self._layout not in (None, layout):
            raise InputError(
                f"This batch has {layout}, but earlier ones had {self._layout}. Use one RunningCKA for each "
                "pair of layers, and keep the order of x and y."
            )
        self._layout = layout
        if self._waiting is not None:
            with without_autocast(x):
                x, y = torch.cat([self._waiting[0], x]), torch.cat([self._waiting[1], y])
            self._waiting = None
        if len(x) < _LEAST_UNBIASED_ROWS:
            self._waiting = x.clone(), y.clone()  # the caller may refill the same buffers
            return
        terms = _Terms.of(x, y, unbiased=True)
        self._terms = terms if self._terms is None else self._terms.plus(terms)
        self._type = result_type(x, y)
        self.rows += len(x)

    def compute(self) -> "Tensor":
        """The estimate from the batches so far, as `cka` returns it. More batches may follow."""
        if self._terms is None:
            raise InputError(
                f"No rows have been counted. Call update(x, y) with at least {_LEAST_UNBIASED_ROWS} in all."
            )
        return self._terms.cka().to(self._type)


class _Terms(NamedTuple):
    """The HSIC terms of two inputs, each of which was first divided by its unit."""

    cross: "Tensor"
    own: "Tensor"  # x with x, and y with y
    rounding: "Tensor"  # of each of `own`
    units: "Tensor"  # of x and of y; 0 for a constant input

    @classmethod
    def of(cls, x: "Tensor", y: "Tensor", unbiased: bool) -> "_Terms":
        """The unbiased terms are n times the estimates of HSIC, so that their sums weigh rows alike."""
        import torch

        # The unbiased terms are differences, which one outlying row can leave without a digit in float32.
        dtype = torch.float64 if unbiased and x.device.type in _HAVE_FLOAT64 else result_type(x, y)
        with without_autocast(x):
            (x, x_unit), (y, y_unit) = _centred(x, dtype), _centred(y, dtype)
            biased = _gram_products(x, y)
            terms = biased
            if unbiased:
                n = len(x)
                terms, biased = (biased - _diagonal_share(x, y)) / (n - 3), biased / (n - 3)
        rounding = _ROUNDINGS * torch.finfo(dtype).eps * biased[1:].detach()
        return cls(terms[0], terms[1:], rounding, torch.stack([x_unit, y_unit]))

    def plus(self, other: "_Terms") -> "_Terms":
        units = self.units.maximum(other.units)
        first, second = self._in_units(units), other._in_units(units)
        return _Terms(
            cross=first.cross + second.cross,
            own=first.own + second.own,
            rounding=first.rounding + second.rounding,
            units=units,
        )

    def _in_units(self, units: "Tensor") -> "_Terms":
        squares = (self.units / units.masked_fill(units == 0, 1)).square()
        return _Terms(self.cross * squares.prod(), self.own * squares**2, self.rounding * squares**2, units)

    def cka(self) -> "Tensor":
        undefined = self.own <= self.rounding  # false for NaN, which must show
        # Replaced before the root, whose slope at 0 would turn a gradient of 0 into NaN.
        roots = self.own.masked_fill(undefined, 1).sqrt()
        return self.cross / roots[0] / roots[1] * ~undefined.any()


def _centred(x: "Tensor", dtype: Any) -> tuple["Tensor", "Tensor"]:
    """x with columns of mean 0 and values near 1, and its unit.

    CKA depends on neither the origin nor the unit, so holding them constant leaves the gradient exact.
    """
    if not x.is_floating_point():
        x = x.long() - x[0].long()
    x = x.to(dtype) / 2  # so that no difference overflows
    x = x - x[0].detach()  # exact under a large offset, and exactly 0 for a constant column
    unit = x.detach().abs().amax()
    x = x / unit.masked_fill(unit == 0, 1)
    return x - x.mean(dim=0), unit


def _gram_products(x: "Tensor", y: "Tensor") -> "Tensor":
    """The inner products of the Gram matrices, xy, xx and yy, by the way with fewer multiplications."""
    import torch

    (n, p), q = x.shape, y.shape[1]
    if n * (p + q) < p * p + p * q + q * q:
        gram_x, gram_y = x @ x.T, y @ y.T
        return torch.stack([(gram_x * gram_y).sum(), gram_x.square().sum(), gram_y.square().sum()])
    return torch.stack([(a.T @ b).square().sum() for a, b in ((x, y), (x, x), (y, y))])


def _diagonal_share(x: "Tensor", y: "Tensor") -> "Tensor":
    """What the unbiased HSIC (Song et al. 2012) takes from each of `_gram_products`, for centred inputs."""
    import torch

    n, of_x, of_y = len(x), x.square().sum(dim=1), y.square().sum(dim=1)
    pairs = (of_x, of_y), (of_x, of_x), (of_y, of_y)
    return torch.stack([(n * (a * b).sum() - a.sum() * b.sum() / (n - 1)) / (n - 2) for a, b in pairs])
