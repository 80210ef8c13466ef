"""A checked request: two collections, a measure, and how any part of it becomes distances."""

from functools import reduce

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Array, Backend, TileLimits
from gpuseq.engine import untabulated
from gpuseq.measure import MeasureLike, as_measure
from gpuseq.measure.blocks import Block, encode
from gpuseq.measure.gains import CostTable
from gpuseq.measure.scoring import distance_from_gain, plan_passes
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack

CELLS_PER_PAIR = 16
"""What a pair costs beside its cells, for progress and for choosing a back end."""
_ITEMS_PER_CELL = 64


class Job:
    """Attributes:
    X, Y: The packed sequences; the same object when a collection meets itself.
    x, y: Their blocks; likewise.
    mirrored: Whether one triangle of the matrix gives the other.
    """

    def __init__(self, X: SequencesLike, Y: SequencesLike | None, measure: MeasureLike) -> None:
        self.measure = as_measure(measure)
        self.X = pack(X)
        self.Y = self.X if Y is None or Y is X else _pack_second(Y)
        if self.measure.universe is not None:
            _require_universe(self.X, self.Y, self.measure.universe)
        self.x, self.y = encode(self.X, self.Y, self.measure)
        self.passes = plan_passes(self.measure, self.x, self.y)
        rule, terms = self.passes[0].rule, self.passes[0].terms
        self.tabulated = isinstance(rule.cost, str | CostTable)
        self.symmetric = self.measure.kind == "partial" or (
            rule.symmetric and terms.per_deletion == terms.per_insertion
        )
        self.mirrored = self.symmetric and self.x is self.y

    def __reduce__(self) -> tuple:
        return Job, (self.X, self.Y, self.measure)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def work(self) -> float:
        return work(self.x, self.y) / (2 if self.mirrored else 1)

    def work_in(self, rows: slice, columns: slice) -> float:
        """A tile's part of `work`."""
        a, b = self.x.take(rows), self.y.take(columns)
        return work(a, b) / (2 if self.mirrored and a is b else 1)

    def limits(self, backends: list[Backend]) -> TileLimits:
        every = [backend.limits for backend in backends] + ([] if self.tabulated else [untabulated.LIMITS])
        return TileLimits(*map(min, zip(*every, strict=True)))

    def distances(self, backend: Backend, a: Block, b: Block, dtype: DTypeLike, crew: Crew) -> Array:
        """The matrix of `a`, a part of `x`, against `b`, a part of `y`, on the back end's device."""
        results = []
        for step in self.passes:
            if self.tabulated:
                gains = backend.gains(a, b, step.rule, crew)
            else:
                gains = untabulated.gains(backend, a, b, step.rule, crew)
            results.append(
                backend.distances(gains, a.lengths, b.lengths, step.totals(a, b), step.terms, dtype)
            )
        return reduce(backend.xp.minimum, results)

    def paired_distances(
        self, backend: Backend, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, crew: Crew
    ) -> NDArray[np.float64]:
        """The distances of the pairs (a[rows_a[k]], b[rows_b[k]]), on the host."""
        if not self.tabulated:
            return backend.to_host(self.distances(backend, a, b, np.float64, crew))[rows_a, rows_b]
        results = []
        for step in self.passes:
            gains = backend.to_host(backend.paired_gains(a, b, rows_a, rows_b, step.rule, crew))
            credit_a, credit_b = step.totals(a, b)
            n, m = a.lengths[rows_a], b.lengths[rows_b]
            results.append(distance_from_gain(gains, n, m, credit_a[rows_a], credit_b[rows_b], step.terms))
        return reduce(np.minimum, results)


def work(a: Block, b: Block) -> float:
    """In cells. Items count too, or a few huge sets would seem to need no threads."""
    items = len(a.codes) * len(b) + len(b.codes) * len(a)
    return len(a.sizes) * len(b.sizes) + CELLS_PER_PAIR * len(a) * len(b) + items / _ITEMS_PER_CELL


def _pack_second(Y: SequencesLike) -> Sequences:
    try:
        return pack(Y)
    except (TypeError, ValueError) as error:
        error.args = (f"in the second argument, {error}",)
        raise


def _require_universe(X: Sequences, Y: Sequences, universe: int) -> None:
    if len(X.items) + len(Y.items) * (Y.items is not X.items) <= universe:
        return
    used = {side.items[code] for side in (X, Y) for code in np.flatnonzero(np.bincount(side.codes)).tolist()}
    if len(used) > universe:
        raise ValueError(f"universe={universe:,} is smaller than the union of the sets, {len(used):,} items")
