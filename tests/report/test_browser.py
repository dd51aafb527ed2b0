"""The reports as a reader meets them: in a browser, offline, on a desktop and on a phone."""

import shutil
from importlib import import_module

import pandas as pd
import pytest
from studies import make_study, write_model

import repscope as rs
from repscope._questions.common.report import write_report

pytestmark = pytest.mark.slow

NAME = '<script>document.title="ran"</script><img src=x> $\\frac{$ {{ 1 + 1 }} &amp; 模型'
LONG = "an_unbroken_name_" * 12


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("no Chromium is on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds each kind of report, with awkward names."""
    folder = tmp_path_factory.mktemp("reports")
    study = make_study(folder, 5, 2, {"names": [NAME, LONG]}, title=NAME, aggregate=["max", "mean"])
    for model in study["left"].values():
        model |= {"family": NAME, NAME: model["size"] % 7}
    control = write_model(folder / "control.safetensors", 1, 0, provenance={"model": NAME, "untrained": True})
    study["left"] |= {NAME: control, LONG: str(folder / "missing.npy")}
    rs.run_study(study, folder)
    x, y = (rs.load(folder / f"{name}.safetensors") for name in ("a1", "b1"))
    results = rs.compare(x, y, ["cka", "shape-distance"], interval=0.9)

    def write(question, result, names):
        page = import_module(f"repscope._questions.{question}.words").page(result, names)
        write_report(page, folder / f"{question}.html", names, [{"model": NAME}] + [{}] * (len(names) - 1))

    write("pair", results, (NAME, LONG))
    write("difference", rs.difference(x, y, x), (NAME, LONG, "y2"))
    items = rs.compare_items(
        *(rs.Features(side, [f"{NAME}{LONG}{row}" for row in range(x.n)]) for side in (x, y))
    )
    write("items", items, (NAME, LONG))
    models = {f"{NAME}{LONG}{number}": rs.load(folder / f"a{number}.safetensors") for number in range(4)}
    compared = rs.compare_models(models, conditions=[NAME, NAME, LONG, LONG], alpha=0.4, interval=0.9)
    write("models", compared, list(models))
    return folder


@pytest.fixture
def visit(browser, folder):
    """Opens a page offline, and fails the test if it asks for anything else or logs an error."""
    context, trouble = browser.new_context(offline=True), []

    def visit(name, width=1280):
        page, address = context.new_page(), (folder / name).as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(address)
        return page

    yield visit
    context.close()
    assert trouble == []


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(
    ("name", "pictures"), {"report": 4, "pair": 4, "difference": 1, "items": 1, "models": 3}.items()
)
def test_a_report_is_whole_fits_the_screen_and_keeps_names_as_text(visit, name, pictures, width):
    page = visit(f"{name}.html", width)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)").count(True) >= pictures
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    assert page.locator("script").count() == 0
    assert NAME in page.inner_text("main" if name == "models" else "h1")
    assert page.title() == page.inner_text("h1")
    assert f"repscope {rs.__version__}" in page.inner_text("#methods")


def test_a_score_shows_the_tables_numbers_and_leads_to_its_layers(visit, folder):
    page, table = visit("report.html"), pd.read_csv(folder / "results.csv")
    row = table.query("left == 'a3' and right == 'b1' and metric == 'cka' and aggregate == 'max'").iloc[0]
    cell = page.locator(".matrix").first.locator("tr", has_text="a3").locator("a").nth(1)
    assert cell.inner_text().split() == [f"{row.calibrated:.3f}", f"{row.raw:.3f}"]
    cell.click()
    card = page.locator(":target")
    card.locator("img").wait_for(state="visible")
    assert f"calibrated {row.calibrated:.3f}, raw {row.raw:.3f}" in card.inner_text()
    assert "8 of 56 results are missing" in page.inner_text("#verdict")


def test_a_trend_is_drawn_with_its_models_in_order_and_the_control_beneath(visit):
    chart = visit("report.html").locator("svg.trend").first
    marks = [mark.bounding_box() for mark in chart.locator(".mark.calibrated").all()]
    assert len(marks) == 5
    assert [mark["x"] for mark in marks] == sorted(mark["x"] for mark in marks)
    assert marks[-1]["y"] < marks[0]["y"] < chart.locator(".baseline.calibrated").bounding_box()["y"]
