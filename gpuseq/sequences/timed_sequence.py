"""One sequence that was taken out of a collection, with its times."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray


class TimedSequence(list[frozenset]):
    """A list of frozensets, and equal to one. `pack` takes its `times`, `origin` and `dated` back in."""

    def __init__(self, sets: Iterable[frozenset], times: NDArray | None, origin: float, dated: bool) -> None:
        super().__init__(sets)
        self._times, self.origin, self.dated = times, origin, dated

    @property
    def times(self) -> NDArray[np.float64] | None:
        """One for each set, from the origin. None once sets have been added, or put in another order."""
        return self._times if self._times is not None and len(self._times) == len(self) else None

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        # Times must rise, so a reversed slice is a plain list.
        if not isinstance(index, slice) or (index.step or 1) < 0 or self.times is None:
            return part
        return TimedSequence(part, self.times[index], self.origin, self.dated)

    # Without these, a list that loses one set and gains another would keep times that are not its own.
    def __delitem__(self, index: Any) -> None:
        times = self.times
        super().__delitem__(index)
        self._times = None if times is None else np.delete(times, index)

    def pop(self, index: SupportsIndex = -1) -> frozenset:
        members = self[index]
        del self[index]
        return members

    def remove(self, members: frozenset) -> None:
        del self[self.index(members)]

    def clear(self) -> None:
        del self[:]

    def reverse(self) -> None:
        self._times = None
        super().reverse()

    def sort(self, **options: Any) -> None:
        self._times = None
        super().sort(**options)

    def copy(self) -> "TimedSequence":
        return TimedSequence(self, self.times, self.origin, self.dated)
