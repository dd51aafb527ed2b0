"""The page of notes, from the codes in the source and the meanings in messages.toml.

`python -m manual.messages` writes it.
"""

import ast
import tomllib
from pathlib import Path

from manual import ManualError

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "messages.md"

_MAKERS = ("Note", "Aside", "about")  # whose first argument is the code
_OF_THE_BASE = {"withheld", "given"}
_INTRODUCTION = """# Notes and their codes

A note is a true remark beside an answer that is right. Where repscope cannot answer rightly, it withholds the
number or raises `rs.InputError`. An `rs.AmbiguousInput` is one whose `readings` give the options that choose
each way on.

Programs should go by `note.code`, since the words may change. This page is generated from the source.
"""


def codes_in_source() -> set[str]:
    codes = set(_OF_THE_BASE)
    for path in (ROOT / "src").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and isinstance(code := _code_of(call), ast.Constant):
                codes.add(str(code.value))
    return codes


def _code_of(call: ast.Call) -> ast.expr | None:
    name = ast.unparse(call.func)
    if name == "Remark":
        return next((each.value for each in call.keywords if each.arg == "code"), call.args[-1])
    return call.args[0] if name in _MAKERS else None


def page() -> str:
    sections = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    if differing := codes_in_source() ^ {code for meanings in sections.values() for code in meanings}:
        raise ManualError(f"Only one of the source and messages.toml has the codes {sorted(differing)}.")
    parts = [_INTRODUCTION]
    for title, meanings in sections.items():
        rows = "".join(f"| `{code}` | {meaning} |\n" for code, meaning in sorted(meanings.items()))
        parts.append(f"## {title}\n\n| Code | Meaning |\n|---|---|\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
