"""The threads of one job, as a back end sees them."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor
from typing import TypeVar

import numpy as np

Piece = TypeVar("Piece")


class Crew:
    def __init__(self, pool: Executor | None = None) -> None:
        self._pool = pool
        self.size = 1
        """How many threads to share among: one, until tiles run short and the others will soon be idle."""
        self.stop = np.zeros(1, np.uint8)
        """Set when the job is cancelled. It is an array so that compiled loops can watch it."""

    def check(self) -> None:
        """Call this several times a second, so that Ctrl-C is prompt."""
        if self.stop[0]:
            raise CancelledError

    def share(self, work: Callable[[Piece], object], pieces: Sequence[Piece]) -> None:
        """Do every piece, helped by whichever threads have run out of tiles."""
        remaining = iter(pieces)

        def drain() -> None:
            for piece in remaining:
                work(piece)
                self.check()

        helpers = []
        if self._pool is not None:
            helpers = [self._pool.submit(drain) for _ in range(min(self.size, len(pieces)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
