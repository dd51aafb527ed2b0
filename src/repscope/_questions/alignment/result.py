"""The result of `align`."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from repscope._base import InputError, Note
from repscope._base.files import PathLike
from repscope._data import Features, as_features
from repscope._data.snapshot import reading
from repscope._questions.alignment.mapping import AffineMap, read_map, write_map
from repscope._questions.common.columns import refuse_pairwise, refuse_several_layers
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from repscope._show.figures.panels import Layout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Answer):
    """A map from x to y, with its scores on held-out items. The panel of `plot()` is "ranks".

    The mapped rows of x search the held-out rows of y by cosine.

    Attributes:
        layers: The names of the layer of x and the layer of y.
        gallery: The number of distinct rows of y that were searched.
        ranks: The place of each query's own partner among them.
        top1, top1_chance: The share of queries whose partner is first, and that under a random pairing.
        neighbours_kept, neighbours_chance: The share of the partner's ten nearest rows that are among the
            query's too, and that under a random pairing. A gallery of under 40 has fewer neighbours.
        r2: The share of y's variance that the map predicts. Guessing the mean gives 0.
        pvalue: Of the test that the mapped rows covary with their partners.
    """

    layers: tuple[str, str]
    gallery: int
    ranks: np.ndarray
    top1: float
    top1_chance: float
    neighbours_kept: float
    neighbours_chance: float
    r2: float
    pvalue: float
    _map: AffineMap
    _names: tuple[str, ...] = ("x", "y")

    def transform(self, x: Any) -> np.ndarray:
        """Rows of x's model, or a single vector, in the space of y.

        Of several layers, the one that the map was fitted from is used.
        """
        features = as_features(x, "x")
        if self.layers[0] in features and self.layers[0] != "layer0":  # which any bare array is called
            features = features.select(self.layers[0])
        refuse_several_layers({"x": features})
        (fitted, _), (given,) = self.layers, features
        if given != fitted and "layer0" not in (given, fitted):
            raise InputError(
                f"The map was fitted from the layer {fitted!r}, but x is {given!r}. Pass that layer; or if "
                "it only has another name, its bare array."
            )
        refuse_pairwise(features, "x")
        (values,) = features.values()
        is_vector = (
            values.shape[1] == 1 < len(self._map.mean_x) and not isinstance(x, Features) and np.ndim(x) == 1
        )
        return self._map.apply(values.T)[0] if is_vector else self._map.apply(values)

    def save(self, path: PathLike) -> None:
        """Write the map and its scores to a .safetensors file."""
        write_map(path, self._map, self.to_dict() | {"names": self._names})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote. No code in the file is run."""
        file = Path(path).expanduser()
        with reading(file, "a saved alignment"):
            affine, saved = read_map(file)
            values = {each.name: saved[each.name] for each in fields(cls) if not each.name.startswith("_")}
            values = {name: np.nan if value is None else value for name, value in values.items()}
            values |= {
                "layers": tuple(saved["layers"]),
                "ranks": np.array(saved["ranks"]),
                "notes": tuple(map(Note, saved["note_codes"], saved["notes"])),
            }
            return cls(**values, _map=affine, _names=tuple(saved["names"]))

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.alignment.figure import layout

        return layout(self.ranks, self.gallery, names)

    def _heading(self) -> str:
        return self.verdict

    def _verdict(self) -> str:
        text = (
            f"The {self.settings['method']} map puts the partner first among {self.gallery:,} for "
            f"{self.top1:.1%} of held-out items, where chance gives {100 * self.top1_chance:.2g}%, and keeps "
            f"{self.neighbours_kept:.0%} of the nearest neighbours"
        )
        is_chance = self.pvalue > self.settings["alpha"]
        return f"The map is not shown to be better than chance. {text}" if is_chance else text

    def _lines(self) -> Lines:
        layers = "" if self.layers == ("layer0", "layer0") else f", from {' to '.join(self.layers)}"
        return [
            ("r2", f"{self.r2:.3f}, where guessing the mean gives 0 (p = {self.pvalue:.2g})"),
            (
                "neighbours",
                f"{self.neighbours_kept:.1%} kept, where chance gives {self.neighbours_chance:.1%}",
            ),
            ("map", f"{len(self._map.mean_x):,} columns to {len(self._map.mean_y):,}{layers}"),
            ("tested on", f"{self.settings['design']}; then fitted to all {self.n:,}"),
        ]
