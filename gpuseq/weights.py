"""Item weights: a mapping from item to number comes in, and whole numbers of *quanta* go out."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.limits import MAX_WEIGHT, MIN_WEIGHT
from gpuseq.support.prepared import cached_property

if TYPE_CHECKING:
    from gpuseq.measure.hierarchy import Hierarchy

UNSEEN_WEIGHT = 1.0
_SMALLEST_QUANTA = 1 << 14
_IDF_FLOOR = 0.01


class ItemWeights(Mapping[Hashable, float]):
    """A frozen, checked copy of a mapping from item to weight. An item that it lacks weighs 1."""

    def __init__(self, weights: Mapping[Hashable, float]) -> None:
        if not hasattr(weights, "items"):
            raise TypeError(
                f"item_weights must map items to weights, as idf(X) does; got a {type(weights).__name__}"
            )
        self._weights: dict[Hashable, float] = {}
        for item, weight in weights.items():
            if not isinstance(weight, Real):
                raise TypeError(f"the weight of item {item!r} is {weight!r}, not a number")
            if not (weight == 0 or MIN_WEIGHT <= float(weight) <= MAX_WEIGHT):
                raise ValueError(
                    f"the weight of item {item!r} is {weight}; "
                    f"it must be 0, or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}"
                )
            self._weights[item] = float(weight)

    def __getitem__(self, item: Hashable) -> float:
        return self._weights[item]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __eq__(self, other: object) -> bool:
        # Caches compare measures on every call, and `Mapping` would first copy both sides item by item.
        return self._weights == other._weights if isinstance(other, ItemWeights) else super().__eq__(other)

    def __hash__(self) -> int:
        return len(self)

    def __repr__(self) -> str:
        return repr(self._weights) if len(self) <= 4 else f"<weights of {len(self):,} items>"

    @cached_property
    def scale(self) -> float:
        """Quanta per unit of weight: the least power of two that makes all weights whole, or fine enough.

        It depends on the weights alone and never on the data, so a pair's bits do not depend on its batch.
        """
        positive = np.array([UNSEEN_WEIGHT, *filter(None, self._weights.values())])
        scale = 2.0 ** -math.floor(math.log2(positive.min()))
        while positive.min() * scale < _SMALLEST_QUANTA and (positive * scale % 1).any():
            scale *= 2
        return scale

    def quantised(self, items: Iterable[Hashable]) -> NDArray[np.float64]:
        """Each item's weight as a whole number of quanta."""
        return np.rint(np.array([self._weights.get(item, UNSEEN_WEIGHT) for item in items]) * self.scale)


def idf(X: SequencesLike, hierarchy: "Hierarchy | None" = None) -> dict[Hashable, float]:
    """Weights for `item_weights=` under which an item that everyone has counts for little.

    An item held by `f` of the `N` sequences weighs `log((N + 1) / f) / log(N + 1)`, and at least 0.01.
    So an item of a single sequence weighs 1, as does any item that `X` has never seen. With a
    `hierarchy`, ancestors get weights too.
    """
    from gpuseq.measure.hierarchy import as_hierarchy

    X = related.expanded(pack(X)) if (related := as_hierarchy(hierarchy)) else pack(X)
    holders = np.bincount(X.bags().codes)
    seen = np.flatnonzero(holders)
    weights = np.maximum(np.log((len(X) + 1) / holders[seen]) / np.log(len(X) + 1), _IDF_FLOOR)
    return {X.items[code]: weight for code, weight in zip(seen.tolist(), weights.tolist(), strict=True)}
