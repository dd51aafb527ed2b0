import numpy as np
import pytest

import repscope as rs

# The example of Kornblith et al. (2019), and 500 outputs of two MNIST networks (Raghu et al. 2017).
KNOWN = {
    "cka": (0.55761, 0.44194),
    "rv": (0.55761, 0.44194),
    "cka-unbiased": (0.51346, 0.44049),
    "cka-depcols": (None, 0.55665),
    "cka-rbf": (0.57583, 0.30223),
    "cka-rbf:median=0.5": (0.65483, 0.19583),
    "cka-rbf:sigma=2": (0.71374, 0.85423),
    "dcor": (0.79925, 0.62481),
    "rsa": (0.49296, 0.32708),
    "rsa:distance=correlation,corr=pearson": (0.48515, 0.51185),
    "rsa:corr=kendall": (0.34015, 0.22123),
    "mknn": (0.27900, 0.06960),
    "mknn:k=20": (0.41650, 0.10280),
    "jaccard": (0.17012, 0.03857),
    "cycle-knn": (0.95000, 0.44400),
    "cknna": (0.31115, 0.06399),
    "lcs-knn": (0.18400, 0.05840),
    "edit-knn": (0.03200, 0.00820),
    "cca": (0.73101, 0.36183),
    "svcca": (0.73101, 0.52271),
    "svcca:components=5": (0.67086, 0.41943),
    "pwcca": (0.73467, 0.53732),
    "procrustes": (0.73626, 0.63374),
    "shape-distance": (0.74328, 0.88442),
    "matching": (0.72090, 0.55354),
}


@pytest.mark.parametrize("metric", KNOWN)
def test_kornblith_example(metric):
    legacy = np.random.RandomState(1337)
    x = legacy.randn(100, 10)
    y = legacy.randn(100, 10) + x
    if KNOWN[metric][0] is None:
        with pytest.raises(rs.InputError, match=r"undefined.*cka-unbiased"):
            rs.similarity(x, y, metric)
    else:
        assert rs.similarity(x, y, metric) == pytest.approx(KNOWN[metric][0], abs=1e-5)


@pytest.mark.parametrize("metric", KNOWN)
def test_mnist_networks(data, metric):
    x, y = (np.load(data / "svcca" / f"net{i}.npy")[:500] for i in (0, 1))
    assert rs.similarity(x, y, metric) == pytest.approx(KNOWN[metric][1], abs=1e-5)


@pytest.mark.parametrize(
    ("corr", "value"), [("pearson", 0.49121), ("spearman", 0.43892), ("kendall", 0.30405)]
)
def test_monkey_against_human_it(data, corr, value):
    monkey, human = (
        rs.RDM(np.loadtxt(data / "rsa92" / f"{who}_it.csv", delimiter=",")) for who in ("monkey", "human")
    )
    result = rs.compare(monkey, human, f"rsa:corr={corr}")
    assert result.raw == pytest.approx(value, abs=1e-5)
    assert result.pvalue == 1 / 201


def test_published_preprocessing_and_tiny_bandwidths_on_real_models(data):
    x, y = (rs.load(data / "coco1000/features" / f"{name}.safetensors") for name in ("dinov2-small", "gpt2"))
    metrics = ["cka", "mknn", "cka-rbf:sigma=0.1", "cka-rbf:sigma=0.1,unbiased=true"]
    cka, mknn, tiny, unbiased = rs.compare(x, y, metrics, preprocess="platonic", permutations=39)
    assert (cka.raw, cka.best_layers) == (pytest.approx(0.51520, abs=1e-5), ("layer10", "layer11"))
    assert mknn.raw == pytest.approx(0.247, abs=1e-3)
    assert (tiny.raw, tiny.calibrated) == (pytest.approx(0.985, abs=1e-3), 0)
    assert any("max-adjusted" in note for note in tiny.notes)
    assert not any("max-adjusted" in note for note in cka.notes)
    assert unbiased.calibrated == pytest.approx(0.18, abs=0.01)
