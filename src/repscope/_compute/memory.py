"""How much memory there is, and the refusal when work cannot fit in it."""

import math
import numbers
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from repscope._base import InputError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

SMALL = 2**25  # bytes below which asking the system costs more than it can protect


def available() -> int:
    """Bytes that this process can still take: the least that the machine, container and ulimit allow."""
    return max(0, min([psutil.virtual_memory().available, *_container_room(), *_ulimit_room()]))


@cache
def _container_caps(root: Path, membership: Path) -> list[tuple[int, Path, str]]:
    """Each control group above this process that caps its memory: the cap, its usage file, its key prefix.

    A batch scheduler's cap is on an ancestor, not on the process's own group.
    """
    try:
        entries = [line.split(":", 2) for line in membership.read_text().splitlines()]
    except OSError:
        return []
    caps = []
    for _, controllers, group in entries:
        if controllers == "":
            top, limit, usage, prefix = root, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            top, limit, usage, prefix = (
                root / "memory",
                "memory.limit_in_bytes",
                "memory.usage_in_bytes",
                "total_",
            )
        else:
            continue
        inner = Path(group.lstrip("/"))
        for folder in (top / part for part in (inner, *inner.parents)):
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                caps.append((int((folder / limit).read_text()), folder / usage, prefix))
    return [cap for cap in caps if cap[0] < 2**60]


def capping_group(root: Path = _GROUPS, membership: Path = _MEMBERSHIP) -> int | None:
    """A number for the control group whose cap binds this process, or None if only the machine does.

    Processes on one machine that get the same answer draw on the same memory.
    """
    caps = [cap for cap in _container_caps(root, membership) if cap[0] < psutil.virtual_memory().total]
    if not caps:
        return None
    # Of equal caps take the outermost: a job's steps each repeat the cap that they share.
    _, usage, _ = min(reversed(caps), key=lambda cap: cap[0])
    return usage.parent.stat().st_ino  # not the path, which is the same inside every container


def _container_room(root: Path = _GROUPS, membership: Path = _MEMBERSHIP) -> Iterator[int]:
    for limit, usage, prefix in _container_caps(root, membership):
        used = 0
        with suppress(OSError, ValueError):
            used = int(usage.read_text())
            # Cached file pages count as used, but are given up on demand.
            pages = re.findall(
                rf"^{prefix}(?:in)?active_file (\d+)$", usage.with_name("memory.stat").read_text(), re.M
            )
            used -= sum(map(int, pages))
        yield limit - used


def _ulimit_room() -> Iterator[int]:
    if sys.platform != "linux":  # other systems do not enforce these limits
        return
    import resource

    for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            yield limit - getattr(psutil.Process().memory_info(), field)


def require(needed: float, what: str, fix: str) -> None:
    """Refuse, before anything is allocated, work that needs more bytes than are free."""
    if needed > SMALL and needed > (free := available()):
        raise InputError(f"{what} needs {size_text(needed)} of memory, but {size_text(free)} is free. {fix}")


def parse_size(value: Any) -> int:
    """Bytes from a number, or from text such as "2GB" or "512 MiB"."""
    size = math.nan
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        size = float(value)
    elif match := re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]i?|)b?\s*", str(value).lower()):
        size = float(match[1]) * _UNITS[match[2]]
    if not 10**6 <= size < math.inf:
        raise InputError(f"memory is {value!r}, but must be a size of at least 1 MB, such as '2GB'.")
    return int(size)


def size_text(size: float) -> str:
    """Bytes as people say them."""
    from humanize import naturalsize

    return naturalsize(size)
