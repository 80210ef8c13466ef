"""What the engine asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cutoffs import Cutoffs, Survivors, in_tile
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import Pass, distance_from_gain

Array = Any
"""An array where the back end works: NumPy's on the host, CuPy's on a GPU."""


class TileLimits(NamedTuple):
    """The most that one side of a tile should hold. A single sequence beyond them is a side of its own."""

    sequences: int
    sets: int
    items: int

    def within(self, *others: tuple[int, int, int] | None) -> "TileLimits":
        return TileLimits(*map(min, zip(self, *filter(None, others), strict=True)))


class TilePass(NamedTuple):
    """One run of the recurrence over every pair of two blocks.

    With `triangle`, the blocks are the same and the gains are symmetric, so half of them give the rest.
    """

    a: Block
    b: Block
    step: Pass
    triangle: bool = False


class Backend(ABC):
    """The engine drives a back end inside `active()`, from a thread for each time that it is listed.

    Only `paired_gains` must be written. The other methods are plain versions on the host, there to be
    replaced by faster ones. Those that take several passes give each pair its least distance among them.
    """

    name: str
    limits: TileLimits
    on_gpu = False
    xp: Any = np
    """The module of its arrays."""
    picks_pairs_in_place = False
    """Whether `paired_gains` is as quick on a few sequences of a huge block as on a copy of those few."""
    worth_a_subset = 0.7
    """Where only this share of a tile's queries can still gain neighbours, copying them out repays itself."""

    @property
    def search_limits(self) -> TileLimits:
        """They may be wider than `limits`, where `survivors` makes no tile of distances."""
        return self.limits

    def active(self) -> AbstractContextManager[Any]:
        """Bind the calling thread to the back end's device. Its work is complete when the context ends."""
        return nullcontext()

    @abstractmethod
    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        """`G[n, m]` of the pairs (a[rows_a[k]], b[rows_b[k]])."""

    def gains(self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads) -> Array:
        """`G[n, m]` of every pair, as integers of shape (len(a), len(b))."""
        gains = np.empty((len(a), len(b)), np.int64)
        rows, columns = np.triu_indices(len(a)) if triangle else np.indices(gains.shape).reshape(2, -1)
        gains[rows, columns] = self.paired_gains(a, b, rows, columns, rule, threads)
        if triangle:
            gains[columns, rows] = gains[rows, columns]
        return gains

    def distances(self, passes: list[TilePass], dtype: DTypeLike, threads: Threads) -> Array:
        """All the distances of a tile."""
        by_pass = (
            self._finish(self.gains(a, b, step.rule, triangle, threads), a, b, step, dtype)
            for a, b, step, triangle in passes
        )
        return reduce(np.minimum, by_pass)

    def fill(self, passes: list[TilePass], targets: list[Any], threads: Threads) -> None:
        """Put a tile's distances in the first of `targets`, and their transpose in any second one."""
        self.place(self.distances(passes, targets[0].dtype, threads), targets, threads)

    def fills_in_place(self, passes: list[TilePass], out: Any) -> bool:
        """Whether `fill` needs no memory of its own for any part of these blocks and of `out`."""
        return False

    def place(self, tile: Array, targets: list[Any], threads: Threads) -> None:
        """The second half of `fill`. The targets may be on the host while the tile is not."""
        sources = (tile, tile.T)[: len(targets)]
        for source, target in zip(
            self.to_host(*sources) if isinstance(targets[0], np.ndarray) else sources, targets, strict=True
        ):
            self.copy(source, target, threads)

    def _finish(self, gains: Array, a: Block, b: Block, step: Pass, dtype: DTypeLike) -> Array:
        credit_a, credit_b = step.totals(a, b)
        n, m = a.lengths[:, None], b.lengths
        return distance_from_gain(gains, n, m, credit_a[:, None], credit_b, step.terms).astype(dtype)

    def paired_distances(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, step: Pass, threads: Threads
    ) -> NDArray[np.float64]:
        gains = self.paired_gains(a, b, rows_a, rows_b, step.rule, threads)
        credit_a, credit_b = step.totals(a, b)
        n, m = a.lengths[rows_a], b.lengths[rows_b]
        return distance_from_gain(gains, n, m, credit_a[rows_a], credit_b[rows_b], step.terms)

    def survivors(
        self, passes: list[TilePass], forward: Cutoffs, backward: Cutoffs | None, threads: Threads
    ) -> Iterator[Survivors]:
        """The pairs of a tile that are under their cut-offs. Side a holds the queries of `forward`."""
        (tile,) = self.to_host(self.distances(passes, np.float32, threads))
        yield in_tile(tile, forward, False)
        if backward is not None:
            yield in_tile(tile, backward, True)

    def group_sums(
        self, passes: list[TilePass], groupings: list[Grouping], threads: Threads
    ) -> list[NDArray]:
        """The sums for the queries of side a and, given a second grouping, for those of side b."""
        tile = self.distances(passes, np.float64, threads)
        return [grouping.sums(view) for view, grouping in zip((tile, tile.T), groupings, strict=False)]

    def to_host(self, *arrays: Array) -> tuple[NDArray, ...]:
        """NumPy arrays with these values. They may be overwritten by the next call to this back end."""
        return arrays

    def copy(self, source: Array, target: Any, threads: Threads) -> None:
        """`target[...] = source`, where the source may be a transposed view."""
        threads.share_rows(lambda rows: np.copyto(target[rows], source[rows]), source)

    def copy_rows(
        self, source: Array, target: Any, starts: NDArray, above_diagonal: bool, threads: Threads
    ) -> None:
        """`target[starts[i] + j] = source[i, j]`, for every j or only for `j > i`."""
        width = source.shape[1]

        def copy(rows: slice) -> None:
            if above_diagonal:
                for i, start in enumerate(starts[rows].tolist(), rows.start):
                    target[start + i + 1 : start + width] = source[i, i + 1 :]
            else:
                sliding_window_view(target, width, writeable=True)[starts[rows]] = source[rows]

        threads.share_rows(copy, source)
