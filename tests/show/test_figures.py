"""Any panel goes into the user's axes, in the user's style, with the models' names and real fonts."""

import inspect
import io
import re
from dataclasses import replace
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import Normalize, same_color
from matplotlib.figure import Figure
from results import FEW, LABELS, SHARED, X, Y, examples, near, result_classes

import repscope as rs
from repscope._questions.pair.result import comparison_from_dict

# A claim's figure is made by the command alone.
DRAWN = sorted(
    kind.__name__ for kind in result_classes() if hasattr(kind, "plot") and kind.__name__ != "Finding"
)


def panels_of(plot):
    with pytest.raises(rs.InputError, match="panel is 'nothing', but must be one of") as error:
        plot(panel="nothing")
    return re.search(r"one of: (.*?)\.", str(error.value))[1].split(", ")


def new_axes(**options):
    return Figure(figsize=(3.3, 2.8), **options).subplots()


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def named(layers, model, **more):
    return rs.Features(layers, provenance={"model": model, **more})


@pytest.fixture
def result():
    return examples()["Comparison"]


@pytest.fixture
def small_font():
    """To embed a font in PostScript, matplotlib measures all its letters, and the usual one has thousands."""
    with matplotlib.rc_context({"font.family": "cmss10", "axes.unicode_minus": False}):
        yield


@pytest.mark.parametrize("kind", DRAWN)
def test_every_panel_takes_keywords_twice_and_touches_nothing_else(kind):
    plot, settings = examples()[kind].plot, dict(matplotlib.rcParams)
    assert {"ax", "panel"} <= set(inspect.signature(plot).parameters)
    for panel in panels_of(plot):
        figure = Figure()
        axes, other = figure.subplots(1, 2)
        untouched = other.get_position().bounds, other.get_children()
        if panel in ("table", "less-chance"):
            assert plot(axes, panel=panel, cmap="magma", vmin=-1, colorbar=False) is axes
            assert (axes.images[0].get_cmap().name, axes.images[0].get_clim()[0]) == ("magma", -1)
        else:
            for colour in ("red", "green"):
                assert (
                    plot(axes, panel=panel, color=colour, lw=3.5, ls="-.", label=colour, legend=True) is axes
                )
            drawn = [line.get_color() for line in axes.lines if line.get_linewidth() == 3.5]
            drawn += [bar.get_facecolor()[:3] for bar in axes.patches if bar.get_linewidth() == 3.5]
            for colour in ("red", "green"):
                assert any(same_color(each, colour) for each in drawn), panel
                assert any(label.startswith(colour) for label in legend_of(axes)), panel
        assert axes.get_xlabel() or axes.get_ylabel()
        assert (figure.axes, figure.legends, figure.texts) == ([axes, other], [], [])
        assert (other.get_position().bounds, other.get_children()) == untouched
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("layout", [None, "tight", "constrained", "compressed"])
def test_a_table_and_its_colour_bar_stay_in_their_place(result, layout):
    figure = Figure(figsize=(7, 3), layout=layout)
    axes = figure.subplots(1, 2)[1] if layout == "tight" else figure.subfigures(1, 2)[1].subplots()
    result.plot(axes, norm=Normalize())
    figure.draw_without_rendering()
    bar = axes.images[0].colorbar.ax
    assert figure.bbox.x1 / 2 < axes.bbox.x0 < axes.bbox.x1 < bar.bbox.x0 < figure.bbox.x1


def test_long_names_leave_a_table_of_one_column_its_room():
    x, y = (
        named(
            {f"vision_model.encoder.layers.{n}.mlp.output": near() for n in range(16)},
            f"{side}-" + "Model" * 20,
        )
        for side in "xy"
    )
    axes = rs.compare(x, y, **FEW).plot(new_axes(layout="constrained"))
    figure = axes.figure
    figure.draw_without_rendering()
    assert axes.get_position().width > 0.45 and axes.get_position().height > 0.45
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())
    for labels in (axes.get_xticklabels(), axes.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len({label.get_text() for label in labels}) == len(labels) > 2
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_a_long_legend_is_left_out_of_small_axes_unless_it_is_asked_for():
    plot = examples()["SubjectComparison"].plot
    small, large = Figure(figsize=(3, 1.5)), Figure(figsize=(3, 4))
    assert plot(small.subplots()).get_legend() is None
    assert "mean" in legend_of(plot(large.subplots())) and "mean" in legend_of(
        plot(small.axes[0], legend=True)
    )


def test_the_users_style_and_labels_win(result):
    style = {"axes.prop_cycle": matplotlib.cycler(color=["teal"]), "axes.titlesize": 17, "image.cmap": "gray"}
    with matplotlib.rc_context(style | {"legend.fontsize": 13, "axes.titlelocation": "left"}):
        assert result.plot(panel="depth").axes[0].lines[0].get_color() == "teal"
        table, null = result.plot().axes[:2]
        assert table.images[0].get_cmap().name == "gray"
        assert null.get_legend().get_texts()[0].get_fontsize() == 13
        axes = new_axes()
        axes.set(title="A", xlabel="mine")
        result.plot(axes, panel="null", legend=False)
    assert (axes.get_title("left"), axes.get_xlabel(), axes.get_legend()) == ("A", "mine", None)
    assert axes.spines["top"].get_visible()


def test_the_whole_figure_shares_out_keywords_and_bad_ones_are_refused(result):
    figure = result.plot(cmap="magma", color="red", colorbar=False)
    table, null = figure.axes
    assert table.images[0].get_cmap().name == "magma" and same_color(
        null.patches[0].get_facecolor()[:3], "red"
    )
    assert figure.canvas.manager is None  # pyplot would show it a second time
    axes = new_axes()
    for bad, message in [
        ({"ax": axes, "color": "red"}, "color=, which does not apply to 'table'"),
        ({"colour": "red"}, "colour=, which does not apply"),
        ({"ax": np.array([axes])}, "must be one matplotlib Axes"),
        ({"ax": axes, "names": "ab"}, "must be 2 texts"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            result.plot(**bad)
    assert not axes.has_data()


@pytest.mark.parametrize(("metric", "best"), [("cka", np.nanargmax), ("shape-distance", np.nanargmin)])
def test_the_panels_of_a_comparison_show_its_numbers(metric, best):
    result = rs.compare(X | {"noise": near(99)}, {"flat": np.ones_like(SHARED), **Y}, metric, **FEW)
    scores, chance = result.scores, result.chance_scores

    def drawn(panel):
        return result.plot(new_axes(), panel=panel)

    np.testing.assert_array_equal(drawn("less-chance").images[0].get_array().filled(np.nan), scores - chance)
    curve, hollow, baseline = drawn("depth").lines
    cells = range(4), best(scores, axis=1)
    np.testing.assert_array_equal([curve.get_ydata(), baseline.get_ydata()], [scores[cells], chance[cells]])
    assert hollow.get_xdata().tolist() == [3]
    of_y = scores[best(scores[:, 1:], axis=0), [1, 2, 3]]
    np.testing.assert_array_equal(drawn("depth-y").lines[0].get_ydata(), [np.nan, *of_y])
    np.testing.assert_array_equal(drawn("diagonal").lines[0].get_ydata(), scores.diagonal(1))  # namesakes


@pytest.mark.parametrize(
    ("passing", "marked", "key"),
    [
        (0, [], "all pairs: adjusted p > 0.05"),
        (2, [[0, 0], [1, 0]], "dot: adjusted p ≤ 0.05"),
        (7, [[1, 2]], "cross: adjusted p > 0.05"),
        (8, [], "all pairs: adjusted p ≤ 0.05"),
    ],
)
def test_the_minority_is_marked_and_the_panel_says_which(result, passing, marked, key):
    pvalues = np.append(np.where(np.arange(8) < passing, 0.05, 0.1), np.nan).reshape(3, 3)
    axes = replace(result, adjusted_pvalues=pvalues).plot(new_axes())
    assert [point for marks in axes.collections for point in marks.get_offsets().tolist()] == marked
    assert key in axes.get_title()


def test_overlaid_results_differ_in_colour_and_share_only_true_labels():
    x, axes = named(X, "vit"), new_axes()
    first, second = rs.compare(x, Y, **FEW), rs.compare(named(Y, "gpt2"), x, control=LABELS, **FEW)
    for result in (first, second):
        result.plot(axes, panel="depth")
    assert not same_color(axes.lines[0].get_color(), axes.lines[2].get_color())
    assert axes.get_xlabel() == "layer" and "beyond the control" in legend_of(axes)[-1]
    axes = new_axes()
    for result in (first, second, first):
        result.plot(axes, panel="null")
    assert axes.get_title() == ""


def test_overlaid_curves_line_up_by_layer():
    def places(*layer_names):
        axes = new_axes()
        for names in layer_names:
            rs.compare(dict.fromkeys(names, X["late"]), SHARED, **FEW).plot(axes, panel="depth")
        return axes.lines[-2].get_xdata().tolist(), axes.get_xlabel()

    assert places(["layer0", "layer1"], ["layer4", "layer8"]) == ([4, 8], "layer of x")
    assert places("abc", "ac") == ([0, 2], "layer of x")
    assert places("abc", "de") == ([0, 1], "number, or place in order")


def test_axes_carry_the_models_names_which_are_never_stored(result):
    def labels(result, **options):
        axes = result.plot(new_axes(), **options)
        return axes.get_ylabel().removeprefix("layer of "), axes.get_xlabel().removeprefix("layer of ")

    vit, gpt = named(X, "google/vit"), named(Y, "runs/gpt2/")
    found = rs.compare(vit, gpt, **FEW)
    assert labels(found) == labels(found.at(0.1)) == ("vit", "gpt2")
    assert labels(found, names=("$a$", "b")) == (r"\$a\$", "b")
    assert found.to_dict() == result.to_dict() and labels(comparison_from_dict(found.to_dict())) == ("x", "y")
    for options in ({"control": LABELS}, {"block": 20}, {"preprocess": "unit"}):
        assert labels(rs.compare(vit, gpt, **FEW, **options)) == ("vit", "gpt2")
    assert labels(rs.compare(vit, named(Y, "vit"), **FEW)) == ("vit (x)", "vit (y)")
    assert labels(rs.compare(named(X, "vit", untrained=True), Y, **FEW)) == ("vit (untrained)", "y")
    vit, gpt = vit.select("late"), gpt.select("late")
    for each in (rs.compare_items(vit, gpt), rs.sample_curve(vit, gpt, **FEW)):
        assert each.plot(new_axes()).get_title().startswith("vit with gpt2")
    assert rs.difference(vit, gpt, SHARED, **FEW).plot(new_axes()).get_yticklabels()[0].get_text() == "gpt2"


def test_the_commands_name_models_by_provenance_file_or_flag(cli, tmp_path, monkeypatch):
    figures = []
    monkeypatch.setattr(
        "repscope._show.figures.style.save_figure", lambda figure, path: figures.append(figure)
    )
    monkeypatch.chdir(tmp_path)
    named(X, "google/vit").save("a.safetensors")
    named(Y, "google/vit").save("tuned.safetensors")
    np.savez("plain.npz", **Y)

    def labels(*arguments):
        assert cli("compare", "a.safetensors", *arguments, "-m", "cka", "-K", 19, "--plot", "f.png").code == 0
        return figures[-1].axes[0].get_ylabel(), figures[-1].axes[0].get_xlabel()

    assert labels("plain.npz") == ("layer of vit", "layer of plain")
    assert labels("tuned.safetensors") == ("layer of a", "layer of tuned")
    loaded = rs.compare(rs.load("a.safetensors"), rs.load("plain.npz").select("*l*").take(slice(None)), **FEW)
    assert loaded.plot(new_axes()).get_xlabel() == "layer of plain"
    flags = ["--name", "A, big", "--name", "B"]
    assert labels("plain.npz", *flags) == ("layer of A, big", "layer of B")
    assert "once for each file" in cli("items", "a.safetensors", "plain.npz", *flags[:2]).err
    cli("models", "a.safetensors", "plain.npz", *flags, "--csv", "m.csv")
    assert pd.read_csv("m.csv").loc[0, ["first", "second"]].tolist() == ["A, big", "B"]
    assert "name of its own" in cli("models", "a.safetensors", "plain.npz", *flags[:2] * 2).err
    subjects = ["--subject", "plain.npz:late", "-m", "cka", "-K", 19, "--no-interval", "--csv", "s.csv"]
    cli("subjects", "--model", "a.safetensors", *flags[2:], *subjects)
    assert pd.read_csv("s.csv").model.tolist() == ["B"]


def test_a_probe_of_a_quantity_is_not_labelled_as_a_share_of_rows():
    axes = rs.geometry.probe_curve(SHARED, SHARED[:, 0], continuous=True).plot(new_axes())
    assert "R²" in axes.get_ylabel() and "%" not in axes.yaxis.get_major_formatter()(0.5)
    assert "commonest class" not in legend_of(axes)


@pytest.mark.parametrize(
    ("ending", "real", "drawn"),
    [("pdf", b"/FontFile2", b"/Type3"), ("eps", b"/FontType 42", b"TrueType to Type 3")],
)
def test_files_embed_real_fonts(result, small_font, cli, tmp_path, ending, real, drawn):
    np.save(tmp_path / "x.npy", SHARED)
    cli("compare", *[tmp_path / "x.npy"] * 2, "-m", "cka", "-K", 19, "--plot", tmp_path / f"command.{ending}")
    result.plot(panel="depth").savefig(tmp_path / f"python.{ending}")
    for name in ("command", "python"):
        content = (tmp_path / f"{name}.{ending}").read_bytes()
        assert real in content and drawn not in content and b".partial" not in content
    assert (matplotlib.rcParams["pdf.fonttype"], matplotlib.rcParams["ps.fonttype"]) == (3, 3)


def test_pages_of_a_pdf_are_written_for_the_fonts_that_it_will_hold(result, small_font):
    """PdfPages embeds its fonts on closing, under the user's settings. Other codes would garble the text."""
    contents = []
    for save in (lambda figure, pages: pages.savefig(figure), partial(Figure.savefig, format="pdf")):
        with PdfPages(file := io.BytesIO(), metadata={"CreationDate": None}) as pages:
            save(result.plot(panel="depth"), pages)
        contents.append(file.getvalue())
    assert contents[0] == contents[1]


def test_a_band_stays_pale_in_postscript(caplog):
    figure = examples()["ProbeCurve"].plot(color="black", legend=False)
    figure.axes[0].set_axis_off()  # no text, whose font is slow to embed
    figure.savefig(file := io.BytesIO(), format="ps")
    assert b"0.8 setgray" in file.getvalue() and "transparency" not in caplog.text
    assert figure.axes[0].collections[0].get_alpha() == 0.2


def test_the_diagonal_panel_shows_the_pairs_that_the_aggregate_takes():
    x = {"a": SHARED, "b": SHARED**2}
    result = rs.compare(x, dict(reversed(x.items())), aggregate="diagonal", **FEW)
    curve = result.plot(new_axes(), panel="diagonal").lines[0].get_ydata()
    assert curve == pytest.approx([1, 1]) and result.raw == pytest.approx(1)


def test_a_single_numbered_layer_stands_at_its_depth():
    layers = rs.Features([SHARED, SHARED**2, SHARED**3])
    axes = rs.compare(X, layers, **FEW).plot(new_axes(), panel="depth-y")
    rs.compare(X, layers.select("layer2"), **FEW).plot(axes, panel="depth-y", label="alone")
    assert [list(line.get_xdata()) for line in axes.lines if line.get_label() == "alone"] == [[2]]


def test_a_distance_between_models_says_which_way_it_runs():
    result = rs.compare_models({"a": X, "b": Y}, "imbalance")
    assert "lower is closer" in result.plot(new_axes(), panel="depth").get_ylabel()
    assert result.plot(new_axes(), panel="table").get_ylabel() == "model as x"


def test_the_results_of_several_layers_share_one_panel():
    assert {"early", "late"} <= set(
        legend_of(rs.geometry.intrinsic_dimension(X, "gride", k=4).plot().axes[0])
    )
    with pytest.raises(rs.InputError, match="single numbers"):
        rs.geometry.intrinsic_dimension(X).plot()
