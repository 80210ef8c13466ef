"""From gains to the result. For short sequences this costs as much as the recurrence, so it is compiled."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gpuseq.backends import group_sums
from gpuseq.measure import scoring
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import Pass, Terms
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.streaming import SQUARE, as_run, transpose_square

_PATCH = 64
_MIRRORED_ROWS = 128
"""So many rows are mirrored while they are still in the cache."""
register_jitable(forceinline=True, error_model="numpy", _nrt=False)(scoring.normalized)
distance_from_gain = inlined(scoring.distance_from_gain)
term = inlined(group_sums.term)


def finish(
    gains: NDArray, a: Block, b: Block, step: Pass, out: NDArray, mirror: NDArray | None = None
) -> None:
    """Put a tile's distances in `out`, and their transpose in `mirror`. Both have plain rows."""
    # AVX2 cannot turn 64-bit integers into floats, and numbers this small are exact as floats from the start.
    kind = np.float64 if gains.dtype == np.int32 and step.terms.per_pair else np.int64
    by_sequence = (array.astype(kind) for array in (a.lengths, b.lengths, *step.totals(a, b)))
    if out.size:
        run, pitch = as_run(out)
        _finish(
            gains, *by_sequence, step.terms, run, pitch, *((run, 0) if mirror is None else as_run(mirror))
        )


@compiled(_nrt=False)
def _finish(
    gains: Any, n: Any, m: Any, credit_a: Any, credit_b: Any, terms: Terms,
    out: Any, pitch: int, mirror: Any, mirror_pitch: int,
) -> None:  # fmt: skip
    for top in range(0, len(n), _MIRRORED_ROWS):
        bottom = min(top + _MIRRORED_ROWS, len(n))
        for i in range(top, bottom):
            row, length, credit = out[i * pitch :], n[i], credit_a[i]
            for j in range(len(m)):
                row[j] = distance_from_gain(gains[i, j], length, m[j], credit, credit_b[j], terms)
        if mirror_pitch:
            _transpose(out[top * pitch :], pitch, bottom - top, len(m), mirror[top:], mirror_pitch)


@inlined
def _transpose(source: Any, pitch: int, rows: int, columns: int, target: Any, target_pitch: int) -> None:
    whole_rows, whole_columns = rows - rows % SQUARE, columns - columns % SQUARE
    for j in range(0, whole_columns, SQUARE):
        for i in range(0, whole_rows, SQUARE):
            transpose_square(source, i * pitch + j, pitch, target, j * target_pitch + i, target_pitch)
    for j in range(columns):
        for i in range(whole_rows if j < whole_columns else 0, rows):
            target[np.uint64(j * target_pitch + i)] = source[np.uint64(i * pitch + j)]


@compiled(_nrt=False)
def complete_triangle(gains: Any) -> None:
    """Of `gains[i, j]` and `gains[j, i]`, a sweep left one right and the other no larger. Keep the larger."""
    for top in range(0, len(gains), _PATCH):
        for left in range(0, top + 1, _PATCH):
            for i in range(top, min(top + _PATCH, len(gains))):
                for j in range(left, min(left + _PATCH, i)):
                    row, column = np.uint64(i), np.uint64(j)
                    gains[row, column] = gains[column, row] = max(gains[row, column], gains[column, row])


@compiled(_nrt=False)
def transpose(source: Any, target: Any) -> None:
    """`target[...] = source.T`, a few hundred rows at a time, so that their cache lines are read once."""
    rows, columns = source.shape
    for top in range(0, rows, 4 * _PATCH):
        for j in range(columns):
            for i in range(top, min(top + 4 * _PATCH, rows)):
                target[j, np.uint64(i)] = source[np.uint64(i), j]


@compiled(_nrt=False)
def sum_rows(tile: Any, scales: Any, shares: Any, starts: Any, sums: Any) -> None:
    """`sums[group, query]` of a `Grouping` whose queries are the tile's rows."""
    for i in range(len(scales)):
        for group in range(len(sums)):
            total = 0
            for j in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
                total += term(tile[i, j], shares[j], scales[i])
            sums[group, i] = total


@compiled(_nrt=False)
def sum_columns(tile: Any, scales: Any, shares: Any, starts: Any, sums: Any) -> None:
    """The same where the queries are the tile's columns."""
    for group in range(len(sums)):
        for i in range(starts[group], starts[group + 1]):
            for j in range(len(scales)):
                sums[group, j] += term(tile[i, j], shares[i], scales[j])
