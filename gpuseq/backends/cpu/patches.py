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

from gpuseq.backends.cpu.counts import COPIED, Sets
from gpuseq.backends.cpu.formulas import in_units, similarity_function
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import (
    BY_COUNTS,
    BY_HITS,
    Side,
    Source,
    Variant,
    computed,
)
from gpuseq.measure.blocks import Block
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import keep_rolled
from gpuseq.simd.vectors import AVX512, convert, count_bits, load, set_bits, splat, store
from gpuseq.support.thresholds import thresholds

_SAMPLE = 2048
# Going by hits pays up to `hits_per_cell` times these: against a shuffle, and without AVX-512.
_SHUFFLE, _WITH_HALF_THE_LANES = 0.4, 2.2
_BY_COUNTS = 20
"""Reading a table by counts pays up to this many times `hits_per_cell`."""

_CHUNKS, _NEXT_CHUNK = 8 if AVX512 else 4, (COPIED << 32) - COPIED
_LATER_CHUNKS = np.arange(_CHUNKS) * _NEXT_CHUNK
"""Added to a slot, these give what is left of its list after each chunk."""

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
    chunks: NDArray[np.int64]  # the parts of the index's lists that hold them
    weights: NDArray[np.int32]  # of each chunk's item


def room_for(count: int, key_type: np.dtype) -> Hits:
    kinds: tuple = np.uint16, key_type, key_type, np.int32, np.int64, np.int32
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
    spare_cells = np.arange(COPIED, dtype=np.uint16) + variant.strip_cells
    key_type, similarity = (
        np.int32 if is_table else np.float32,
        similarity_function(variant.formula, variant.flipped),
    )

    @helper
    def list_chunks(sets: Sets, s: int, width: int, slots: Any, hits: Hits) -> int:
        """Cut the lists of the streamed items into chunks. Each is a slot that also names its column."""
        offsets, count = sets.set_offsets[s : s + width + 1], 0
        second, third, fourth = offsets[1], offsets[min(2, width)], offsets[min(3, width)]
        later = load(_LATER_CHUNKS, 0, _CHUNKS)
        for member in range(offsets[0], offsets[width]):
            keep_rolled()
            code = sets.codes[np.uint64(member)]
            column = (member >= second) + (member >= third) + (member >= fourth)
            slot, wanted, k = slots[code] + (column << 16), ((slots[code] & 0xFFFF) + COPIED - 1) // COPIED, 0
            while True:
                store(hits.chunks, count + k, later + (slot + k * _NEXT_CHUNK))
                if weighted:
                    store(hits.weights, count + k, splat(sets.weights[code], np.int32, _CHUNKS))
                k += _CHUNKS
                if k >= wanted:
                    break
            count += wanted
        return count

    @helper
    def list_hits(
        sets: Sets, streamed: Side, s: int, width: int, slots: Any, places: Any, keys: Any, hits: Hits
    ) -> int:
        count = 0
        for k in range(np.uint64(list_chunks(sets, s, width, slots, hits))):
            keep_rolled()
            start, column = hits.chunks[k] >> 32, hits.chunks[k] >> 16 & 3
            left = hits.chunks[k] & 0xFFFF
            store(hits.cells, count, load(places, start, COPIED) + column * stride)
            store(hits.row_keys, count, load(keys, start, COPIED))
            store(hits.column_keys, count, splat(streamed.keys[np.uint64(s + column)], key_type, COPIED))
            if weighted:
                store(hits.values, count, splat(hits.weights[k], np.int32, COPIED))
            count += min(left, COPIED)
        return count

    @helper
    def patch(
        buffer: Any, baseline: int, sets: Sets, streamed: Side, s: int, width: int,
        slots: Any, places: Any, keys: Any, table: Any, hits: Hits,
    ) -> int:  # fmt: skip
        """Put in the gains of the `width` sets from `s` on, and return the number of hits."""
        count = list_hits(sets, streamed, s, width, slots, places, keys, hits)
        cells, values = hits.cells, hits.values
        # Whole chunks make loops that are easier to predict, so the last is filled with unused cells.
        store(cells, count, load(spare_cells, 0, COPIED))
        for at in range(0, count, COPIED):
            for k in range(COPIED):
                hit = np.uint64(at + k)
                cell = cells[hit]
                values[hit] = buffer[cell] = buffer[cell] + (values[hit] if weighted else 1)
        # A cell's last hit has its whole intersection, and that gain is the last to be written.
        if is_table:
            credit = streamed.credits[np.uint64(s)]
            for k in range(np.uint64(count)):
                common = np.int32(values[k] - baseline)
                place = hits.row_keys[k] + hits.column_keys[k] + common * table.shape[1]
                buffer[cells[k]] = credit - table.flat[np.uint64(place)]
        else:
            for at in range(0, count, COPIED):
                keep_rolled()
                common = convert(load(values, at, COPIED) - baseline, np.float32)
                p, q = load(hits.row_keys, at, COPIED), load(hits.column_keys, at, COPIED)
                store(values, at, in_units(similarity(common, p, q)) + baseline)
            for at in range(0, count, COPIED):
                for k in range(COPIED):
                    buffer[cells[np.uint64(at + k)]] = values[np.uint64(at + k)]
        return count

    return patch


@inlined
def undo(buffer: Any, baseline: int, hits: Hits, count: int) -> None:
    """Put the baseline back after `patch`."""
    for at in range(0, count, COPIED):
        for k in range(COPIED):
            buffer[hits.cells[np.uint64(at + k)]] = baseline


@inlined
def by_counts(
    buffer: Any, counts: Any, first: int, last: int, keys: Any, table: Any, key: int, credit: int, cells: Any
) -> None:
    """Put in one set's gains for the cells from `first` to `last`. `cells` is room to list them."""
    count, width, costs = 0, table.shape[1], table.flat
    origin = splat(first, np.uint16, _GROUP)
    for cell in range(first, last, _LANES):
        keep_rolled()
        shares = set_bits(load(counts, cell, _LANES) != 0)
        for half in range(2):
            byte = shares >> half * _GROUP & (1 << _GROUP) - 1
            store(cells, count, load(_SET_BITS, byte * _GROUP, _GROUP) + origin)
            origin += _GROUP
            count += count_bits(byte)
    for k in range(np.uint64(count)):
        place = cells[k]
        buffer[place] = credit - costs[np.uint64(key + keys[place] + counts[place] * width)]
