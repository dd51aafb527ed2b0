"""`repscope models`."""

from typing import Annotated

from repscope._cli.analysis import Alpha, AnalysisFlags, OneMetric, only_metric
from repscope._cli.flags import argument, option, whole
from repscope._cli.loading import FilesFlags
from repscope._cli.outputs import NamedOutputs


class ModelsFlags(AnalysisFlags):
    permutations: Annotated[int, whole("Of the models' conditions.", "--permutations", "-K")] = 9_999
    alpha: Alpha = 0.05
    interval: Annotated[float | None, option("LEVEL", "An interval for each raw score, as 0.95.")] = None


def command(
    *files: Annotated[str, argument("FILE...", "One file or folder of features for each model.")],
    metric: OneMetric = ("cka-unbiased",),
    conditions: Annotated[
        str | None, option("FILE[:COLUMN]", "A label per model, such as its recipe.")
    ] = None,
    paired: Annotated[
        str | None, option("FILE[:COLUMN]", "A label per model, such as a shared seed.")
    ] = None,
    analysis: ModelsFlags,
    loading: FilesFlags,
    outputs: NamedOutputs,
) -> None:
    from repscope._io.model_files import load_model_labels, name_files
    from repscope._questions.models.ask import compare_models
    from repscope._questions.models.words import page

    paths = name_files(files)
    models = {name: loading.source(path).load() for name, path in outputs.renamed(paths).items()}
    result = compare_models(
        models,
        only_metric(metric),
        conditions=None if conditions is None else load_model_labels(conditions, paths),
        paired=None if paired is None else load_model_labels(paired, paths),
        **analysis.keywords(),
    )
    outputs.answer(result, page, list(models), list(models.values()))
