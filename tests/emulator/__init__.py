"""A GPU for machines that have none: the real kernels and the real host code, with only CuPy replaced.

`arrays`, `devices` and `launcher` stand in for CuPy; device.h and machine.cpp stand in for the hardware.
"""

import os
import shutil
import sys
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest

from gpuseq.backends.cuda import runtime
from tests.emulator import arrays, devices, launcher

_usual_gpu = devices.Gpu(0)


def require(present, tool):
    """Skip a test that lacks a tool, except in CI, where that would hide it."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{tool} is not installed")


def _array_module():
    module = ModuleType("emulated_cupy")
    vars(module).update(
        {name: getattr(arrays, name) for name in arrays.PUBLIC},
        get_default_memory_pool=lambda: devices.pool,
        cuda=devices,
        RawModule=launcher.RawModule,
    )
    return module


_usual_module = _array_module()


def _torch_stream(device):
    """Torch's current stream is whichever a test has made current on that device."""
    return SimpleNamespace(cuda_stream=devices.get_current_stream(device.index or 0).ptr)


@contextmanager
def emulated(*gpus):
    """Make `backend="cuda"` run on these `devices.Gpu`s, by default on one. Yields the array module."""
    require(sys.platform == "linux" and shutil.which("g++"), "g++ for Linux, which the emulator needs,")
    # What the back end knows of its devices is kept by module, so a new module is a new machine.
    module, process = _array_module() if gpus else _usual_module, os.getpid()
    with (
        mock.patch.object(devices, "gpus", list(gpus or [_usual_gpu])),
        mock.patch.object(runtime, "import_cupy", return_value=(module, process)),
        mock.patch("torch.cuda.current_stream", _torch_stream) if "torch" in sys.modules else nullcontext(),
    ):
        yield module
