"""`repscope subjects`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from repscope._base import one_of
from repscope._cli.common import (
    Csv,
    Json,
    Names,
    Outputs,
    Plot,
    Pool,
    Preprocess,
    Report,
    Seed,
    Workers,
    check_names,
    labels_in,
    renamed,
)
from repscope._cli.comparing import (
    Alpha,
    Block,
    ControlFiles,
    ControlRank,
    ControlRdms,
    Groups,
    Memory,
    OneMetric,
    Permutations,
    Shuffle,
    controls_in,
    only_metric,
)

_LISTS = ("--model", "--subject")


class Command(TyperCommand):
    """Lets --model and --subject take several files each, as a shell's `*` gives them."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        return super().parse_args(context, list(_with_flags_repeated(arguments)))


def _with_flags_repeated(arguments: list[str]) -> Iterator[str]:
    flag = None
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if argument.startswith("-"):
            flag = argument.partition("=")[0]
        elif flag in _LISTS and previous != flag:
            yield flag
        yield argument


def _sides(flag: str, value: str | None, allowed: tuple[str, ...] = ()) -> tuple[bool, bool]:
    """Whether the value of a flag names the models, and whether it names the subjects."""
    if value is not None:
        one_of(flag, value, ("models", "subjects", "both", *allowed))
    return value in ("models", "both"), value in ("subjects", "both")


def command(
    model: Annotated[
        list[str], typer.Option(metavar="FILE...", help="A file for each model, or one of all.")
    ],
    subject: Annotated[
        list[str], typer.Option(metavar="FILE...", help="A file for each subject, or one of all.")
    ],
    metric: OneMetric = ["rsa"],  # noqa: B006  (never changed)
    series: Annotated[bool, typer.Option("--series", help="A subject's layers are times.")] = False,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="models|subjects|both|none",
            help="Whose files hold one of them in each layer.  [default: by the layers' names]",
        ),
    ] = None,
    scans: Annotated[
        str | None,
        typer.Option(
            metavar="average|apart|FILE[:COLUMN]", help="Repeated scans; a file says whose each is."
        ),
    ] = None,
    permutations: Permutations = 1_000,
    alpha: Alpha = 0.05,
    aggregate: Annotated[
        str, typer.Option(metavar="NAME", help="What picks a model's layer: max or max-adjusted.")
    ] = "max",
    interval: Annotated[float, typer.Option(metavar="LEVEL", help="The level of the intervals.")] = 0.95,
    no_interval: Annotated[
        bool, typer.Option("--no-interval", help="Leave out intervals and differences, for speed.")
    ] = False,
    groups: Groups = None,
    shuffle: Shuffle = None,
    preprocess: Preprocess = None,
    block: Block = None,
    control: ControlFiles = None,
    control_rdm: ControlRdms = None,
    control_rank: ControlRank = None,
    rdm: Annotated[
        str | None, typer.Option(metavar="models|subjects|both", help="Which are dissimilarity matrices.")
    ] = None,
    layers: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only these layers of models.")
    ] = None,
    regions: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only these layers of the subjects' files.")
    ] = None,
    layer_axis: Annotated[
        int | None, typer.Option(metavar="N", help="The axis that counts layers in the subjects' arrays.")
    ] = None,
    model_layer_axis: Annotated[
        int | None, typer.Option(metavar="N", help="The same for the models' arrays.")
    ] = None,
    pool: Pool = None,
    seed: Seed = 0,
    workers: Workers = None,
    memory: Memory = None,
    json: Json = False,
    csv: Csv = None,
    plot: Plot = None,
    report: Report = None,
    names: Names = None,
) -> None:
    """Which model explains these brains? With ceilings, and tests over items and subjects."""
    from repscope._io import load
    from repscope._io.model_files import load_model_labels, name_files
    from repscope._io.subject_files import entries_of, holds_models, holds_subjects
    from repscope._questions.subjects.ask import compare_subjects
    from repscope._questions.subjects.inputs import SCAN_RULES

    outputs = Outputs(json=json, csv=csv, plot=plot, report=report)
    check_names(names, model)
    rdm_models, rdm_subjects = _sides("--rdm", rdm)
    split_models, split_subjects = _sides("--split", split, ("none",))
    model_paths, subject_paths = renamed(name_files(model), names), name_files(subject, "subject")
    model_files = {
        name: load(path, layers=layers, layer_axis=model_layer_axis, pool=pool, rdm=rdm_models)
        for name, path in model_paths.items()
    }
    subject_files = {
        name: load(path, layers=regions, layer_axis=layer_axis, rdm=rdm_subjects)
        for name, path in subject_paths.items()
    }
    models, on_models = entries_of(model_files, "model", holds_models if split is None else split_models)
    subjects, on_subjects = entries_of(
        subject_files, "subject", holds_subjects if split is None else split_subjects
    )
    owners: Any = scans
    if scans is not None and scans not in SCAN_RULES:
        owners = load_model_labels(scans, {name: subject_paths.get(name, name) for name in subjects}, "scan")
    result = compare_subjects(
        models,
        subjects,
        only_metric(metric),
        series,
        scans=owners,
        permutations=permutations,
        alpha=alpha,
        aggregate=aggregate,
        interval=None if no_interval else interval,
        groups=labels_in(groups),
        shuffle=shuffle,
        preprocess=preprocess,
        block=block,
        control=controls_in(control, control_rdm),
        control_rank=control_rank,
        rng=seed,
        workers=workers,
        memory=memory,
    )
    result = replace(result, notes=(*on_models, *on_subjects, *result.notes))
    outputs.show(result, {})
    if plot is not None:
        outputs.draw(result.plot())
    if report is not None:
        from repscope._questions.subjects.words import write_subjects_report

        write_subjects_report(result, report, {name: each.provenance for name, each in models.items()})
