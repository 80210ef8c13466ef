"""The kernel for one sequence against chosen others: a candidate in each lane, and the query in all of them.

Each of the query's items has a bit, so each set of a candidate becomes a mask of the items that it shares,
and an intersection is an AND and a count of bits. A query with more than 32 distinct items goes in several
turns, each with the items of some of its sets. The sets must be unweighted.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.batches import LANES, NO_GAIN, LaneRule, Lanes, row_function, ticks_of, ticks_to_lane
from gpuseq.backends.cpu.counts import Sets, members
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.gains import GainRule
from gpuseq.simd.atomics import is_raised
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import prefetch
from gpuseq.simd.vectors import convert, count_bits, load, maximum, select, splat, store

_BITS, _LANE_BITS = 32, LANES.bit_length() - 1
_COPIED = 48
"""Entries are copied this many at a time. Most candidates then take one step, which is easy to predict."""
_ONE_ITEM = 1 << _BITS
_MOST_ITEMS = 1 << 16
_USUAL_ITEMS = 160
"""Queries with more items than this, on average, take so many turns that `pairs` is quicker."""
_LENGTH = (1 << 20) - 1
_AHEAD = 2 * LANES


class Candidates(NamedTuple):
    """A corpus in the form that is quickest to fetch from, in any order."""

    extents: NDArray[np.int64]  # for each sequence: where its entries start, times 2**20, plus its length
    entries: NDArray  # for each item: its code, above its set's position from 1; in 16 bits where they fit
    position_bits: int


class Workspace(NamedTuple):
    bits: NDArray[np.uint32]  # by item: its bit in this turn, or 0; all 0 between uses
    numbered: NDArray[np.uint32]  # the items that have a bit
    row_masks: NDArray[np.uint32]  # the query's sets in this turn
    entries: NDArray[np.uint32]  # those of all the lanes' candidates, end to end, each above its lane
    totals: NDArray[np.uint64]  # by cell: the running total at the set's end; all 0 between uses
    b: Lanes
    carried: NDArray[np.int32]  # by cell: the intersection with a set's items that had an earlier turn
    row: NDArray[np.int32]


class Arguments(NamedTuple):
    a: Sets
    sizes: NDArray[np.int64]
    b: Candidates
    credit: int
    ticks_a: NDArray[np.int32]
    ticks_b: NDArray[np.int32]
    offsets_b: NDArray[np.int64]
    work: Workspace
    stop: NDArray[np.uint8]


def suits(a: Block, b: Block, rule: GainRule) -> bool:
    """The sizes of the sets of `b` are found by counting their codes, so none may have been left out."""
    if len(a.codes) > _USUAL_ITEMS * len(a) or LaneRule.of(a, b, rule) is None:
        return False
    whole = b.prepared.get("has every code", lambda: len(b.codes) == np.maximum(b.sizes, 1).sum())
    fits = (
        b.longest.bit_length() + b.vocabulary.bit_length() + _LANE_BITS <= 32 and b.most_items <= _MOST_ITEMS
    )
    return bool(whole and fits and rule.largest * (min(a.longest, b.longest) + 1) < 2**31)


def arguments(a: Block, b: Block, rule: GainRule, stop: NDArray[np.uint8]) -> Arguments:
    """What `scorer` needs on the calling thread."""
    cells, entries = (b.longest + 1) * LANES, (b.most_items + 1) * LANES + _COPIED
    work = Workspace(
        scratch("item bits", b.vocabulary, np.uint32),
        scratch("numbered items", _BITS, np.uint32),
        scratch("row masks", a.longest + 1, np.uint32),
        scratch("lane entries", entries, np.uint32),
        scratch("lane totals", cells, np.uint64),
        Lanes(
            *(
                scratch(f"lane {k}", cells, kind)
                for k, kind in enumerate((np.uint32, np.float32, np.int32, np.int32))
            )
        ),
        scratch("lane carried", cells, np.int32),
        scratch("lane row", cells, np.int32),
    )
    candidates = b.prepared.get("candidates", lambda: _candidates(b, b.longest.bit_length()))
    ticks = ticks_of(a, rule), ticks_of(b, rule), sets_of(b).sequence_offsets
    return Arguments(sets_of(a), a.sizes, candidates, rule.largest - UNIT, *ticks, work, stop)


def _candidates(block: Block, position_bits: int) -> Candidates:
    entries = np.zeros(
        len(block.codes) + _COPIED, np.uint16 if block.vocabulary << position_bits <= 1 << 16 else np.uint32
    )
    _fill_entries(sets_of(block), position_bits, entries)
    return Candidates(block.code_offsets << 20 | np.append(block.lengths, 0), entries, position_bits)


@compiled(_nrt=False)
def _fill_entries(sets: Sets, position_bits: int, entries: Any) -> None:
    for sequence in range(len(sets.sequence_offsets) - 1):
        first = sets.sequence_offsets[sequence]
        for s in range(first, sets.sequence_offsets[sequence + 1]):
            for member in members(sets, s):
                entries[member] = sets.codes[member] << position_bits | s - first + 1


@inlined
def _prefetch_entries(b: Candidates, candidates: Any, place: int) -> int:
    prefetch(b.extents, candidates[np.uint64(min(place + LANES, len(candidates) - 1))])
    start = b.extents[np.uint64(candidates[np.uint64(place)])] >> 20
    for line in range(0, _COPIED + 1, 64 // b.entries.itemsize):
        prefetch(b.entries, start + line)
    return place + 1


@inlined
def _gather(b: Candidates, candidates: Any, work: Workspace) -> tuple[int, int, int]:
    """List the entries of a candidate for each lane. Returns their number, and the extreme lengths."""
    count, shortest, longest = 0, _LENGTH, 0
    for lane, candidate in enumerate(candidates):
        extent = b.extents[np.uint64(candidate)]
        start, items = extent >> 20, (b.extents[np.uint64(candidate + 1)] >> 20) - (extent >> 20)
        work.entries[np.uint64(count)], count = lane, count + 1  # marks the total before the first set
        for k in range(0, items, _COPIED):
            for part in range(0, _COPIED, LANES):
                entries = convert(load(b.entries, start + k + part, LANES), np.uint32)
                store(work.entries, count + k + part, entries * LANES + lane)
        count, length = count + items, extent & _LENGTH
        shortest, longest = min(shortest, length), max(longest, length)
    return count, shortest, longest


@inlined
def _gather_ticks(given: Arguments, candidates: Any, top: int) -> None:
    """Those of the batch that starts at `top`. The next two batches' are fetched ahead."""
    offsets, last = given.offsets_b, len(candidates) - 1
    for place in range(top, min(top + LANES, len(candidates))):
        prefetch(offsets, candidates[min(place + 2 * LANES, last)])
        prefetch(given.ticks_b, offsets[candidates[min(place + LANES, last)]])
        first, end = offsets[candidates[place]], offsets[candidates[place] + 1]
        ticks_to_lane(given.ticks_b, first, end - first, given.work.b, place - top)


@inlined
def _next_turn(a: Sets, s: int, end: int, member: int, work: Workspace) -> tuple[int, int, int]:
    """Give bits to the query's items from `member` of set `s` on, until the bits or the sets run out.

    Returns how many items got one, how many sets are complete, and the member to go on from.
    """
    used = 0
    for row in range(end - s):
        mask = 0
        while member < a.set_offsets[s + row + 1]:
            code = a.codes[np.uint64(member)]
            is_new = work.bits[code] == 0
            if used + is_new > _BITS:
                work.row_masks[row] = mask
                return used, row, member
            work.bits[code] |= is_new << used % _BITS
            work.numbered[used % _BITS] = code if is_new else work.numbered[used % _BITS]
            mask, used, member = mask | work.bits[code], used + is_new, member + 1
        work.row_masks[row] = mask
    return used, end - s, member


@inlined
def _end_turn(used: int, work: Workspace) -> None:
    for code in work.numbered[:used]:
        work.bits[code] = 0


@inlined
def _make_masks(count: int, columns: int, given: Arguments) -> None:
    """The processor could not predict the end of a loop for each set, so one loop takes all lanes' items.

    It keeps a running total of their number, above their bits. A set is the difference between two totals.
    """
    work, shift, total = given.work, np.uint64(given.b.position_bits + _LANE_BITS), np.uint64(0)
    for entry in work.entries[:count]:
        total += np.uint64(work.bits[entry >> shift] + _ONE_ITEM)
        work.totals[entry & np.uint64((LANES << given.b.position_bits) - 1)] = total
    before = load(work.totals, 0, LANES)
    for cell in range(0, columns * LANES, LANES):
        after = load(work.totals, cell + LANES, LANES)
        totals, before = after - before, after
        sizes = convert(totals >> _BITS, np.int32)
        store(work.totals, cell + LANES, splat(0, np.uint64, LANES))
        store(work.b.masks, cell, convert(totals, np.uint32))
        store(work.b.sizes, cell, convert(maximum(sizes, 1), np.float32))
        store(work.b.credits, cell, select(sizes > 0, splat(given.credit, np.int32, LANES), NO_GAIN))


@cache
def scorer(kind: LaneRule) -> Any:
    """`score(arguments, query, candidates, spare, gains)`, which compiled code can call too.

    Unless `spare` is empty, it says how many of the shorter sequence's sets each alignment may leave unpaired
    and still matter. Only that band around the diagonal is computed, so other gains may be too low.
    """
    next_row, timed = row_function(kind), kind.timed

    @compiled(variant=kind, _nrt=False)
    def score(given: Arguments, query: int, candidates: Any, spare: Any, gains: Any) -> None:
        a, b, work, zero = given.a, given.b, given.work, splat(0, np.int32, LANES)
        first, end = a.sequence_offsets[query], a.sequence_offsets[query + 1]
        fetched = 0
        # The first turn's bits stay from batch to batch, unless there is another turn.
        used, rows, member, is_numbered = 0, 0, 0, False
        for top in range(0, len(candidates), LANES):
            if is_raised(given.stop):
                break
            while fetched < min(top + _AHEAD, len(candidates)):
                fetched = _prefetch_entries(b, candidates, fetched)
            count, shortest, columns = _gather(b, candidates[top : top + LANES], work)
            if timed:
                _gather_ticks(given, candidates, top)
            reach = 0 if len(spare) else _LENGTH
            for sets in spare[top : top + LANES]:
                reach = max(reach, sets)
            behind, ahead = reach + max(end - first - shortest, 0), reach + max(columns - end + first, 0) + 1
            for cell in range(0, (columns + 1) * LANES, LANES):
                store(work.row, cell, zero)
            s, carries = first, False
            while s < end:
                if not is_numbered:
                    member = a.set_offsets[s] if s == first and not carries else member
                    used, rows, member = _next_turn(a, s, end, member, work)
                _make_masks(count, columns, given)
                for row in range(rows):
                    # Asked for all at once, the next candidates would fill the memory's queue and stall it.
                    if fetched < min(top + _AHEAD + LANES, len(candidates)):
                        fetched = _prefetch_entries(b, candidates, fetched)
                    mask = splat(work.row_masks[row], np.uint32, LANES)
                    size = splat(max(given.sizes[s + row], 1), np.float32, LANES)
                    own = mask, size, zero, zero + given.ticks_a[s + row] if timed else zero
                    band = (
                        min(max(s - first + row - behind, 0), columns),
                        min(s - first + row + ahead, columns),
                    )
                    if carries and row == 0:
                        next_row(own, work.b, band, work.carried, True, work.row)
                    else:
                        next_row(own, work.b, band, work.carried, False, work.row)
                is_numbered = rows == end - first and not carries
                s += rows
                for cell in range(0, columns * LANES if s < end else 0, LANES):
                    common = convert(
                        count_bits(load(work.b.masks, cell, LANES) & work.row_masks[rows]), np.int32
                    )
                    store(
                        work.carried,
                        cell,
                        common + (load(work.carried, cell, LANES) if carries and not rows else zero),
                    )
                carries = True
                if not is_numbered:
                    _end_turn(used, work)
            for lane in range(min(LANES, len(candidates) - top)):
                gains[top + lane] = work.row[columns * LANES + lane]
        if is_numbered:
            _end_turn(used, work)

    return score


def gains(
    a: Block, b: Block, queries: NDArray, runs: NDArray, candidates: NDArray, rule: GainRule, threads: Threads
) -> NDArray[np.int64]:
    """The gains of `queries[k]` against each of `candidates[runs[k] : runs[k + 1]]`, end to end."""
    found, candidates = np.empty(len(candidates), np.int64), np.ascontiguousarray(candidates, np.int64)
    counts, order = np.empty(b.longest + 2, np.int64), np.empty((3, int(np.diff(runs).max())), np.int64)
    kernel = _runs_kernel(LaneRule.of(a, b, rule))
    kernel(
        arguments(a, b, rule, threads.stop), queries.astype(np.int64), runs, candidates, counts, order, found
    )
    threads.raise_if_cancelled()
    return found


@cache
def _runs_kernel(kind: LaneRule) -> Any:
    score = scorer(kind)

    @compiled(variant=kind, _nrt=False)
    def score_runs(
        given: Arguments, queries: Any, runs: Any, candidates: Any, counts: Any, work: Any, gains: Any
    ) -> None:
        """Each run is first sorted by length, by counting, so that the lanes of a batch end together."""
        places, in_order, found = work[0], work[1], work[2]
        for k, query in enumerate(queries):
            run, longest = candidates[runs[k] : runs[k + 1]], 0
            for place, candidate in enumerate(run):
                found[place] = given.b.extents[candidate] & _LENGTH
                longest = max(longest, found[place])
            for length in range(longest + 2):
                counts[length] = 0
            for length in found[: len(run)]:
                counts[length + 1] += 1
            for length in range(longest):
                counts[length + 1] += counts[length]
            for place, length in enumerate(found[: len(run)]):
                places[counts[length]], in_order[counts[length]] = place, run[place]
                counts[length] += 1
            score(given, query, in_order[: len(run)], found[:0], found)
            for place in range(len(run)):
                gains[runs[k] + places[place]] = found[place]

    return score_runs
