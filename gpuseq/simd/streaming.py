"""Copy rows that will not be read again soon, with stores that bypass the processor's cache.

An ordinary store first reads the line that it is about to overwrite. Skipping that saves a quarter of the
memory traffic of filling a large result.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled
from gpuseq.simd.vectors import ALIGNMENT, AVX512, I32, load, operation, rearrange

SQUARE = 16 if AVX512 else 8
_LINE_WORDS = ALIGNMENT // 4


def has_plain_rows(array: Any) -> bool:
    """Whether it is a NumPy matrix whose rows are contiguous and in order, perhaps with gaps between."""
    if not isinstance(array, np.ndarray) or array.ndim != 2 or not array.size:
        return False
    (down, across), size = array.strides, array.itemsize
    return across == size and down >= array.shape[1] * size and not down % size and array.flags.aligned


def as_run(rows: NDArray) -> tuple[NDArray, int]:
    """Plain rows, or their transpose, as the run of memory from the first entry to the last; and the step
    from row to row."""
    if rows.flags.c_contiguous:
        return rows.reshape(-1), rows.shape[1]
    (height, width), (down, across), size = rows.shape, rows.strides, rows.itemsize
    return as_strided(
        rows, (((height - 1) * down + (width - 1) * across) // size + 1,), (size,)
    ), down // size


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


@operation(lambda *_: types.none)
def transpose_square(
    builder: Any, signature: Any, source: Any, at: Any, pitch: Any, target: Any, to: Any, target_pitch: Any
) -> None:
    """Copy a square of `SQUARE` rows, transposed, from one flat array to another."""
    kind = ir.VectorType(ir.IntType(signature.args[0].dtype.bitwidth), SQUARE)

    def row(array: Any, start: Any, step: Any, k: int) -> Any:
        place = builder.add(start, builder.mul(step, step.type(k)))
        return builder.bitcast(builder.gep(array, [place]), kind.as_pointer())

    rows = [builder.load(row(source, at, pitch, k), align=1, typ=kind) for k in range(SQUARE)]
    for size in (1 << bit for bit in range(SQUARE.bit_length() - 1)):
        # Within each square of twice this size, the two quarters off the diagonal change places.
        upper = [lane + (SQUARE - size) * bool(lane & size) for lane in range(SQUARE)]
        lower = [lane + size for lane in upper]
        rows = [
            rearrange(builder, rows[k & ~size], lower if k & size else upper, rows[k | size])
            for k in range(SQUARE)
        ]
    for k, values in enumerate(rows):
        builder.store(values, row(target, to, target_pitch, k), align=1)


@operation(lambda: types.none)
def _finish_stores(builder: Any, signature: Any) -> None:
    """Until this fence, other threads may not see such stores."""
    builder.fence("seq_cst")
