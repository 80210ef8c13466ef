"""Working arrays that each thread keeps, because fresh memory costs a page fault every four kilobytes."""

import threading

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.measure.blocks import Block
from gpuseq.simd.vectors import aligned

_held = threading.local()


def scratch(name: str, count: int, dtype: DTypeLike) -> NDArray:
    """This thread's aligned array of that name: zeros at first, and then whatever was left in it."""
    room, latest = vars(_held).get(name) or (None, None)
    if latest is not None and len(latest) == count and latest.dtype == dtype:
        return latest
    size = count * np.dtype(dtype).itemsize
    if room is None or len(room) < size:
        room = aligned(size + size // 4, np.uint8, np.zeros)
    vars(_held)[name] = room, (latest := room[:size].view(dtype))
    return latest


def slots_for(block: Block) -> NDArray[np.int64]:
    """An array with a zero for each item. A kernel that writes to it must put the zeros back."""
    return scratch("slots", block.vocabulary, np.int64)
