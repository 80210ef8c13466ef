"""Find, compile and launch the sources in `kernels/`. This is the only module that imports CuPy."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuseq
from gpuseq.backends import BackendUnavailableError
from gpuseq.support.extras import install_command

# A fused multiply-add rounds once where the other back ends round twice.
OPTIONS = ("--std=c++17", "--fmad=false")

INSTALL = f"run {install_command('cuda13')}, or with cuda12 if nvidia-smi shows CUDA version 12"
AFTER_FORK = 'start processes with multiprocessing.get_context("spawn"), or pass backend="cpu"'

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


@cache
def _import_cupy() -> tuple[Any, int]:
    try:
        import cupy
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        problem = "is not installed" if missing else f"cannot be imported ({first_line(error)})"
        raise BackendUnavailableError(f"CuPy {problem}: {INSTALL}") from error
    return cupy, os.getpid()


def cupy() -> Any:
    """The array module, if this process may use it."""
    module, first_user = _import_cupy()
    if first_user != os.getpid():
        raise BackendUnavailableError(
            f"this process was forked after its parent used CUDA, which CUDA does not allow: {AFTER_FORK}"
        )
    return module


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)


class Kernel(NamedTuple):
    source: str
    name: str

    def __call__(self, grid: tuple[int, ...], threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Launch on the current device and stream.

        Arrays must be contiguous. A Python int is passed as an `int` and None as a null pointer;
        any other scalar must have the NumPy type of its parameter.
        """
        xp = cupy()
        values = (np.uintp(0) if x is None else np.int32(x) if isinstance(x, int) else x for x in arguments)
        _loaded(self, xp, xp.cuda.Device().id)(grid, (threads,), tuple(values), shared_mem=shared_bytes)


@cache
def _loaded(kernel: Kernel, xp: Any, device: int) -> Any:
    function = xp.RawModule(code=kernel.source, options=OPTIONS).get_function(kernel.name)
    most = xp.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"]
    function.max_dynamic_shared_size_bytes = most - function.shared_size_bytes
    return function


@cache
def kernel(file: str, name: str, **macros: object) -> Kernel:
    """The `extern "C"` kernel `name` of a file in `kernels/`, with these macros defined."""
    definitions = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    return Kernel(definitions + _joined(file, set()), name)


def source_folder() -> Path:
    """Inside the package once it is installed, and beside it in a checkout."""
    package = Path(gpuseq.__file__).resolve().parent
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


def _joined(file: str, seen: set[str]) -> str:
    """A source with its headers pasted in, since CuPy's cache would not notice a change in one."""
    if file in seen:
        return ""
    seen.add(file)
    text = (source_folder() / file).read_text(encoding="utf-8").replace("#pragma once\n", "")
    return _INCLUDE.sub(lambda match: _joined(match[1], seen), text)
