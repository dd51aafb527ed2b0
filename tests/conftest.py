import re
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def blas():
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@pytest.fixture(autouse=True)
def one_blas_thread(request, blas):
    """The workers of a test run already fill the cores. Tests about threads keep all of BLAS's."""
    about_threads = re.search("compute/|thread|worker", request.node.nodeid)
    with nullcontext() if about_threads else blas.limit(limits=1):
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real test data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real test data is not beside this checkout")
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return its `code`, `out` and `err`."""
    from repscope.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run
