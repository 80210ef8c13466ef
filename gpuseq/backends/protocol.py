"""What the engine asks of a back end: blocks in, gains out."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.crew import Crew
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import Pass, Terms, distance_from_gain

Array = Any
"""An array of the back end's own module, `Backend.xp`."""


class BackendUnavailableError(RuntimeError):
    """The message says why, and what would cure it."""


class TileLimits(NamedTuple):
    """The most that one side of a tile should hold. A single sequence beyond them is a side of its own."""

    sequences: int
    sets: int
    items: int


class Backend(ABC):
    """One worker: the engine drives each instance from one thread at a time, inside `active()`.

    Only the two kinds of gains must be written. The rest works on any array module, and is there to be
    replaced by something faster.
    """

    name: str
    limits: TileLimits
    xp: Any = np

    @abstractmethod
    def gains(self, a: Block, b: Block, rule: GainRule, crew: Crew) -> Array:
        """`G[n, m]` of every pair, as int64 of shape (len(a), len(b)). One block may be both sides."""

    @abstractmethod
    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew
    ) -> Array:
        """`G[n, m]` of the pairs (a[rows_a[k]], b[rows_b[k]]), as int64."""

    def active(self) -> AbstractContextManager[Any]:
        """Bind the calling thread to this worker's device. Its work is complete when the context ends."""
        return nullcontext()

    def distances(
        self,
        gains: Array,
        n: NDArray,
        m: NDArray,
        totals: tuple[NDArray, NDArray],
        terms: Terms,
        dtype: DTypeLike,
    ) -> Array:
        """`distance_from_gain` over a tile, given the host vectors that belong to its rows and columns."""
        n, m, credit_a, credit_b = map(self.xp.asarray, (n, m, *totals))
        return distance_from_gain(gains, n[:, None], m, credit_a[:, None], credit_b, terms).astype(dtype)

    def shortlist(
        self, a: Block, b: Block, reach_a: NDArray, reach_b: NDArray, step: Pass, share: float
    ) -> tuple[NDArray, NDArray] | None:
        """Rows of `a` and of `b` that include every pair whose Jaccard distance is within either's reach.

        None where `paired_gains` on them would take longer than `gains` on `share` of the tile.
        """
        return None

    def to_host(self, array: Array) -> NDArray:
        return array

    def copy(self, source: Array, target: Any) -> None:
        """Write a tile, perhaps a transposed view, into a view of a host array or of a device array."""
        target[...] = self.to_host(source) if isinstance(target, np.ndarray) else source
