import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import devices, runtime
from gpuseq.engine.job import Job
from gpuseq.support.thresholds import using
from tests.emulator import emulated

REQUIRE_GPU = bool(os.environ.get("GPUSEQ_REQUIRE_GPU"))
"""`make test` sets this where there is an NVIDIA driver."""

settings.register_profile(
    "gpuseq", deadline=None, derandomize=True, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gpuseq")


@pytest.fixture(scope="session")
def data():
    """The folder of real data files, which are other people's and not part of the project."""
    if not os.environ.get("GPUSEQ_DATA"):
        pytest.skip("set GPUSEQ_DATA to the folder of real data files")
    return Path(os.environ["GPUSEQ_DATA"])


@pytest.fixture(params=["numpy", "cpu", "emulator", *["cuda"] * (REQUIRE_GPU or runtime.is_installed())])
def backend(request):
    """Each value of `backend=` in turn. A test that takes this runs through every back end."""
    if request.param == "emulator":
        with emulated():
            yield "cuda"
        return
    if request.param == "cuda":
        try:
            devices.describe()
        except BackendUnavailableError as error:
            # A GPU that is there, but cannot be used, must fail the tests.
            if str(error).startswith("CUDA cannot start") and not REQUIRE_GPU:
                pytest.skip(str(error))
    yield request.param


@pytest.fixture
def tune():
    """A function that takes other thresholds, which then hold until the test ends."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(using(**changes))


@pytest.fixture
def scored(monkeypatch):
    """A list that gains the two blocks of each tile that a back end is asked to score."""
    tiles, route = [], Job.route
    monkeypatch.setattr(Job, "route", lambda *given: tiles.append(given[2:4]) or route(*given))
    return tiles


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    """A shell's background jobs start with Ctrl-C ignored, and the tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
