"""For use inside a training loop: losses, a running estimate of CKA, and a monitor of a model's layers.

In the losses and in `RunningCKA`, everything stays on the tensors' device, and nothing waits for it. Values
are therefore never checked: NaN or infinity in an input gives NaN. These are raw scores; `rs.compare` says
what one is worth.
"""

# torch is imported inside each function, so that tools which walk the package can read it without torch.
from repscope.torch._cka import RunningCKA, cka
from repscope.torch._contrastive import spectral_contrastive_loss
from repscope.torch._monitor import Monitor

__all__ = ["Monitor", "RunningCKA", "cka", "spectral_contrastive_loss"]
