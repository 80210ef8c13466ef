"""From gains to the result. For short sequences this costs as much as the recurrence, so it is compiled."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.extending import register_jitable
from numpy.typing import NDArray

from gpuseq.backends import group_sums
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.measure import scoring
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import Pass, Terms
from gpuseq.simd.callbacks import address_of, caller_of, viewed
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import keep_rolled
from gpuseq.simd.streaming import SQUARE, as_run, transpose_square

_PATCH = 64
_MIRRORED_ROWS = 128
"""So many rows are mirrored while they are still in the cache."""
register_jitable(forceinline=True, error_model="numpy", _nrt=False)(scoring.normalized)
distance_from_gain = inlined(scoring.distance_from_gain)
term = inlined(group_sums.term)

_NOTHING = np.empty(0, np.uint8)


class Finish(NamedTuple):
    """How a tile's gains become its distances, in a form that any sweep can pass on: arrays are just bytes.

    A pitch is the number of entries from one row to the next.
    """

    address: int = 0  # of the compiled function that reads the rest; 0 for none
    gains: NDArray[np.uint8] = _NOTHING
    gains_pitch: int = 0
    out: NDArray[np.uint8] = _NOTHING
    pitch: int = 0
    mirror: NDArray[np.uint8] = _NOTHING
    mirror_pitch: int = 0
    n: NDArray[np.uint8] = _NOTHING
    m: NDArray[np.uint8] = _NOTHING
    credit_a: NDArray[np.uint8] = _NOTHING
    credit_b: NDArray[np.uint8] = _NOTHING
    terms: Terms = Terms(0, 0.0, 0.0, 0)


NO_FINISH = Finish()
_PARAMETERS = typeof(NO_FINISH), types.Array(types.uint8, 1, "C"), types.int64, types.int64
_call = caller_of(_PARAMETERS)
_FINISHERS: dict[int, Any] = {}


def finish_of(
    gains: NDArray, a: Block, b: Block, step: Pass, out: NDArray, mirror: NDArray | None = None
) -> Finish:
    """To put a tile's distances in `out`, where its gains may lie, and their transpose in `mirror`.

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
    n, m, credit_a, credit_b = (array.view(np.uint8) for array in by_sequence)
    address = _finisher(step.terms.normalization, gains.dtype, out.dtype, by_sequence[0].dtype)
    mirrored = (_NOTHING, 0) if mirror is None else _as_bytes(mirror)
    return Finish(
        address, *_as_bytes(gains), *_as_bytes(out), *mirrored, n, m, credit_a, credit_b, step.terms
    )


def _as_bytes(rows: NDArray) -> tuple[NDArray[np.uint8], int]:
    run, pitch = as_run(rows)
    return run.view(np.uint8), pitch


def room_to_finish(width: int) -> NDArray[np.uint8]:
    return scratch("held", 8 * width, np.uint8)


@inlined
def finish_rows(finish: Finish, room: Any, first: int, end: int) -> None:
    """For a sweep to call on the rows that it has just filled, while they are in the cache."""
    if finish.address:
        _call(finish.address, (finish, room, first, end))


def finish_all(finish: Finish) -> None:
    if finish.address:
        _FINISHERS[finish.address](finish, room_to_finish(len(finish.m) // 8), 0, len(finish.n) // 8)


@cache
def _finisher(normalization: int, gain_type: np.dtype, out_type: np.dtype, length_type: np.dtype) -> int:
    """With a branch on the normalisation left in it, the loop would not be vectorised."""
    as_gain, as_out, as_length = gain_type.type, out_type.type, length_type.type
    as_bits = np.dtype(f"i{out_type.itemsize}").type

    @compiled(variant=(normalization, gain_type, out_type, length_type), _nrt=False, fastmath={"nnan"})
    def finisher(finish: Finish, room: Any, first: int, end: int) -> None:
        gains, held, out = viewed(finish.gains, as_gain), viewed(room, as_gain), viewed(finish.out, as_out)
        n, credit_a = viewed(finish.n, as_length), viewed(finish.credit_a, as_length)
        m, credit_b = viewed(finish.m, as_length), viewed(finish.credit_b, as_length)
        pitch, given = finish.pitch, finish.terms
        terms = Terms(given.per_pair, given.per_deletion, given.per_insertion, normalization)
        for top in range(first, end, _MIRRORED_ROWS):
            bottom = min(top + _MIRRORED_ROWS, end)
            for i in range(top, bottom):
                own, row, length, credit = (
                    gains[i * finish.gains_pitch :],
                    out[i * pitch :],
                    n[i],
                    credit_a[i],
                )
                for j in range(len(m)):
                    held[j] = own[j]
                for j in range(len(m)):
                    row[j] = distance_from_gain(held[j], length, m[j], credit, credit_b[j], terms)
            if finish.mirror_pitch:
                # As integers, they share their compiled transposition with the gains.
                source, target = (
                    viewed(finish.out, as_bits)[top * pitch :],
                    viewed(finish.mirror, as_bits)[top:],
                )
                _transpose(source, pitch, bottom - top, len(m), target, finish.mirror_pitch)

    address = address_of(finisher, _PARAMETERS)
    _FINISHERS[address] = finisher
    return address


@inlined
def _transpose(source: Any, pitch: int, rows: int, columns: int, target: Any, target_pitch: int) -> None:
    whole_rows, whole_columns = rows - rows % SQUARE, columns - columns % SQUARE
    for j in range(0, whole_columns, SQUARE):
        for i in range(0, whole_rows, SQUARE):
            transpose_square(source, i * pitch + j, pitch, target, j * target_pitch + i, target_pitch)
    for j in range(columns):
        for i in range(whole_rows if j < whole_columns else 0, rows):
            keep_rolled()
            target[np.uint64(j * target_pitch + i)] = source[np.uint64(i * pitch + j)]


def complete_triangle(gains: NDArray) -> None:
    """Of `gains[i, j]` and `gains[j, i]`, a sweep left one right and the other no larger. Keep the larger."""
    _keep_larger(*as_run(gains), len(gains), scratch("patch", _PATCH**2, gains.dtype))


@compiled(_nrt=False)
def _keep_larger(gains: Any, pitch: int, count: int, patch: Any) -> None:
    for top in range(0, count, _PATCH):
        for left in range(0, count, _PATCH):
            height, width = min(_PATCH, count - top), min(_PATCH, count - left)
            _transpose(gains[left * pitch + top :], pitch, width, height, patch, np.int64(_PATCH))
            for i in range(height):
                row, mirrored = gains[(top + i) * pitch + left :], patch[i * _PATCH :]
                for j in range(width):
                    row[j] = max(row[j], mirrored[j])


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
