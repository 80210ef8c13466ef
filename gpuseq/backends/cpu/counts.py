"""Intersection sizes of one set against a whole strip of sets, from an inverted index of the strip.

Each item takes the cheaper of two forms. A common item has a *dense* row over the strip's cells, added a
vector at a time. A rare one has a *sparse* list of the cells that hold it. `slots[code]` says which:
0 for an absent item, `start << 32 | count` into `places`, or `~start` into `dense`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import inlined
from gpuseq.backends.cpu.vectors import AVX512, load, store

CHUNK_BYTES = 512 if AVX512 else 256
"""Counts held in registers at once. A strip's counts are a whole number of these."""

DENSE_BYTES_PER_PLACE = 96
"""Adding this much of a dense row costs about as much as one sparse increment."""

MAX_DENSE_ROWS = 2048


class Sets(NamedTuple):
    """The arrays of a block, as kernels take them. `weights` is empty where every item weighs 1."""

    sequence_offsets: NDArray[np.int64]
    set_offsets: NDArray[np.int64]
    codes: NDArray[np.int32]
    weights: NDArray[np.int64]


@inlined
def index_strip(
    sets: Sets,
    cell_sets: Any,
    width: int,
    slots: Any,
    items: Any,
    places: Any,
    first_place: int,
    dense: Any,
    first_dense: int,
) -> tuple[int, int, int]:
    """Fill `slots` for a strip whose cells hold the sets `cell_sets`, -1 being none, and list its `items`.

    Dense rows have `width` entries. Returns the number of items and the new ends of `places` and `dense`.
    """
    found = 0
    for s in cell_sets:
        if s >= 0:
            for member in range(sets.set_offsets[s], sets.set_offsets[s + 1]):
                code = np.uint32(sets.codes[np.uint64(member)])
                items[np.uint64(found)] = code
                found += slots[code] == 0
                slots[code] += 1

    dense_limit = min(len(dense), first_dense + MAX_DENSE_ROWS * width)
    for code in items[:found]:
        count = slots[code]
        if count * DENSE_BYTES_PER_PLACE >= width * dense.itemsize and first_dense + width <= dense_limit:
            slots[code] = ~first_dense
            for cell in range(first_dense, first_dense + width):
                dense[np.uint64(cell)] = 0
            first_dense += width
        else:
            slots[code] = first_place << 32
            first_place += count

    for cell, s in enumerate(cell_sets):
        if s >= 0:
            for member in range(sets.set_offsets[s], sets.set_offsets[s + 1]):
                code = np.uint32(sets.codes[np.uint64(member)])
                slot = slots[code]
                if slot < 0:
                    dense[np.uint64(~slot + cell)] = sets.weights[code] if len(sets.weights) else 1
                else:
                    places[np.uint64((slot >> 32) + (slot & 0xFFFFFFFF))] = cell
                    slots[code] = slot + 1
    return found, first_place, first_dense


@cache
def counting(counter: np.dtype) -> Any:
    """`add_counts` for one type of counter."""
    chunk = CHUNK_BYTES // counter.itemsize

    @inlined(variant=counter)
    def add_counts(
        counts: Any, first: int, last: int, sets: Sets, s: int, slots: Any, places: Any, dense: Any, rows: Any
    ) -> None:
        """Add set `s`'s intersections to `counts`: rightly from `first` to `last`, and partly elsewhere."""
        row_count = 0
        for member in range(sets.set_offsets[np.uint64(s)], sets.set_offsets[np.uint64(s + 1)]):
            code = np.uint32(sets.codes[np.uint64(member)])
            slot = slots[code]
            rows[np.uint64(row_count)] = ~slot
            row_count += slot < 0
            start = slot >> 32
            weight = sets.weights[code] if len(sets.weights) else 1
            for place in range(start, start + (slot & 0xFFFFFFFF) * (slot > 0)):
                counts[places[np.uint64(place)]] += weight
        if row_count:
            for cell in range(first // chunk * chunk, last, chunk):
                total = load(counts, cell, chunk)
                for row in range(row_count):
                    total += load(dense, rows[np.uint64(row)] + cell, chunk)
                store(counts, cell, total)

    return add_counts
