"""The reference of the commands, which is what each prints for `--help`."""

from repscope._cli.parsing import COMMANDS, help_on, overview


def commands_page() -> str:
    sections = [f"## repscope {command}\n\n{_block(help_on(command))}" for command in COMMANDS]
    return "\n".join(["# Commands\n", _block(overview()), *sections])


def _block(text: str) -> str:
    return f"```text\n{text}\n```\n"
