"""The threads of one job, as a back end sees them: it can share out work, and learn that it should stop."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor
from itertools import pairwise
from typing import TypeVar

import numpy as np

Piece = TypeVar("Piece")

_BYTES_WORTH_A_THREAD = 1 << 20


class Threads:
    def __init__(self, pool: Executor | None = None, available: int = 1) -> None:
        self._pool = pool
        self.available = available
        """How many threads to share work among. It is 1 while all the others have tiles of their own."""
        self.stop = np.zeros(1, np.uint8)
        """Set when the job is cancelled. It is an array so that compiled loops can watch it."""

    def raise_if_cancelled(self) -> None:
        """Call this several times a second, so that Ctrl-C is prompt."""
        if self.stop[0]:
            raise CancelledError

    def share(self, work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
        """Do every piece, helped by whichever threads are idle."""
        remaining = iter(pieces)

        def drain() -> None:
            for piece in remaining:
                work(piece)
                self.raise_if_cancelled()

        helpers = []
        if self._pool is not None:
            helpers = [self._pool.submit(drain) for _ in range(min(self.available, len(pieces)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def share_rows(self, work: Callable[[slice], object], array: np.ndarray) -> None:
        """Call `work` on runs of rows that cover `array`, one run for each thread that it can keep busy."""
        runs = max(1, min(self.available, array.nbytes // _BYTES_WORTH_A_THREAD))
        cuts = (len(array) * run // runs for run in range(runs + 1))
        self.share(work, [slice(start, stop) for start, stop in pairwise(cuts)])
