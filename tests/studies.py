"""Small feature files and study files, for the tests of studies and their reports."""

import json

import numpy as np

import repscope as rs

N = 60


def write_model(path, seed, signal=1.0, width=6, layers=2, n=N, names=None, **more):
    """A model that shares four latent columns with every other, as strongly as `signal` says."""
    latent, rng = np.random.default_rng(n).normal(size=(n, 4)), np.random.default_rng([1, seed])
    mixes = [np.linalg.qr(rng.normal(size=(width, 4)))[0].T for _ in range(layers)]
    arrays = [signal * latent @ mix + rng.normal(size=(n, width)) for mix in mixes]
    rs.Features(dict(zip(names, arrays, strict=True)) if names else arrays, **more).save(path)
    return str(path)


def make_study(folder, left=2, right=2, shape=None, **options):
    """Models a0, a1, ... and b0, b1, ..., with sizes 1, 10, 100, ..."""
    study = {"metrics": ["cka", "mknn:k=5"], "permutations": 99, **options}
    for side, letter, count in (("left", "a", left), ("right", "b", right)):
        study[side] = {
            f"{letter}{i}": {
                "path": write_model(
                    folder / f"{letter}{i}.safetensors", ord(letter) * 100 + i, 1 + i, **(shape or {})
                ),
                "size": 10**i,
                "family": letter,
            }
            for i in range(count)
        }
    return study


def write_toml(study, path):
    def lines(table):
        return [f"{key} = {json.dumps(value)}" for key, value in table.items() if not isinstance(value, dict)]

    text = lines(study)
    for side in ("left", "right"):
        for name, model in study.get(side, {}).items():
            text += [f"[{side}.{json.dumps(name)}]", *lines(model)]
    path.write_text("\n".join(text))
    return path


def stored(out):
    """Each stored result with the time at which it was written."""
    return {path.name: path.stat().st_mtime_ns for path in (out / "pairs").glob("*.json")}


def csv_bytes(out):
    return (out / "results.csv").read_bytes()
