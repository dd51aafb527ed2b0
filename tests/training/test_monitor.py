"""The monitor: what it reads, and that training does not feel it."""

import copy
import math
import random
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import reference
from pytest import approx

import repscope as rs
from repscope.torch import Monitor

torch = pytest.importorskip("torch")
nn = torch.nn

X = torch.from_numpy(np.random.default_rng(0).normal(size=(60, 6))).float()
LABELS = X[:, :3].argmax(dim=1)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3))


def of_layer(readings, layer):
    return {key.partition("/")[2]: value for key, value in readings.items() if key.startswith(f"{layer}/")}


def unbiased_cka(x, y):
    return reference.unbiased(reference.gram(x), reference.gram(y))


def test_the_readings_are_those_of_the_definitions():
    model, seen = mlp(), []
    model[0].bias.data[:2] = -100
    monitor = Monitor(model, X, labels=LABELS)
    for step in (0, 10, 20):
        model[0].weight.data += 0.2 * torch.randn(8, 6)
        seen.append(model[:2](X).detach().double().numpy())
        readings = monitor.step(step)
    now, collapse = seen[-1], rs.geometry.collapse(seen[-1], LABELS)
    variances, values = np.linalg.eigvalsh(np.cov(now.T)), np.linalg.svdvals(now)[:6]
    expected = {
        "participation_ratio": variances.sum() ** 2 / np.sum(variances**2),
        "rankme": np.exp(-np.sum(values / values.sum() * np.log(values / values.sum()))),
        "relative_radius": np.linalg.norm(reference.centre(now)) / np.linalg.norm(now),
        "scale": np.sqrt(np.mean(now**2)),
        "dead_units": 2 / 8,
        "non_finite": 0,
        "cka_first": unbiased_cka(now, seen[0]),
        "cka_previous": unbiased_cka(now, seen[1]),
        **{name: getattr(collapse, name) for name in ("nc1", "nc2", "cdnv")},
    }
    assert of_layer(readings, 1) == approx(expected, rel=1e-4)
    assert {type(value) for value in readings.values()} == {float}

    table = monitor.to_frame()
    assert (
        table.step.tolist() == [0] * 3 + [10] * 3 + [20] * 3 and table.layer.tolist() == ["0", "1", "2"] * 3
    )
    last, noise = table.iloc[-2], np.random.default_rng(1).normal(size=(50, 60, 8))
    for name in ("participation_ratio", "rankme"):
        simulated = np.mean([getattr(rs.geometry.spectrum(each), name) for each in noise])
        assert last[f"{name}_chance"] == approx(simulated, rel=0.03)
    assert last.cdnv_chance == approx(collapse.chance["cdnv"], rel=0.4)
    assert table.cka_first[0] == approx(1) and math.isnan(table.cka_previous[0])


class Restless(nn.Module):
    """Does in eval mode all that a model should not."""

    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(8))
        self.register_buffer("calls", torch.tensor(0))
        self.passes = 0

    def forward(self, x):
        self.level += 0.01 * x.detach().mean(dim=0)
        self.calls += 1
        self.passes += 1
        noise = torch.randn_like(x) + np.random.rand() + random.random()  # noqa: NPY002
        return x - self.level + 0.1 * noise + 0.01 * (self.calls + self.passes)


def trained(watched, autocast):
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    random.seed(0)
    parts = [nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), Restless(), nn.BatchNorm1d(8), nn.Linear(8, 3)]
    model = nn.Sequential(*parts)
    model[4].eval()
    optimiser = torch.optim.Adam(model.parameters())
    step = Monitor(model, X, labels=LABELS).step if watched else lambda: None
    for _ in range(3):
        optimiser.zero_grad()
        with torch.autocast("cpu", enabled=autocast):
            step()
            loss = nn.functional.cross_entropy(model(X), LABELS)
        step()
        loss.backward()
        step()
        optimiser.step()
    return model


@pytest.mark.parametrize("autocast", [False, True])
def test_training_gives_the_same_bits_wherever_a_step_is_taken(autocast):
    plain, watched = trained(False, autocast), trained(True, autocast)
    torch.testing.assert_close(watched.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert [part.training for part in watched] == [True, True, True, True, False, True]
    assert not any(part._forward_hooks for part in watched.modules())


@pytest.mark.parametrize(
    ("weight", "bias", "expected"),
    [
        (0, 2, {"participation_ratio": 0, "rankme": 1, "relative_radius": 0, "scale": 2, "dead_units": 1}),
        (0, 0, {"participation_ratio": 0, "rankme": 0, "relative_radius": 0, "scale": 0, "dead_units": 1}),
        (math.nan, 0, {"non_finite": 1}),
        (0, math.inf, {"non_finite": 1}),
    ],
)
def test_a_collapsed_or_broken_layer_is_a_reading_and_may_recover(weight, bias, expected):
    model = mlp()
    healthy = copy.deepcopy(model.state_dict())
    nn.init.constant_(model[2].weight, weight)
    nn.init.constant_(model[2].bias, bias)
    monitor = Monitor(model, X, labels=LABELS)
    broken = monitor.step()
    known = {key: value for key, value in of_layer(broken, 2).items() if not math.isnan(value)}
    assert known == {"non_finite": 0} | expected
    assert broken["0/cka_first"] == approx(1)
    monitor.plot().draw_without_rendering()

    model.load_state_dict(healthy)
    monitor.step()
    recovered = monitor.step()
    assert recovered.keys() == broken.keys()
    assert recovered["2/cka_previous"] == approx(1) and math.isnan(recovered["2/cka_first"])


def test_the_mean_over_pixels_after_an_instance_norm_is_zero_and_not_its_rounding():
    model, images = nn.Sequential(nn.Conv2d(1, 4, 3), nn.InstanceNorm2d(4)), torch.randn(64, 1, 8, 8)
    pooled, whole = (Monitor(model, images, pool=pool).step() for pool in (None, "flatten"))
    assert (pooled["1/scale"], pooled["1/participation_ratio"]) == (0, 0) and pooled["0/scale"] > 0
    assert whole["1/scale"] == approx(1, rel=1e-3)


def test_values_whose_squares_overflow_change_only_the_scale():
    model = nn.Linear(6, 4, bias=False)
    monitor = Monitor(model, X)
    before = monitor.step()
    model.weight.data *= 2.0**100
    expected = before | {"output/scale": before["output/scale"] * 2.0**100, "output/cka_previous": 1}
    assert monitor.step() == approx(expected)


def test_the_batch_is_fixed_whatever_the_caller_or_the_model_does_to_it():
    class InPlace(nn.Module):
        def forward(self, x):
            return x.mul_(2)

    inputs = X.clone()
    monitor = Monitor(InPlace(), inputs)
    assert torch.equal(inputs, X)
    inputs.zero_()
    scales = [monitor.step()["output/scale"] for _ in range(2)]
    assert scales == approx([2 * float(X.square().mean().sqrt())] * 2)


def test_a_model_may_change_its_type_after_the_plan():
    model = mlp()
    monitor = Monitor(model, X)
    monitor.step()
    model.double()
    assert monitor.step()["2/cka_first"] == approx(1)


def test_old_features_are_not_kept():
    monitor = Monitor(nn.Linear(6, 800), X)
    monitor.step()
    tracemalloc.start()
    for _ in range(10):
        monitor.step()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 1 <= held / (len(X) * 800 * 4) < 2


def test_an_item_alone_in_its_class_is_left_out_of_collapse():
    model, labels = mlp(), [*LABELS.tolist()[:-1], 9]
    with pytest.warns(rs.DataWarning, match="without 1 item"):
        monitor = Monitor(model, X, "2", labels)
    assert monitor.step()["2/nc1"] == approx(rs.geometry.collapse(model(X[:-1]), labels[:-1]).nc1, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Monitor("gpt2", X), "must be the torch module"),
        (lambda: Monitor(nn.LazyLinear(3), X), "lazy"),
        (lambda: Monitor(mlp(), X[:3]), "3 rows"),
        (lambda: Monitor(mlp(), X, "block"), "No layer matches"),
        (lambda: Monitor(mlp(), X, labels=LABELS[:5]), "one label per row"),
        (lambda: Monitor(mlp(), X, labels=range(60)), "not ids"),
        (lambda: Monitor(mlp(), X).step("one"), "must be a number"),
        (lambda: Monitor(mlp(), X).plot(), "Call step"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(rs.InputError, match=words):
        call()


def test_the_figure_draws_each_layer_and_its_baseline():
    monitor = Monitor(mlp(), X, labels=LABELS)
    for step in (0, 5):
        monitor.step(step)
    table = monitor.to_frame().query("layer == '2'")
    for name in ("participation_ratio", "rankme", "nc1", "nc2", "cdnv"):
        lines = monitor.plot(panel=name).axes[0].lines
        drawn = {
            (line.get_linestyle(), *line.get_ydata()) for line in lines if list(line.get_xdata()) == [0, 5]
        }
        assert {("-", *table[name]), ("--", *table[f"{name}_chance"])} <= drawn


@pytest.mark.slow
@pytest.mark.parametrize("wrapped", [True, False])
def test_a_compiled_model_is_watched_without_compiling_again(wrapped):
    model, graphs = mlp(), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    expected = Monitor(model, X).step()
    if wrapped:
        model = torch.compile(model, backend=backend)
    else:
        model[0].compile(backend=backend)
    model(X)
    before = len(graphs)
    assert Monitor(model, X).step() == approx(expected, nan_ok=True) and len(graphs) == before


def bert():
    tf = pytest.importorskip("transformers")
    body = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    torch.manual_seed(0)
    return tf.BertForSequenceClassification(tf.BertConfig(vocab_size=16, **body))


def tokens():
    generator = np.random.default_rng(0)
    mask = torch.from_numpy(np.arange(7) < generator.integers(2, 8, size=(24, 1))).long()
    return {
        "input_ids": torch.from_numpy(generator.integers(1, 16, size=(24, 7))) * mask,
        "attention_mask": mask,
    }


@pytest.mark.slow
def test_texts_keep_their_order_and_repeats_as_in_extraction():
    from extract.tiny import TEXTS, tokenizer

    model, texts, labels = bert(), [*TEXTS, *TEXTS[:3]], [0, 0, 1, 1, 0, 1, 1, 0]
    readings = Monitor(model, texts, labels=labels, processor=tokenizer(True)).step()
    for name, values in rs.extract(model, texts, processor=tokenizer(True)).items():
        expected = rs.geometry.collapse(values, labels, permutations=0, shuffle="free").cdnv
        assert readings[f"{name}/cdnv"] == approx(expected, rel=1e-3)


@pytest.mark.slow
def test_a_trainer_logs_the_readings_and_trains_to_the_same_bits(tmp_path):
    tf = pytest.importorskip("transformers")
    inputs, logged = tokens(), []
    data = [{key: value[row] for key, value in inputs.items()} | {"labels": row % 2} for row in range(24)]

    class Logger(tf.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            logged.append((state.global_step, "loss" in logs, logs.get("layer2/rankme")))

    def trainer(**more):
        options = {
            "max_steps": 5,
            "logging_steps": 2,
            "save_strategy": "no",
            "report_to": [],
            "use_cpu": True,
        }
        return tf.Trainer(bert(), tf.TrainingArguments(tmp_path, **options), train_dataset=data, **more)

    plain, watched = trainer(), trainer(callbacks=[Logger()])
    monitor = Monitor(watched.model, inputs)
    with pytest.raises(rs.InputError, match="another model"):
        monitor.attach(plain)
    monitor.attach(watched)
    for each in (plain, watched):
        tf.set_seed(0)
        each.train()

    torch.testing.assert_close(watched.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
    ranks = monitor.to_frame().query("layer == 'layer2'").set_index("step").rankme
    assert ranks.index.tolist() == [0, 2, 4, 5]
    assert logged == [(2, True, ranks[2]), (4, True, ranks[4]), (5, False, ranks[5])]
    assert [entry["layer2/rankme"] for entry in watched.state.log_history] == ranks.tolist()[1:]
    assert ranks[5] == approx(
        rs.geometry.spectrum(rs.extract(watched.model, inputs)["layer2"]).rankme, rel=1e-4
    )


@pytest.mark.slow
def test_the_example_collapses_only_without_the_repelling_term(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["contrastive_collapse.py", str(tmp_path / "figure.png")])
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "contrastive_collapse.py"))
    whole, alone = (monitor.to_frame().iloc[-1] for monitor in found["monitors"].values())
    assert whole.rankme > 8 and whole.relative_radius > 0.5
    assert alone.rankme < 1.5 and alone.relative_radius < 0.2
