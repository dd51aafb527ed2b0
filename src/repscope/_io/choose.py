"""Which of a file's arrays are its layers."""

from dataclasses import replace

from repscope._base import InputError
from repscope._io.contents import Contents, Entry, Pattern, holds_numbers, leaf, matches


def is_ids(name: str) -> bool:
    return leaf(name).lower() in ("id", "ids")


def by_key(contents: Contents, key: str | None) -> dict[str, Entry]:
    """The array that a key names, those in the group that it names, or those that it matches."""
    if key is None:
        return contents.entries
    entries, inner = contents.entries, key.strip("/")
    for name in (key, inner, inner.replace(".", "/")):
        if name in contents.groups:
            return {member: entries[member] for member in contents.groups[name]}
        if name in entries:
            return {name: entries[name]}
        if name in contents.skipped:
            raise InputError(f"{name!r} is not an array of numbers, but {contents.skipped[name]}.")
        if found := {member: entry for member, entry in entries.items() if member.startswith(name + "/")}:
            return found
    if found := {name: entry for name, entry in entries.items() if matches(name, key)}:
        return found
    raise InputError(f"It has no key {key!r}. {inventory(contents)}")


def inventory(contents: Contents, most: int = 20) -> str:
    """The keys of a file with their shapes, for a message."""
    found = [
        f"{name!r} {entry.shape}{'' if holds_numbers(entry) else ' of ' + entry.dtype}"
        for name, entry in contents.entries.items()
    ]
    found += [f"{name!r} ({what})" for name, what in contents.skipped.items()]
    more = f" and {len(found) - most:,} more" if len(found) > most else ""
    return f"It holds {', '.join(found[:most]) or 'nothing'}{more}."


def one_name_each(
    contents: Contents, names: list[str], pattern: Pattern = None, prefix: str = ""
) -> list[str]:
    """Of the names that links give to one array, one that the pattern asks for, or else its own."""

    def merit(name: str) -> tuple[bool, bool]:
        return pattern is not None and matches(prefix + name, pattern), name not in contents.aliases

    if not contents.aliases:
        return names
    by_array: dict[str, list[str]] = {}
    for name in names:
        by_array.setdefault(contents.aliases.get(name, name), []).append(name)
    kept = {max(group, key=merit) for group in by_array.values()}
    return [name for name in names if name in kept]


def candidates(
    contents: Contents, key: str | None, pattern: Pattern = None, prefix: str = ""
) -> dict[str, Entry]:
    """The arrays that may be layers. `pattern` will choose among them, by their names after `prefix`."""
    entries = by_key(contents, key)
    if key is None and contents.layers:
        entries = {name: entries[name] for name in contents.layers}
    declared = set(contents.layers or ())
    usable = {
        name: entry
        for name, entry in entries.items()
        if holds_numbers(entry) and entry.shape and (name in declared or name == key or not is_ids(name))
    }
    usable = {name: usable[name] for name in one_name_each(contents, list(usable), pattern, prefix)}
    odd = [name for name, entry in entries.items() if entry.dtype.startswith("complex")]
    if odd and (key is not None or not usable or any(len(entries[name].shape) > 1 for name in odd)):
        raise InputError(
            f"{odd[0]!r} is complex. Save its magnitude, or its real and imaginary parts as separate columns."
        )
    if not usable:
        found = inventory(replace(contents, entries=entries))
        raise InputError(f"No array of numbers was found. {found} Save one with a row per item.")
    return usable
