"""Sequences as the back ends see them: integers only, with both sides in one vocabulary."""

import dataclasses
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure import Measure
from gpuseq.measure.timing import require_comparable_times, times_or_positions
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.support.prepared import Prepared, cached_property
from gpuseq.weights import ItemWeights

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_WEIGHTED_SIZE = 2.0**62


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """Some sequences, laid out as in `Sequences`, but for three things.

    - An empty set has size 0 and holds the reserved code `vocabulary - 1`, of weight 1. So
      two empty sets have one item in common, and a formula is right on `max(size, 1)` with no branch.
    - Items that weigh nothing, or that the other side has never seen, have no code. A set's codes
      may therefore be fewer than its size, or none, and they are in no particular order.
    - `sizes`, and the intersections made by adding `weights[code]`, are in quanta of weight.

    It has `times` only under a timed measure. They are positions if the sequences have none.
    """

    sequence_offsets: NDArray[np.int64]
    set_offsets: NDArray[np.int64]
    codes: NDArray[np.int32]
    sizes: NDArray[np.int64]
    weights: NDArray[np.int64] | None
    vocabulary: int
    times: NDArray[np.float64] | None = None
    prepared: Prepared = dataclasses.field(default_factory=Prepared, repr=False)

    def __len__(self) -> int:
        return len(self.sequence_offsets) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.sequence_offsets)

    @property
    def nbytes(self) -> int:
        return self.sequence_offsets.nbytes + self.set_offsets.nbytes + self.codes.nbytes + self.sizes.nbytes

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @cached_property
    def has_empty_sequences(self) -> bool:
        return not self.lengths.all()

    @cached_property
    def most_items(self) -> int:
        """The most codes in any one sequence, repeats included."""
        return int(np.diff(self.code_offsets).max(initial=0))

    @cached_property
    def code_offsets(self) -> NDArray[np.int64]:
        """Where each sequence starts in `codes`."""
        return self.set_offsets[self.sequence_offsets]

    @cached_property
    def most_codes(self) -> int:
        """In any one set."""
        return int(np.diff(self.set_offsets).max(initial=0))

    @cached_property
    def distinct_sizes(self) -> NDArray[np.int64]:
        if self.largest_size <= 8 * len(self.sizes):
            return np.flatnonzero(np.bincount(self.sizes))
        return np.unique(self.sizes)

    @cached_property
    def largest_size(self) -> int:
        return int(self.sizes.max(initial=0))

    def membership(self, weighted: bool = False) -> "csr_array":
        """A row for each set and a column for each item, holding 1, or the item's weight if `weighted`."""
        from scipy.sparse import csr_array

        values = (
            self.weights[self.codes]
            if weighted and self.weights is not None
            else np.ones(len(self.codes), np.int64)
        )
        return csr_array((values, self.codes, self.set_offsets), shape=(len(self.sizes), self.vocabulary))

    def take(self, rows: slice | NDArray) -> "Block":
        """The chosen sequences. A slice needs its start and stop; the same slice gives the same object."""
        if not isinstance(rows, slice):
            return self._select(rows, Prepared())
        span = rows.start, rows.stop
        return self if span == (0, len(self)) else self.part(span, rows)

    def part(self, name: Hashable, rows: slice | NDArray) -> "Block":
        """The chosen sequences, as a block that is kept under `name` with all that is prepared for it."""
        return self.prepared.get(name, lambda: self._select(rows, Prepared(self.prepared)))

    def _select(self, rows: slice | NDArray, prepared: Prepared) -> "Block":
        sequence_offsets, sets = ragged.select(self.sequence_offsets, rows)
        set_offsets, codes = ragged.take(self.set_offsets, sets, self.codes)
        sizes, times = self.sizes[sets], None if self.times is None else self.times[sets]
        return Block(
            sequence_offsets, set_offsets, codes, sizes, self.weights, self.vocabulary, times, prepared
        )

    def without_items(self) -> "Block":
        """The same sets and sizes, for a gain source that needs no intersections counted."""
        no_items = np.zeros(len(self.sizes) + 1, np.int64)
        return Block(self.sequence_offsets, no_items, np.empty(0, np.int32), self.sizes, None, 1, self.times)


def encode(X: Sequences, Y: Sequences, measure: Measure, y_is_corpus: bool = False) -> tuple[Block, Block]:
    """Both sides in the vocabulary of the corpus, or else of the larger. Its block is kept for later."""
    if measure.is_timed:
        require_comparable_times(X, Y, measure.time_cost, "the two sides")
    if y_is_corpus or len(Y.codes) > len(X.codes):
        return _in_vocabulary_of(Y, X, measure)[::-1]
    return _in_vocabulary_of(X, Y, measure)


def _in_vocabulary_of(X: Sequences, Y: Sequences, measure: Measure) -> tuple[Block, Block]:
    weights = measure.item_weights
    assert weights is None or isinstance(weights, ItemWeights)
    X, Y = measure.compared(X), measure.compared(Y)
    key = (measure.kind == "bag", weights, measure.is_timed)
    x, y = _own_block(X, *key), _own_block(Y, *key)
    if Y.items is X.items:
        return x, y
    known = X.item_codes
    refuse_respelled(Y.items, known, "the two sides")
    # A few queries cut from a large collection still carry its whole vocabulary.
    used = np.unique(Y.codes).tolist() if len(Y.codes) < len(Y.items) else range(len(Y.items))
    table = np.full(y.vocabulary, x.vocabulary - 1, np.int32)
    table[used] = [known.get(Y.items[code], -1) for code in used]
    renumbered = table[y.codes]
    set_offsets, codes = _keep(y.set_offsets, renumbered, renumbered >= 0)
    return x, Block(y.sequence_offsets, set_offsets, codes, y.sizes, x.weights, x.vocabulary, y.times)


def _own_block(X: Sequences, as_bags: bool, weights: ItemWeights | None, timed: bool) -> Block:
    key = as_bags, weights, timed
    return X.prepared.get("block", lambda: _build(X.bags() if as_bags else X, weights, timed), key)


def _build(X: Sequences, item_weights: ItemWeights | None, timed: bool) -> Block:
    set_offsets, codes, sizes, weights = X.set_offsets, X.codes, X.set_sizes, None
    if item_weights is not None:
        refuse_respelled(X.items, item_weights, "the sequences and the item weights")
        quanta = np.append(item_weights.quantised(X.items), 1)
        if quanta.max() * sizes.max(initial=0) >= _MAX_WEIGHTED_SIZE:
            raise ValueError(
                f"the item weights span too wide a range for a set of {sizes.max():,} items "
                f"({X.locate(int(sizes.argmax()))}): raise the smallest weights, or make them 0"
            )
        weights = np.minimum(quanta, _MAX_WEIGHTED_SIZE).astype(np.int64)
        set_offsets, codes = _keep(set_offsets, codes, weights[codes] > 0)
        sizes = ragged.row_sums(set_offsets, weights[codes])
    if not sizes.all():
        codes = np.insert(codes, set_offsets[:-1][sizes == 0], len(X.items))
        set_offsets = set_offsets + ragged.offsets_of(sizes == 0)
    times = times_or_positions(X) if timed else None
    return Block(X.sequence_offsets, set_offsets, codes, sizes, weights, len(X.items) + 1, times)


def _keep(set_offsets: NDArray, codes: NDArray, kept: NDArray) -> tuple[NDArray, NDArray]:
    return (set_offsets, codes) if kept.all() else (ragged.offsets_of(kept)[set_offsets], codes[kept])
