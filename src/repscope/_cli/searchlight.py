"""`repscope searchlight`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from repscope._base import AmbiguousInput, Fix, InputError, counted, listing
from repscope._base.files import will_write
from repscope._cli.analysis import (
    Alpha,
    ControlFlags,
    Covariate,
    Groups,
    Memory,
    OneMetric,
    Permutations,
    Seed,
    Shuffle,
    Workers,
    labels_in,
    only_metric,
)
from repscope._cli.flags import Flags, option, several, switch, whole
from repscope._cli.loading import Pool, SidesFlags
from repscope._cli.outputs import NamedOutputs

if TYPE_CHECKING:
    from repscope._questions.searchlight.result import SearchlightMaps
    from repscope.spaces import Space

_PEAKS, _EFFECTS, _CENTRES = _TABLES = ("peaks.csv", "covariate_effects.csv", "centres.csv")


class SpaceFlags(Flags):
    mask: Annotated[str | None, option("IMAGE", "The voxels to search; with --mesh, the vertices.")] = None
    mesh: Annotated[list[str] | None, several("FILE...", "A surface; for CIFTI, the left and right.")] = None
    atlas: Annotated[str | None, option("IMAGE", "Numbered parcels, in place of spheres.")] = None
    region_names: Annotated[str | None, option("FILE", "A table of their index and name.")] = None
    sensors: Annotated[str | None, option("FILE[:KEY]", "A table or array of sensors' positions.")] = None
    radius: Annotated[float | None, option("MM", "Of a neighbourhood; for sensors, in their unit.")] = None
    times: Annotated[str | None, option("FILE[:COLUMN]", "Of arrays of rows x sensors x times.")] = None
    window: Annotated[float | None, option("LENGTH", "Of a neighbourhood in time.")] = None

    def space(self) -> "Space":
        from repscope import spaces
        from repscope._io import load

        given = {name for name, value in self.keywords().items() if value is not None}
        if self.atlas is not None and given <= {"atlas", "region_names"}:
            return spaces.parcels(self.atlas, self.region_names)
        if self.radius is not None:
            if given == {"mask", "radius"}:
                return spaces.volume(self.mask, self.radius)
            if self.mesh is not None and given <= {"mesh", "mask", "radius"}:
                return spaces.surface(self.mesh if self.mesh[1:] else self.mesh[0], self.radius, self.mask)
            if self.sensors is not None and given <= {"sensors", "radius", "times", "window"}:
                times = None if self.times is None else next(iter(load(self.times).values())).ravel()
                return spaces.sensors(self.sensors, self.radius, times, self.window)
        found = " ".join(f"--{name.replace('_', '-')}" for name in sorted(given)) or "no flag"
        raise InputError(
            f"The space is given by {found}, but needs --mask with --radius; --mesh with --radius; --atlas; "
            "or --sensors with --radius, and perhaps --times and --window."
        )


class SubjectFlags(Flags):
    items: Annotated[
        list[str] | None,
        several("FILE[:COLUMN]...", "For trials, the item of each: one table, or one for each file."),
    ] = None
    runs: Annotated[list[str] | None, several("FILE[:COLUMN]...", "The run of each, likewise.")] = None
    drop: Annotated[list[str] | None, option("ITEM", "Leave out this item, such as rest. Repeatable.")] = None
    drop_nan: Annotated[bool, switch("Leave out trials with a missing value.")] = False
    order: Annotated[str | None, option("HOW", "The items of a model: sorted, or a FILE[:COLUMN].")] = None
    noise: Annotated[
        list[str] | None,
        several("HOW", "Whiten by diag, none, or each subject's residuals.  [default: diag]"),
    ] = None

    def check(self) -> None:
        if self.items is None and (given := [name for name, value in self.keywords().items() if value]):
            raise InputError(f"--{given[0].replace('_', '-')} is for trials. Give their items with --items.")

    def subjects(self, files: Sequence[str], has_times: bool) -> tuple[dict[str, Any], dict[str, str]]:
        """Each subject, and its first file."""
        from repscope._io import Source
        from repscope._io.formats.brain import is_image
        from repscope._io.subject_files import files_by_subject
        from repscope._trials import Trials

        def read(paths: Sequence[str]) -> Any:
            if is_image(paths):
                return list(paths) if paths[1:] else paths[0]
            if paths[1:]:
                raise InputError(f"{listing(paths, 3)} are of one subject. Join their rows in one file.")
            try:
                return Source(paths[0], layer_axis=-1 if has_times else None).load()
            except AmbiguousInput as error:
                found, readings = error.found, error.readings
                if not any("pool" in fix.options for fix in readings.values()):
                    raise
            raise AmbiguousInput(found, {"rows x sensors x times": Fix(sensors=..., times=...)})

        places = files_by_subject(files)

        def own(flag: str, given: Sequence[str], subject: str) -> list[str]:
            if len(given) == len(files):
                return [given[place] for place in places[subject]]
            if len(given) not in (1, len(places)):
                raise InputError(
                    f"{flag} has {counted(len(given), 'file')}, but --subject has {len(files):,}, of "
                    f"{counted(len(places), 'subject')}. Give one for all, or one for each in their order."
                )
            return [given[list(places).index(subject) % len(given)]]

        subjects = {name: read(own("--subject", files, name)) for name in places}
        for name, data in subjects.items() if self.items else ():
            items, runs = (own(flag, given, name) if given else [] for flag, given in self._tables())
            noise: Any = own("--noise", self.noise or ["diag"], name)
            noise = None if noise == ["none"] else "diag" if noise == ["diag"] else read(noise)
            options: dict[str, Any] = {"order": self.order, "drop": self.drop, "drop_nan": self.drop_nan}
            subjects[name] = Trials(data, _one_or_all(items), _one_or_all(runs), noise, **options)
        return subjects, {name: files[own_places[0]] for name, own_places in places.items()}

    def _tables(self) -> list[tuple[str, list[str] | None]]:
        return [("--items", self.items), ("--runs", self.runs)]


def _one_or_all(tables: list[str]) -> Any:
    return tables[0] if len(tables) == 1 else tables or None


class ModelFlags(SidesFlags):
    layers_models: Annotated[str | None, option("PATTERN", "Only these layers of models.", "--layers")] = None
    layer_axis_models: Annotated[int | None, whole("The axis of a model's layers.", "--layer-axis")] = None
    pool_models: Annotated[Pool, option("HOW", "flatten or mean, for tokens or pixels.", "--pool")] = None
    rdm: Annotated[bool, switch("Read each model as a dissimilarity matrix.")] = False
    split: Annotated[
        str | None, option("models|none", "Whether a file has a model in each layer.  [default: by names]")
    ] = None

    def is_rdm(self, side: str) -> bool:
        return self.rdm


class SearchlightFlags(ControlFlags):
    contrast: Annotated[
        list[str] | None, option("ITEM", "In place of a model: tell this item from the rest. Repeatable.")
    ] = None
    against: Annotated[list[str] | None, option("ITEM", "Tell it from these alone. Repeatable.")] = None
    correction: Annotated[str, option("HOW", "max, or tfce to weigh clusters.")] = "max"
    permutations: Permutations = 1_000
    alpha: Alpha = 0.05
    groups: Groups = None
    shuffle: Shuffle = None
    rng: Seed = 0
    workers: Workers = None
    memory: Memory = None

    def keywords(self) -> dict[str, Any]:
        keywords = super().keywords() | {"groups": labels_in(self.groups)}
        if against := keywords.pop("against"):
            if not self.contrast or set(against) & set(self.contrast):
                raise InputError(f"--against is {listing(against)}, which needs other items as --contrast.")
            keywords["contrast"] = dict.fromkeys(self.contrast, 1) | dict.fromkeys(against, -1)
        return keywords


def command(
    *,
    subject: Annotated[list[str], several("FILE...", "An image or array for each subject, or for each run.")],
    model: Annotated[
        list[str] | None, several("FILE...", "A file for each model.  [default: map information]")
    ] = None,
    out: Annotated[
        Path | None,
        option(
            "PATH", "An image of the thresholded map; or a folder, for all maps and peaks.", "--out", "-o"
        ),
    ] = None,
    where: SpaceFlags,
    trials: SubjectFlags,
    metric: OneMetric = ("rsa:corr=rho-a",),
    covariate: Covariate = None,
    analysis: SearchlightFlags,
    files: ModelFlags,
    outputs: NamedOutputs,
) -> None:
    from dataclasses import replace

    from repscope._base import one_of
    from repscope._io.model_files import name_files
    from repscope._io.subject_files import entries_of, holds_models, load_subject_labels
    from repscope._questions.searchlight.ask import searchlight
    from repscope._questions.searchlight.words import page

    space = where.space()
    _check_output(out, space)
    subjects, paths = trials.subjects(subject, space.times is not None)
    loaded = {
        name: files.load(path, "models") for name, path in outputs.renamed(name_files(model or [])).items()
    }
    split = (
        holds_models if files.split is None else one_of("--split", files.split, ("models", "none")) != "none"
    )
    models, notes = entries_of(loaded, "model", split)
    traits = covariate and load_subject_labels(covariate, paths)
    result = searchlight(
        models or None, subjects, space, only_metric(metric), covariate=traits, **analysis.keywords()
    )
    result = replace(result, notes=(*notes, *result.notes))
    if out is not None:
        _write_maps(result, space, out)
    outputs.answer(result, page, list(models), list(models.values()))


def _check_output(out: Path | None, space: "Space") -> None:
    from repscope._questions.searchlight.result import FIELDS

    if out is None:
        return
    endings = () if space._grid is None else space._grid.endings
    if out.is_dir() or not (out.exists() or out.suffix[1:].isalpha()):
        for name in (*(field + ending for field in FIELDS for ending in endings[:1]), *_TABLES):
            will_write(out / name)
    elif out.name.lower().endswith(endings):
        will_write(out)
    else:
        image = f", or an image whose name ends in {endings[0]}" if endings else ""
        raise InputError(f"--out is {out}, but for this space it must be a folder{image}.")


def _write_maps(result: "SearchlightMaps", space: "Space", out: Path) -> None:
    from repscope._io.formats.brain import is_image
    from repscope._show.csv_files import write_csv
    from repscope.spaces._grid import save_image

    if is_image(out) and not out.is_dir():
        return save_image(result.to_image(), out)
    write_csv(result.peaks, out / _PEAKS)
    if result.slope is not None:
        write_csv(result.covariate_effects, out / _EFFECTS)
    if space._grid is None:
        return write_csv(result.to_frame(), out / _CENTRES)
    for field in result._maps():
        save_image(result.to_image(field), out / f"{field}{space._grid.endings[0]}")
