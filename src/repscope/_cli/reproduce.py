"""`repscope reproduce`."""

import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from repscope._base import InputError, one_of, whole_number
from repscope._base.json_values import plain
from repscope._cli.analysis import Seed, Workers
from repscope._cli.flags import argument, option, switch
from repscope._cli.outputs import Outputs
from repscope._cli.printing import print_table, say, tell

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._reproduce.claim import Finding

FULL_FOLDER = Path("repscope-reproduce")
_NAMES = (
    "width, null-energy, knn-null, depth, type-1, power, monotone, debiased, noise, snr, budget, groups or "
    "unequal-widths.  [default: all]"
)


def command(
    *names: Annotated[str, argument("[NAME]...", _NAMES)],
    full: Annotated[bool, switch("Use the paper's settings. Takes hours, and resumes if stopped.")] = False,
    rng: Seed = 0,
    out: Annotated[
        Path | None,
        option("DIR", f"Write each claim's figure and trials here.  [default with --full: {FULL_FOLDER}]"),
    ] = None,
    study: Annotated[
        Path | None,
        option("DIR", "Judge a finished study instead: does each metric's trend survive calibration?"),
    ] = None,
    workers: Workers = None,
    outputs: Outputs,
) -> None:
    if study is None:
        _claims(names, full, rng, out, workers, outputs)
    elif outputs.plot or outputs.report:
        raise InputError(
            "--study has no figure or report beside the study's own. Leave out --plot and --report."
        )
    elif names or full or rng or out:
        raise InputError(
            "--study reads a finished study and runs nothing. Leave out NAME, --full, --seed and --out."
        )
    else:
        _headline(study, outputs)


def _claims(
    names: tuple[str, ...], full: bool, seed: int, out: Path | None, workers: int | None, outputs: Outputs
) -> None:
    from repscope._compute.pool import threads
    from repscope._reproduce.claims import CLAIMS
    from repscope._reproduce.run import run_claim
    from repscope._reproduce.store import check_folder, write_claims_report, write_finding

    claims = [CLAIMS[one_of("NAME", name, CLAIMS)] for name in dict.fromkeys(names or CLAIMS)]
    if outputs.plot is not None and len(claims) > 1:
        raise InputError(
            f"--plot draws one claim, but {len(claims)} would run. Name one, or use --out DIR or --report."
        )
    whole_number("--seed", seed, least=0)
    folder = out or (FULL_FOLDER if full else None)
    findings = []
    with threads(workers):
        if folder is not None:
            folder = check_folder(folder, [claim.name for claim in claims])
        kept = folder / "trials" if folder is not None and full else None
        if kept is not None:
            tell(f"Finished trials are kept in {kept}. The same command resumes.")
        for claim in claims:
            findings.append(run_claim(claim, claim.full if full else claim.default, seed, kept))
            if not outputs.json:
                print(_text(findings[-1]), end="\n\n", flush=True)
            if folder is not None:
                write_finding(findings[-1], folder, seed, full)

    outputs.deliver(
        show=lambda: _tally(findings, folder, outputs),
        content=lambda: {"claims": [finding.to_dict() for finding in findings]},
        tables=lambda: [finding.to_frame() for finding in findings],
        figure=findings[0].plot,
        report=lambda path: write_claims_report(findings, path, seed, full),
    )


def _tally(findings: "list[Finding]", folder: Path | None, outputs: Outputs) -> None:
    failed = [finding.claim.name for finding in findings if not finding.holds]
    print(f"Claims that hold: {len(findings) - len(failed)} of {len(findings)}.", end="")
    print(f" Not holding: {', '.join(failed)}." if failed else "")
    if folder is not None:
        tell(f"Figures are in {folder}.")
    elif outputs.plot is None and outputs.report is None:
        tell("Add --out DIR for the figures.")


def _text(finding: "Finding") -> str:
    lines = [f"{finding.claim.name}: {finding.verdict}"]
    lines += textwrap.wrap(finding.claim.expected, 100, initial_indent="  ", subsequent_indent="  ")
    for check in finding.checks:
        mark = {True: "yes", False: "NO", None: ""}[check.holds]
        details = "; ".join(filter(None, (check.limits(), check.where)))
        lines.append(f"  {mark:<4}{check.what}: {check.value:.4g} ({details})")
    return "\n".join(lines)


def _headline(folder: Path, outputs: Outputs) -> None:
    from repscope.study.headline import headline

    table = headline(folder)
    outputs.deliver(
        show=lambda: _print_headline(table),
        content=lambda: {"headline": plain(table.to_dict("records"))},
        tables=lambda: [table],
    )


def _print_headline(table: "DataFrame") -> None:
    from repscope._show.text import wrap_note

    sections = [name for name in ("side", "number", "aggregate", "rows") if name in table]
    for (side, number, aggregate, *size), rows in table.groupby(sections, sort=False):
        at = f", at {size[0]:,} rows" if size else ""
        say(f"Agreement against the {number} of the {side} models, aggregate {aggregate}{at}")
        if (rows.verdict == "cannot tell").all():
            say(f"cannot tell. {rows.notes.iloc[0]}\n")
            continue
        scores = [name for name in ("raw", "calibrated", "gain") if f"{name}_rho" in table]
        print_table(
            ("metric", "alpha", "significant", *(f"{name} rho (p)" for name in scores), "verdict"),
            (
                (
                    row.metric,
                    f"{row.alpha:g}",
                    f"{row.significant} of {row.pairs}",
                    *(_correlation(getattr(row, f"{s}_rho"), getattr(row, f"{s}_pvalue")) for s in scores),
                    row.verdict,
                )
                for _, of_metric in rows.groupby("metric", sort=False)
                for row in of_metric.itertuples()
            ),
        )
        print()
    if (table.verdict != "cannot tell").any():
        print("alpha is that of the calibration. Each trend is tested at the study's own alpha.")
        if "gain_rho" in table:
            print("gain is a model's calibrated score less its untrained control's. The verdict ignores it.")
    for note in dict.fromkeys(filter(None, table.notes[table.verdict != "cannot tell"])):
        tell(wrap_note(note))


def _correlation(rho: float, pvalue: float) -> str:
    if math.isnan(pvalue):
        return ""
    return "flat" if math.isnan(rho) else f"{rho:+.2f} ({pvalue:.2g})"
