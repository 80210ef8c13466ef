"""Sort events into sequences of sets."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.sequences import ragged

# Rows are dealt into blocks of whole sequences, and sorted there. A block stays in the cache, so the
# time per row does not grow with the table.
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
    owners: NDArray[np.int32], sequences: int, keys: NDArray, codes: NDArray[np.int32]
) -> tuple[NDArray, ...]:
    """The sequences' lengths, and the offsets, codes and keys of their sets.

    Row `i` puts item `codes[i]` in the set at time `keys[i]` of sequence `owners[i]`. A blank code
    makes the set and puts nothing in it. The arrays are reordered in place.
    """
    item_bits = int(codes.max(initial=0) + 1).bit_length()
    # The result is no longer than the rows. Pages that are never written cost no memory.
    offsets, members = np.zeros(len(codes) + 1, np.int64), np.empty_like(codes)
    set_keys, lengths, sets = np.empty(len(keys), np.result_type(keys, np.int64)), [], 0
    for block in blocks(owners, sequences, keys, codes):
        own_lengths, own_offsets, own_members, own_keys = _sorted_block(item_bits, *block)
        start, end = offsets[sets], sets + len(own_keys)
        offsets[sets : end + 1], set_keys[sets:end] = start + own_offsets, own_keys
        members[start : offsets[end]], sets = own_members, end
        lengths.append(own_lengths)
    for array, size in (members, offsets[sets]), (offsets, sets + 1), (set_keys, sets):
        array.resize(size, refcheck=False)
    return np.concatenate(lengths), offsets, members, set_keys


def blocks(owners: NDArray[np.int32], sequences: int, *columns: NDArray) -> Iterator[Any]:
    """Yield each block's count of sequences, its rows' owners counted from 0, and those rows of `columns`."""
    firsts = _runs(ragged.offsets_of(np.bincount(owners, minlength=sequences))[:-1] >> BLOCK_BITS)
    count = len(firsts) - 1
    piles = _deal(ragged.owners(firsts).astype(np.min_scalar_type(count)), count, owners, *columns)
    for block, (first, last) in enumerate(pairwise(firsts.tolist())):
        spans = [slice(*piles[pile : pile + 2]) for pile in range(block, len(piles) - 1, count)]
        local, *rows = (np.concatenate([column[span] for span in spans]) for column in (owners, *columns))
        yield last - first, local - first, *rows


def _sorted_block(
    item_bits: int, sequences: int, owners: NDArray, times: NDArray, codes: NDArray
) -> tuple[NDArray, ...]:
    """Each row's sequence, time and item are packed into one integer, so that one sort orders all three."""
    room = 63 - item_bits - sequences.bit_length()
    if len(times) and times.dtype.kind == "i" and (int(times.max()) - int(times.min())).bit_length() <= room:
        distinct, packed = None, np.subtract(times, times.min(), dtype=np.int64)
    else:
        distinct, packed = np.unique(times, return_inverse=True)
    time_bits = int(packed.max(initial=0)).bit_length()
    if time_bits > room:
        raise ValueError(
            "the table has too many distinct times and items to sort: group the times by period="
        )
    packed |= owners.astype(np.int64) << time_bits
    packed <<= item_bits
    packed |= codes - BLANK
    packed.sort()
    packed = packed[_runs(packed)[:-1]]
    members = (packed & ((1 << item_bits) - 1)).astype(np.int32) + BLANK
    packed >>= item_bits
    offsets = _runs(packed)
    sets = packed[offsets[:-1]]
    lengths = np.bincount(sets >> time_bits, minlength=sequences)
    sets &= (1 << time_bits) - 1
    keys = sets + times.min() if distinct is None else distinct[sets]
    if (blanks := np.flatnonzero(members == BLANK)).size:
        offsets, members = offsets - np.searchsorted(blanks, offsets), np.delete(members, blanks)
    return lengths, offsets, members, keys


def _deal(blocks: NDArray, count: int, owners: NDArray, *others: NDArray) -> NDArray[np.int64]:
    """Sort each stretch of rows into `count` piles, one for each block. Returns the offsets of all piles."""
    sizes = []
    for start in range(0, max(len(owners), 1), STRETCH):
        stretch = slice(start, start + STRETCH)
        piles = blocks[owners[stretch]]
        order = np.argsort(piles, kind="stable")
        for column in owners, *others:
            column[stretch] = column[stretch][order]
        sizes.append(np.bincount(piles, minlength=count))
    return ragged.offsets_of(np.concatenate(sizes))


def _runs(values: NDArray) -> NDArray[np.int64]:
    """The offsets of the runs of equal values."""
    starts = np.ones(len(values) + 1, bool)
    starts[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(starts)
