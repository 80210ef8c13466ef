"""A GPU for machines that have none: the real kernels and the real host code, with only CuPy replaced.

`arrays`, `devices` and `launcher` stand in for CuPy; device.h and machine.cpp stand in for the hardware.
"""

import os
import shutil
import sys
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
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
    ufuncs = {name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    functions = ufuncs | {name: getattr(np, name) for name in arrays.FUNCTIONS}
    vars(module).update(
        {name: partial(arrays.apply, function) for name, function in functions.items()},
        **{name: scalar for name, scalar in np.sctypeDict.items() if name in vars(np)},
        ndarray=arrays.ndarray,
        asarray=arrays.asarray,
        from_dlpack=arrays.from_dlpack,
        lib=SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=arrays.as_strided)),
        get_default_memory_pool=lambda: SimpleNamespace(
            free_bytes=int, used_bytes=int, get_limit=int, free_all_blocks=int
        ),
        cuda=devices,
        RawModule=launcher.RawModule,
    )
    return module


_usual_module = _array_module()


@contextmanager
def emulated(*gpus):
    """Make `backend="cuda"` run on these `devices.Gpu`s, by default on one. Yields the array module."""
    require(sys.platform == "linux" and shutil.which("g++"), "g++ for Linux, which the emulator needs,")
    # What the back end knows of its devices is kept by module, so a new module is a new machine.
    module, process = _array_module() if gpus else _usual_module, os.getpid()
    with (
        mock.patch.object(devices, "gpus", list(gpus or [_usual_gpu])),
        mock.patch.object(runtime, "_import_cupy", return_value=(module, process)),
    ):
        yield module
