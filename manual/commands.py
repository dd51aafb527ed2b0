"""The reference of the commands, which is what each prints for `--help`."""

from typer.testing import CliRunner

from manual import ManualError
from repscope._cli import COMMANDS, app

WIDTH = 88  # characters that fit the page


def commands_page() -> str:
    sections = [f"## repscope {command}\n\n{_help(command)}" for command in COMMANDS]
    return "\n".join(["# Commands\n", _help(), *sections])


def _help(*command: str) -> str:
    done = CliRunner().invoke(app, [*command, "--help"], prog_name="repscope", terminal_width=WIDTH)
    if done.exit_code != 0:
        raise ManualError(f"repscope {' '.join(command)} --help failed: {done.exception!r}")
    return f"```text\n{done.output}```\n"
