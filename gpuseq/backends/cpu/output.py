"""From gains to the result. For short sequences this costs as much as the recurrence, so it is compiled."""

from functools import cache, partial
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
    """Put a tile's distances in `out`, where its gains may lie, and their transpose in `mirror`.

    All three have plain rows.
    """
    by_sequence: tuple
    # AVX2 cannot turn 64-bit integers into floats, and numbers this small are exact as floats from the start.
    if gains.dtype == np.int32 and step.terms.per_pair:
        n, m = (
            side.prepared.get("lengths as floats", partial(side.lengths.astype, float)) for side in (a, b)
        )
        by_sequence = n, m, np.zeros(len(n)), np.zeros(len(m))
    else:
        by_sequence = a.lengths, b.lengths, *step.totals(a, b)
    run, pitch = as_run(out)
    mirrored = (run, 0) if mirror is None else as_run(mirror)
    _finisher(step.terms.normalization)(
        *as_run(gains), np.empty(len(b), gains.dtype), *by_sequence, step.terms, run, pitch, *mirrored
    )


@cache
def _finisher(normalization: int) -> Any:
    """With a branch on the normalisation left in it, the loop would not be vectorised."""

    @compiled(variant=normalization, _nrt=False, fastmath={"nnan"})
    def finish_rows(
        gains: Any, gains_pitch: int, held: Any, n: Any, m: Any, credit_a: Any, credit_b: Any, given: Terms,
        out: Any, pitch: int, mirror: Any, mirror_pitch: int,
    ) -> None:  # fmt: skip
        terms = Terms(given.per_pair, given.per_deletion, given.per_insertion, normalization)
        for top in range(0, len(n), _MIRRORED_ROWS):
            bottom = min(top + _MIRRORED_ROWS, len(n))
            for i in range(top, bottom):
                own, row, length, credit = gains[i * gains_pitch :], out[i * pitch :], n[i], credit_a[i]
                for j in range(len(m)):
                    held[j] = own[j]
                for j in range(len(m)):
                    row[j] = distance_from_gain(held[j], length, m[j], credit, credit_b[j], terms)
            if mirror_pitch:
                _transpose(out[top * pitch :], pitch, bottom - top, len(m), mirror[top:], mirror_pitch)

    return finish_rows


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
def complete_triangle(gains: Any, pitch: int, count: int) -> None:
    """Of `gains[i, j]` and `gains[j, i]`, a sweep left one right and the other no larger. Keep the larger."""
    for top in range(0, count, _PATCH):
        for left in range(0, top + 1, _PATCH):
            for i in range(top, min(top + _PATCH, count)):
                for j in range(left, min(left + _PATCH, i)):
                    lower, upper = np.uint64(i * pitch + j), np.uint64(j * pitch + i)
                    gains[lower] = gains[upper] = max(gains[lower], gains[upper])


def transpose(source: NDArray, target: NDArray) -> None:
    """`target[...] = source.T`, where both have plain rows."""
    _transpose_all(*as_run(source), *source.shape, *as_run(target))


@compiled(_nrt=False)
def _transpose_all(source: Any, pitch: int, rows: int, columns: int, target: Any, target_pitch: int) -> None:
    for top in range(0, rows, _MIRRORED_ROWS):
        height = min(_MIRRORED_ROWS, rows - top)
        _transpose(source[top * pitch :], pitch, height, columns, target[top:], target_pitch)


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
