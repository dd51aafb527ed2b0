"""Install repscope with every dependency at the floor that pyproject.toml declares, and use it."""

import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv-lowest"

WRITE_ARRAYS = """
import h5py, numpy as np, repscope as rs
x = np.random.default_rng(0).normal(size=(60, 8))
rs.Features({"first": x, "second": x**3}).save("x.safetensors")
with h5py.File("y.h5", "w") as file:
    file["y"] = np.tanh(x)
"""
USE_EXTRAS = """
import distributed, numpy as np, pandas as pd, repscope as rs
table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
table.to_parquet("x.parquet")
table.to_excel("y.xlsx", index=False)
study = {"left": {"x": {"path": "x.parquet"}}, "right": {"y": {"path": "y.xlsx"}}, "metrics": ["cka"]}
local = dict(host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
with distributed.Client(processes=False, protocol="tcp://", **local) as client:
    assert rs.run_study(study, "study", client).raw[0] > 0.999
"""
USE_NIFTI = """
import nibabel, numpy as np, repscope as rs
volumes = np.random.default_rng(0).normal(size=(3, 4, 5, 8))
nibabel.Nifti1Image(volumes, np.eye(4)).to_filename("bold.nii.gz")
nibabel.Nifti1Image(np.ones((3, 4, 5), np.uint8), np.eye(4)).to_filename("mask.nii")
means = rs.from_trials("bold.nii.gz", np.arange(8) % 4, mask="mask.nii")
assert np.allclose(means["layer0"], volumes.reshape(60, 2, 4).mean(axis=1).T)
"""


def at_floor(requirement: str) -> str:
    if not re.fullmatch(r"[\w\[\]-]+>=[\d.]+", requirement):
        sys.exit(f"{requirement!r} in pyproject.toml must have the form name>=version.")
    return requirement.replace(">=", "==")


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest_python = project["requires-python"].removeprefix(">=")
    if not sys.version.startswith(f"{oldest_python}."):
        sys.exit(f"The lowest versions have wheels for Python {oldest_python}. Run this with it.")
    core = [at_floor(requirement) for requirement in project["dependencies"]]
    optional = project["optional-dependencies"]
    extras = [
        at_floor(requirement) for requirement in optional["tables"] + optional["cluster"] + optional["brain"]
    ]
    venv.create(ENVIRONMENT, clear=True, with_pip=True)

    with tempfile.TemporaryDirectory() as folder:

        def run(program: str, *arguments: str) -> None:
            subprocess.run([ENVIRONMENT / "bin" / program, *arguments], cwd=folder, check=True)

        install = ["install", "--quiet", "--no-compile", "--only-binary=:all:"]
        run("pip", *install, str(ROOT), *core)
        run("repscope", "--help")
        run("repscope", "compare", "--help")
        run("repscope", "demo")
        run("python", "-c", WRITE_ARRAYS)
        run("repscope", "compare", "x.safetensors", "y.h5", "--plot", "plot.png", "--report", "report.html")
        if not all(Path(folder, name).stat().st_size for name in ("plot.png", "report.html")):
            sys.exit("The comparison left an empty plot or report.")

        run("pip", *install, *core, *extras)
        run("python", "-c", USE_EXTRAS)
        run("python", "-c", USE_NIFTI)


if __name__ == "__main__":
    main()
