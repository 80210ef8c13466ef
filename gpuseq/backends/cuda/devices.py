"""Which GPUs may be used, and why not. A GPU is opened only when a job is about to use it."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import runtime
from gpuseq.backends.cuda.backend import CudaBackend
from gpuseq.backends.cuda.check import agrees_with_numpy
from gpuseq.backends.cuda.gpu import TILES_IN_FLIGHT, Gpu
from gpuseq.backends.protocol import Backend

Result = TypeVar("Result")

_NO_DRIVER = (
    "install or update NVIDIA's driver (nvidia-smi must work); a driver for CUDA 12 needs the cuda12 extra"
)
_NO_MEMORY = 'free some of its memory and start again, or pass backend="cpu"'
_CURES = {
    "cudaErrorInsufficientDriver": _NO_DRIVER,
    "cudaErrorStubLibrary": _NO_DRIVER,
    "cudaErrorNoDevice": "check nvidia-smi and CUDA_VISIBLE_DEVICES",
    "cudaErrorInitializationError": f"if this process was forked after CUDA was used, {runtime.AFTER_FORK}",
    "OutOfMemory": _NO_MEMORY,
    "cudaErrorMemoryAllocation": _NO_MEMORY,
    "header": f"CUDA's headers are missing: {runtime.INSTALL}",
    "nvrtc": f"NVRTC, the CUDA compiler, is missing or does not suit this GPU: {runtime.INSTALL}",
}

_trials: dict[tuple[Any, int], Gpu | str] = {}
_lock = threading.Lock()


def backends(most: int = sys.maxsize, only: int | None = None) -> list[Backend]:
    """Checked back ends for up to `most` GPUs, or for the one with the index `only`; several for each GPU."""
    gpus = _trusted(most, only)
    budgets = [_on_own_thread(gpu.xp, gpu.index, gpu.share_memory) for gpu in gpus]
    return [
        CudaBackend(gpu, budget, gpu.transfer_streams[k])
        for k in range(TILES_IN_FLIGHT)
        for gpu, budget in zip(gpus, budgets, strict=True)
    ]


def describe() -> list[str]:
    """A line for each GPU that a large job would use."""
    return [_on_own_thread(gpu.xp, gpu.index, gpu.describe) for gpu in _trusted(sys.maxsize, None)]


def adopt(out: Any, is_tensor: bool) -> Any:
    """A CuPy view of the caller's CuPy array or CUDA tensor. Later work waits for the caller's stream."""
    xp = runtime.cupy()
    if not (is_tensor or isinstance(out, xp.ndarray)):
        raise TypeError(
            f"out is on a GPU, so it must be a CuPy array or a torch tensor; got a {type(out).__name__}"
        )
    # Current streams belong to a thread, so they are read here.
    index = out.device.index if is_tensor else out.device.id
    stream = runtime.torch_stream(out) if is_tensor else xp.cuda.get_current_stream(index)
    (gpu,) = _trusted(1, index)

    def view() -> Any:
        callers = xp.cuda.Stream.from_external(stream) if is_tensor else stream
        if callers.ptr == xp.cuda.Stream.ptds.ptr:  # This name means another stream in every thread.
            xp.cuda.Device().synchronize()
        else:
            gpu.stream.wait_event(callers.record())
        return runtime.from_torch(out) if is_tensor else out

    return _on_own_thread(xp, index, view)


def _on_own_thread(xp: Any, index: int, call: Callable[[], Result]) -> Result:
    """Run `call` on a GPU. Switching the caller's thread there and back would open a context on GPU 0."""

    def bound() -> Result:
        xp.cuda.Device(index).use()
        return call()

    with ThreadPoolExecutor(1, "gpuseq") as thread:
        return thread.submit(bound).result()


def _trusted(most: int, only: int | None) -> list[Gpu]:
    """The first `most` GPUs that pass their trials. No other is touched."""
    xp = runtime.cupy()
    indices: Iterable[int] = iter(range(_device_count(xp)) if only is None else [only])
    gpus: list[Gpu] = []
    faults, news = [], []
    while wanted := list(islice(indices, most - len(gpus))):
        with _lock:
            new = [index for index in wanted if (xp, index) not in _trials]
            with ThreadPoolExecutor(len(new) or 1, "gpuseq") as pool:
                for index, outcome in zip(new, pool.map(_trial, [xp] * len(new), new), strict=True):
                    _trials[xp, index] = outcome
        for index in wanted:
            if isinstance(outcome := _trials[xp, index], Gpu):
                gpus.append(outcome)
            else:
                faults.append(outcome)
                news += [outcome] if index in new else []
    if not gpus:
        raise BackendUnavailableError(faults[0] if faults else "there is no GPU")
    for fault in news:
        warnings.warn(f"gpuseq is leaving out a GPU: {fault}", RuntimeWarning, stacklevel=2)
    return gpus


def _device_count(xp: Any) -> int:
    try:
        return xp.cuda.runtime.getDeviceCount()
    except Exception as error:
        raise BackendUnavailableError(_explained("CUDA cannot start", error)) from error


def _trial(xp: Any, index: int) -> Gpu | str:
    """The GPU, or what is wrong with it. CuPy imports and even uploads where no kernel can run."""

    def checked() -> Gpu | None:
        gpu = Gpu(xp, index)
        return (
            gpu if agrees_with_numpy(CudaBackend(gpu, gpu.share_memory(), gpu.transfer_streams[0])) else None
        )

    try:
        if gpu := _on_own_thread(xp, index, checked):
            return gpu
    except Exception as error:
        return _explained(f"GPU {index} cannot run the kernels", error)
    return f'GPU {index} gave other results than NumPy in a self-check: pass backend="cpu", and report this'


def _explained(problem: str, error: Exception) -> str:
    text = f"{type(error).__name__} {error}".lower()
    cure = next((cure for sign, cure in _CURES.items() if sign.lower() in text), 'pass backend="cpu"')
    return f"{problem} ({runtime.first_line(error)}): {cure}"
