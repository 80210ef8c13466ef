"""Gains for sparse data: work only for the cells whose two sets share an item.

Every other cell has the *baseline* gain. A buffer holds that in all its cells, and the few others are patched
in, in one of two ways:

- By hits. A *hit* is an item of a streamed set that a cell holds too, and the strip's index lists them.
  Nothing is counted for any other cell.
- By counts. All cells are counted as usual, and a table is read for those whose count is not 0. That pays at
  far more hits, because reading a table is slow.

Each step is one long loop, because the processor could not predict the ends of many short ones.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import COPIED, Sets, members
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import (
    BY_COUNTS,
    BY_HITS,
    Side,
    Source,
    Variant,
    computed,
    similarity_function,
)
from gpuseq.measure.blocks import Block
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import AVX512, convert, count_bits, load, set_bits, splat, store
from gpuseq.support.thresholds import thresholds

_SAMPLE = 2048
# Going by hits pays up to `hits_per_cell` times these: against a shuffle, and without AVX-512.
_SHUFFLE, _WITH_HALF_THE_LANES = 0.4, 2.2
_BY_COUNTS = 20
"""Reading a table by counts pays up to this many times `hits_per_cell`."""

_GROUP, _LANES = 8, 16
_SET_BITS = np.array(
    [sorted(range(_GROUP), key=lambda bit: -(byte >> bit & 1)) for byte in range(1 << _GROUP)], np.uint16
).ravel()
"""For each byte, the places of its bits, with those that are set first."""


class Hits(NamedTuple):
    cells: NDArray[np.uint16]  # where each lies in the buffer
    row_keys: NDArray
    column_keys: NDArray
    values: NDArray[np.int32]  # its item's weight, then its cell's intersection so far, and then the gain


def room_for(count: int, key_type: np.dtype) -> Hits:
    kinds: tuple = np.uint16, key_type, key_type, np.int32
    return Hits(
        *(
            scratch(f"hit {name}", count + COPIED, kind)
            for name, kind in zip(Hits._fields, kinds, strict=True)
        )
    )


def patched_if_quicker(rows: Block, columns: Block, source: Source) -> Source:
    """`source`, or one that patches its gains if these sets seldom share an item."""
    rule, variant = source.rule, source.variant
    disjoint_cost = rule.source.disjoint_cost
    if variant.state != np.int32 or rule.constant_credit is None or disjoint_cost is None:
        return source
    plain = computed(rows, columns, rule, variant.state) if variant.source == "shuffle" else source
    if plain.variant.state != np.int32 or plain.variant.counter == np.int64:
        return source
    most = thresholds().hits_per_cell * (1 if AVX512 else _WITH_HALF_THE_LANES)
    most *= _SHUFFLE if variant.source == "shuffle" else 1
    hits, by_hits = (
        hits_per_cell(rows, columns),
        plain.variant._replace(patched=BY_HITS, counter=np.dtype(np.int32)),
    )
    # Each streamed item takes as long as a hit in every strip, even where no cell holds it.
    items = len(columns.codes) / len(columns.sizes) / min(len(rows.sizes), by_hits.strip_cells)
    if hits + items < most:
        variant = by_hits
    elif variant.source == "table" and hits < _BY_COUNTS * thresholds().hits_per_cell:
        variant = variant._replace(patched=BY_COUNTS)
    else:
        return source
    return plain._replace(variant=variant, baseline=rule.largest - disjoint_cost)


def hits_per_cell(rows: Block, columns: Block) -> float:
    """The mean number of items that two sets share, estimated from a sample of each side's items."""
    own, other = (sets_of(side).codes for side in (rows, columns))
    shared = _share_of_equal_codes(own, other, slots_for(rows))
    return shared * len(own) * len(other) / (len(rows.sizes) * len(columns.sizes))


@compiled(_nrt=False)
def _share_of_equal_codes(own: Any, other: Any, counts: Any) -> float:
    step, other_step = len(own) // _SAMPLE + 1, len(other) // _SAMPLE + 1
    # The second sample starts between the first's, or a block that meets itself would seem denser than it is.
    sample, other_sample, equal = own[::step], other[other_step // 2 :: other_step], 0
    for code in sample:
        counts[code] += 1
    for code in other_sample:
        equal += counts[code]
    for code in sample:
        counts[code] = 0
    return equal / max(len(sample) * len(other_sample), 1)


@cache
def by_hits(variant: Variant, stride: int) -> Any:
    """Make a `patch`. In the buffer, one streamed set's gains are `stride` from the next one's."""
    helper, weighted, is_table = inlined(variant=(variant, stride)), variant.weighted, not variant.formula
    key_type, similarity = (
        np.int32 if is_table else np.float32,
        similarity_function(variant.formula, variant.flipped),
    )

    @helper
    def list_hits(
        sets: Sets, streamed: Side, s: int, width: int, slots: Any, places: Any, keys: Any, hits: Hits
    ) -> int:
        count = 0
        for column in range(width):
            key = splat(streamed.keys[np.uint64(s + column)], key_type, COPIED)
            for member in members(sets, s + column):
                code = sets.codes[member]
                start, holders, k = slots[code] >> 32, slots[code] & 0xFFFFFFFF, 0
                weight = splat(sets.weights[code] if weighted else 1, np.int32, COPIED)
                while True:
                    store(hits.cells, count + k, load(places, start + k, COPIED) + column * stride)
                    store(hits.row_keys, count + k, load(keys, start + k, COPIED))
                    store(hits.column_keys, count + k, key)
                    if weighted:
                        store(hits.values, count + k, weight)
                    k += COPIED
                    if k >= holders:
                        break
                count += holders
        return count

    @helper
    def patch(
        buffer: Any, baseline: int, sets: Sets, streamed: Side, s: int, width: int,
        slots: Any, places: Any, keys: Any, table: Any, hits: Hits,
    ) -> int:  # fmt: skip
        """Put in the gains of the `width` sets from `s` on, and return the number of hits."""
        count = list_hits(sets, streamed, s, width, slots, places, keys, hits)
        cells, values = hits.cells, hits.values
        for hit in range(np.uint64(count)):
            cell = cells[hit]
            values[hit] = buffer[cell] = buffer[cell] + (values[hit] if weighted else 1)
        # A cell's last hit has its whole intersection, and that gain is the last to be written.
        if is_table:
            credit = streamed.credits[np.uint64(s)]
            for hit in range(np.uint64(count)):
                common = np.int32(values[hit] - baseline)
                place = hits.row_keys[hit] + hits.column_keys[hit] + common * table.shape[1]
                buffer[cells[hit]] = credit - table.flat[np.uint64(place)]
        else:
            for at in range(0, count, COPIED):
                common = convert(load(values, at, COPIED) - baseline, np.float32)
                p, q = load(hits.row_keys, at, COPIED), load(hits.column_keys, at, COPIED)
                store(values, at, similarity(common, p, q) + baseline)
            for hit in range(np.uint64(count)):
                buffer[cells[hit]] = values[hit]
        return count

    return patch


@inlined
def by_counts(
    buffer: Any, counts: Any, first: int, last: int, keys: Any, table: Any, key: int, credit: int, cells: Any
) -> None:
    """Put in one set's gains for the cells from `first` to `last`. `cells` is room to list them."""
    count, width, costs = 0, table.shape[1], table.flat
    for cell in range(first, last, _LANES):
        shares = set_bits(load(counts, cell, _LANES) != 0)
        for half in range(2):
            byte = shares >> half * _GROUP & (1 << _GROUP) - 1
            store(cells, count, load(_SET_BITS, byte * _GROUP, _GROUP) + (cell + half * _GROUP))
            count += count_bits(byte)
    for k in range(np.uint64(count)):
        place = cells[k]
        buffer[place] = credit - costs[np.uint64(key + keys[place] + counts[place] * width)]
