"""Gather the pages in one folder, run Sphinx on it, and check what comes out."""

import shutil
from pathlib import Path

from sphinx.cmd.build import build_main

from manual import ManualError
from manual.links import faults
from manual.navigation import navigation
from manual.pages import gather

SETTINGS = Path(__file__).parent  # the folder of conf.py


def build(root: Path, out: Path, reference: dict[str, str]) -> Path:
    """Build the site of the repository at `root`, with these generated pages, and return its folder."""
    source, site = out / "source", out / "site"
    for folder in (source, site):
        shutil.rmtree(folder, ignore_errors=True)  # Sphinx warns only about the pages that it reads anew

    pages = gather(root, source) | reference
    pages["README.md"] += navigation(root, list(reference))
    for name, text in pages.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text, "utf-8")

    options = ["--quiet", "--fail-on-warning", "--conf-dir", SETTINGS, "--doctree-dir", source / ".doctrees"]
    if build_main([str(argument) for argument in (*options, source, site)]) != 0:
        raise ManualError(f"Mend the warnings above. Pages in {source} are copies: edit their originals.")
    shutil.copy(site / "README.html", site / "index.html")
    if found := faults(site):
        raise ManualError("\n".join(found))
    return site
