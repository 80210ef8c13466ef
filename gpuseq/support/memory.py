"""Refuse what cannot fit in memory, before it is allocated."""

import math
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_ALWAYS_FITS = 1 << 26


def available_memory() -> int:
    """Bytes that can be allocated now, within a container's limit where there is one."""
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    available = 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    with suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available


def readable_bytes(count: float) -> str:
    power = min(5, int(math.log10(max(count, 1)) // 3))
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def require_memory(shape: tuple[int, ...], dtype: DTypeLike, what: str, remedy: str) -> None:
    """Refuse an array that cannot fit. Allocation alone would succeed, and the process be killed later."""
    needed = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if needed > _ALWAYS_FITS and needed > (available := available_memory()):
        raise MemoryError(
            f"{what} needs {needed:,} bytes ({readable_bytes(needed)}), "
            f"and {readable_bytes(available)} are available: {remedy}"
        )
