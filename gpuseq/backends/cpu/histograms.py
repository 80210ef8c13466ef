"""A corpus's item histograms, turned round so that one query is bounded against all of it at once.

`measure.bounds` says what a histogram is. Here its entries are whole *steps*, rounded up, in one byte each.
Candidates are numbered by length, and then by index. An item that many of them hold has a dense row, with a
byte for each candidate. A rarer one has a list of *postings*, each a candidate's number above its byte.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import Sets, members
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.measure.blocks import Block
from gpuseq.measure.bounds import HARMONIC_MEAN, LEAST
from gpuseq.sequences import ragged
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import AVX512, aligned, convert, load, minimum, select, splat, square_root, store

SPAN = 64
"""Candidates are bounded, and then tested, this many at a time."""

_FULL = 255
"""A byte that holds this stands for any larger entry too."""
_LARGEST_SUM = (1 << 16) - 2
_DENSE_SHARE = 32
"""An item gets a dense row if one candidate in this many holds it. Adding the row is then the quicker way."""
_SAMPLED_SEQUENCES, _SAMPLED_ITEMS, _FITTING_SHARE = 500, 1 << 15, 0.99
_EXACT_STEPS = 60
"""With this many steps to 1, or that times a power of two, the shares of small sets need no rounding."""
_AT_ONCE = 256 if AVX512 else 128


class Inverted(NamedTuple):
    steps: float  # to a share of 1
    order: NDArray[np.int32]  # each candidate's index in the corpus
    lengths: NDArray[np.int64]  # the distinct lengths, rising
    length_starts: NDArray[np.int64]  # the first candidate of each of those lengths, and the end
    rows: NDArray[np.int64]  # by item: where its row starts in `dense`, or -1
    dense: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # by item: where its postings start
    postings: NDArray[np.uint32]


class Histogram(NamedTuple):
    """Room for one sequence's histogram, and for what bounding it needs."""

    sums: NDArray[np.float64]  # by item; all 0 between uses
    codes: NDArray[np.uint32]
    steps: NDArray[np.int64]
    dense: NDArray[np.int64]  # for each of its dense items: the row, the entry, and the most that it can add


def room_for(block: Block) -> Histogram:
    most = min(block.most_items, block.vocabulary) + 1
    return Histogram(
        scratch("histogram sums", block.vocabulary, np.float64),
        scratch("histogram codes", most, np.uint32),
        scratch("histogram steps", most, np.int64),
        scratch("histogram rows", 3 * most, np.int64).reshape(-1, 3),
    )


@inlined
def count_histogram(
    sets: Sets, sizes: Any, sequence: int, by_size: bool, steps: float, room: Histogram
) -> int:
    """Put a sequence's distinct items and their entries in `room`, and return how many there are."""
    found, weighted = 0, by_size and len(sets.weights) > 0
    for s in range(sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]):
        share = steps / max(sizes[np.uint64(s)], 1) if by_size else steps
        for member in members(sets, s):
            code = room.codes[np.uint64(found)] = sets.codes[member]
            found += room.sums[code] == 0
            room.sums[code] += share * sets.weights[code] if weighted else share
    for k in range(found):
        # A sum that is whole but for its rounding errors stays as it is.
        room.steps[k] = np.int64(room.sums[room.codes[k]] * (1 - 1e-12)) + 1
        room.sums[room.codes[k]] = 0
    return found


def inverted(block: Block, by_size: bool) -> Inverted:
    return block.prepared.get(("inverted", by_size), lambda: _invert(block, by_size))


def _invert(block: Block, by_size: bool) -> Inverted:
    sets, room, count = sets_of(block), room_for(block), len(block)
    holders, padded = np.zeros(block.vocabulary, np.int64), count + -count % _AT_ONCE
    _count_holders(sets, np.full(block.vocabulary, -1, np.int32), holders)
    is_dense = holders * _DENSE_SHARE >= max(count, _AT_ONCE)
    offsets, counts = ragged.offsets_of(holders * ~is_dense), np.bincount(block.lengths)
    index = Inverted(
        _steps(block, by_size),
        np.argsort(block.lengths.astype(np.min_scalar_type(len(counts))), kind="stable").astype(np.int32),
        np.flatnonzero(counts),
        ragged.offsets_of(counts[counts > 0]),
        np.where(is_dense, (np.cumsum(is_dense) - 1) * padded, -1),
        aligned(int(is_dense.sum()) * padded, np.uint8, np.zeros),
        offsets,
        np.empty(offsets[-1] + 1, np.uint32),
    )
    _fill(sets, block.sizes, by_size, room, index, offsets[:-1].copy())
    return index


def _steps(block: Block, by_size: bool) -> float:
    """As many steps as let nearly all of a sample's entries fit in a byte.

    An entry that does not fit loosens the bound far more than coarser steps do.
    """
    wanted = min(_SAMPLED_SEQUENCES, _SAMPLED_ITEMS * len(block) // max(len(block.codes), 1) + 1)
    sample = block.take(np.arange(0, len(block), len(block) // wanted + 1))
    shares = np.ones(len(sample.codes))
    if by_size:
        shares = (1 if block.weights is None else block.weights[sample.codes]) / np.repeat(
            np.maximum(sample.sizes, 1), np.diff(sample.set_offsets)
        )
    entries = np.unique(ragged.owners(sample.code_offsets) << 32 | sample.codes, return_inverse=True)[1]
    large = np.quantile(np.bincount(entries, shares), _FITTING_SHARE) if len(entries) else 1
    return _EXACT_STEPS * 2.0 ** float(np.clip(np.floor(np.log2(_FULL / large / _EXACT_STEPS)), -8, 8))


@compiled(_nrt=False)
def _count_holders(sets: Sets, last_holders: Any, holders: Any) -> None:
    for sequence in range(len(sets.sequence_offsets) - 1):
        first, end = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
        for code in sets.codes[sets.set_offsets[first] : sets.set_offsets[end]]:
            holders[code] += last_holders[code] != sequence
            last_holders[code] = sequence


@compiled(_nrt=False)
def _fill(sets: Sets, sizes: Any, by_size: bool, room: Histogram, index: Inverted, ends: Any) -> None:
    for candidate, sequence in enumerate(index.order):
        for k in range(count_histogram(sets, sizes, sequence, by_size, index.steps, room)):
            code, entry = room.codes[k], min(room.steps[k], _FULL)
            if index.rows[code] >= 0:
                index.dense[np.uint64(index.rows[code] + candidate)] = entry
            else:
                index.postings[np.uint64(ends[code])] = candidate << 8 | entry
                ends[code] += 1


def room_for_bounds(index: Inverted) -> NDArray[np.uint16]:
    return scratch("bounds", len(index.order) + _AT_ONCE + SPAN, np.uint16)


@cache
def bounding(combine: str) -> Any:
    """`bound(index, items, length, room, u)`, which fills `u` for a query whose histogram is in `room`.

    It returns the steps that every candidate's `u` lacks, because they would have overflowed 16 bits.
    """
    helper = inlined(variant=combine)

    @helper
    def combined(entries: Any, own: int, most: int) -> Any:
        """For a vector of the candidates' entries, and the query's own."""
        if combine == LEAST:
            known = minimum(entries, own)
        else:
            theirs = convert(convert(entries, np.int32), np.float32)
            mean = (
                theirs * (2.0 * own) / (theirs + own)
                if combine == HARMONIC_MEAN
                else square_root(theirs * own)
            )
            # Rounded up, with room for the errors of float32; but 0 stays 0.
            known = minimum(convert(convert(mean + minimum(theirs, 1.0) * 1.01, np.int32), np.uint16), most)
        return select(entries < _FULL, known, most)

    @helper
    def most_added(own: int, length: int, steps: float) -> Any:
        """Whatever the candidate holds. No aligned pair of sets adds more than 1."""
        if combine == LEAST:
            return own
        most = np.int64(length * steps) + 1
        return min(most, 2 * own) if combine == HARMONIC_MEAN else most

    @helper
    def bound(index: Inverted, items: int, length: int, room: Histogram, u: Any) -> int:
        total, lacking, dense = 0, 0, 0
        for k in range(items):
            own = room.steps[k]
            most = most_added(own, length, index.steps)
            if total + max(most, own) > _LARGEST_SUM:
                lacking, room.steps[k] = lacking + most, 0
                continue
            total += most
            room.dense[dense, 0], room.dense[dense, 1], room.dense[dense, 2] = (
                index.rows[room.codes[k]],
                own,
                most,
            )
            if room.dense[dense, 0] >= 0:
                dense, room.steps[k] = dense + 1, 0

        for start in range(0, len(index.order), _AT_ONCE):
            sums = splat(0, np.uint16, _AT_ONCE)
            for k in range(dense):
                entries, own = load(index.dense, room.dense[k, 0] + start, _AT_ONCE), room.dense[k, 1]
                if combine == LEAST and own <= _FULL:
                    sums += convert(minimum(entries, own), np.uint16)
                else:
                    sums += combined(convert(entries, np.uint16), own, room.dense[k, 2])
            store(u, start, sums)
        for k in range(items):
            own, code = room.steps[k], room.codes[k]
            first, end = np.uint64(index.offsets[code]), np.uint64(index.offsets[code + 1] if own else 0)
            if combine == LEAST and own <= _FULL:
                for place in range(first, end):
                    posting = index.postings[place]
                    u[np.uint64(posting >> 8)] += min(np.int64(posting & 255), own)
                continue
            most = most_added(own, length, index.steps)
            for place in range(first, end):
                posting = index.postings[place]
                added = combined(splat(posting & 255, np.uint16, 1), own, most)
                store(u, posting >> 8, load(u, posting >> 8, 1) + added)
        return lacking

    return bound
