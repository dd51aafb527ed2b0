"""`repscope extract`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from repscope._base import InputError
from repscope._cli.flags import Flags, argument, option, switch, whole
from repscope._cli.printing import say, tell_notes


class ExtractFlags(Flags):
    layers: Annotated[
        list[str] | None,
        option("PATTERN", "Layer or module names, or patterns.  [default: all hidden states]"),
    ] = None
    pool: Annotated[
        str | None,
        option(
            "HOW",
            "mean, cls, last or flatten; or word, for one row per word.  [default: cls for vision "
            "transformers, else mean]",
        ),
    ] = None
    skip_first: Annotated[
        bool | None,
        switch("Leave the first token out of a mean, or keep it.  [default: a causal model's start token]"),
        Parameter(negative="--no-skip-first"),
    ] = None
    channel_axes: Annotated[
        tuple[str, ...],
        option(
            "[PATTERN=]AXES",
            "The axes that pooling keeps, such as -1 or 'blocks.*=1,3'.  [default: found by trial]",
        ),
    ] = ()
    batch_size: Annotated[int | None, whole("Items per pass.  [default: 16]")] = None
    device: Annotated[
        str | None, option("NAME", "cpu, cuda:0, mps, or auto for all.  [default: cuda if present]")
    ] = None
    dtype: Annotated[
        str | None,
        option(
            "TYPE",
            "float32, float16, bfloat16, float64, or auto for the checkpoint's.  "
            "[default: float32 on a CPU, else auto]",
        ),
    ] = None
    revision: Annotated[str | None, option("NAME", "A branch, tag or commit, such as a checkpoint.")] = None
    untrained: Annotated[bool, switch("Use the same architecture with fresh weights.")] = False
    seed: Annotated[int, whole("Seed of the untrained weights.")] = 0
    modality: Annotated[
        str | None, option("KIND", "text, image, audio or video.  [default: from the column]")
    ] = None
    max_length: Annotated[int | None, whole("Cut texts to N tokens.  [default: the model's limit]")] = None
    frames: Annotated[int | None, whole("Video frames that an image model averages.  [default: 8]")] = None
    trust_remote_code: Annotated[bool, switch("Allow code from the model's repository to run.")] = False

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"channel_axes": dict(map(_pattern_and_axes, self.channel_axes)) or None}


def command(
    model: Annotated[str, argument("MODEL", "A Hugging Face name, or a model's folder.")],
    table: Annotated[Path, argument("TABLE", "A table with one row per item.")],
    /,
    *,
    column: Annotated[str, option("NAME", "The column of texts, or of paths relative to the table.")],
    out: Annotated[Path, option("FILE.safetensors", "Where to write.", "--out", "-o")],
    flags: ExtractFlags,
) -> None:
    from repscope._extract.table import extract_table

    features = extract_table(model, table, column, out, **flags.keywords())
    tell_notes(features.notes)
    first, *others = features
    names = f"{len(features)} layers ({first} to {others[-1]})" if others else f"1 layer ({first})"
    pooled = f", pooled by {features.provenance['pool']}," if features.provenance["pool"] else ""
    say(f"Wrote {features.n:,} rows of {names}{pooled} to {out}")


def _pattern_and_axes(text: str) -> tuple[str, list[int]]:
    pattern, _, axes = text.rpartition("=")
    try:
        return pattern or "*", [int(axis) for axis in axes.split(",")]
    except ValueError:
        raise InputError(
            f"--channel-axes is {text!r}, but must be axes such as -1 or 1,3, or PATTERN=AXES."
        ) from None
