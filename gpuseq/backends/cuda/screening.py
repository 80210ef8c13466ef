"""Queue the launches of one attempt at a search's tile: the host side of screen.cuh and selection.cu."""

from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from gpuseq.backends.cuda.formulas import selection_kernel
from gpuseq.backends.cuda.gpu import Budget, Gpu
from gpuseq.backends.cuda.members import Members, constants, members
from gpuseq.backends.cuda.parts import parts_of
from gpuseq.backends.cuda.runtime import THREADS, grid_over
from gpuseq.backends.cuda.sweeps import Sweep, a_takes_lanes
from gpuseq.backends.cutoffs import Cutoffs
from gpuseq.backends.protocol import Array
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import Pass

_THREADS_PER_MULTIPROCESSOR = 1024


class Attempt(NamedTuple):
    """All of `a` against the runs of `b` between `cuts`, in turn. With `backward`, there is only one run."""

    a: Block
    b: Block
    cuts: list[int]
    forward: Cutoffs
    backward: Cutoffs | None

    @property
    def queries(self) -> int:
        return len(self.a) + (0 if self.backward is None else len(self.b))


class Screening:
    def __init__(self, gpu: Gpu, budget: Budget, step: Pass, threads: Threads) -> None:
        self._gpu, self._budget, self._step, self._threads = gpu, budget, step, threads

    def queue(self, attempt: Attempt) -> tuple[Array, Array]:
        """The list of survivors, and how many each run had. One more count is that of the list returned."""
        a, b, cuts, forward, backward = attempt
        xp, most, count = self._gpu.xp, forward.most, attempt.queries
        cutoffs = xp.asarray(forward.keys if backward is None else np.append(forward.keys, backward.keys))
        own_indices = np.zeros(len(a), np.int64) if backward is None else backward.candidates
        indices = xp.asarray(np.append(own_indices, forward.candidates))
        room = min(self._budget.survivors, len(a) * int(np.diff(cuts).max()) * (1 if backward is None else 2))
        survivors, counts = xp.empty((room, 2), np.int64), xp.zeros(len(cuts), np.uint32)
        # The first row of the heaps is the cut-offs. Only a search for the nearest ever lowers them.
        heaps = xp.empty((most or 1, count), np.int64)
        heaps[...] = cutoffs
        chains = (xp.zeros(count, np.int32), xp.empty(room, np.int32)) if most else (None, None)

        for number, (start, stop) in enumerate(pairwise(cuts)):
            run = b.take(slice(start, stop))
            own, others = members(self._gpu, a, self._step, True), members(self._gpu, run, self._step, False)
            bars_b = None if backward is None else self._bars(others, own, heaps[0, len(a) :], False)
            side_a = own.fields, self._bars(own, others, heaps[0, : len(a)], True), len(a), 0
            side_b = others.fields, bars_b, len(run), len(a) + start
            shared = heaps[0], indices, survivors, counts[number:], room
            # Over several runs, the strips of `a` are built once and serve them all.
            a_in_lanes = not a_takes_lanes(run, a) if len(run) < len(b) else a_takes_lanes(a, run)
            self._screen(a, run, a_in_lanes, side_a, side_b, shared)
            threads = min(room, _THREADS_PER_MULTIPROCESSOR * self._gpu.multiprocessors)
            terms = constants(self._step.terms)
            self._launch("make_keys", grid_over(threads), *side_a, *side_b, *shared, *terms, *chains)
            if most:
                self._launch("keep_nearest", grid_over(count), survivors, *chains, heaps, count, most)
        if not most:  # Then there is only one run, and its list is the result.
            counts[-1:] = counts[:1]
            return survivors, counts
        nearest = xp.empty((most * count, 2), np.int64)
        self._launch("list_nearest", grid_over(count), heaps, count, most, cutoffs, nearest, counts[-1:])
        return nearest, counts

    def _screen(
        self, a: Block, b: Block, a_in_lanes: bool, side_a: tuple, side_b: tuple, shared: tuple
    ) -> None:
        """Put every pair through the screen. The tuples are the three parts of SCREEN_PARAMETERS."""
        rows, columns, rule = (a, b, self._step.rule) if a_in_lanes else (b, a, self._step.rule.swapped)
        sides = side_a + side_b if a_in_lanes else side_b + side_a
        for parts in product(parts_of(rows), parts_of(columns)):
            if all(len(part.block.sizes) for part in parts):
                Sweep(self._gpu, self._budget, *parts, rule).screen(sides + shared, self._threads)
        for block, other, are_rows in (a, b, 1), (b, a, 0):
            if len(empty := np.flatnonzero(block.lengths == 0)):
                listed = self._gpu.xp.asarray(empty, np.int32), len(empty), are_rows
                self._launch(
                    "screen_empty", grid_over(len(other), len(empty)), *listed, *side_a, *side_b, *shared
                )

    def _bars(self, queries: Members, candidates: Members, cutoffs: Array, is_a: bool) -> Array:
        count, lengths = len(queries.fields), candidates.lengths
        bars = self._gpu.xp.empty((len(lengths), count, 2), np.int64)
        own, others = (
            (queries.fields, count, cutoffs, int(is_a)),
            (lengths, len(lengths), candidates.largest_credit),
        )
        self._launch(
            "set_bars", grid_over(count, len(lengths)), *own, *others, *constants(self._step.terms), bars
        )
        return bars

    def _launch(self, name: str, grid: tuple[int, int], *arguments: Any) -> None:
        selection_kernel(name, self._step.terms.normalization)(grid, THREADS, *arguments)
