"""The reference of the commands, which is what each prints for `--help`."""

from repscope._cli.help import COMMANDS, help_on, overview
from repscope._cli.parsing import declared


def commands_page() -> str:
    helps = {command: help_on(command, declared(command).values()) for command in COMMANDS}
    sections = [f"## repscope {command}\n\n{_block(text)}" for command, text in helps.items()]
    return "\n".join(["# Commands\n", _block(overview()), *sections])


def _block(text: str) -> str:
    return f"```text\n{text}\n```\n"
