"""Copy rows that will not be read again soon, with stores that bypass the processor's cache.

An ordinary store first reads the line that it is about to overwrite. Skipping that saves a quarter of the
memory traffic of filling a large result.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled
from gpuseq.simd.vectors import ALIGNMENT, I32, load, operation

_LINE_WORDS = ALIGNMENT // 4


def stream_rows(
    source: NDArray, target: NDArray, starts: NDArray[np.int64], firsts: NDArray[np.int64]
) -> None:
    """`target[starts[i] + j] = source[i, j]` for `j >= firsts[i]`. Both arrays are contiguous and aligned."""
    words = source.itemsize // 4
    _stream_words(source.view(np.uint32), target.view(np.uint32), starts * words, firsts * words)


@compiled(_nrt=False)
def _stream_words(source: Any, target: Any, starts: Any, firsts: Any) -> None:
    width, origin = source.shape[1], np.int64(target.ctypes.data) // 4
    for i in range(len(source)):
        start, first = starts[i], firsts[i]
        # Only whole lines can bypass the cache, so the two ends of a row are copied as usual.
        head = min(first + -(origin + start + first) % _LINE_WORDS, width)
        tail = head + (width - head) // _LINE_WORDS * _LINE_WORDS
        for j in range(first, head):
            target[start + j] = source[i, j]
        for j in range(head, tail, _LINE_WORDS):
            _store_line(target, start + j, load(source, i * width + j, _LINE_WORDS))
        for j in range(tail, width):
            target[start + j] = source[i, j]
    _finish_stores()


@operation(lambda *_: types.none)
def _store_line(builder: Any, signature: Any, array: Any, index: Any, line: Any) -> None:
    store = builder.store(
        line, builder.bitcast(builder.gep(array, [index]), line.type.as_pointer()), ALIGNMENT
    )
    store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@operation(lambda: types.none)
def _finish_stores(builder: Any, signature: Any) -> None:
    """Until this fence, other threads may not see such stores."""
    builder.fence("seq_cst")
