"""A searchlight beside rsatoolbox's, and its memory. Usage: python benchmarks/searchlight.py"""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from measuring import best_times, in_new_process, print_machine, target, time_and_memory
from scipy.spatial.distance import pdist

import repscope as rs

ITEMS, RUNS, VOXEL_MM, RADIUS_MM = 92, 8, 3, 8.9  # under three voxels, which is rsatoolbox's default
TIMED_VOXELS, BRAIN_VOXELS, GROUP_VOXELS = 8_000, 70_000, 20_000
MODEL = pdist(np.random.default_rng(0).standard_normal((ITEMS, 10)))


def ball(voxels: int) -> nibabel.Nifti1Image:
    radius = (3 * voxels / 4 / np.pi) ** (1 / 3)
    offsets = np.indices((2 * int(radius) + 3,) * 3) - int(radius) - 1
    inside = np.linalg.norm(offsets, axis=0) <= radius
    return nibabel.Nifti1Image(inside.astype(np.uint8), np.diag([*[VOXEL_MM] * 3, 1]))


def noise(rows: int, mask: nibabel.Nifti1Image, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rows, np.count_nonzero(mask.dataobj)), np.float32)


def trials(data: object) -> rs.Trials:
    return rs.Trials(data, np.tile(np.arange(ITEMS), RUNS), np.repeat(np.arange(RUNS), ITEMS))


def rsatoolbox_seconds(mask: nibabel.Nifti1Image, patterns: np.ndarray) -> float:
    """Its spheres, their Euclidean RDMs, and one call for all the scores, which is its quickest way."""
    from rsatoolbox.rdm import RDMs, compare
    from rsatoolbox.util.searchlight import get_searchlight_RDMs, get_volume_searchlight

    inside = np.asarray(mask.dataobj) > 0
    whole = np.zeros((ITEMS, inside.size), np.float32)
    whole[:, inside.ravel()] = patterns
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        centres, spheres = get_volume_searchlight(inside, 3, threshold=0, truncate_at_boundary=True)
        compare(
            RDMs(MODEL), get_searchlight_RDMs(whole, centres, spheres, np.arange(ITEMS), "euclidean"), "rho-a"
        )
    return time.perf_counter() - start


def from_files(mask_path: Path, paths: list[Path]) -> tuple[float, int]:
    def call() -> object:
        subjects = [trials(path) for path in paths]
        return rs.searchlight(rs.RDM(MODEL), subjects, rs.spaces.volume(mask_path, RADIUS_MM))

    return time_and_memory(call)


def written(folder: Path, voxels: int, subjects: int) -> tuple[Path, list[Path]]:
    mask, paths = ball(voxels), [folder / f"sub-{number}.nii" for number in range(subjects)]
    mask.to_filename(folder / "mask.nii")
    for seed, path in enumerate(paths):
        maps = np.zeros((*mask.shape, ITEMS * RUNS), np.float32)
        maps[np.asarray(mask.dataobj) > 0] = noise(ITEMS * RUNS, mask, seed).T
        nibabel.Nifti1Image(maps, mask.affine).to_filename(path)
    return folder / "mask.nii", paths


if __name__ == "__main__":
    print_machine()
    mask = ball(TIMED_VOXELS)
    patterns, runs = noise(ITEMS, mask), trials(noise(ITEMS * RUNS, mask))

    def ours(subject: object) -> object:
        return rs.searchlight(rs.RDM(MODEL), subject, rs.spaces.volume(mask, RADIUS_MM), workers=1)

    times = best_times({"Euclidean": lambda: ours(patterns), "crossnobis": lambda: ours(runs)}, 2)
    theirs = rsatoolbox_seconds(mask, patterns)
    for name, seconds in times.items():
        detail = f"{seconds:.2f} s on one thread, against {theirs:.1f} s"
        target(f"1,000 permutations, {name}, over rsatoolbox with none", seconds / theirs, 0.2, detail=detail)

    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = in_new_process(from_files, *written(Path(folder), BRAIN_VOXELS, 1))
        target(f"GB for {BRAIN_VOXELS:,} voxels and {RUNS} runs", peak / 1e9, 1.5, detail=f"{seconds:.0f} s")
        mask_path, paths = written(Path(folder), GROUP_VOXELS, 20)
        (_, two), (seconds, twenty) = (
            in_new_process(from_files, mask_path, paths[:count]) for count in (2, 20)
        )
        detail = f"{twenty / 1e6:.0f} MB and {seconds:.0f} s, at {GROUP_VOXELS:,} voxels"
        target("Memory of twenty subjects over that of two", twenty / two, 1.05, detail=detail)
