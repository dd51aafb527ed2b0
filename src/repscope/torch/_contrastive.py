"""The spectral contrastive loss of HaoChen et al. (2021)."""

from typing import TYPE_CHECKING

from repscope._base import InputError
from repscope.torch._tensors import matrices, result_type, without_autocast

if TYPE_CHECKING:
    from torch import Tensor


def spectral_contrastive_loss(a: "Tensor", b: "Tensor") -> "Tensor":
    """The mean of −2 aᵢ·bᵢ, which attracts two views of an item, plus that of (aᵢ·bⱼ)², which repels others.

    For items that are drawn independently, it is an unbiased estimate of `AugmentationGraph.loss`.

    Args:
        a, b: (n, d) features of two views of the same n items, with n at least 2. They are not normalised.

    Returns:
        A scalar on the inputs' device. It is float64 if either input is, and otherwise float32.
    """
    a, b = matrices(a, b, ("a", "b"))
    n, d = a.shape
    if b.shape[1] != d:
        raise InputError(f"a has {d:,} columns and b has {b.shape[1]:,}, but views must lie in one space.")
    if n < 2:
        raise InputError(
            f"a and b have shape ({n}, {d}), but an item needs another to be repelled from. If this is the "
            "last batch of an epoch, skip it, as a DataLoader does with drop_last=True."
        )
    dtype = result_type(a, b)
    with without_autocast(a):
        a, b = a.to(dtype), b.to(dtype)
        alike = (a * b).sum(dim=1)
        all_pairs = (a @ b.T).square().sum() if n <= d else ((a.T @ a) * (b.T @ b)).sum()
        return (all_pairs - alike.square().sum()) / (n * (n - 1)) - 2 * alike.mean()
