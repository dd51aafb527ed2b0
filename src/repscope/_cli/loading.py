"""The flags that say how to read files."""

from typing import TYPE_CHECKING, Annotated

from repscope._base import one_of
from repscope._cli.flags import Flags, argument, option, switch, whole
from repscope._cli.spelling import LOAD_OPTIONS, reading

if TYPE_CHECKING:
    from repscope._data import Features
    from repscope._io import Source

File = Annotated[str, argument("FILE[:KEY]", "A file or folder of features.")]
SideA = Annotated[str, argument("A", "A file, FILE:KEY or folder of features; x in the result.")]
SideB = Annotated[str, argument("B", "The same items in another representation; y.")]
Layers = Annotated[str | None, option("PATTERN", "Only these layers.")]
LayerAxis = Annotated[int | None, whole("The axis that counts layers in a stacked array.")]
Pool = Annotated[str | None, option("HOW", "flatten or mean, for layers with tokens or pixels.")]
Ids = Annotated[str | None, option("FILE[:COLUMN]", "One id per row, from a second file.")]
Stack = Annotated[str | None, option("HOW", "batches or items, for pieces of one layer's rows.")]
NoRdm = Annotated[bool, switch("Read as features what looks like a dissimilarity matrix.")]


def _as_rdm(rdm: bool, no_rdm: bool) -> bool | None:
    """The option `rdm` of `load`, which is None if neither flag says."""
    return rdm if rdm or no_rdm else None


class FilesFlags(Flags):
    """For files that are all read in one way."""

    layers: Layers = None
    layer_axis: LayerAxis = None
    pool: Pool = None
    rdm: Annotated[bool, switch("Read each array as a dissimilarity matrix.")] = False
    no_rdm: NoRdm = False
    stack: Stack = None

    def source(self, path: str) -> "Source":
        from repscope._io import Source

        options = self.keywords()
        options["rdm"] = _as_rdm(self.rdm, options.pop("no_rdm"))
        return Source(path, **options)


class OneFileFlags(FilesFlags):
    ids: Ids = None


class SidesFlags(Flags):
    """For sides that are read each in its own way. The field `layers_a` is the option `layers` of side a."""

    no_rdm: NoRdm = False

    def is_rdm(self, side: str) -> bool:
        raise NotImplementedError

    def load(self, path: str, side: str) -> "Features":
        from repscope._io import Source

        given = {name.removesuffix(f"_{side}"): value for name, value in self.keywords().items()}
        options = {name: given[name] for name in LOAD_OPTIONS if name in given}
        options["rdm"] = _as_rdm(self.is_rdm(side), self.no_rdm)
        with reading(side):
            return Source(path, **options).load()


class PairFlags(SidesFlags):
    rdm: Annotated[str | None, option("a|b|both", "Which inputs are dissimilarity matrices.")] = None
    layers_a: Annotated[str | None, option("PATTERN", "Layers of A, as 'layer1?,layer2'.")] = None
    layers_b: Annotated[str | None, option("PATTERN", "Layers of B.")] = None
    ids_a: Ids = None
    ids_b: Ids = None
    stack_a: Stack = None
    stack_b: Stack = None
    layer_axis: LayerAxis = None
    pool: Pool = None

    def is_rdm(self, side: str) -> bool:
        return self.rdm is not None and one_of("--rdm", self.rdm, ("a", "b", "both")) in (side, "both")
