"""Gains for sparse data, where few pairs of sets share an item: work for the hits alone, not for every cell.

A *hit* is an item of a streamed set that a cell of the strip holds too. A cell with no hit has the *baseline*
gain, and a buffer holds that in every cell until the hits overwrite theirs. Each step below is one long loop
over all the hits of a few sets, because the processor could not predict the ends of many short ones.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import Sets, members
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import Side, Source, Variant, computed, similarity_function
from gpuseq.measure.blocks import Block
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import AVX512, convert, load, splat, store
from gpuseq.support.thresholds import thresholds

COPIED = 16
"""An item's cells are copied this many at a time. Most items then take one step, which is easy to predict."""
_SAMPLE = 2048
# How many times more hits it takes for whole vectors to win, than for a formula on unweighted sets.
_DEARER, _WEIGHTED, _WITH_HALF_THE_LANES = {"formula": 1, "shuffle": 0.3, "table": 3}, 1.5, 2


class Hits(NamedTuple):
    cells: NDArray[np.uint16]  # where each lies in the buffer
    row_keys: NDArray
    column_keys: NDArray
    values: NDArray[np.int32]  # its item's weight, then its cell's intersection so far, and then the gain


def room_for(count: int, key_type: np.dtype) -> Hits:
    kinds = np.dtype(np.uint16), key_type, key_type, np.dtype(np.int32)
    return Hits(
        *(
            scratch(f"hit {name}", count + COPIED, kind)
            for name, kind in zip(Hits._fields, kinds, strict=True)
        )
    )


def by_hits_if_quicker(rows: Block, columns: Block, source: Source) -> Source:
    """`source`, or one that goes by hits if these sets seldom share an item."""
    rule, variant = source.rule, source.variant
    disjoint_cost = rule.source.disjoint_cost
    if variant.state != np.int32 or rule.constant_credit is None or disjoint_cost is None:
        return source
    plain = computed(rows, columns, rule, variant.state) if variant.source == "shuffle" else source
    if plain.variant.state != np.int32 or plain.variant.counter == np.int64 or disjoint_cost >= 2**31:
        return source
    most = thresholds().hits_per_cell * _DEARER[variant.source] * (_WEIGHTED if variant.weighted else 1)
    if hits_per_cell(rows, columns) >= most * (1 if AVX512 else _WITH_HALF_THE_LANES):
        return source
    by_hits = plain.variant._replace(by_hits=True, counter=np.dtype(np.int32))
    return plain._replace(variant=by_hits, baseline=rule.largest - disjoint_cost)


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
def patching(variant: Variant, stride: int) -> Any:
    """Make `patch`. In the buffer, one streamed set's gains are `stride` from the next one's."""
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
