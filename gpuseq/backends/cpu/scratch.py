"""Working arrays that each thread keeps, because fresh memory costs a page fault every four kilobytes."""

import threading

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.measure.blocks import Block
from gpuseq.simd.vectors import aligned

_held = threading.local()


def scratch(name: str, count: int, dtype: DTypeLike) -> NDArray:
    """This thread's aligned array of that name: zeros at first, and then whatever was left in it."""
    size, held = count * np.dtype(dtype).itemsize, vars(_held).get(name)
    if held is None or len(held) < size:
        held = vars(_held)[name] = aligned(size + size // 4, np.uint8, np.zeros)
    return held[:size].view(dtype)


def slots_for(block: Block) -> NDArray[np.int64]:
    """An array with a zero for each item. A kernel that writes to it must put the zeros back."""
    return scratch("slots", block.vocabulary, np.int64)


def notes_for(block: Block) -> NDArray[np.int64]:
    """Three lists, each with room for the items of any one set and a little padding."""
    return scratch("notes", 3 * (block.most_codes + 4), np.int64).reshape(3, -1)
