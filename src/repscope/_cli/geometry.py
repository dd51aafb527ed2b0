"""`repscope geometry`."""

from pathlib import Path
from typing import Annotated, Any

from repscope._base import whole_number
from repscope._cli.analysis import Preprocess, Seed, Workers, labels_in
from repscope._cli.flags import Flags, option, switch, whole
from repscope._cli.loading import File, OneFileFlags
from repscope._cli.outputs import NamedOutputs
from repscope._cli.printing import print_table, say, tell_notes


class GeometryFlags(Flags):
    labels: Annotated[
        str | None, option("FILE[:COLUMN]", "One class per row: adds collapse and a probe.")
    ] = None
    groups: Annotated[str | None, option("FILE[:COLUMN]", "One group per row, if rows are dependent.")] = None
    shuffle: Annotated[str | None, option("HOW", "How labels move: within, between, both or free.")] = None
    permutations: Annotated[int, whole("Shuffles for each test.", "--permutations", "-K")] = 200
    parallel_analysis: Annotated[bool, switch("Count the components that beat chance. Slow.")] = False
    stability: Annotated[bool, switch("Find the subspaces that survive resampling. Slow.")] = False
    preprocess: Preprocess = None
    rng: Seed = 0

    def check(self) -> None:
        whole_number("--seed", self.rng, 0)

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"labels": labels_in(self.labels), "groups": labels_in(self.groups)}


def command(
    file: File,
    /,
    *,
    analysis: GeometryFlags,
    loading: OneFileFlags,
    workers: Workers = None,
    outputs: NamedOutputs,
) -> None:
    from repscope._compute.pool import threads
    from repscope.geometry import profile
    from repscope.geometry._table import tables

    (name,) = outputs.names_for([file])
    features = loading.source(file).load()
    with threads(workers):
        result = profile(features, **analysis.keywords())

    def show() -> None:
        for table in tables(result):
            print_table(table.header, table.rows)
            print()
            print_table(["column", "meaning"], table.legend)
            print()
        say(result.verdict)

    def report(path: Path) -> None:
        from repscope.geometry._report import write_geometry_report

        settings = {
            "labels": analysis.labels and Path(analysis.labels).name,
            "groups": analysis.groups and Path(analysis.groups).name,
            "shuffle": analysis.shuffle,
            "preprocess": analysis.preprocess,
            "seed": analysis.rng,
        }
        write_geometry_report(result, path, name, features.provenance, settings)

    outputs.deliver(
        show=show,
        content=result.to_dict,
        tables=lambda: [result.to_frame()],
        figure=lambda: result.plot(names=outputs.names or None),
        report=report,
    )
    tell_notes(result.notes)
