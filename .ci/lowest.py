"""Install the built wheel, with every dependency at the floor that pyproject.toml declares, and use it."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv-lowest"

INSTALL = ("install", "--quiet", "--no-compile", "--only-binary=:all:")

NO_TORCH = """
import importlib.util
assert importlib.util.find_spec("torch") is None, "The core must not install torch."
"""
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


def build_wheel(folder: Path, backend: list[str]) -> Path:
    """Build the sdist, and the wheel from that, so that a file which either leaves out is missed."""
    python, tools = ENVIRONMENT / "bin" / "python", folder / "tools"
    subprocess.run([python, "-m", "pip", *INSTALL, "--target", tools, *backend], check=True)

    def build(target: str, source: Path) -> None:
        command = [python, "-m", "hatchling", "build", "--target", target, "--directory", folder]
        subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": str(tools)}, check=True)

    build("sdist", ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    subprocess.run(["tar", "-xzf", sdist], cwd=folder, check=True)
    build("wheel", folder / sdist.name.removesuffix(".tar.gz"))
    (wheel,) = folder.glob("*.whl")
    return wheel


def check_contents(wheel: Path) -> None:
    """The commands below do not open every template."""
    source = ROOT / "src"
    files = [path for path in (source / "repscope").rglob("*") if path.is_file()]
    wanted = {path.relative_to(source).as_posix() for path in files if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        if missing := sorted(wanted - set(archive.namelist())):
            sys.exit(f"The wheel lacks {', '.join(missing)}.")


def main() -> None:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project = settings["project"]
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

        wheel = build_wheel(Path(folder), settings["build-system"]["requires"])
        check_contents(wheel)
        run("pip", *INSTALL, str(wheel), *core)
        run("python", "-c", NO_TORCH)
        run("python", "-c", "import ot")
        run("repscope", "--help")
        run("repscope", "compare", "--help")
        run("repscope", "demo")
        run("python", "-c", WRITE_ARRAYS)
        run("repscope", "compare", "x.safetensors", "y.h5", "--plot", "plot.png", "--report", "report.html")
        if not all(Path(folder, name).stat().st_size for name in ("plot.png", "report.html")):
            sys.exit("The comparison left an empty plot or report.")

        run("pip", *INSTALL, *core, *extras)
        run("python", "-c", USE_EXTRAS)
        run("python", "-c", USE_NIFTI)


if __name__ == "__main__":
    main()
