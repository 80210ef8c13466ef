"""From gains to the result. For short sequences this costs as much as the recurrence, so it is compiled."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from gpuseq.backends import group_sums
from gpuseq.measure import scoring
from gpuseq.measure.scoring import Terms
from gpuseq.simd.compiling import compiled, inlined

_PATCH = 64
register_jitable(forceinline=True, error_model="numpy", _nrt=False)(scoring.normalized)
distance_from_gain = inlined(scoring.distance_from_gain)
term = inlined(group_sums.term)


@compiled(_nrt=False)
def finish(gains: Any, n: Any, m: Any, credit_a: Any, credit_b: Any, terms: Terms, out: Any) -> None:
    for i in range(len(n)):
        for j in range(len(m)):
            out[i, j] = distance_from_gain(gains[i, j], n[i], m[j], credit_a[i], credit_b[j], terms)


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
