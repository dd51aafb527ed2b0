"""Rules of the source that no import contract states."""

import ast
import re
from collections import Counter
from pathlib import Path

import repscope

ROOT = Path(repscope.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_no_flag_is_named_outside_the_command():
    texts = [(path, node.value) for path, node in nodes(ast.Constant) if isinstance(node.value, str)]
    flagged = [(path, text) for path, text in texts if re.search(r"(?<![\w-])--(?!upgrade)[a-z]", text)]
    assert flagged and [each for each in flagged if each[0].parts[0] != "_cli"] == []


def test_no_fix_is_spelled_at_import():
    for path, tree in TREES.items():
        constants = [line for line in tree.body if isinstance(line, ast.Assign | ast.AnnAssign)]
        texts = [node for line in constants for node in ast.walk(line) if isinstance(node, ast.JoinedStr)]
        assert [text for text in map(ast.unparse, texts) if "Fix(" in text] == [], path


def test_a_class_name_means_one_thing():
    counts = Counter(node.name for _, node in nodes(ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


def test_a_private_package_has_the_underscore_and_its_files_do_not():
    inner = [path for path in TREES if any(part.startswith("_") for part in path.parts[:-1])]
    assert [path for path in inner if path.name.startswith("_") and path.name != "__init__.py"] == []
