"""From the words of a command line to the call of a command, and the help on it."""

import inspect
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from cyclopts import App, Argument, CycloptsError, Parameter

from repscope._base import InputError, one_of
from repscope._base.fixes import spelled
from repscope._cli.flags import Flags
from repscope._cli.spelling import as_flag
from repscope._version import __version__

COMMANDS = (
    "demo",
    "compare",
    "difference",
    "models",
    "items",
    "subjects",
    "inspect",
    "metrics",
    "extract",
    "trials",
    "study",
    "geometry",
    "reproduce",
)
_HELP_FLAGS = ("-h", "--help")
_HELP_ROW = {", ".join(_HELP_FLAGS): "Show this message and exit."}
_WIDTH, _WIDEST_LABEL = 80, 28  # of the help, in characters
# No --no-x or --empty-x beside a flag, no value is read as JSON, and a repeated flag takes its last value.
_PLAIN = Parameter(negative=(), json_list=False, json_dict=False, allow_repeating=True)


def run(words: Sequence[str]) -> int:
    """Do what the words say, and return the exit code."""
    if not words:
        print(overview(), file=sys.stderr)
        return 2
    name, *rest = words
    if name in (*_HELP_FLAGS, "--version"):
        print(f"repscope {__version__}" if name == "--version" else overview())
        return 0
    one_of("The command", name, COMMANDS)
    if set(rest[: rest.index("--")] if "--" in rest else rest) & set(_HELP_FLAGS):
        print(help_on(name))
        return 0

    try:
        command, given, _ = _parser(name).parse_args(rest)
    except CycloptsError as error:
        raise InputError(f"{error} See repscope {name} --help.") from None
    flags = {key: each for key, each in declared(name).items() if not each.is_positional_only()}
    with spelled(partial(as_flag, flags)):
        for value in given.arguments.values():
            if isinstance(value, Flags):
                value.check()
        return command(*given.args, **given.kwargs) or 0


def _command(name: str) -> Callable[..., int | None]:
    return import_module(f"repscope._cli.{name}").command


def _parser(name: str) -> App:
    """cyclopts wants a default for each group. It keeps none of its values, so it is made here."""
    command = _command(name)
    kinds = {key: kind for key, kind in command.__annotations__.items() if inspect.isclass(kind)}
    groups = {key: kind() for key, kind in kinds.items() if issubclass(kind, Flags)}
    quiet: dict[str, Any] = {
        "help_flags": (),
        "version_flags": (),
        "print_error": False,
        "exit_on_error": False,
    }
    return App(name=name, default_command=partial(command, **groups), default_parameter=_PLAIN, **quiet)


def declared(name: str) -> dict[str, Argument]:
    """A command's arguments and flags, by the names of their fields."""
    everything = _parser(name).assemble_argument_collection()
    return {each.field_info.name: each for each in everything if not each.children}


# The help is written here, since that of cyclopts loads rich, which doubles its time.
def overview() -> str:
    summaries = {name: str(_command(name).__doc__).splitlines()[0] for name in COMMANDS}
    sections = {"Options": {"--version": "Print the version.", **_HELP_ROW}, "Commands": summaries}
    return _page("COMMAND [OPTIONS]", "Measure neural representations against chance.", sections)


def help_on(name: str) -> str:
    arguments, options = {}, {}
    for each in declared(name).values():
        metavar = each.parameter.metavar or ""
        if each.is_positional_only():
            arguments[metavar] = _explained(each)
        else:
            options[f"{', '.join(sorted(each.names, key=len))} {metavar}".strip()] = _explained(each)
    sections = {"Arguments": arguments, "Options": options | _HELP_ROW}
    return _page(" ".join([name, "[OPTIONS]", *arguments]), inspect.getdoc(_command(name)) or "", sections)


def _explained(flag: Argument) -> str:
    text, default = flag.parameter.help or "", flag.field_info.default
    if flag.required:
        return f"{text}  [required]"
    if default in (None, (), flag.field_info.empty) or flag.is_flag():
        return text
    return f"{text}  [default: {', '.join(default) if isinstance(default, tuple) else default}]"


def _page(usage: str, about: str, sections: Mapping[str, Mapping[str, str]]) -> str:
    def filled(text: str, lead: str) -> str:
        hanging = " " * len(lead)
        return textwrap.fill(
            text, _WIDTH, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False
        )

    lines = [f"Usage: repscope {usage}"]
    for paragraph in about.split("\n\n"):
        lines += ["", filled(paragraph, "  ")]
    for title, rows in sections.items():
        if rows:
            lines += ["", f"{title}:"]
        width = min(_WIDEST_LABEL, max(map(len, rows), default=0))
        for label, text in rows.items():
            if len(label) > width:
                lines.append(f"  {label}")
                label = ""
            lines.append(filled(text, f"  {label:<{width}}  "))
    return "\n".join(lines)
