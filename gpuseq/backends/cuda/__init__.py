"""The CUDA back end."""

from importlib.util import find_spec
from typing import Any

from gpuseq.backends.protocol import Backend, BackendUnavailableError
from gpuseq.extras import install_command


def is_installed() -> bool:
    return find_spec("cupy") is not None


def workers(out: Any = None) -> list[Backend]:
    """Checked workers for every visible GPU, or for the one that holds the device array `out`."""
    raise BackendUnavailableError(f"CuPy is not installed: run {install_command('cuda13')}")
