"""`repscope demo`."""

from pathlib import Path
from typing import Annotated

from repscope._cli.analysis import Seed
from repscope._cli.flags import option
from repscope._cli.printing import print_table, say


def command(
    *, out: Annotated[Path, option("DIR", "Where to put the picture.")] = Path("repscope-demo"), rng: Seed = 0
) -> None:
    from repscope._demo.figure import demo_figure
    from repscope._demo.run import CASES, run_demo
    from repscope._show.figures.style import save_figure

    rows = run_demo(rng)
    print("Linear CKA between the hidden layers of two networks, on handwritten digits.\n")
    print_table(
        ["case", "width", "raw", "chance", "calibrated", "p"],
        [
            [case, width, *(f"{value:.3f}" for value in (r.raw, r.chance, r.calibrated, r.pvalue))]
            for case, width, r in rows
        ],
    )
    print()
    for case, meaning in CASES.items():
        print(f"{case}: {meaning}")
    save_figure(demo_figure(rows), out / "demo.png")
    say(f"\nPicture: {out / 'demo.png'}")
