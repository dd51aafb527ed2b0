"""The examples in the docs run, as do those of the last release, and the links lead somewhere."""

import json
import re
import shutil
import sys
import types
from contextlib import nullcontext
from pathlib import Path

import pytest
from hub import need_hub

import repscope as rs

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "benchmarks/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "examples").rglob("*.md")),
]
BLOCK = re.compile(
    r"^(?:<!-- needs: (hub|data) -->\n+)?```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)
RELEASED = json.loads((ROOT / "tests/fixtures/examples-fcb42b3.json").read_text("utf-8"))
# Released examples that need a false result, and how each now fails.
FALSE_RESULTS = {
    "assert free.pvalue < 0.01": rs.AmbiguousInput,  # unrelated clusters were called significant
    "and partial.pvalue <= 0.05": AssertionError,  # so were sides that share only an RDM's variable
}


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, request):
    """Run a block of a page, after the page's earlier blocks, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)  # dataclasses look their module up

    def run_block(page, needs, code):
        if needs == "hub":
            need_hub()
        if needs == "data":  # the files that the example names
            for name_in_code in set(re.findall(r'"(\w+\.npz)"', code)):
                shutil.copy(next(request.getfixturevalue("data").rglob(name_in_code)), tmp_path)
        exec(compile(code, page, "exec"), module.__dict__)
        return capsys.readouterr().out

    return run_block


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name)
def test_examples_run_and_print_what_the_page_shows(page, run):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    assert blocks
    for needs, code, shown in blocks:
        assert run(name(page), needs, code).split() == shown.split()


@pytest.mark.slow
@pytest.mark.parametrize("page", RELEASED)
def test_the_examples_of_the_last_release_still_run(page, run):
    """The words that they print may change, so those are not compared."""
    for block in RELEASED[page]:
        false_line = next((line for line in FALSE_RESULTS if line in block["code"]), None)
        with pytest.raises(FALSE_RESULTS[false_line]) if false_line else nullcontext():
            run(page, block["needs"], block["code"])


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme] == []
