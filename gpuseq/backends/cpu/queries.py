"""A search organised by query: bound one query against the whole corpus, and score only what survives.

The best-bounded candidates are scored first, in rounds, so that the cut-off is close to its final value
before the many doubtful ones are tested against it.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends import cutoffs
from gpuseq.backends.cpu import histograms, one_to_many, pairs
from gpuseq.backends.cpu.batches import LaneRule
from gpuseq.backends.cpu.counts import Sets
from gpuseq.backends.cpu.histograms import SPAN, Histogram, Inverted, count_histogram
from gpuseq.backends.cpu.output import distance_from_gain
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cutoffs import NO_CANDIDATE, Survivors
from gpuseq.backends.threads import Threads
from gpuseq.measure import bounds
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.scoring import Pass, Terms
from gpuseq.simd.atomics import is_raised
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import prefetch
from gpuseq.simd.vectors import count_bits, load, lowest_bit, maximum, set_bits, splat, store

_PENDING = 512
"""Survivors are scored this many at a time: enough to fetch ahead, and few enough for a fresh cut-off."""
_LISTED_AT_ONCE = 4
_SAMPLES = 32
"""Of each length's bounds, so many maxima are taken to find the best few."""
_FIRST_ROUND, _BISECTIONS = 32, 10
_STRIDE, _CAUTIOUS_STRIDE = 0.5, 0.2
"""A round goes this part of the way to the cut-off; less, while there is no cut-off yet."""
_MIDDLE_ROUNDS, _MOST_ROUNDS = 1, 12
_EVERYONE = np.empty(0, np.bool_)

push, largest_gain, spare_sets = map(inlined, (cutoffs.push, bounds.largest_gain, bounds.spare_sets))


class Question(NamedTuple):
    """What is wanted of each query. `most` is 0 for all under the cut-off, and `allowed` empty for any."""

    cutoff: int
    most: int
    allowed: NDArray[np.bool_]
    by_size: bool
    terms: Terms


class Workspace(NamedTuple):
    u: NDArray[np.uint16]  # each candidate's bound
    histogram: Histogram
    maxima: NDArray[np.uint16]  # for each length, _SAMPLES maxima of its bounds
    untested: NDArray[np.int64]  # for each length: only bounds under this have yet to be tested
    least: NDArray[np.int64]  # for each length: the least bound that passes a round's level, and the cut-off
    seeds: NDArray[np.float32]  # the least distance that each of the maxima allows
    heap: NDArray[np.int64]  # the query's best keys; its first is the cut-off
    listed: NDArray[np.uint32]  # candidates whose bounds pass
    pending: NDArray[np.int64]  # the indices, lengths and spare sets of survivors that wait to be scored
    gains: NDArray[np.int64]
    found: NDArray[np.int64]  # the queries and the keys of the results
    counts: NDArray[np.int64]  # the results so far, and the pairs scored


class QuerySearch:
    """Searches `corpus` for sequences of `queries`. Make one on each thread that will use it."""

    def __init__(
        self, queries: Block, corpus: Block, step: Pass, bound: bounds.Bound, threads: Threads
    ) -> None:
        self._queries, self._terms, self._by_size, self._threads = (
            queries,
            step.terms,
            bound.a_by_size,
            threads,
        )
        self._index = histograms.inverted(corpus, bound.b_by_size)
        self.in_lanes = one_to_many.suits(queries, corpus, step.rule)
        self._scoring: Any
        if self.in_lanes:
            self._scoring = one_to_many.arguments(queries, corpus, step.rule, threads.stop)
            self._kernel = _kernel(bound.combine, one_to_many.scorer, LaneRule.of(queries, corpus, step.rule))
        else:
            variant, self._scoring = pairs.arguments(queries, corpus, step.rule, threads.stop)
            self._kernel = _kernel(bound.combine, pairs.scorer, variant)
        self.pairs_scored, self.distinct_lengths = 0, len(self._index.lengths)

    def survivors(
        self, rows: slice, cutoff: int, most: int | None, allowed: NDArray | None
    ) -> Iterator[Survivors]:
        """For each query, its `most` smallest keys under `cutoff`, among the `allowed` candidates."""
        question = Question(
            cutoff, most or 0, _EVERYONE if allowed is None else allowed, self._by_size, self._terms
        )
        lengths, room = len(self._index.lengths), 2 * (most or len(self._index.order))
        work = Workspace(
            histograms.room_for_bounds(self._index),
            histograms.room_for(self._queries),
            scratch("maxima", lengths * _SAMPLES, np.uint16),
            scratch("untested", lengths, np.int64),
            scratch("least", 2 * lengths, np.int64).reshape(2, -1),
            scratch("seeds", lengths * _SAMPLES, np.float32),
            np.empty(most or 1, np.int64),
            scratch("listed", _PENDING + 2 * SPAN, np.uint32),
            scratch("pending", 3 * _PENDING, np.int64).reshape(3, -1),
            scratch("pending gains", _PENDING, np.int64),
            np.empty((2, max(room, (most or 0) * (rows.stop - rows.start))), np.int64),
            np.zeros(2, np.int64),
        )
        start, sets, stop = rows.start, sets_of(self._queries), self._threads.stop
        while start < rows.stop:
            work.counts[:] = 0
            start = self._kernel(
                sets, self._queries.sizes, start, rows.stop, self._index, question, self._scoring, work, stop
            )
            self._threads.raise_if_cancelled()
            self.pairs_scored += int(work.counts[1])
            queries, keys = work.found[:, : work.counts[0]].copy()
            yield Survivors(False, queries, keys)


@inlined
def _key(gain: int, n: int, m: int, terms: Terms) -> Any:
    """The key of this distance for the candidate 0."""
    return np.int64(np.float32(distance_from_gain(gain, n, m, 0, 0, terms)).view(np.int32)) << 32


@inlined
def _distance(key: int) -> Any:
    return np.int32(key >> 32).view(np.float32)


@inlined
def _least_key(u: int, n: int, m: int, index: Inverted, terms: Terms) -> int:
    return _key(largest_gain(u, UNIT / index.steps, min(n, m), terms), n, m, terms)


@inlined
def _take_maxima(index: Inverted, work: Workspace) -> None:
    for k in range(len(index.lengths)):
        start, end = index.length_starts[k], index.length_starts[k + 1]
        best, whole = splat(0, np.uint16, _SAMPLES), end - (end - start) % _SAMPLES
        for at in range(start, whole, _SAMPLES):
            best = maximum(best, load(work.u, at, _SAMPLES))
        store(work.maxima, k * _SAMPLES, best)
        for at in range(whole, end):
            place = np.uint64(k * _SAMPLES + at - whole)
            work.maxima[place] = max(work.maxima[place], work.u[np.uint64(at)])


@inlined
def _maxima_of(k: int, index: Inverted) -> slice:
    return slice(
        k * _SAMPLES, k * _SAMPLES + min(_SAMPLES, index.length_starts[k + 1] - index.length_starts[k])
    )


@inlined
def _first_level(n: int, lacking: int, index: Inverted, question: Question, work: Workspace) -> Any:
    """A key that a few more than the wanted number of candidates have bounds within."""
    low, high, count = np.float32(np.inf), np.float32(0), 0
    for k, m in enumerate(index.lengths):
        maxima = work.maxima[_maxima_of(k, index)]
        for place, u in enumerate(maxima):
            work.seeds[np.uint64(count + place)] = _distance(
                _least_key(u + lacking, n, m, index, question.terms)
            )
        count += len(maxima)
    for seed in work.seeds[:count]:
        low, high = min(low, seed), max(high, seed)
    for _ in range(_BISECTIONS):
        middle, within = np.float32((low + high) / 2), 0
        for seed in work.seeds[:count]:
            within += seed <= middle
        low, high = (low, middle) if within >= max(_FIRST_ROUND, question.most) else (middle, high)
    return np.int64(np.float32(high).view(np.int32)) << 32 | NO_CANDIDATE


@inlined
def _least_passing(
    limit: int, n: int, lacking: int, index: Inverted, terms: Terms, untested: Any, least: Any
) -> None:
    """For each length, the least untested bound whose key is under `limit`.

    All lengths are bisected in step, so that the processor need not wait for each division.
    """
    step = 1
    for k, m in enumerate(index.lengths):
        is_open = untested[k] > 0 and _least_key(untested[k] - 1 + lacking, n, m, index, terms) < limit
        least[k] = 0 if is_open else untested[k]
        while is_open and 2 * step <= untested[k]:
            step *= 2
    while step:
        for k, m in enumerate(index.lengths):
            if least[k] < untested[k]:
                fails = _least_key(least[k] + step - 1 + lacking, n, m, index, terms) >= limit
                least[k] = min(least[k] + step * fails, untested[k])
        step //= 2


@inlined
def _list_between(least: int, beyond: int, start: int, end: int, work: Workspace) -> tuple[int, int]:
    """List some candidates whose bounds are in that range. Returns where to go on from, and their number."""
    count = 0
    while start < end and count < _PENDING:
        close = set_bits(load(work.u, start, SPAN) - least < beyond - least)
        close &= -1 if end - start >= SPAN else (1 << end - start) - 1
        place, count = np.uint64(count), count + count_bits(close)
        # Always writing a few, found or not, spares the processor a branch that it could not predict.
        while True:
            for _ in range(_LISTED_AT_ONCE):
                work.listed[place], close = start + lowest_bit(close), close & (close - 1)
                place += np.uint64(1)
            if not close:
                break
        start += SPAN
    return start, count


@cache
def _kernel(combine: str, make_scorer: Any, kind: Any) -> Any:
    bound, score, variant = histograms.bounding(combine), make_scorer(kind), (combine, kind)

    @inlined(variant=variant)
    def settle(query: int, n: int, count: int, question: Question, scoring: Any, work: Workspace) -> None:
        """Score the pending survivors, and keep those that are really under the cut-off."""
        score(scoring, query, work.pending[0, :count], work.pending[2, :count], work.gains)
        work.counts[1] += count
        for k in range(count):
            key = _key(work.gains[k], n, work.pending[1, k], question.terms) | work.pending[0, k]
            if question.most:
                push(work.heap, key)
            elif key < work.heap[0]:
                work.found[0, work.counts[0]], work.found[1, work.counts[0]] = query, key
                work.counts[0] += 1

    @inlined(variant=variant)
    def run_round(
        query: int,
        n: int,
        lacking: int,
        level: int,
        index: Inverted,
        question: Question,
        scoring: Any,
        work: Workspace,
    ) -> None:
        """Score the untested candidates whose bounds are under both the level and the cut-off."""
        waiting, terms = 0, question.terms
        _least_passing(work.heap[0], n, lacking, index, terms, work.untested, work.least[1])
        in_round = work.least[0] if level < work.heap[0] else work.least[1]
        if level < work.heap[0]:
            _least_passing(level, n, lacking, index, terms, work.untested, in_round)
        for k, m in enumerate(index.lengths):
            # Bounds under `least` fail, and those from `sure` on pass. Indices rise, so no tie passes later.
            least, beyond, end = in_round[k], work.untested[k], index.length_starts[k + 1]
            work.untested[k], sure, failing = least, beyond, work.least[1, k] - 1
            start = np.int64(index.length_starts[k])
            while start < end and least < beyond:
                start, count = _list_between(least, beyond, start, end, work)
                for at in work.listed[:count]:
                    prefetch(index.order, np.int64(at))
                for at in work.listed[:count]:
                    u, candidate = np.int64(work.u[at]), np.int64(index.order[at])
                    if u < sure:
                        key = _least_key(u + lacking, n, m, index, terms)
                        if key | candidate >= work.heap[0]:
                            least, work.untested[k] = max(least, u + 1), 0
                            continue
                        lowest = _least_key(least + lacking, n, m, index, terms)
                        sure = u if key | NO_CANDIDATE < work.heap[0] else sure
                        sure = least if lowest | NO_CANDIDATE < work.heap[0] else sure
                    if len(question.allowed) and not question.allowed[np.uint64(candidate)]:
                        continue
                    place = np.uint64(waiting)
                    work.pending[0, place], work.pending[1, place] = candidate, m
                    work.pending[2, place] = (
                        spare_sets(u - failing, UNIT / index.steps, n, terms) if failing >= 0 else n
                    )
                    waiting += 1
                    if waiting == _PENDING:
                        settle(query, n, waiting, question, scoring, work)
                        waiting, sure = 0, beyond
        settle(query, n, waiting, question, scoring, work)

    @compiled(variant=variant, _nrt=False)
    def search(
        sets: Sets, sizes: Any, first: int, end: int, index: Inverted, question: Question, scoring: Any,
        work: Workspace, stop: Any,
    ) -> int:  # fmt: skip
        """Answer queries from `first` on, while the results are sure to fit. Returns the first one left."""
        for query in range(first, end):
            if is_raised(stop) or work.counts[0] + (question.most or len(index.order)) > work.found.shape[1]:
                return query
            n = sets.sequence_offsets[query + 1] - sets.sequence_offsets[query]
            items = count_histogram(sets, sizes, query, question.by_size, index.steps, work.histogram)
            lacking = bound(index, items, n, work.histogram, work.u)
            _take_maxima(index, work)
            farthest = 0
            for k, m in enumerate(index.lengths):
                work.untested[k] = 0
                for u in work.maxima[_maxima_of(k, index)]:
                    work.untested[k] = max(work.untested[k], u + 1)
                farthest = max(farthest, _key(0, n, m, question.terms))
            for k in range(len(work.heap)):
                work.heap[k] = question.cutoff

            level = _first_level(n, lacking, index, question, work) if question.most else question.cutoff
            middle_rounds = 0
            for number in range(_MOST_ROUNDS):
                is_last = not question.most or middle_rounds > _MIDDLE_ROUNDS or number == _MOST_ROUNDS - 1
                level = question.cutoff if is_last else level
                run_round(query, n, lacking, level, index, question, scoring, work)
                if level >= work.heap[0]:
                    break
                has_cutoff = work.heap[0] < question.cutoff
                middle_rounds += has_cutoff
                reached, goal = _distance(level), _distance(min(work.heap[0], farthest))
                further = reached + (goal - reached) * (_STRIDE if has_cutoff else _CAUTIOUS_STRIDE)
                level = np.int64(np.float32(further).view(np.int32)) << 32 | NO_CANDIDATE
            for key in work.heap[: question.most]:
                if key < question.cutoff:
                    work.found[0, work.counts[0]], work.found[1, work.counts[0]] = query, key
                    work.counts[0] += 1
        return end

    return search
