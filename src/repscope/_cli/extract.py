"""`repscope extract`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from repscope._base import InputError
from repscope._cli.common import printable


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face name, or a model's folder.")],
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table with one row per item.")],
    column: Annotated[
        str, typer.Option(metavar="NAME", help="The column of texts, or of paths relative to the table.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE.safetensors", help="Where to write.")],
    layers: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="Layer or module names, or patterns.  [default: all hidden states]"
        ),
    ] = None,
    pool: Annotated[
        str | None,
        typer.Option(
            metavar="HOW",
            help="mean, cls, last or flatten; or word, for one row per word.  [default: cls for vision "
            "transformers, else mean]",
        ),
    ] = None,
    skip_first: Annotated[
        bool, typer.Option("--skip-first", help="Leave out the first token, which is huge in GPT-2.")
    ] = False,
    channel_axes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PATTERN=]AXES",
            help="The axes that pooling keeps, such as -1 or 'blocks.*=1,3'.  [default: found by trial]",
        ),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Items per pass.  [default: 16]")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cpu, cuda:0, mps, or auto for all.  [default: cuda if present]"),
    ] = None,
    dtype: Annotated[
        str, typer.Option(metavar="TYPE", help="float32, float16, bfloat16 or float64.")
    ] = "float32",
    revision: Annotated[
        str | None, typer.Option(metavar="NAME", help="A branch, tag or commit, such as a checkpoint.")
    ] = None,
    untrained: Annotated[
        bool, typer.Option("--untrained", help="Use the same architecture with fresh weights.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the untrained weights.")] = 0,
    modality: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="text, image, audio or video.  [default: from the column]"),
    ] = None,
    max_length: Annotated[
        int | None, typer.Option(metavar="N", help="Cut texts to N tokens.  [default: the model's limit]")
    ] = None,
    frames: Annotated[
        int | None, typer.Option(metavar="N", help="Video frames that an image model averages.  [default: 8]")
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Allow code from the model's repository to run.")
    ] = False,
) -> None:
    """Run a model on a column of texts, images, sounds or videos, and save its layers.

    Run the same command again to resume after an interruption.
    """
    from repscope._extract.table import extract_table

    features = extract_table(
        model,
        table,
        column,
        out,
        layers=layers or None,
        pool=pool,
        skip_first=skip_first,
        channel_axes=dict(map(_pattern_and_axes, channel_axes)) if channel_axes else None,
        batch_size=batch_size,
        device=device,
        dtype=dtype,
        revision=revision,
        untrained=untrained,
        seed=seed,
        modality=modality,
        max_length=max_length,
        frames=frames,
        trust_remote_code=trust_remote_code,
    )
    for note in features.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    first, *others = features
    names = f"{len(features)} layers ({first} to {others[-1]})" if others else f"1 layer ({first})"
    pooled = f", pooled by {features.provenance['pool']}," if features.provenance["pool"] else ""
    print(printable(f"Wrote {features.n:,} rows of {names}{pooled} to {out}"))


def _pattern_and_axes(text: str) -> tuple[str, list[int]]:
    pattern, _, axes = text.rpartition("=")
    try:
        return pattern or "*", [int(axis) for axis in axes.split(",")]
    except ValueError:
        raise InputError(
            f"--channel-axes is {text!r}, but must be axes such as -1 or 1,3, or PATTERN=AXES."
        ) from None
