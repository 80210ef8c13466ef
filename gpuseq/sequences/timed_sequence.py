"""One sequence that was taken out of a collection, with its times."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class TimedSequence(list[frozenset]):
    """A list of frozensets, and equal to one. `pack` takes its `times`, `origin` and `dated` back in."""

    def __init__(self, sets: Iterable[frozenset], times: NDArray | None, origin: float, dated: bool) -> None:
        super().__init__(sets)
        self._times, self.origin, self.dated = times, origin, dated

    @property
    def times(self) -> NDArray[np.float64] | None:
        """One for each set, from the origin. None once the list has been made longer or shorter."""
        return self._times if self._times is not None and len(self._times) == len(self) else None

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        # Times must rise, so a reversed slice is a plain list.
        if not isinstance(index, slice) or (index.step or 1) < 0 or self.times is None:
            return part
        return TimedSequence(part, self.times[index], self.origin, self.dated)

    def copy(self) -> "TimedSequence":
        return TimedSequence(self, self.times, self.origin, self.dated)
