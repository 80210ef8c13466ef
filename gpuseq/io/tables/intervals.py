"""From intervals to the sets of active items. The work follows the rows and the result, not the time spanned.

A block's starts and stops cut each of its sequences into stretches in which the same items are active.
A stretch is one set, or one for each period in it, so the result's size is known before it is made.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.tables.columns import BLANK
from gpuseq.io.tables.grouping import blocks
from gpuseq.sequences import ragged
from gpuseq.support.limits import MAX_LENGTH
from gpuseq.support.memory import require_memory
from gpuseq.support.text import excerpt

_CODES_AT_ONCE = 1 << 18
# A set's offset and time, and two copies that are made on the way to its time.
_BYTES_OF_A_SET = 32
_REMEDY = "use a longer period= (--period) or none, and leave the stop empty where an interval has not ended"


class _Plan(NamedTuple):
    """The sets of one block, before their items are written out.

    Stretch `s` begins at `begins[s]`, and is `repeats[s]` sets of `sizes[s]` items.
    Item `codes[i]` is in the block's sets `firsts[i]:ends[i]`.
    """

    lengths: NDArray
    begins: NDArray
    repeats: NDArray
    sizes: NDArray
    codes: NDArray
    firsts: NDArray
    ends: NDArray


def active_sets(
    owners: NDArray, ids: Sequence, starts: NDArray, stops: NDArray, codes: NDArray, periodic: bool
) -> tuple[NDArray, ...]:
    """As `grouping.grouped`, for intervals.

    Row `i` makes item `codes[i]` active in sequence `owners[i]` from `starts[i]` to `stops[i]`, both
    included. If `periodic`, every whole number between them has a set.
    """
    plans = [_plan(periodic, *block) for block in blocks(owners, len(ids), starts, stops, codes)]
    lengths = np.concatenate([plan.lengths for plan in plans])
    if lengths.max() > MAX_LENGTH:
        id = excerpt(ids[int(lengths.argmax())])
        raise ValueError(f"sequence {id} would have more sets than the limit of {MAX_LENGTH:,}: {_REMEDY}")
    sets, total = int(lengths.sum()), sum(int(np.dot(p.repeats.astype(np.int64), p.sizes)) for p in plans)
    what = f"the result, {sets:,} sets of {total:,} active items in all,"
    require_memory((4 * total + _BYTES_OF_A_SET * sets,), np.uint8, what, _REMEDY)

    offsets, members, keys = np.zeros(sets + 1, np.int64), np.empty(total, np.int32), np.empty(sets, np.int64)
    start = 0
    # Each plan is freed as soon as its part of the result is filled.
    for plan in map(plans.pop, [0] * len(plans)):
        sizes = np.repeat(plan.sizes, plan.repeats)
        end = start + len(sizes)
        offsets[start : end + 1] = offsets[start] + ragged.offsets_of(sizes)
        keys[start:end] = ragged.runs(plan.begins, plan.repeats)[1]
        _fill(members, offsets[start : end + 1], plan)
        start = end
    return lengths, offsets, members, keys


def _plan(
    periodic: bool, sequences: int, owners: NDArray, starts: NDArray, stops: NDArray, codes: NDArray
) -> _Plan:
    owners, starts, stops, codes = (column[codes != BLANK] for column in (owners, starts, stops, codes))
    # A point is a time in a sequence at which an interval starts, or is first over.
    times, ranks = np.unique(np.concatenate([starts, stops + 1]), return_inverse=True)
    points, places = np.unique(np.tile(owners, 2).astype(np.int64) * len(times) + ranks, return_inverse=True)
    # An item's intervals that touch or overlap become one. With its starts and its ends sorted apart,
    # there is a break just where a start lies beyond the end before it.
    opens, closes = np.sort(places.reshape(2, -1) | codes.astype(np.int64) << 32)
    breaks = np.ones(len(opens) + 1, bool)
    breaks[1:-1] = opens[1:] > closes[:-1]
    opens, closes = opens[breaks[:-1]], closes[breaks[1:]]
    firsts, ends = opens.astype(np.int32), closes.astype(np.int32)

    opened, closed = (np.bincount(place, minlength=len(points)) for place in (firsts, ends))
    changes = np.flatnonzero(opened | closed)
    sizes = np.cumsum(opened - closed)[changes]
    holders, ranks = np.divmod(points[changes], len(times))
    begins, repeats = times[ranks], (sizes > 0).astype(np.int32)
    if periodic:
        # A count past the limit is refused anyway, and this keeps the sums from overflowing.
        repeats[:-1] *= np.diff(begins).clip(0, MAX_LENGTH + 1).astype(np.int32)
    offsets, set_at = ragged.offsets_of(repeats), np.empty(len(points), np.int64)
    set_at[changes] = offsets[:-1]
    lengths = np.diff(offsets[np.searchsorted(holders, np.arange(sequences + 1))])
    codes = (opens >> 32).astype(np.int32)
    return _Plan(lengths, begins, repeats, sizes.astype(np.int32), codes, set_at[firsts], set_at[ends])


def _fill(members: NDArray, offsets: NDArray, plan: _Plan) -> None:
    """Write out a block's items, some sets at a time. A set and an item share an integer, for one sort."""
    sizes, bits = np.diff(offsets), int(plan.codes.max(initial=0)).bit_length()
    for low, high in pairwise(ragged.cuts_of(sizes, max(_CODES_AT_ONCE, 2 * len(plan.codes))).tolist()):
        inside = np.flatnonzero((plan.firsts < high) & (plan.ends > low))
        firsts = plan.firsts[inside].clip(low)
        counts = plan.ends[inside].clip(max=high) - firsts
        kind = np.uint32 if (high - low) << bits < 2**32 else np.uint64
        # This is `ragged.runs` in the high bits. The parts may wrap around, and their sum is still right.
        bases = (firsts - low - ragged.offsets_of(counts)[:-1]) << bits | plan.codes[inside]
        packed = np.repeat(bases.astype(kind), counts)
        packed += np.left_shift(np.arange(len(packed), dtype=kind), bits)
        packed.sort()
        members[offsets[low] : offsets[high]] = packed & ((1 << bits) - 1)
