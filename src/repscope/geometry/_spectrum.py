"""The spectrum of a layer, of its class means or of a Jacobian, and the dimensions read from it."""

import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import Aside, InputError, Note, Undefined, UndefinedError, Withheld, counted, whole_number
from repscope._chance.orders import places_in_group
from repscope._chance.streams import Streams
from repscope._data import RDM, Kernel, as_features
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result, announced
from repscope._show.text import figure
from repscope.geometry._classes import Classes, class_means
from repscope.geometry._cloud import Cloud
from repscope.geometry._dependence import FEW_UNITS, own_units
from repscope.geometry._layers import one_or_all
from repscope.geometry._matrices import read_matrix
from repscope.geometry._noise import components_above_chance, white_noise_spectrum
from repscope.geometry._sampling import draw_count
from repscope.geometry._singular import Singular, above_rounding, singular_values

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

WINDOW = (10, 50)
_CORRECTED = "participation_ratio_corrected"
_MOST_BIAS = 1.25  # the corrected participation ratio over the plain one, beyond which ranks are lower bounds
_POINT = 0.1  # a relative radius under which rows have a mean cosine of over 0.99


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Drawn, Result):
    """How variance is spread over directions. Below, s are singular values and l eigenvalues.

    The panels of `plot()` are the "spectrum" beside white noise, and the best "error" at each rank.

    Attributes:
        kind: "features", "RDM", "kernel", "class means" or "Jacobian".
        n, d: The shape of the matrix. For an RDM or a kernel, d is the dimension that its points span.
        ceiling: The largest rank that this shape allows.
        singular_values: s, largest first, without those that float64 cannot tell from zero.
        eigenvalues: l = s²/(n − 1) for features, s²/n for n class means, s² for a Jacobian.
        participation_ratio: (Σl)²/Σl². It reads low unless n is far above it.
        participation_ratio_corrected: The same without that bias. May exceed d. Like parallel analysis, it
            takes one random row of each stored group or repeated item.
        effective_rank: exp of the entropy of l/Σl.
        rankme: exp of the entropy of s/Σs, without centring the features. NaN for an RDM.
        stable_rank: Σl/l₁.
        decay_exponent: α of lᵢ ∝ i^(−α), fitted over the ranks `decay_window`, with R² `decay_fit`.
        white_noise: Four of these figures for independent noise of the same shape (features only).
        cka_chance: The mean linear CKA under shuffled pairing with a layer of the same participation
            ratio. Against another layer it is the geometric mean of the two layers' values.
        components_above_chance: The count by parallel analysis, or None without permutations.
        at_least: Whether the rows are so few that the uncorrected ratio and ranks are lower bounds.
        relative_radius: The rows' distance from their mean over that from the origin, in root mean squares.
            Near 0 they are nearly one point. None where the origin is not known.
    """

    kind: str
    n: int
    d: int
    ceiling: int
    singular_values: np.ndarray
    eigenvalues: np.ndarray
    participation_ratio: float
    effective_rank: float
    rankme: float
    stable_rank: float
    decay_exponent: float
    decay_window: tuple[int, int]
    decay_fit: float
    participation_ratio_corrected: float = math.nan
    white_noise: dict[str, float] | None = None
    cka_chance: float = math.nan
    components_above_chance: int | None = None
    at_least: bool = False
    relative_radius: float | None = None

    def low_rank_error(self, rank: int) -> float:
        """The relative Frobenius error of the best approximation of this rank (Eckart and Young)."""
        return float(self._errors()[min(whole_number("rank", rank, 0), len(self.singular_values))])

    def rank_for(self, tolerance: float) -> int:
        """The least rank whose `low_rank_error` is at most `tolerance`. 0.1 keeps 99% of the variance."""
        if not isinstance(tolerance, numbers.Real) or not 0 <= tolerance <= 1:
            raise InputError(f"tolerance is {tolerance!r}, but must lie from 0 to 1, such as 0.1.")
        return int(np.argmax(self._errors() <= tolerance * (1 + 1e-12)))

    def _shares(self) -> np.ndarray:
        squares = (self.singular_values / self.singular_values[0]) ** 2
        return squares / squares.sum()

    def _noise_shares(self) -> np.ndarray | None:
        return None if self.white_noise is None else white_noise_spectrum(self.n, self.d)

    def _errors(self) -> np.ndarray:
        tails = np.cumsum((self.singular_values[::-1] / self.singular_values[0]) ** 2)[::-1]
        return np.sqrt(np.append(tails, 0) / tails[0])

    @property
    def _as_point(self) -> str:
        """What no figure of the centred rows shows, if it is so."""
        if self.relative_radius is None or self.relative_radius >= _POINT:
            return ""
        return f"nearly a single point, as rows differ by {self.relative_radius:.2g} of their length"

    def _verdict(self) -> str:
        ratio, baselines = figure(self.participation_ratio), []
        text = "Participation ratio "
        text += f"at least {ratio}" if self.at_least else f"{ratio} of at most {self.ceiling:,}"
        if not math.isnan(self.participation_ratio_corrected):
            baselines.append(f"{figure(self.participation_ratio_corrected)} corrected for sample size")
        if self.white_noise is None:
            text += f" for the {self.kind}"
        else:
            baselines.append(
                f"white noise of this shape reads {figure(self.white_noise['participation_ratio'])}"
            )
        text += f" ({'; '.join(baselines)})" if baselines else ""
        text += f". Rank {self.rank_for(0.1):,} keeps 99% of the sum of squares."
        if self.components_above_chance is not None:
            text += f" Components above chance: {self.components_above_chance}."
        return f"{self._as_point.capitalize()}. {text}" if self._as_point else text

    def to_frame(self) -> "DataFrame":
        """One row per rank. `share` is of the sum of squares, and `noise_share` is that of white noise."""
        count, noise = len(self.singular_values), self._noise_shares()
        columns = {"rank": np.arange(1, count + 1), "singular_value": self.singular_values}
        columns |= {"eigenvalue": self.eigenvalues, "share": self._shares()}
        if noise is not None:
            columns["noise_share"] = np.pad(noise, (0, count))[:count]
        return frame(columns | {"low_rank_error": self._errors()[1:]})

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import spectrum_layout

        return spectrum_layout(self.kind, self._shares(), self._errors(), self._noise_shares())


def spectrum(x: Any, permutations: int = 0, *, window: tuple[int, int] = WINDOW, rng: Any = 0) -> Any:
    """The covariance spectrum of features, as a `Spectrum`; for several layers, a dict of them by name.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        permutations: Draws for parallel analysis, which costs three decompositions each. 0 skips it.
        window: The first and last rank, from 1, over which the decay exponent is fitted.
        rng: An int, a Generator, or None.
    """
    draws, ranks, streams = draw_count(permutations), _window(window), Streams.of(rng)
    features = as_features(x, "x")
    units = own_units(features)
    return one_or_all(features, lambda layer: measure_spectrum(layer, units, draws, streams, ranks))


def class_mean_spectrum(x: Any, labels: Any, *, window: tuple[int, int] = WINDOW) -> Any:
    """The `Spectrum` of the class means about their unweighted mean; a dict of them for several layers.

    Whether the means differ by more than chance is the question of `collapse`.
    """
    features, ranks = as_features(x, "x"), _window(window)
    classes = Classes.read(labels, features, least=1)

    def measure(layer: Cloud) -> Spectrum:
        means = class_means(layer, classes.codes[None], classes.counts)[0]
        values = np.linalg.svd(means - means.mean(axis=0), compute_uv=False)[: len(means) - 1]
        if values[0] < 1e-12:
            raise UndefinedError(f"{layer.what} has the same mean in every class, so they span nothing.")
        kept = above_rounding(values, max(means.shape))
        return _of_matrix("class means", means.shape, len(values), kept * layer.size, len(means), ranks)

    return one_or_all(features, measure)


def jacobian_spectrum(jacobian: Any, *, window: tuple[int, int] = WINDOW) -> Spectrum:
    """The `Spectrum` of an (outputs, inputs) matrix, which is not centred and has no sampling error."""
    if isinstance(jacobian, RDM | Kernel):
        raise InputError(
            f"jacobian is {jacobian!r}, but must be a plain matrix. For its points use spectrum."
        )
    matrix, _ = read_matrix(jacobian, "jacobian")
    values = np.linalg.svd(matrix, compute_uv=False)
    if values[0] == 0:
        raise InputError("jacobian is all zeros, so it has no spectrum: the map is flat at this point.")
    kept = above_rounding(values, max(matrix.shape))
    return announced(_of_matrix("Jacobian", matrix.shape, len(values), kept, 1, _window(window)))


def measure_spectrum(
    layer: Cloud, units: np.ndarray | None, draws: int, streams: Streams, window: tuple[int, int] = WINDOW
) -> Spectrum:
    """`units` join the rows that depend on each other."""
    n, d, notes, whole = layer.n, layer.d, list[Note](), singular_values(layer)
    # Rounding to the source's type adds a floor of noise, whose slope says nothing of the features.
    resolved = whole.centred > layer.grain * (math.sqrt(n) + math.sqrt(d))
    fields = dimensions_of(whole.centred) | _decay(whole.centred[resolved], window, notes)
    if units is None or units.max() + 1 >= FEW_UNITS:
        sample = layer if units is None else _one_of_each(layer, units, streams)
        corrected = _corrected_ratio(whole if units is None else singular_values(sample), sample.n, notes)
        components = components_above_chance(sample, draws, streams, notes) if draws else None
    else:
        cause = f"it needs {FEW_UNITS} independent rows, and these are {counted(units.max() + 1, 'group')}."
        if draws:
            raise InputError(f"Parallel analysis is undefined: {cause} Pass independent rows without groups.")
        notes.append(Withheld(_CORRECTED, f"{_CORRECTED} is undefined: {cause}"))
        corrected, components = math.nan, None
    white_noise, (rankme, radius) = _white_noise(layer, window, notes), _about_origin(layer, whole, notes)
    with np.errstate(over="ignore"):
        singular = whole.centred * layer.size
    return Spectrum(
        kind="features" if layer.pairs is None else layer.pairs.kind,
        n=n,
        d=d,
        ceiling=min(n - 1, d),
        singular_values=singular,
        eigenvalues=_eigenvalues(singular, n - 1, notes),
        participation_ratio_corrected=corrected,
        rankme=rankme,
        white_noise=white_noise,
        cka_chance=fields["participation_ratio"] / (n - 1),
        components_above_chance=components,
        at_least=corrected > _MOST_BIAS * fields["participation_ratio"],
        relative_radius=radius,
        notes=tuple(notes),
        **fields,
    )


def _white_noise(layer: Cloud, window: tuple[int, int], notes: list[Note]) -> dict[str, float] | None:
    if layer.pairs is not None:
        text = (
            f"The {layer.pairs.kind} does not tell how many columns its points had, so there is no white "
            "noise to compare with, and d is the dimension that they span."
        )
        notes.append(Aside("width-unknown", text))
        return None
    noise = np.sqrt(white_noise_spectrum(layer.n, layer.d))
    return {**dimensions_of(noise), "decay_exponent": _decay(noise, window, [])["decay_exponent"]}


def _one_of_each(layer: Cloud, units: np.ndarray, streams: Streams) -> Cloud:
    return layer.of(layer.values[places_in_group(units, streams.child("one of each").generator()) == 0])


def _about_origin(layer: Cloud, singular: Singular, notes: list[Note]) -> tuple[float, float | None]:
    """RankMe and the relative radius."""
    if layer.offset is not None:  # it is taken off only where it dwarfs all the rest
        return 1.0, 0.0
    values = singular.uncentred if layer.pairs is None else layer.pairs.uncentred_singular_values()
    if values is None:
        notes.append(Withheld("rankme", "rankme is undefined: distances do not tell where the origin is."))
        return math.nan, None
    unit = 1.0 if layer.pairs is None else layer.size / layer.pairs.size
    return entropy_rank(values), float(unit * np.linalg.norm(singular.centred) / np.linalg.norm(values))


def _of_matrix(
    kind: str, shape: tuple[int, ...], ceiling: int, values: np.ndarray, divisor: int, window: tuple[int, int]
) -> Spectrum:
    notes: list[Note] = [
        Withheld(_CORRECTED, f"The rows of the {kind} are no sample, so no figure is corrected.")
    ]
    fields = dimensions_of(values) | _decay(values, window, notes)
    fields["rankme"] = entropy_rank(values)
    eigenvalues = _eigenvalues(values, divisor, notes)
    return Spectrum(kind, shape[0], shape[1], ceiling, values, eigenvalues, notes=tuple(notes), **fields)


def _window(window: Any) -> tuple[int, int]:
    if np.shape(window) != (2,):
        raise InputError(f"window is {window!r}, but must be a first and a last rank, such as (10, 50).")
    first = whole_number("The start of window", window[0])
    return first, whole_number("The end of window", window[1], first + 2)


def _eigenvalues(values: np.ndarray, divisor: int, notes: list[Note]) -> np.ndarray:
    with np.errstate(over="ignore"):
        eigenvalues = values**2 / divisor
    if eigenvalues[0] == np.inf or eigenvalues[-1] == 0:
        text = "Some eigenvalues lie beyond float64's range. No ratio or rank is affected."
        notes.append(Aside("eigenvalues-out-of-range", text))
    return eigenvalues


def dimensions_of(values: np.ndarray) -> dict[str, Any]:
    shares = (values / values[0]) ** 2
    return {
        "participation_ratio": float(shares.sum() ** 2 / (shares @ shares)),
        "effective_rank": entropy_rank(shares),
        "stable_rank": float(shares.sum()),
    }


def entropy_rank(values: np.ndarray) -> float:
    shares = values / values.sum()
    return float(np.exp(-shares @ np.log(shares)))


def _corrected_ratio(singular: Singular, n: int, notes: list[Note]) -> float:
    """The ratio of the U-statistics for (tr Σ)² and tr Σ², from the centred Gram's eigenvalues."""
    gram, fourth = singular.centred**2, singular.fourth
    trace, frobenius = float(gram.sum()), float(gram @ gram)
    top = 2 * frobenius + (n * n - 3 * n + 1) * trace**2 - n * (n - 1) * fourth
    bottom = (n - 1) * (n - 2) * frobenius + trace**2 - n * (n - 1) * fourth
    if n >= 4 and min(top, bottom) > 1e-12 * n * n * frobenius:
        return top / bottom
    if n < 4:
        why = f"{n} rows are too few to estimate it. Use more rows"
    else:
        why = "one row holds all the variance" if fourth > trace**2 / 2 else "the rows share no direction"
    notes.append(Undefined(_CORRECTED, f"{_CORRECTED} is undefined: {why}."))
    return math.nan


def _decay(values: np.ndarray, window: tuple[int, int], notes: list[Note]) -> dict[str, Any]:
    first, last = window[0], min(window[1], len(values))
    exponent = fit = math.nan
    if last - first < 2:
        last = window[1]
        cause = (
            f"decay_exponent is undefined: it needs 3 eigenvalues from rank {first} on, and there are "
            f"{len(values)} in all. Pass another window."
        )
        notes.append(Withheld("decay_exponent", cause))
    else:
        ranks, logs = np.log(np.arange(first, last + 1)), 2 * np.log(values[first - 1 : last])
        ranks, logs = ranks - ranks.mean(), logs - logs.mean()
        exponent = float(-(ranks @ logs) / (ranks @ ranks))
        fit = float(exponent**2 * (ranks @ ranks) / (logs @ logs)) if logs @ logs > 1e-20 else 1.0
    return {"decay_exponent": exponent, "decay_window": (first, last), "decay_fit": fit}
