"""A score that cannot train says so, and none of this needs torch."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

import repscope as rs

X, Y = np.random.default_rng(0).normal(size=(2, 20, 3))
CALLS = {
    "similarity": lambda h: rs.similarity(h, Y),
    "second": lambda h: rs.similarity(Y, h),
    "list": lambda h: rs.similarity([X, h], Y),
    "rows": lambda h: rs.similarity(tuple(h), Y),
    "dict": lambda h: rs.similarity({"a": X, "b": h}, Y),
    "control": lambda h: rs.similarity(Y, Y**2, control=h[:, 0]),
    "compare": lambda h: rs.compare(h, Y, permutations=19).raw,
    "difference": lambda h: rs.difference(Y, h, X, permutations=19),
    "items": lambda h: rs.compare_items(h, Y),
    "models": lambda h: rs.compare_models({"a": h, "b": Y}),
    "curve": lambda h: rs.sample_curve(h, Y, permutations=19),
    "geometry": lambda h: rs.geometry.spectrum(h),
    "matrix control": lambda h: rs.similarity(Y, Y**2, control=h),
}


def gradient_warnings(call, value):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(value)
    return [each for each in caught if "requires grad" in str(each.message)]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_warns_only_while_gradients_are_recorded(call):
    torch = pytest.importorskip("torch")
    h = torch.tensor(X, requires_grad=True) * 2
    (warning,) = gradient_warnings(call, h)
    assert "repscope.torch.cka" in str(warning.message)
    assert warning.category is rs.DataWarning and warning.filename == __file__
    assert not gradient_warnings(call, h.detach())
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not gradient_warnings(call, h)


WITHOUT_TORCH = """
import inspect, sys
torch = "the user's own"
from repscope import *
import repscope as rs
assert torch == "the user's own" and dict(inspect.getmembers(rs))["torch"] is rs.torch
x, targets, _ = theory.intervened_sequence(1500, mixing="nonlinear")
assert similarity(x[:20], x[:20]) > 0.99 and "torch" not in sys.modules

sys.modules["torch"] = None
for call in (
    rs.torch.RunningCKA,
    lambda: rs.torch.cka(x, x),
    lambda: rs.torch.spectral_contrastive_loss(x, x),
    lambda: rs.torch.Monitor(None, x),
    lambda: geometry.jacobian(abs, x),
    lambda: theory.temporal_factors(x, targets, mixing="nonlinear"),
):
    try:
        call()
    except InputError as error:
        print(error)
"""


@pytest.mark.slow
def test_nothing_imports_torch_until_it_is_needed_and_then_the_error_names_the_extra():
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count('pip install ".[models]"') == 6


WITHOUT_TRANSFORMERS = """
import sys
sys.modules["transformers"] = None
import torch
from repscope.torch import Monitor
monitor = Monitor(torch.nn.Linear(3, 2), torch.eye(8, 3))
print(*monitor.step())
monitor.attach(None)
"""


@pytest.mark.slow
def test_a_monitor_needs_transformers_only_for_a_trainer():
    pytest.importorskip("torch")
    done = subprocess.run([sys.executable, "-c", WITHOUT_TRANSFORMERS], capture_output=True, text=True)
    assert "output/rankme" in done.stdout and "attach needs the package transformers" in done.stderr
