import pytest

from repscope._compute.blas import serial_blas


@pytest.fixture
def one_blas_thread():
    """For tests of many small decompositions, which BLAS's threads slow tenfold on a busy machine."""
    with serial_blas():
        yield
