"""Which back ends take a job, by its size and by what this machine has."""

import math
import os
import sys
import warnings
from typing import Any

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import runtime
from gpuseq.backends.numpy import NumpyBackend, time_beside_cells
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.measure.blocks import Block
from gpuseq.support.checks import require_known, whole_number
from gpuseq.support.thresholds import thresholds

NAMES = ("auto", "cuda", "cpu", "numpy")

_NUMPY_CALL = 10_000
"""What any call to the NumPy back end costs, in cells."""

# Each thread holds a tile's distances and may be indexing its items, so past these numbers of threads a tile
# gets fewer sequences and fewer items; sets take little room. Any narrower, threads would wait for Python.
_FULL_TILES, _NARROWEST_TILE = (24, math.inf, 8), 0.35

_spent_on_numpy = 0.0
_warned_of_gpu = False


def choose_backends(
    name: str, workers: int | None, work: float, out: Any = None,
    pairs: float = math.inf, sides: tuple[Block, Block] | None = None, gpu: int | None = None,
) -> list[Backend]:  # fmt: skip
    """The back ends for a job of about `work` cells in so many `pairs`; the engine gives each a thread.

    `out` is the job's target where that is a CuPy array: only its own GPU can fill it. `sides`, with `pairs`,
    tell whether a job of few cells is really small. `gpu` is the index of the only GPU that may be used.
    """
    require_known("backend", name, NAMES)
    threads = thread_count(workers)
    if out is not None and name not in ("auto", "cuda"):
        raise ValueError(f'out is a GPU array, which backend="{name}" cannot fill: pass a NumPy array')
    if name == "cuda" or out is not None:
        return _gpu_backends(work, gpu if out is None else out.device.id)
    is_large = work >= thresholds().worth_a_gpu and pairs >= thresholds().pairs_for_a_gpu
    if name == "auto" and is_large and (gpus := _working_gpus(work, gpu)):
        return gpus
    beside_cells = (
        time_beside_cells(*sides, work, pairs) if sides and work <= thresholds().numpy_allowance else 0
    )
    if name == "numpy" or (name == "auto" and _sooner_on_numpy(work, beside_cells)):
        return [NumpyBackend()] * threads
    from gpuseq.backends.cpu.backend import CpuBackend

    cpu = CpuBackend()
    shares = (min(1, max(_NARROWEST_TILE, math.sqrt(full / threads))) for full in _FULL_TILES)
    cpu.limits = TileLimits(
        *(math.ceil(limit * share) for limit, share in zip(cpu.limits, shares, strict=True))
    )
    return [cpu] * threads


def count_gpus(backends: list[Any]) -> int:
    """Several back ends may share one."""
    return len({backend.gpu for backend in backends if backend.on_gpu})


def thread_count(workers: int | None) -> int:
    if workers is None or workers == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return whole_number("workers", workers)


def _sooner_on_numpy(work: float, beside_cells: float) -> bool:
    """Small jobs spare a process the wait for compiled code, until they add up to about that wait."""
    global _spent_on_numpy
    if work <= thresholds().always_numpy and beside_cells <= thresholds().numpy_allowance:
        return True
    if "gpuseq.backends.cpu.backend" in sys.modules:
        return False
    _spent_on_numpy += work + beside_cells + _NUMPY_CALL
    return _spent_on_numpy <= thresholds().numpy_allowance


def _gpu_backends(work: float, only: int | None) -> list[Backend]:
    from gpuseq.backends.cuda import devices

    return devices.backends(1 + int(work / thresholds().worth_another_gpu), only)


def _working_gpus(work: float, only: int | None) -> list[Backend]:
    """None where there is no CuPy. Where there is, a warning says what is wrong, once."""
    global _warned_of_gpu
    if not runtime.is_installed():
        return []
    try:
        return _gpu_backends(work, only)
    except BackendUnavailableError as error:
        if not _warned_of_gpu:
            _warned_of_gpu = True
            warnings.warn(f"gpuseq is using the CPU: {error}", RuntimeWarning, stacklevel=2)
        return []
