"""What `--help` prints. It is written here, since the help of cyclopts loads rich, which is slow."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts import Argument

# Each is the function `command` in the file of its name. The list of commands shows the first lines.
COMMANDS = {
    "demo": "Train small networks on handwritten digits, and show what calibration changes. "
    "Needs no download.",
    "compare": "Say how alike two representations are, beyond chance.",
    "difference": "Say whether X is closer to Y1 or to Y2.",
    "models": "Compare many models layer by layer, and test whether their conditions differ.",
    "items": "Say which items agree, and which may be mispaired.",
    "directions": "Say which directions are shared, which are one model's own, and which gained or lost.",
    "units": "Say which neurons or sparse latents have a partner.",
    "align": "Fit a map from one representation to another, or apply a saved map.",
    "subjects": "Which model explains these brains? With ceilings, and tests over items and subjects.",
    "searchlight": "Where in the brain? Maps of models or of information, with family-wise p-values.",
    "inspect": "Show how a file is read, and what is wrong with it.",
    "metrics": "List the metrics: direction, range, invariances, and when to use each.",
    "extract": "Run a model on a column of texts, images, sounds or videos, and save its layers.\n"
    "Run the same command again to resume after an interruption.",
    "trials": "Turn trials into one pattern per item, or into crossnobis RDMs.",
    "study": "Compare many models by many metrics, and write a table and a report.\n"
    "Exits with 1 if some pair failed.",
    "geometry": "Describe each layer's shape, beside what chance would give.",
    "reproduce": "Test the published claims, on simulated data or on a study.",
}
HELP_FLAGS = ("-h", "--help")
_HELP_ROW = {", ".join(HELP_FLAGS): "Show this message and exit."}
_WIDTH, _WIDEST_LABEL = 80, 28  # of the help, in characters


def overview() -> str:
    summaries = {name: about.splitlines()[0] for name, about in COMMANDS.items()}
    sections = {"Options": {"--version": "Print the version.", **_HELP_ROW}, "Commands": summaries}
    return _page("COMMAND [OPTIONS]", "Measure neural representations against chance.", sections)


def help_on(name: str, declared: "Iterable[Argument]") -> str:
    arguments, options = {}, {}
    for each in declared:
        metavar = each.parameter.metavar or ""
        if each.is_positional_only():
            arguments[metavar] = _explained(each)
        else:
            options[f"{', '.join(sorted(each.names, key=len))} {metavar}".strip()] = _explained(each)
    sections = {"Arguments": arguments, "Options": options | _HELP_ROW}
    return _page(" ".join([name, "[OPTIONS]", *arguments]), COMMANDS[name], sections)


def _explained(flag: "Argument") -> str:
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
    for paragraph in about.splitlines():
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
