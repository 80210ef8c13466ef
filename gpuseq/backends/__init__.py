"""Three back ends that give the same bits, and the choice between them."""

import math
import os
import sys
import warnings
from numbers import Integral
from typing import Any

from gpuseq.backends.numpy import NumpyBackend, surcharge
from gpuseq.backends.protocol import Backend, BackendUnavailableError, TileLimits
from gpuseq.measure import require_known
from gpuseq.measure.blocks import Block

NAMES = ("auto", "cuda", "cpu", "numpy")

# Amounts of work, in cells.
_TINY = 1_000
_NUMPY_ALLOWANCE = 3_000_000
_NUMPY_CALL = 10_000
_WORTH_A_GPU = 200_000_000
_PAIRS_FOR_A_GPU = 256
"""A pair gets one warp at most, so a few pairs leave a GPU idle, however long they are."""

# Each thread holds a tile, so many threads get narrower ones, down to where they would queue for the GIL.
_FULL_TILES, _NARROWEST_TILE = 8, 0.35

_spent_on_numpy = 0.0
_warned_of_gpu = False


def choose(
    name: str, workers: int | None, work: float, out: Any = None,
    pairs: float = math.inf, sides: tuple[Block, Block] | None = None,
) -> list[Backend]:  # fmt: skip
    """The workers for a job of about `work` cells in so many `pairs`; the engine gives each a thread.

    `out` is the job's target where that is a device array: only its own GPU can fill it.
    `sides`, with `pairs`, tell whether a job of few cells is really small.
    """
    require_known("backend", name, NAMES)
    threads = thread_count(workers)
    if out is not None and name not in ("auto", "cuda"):
        raise ValueError(f'out is a GPU array, which backend="{name}" cannot fill: pass a NumPy array')
    if name == "cuda" or out is not None:
        from gpuseq.backends import cuda

        return cuda.workers(out)
    if name == "auto" and work >= _WORTH_A_GPU and pairs >= _PAIRS_FOR_A_GPU and (gpus := _working_gpus()):
        return gpus
    beside_cells = surcharge(*sides, work, pairs) if sides and work <= _NUMPY_ALLOWANCE else 0
    if name == "numpy" or (name == "auto" and _sooner_on_numpy(work, beside_cells)):
        return [NumpyBackend()] * threads
    from gpuseq.backends.cpu.backend import CpuBackend

    cpu = CpuBackend()
    narrowing = min(1, max(_NARROWEST_TILE, math.sqrt(_FULL_TILES / threads)))
    cpu.limits = TileLimits(*(math.ceil(limit * narrowing) for limit in cpu.limits))
    return [cpu] * threads


def thread_count(workers: int | None) -> int:
    if workers is None or workers == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(workers, Integral):
        raise TypeError(f"workers must be a whole number, or None for all cores; got {workers!r}")
    if workers < 1:
        raise ValueError(f"workers must be at least 1, or None for all cores; got {workers}")
    return int(workers)


def _sooner_on_numpy(work: float, beside_cells: float) -> bool:
    """Small jobs spare a process the wait for compiled code, until they add up to about that wait."""
    global _spent_on_numpy
    if work <= _TINY and beside_cells <= _NUMPY_ALLOWANCE:
        return True
    if "gpuseq.backends.cpu.backend" in sys.modules:
        return False
    _spent_on_numpy += work + beside_cells + _NUMPY_CALL
    return _spent_on_numpy <= _NUMPY_ALLOWANCE


def _working_gpus() -> list[Backend]:
    global _warned_of_gpu
    from gpuseq.backends import cuda

    try:
        return cuda.workers()
    except BackendUnavailableError as error:
        if cuda.is_installed() and not _warned_of_gpu:
            _warned_of_gpu = True
            warnings.warn(f"gpuseq is using the CPU: {error}", RuntimeWarning, stacklevel=2)
        return []
