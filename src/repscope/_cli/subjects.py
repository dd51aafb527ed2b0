"""`repscope subjects`."""

from dataclasses import replace
from typing import Annotated, Any

from cyclopts import Parameter

from repscope._base import one_of
from repscope._cli.analysis import Alpha, AnalysisFlags, Covariate, OneMetric, Permutations, only_metric
from repscope._cli.flags import option, several, switch, whole
from repscope._cli.loading import Pool, SidesFlags
from repscope._cli.outputs import NamedOutputs

_SIDES = ("models", "subjects", "both")


class SubjectsFlags(AnalysisFlags):
    permutations: Permutations = 1_000
    series: Annotated[bool, switch("A subject's layers are times.")] = False
    unique: Annotated[bool, switch("Also test each model with the others as its control.")] = False
    alpha: Alpha = 0.05
    aggregate: Annotated[str, option("NAME", "What picks a model's layer: max or max-adjusted.")] = "max"
    interval: Annotated[float, option("LEVEL", "The level of the intervals.")] = 0.95
    no_interval: Annotated[bool, switch("Leave out intervals and differences, for speed.")] = False

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords()
        if keywords.pop("no_interval"):
            keywords["interval"] = None
        return keywords


class SubjectFilesFlags(SidesFlags):
    split: Annotated[
        str | None,
        option(
            "models|subjects|both|none",
            "Whose files hold one of them in each layer.  [default: by the layers' names]",
        ),
    ] = None
    rdm: Annotated[str | None, option("models|subjects|both", "Which are dissimilarity matrices.")] = None
    layers_models: Annotated[str | None, option("PATTERN", "Only these layers of models.", "--layers")] = None
    layers_subjects: Annotated[
        str | None, option("PATTERN", "Only these layers of the subjects' files.", "--regions")
    ] = None
    layer_axis_subjects: Annotated[
        int | None, whole("The axis that counts layers in the subjects' arrays.", "--layer-axis")
    ] = None
    layer_axis_models: Annotated[
        int | None, whole("The same for the models' arrays.", "--model-layer-axis")
    ] = None
    pool_models: Annotated[Pool, Parameter("--pool")] = None

    def check(self) -> None:
        if self.split is not None:
            one_of("--split", self.split, (*_SIDES, "none"))

    def is_rdm(self, side: str) -> bool:
        return self.rdm is not None and one_of("--rdm", self.rdm, _SIDES) in (side, "both")


def command(
    *,
    model: Annotated[list[str], several("FILE...", "A file for each model, or one of all.")],
    subject: Annotated[list[str], several("FILE...", "A file for each subject, or one of all.")],
    metric: OneMetric = ("rsa:corr=rho-a",),
    scans: Annotated[
        str | None, option("average|apart|FILE[:COLUMN]", "Repeated scans; a file says whose each is.")
    ] = None,
    covariate: Covariate = None,
    analysis: SubjectsFlags,
    files: SubjectFilesFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._io.model_files import load_model_labels, name_files
    from repscope._io.subject_files import entries_of, holds_models, holds_subjects, load_subject_labels
    from repscope._questions.subjects.ask import compare_subjects
    from repscope._questions.subjects.inputs import SCAN_RULES
    from repscope._questions.subjects.words import page

    model_paths, subject_paths = outputs.renamed(name_files(model)), name_files(subject, "subject")
    model_files = {name: files.load(path, "models") for name, path in model_paths.items()}
    subject_files = {name: files.load(path, "subjects") for name, path in subject_paths.items()}
    split_models = holds_models if files.split is None else files.split in ("models", "both")
    split_subjects = holds_subjects if files.split is None else files.split in ("subjects", "both")
    if files.split is None and analysis.series:  # which says that other layers are times
        split_subjects = any(map(holds_subjects, subject_files.values()))
    models, on_models = entries_of(model_files, "model", split_models)
    subjects, on_subjects = entries_of(subject_files, "subject", split_subjects)
    paths = {name: subject_paths.get(name, name) for name in subjects}
    owners: Any = scans
    traits = (
        None if covariate is None else dict(zip(paths, load_subject_labels(covariate, paths), strict=True))
    )
    if scans is not None and scans not in SCAN_RULES:
        owners = load_model_labels(scans, paths, "scan")
    result = compare_subjects(
        models, subjects, only_metric(metric), scans=owners, covariate=traits, **analysis.keywords()
    )
    result = replace(result, notes=(*on_models, *on_subjects, *result.notes))
    outputs.answer(result, page, list(models), list(models.values()))
