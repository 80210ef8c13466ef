"""Sort events into sequences of sets."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.sequences import ragged

# Rows are dealt into blocks of whole sequences, and sorted there. A block stays in the cache, so the
# time per row does not grow with the table; and its sequences fit 16 bits, which NumPy sorts by radix.
BLOCK_BITS = 16
STRETCH = 1 << 17


def sorted_ids(ids: Column) -> Column:
    """The column with its values in order, so that the order of the rows does not matter."""
    if set(map(type, ids.values)) == {int}:
        order = np.argsort(np.array(ids.values))
    else:
        texts = list(map(str, ids.values))
        order = np.array(sorted(range(len(texts)), key=texts.__getitem__))
        with suppress(ValueError):
            order = order[np.argsort(np.array(list(map(float, texts)))[order], kind="stable")]
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return Column(ranks[ids.codes], np.fromiter(ids.values, object, len(order))[order].tolist())


def grouped(
    owners: NDArray[np.int32], keys: NDArray, codes: NDArray[np.int32]
) -> Iterator[tuple[NDArray, ...]]:
    """Yield the lengths, set sizes and codes of a few sequences at a time, in order.

    Row `i` puts item `codes[i]` in the set at time `keys[i]` of sequence `owners[i]`. A blank code
    makes the set and puts nothing in it. Every sequence has a row. The arrays are reordered in place.
    """
    windows = ragged.offsets_of(np.bincount(owners))[:-1] >> BLOCK_BITS
    firsts = _runs(windows)
    count = len(firsts) - 1
    piles = _deal(ragged.owners(firsts).astype(np.min_scalar_type(count)), count, owners, keys, codes)
    for block, first in enumerate(firsts[:-1].tolist()):
        _, rows = ragged.select(piles, np.arange(block, len(piles) - 1, count))
        local, times, members = (owners[rows] - first).astype(np.uint16), keys[rows], codes[rows]
        order = np.argsort(times)
        order = order[np.argsort(local[order], kind="stable")]
        local, members = local[order], members[order]
        offsets = _runs(local, times[order])
        lengths = np.bincount(local[offsets[:-1]])
        if (blanks := np.flatnonzero(members == BLANK)).size:
            offsets, members = offsets - np.searchsorted(blanks, offsets), np.delete(members, blanks)
        offsets, members = ragged.sorted_unique_rows(offsets, members)
        yield lengths, np.diff(offsets).astype(np.int32), members


def _deal(blocks: NDArray, count: int, owners: NDArray, *others: NDArray) -> NDArray[np.int64]:
    """Sort each stretch of rows into `count` piles, one for each block. Returns the offsets of all piles."""
    sizes = []
    for start in range(0, len(owners), STRETCH):
        stretch = slice(start, start + STRETCH)
        piles = blocks[owners[stretch]]
        order = np.argsort(piles, kind="stable")
        for column in owners, *others:
            column[stretch] = column[stretch][order]
        sizes.append(np.bincount(piles, minlength=count))
    return ragged.offsets_of(np.concatenate(sizes))


def _runs(*columns: NDArray) -> NDArray[np.int64]:
    """The offsets of the runs of rows that are equal in every column."""
    starts = np.ones(len(columns[0]) + 1, bool)
    starts[1:-1] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(starts)
