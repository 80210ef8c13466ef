"""A search's part of a tile, on the GPU: the sweep tests every pair against its cut-off, and lists survivors.

No tile of distances exists. The list has a fixed room, and the device counts what did not fit. An attempt
that overflows is thrown away, and made again in runs of candidates that are too short to overflow.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.gpu import Budget, Gpu
from gpuseq.backends.cuda.screening import Attempt, Screening
from gpuseq.backends.cuda.transfers import Transfers
from gpuseq.backends.cutoffs import NO_CANDIDATE, Cutoffs, Survivors
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import Pass

_GROWTH = 7
"""A run of candidates is this many times all before it. A query then expects `_GROWTH * k` survivors."""
_MARGIN = 4
"""Candidates come in no random order, so a run is planned to fill only one part in this many of the list."""
_FETCHED_PER_QUERY = 2
"""So many survivors come to the host along with their count. That is usually all, which saves a wait."""

Found = tuple[NDArray[np.int32], NDArray[np.int64]]
"""Queries and their keys. The queries of side b are numbered on from those of side a."""


class Selection:
    def __init__(
        self, gpu: Gpu, budget: Budget, transfers: Transfers, steps: list[Pass], threads: Threads
    ) -> None:
        self._room, self._transfers = budget.survivors, transfers
        self._screenings = [Screening(gpu, budget, step, threads) for step in steps]

    def survivors(
        self, a: Block, b: Block, forward: Cutoffs, backward: Cutoffs | None
    ) -> Iterator[Survivors]:
        whole = Attempt(a, b, [0, len(b)], forward, backward)
        directions = [(a, b, forward)] + ([] if backward is None else [(b, a, backward)])
        # A query with no cut-off yet would let every candidate through.
        has_cutoffs = all(np.isfinite(cutoffs.distances).all() for _, _, cutoffs in directions)
        if (
            has_cutoffs
            and whole.queries * (forward.most or 0) <= self._room
            and (found := self._try(whole)[0])
        ):
            of_b = found[0] >= len(a)
            yield Survivors(False, found[0][~of_b], found[1][~of_b])
            if backward is not None:
                yield Survivors(True, found[0][of_b] - len(a), found[1][of_b])
            return

        # Each direction on its own, and no more queries at once than the list can hold the nearest of.
        origins, attempts, step = [], [], max(1, self._room // (forward.most or 1))
        for number, (queries, candidates, cutoffs) in enumerate(directions):
            for start in range(0, len(queries), step):
                rows = slice(start, min(start + step, len(queries)))
                own = cutoffs._replace(keys=cutoffs.keys[rows])
                origins.append((number > 0, start))
                attempts.append(Attempt(queries.take(rows), candidates, [], own, None))
        for first in range(0, len(attempts), 2):
            two = attempts[first : first + 2]
            hoped = self._try(*map(self._growing, two)) if forward.most else [None] * len(two)
            for (is_backward, start), attempt, found in zip(origins[first:], two, hoped, strict=False):
                for places, keys in [found] if found else self._safely(attempt):
                    yield Survivors(is_backward, places + start, keys)

    def _growing(self, attempt: Attempt) -> Attempt:
        """Runs for a search for the nearest. Each lowers the cut-offs for the next, so that may be longer."""
        most, count, safe = attempt.forward.most or 1, len(attempt.b), self._safe_run(attempt)
        growth, cuts = min(_GROWTH, safe / (_MARGIN * most)), [0, min(safe, _GROWTH * most, count)]
        while cuts[-1] < count:
            cuts.append(min(cuts[-1] + max(int(growth * cuts[-1]), min(safe, _GROWTH * cuts[-1])), count))
        return attempt._replace(cuts=cuts)

    def _safe_run(self, attempt: Attempt) -> int:
        return max(1, self._room // len(attempt.a))

    def _safely(self, attempt: Attempt) -> Iterator[Found]:
        """The nearest stay on the device from run to run. Without a limit, each run's list must come back."""
        cuts = [*range(0, len(attempt.b), self._safe_run(attempt)), len(attempt.b)]
        for runs in [cuts] if attempt.forward.most else map(list, pairwise(cuts)):
            (found,) = self._try(attempt._replace(cuts=runs))
            assert found is not None, "a run that is too short to fill the list of survivors overflowed it"
            yield found

    def _try(self, *attempts: Attempt) -> list[Found | None]:
        """The survivors of each attempt, or None if its list overflowed. The host waits twice at most."""
        with self._transfers.queueing():
            lists, counts = zip(
                *(screening.queue(attempt) for attempt in attempts for screening in self._screenings),
                strict=True,
            )
        early = _FETCHED_PER_QUERY * max(attempt.queries for attempt in attempts)
        fetched = self._transfers.fetch(*counts, *(listed[:early] for listed in lists))
        failed = [overflowed(counted[:-1], self._room) for counted in fetched[: len(counts)]]
        lengths = [0 if bad else int(counted[-1]) for bad, counted in zip(failed, fetched, strict=False)]
        arrived = fetched[len(counts) :]
        if max(lengths) > early:
            arrived = self._transfers.fetch(*(listed[:n] for listed, n in zip(lists, lengths, strict=True)))
        # A `Survivor` of screen.cuh is a 64-bit key, and then a 32-bit query.
        found = [
            (listed[:n].view(np.int32)[:, 2].copy(), listed[:n, 0].copy())
            for listed, n in zip(arrived, lengths, strict=True)
        ]
        passes = len(self._screenings)
        return [
            None if any(failed[k : k + passes]) else _least_of_each_pair(found[k : k + passes])
            for k in range(0, len(found), passes)
        ]


def overflowed(counts: NDArray, room: int) -> bool:
    return int(counts.max()) > room


def _least_of_each_pair(by_pass: list[Found]) -> Found:
    """A pair's distance is its least over the passes, and it may have survived more than one."""
    if len(by_pass) == 1:
        return by_pass[0]
    queries, keys = map(np.concatenate, zip(*by_pass, strict=True))
    order = np.argsort(keys)
    pairs = queries[order].astype(np.int64) << 32 | keys[order] & NO_CANDIDATE
    firsts = order[np.unique(pairs, return_index=True)[1]]
    return queries[firsts], keys[firsts]
