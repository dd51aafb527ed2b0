"""`repscope.torch.cka` and `RunningCKA`."""

import runpy
import weakref
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import repscope as rs
from repscope.torch import RunningCKA, cka

torch = pytest.importorskip("torch")
both = pytest.mark.parametrize("unbiased", [False, True])
shapes = pytest.mark.parametrize("shape", [(60, 5, 3), (12, 40, 30)], ids=["tall", "wide"])


def pair(n=60, p=5, q=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) * rng.uniform(0.2, 2, size=p)
    return torch.tensor(x), torch.tensor(x @ rng.normal(size=(p, q)) / p**0.5 + rng.normal(size=(n, q)))


def expected(x, y, unbiased):
    return rs.similarity(x.detach().double(), y.detach().double(), "cka-unbiased" if unbiased else "cka")


def gradient(x, y, unbiased):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(cka(x, y, unbiased), x)[0]


def hsic(x, y):
    """The unbiased estimator of Song et al. (2012), from uncentred Gram matrices."""
    n, (k, m) = len(x), ((side @ side.T).fill_diagonal_(0) for side in (x, y))
    total = (k @ m).trace() + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)
    return total.item() / n / (n - 3)


def accumulated(batches):
    running = RunningCKA()
    for x, y in batches:
        running.update(x, y)
    return running


@both
@shapes
def test_values_are_those_of_similarity(shape, unbiased):
    x, y = pair(*shape)
    assert cka(x, y, unbiased).item() == approx(expected(x, y, unbiased), abs=2e-6)
    assert cka(x[:, 0], y.float(), unbiased).item() == approx(expected(x[:, 0], y, unbiased), abs=2e-6)
    labels = (y * 2).long()
    assert cka(x.float(), labels + 2**40, unbiased).item() == approx(expected(x, labels, unbiased), abs=2e-6)
    assert cka(x, y > 0, unbiased).item() == approx(expected(x, y > 0, unbiased), abs=2e-6)


@both
@pytest.mark.parametrize("shape", [(8, 3, 2), (5, 6, 5)], ids=["tall", "wide"])
def test_gradients_are_those_of_finite_differences(shape, unbiased):
    inputs = [side.requires_grad_() for side in pair(*shape)]
    assert torch.autograd.gradcheck(lambda x, y: cka(x, y, unbiased), inputs)
    assert torch.autograd.gradgradcheck(lambda x, y: cka(x, y, unbiased), inputs, fast_mode=True)


@both
@shapes
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("float16", 1, 1000),
        ("float16", 200, 0),
        ("float16", 1e-4, 0),
        ("bfloat16", 1, 100),
        ("bfloat16", 1e30, 0),
        ("float32", 1, 1e6),
        ("float32", 1e-30, 0),
        ("float32", 1e30, 1e35),
        ("float64", 1e-200, 0),
        ("float64", 1e200, 1e212),
    ],
)
def test_precision_offset_and_scale_cost_no_more_than_the_inputs_rounding(
    dtype, scale, offset, shape, unbiased
):
    x, y = ((side * scale + offset).to(getattr(torch, dtype)) for side in pair(*shape))
    plain_x, plain_y = ((side.double() - offset) / scale for side in (x, y))
    value = cka(x, y, unbiased)
    assert value.dtype == (torch.float64 if dtype == "float64" else torch.float32)
    assert value.item() == approx(expected(plain_x, plain_y, unbiased), abs=3e-6)
    found, exact = gradient(x, y, unbiased).double() * scale, gradient(plain_x, plain_y, unbiased)
    assert (found - exact).norm() < (0.01 if "16" in dtype else 1e-4) * exact.norm()


def test_values_at_both_ends_of_the_range_do_not_overflow():
    x, y = pair()
    x[0, 0], x[1, 0] = 8, -8
    assert cka((x * 4e37).float(), y.float()).item() == approx(expected(x, y, False), abs=2e-6)


@shapes
def test_one_huge_row_leaves_the_unbiased_estimate_its_digits(shape):
    x, y = (side.float() for side in pair(*shape))
    x[0] *= 1e4
    a, b = x.double(), y.double()
    assert cka(x, y, True).item() == approx(hsic(a, b) / (hsic(a, a) * hsic(b, b)) ** 0.5, abs=1e-6)


@both
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_autocast_changes_nothing(dtype, unbiased):
    x, y = (side.float() for side in pair())
    x.requires_grad_()
    with torch.autocast("cpu", getattr(torch, dtype)):
        value = cka(x, y, unbiased)
        assert torch.is_autocast_enabled("cpu")
    assert value == cka(x, y, unbiased)
    assert torch.equal(torch.autograd.grad(value, x)[0], gradient(x, y, unbiased))


@shapes
@pytest.mark.parametrize(("rows", "unbiased"), [("same", False), ("same", True), ("one differs", True)])
def test_where_it_is_undefined_value_and_gradients_are_zero(rows, unbiased, shape):
    x, y = pair(*shape)
    x = x[:1].repeat(len(x), 1)
    if rows == "one differs":
        x[3] += 0.7
    with pytest.raises(rs.InputError):
        expected(x, y, unbiased)
    x, y = x.float().requires_grad_(), y.float().requires_grad_()
    value = cka(x, y, unbiased) + cka(y, x, unbiased) + cka(x, x, unbiased)
    value.backward()
    assert value == 0 and not x.grad.any() and not y.grad.any()


@both
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_value_gives_nan_and_never_a_score(bad, unbiased):
    x, y = pair()
    x[5, 1] = bad
    assert cka(x, y, unbiased).isnan() and cka(x, 0 * y, unbiased).isnan()
    assert accumulated([pair(), (x, y), pair()]).compute().isnan()


@both
@shapes
def test_nothing_is_read_from_the_device(shape, unbiased):
    # A tensor on this device has no values, so reading one or copying it to the CPU is an error.
    x, y = (side.to("meta", torch.float16).requires_grad_() for side in pair(*shape))
    value = cka(x, y, unbiased)
    value.backward()
    assert value.is_meta and x.grad.is_meta and value.shape == ()
    assert accumulated([(x[:2], y[:2]), (x, y), (x, y)]).compute().is_meta


@both
@pytest.mark.parametrize("shape", [(5000, 8), (8, 5000)])
def test_the_larger_of_the_two_square_matrices_is_never_made(shape, unbiased):
    x, sizes = torch.empty(shape, device="meta", requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: sizes.append(saved.numel()), lambda _: None):
        cka(x, x, unbiased)
    assert max(sizes) == x.numel()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x.reshape(60, 5, 1), y), r"x has shape \(60, 5, 1\).*flatten"),
        (lambda x, y: (x, y[:59]), "60 rows and y has 59"),
        (lambda x, y: (x, y.numpy()), "y is a ndarray"),
        (lambda x, y: (x, y.to("meta")), "y is on meta"),
        (lambda x, y: (x[:, :0], y), "at least one column"),
        (lambda x, y: (x * 1j, y), "real and dense"),
        (lambda x, y: (x[:1], y[:1]), "at least 2"),
        (lambda x, y: (x[:3], y[:3], True), "at least 4"),
        (lambda x, y: (x, y, "cka"), "True or False"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(rs.InputError, match=message):
        cka(*change(*pair()))


@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_the_running_estimate_weighs_each_batch_by_its_rows(scale):
    batches = [pair(n, seed=n) for n in (4, 30, 9, 17)]
    batches = [(x * grow, y / grow) for (x, y), grow in zip(batches, (1, 1.5, 0.5, 2), strict=True)]
    batches.insert(0, (torch.ones(6, 5).double(), pair(6)[1]))
    xy, xx, yy = (sum(len(b[0]) * hsic(b[i], b[j]) for b in batches) for i, j in ((0, 1), (0, 0), (1, 1)))
    running = accumulated((x * scale, y * scale) for x, y in batches)
    assert running.compute().item() == approx(xy / (xx * yy) ** 0.5, abs=1e-10) and running.rows == 66


def test_small_batches_approach_the_score_of_all_rows_where_a_mean_of_scores_does_not():
    x, y = pair(4000, 30, 20)
    batches = list(zip(x.split(16), y.split(16), strict=True))
    whole = cka(x, y, unbiased=True).item()
    assert accumulated(batches).compute().item() == approx(whole, abs=0.02)
    assert np.mean([cka(*batch).item() for batch in batches]) > whole + 0.2


def test_batches_of_under_four_rows_wait_for_the_next():
    (x, y), running = pair(11), RunningCKA()
    buffer_x, buffer_y = x[:1].clone(), y[:1].clone()
    for row in range(3):
        running.update(buffer_x.copy_(x[row]), buffer_y.copy_(y[row]))
    with pytest.raises(rs.InputError, match="No rows have been counted"):
        running.compute()
    for rows in (slice(3, 9), slice(0, 0), slice(9, 11)):
        running.update(x[rows], y[rows])
    assert running.rows == 9 and running.compute() == cka(x[:9], y[:9], True)
    with pytest.raises(rs.InputError, match="3 and 5 columns"):
        running.update(y, x)
    running.reset()
    running.update(y, x)
    assert running.rows == 11 and running.compute() == cka(y, x, True)


def test_the_running_estimate_holds_no_graph():
    x, y = pair()
    leaf = weakref.ref(x.requires_grad_())
    running = accumulated([(x * 2, y), (x[:2] * 2, y[:2])])
    del x
    assert leaf() is None and not running.compute().requires_grad


def test_distillation_raises_the_students_held_out_cka(monkeypatch):
    monkeypatch.setattr("sys.argv", ["distillation.py"])
    with torch.random.fork_rng(devices=[]):
        found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "distillation.py"))
    (score_before, accuracy_before), (score, accuracy) = found["before"], found["after"]
    assert score_before < 0.7 and score > 0.95 and accuracy > accuracy_before + 0.1
