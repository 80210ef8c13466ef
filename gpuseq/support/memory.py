"""Refuse what cannot fit in memory, before it is allocated."""

import gc
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_ALWAYS_FITS = 1 << 24
# For versions 2 and 1 of Linux's control groups: their folder, the files of the limit and of the
# bytes in use, and the start of the names in `memory.stat`.
_CONTROL_GROUPS = (
    ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def available_memory(root: Path = Path("/")) -> int:
    """Bytes that can be allocated now, within the limit of a container or a batch job if there is one.

    `root` is the folder that holds Linux's `proc` and `sys`.
    """
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    available = 1024 * int((root / "proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    return max(0, min([available, *_room_in_groups(root)]))


def _room_in_groups(root: Path) -> Iterator[int]:
    """What is left under the limit of the process's control group, and of each group above it."""
    groups = {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers:
                own = Path(group.lstrip("/"))
                groups |= {own, *own.parents}
    for (mount, limit, usage, prefix), folder in product(_CONTROL_GROUPS, groups):
        folder, room = root / mount / folder, None
        # A group with no limit has no such file, or the word "max" in it.
        with suppress(OSError, ValueError):
            room = int((folder / limit).read_text())
            room -= int((folder / usage).read_text())
            # Cached files count as in use, but the kernel drops them before it kills a process.
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            room += sum(int(counts.get(f"{prefix}{name}_file", 0)) for name in ("active", "inactive"))
        if room is not None:
            yield room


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


@contextmanager
def collector_paused() -> Iterator[None]:
    """For code that makes an object for each set. Collecting garbage among them would triple its time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
