"""`make docs` fails on each kind of fault. These tests build tiny sites; `make test` builds the real one."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import repscope as rs

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # Sphinx's, to its extensions

README = """# Front

## Documentation

| Page | Read it for |
|---|---|
| [Second](docs/b.md) | Links |
| [First](docs/a.md) | Anchors |
"""
SOUND_LINKS = """
[anchor](a.md#is-x-closer-to-y1), [own](#b), [front](../README.md#documentation), [file](../examples/x.py),
[folder](../examples), [folder again](../examples/), [elsewhere](https://example.invalid/page)

![picture](images/dot.png)
"""


@pytest.fixture
def manual(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    modules = {name: import_module(f"manual.{name}") for name in ("api", "build")}
    return SimpleNamespace(Error=import_module("manual").ManualError, **modules)


@pytest.fixture
def build(manual, tmp_path):
    """Build a site whose page b.md has this text."""

    def run(text, reference=None):
        files = {
            "README.md": README,
            "docs/a.md": "# A\n\n## Is `x` closer to y1?\n",
            "docs/b.md": f"# B\n\n{text}\n",
            "examples/x.py": 'print("<b>```")\n',
        }
        for folder in ("docs/images", "examples"):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / name).write_text(content, "utf-8")
        Image.new("L", (1, 1)).save(tmp_path / "docs/images/dot.png")
        return manual.build.build(tmp_path, tmp_path / "build", reference or {})

    return run


@pytest.mark.slow
def test_links_into_the_repository_lead_to_pages_and_the_navigation_follows_the_readme(build):
    site = build(SOUND_LINKS)
    page = (site / "docs/b.html").read_text("utf-8")
    for address in ("a.html#is-x-closer-to-y1", "../examples/x.py.html", "../examples.html"):
        assert f'href="{address}"' in page
    assert 'href="examples/x.py.html"' in (site / "examples.html").read_text("utf-8")
    assert "&lt;b&gt;```" in (site / "examples/x.py.html").read_text("utf-8")
    front = (site / "index.html").read_text("utf-8")
    assert re.findall(r'toctree-l1"><a [^>]*>(\w+)', front) == ["Second", "First"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "[page](gone.md)",
        "[file](../examples/gone.py)",
        "[anchor](a.md#gone)",
        "[own anchor](#gone)",
        "![picture](images/gone.png)",
        "![picture](https://example.invalid/gone.png)",
        '<img src="images/gone.png">',
        '<a href="a.html#gone">anchor</a>',
    ],
)
def test_a_fault_fails_the_build_and_is_named(manual, build, capsys, text):
    with pytest.raises(manual.Error) as error:
        build(text)
    assert re.search(r"docs/b\.(md|html).*gone", f"{capsys.readouterr().err}\n{error.value}")


def test_a_page_that_the_readme_does_not_list_fails_the_build(manual, build, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/new.md").write_text("# New\n")
    with pytest.raises(manual.Error, match=r"needs a row for docs/new\.md"):
        build("")


def test_a_lazy_name_is_shown_with_its_defaults_and_its_result(manual, build):
    pages = manual.api.api_pages()
    site = build("", {name: pages[name] for name in ("reference/repscope.rst", "reference/results.rst")})
    page = (site / "reference/repscope.html").read_text("utf-8")
    assert [
        name for name in rs.__all__ if callable(getattr(rs, name)) and f'id="repscope.{name}"' not in page
    ] == []
    assert "permutations=200" in re.sub("<[^>]*>", "", page)
    assert re.search(r'href="results\.html#[\w.]+\.Difference"', page)


def test_a_public_name_that_is_missing_fails_the_build(manual, monkeypatch):
    monkeypatch.setattr(rs, "__all__", [*rs.__all__, "gone"])
    with pytest.raises(manual.Error, match="lists gone as public"):
        manual.api.api_pages()


def test_a_public_name_or_a_result_without_a_docstring_fails_the_build(manual, monkeypatch):
    @dataclass
    class Bare:
        __module__ = "repscope._questions.pair.result"
        score: float

    def bare() -> list[Bare]: ...

    monkeypatch.setattr(rs.theory, "relu_bump", bare)
    with pytest.raises(manual.Error, match=r"docstring for repscope\.theory\.relu_bump, [\w.]+\.Bare\."):
        manual.api.api_pages()


def test_the_page_of_notes_lists_every_code_of_the_source_and_no_other(manual):
    messages = import_module("manual.messages")
    page = messages.PAGE.read_text("utf-8")
    assert set(re.findall(r"^\| `([\w-]+)`", page, re.M)) == messages.codes_in_source()
    assert {"constant-layer", "rows-without-direction", "repeats-move-together"} < messages.codes_in_source()
    assert page == messages.page()
