"""What mean distances need of a tile: for each query, the weighted sum of its distances to each group.

Floats would round differently in every order of adding. So each term is rounded once to a whole number, in
units so fine that this loses nothing that float64 would keep, and the sums are exact.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


def term(distance: Any, share: Any, scale: Any) -> Any:
    """What one pair adds to its sum. It takes scalars or arrays, so that Numba can run it too."""
    return np.int64(np.rint(distance * share * scale))


class Grouping(NamedTuple):
    """One direction of a tile.

    Attributes:
        scales: For each query, the power of two that makes its sums as large as int64 safely holds.
        shares: For each candidate, its part of its group's weight.
        groups: For each candidate, its group. They rise from 0.
    """

    scales: NDArray[np.float64]
    shares: NDArray[np.float64]
    groups: NDArray[np.int32]

    @property
    def group_count(self) -> int:
        return int(self.groups[-1]) + 1

    @property
    def starts(self) -> NDArray[np.int64]:
        """Where each group starts among the candidates."""
        return np.searchsorted(self.groups, np.arange(self.group_count))

    def sums(self, distances: NDArray[np.float64]) -> NDArray[np.int64]:
        """By query and group, from distances by query and candidate."""
        return np.add.reduceat(term(distances, self.shares, self.scales[:, None]), self.starts, axis=1)
