"""Find, compile and launch the sources in `kernels/`. This is the only module that imports CuPy."""

import os
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import gpuseq
from gpuseq.backends import BackendUnavailableError
from gpuseq.support.extras import install_command

# A fused multiply-add rounds once where the other back ends round twice.
OPTIONS = ("--std=c++17", "--fmad=false")

INSTALL = f"run {install_command('cuda13')}, or with cuda12 if nvidia-smi shows CUDA version 12"
AFTER_FORK = 'start processes with multiprocessing.get_context("spawn"), or pass backend="cpu"'

THREADS = 128
"""In a thread block of the simple kernels."""

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


def is_installed() -> bool:
    return find_spec("cupy") is not None


@cache
def import_cupy() -> tuple[Any, int]:
    try:
        import cupy
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        problem = "is not installed" if missing else f"cannot be imported ({first_line(error)})"
        raise BackendUnavailableError(f"CuPy {problem}: {INSTALL}") from error
    return cupy, os.getpid()


def cupy() -> Any:
    """The array module, if this process may use it."""
    module, first_user = import_cupy()
    if first_user != os.getpid():
        raise BackendUnavailableError(
            f"this process was forked after its parent used CUDA, which CUDA does not allow: {AFTER_FORK}"
        )
    return module


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)


def torch_stream(tensor: Any) -> SimpleNamespace:
    """A tensor's current stream under the CUDA stream protocol, which only torch's newest releases speak."""
    handle = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    return SimpleNamespace(__cuda_stream__=lambda: (0, handle))


def from_torch(tensor: Any) -> Any:
    """A CuPy view of a tensor. A bare DLPack capsule makes no stream wait: that is left to the caller."""
    return cupy().from_dlpack(sys.modules["torch"].to_dlpack(tensor))


def grid_over(count: int, rows: int = 1) -> tuple[int, int]:
    """Thread blocks with a thread for each of `count`, in as many `rows` as CUDA allows."""
    return -(-count // THREADS), min(rows, (1 << 16) - 1)


class Kernel(NamedTuple):
    source: str
    name: str

    def __call__(self, grid: tuple[int, ...], threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Launch on the current device and stream.

        Arrays must be contiguous, but for parameters named `strided_...`. A Python int is passed as an `int`
        and None as a null pointer. Any other scalar must have the NumPy type of its parameter.
        """
        xp = cupy()
        values = (np.uintp(0) if x is None else np.int32(x) if isinstance(x, int) else x for x in arguments)
        _loaded(self, xp, xp.cuda.Device().id)(grid, (threads,), tuple(values), shared_mem=shared_bytes)


@cache
def _module(source: str, xp: Any) -> Any:
    """CuPy compiles and loads it once for each device."""
    return xp.RawModule(code=source, options=OPTIONS)


@cache
def _loaded(kernel: Kernel, xp: Any, device: int) -> Any:
    function = _module(kernel.source, xp).get_function(kernel.name)
    most = xp.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"]
    function.max_dynamic_shared_size_bytes = most - function.shared_size_bytes
    return function


@cache
def kernel(file: str, name: str, **macros: object) -> Kernel:
    """The `extern "C"` kernel `name` of a file in `kernels/`, with these macros defined."""
    definitions = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    return Kernel(definitions + _joined(file), name)


def source_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(gpuseq.__file__).resolve().parent
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def _joined(file: str) -> str:
    """A source with its headers pasted in, since CuPy's cache would not notice a change in one."""
    guard = file.upper().replace(".", "_")
    text = (source_folder() / file).read_text(encoding="utf-8").replace("#pragma once\n", "")
    return f"#ifndef {guard}\n#define {guard}\n{_INCLUDE.sub(lambda match: _joined(match[1]), text)}#endif\n"
