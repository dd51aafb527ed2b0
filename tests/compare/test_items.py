import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
import simulations
from bounds import POOL, assert_level, at_most, pooled
from reference import related
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from scipy.stats import binom
from simulations import mispaired_pvalues
from sklearn.metrics import roc_auc_score

import repscope as rs

X, Y = related(70, [6, 8], seed=0, noise=1.5)


def indicators(points, k=5):
    distances = squareform(pdist(points, "cosine")) + np.diag(np.full(len(points), np.inf))
    return 1.0 * (distances.argsort(axis=1).argsort(axis=1) < k)


def centred_ranks(points):
    ranks = stats.rankdata(pdist(points))
    return squareform(ranks - ranks.mean())


def u_centred(points):
    n, products = len(points), points @ points.T * (1 - np.eye(len(points)))
    sums = products.sum(axis=1)
    return products - (sums[:, None] + sums) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))


MATRICES = {
    "cka": reference.gram,
    "cka-unbiased": u_centred,
    "rsa": centred_ranks,
    "mknn:k=5": indicators,
}


@pytest.mark.parametrize("metric", MATRICES)
@pytest.mark.parametrize("width", [6, 90])
def test_scores_and_ranks_match_their_definition(metric, width, monkeypatch):
    monkeypatch.setattr("repscope._questions.items.ask.BLOCK_ENTRIES", 1)  # several blocks of rows
    x, y = related(70, [width, 8], seed=1, noise=1.5)
    profiles = [MATRICES[metric](side) * (1 - np.eye(70)) for side in (x, y)]
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in profiles)

    def fit(item, rival):
        """The item's score once its row of y has changed places with the rival's."""
        order = np.arange(70)
        order[[item, rival]] = rival, item
        return first[item] @ second[rival, order]

    fits = np.array([[fit(item, rival) for rival in range(70)] for item in range(70)])
    ranks = (fits >= fits.diagonal()[:, None] - 1e-9).sum(axis=1)
    result = rs.compare_items(x, y, metric)
    table = result.to_frame()
    assert list(table) == ["id", "score", "rank", "pvalue"]
    np.testing.assert_allclose(table.score, fits.diagonal(), atol=1e-6)
    assert (table["rank"].tolist(), table.pvalue.tolist()) == (ranks.tolist(), (ranks / 70).tolist())
    assert (result.top1, result.top1_chance) == (np.mean(ranks == 1), 1 / 70)


@pytest.mark.parametrize("metric", ["mknn", "jaccard:k=4"])
def test_the_mean_score_of_a_neighbour_metric_is_its_raw_score_even_with_ties(metric):
    x = np.round(X / 3)
    assert rs.compare_items(x, Y, metric, rng=3).scores.mean() == pytest.approx(
        rs.similarity(x, Y, metric, rng=3)
    )


def test_the_best_layer_pair_is_used_and_items_keep_their_ids():
    ids = np.array([f"item{row}" for row in range(70)])
    x = rs.Features({"flat": np.ones((70, 2)), "noise": X[::-1], "good": X}, ids)
    result = rs.compare_items(x, rs.Features(Y[:9:-1], ids[:9:-1]))
    assert result.layers == ("good", "layer0") and "good with layer0" in str(result)
    assert result.to_frame().id.tolist() == ids[10:].tolist()
    np.testing.assert_array_equal(result.ranks, rs.compare_items(X[10:], Y[10:]).ranks)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["ids"][0] == "item10"


def test_a_row_with_no_profile_has_the_last_rank():
    x = np.r_[X[:34], -X[:34], np.zeros((2, 6))]
    for side in (x, rs.Kernel(x @ x.T)):
        result = rs.compare_items(side, Y, "cka")
        assert (result.scores[-2:].tolist(), result.pvalues[-2:].tolist()) == ([0, 0], [1, 1])


@pytest.mark.slow
def test_a_mispaired_item_passes_at_most_alpha_of_the_time():
    for cases, total in (
        ([("cka", 400), ("mknn:k=5", 400)], POOL // 20),
        ([("cka", 40), ("mknn:k=5", 40)], POOL // 2),
    ):
        found = pooled(cases, mispaired_pvalues, total=total)
        assert_level({case: np.concatenate(pvalues) <= 0.05 for case, pvalues in found.items()})


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "cka-rbf", "dcor", "rsa", "rsa:corr=cosine"])
def test_a_partner_has_no_advantage_over_its_copies_or_its_class(metric):
    generator, classes = np.random.default_rng(0), np.arange(200) % 10
    x, y = (generator.standard_normal((10, 8))[classes] for _ in "xy")
    assert rs.compare_items(x, y, metric).ranks.min() >= 20
    x, y = (side + 0.05 * generator.standard_normal(side.shape) for side in (x, y))
    assert np.sum(rs.compare_items(x, y, metric).ranks == 1) <= at_most(200, 1 / 20)
    unrelated = generator.standard_normal((2, 200, 30))
    assert np.sum(rs.compare_items(*unrelated, metric).ranks == 1) <= at_most(200, 1 / 200)


def test_a_layer_pair_that_chance_made_the_best_is_noted():
    wide = np.random.default_rng(0).standard_normal((2, 70, 2000))
    x, y = {"wide": wide[0], "good": X}, {"wide": wide[1], "good": Y}
    assert rs.compare_items(x, y).layers == ("good", "good")
    result = rs.compare_items(x, y, "cka")
    assert result.layers == ("wide", "wide") and "'good' with 'good'" in " ".join(result.notes)


@pytest.mark.parametrize("index", [range(100, 170), range(1, 71), range(69, -1, -1)])
def test_items_of_a_table_go_by_its_index(index):
    x, y = (pd.DataFrame(side, index=index) for side in (X, Y))
    for sides in ((x, y), (X, y)):
        assert list(map(int, rs.compare_items(*sides).ids)) == list(index)


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "mknn"])
def test_no_matrix_of_all_pairs_of_rows_is_made(metric):
    n = 8000
    x, y = related(n, [8, 8], seed=0)
    rs.compare_items(X, Y, metric)  # compiled before measuring
    tracemalloc.start()
    rs.compare_items([x, x**2], y, metric, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n  # a matrix in float32 would take four times this


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"metric": name}, "cannot score items") for name in ("cca", "cknna", "rsa:corr=kendall", np.vdot)),
        *(({name: 1}, f"does not take {name}=") for name in ("control", "groups", "permutations", "block")),
        ({"metric": "mknn:k=69"}, "at most 68"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare_items(X, Y, **options)


def test_known_values_on_images_and_captions(data):
    folder = data / "coco1000" / "features"
    x, y = (
        rs.load(folder / "dinov2-small.safetensors")["layer12"],
        rs.load(folder / "gpt2.safetensors")["layer1"],
    )
    result = rs.compare_items(x, y, "cka")
    assert result.scores[:3] == pytest.approx([0.24865, 0.22137, 0.45633], abs=1e-5)
    assert result.scores.mean() == pytest.approx(0.33103, abs=1e-5)
    # From a float64 version of the definition. Without the rival's last term they are 95, 92, 48 and 0.084.
    assert (result.ranks[:3].tolist(), result.top1) == ([95, 94, 48], 0.05)

    swapped = np.random.default_rng(0).permutation(1000)[:50]
    order = np.arange(1000)
    order[swapped] = np.roll(swapped, 1)
    for metric, area in (("cka", 0.94), ("mknn", 0.89)):
        pvalues = rs.compare_items(x, y[order], metric).pvalues
        assert np.sum(pvalues[swapped] <= 0.05) <= at_most(50, 0.05)
        assert roc_auc_score(order != np.arange(1000), pvalues) == pytest.approx(area, abs=0.05)


@pytest.mark.parametrize("metric", ["cka-unbiased", "mknn"])
@pytest.mark.parametrize("kind", ["AR", "clusters of 5", "stored groups", "repeated items"])
def test_ranks_that_related_rows_explain_are_refused_and_others_are_those_of_free_rows(kind, metric):
    generator = np.random.default_rng(0)
    x, y = (simulations.DEPENDENT_ROWS[kind](generator, 50) for _ in "xy")
    passing = np.sum(rs.compare_items(x, y, metric, shuffle="free").pvalues <= 0.05)
    assert binom.sf(passing - 1, simulations.LONG, 0.05) < 0.01  # more than independent items give
    with pytest.raises(rs.AmbiguousInput, match="stand out") as refusal:
        rs.compare_items(x, y, metric)
    assert [fix.options for fix in refusal.value.readings.values()] == [{"shuffle": "free"}]
    y = sum(side["layer0"] if isinstance(side, rs.Features) else side for side in (x, y))
    found, free = (rs.compare_items(x, y, metric, shuffle=shuffle) for shuffle in (None, "free"))
    np.testing.assert_array_equal(found.ranks, free.ranks)


def test_the_command_takes_the_option_that_its_refusal_names(cli, tmp_path):
    paths = [tmp_path / "x.npy", tmp_path / "y.npy"]
    for path, values in zip(paths, rs.testing.clustered_rows(12, 8, 50), strict=False):
        np.save(path, values)
    assert "--shuffle free" in cli("items", *paths).err
    assert cli("items", *paths, "--shuffle", "free").code == 0
    assert "free" in cli("items", *paths, "--shuffle", "shift").err


def test_a_lack_of_memory_advises_no_option_that_is_refused():
    with pytest.raises(rs.InputError, match="memory") as refusal:
        rs.compare_items(*rs.testing.signal_pair(3000, 4), "rsa", memory="50MB")
    assert "block" not in str(refusal.value)
