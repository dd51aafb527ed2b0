"""The report on reproduced claims."""

from collections.abc import Sequence

from repscope._base.files import PathLike
from repscope._reproduce.claim import Finding
from repscope._show.page import embed, write_page


def write_claims_report(findings: Sequence[Finding], path: PathLike, seed: int, full: bool) -> None:
    write_page(
        "reproduce.html",
        path,
        findings=findings,
        pictures=[embed(finding.plot(), f"The measurements of {finding.claim.name}") for finding in findings],
        seed=seed,
        full=full,
    )
