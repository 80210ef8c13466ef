"""What a gain is: the units saved by aligning two sets rather than deleting one and inserting the other.

    w(A, B) = credit_a(A) + credit_b(B) - cost(A, B)
    G[i, j] = max(G[i-1, j], G[i, j-1], G[i-1, j-1] + w(a_i, b_j)),    G = 0 on both borders

A back end is given a `GainRule` for `w` and returns `G[n, m]`. It knows nothing of measures.
"""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.costs import ASYMMETRIC_COSTS, UNIT, similarity_units
from gpuseq.sequences import ragged

MAX_TABLE_ENTRIES = 1 << 24
_SMALL_TABLE, _ENTRIES_PER_CELL = 1 << 18, 8

HostCost = Callable[[Any, Any, Any], NDArray[np.int64]]
"""Costs in units, from integer arrays `c`, `p`, `q` that broadcast together."""


@dataclasses.dataclass(frozen=True, eq=False)
class Credit:
    """The units saved by not deleting (or not inserting) a set: one value, or one for each of `sizes`."""

    units: NDArray[np.int64]
    sizes: NDArray[np.int64] | None = None

    @classmethod
    def constant(cls, units: int) -> "Credit":
        return cls(np.array([units], np.int64))

    def __call__(self, sizes: Any) -> NDArray[np.int64]:
        if self.sizes is None:
            return np.full(np.shape(sizes), self.units[0])
        return self.units[np.searchsorted(self.sizes, sizes)]


@dataclasses.dataclass(frozen=True, eq=False)
class CostTable:
    """Costs in units for every possible (c, p, q) with p among `sizes_a` and q among `sizes_b`.

    With `i` and `j` the positions of p and q in those rising arrays, the cost is `values[starts[j] + c, i]`.
    Small intersections, the usual ones, lie close together. The values are int32 unless they need int64.
    """

    sizes_a: NDArray[np.int64]
    sizes_b: NDArray[np.int64]
    starts: NDArray[np.int64]
    values: NDArray
    symmetric: bool

    @staticmethod
    def pays(sizes: NDArray[np.int64], cells: float) -> bool:
        """Whether the table is small enough to hold, and quicker to fill than the job's own `cells`."""
        entries = (np.maximum(sizes, 1) + 1.0).sum() * len(sizes)
        return entries <= min(MAX_TABLE_ENTRIES, _ENTRIES_PER_CELL * cells + _SMALL_TABLE)

    @classmethod
    def of(cls, cost: HostCost, sizes: NDArray[np.int64], known_symmetric: bool = False) -> "CostTable":
        largest_common, width = np.maximum(sizes, 1), len(sizes)
        starts = ragged.offsets_of(largest_common + 1)
        values: NDArray = np.zeros(starts[-1] * width, np.int32)
        # Ordered by c, so that the cases possible for any q are a prefix.
        c, i = np.nonzero(np.arange(largest_common.max(initial=0) + 1)[:, None] <= largest_common)
        p, places = sizes[i], c * width + i
        for j, count in enumerate(np.searchsorted(c, largest_common, "right")):
            costs = cost(c[:count], p[:count], sizes[j])
            if values.dtype == np.int32 and costs.max() >= 2**31:
                values = values.astype(np.int64)
            values[starts[j] * width :][places[:count]] = costs
        table = values.reshape(starts[-1], width)
        symmetric = known_symmetric or all(
            (
                table[starts[j:-1, None] + np.arange(top + 1), j] == table[starts[j] : starts[j + 1], j:].T
            ).all()
            for j, top in enumerate(largest_common)
        )
        return cls(sizes, sizes, starts, table, symmetric)

    def __call__(self, c: Any, p: Any, q: Any) -> NDArray[np.int64]:
        rows = self.starts[np.searchsorted(self.sizes_b, q)] + c
        return self.values[rows, np.searchsorted(self.sizes_a, p)].astype(np.int64)

    @cached_property
    def transposed(self) -> "CostTable":
        """The table of `cost(c, q, p)`."""
        if self.symmetric:
            return self
        if len(self.values) == len(self.sizes_b):  # no set has a code, so only c = 0 is held
            starts = np.arange(len(self.sizes_a) + 1)
            return CostTable(self.sizes_b, self.sizes_a, starts, np.ascontiguousarray(self.values.T), False)
        return CostTable.of(lambda c, p, q: self(c, q, p), self.sizes_a)


@dataclasses.dataclass(frozen=True, eq=False)
class GainRule:
    """`w` as a function of the integers (c, p, q): the intersection, and the sizes on sides a and b.

    `cost` is the name of a formula, which kernels compute on (c, q, p) if `flipped`, or a table. Any other
    function is too large to tabulate; the engine replaces it before a back end sees the rule.
    """

    cost: str | CostTable | HostCost
    credit_a: Credit
    credit_b: Credit
    flipped: bool = False

    def __call__(self, c: Any, p: Any, q: Any) -> NDArray[np.int64]:
        """The definition that every kernel follows. A gain under 0 is never taken, so it counts as 0."""
        return np.maximum(self.credit_a(p) + self.credit_b(q) - self.costs(c, p, q), 0)

    def costs(self, c: Any, p: Any, q: Any) -> NDArray[np.int64]:
        if self.flipped:
            p, q = q, p
        if not isinstance(self.cost, str):
            return self.cost(c, p, q)
        c, p, q = (np.asarray(x).astype(np.float32) for x in (c, np.maximum(p, 1), np.maximum(q, 1)))
        return UNIT - similarity_units(self.cost, c, p, q, np).astype(np.int64)

    @cached_property
    def largest(self) -> int:
        """No gain is larger."""
        return int(self.credit_a.units.max(initial=0) + self.credit_b.units.max(initial=0))

    @cached_property
    def constant_credit(self) -> int | None:
        """The sum of the two credits, where it does not depend on the sets."""
        return self.largest if self.credit_a.sizes is None and self.credit_b.sizes is None else None

    @cached_property
    def symmetric_cost(self) -> bool:
        if isinstance(self.cost, str):
            return self.cost not in ASYMMETRIC_COSTS
        return isinstance(self.cost, CostTable) and self.cost.symmetric

    @cached_property
    def symmetric(self) -> bool:
        """Whether `G(a, b) == G(b, a)`, so that a block against itself needs only one triangle."""
        return self.symmetric_cost and (self.constant_credit is not None or self.credit_a is self.credit_b)

    @cached_property
    def swapped(self) -> "GainRule":
        """The rule that gives the same gains with sides a and b exchanged."""
        if self.symmetric:
            return self
        if isinstance(self.cost, CostTable):
            return GainRule(self.cost.transposed, self.credit_b, self.credit_a)
        return GainRule(self.cost, self.credit_b, self.credit_a, not (self.flipped or self.symmetric_cost))
