import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(params=["numpy", "cpu"])
def backend(request):
    """Each value of `backend=` in turn. A test that takes this runs through every back end."""
    return request.param
