"""The CUDA back end: which GPUs may be used, and why not.

    layout --> strips --> backend --> kernels/gains.cu <-- sources <-- formulas

`layout` deals sequences out to lanes, `strips` has their bitmasks built, `sources` supplies `w`, and
`backend` launches. `gpu` holds a device's streams and memory, and `check` tries it out. `runtime` is the one
door to CuPy.
"""

import threading
import warnings
from importlib.util import find_spec
from typing import Any

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import runtime
from gpuseq.backends.cuda.backend import CudaBackend
from gpuseq.backends.cuda.check import agrees_with_numpy
from gpuseq.backends.cuda.gpu import WORKERS, Gpu
from gpuseq.backends.protocol import Backend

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


def is_installed() -> bool:
    return find_spec("cupy") is not None


def workers(out: Any = None) -> list[Backend]:
    """Checked workers for every visible GPU, or for the one that holds the device array `out`."""
    xp, after = runtime.cupy(), None
    if out is None:
        gpus = _trusted(xp, range(_device_count(xp)))
    elif isinstance(out, xp.ndarray):
        gpus = _trusted(xp, [out.device.id])
        # The caller's stream may still be reading or writing `out`.
        with out.device:
            after = xp.cuda.get_current_stream().record()
    else:
        raise TypeError(f"out must be a NumPy or CuPy array; got a {type(out).__name__}")
    budgets = {gpu: gpu.share_memory() for gpu in gpus}
    return [CudaBackend(gpu, gpu.streams[k], budgets[gpu], after) for k in range(WORKERS) for gpu in gpus]


def describe() -> list[str]:
    """A line for each GPU that `workers` would use."""
    xp = runtime.cupy()
    return [gpu.describe() for gpu in _trusted(xp, range(_device_count(xp)))]


def _device_count(xp: Any) -> int:
    try:
        return xp.cuda.runtime.getDeviceCount()
    except Exception as error:
        raise BackendUnavailableError(_explained("CUDA cannot start", error)) from error


def _trusted(xp: Any, indices: range | list[int]) -> list[Gpu]:
    with _lock:
        new = [index for index in indices if (xp, index) not in _trials]
        _trials.update({(xp, index): _trial(xp, index) for index in new})
    outcomes = {index: _trials[xp, index] for index in indices}
    gpus = [outcome for outcome in outcomes.values() if isinstance(outcome, Gpu)]
    if not gpus:
        raise BackendUnavailableError(next(iter(outcomes.values()), "there is no GPU"))
    for index in new:
        if isinstance(outcomes[index], str):
            warnings.warn(f"gpuseq is leaving out a GPU: {outcomes[index]}", RuntimeWarning, stacklevel=2)
    return gpus


def _trial(xp: Any, index: int) -> Gpu | str:
    """The GPU, or what is wrong with it. CuPy imports and even uploads where no kernel can run."""
    try:
        gpu = Gpu(xp, index)
        if agrees_with_numpy(CudaBackend(gpu, gpu.streams[0], gpu.share_memory())):
            return gpu
    except Exception as error:
        return _explained(f"GPU {index} cannot run the kernels", error)
    return f'GPU {index} gave other results than NumPy in a self-check: pass backend="cpu", and report this'


def _explained(problem: str, error: Exception) -> str:
    text = f"{type(error).__name__} {error}".lower()
    cure = next((cure for sign, cure in _CURES.items() if sign.lower() in text), 'pass backend="cpu"')
    return f"{problem} ({runtime.first_line(error)}): {cure}"
