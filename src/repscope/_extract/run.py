"""The workflow: set up, rehearse on two items, stream every batch to disk, and describe the result."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope._base import Fix, InputError, warn
from repscope._base.files import PathLike, guarding, will_write
from repscope._base.progress import progress_bar
from repscope._compute.memory import SMALL
from repscope._data import Features
from repscope._data.rows.ids import as_ids, index_ids, is_pandas
from repscope._data.store import is_feature_file
from repscope._extract import spool as spools
from repscope._extract.inputs import Feeder, in_batches
from repscope._extract.inputs.items import as_list
from repscope._extract.inputs.word_feeder import WordFeeder
from repscope._extract.layers.plan import ReadingPlan, Rows, make_plan, refuse_other_widths, rehearse
from repscope._extract.models import TorchNetwork
from repscope._extract.models.modules import count_parameters
from repscope._extract.pairing import set_up
from repscope._extract.settings import RULES, Settings
from repscope._extract.tensors.feeder import count_items
from repscope._io import load
from repscope._version import __version__


def run(
    model: Any,
    inputs: Any,
    settings: Settings,
    *,
    ids: Any = None,
    out: PathLike | None = None,
    processor: Any = None,
    folder: Path = Path(),
    source: Mapping[str, str] | None = None,
) -> Features:
    """Extract. Relative paths among the inputs start from `folder`, and `source` joins the provenance."""
    target = None if out is None else _target(out)
    if ids is None and is_pandas(inputs, "Series"):
        ids = index_ids(inputs.index)
    inputs = as_list(inputs)
    n = count_items(inputs)
    if not n:
        raise InputError("There are no inputs. Give at least one.")
    ids = None if ids is None else as_ids(ids, n)
    network, feeder = set_up(model, inputs, settings, ids, processor, folder, target)
    groups = None
    if isinstance(feeder, WordFeeder):
        ids, groups, n = feeder.ids, feeder.groups, len(feeder.ids)

    with network.evaluating():
        size = feeder.items_at_once(settings.batch_size)
        with _explaining(network, feeder, feeder.ends):
            plan = make_plan(network, feeder, settings, size)
            sample, size = rehearse(plan, feeder, size)
        _refuse_bad_rows(sample, sample, feeder.ends[:1], feeder)
        provenance = {**_provenance(plan, feeder, settings), **(source or {})}
        notes = [*network.notes, *feeder.notes, *plan.notes]

        described = partial(Features, ids=ids, groups=groups, provenance=provenance, notes=notes)
        if target is None:
            with spools.temporary(n, sample) as spool:
                _fill(spool, plan, feeder, size, sample, settings)
                keep = np.array if spool.size < SMALL else np.asanyarray  # a large one stays mapped
                features = described({name: keep(values) for name, values in spool.layers().items()})
        else:
            with spools.resumable(target, _key(plan, feeder, provenance), n, sample) as spool:
                _check_resumed(spool, plan, feeder)
                _fill(spool, plan, feeder, size, sample, settings)
                features = _saved(described(spool.layers()), target)  # while no other run can replace it
    warn(features.notes)
    return features


def _target(out: PathLike) -> Path:
    """The output path, refused now and not after hours of work."""
    path = Path(out).expanduser()
    if path.suffix.lower() != ".safetensors" or os.path.isdir(path):
        raise InputError(f"The output is {out}, but must be a file whose name ends in .safetensors.")
    will_write(path, ours=is_feature_file)
    if os.path.exists(path) and path.stat().st_size and not is_feature_file(path):
        raise InputError(
            f"Writing {out} would replace a file that repscope did not write, such as a model's weights. "
            "Choose another name."
        )
    return path


def _saved(features: Features, target: Path) -> Features:
    features.save(_target(target))  # another file may have come there during the run
    with guarding(False):
        return load(target)


def _check_resumed(spool: spools.Spool, plan: ReadingPlan, feeder: Feeder) -> None:
    """No key covers the code of a module's forward(), so the first row must come out the same too."""
    first = feeder.order[0]
    stored = {name: values[feeder.places(first)] for name, values in spool.layers().items()}
    if spool.done and plan.agree(plan.read(feeder.feed([first])), stored):
        spool.done = 0
        spool.record(now=True)


def _fill(
    spool: spools.Spool, plan: ReadingPlan, feeder: Feeder, size: int, sample: Rows, settings: Settings
) -> None:
    total = len(feeder.order)
    label = f"Resuming after {spool.done:,} of {total:,}" if spool.done else "Extracting"
    with progress_bar(label, total - spool.done, settings.progress) as advance:
        feeds = feeder.feeds(in_batches(feeder.order[spool.done :], size))
        while spool.done < total:
            with _explaining(plan.network, feeder, feeder.order[spool.done : spool.done + size]):
                feed = next(feeds)
                layers = plan.read(feed)
            _refuse_bad_rows(layers, sample, feed.rows, feeder)
            try:
                spool.write(feeder.destinations(feed.rows), layers)
                spool.done += len(feed.rows)
                spool.record()
            except OSError as error:
                raise InputError(
                    f"Cannot write the features: {error.strerror}. Make room, and rerun."
                ) from error
            advance(len(feed.rows))


def _refuse_bad_rows(layers: Rows, sample: Rows, rows: list[int], feeder: Feeder) -> None:
    refuse_other_widths(layers, rows[0], sample, feeder)
    for name, values in layers.items():
        if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=1))):
            owners = [row for row in rows for _ in feeder.places(row)]
            raise InputError(
                f"Layer {name!r} has NaN or infinity for {feeder.describe(owners[bad[0]])}. If the model "
                f"runs in float16, use {Fix(dtype='bfloat16')} or float32; otherwise check that input."
            )


@contextmanager
def _explaining(network: TorchNetwork, feeder: Feeder, rows: Sequence[int]) -> Iterator[None]:
    """Name the inputs that a pass failed on. An error in the caller's own module stays what it is."""
    try:
        yield
    except InputError:
        raise
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The device ran out of memory at {feeder.describe(rows[0])}. Lower {Fix(batch_size=...)}, or "
            f"use {Fix(dtype='bfloat16')} or {Fix(device='auto')}. A run that writes a file resumes where it "
            "stopped."
        ) from error
    except (RuntimeError, ValueError, IndexError, TypeError, AttributeError) as error:
        if not network.named:
            raise
        which = " or ".join(feeder.describe(row) for row in dict.fromkeys(rows[:2]))
        rest = ", or another of their batch" if len(rows) > 2 else ""
        raise InputError(f"{network.provenance['model']} failed on {which}{rest}: {error}") from error


def _provenance(plan: ReadingPlan, feeder: Feeder, settings: Settings) -> dict[str, Any]:
    network = plan.network
    pools = {reading.name: reading.pool for reading in plan.readings if not reading.is_vector}
    packages = ["torch", *(["transformers"] if network.named or network.hidden_states else [])]
    if any(type(module).__module__.startswith("timm.") for module in network.root.modules()):
        packages.append("timm")
    usual = Counter(pools.values()).most_common(1)[0][0] if pools else None
    others = {name: how for name, how in pools.items() if how != usual}
    named = {pattern: list(axes) for pattern, axes in (settings.channel_axes or {}).items()}
    return {
        **network.provenance,
        "architecture": type(network.tower).__name__,
        "parameters": count_parameters(network.tower),
        "untrained": settings.untrained,
        **({"seed": settings.seed} if settings.untrained else {}),
        **feeder.provenance,
        "pool": usual,
        **({"skip_first": True} if any(reading.skipped for reading in plan.readings) else {}),
        **({"channel_axes": named} if named else {}),
        **({"pool_exceptions": others} if others else {}),
        **({"final_norm": plan.final_norm} if plan.final_norm else {}),
        "dtype": None if network.dtype is None else str(network.dtype).removeprefix("torch."),
        "versions": {"repscope": __version__, **{package: version(package) for package in packages}},
    }


def _key(plan: ReadingPlan, feeder: Feeder, provenance: Mapping[str, Any]) -> str:
    """All that the rows depend on. The batch size and device are not in it, so a rerun may change them."""
    ways = [(one.name, one.pool, one.channel_axes, one.class_place, one.skipped) for one in plan.readings]
    content = [RULES, provenance, ways, plan.network.fingerprint(), feeder.fingerprint()]
    order = np.asarray(feeder.order, np.int64).tobytes()
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode() + order).hexdigest()
