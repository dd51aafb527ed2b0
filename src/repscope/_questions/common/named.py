"""Models and subjects by name, and a label for each."""

from collections.abc import Mapping
from typing import Any

from repscope._base import InputError, listing
from repscope._data import Features, as_features
from repscope._data.features import one_for_each_layer
from repscope._data.foreign.labelled import is_rdms
from repscope._data.rows.ids import id_text, is_missing, is_pandas, unboxed
from repscope._data.rows.labels import as_categories, one_spelling, refuse_alike
from repscope._data.rows.names import RowNames
from repscope._data.rows.pairing import spelt_like


def label_of(name: str, entry: str = "model") -> str:
    return f"{entry} {name!r}"


def names_as_text(given: Mapping[Any, Any], entry: str) -> dict[str, Any]:
    named = {str(name): value for name, value in given.items()}
    if len(named) < len(given):
        raise InputError(
            f"Two {entry}s have the same name as text, among {listing(list(given))}. Rename one."
        )
    return named


def named_features(given: Mapping[Any, Any], entry: str = "model") -> dict[str, Features]:
    """Each entry as `Features`, under its name as text."""
    named = names_as_text(given, entry)
    return {name: as_features(value, label_of(name, entry)) for name, value in named.items()}


def by_name(given: Any, what: str) -> dict[str, Features]:
    """The models or the subjects. Of one `Features`, each layer is one of them."""
    if is_rdms(given):
        given = Features(given)
    if isinstance(given, Features):
        return one_for_each_layer(given)
    if not isinstance(given, Mapping) or not given:
        found = "empty" if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise InputError(
            f"{what}s is {found}, but must be a dict from the name of each {what} to its features or RDM."
        )
    return named_features(given, what)


def labels_by_name(given: Any, what: str, names: list[str], entry: str = "model") -> tuple[str, ...]:
    """One label of text for each entry, from a list, or from a dict or a pandas Series by name."""
    if is_pandas(given, "DataFrame"):
        raise InputError(
            f"{what} is a DataFrame with the columns {listing(list(given.columns))}. Pass one column, with "
            f"the {entry}s' names as its index."
        )
    dtype = getattr(given, "dtype", None)
    if is_pandas(given, "Series") and (
        given.index.dtype.kind != "i" or set(map(str, given.index)) == set(names)
    ):
        given = given.to_dict()
    if isinstance(given, Mapping):
        keys = spelt_like(RowNames(tuple(map(str, given))), RowNames(tuple(names))).values
        by_name = dict(zip(keys, given.values(), strict=True))
        if absent := [name for name in names if name not in by_name]:
            raise InputError(
                f"{what} has no label for {listing(absent)}. Its names are {listing(list(by_name))}."
            )
        given = [by_name[name] for name in names]
    values = unboxed(given)
    if not isinstance(values, list | tuple | range) or len(values) != len(names):
        found = (
            f"has {len(values):,} entries" if isinstance(values, list | tuple | range) else f"is {given!r}"
        )
        raise InputError(f"{what} {found}, but must give one label for each of the {len(names):,} {entry}s.")
    values = one_spelling(as_categories(values, dtype))
    refuse_alike(values, what)
    for name, value in zip(names, values, strict=True):
        if is_missing(value):
            raise InputError(f"{what} has no value for {label_of(name, entry)}. Give every {entry} a label.")
    return tuple(map(id_text, values))
