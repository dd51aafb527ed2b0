"""From the words of a command line to the call of a command."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from cyclopts import App, Argument, CycloptsError, Parameter

from repscope._base import InputError
from repscope._base.fixes import spelled
from repscope._cli.flags import Flags
from repscope._cli.help import HELP_FLAGS, help_on
from repscope._cli.spelling import as_flag

# No --no-x or --empty-x beside a flag, no value is read as JSON, and a repeated flag takes its last value.
_PLAIN = Parameter(negative=(), json_list=False, json_dict=False, allow_repeating=True)


def run_command(name: str, words: Sequence[str]) -> int:
    """Run a command with the words that follow its name, and return the exit code."""
    before_files = words[: words.index("--")] if "--" in words else words
    if set(before_files) & set(HELP_FLAGS):
        print(help_on(name, declared(name).values()))
        return 0

    try:
        command, given, _ = _parser(name).parse_args(words)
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
    return App(
        name=name,
        default_command=partial(command, **groups),
        default_parameter=_PLAIN,
        help_flags=(),
        version_flags=(),
        print_error=False,
        exit_on_error=False,
    )


def declared(name: str) -> dict[str, Argument]:
    """A command's arguments and flags, by the names of their fields."""
    everything = _parser(name).assemble_argument_collection()
    return {each.field_info.name: each for each in everything if not each.children}
