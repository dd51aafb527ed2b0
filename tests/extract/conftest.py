from functools import cache

import pytest
import torch
from extract import tiny


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of a tiny model, by its name in `tiny.BUILDERS`."""
    return cache(lambda name: tiny.save(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(autouse=True)
def one_thread():
    """Threads only slow down models as small as these."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def seeded_weights():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        yield
