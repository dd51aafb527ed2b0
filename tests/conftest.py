import os
import re
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

# Idle threads of torch and BLAS spin by default, on the core that another worker needs. Let them sleep.
# Workers and the processes that tests start inherit this, and still have as many threads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# Tests of over half a minute. One that started late would leave the other workers idle at the end.
LONGEST = (
    "test_the_shift_test_holds_the_level",
    "test_the_family_wise_error_holds_on_every_null",
    "test_the_level_holds_whatever_the_control_does_and_few_are_refused",
    "test_equal_conditions_are_told_apart_at_most_alpha_of_the_time",
    "test_options_work_together_on_every_kind_of_input[difference]",
    "test_the_example_of_two_recipes_finds_that_they_differ",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.name not in LONGEST)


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
    from repscope._cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run
