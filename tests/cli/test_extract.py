import sys

import pytest
from extract import tiny

import repscope as rs


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save("clip", tmp_path_factory.mktemp("clip"))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "data" / "images").mkdir(parents=True)
    for row, image in enumerate(tiny.images(5)):
        image.save(tmp_path / "data" / "images" / f"{row}.png")
    rows = [f"item{row},images/{row}.png,{text},{row}\n" for row, text in enumerate(tiny.TEXTS)]
    (tmp_path / "data" / "pairs.csv").write_text("id,image,text,digit\n" + "".join(rows))
    return tmp_path / "data" / "pairs.csv"


@pytest.fixture
def extract(cli, model, table, tmp_path, capsys):
    capsys.readouterr()
    return lambda *options: cli("extract", model, table, "-o", tmp_path / "x.safetensors", *options)


@pytest.mark.parametrize(
    ("column", "inputs", "pool"), [("image", tiny.images(5), "cls"), ("text", tiny.TEXTS, "mean")]
)
def test_a_column_becomes_a_feature_file(extract, model, tmp_path, column, inputs, pool):
    result, out = extract("--column", column), tmp_path / "x.safetensors"
    assert (result.code, result.err) == (0, "")
    assert result.out == f"Wrote 5 rows of 3 layers (embedding to layer2), pooled by {pool}, to {out}\n"
    features = rs.load(out)
    assert features.ids == tuple(f"item{row}" for row in range(5))
    assert (features.provenance["table"], features.provenance["column"]) == ("pairs.csv", column)
    tiny.assert_same(features, rs.extract(model, inputs))


def test_options_reach_the_model_and_notes_go_to_stderr(extract, model, tmp_path):
    flags = "--layers layer2 --layers embed* --pool last --untrained --seed 3 --max-length 5 --dtype float64"
    result = extract("--column", "text", "--batch-size", 2, "--device", "cpu", *flags.split())
    assert result.code == 0
    assert "3 of 5 texts were truncated" in result.err
    options = dict(layers=[0, 2], pool="last", untrained=True, seed=3, max_length=5, dtype="float64")
    tiny.assert_same(rs.load(tmp_path / "x.safetensors"), rs.extract(model, tiny.TEXTS, **options), 1e-6)


@pytest.mark.parametrize("value", ["1", "layer*=-2"])
def test_channel_axes_reach_the_pooling(extract, tmp_path, value):
    assert extract("--column", "image", "--pool", "mean", "--channel-axes", value).code == 0
    assert rs.load(tmp_path / "x.safetensors")["layer1"].shape == (5, 5)  # a class token and four patches


def test_a_column_of_digits_is_text(extract, tmp_path):
    assert extract("--column", "digit").code == 0
    assert rs.load(tmp_path / "x.safetensors").provenance["modality"] == "text"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--column caption", "'text'"),
        ("--column text --layers layr1", "nearest names are 'layer1'"),
        ("--column text --modality image", "there is no such file"),
        ("--column text --channel-axes last", "PATTERN=AXES"),
        ("--column text --revision v2", "is a folder"),
        ("--column image --frames 2", "frames is for video"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(extract, tmp_path, options, message):
    result = extract(*options.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_without_torch_it_says_what_to_install(extract, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = extract("--column", "text")
    assert result.code == 2
    assert 'pip install ".[models]"' in result.err
