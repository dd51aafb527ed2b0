"""The flags that `directions`, `units` and `align` share."""

from typing import Annotated, Any

from repscope._cli.analysis import Alpha, Groups, Memory, Seed, Workers, labels_in
from repscope._cli.flags import Flags, option


class ColumnsFlags(Flags):
    layers: Annotated[str | None, option("PATTERN", "The layers of both A and B, as layer6.")] = None
    groups: Groups = None
    shuffle: Annotated[
        str | None,
        option("HOW", "As in compare: between, for groups; shift, for time.  [default: from the rows]"),
    ] = None
    alpha: Alpha = 0.05
    rng: Seed = 0
    workers: Workers = None
    memory: Memory = None

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"groups": labels_in(self.groups)}
