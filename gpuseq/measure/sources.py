"""Gain sources: the ways in which a back end learns what it costs to replace one set by another.

A source gives each set of a side a *key*. The cost of two sets then follows from their two keys and from
`common`, the size of their intersection. Costs are integers, in the units of `costs.UNIT`.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.costs import ASYMMETRIC_COSTS, UNIT, similarity_units
from gpuseq.sequences import ragged
from gpuseq.support.prepared import cached_property
from gpuseq.support.thresholds import thresholds

# A table of this many entries is quick to fill for any job. A larger one must be repaid by the job's cells.
_FREE_ENTRIES, _ENTRIES_PER_CELL = 1 << 18, 8


class GainSource(ABC):
    @property
    def symmetric(self) -> bool:
        """Whether the cost is known to be the same in both directions."""
        return False

    @property
    @abstractmethod
    def swapped(self) -> "GainSource":
        """The source that gives the same costs when sides a and b are exchanged."""

    @property
    def disjoint_cost(self) -> int | None:
        """The cost of two sets with no common item, if it is known to be the same for all sizes."""
        return None

    def keys_a(self, sizes: NDArray) -> NDArray:
        """The keys of side a's sets, which have these sizes."""
        return sizes

    def keys_b(self, sizes: NDArray) -> NDArray:
        return self.keys_a(sizes)

    @abstractmethod
    def costs(self, common: Any, key_a: Any, key_b: Any) -> NDArray[np.int64]:
        """The arguments broadcast together."""


@dataclasses.dataclass(frozen=True)
class Formula(GainSource):
    """One of `costs.FORMULAS`, which kernels compute themselves. If `flipped`, side b's set is its first."""

    name: str
    flipped: bool = False

    @property
    def symmetric(self) -> bool:
        return self.name not in ASYMMETRIC_COSTS

    @property
    def swapped(self) -> "Formula":
        return self if self.symmetric else Formula(self.name, not self.flipped)

    @property
    def disjoint_cost(self) -> int:
        return UNIT

    def keys_a(self, sizes: NDArray) -> NDArray[np.float32]:
        return np.maximum(sizes, 1).astype(np.float32)

    def costs(self, common: Any, key_a: Any, key_b: Any) -> NDArray[np.int64]:
        p, q = (key_b, key_a) if self.flipped else (key_a, key_b)
        return UNIT - similarity_units(self.name, np.asarray(common, np.float32), p, q).astype(np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class HostFunction(GainSource):
    """A function of (common, size a, size b) that only the host can run.

    No kernel sees one: it becomes a `SizeTable` for the whole job or, failing that, a `DenseMatrix` a tile.
    """

    function: Callable[[Any, Any, Any], NDArray[np.int64]]

    @property
    def swapped(self) -> "HostFunction":
        return HostFunction(lambda common, p, q: self.function(common, q, p))

    def costs(self, common: Any, key_a: Any, key_b: Any) -> NDArray[np.int64]:
        return self.function(common, key_a, key_b)


@dataclasses.dataclass(frozen=True, eq=False)
class Table(GainSource):
    """Costs that kernels look up: `values.flat[key_a + key_b + common * values.shape[1]]`."""

    values: NDArray

    def costs(self, common: Any, key_a: Any, key_b: Any) -> NDArray[np.int64]:
        return self.values.take(key_a + key_b + common * self.values.shape[1]).astype(np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class DenseMatrix(Table):
    """The cost of each set of one tile's side b (a row) against each set of its side a (a column).

    It goes with blocks that hold no items, so `common` is always 0.
    """

    @cached_property
    def swapped(self) -> "DenseMatrix":
        return DenseMatrix(np.ascontiguousarray(self.values.T))

    def keys_a(self, sizes: NDArray) -> NDArray[np.int64]:
        return np.arange(len(sizes))

    def keys_b(self, sizes: NDArray) -> NDArray[np.int64]:
        return np.arange(len(sizes)) * self.values.shape[1]


@dataclasses.dataclass(frozen=True, eq=False)
class SizeTable(Table):
    """The cost for every two of the rising `sizes` and every intersection that they allow.

    For the i-th size on side a and the j-th on side b it is `values[starts[j] + common, i]`, so that small
    intersections, the usual ones, lie close together. The values are int32 unless they need int64.
    """

    sizes: NDArray[np.int64]
    starts: NDArray[np.int64]
    is_symmetric: bool

    @staticmethod
    def pays(sizes: NDArray[np.int64], cells: float) -> bool:
        """Whether the table is small enough to hold, and quicker to fill than the job's own `cells`."""
        entries = (np.maximum(sizes, 1) + 1.0).sum() * len(sizes)
        return entries <= min(thresholds().size_table_entries, _ENTRIES_PER_CELL * cells + _FREE_ENTRIES)

    @classmethod
    def of(cls, cost: HostFunction, sizes: NDArray[np.int64], known_symmetric: bool = False) -> "SizeTable":
        largest_common, width = np.maximum(sizes, 1), len(sizes)
        starts = ragged.offsets_of(largest_common + 1)
        values: NDArray = np.zeros(starts[-1] * width, np.int32)
        # Every (intersection, size on side a), by rising intersection. A size on side b allows a prefix.
        common, i = np.nonzero(np.arange(largest_common.max(initial=0) + 1)[:, None] <= largest_common)
        p, places = sizes[i], common * width + i
        for j, count in enumerate(np.searchsorted(common, largest_common, "right")):
            costs = cost.costs(common[:count], p[:count], sizes[j])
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
        return cls(table, sizes, starts, symmetric)

    @property
    def symmetric(self) -> bool:
        return self.is_symmetric

    @cached_property
    def disjoint_cost(self) -> int | None:
        # Two empty sets are never disjoint, as both hold the reserved code.
        costs = np.unique(self.values[self.starts[:-1]][self.sizes[:, None] + self.sizes > 0])
        return int(costs[0]) if len(costs) == 1 else None

    @property
    def swapped(self) -> "SizeTable":
        if self.symmetric:
            return self
        backward = HostFunction(lambda common, p, q: self.costs(common, self.keys_a(q), self.keys_b(p)))
        return SizeTable.of(backward, self.sizes)

    def keys_a(self, sizes: NDArray) -> NDArray[np.int64]:
        return ranks(sizes, self.sizes)

    def keys_b(self, sizes: NDArray) -> NDArray[np.int64]:
        return self.starts[ranks(sizes, self.sizes)] * len(self.sizes)


def ranks(sizes: NDArray, among: NDArray) -> NDArray[np.int64]:
    """Each size's place in the rising array `among`. For many small sizes, a look-up beats a search."""
    if np.size(sizes) <= (largest := int(among.max(initial=0))):
        return np.searchsorted(among, sizes)
    return np.searchsorted(among, np.arange(largest + 1))[sizes]
