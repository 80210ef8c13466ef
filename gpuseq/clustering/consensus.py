"""The typical pathway of some sequences: align them to a centre, keep what most of them hold, and repeat."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuseq.alignment.pairing import pair_sets
from gpuseq.alignment.pathway import Consensus
from gpuseq.alignment.votes import Centre, Voters, Votes
from gpuseq.engine.job import Job
from gpuseq.measure import Measure, MeasureLike, as_measure
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.labels import case_weights
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.times import require_all_timed, with_times
from gpuseq.support.progress import Progress, reporting
from gpuseq.support.thresholds import thresholds

_GROWING_ROUNDS, _SETTLING_ROUNDS = 10, 3
_FEWEST_VOTERS, _MOST_CANDIDATES = 30, 100
_SETTLING_SAMPLE = 8
"""A centre that has stopped growing settles on a sample that is this many times as large."""
_TRIAL_SUPPORT = 0.4
"""A new step is tried on this share of the support, as it may win sets that now back its neighbours."""


def consensus(
    X: SequencesLike,
    support: float = 0.5,
    *,
    weights: ArrayLike | None = None,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> Consensus:
    """The steps and items that at least `support` of the sequences hold, once they are aligned.

    Args:
        X: The sequences, such as the members of one cluster.
        support: A share above 0 and up to 1. A lower one keeps more.
        weights: A weight for each sequence, 0 or more.
        measure: How sets are matched. Under a hierarchy, an ancestor stands in for items that have the
            support only together.
        backend, workers, progress, client: As in `cdist`. The alignments run on this machine's cores.

    >>> found = consensus(["abc", "abxc", "ac", "yabc"])
    >>> found.outline(), found.shares[1]
    ('{a} > {b} > {c}', {'b': 0.75})
    """
    if not isinstance(support, Real) or not 0 < float(support) <= 1:
        raise ValueError(f"support must be a share above 0 and up to 1, such as 0.5; got {support!r}")
    measure, X = as_measure(measure), pack(X)
    if not len(X):
        raise ValueError("there are no sequences to find a consensus of")
    everyone = _voters(X, weights, measure)
    # The voters' sets hold their ancestors already, and so will the centre's.
    plain = dataclasses.replace(measure, hierarchy=None)
    with reporting(progress, _GROWING_ROUNDS + _SETTLING_ROUNDS + 1, "consensus") as report:
        poll = _Poll(plain, backend, workers, report)
        candidates = _sample(everyone, min(_MOST_CANDIDATES, math.isqrt(_affordable(everyone))))
        centre = _medoid(candidates, measure=plain, backend=backend, workers=workers, client=client)
        size = max(_FEWEST_VOTERS, _affordable(everyone))
        sample = _sample(everyone, size)
        votes = poll.grow(sample, centre, _allowing_for_chance(support, sample, everyone))
        sample = _sample(everyone, _SETTLING_SAMPLE * size)
        votes = poll.settle(sample, votes.kept, _allowing_for_chance(support, sample, everyone))
        if sample is not everyone:
            votes = poll.count(everyone, votes.kept, support)
    return _described(votes, measure.hierarchy, X.has_times and measure.kind != "bag")


def _voters(X: Sequences, weights: ArrayLike | None, measure: Measure) -> Voters:
    if measure.is_timed:
        require_all_timed(X, "a measure with time_cost or window")
    given = case_weights(weights, np.zeros(len(X), np.intp), ["X"])
    X = measure.compared(X if given.all() else X[given > 0])
    X = X.bags() if measure.kind == "bag" else X
    # Where positions count as times, a step of the centre must have its voters' position, not its own.
    times = X.times if X.has_times else ragged.positions(X.sequence_offsets).astype(np.float64)
    assert times is not None
    if measure.is_timed and not X.has_times:
        X = with_times(X, times, np.zeros(len(X)))
    return Voters(X, given[given > 0] / given.sum(), times)


def _affordable(voters: Voters) -> int:
    """How many typical alignments one round may take."""
    length = voters.shares @ voters.X.lengths
    items = voters.shares @ np.diff(voters.X.set_offsets[voters.X.sequence_offsets])
    return int(thresholds().consensus_cells / ((length + 1) ** 2 + 30 * items + 1000)) + 1


def _sample(voters: Voters, count: int) -> Voters:
    """At most `count` of them, which stand for the others' weight too."""
    if len(voters.X) <= count:
        return voters
    order = np.random.default_rng(0).permutation(len(voters.X))
    drawn = np.searchsorted(np.cumsum(voters.shares[order]), (np.arange(count) + 0.5) / count)
    rows, counts = np.unique(order[drawn], return_counts=True)
    return Voters(
        voters.X[rows], counts / count, voters.times[ragged.select(voters.X.sequence_offsets, rows)[1]]
    )


def _allowing_for_chance(support: float, sample: Voters, everyone: Voters) -> float:
    """What a sample misses by chance is lost for good, so it is asked for two standard errors less."""
    error = 0 if sample is everyone else math.sqrt(support * (1 - support) / len(sample.X))
    return max(support - 2 * error, support / 2)


def _medoid(voters: Voters, **bulk: Any) -> Centre:
    row = (cdist(voters.X, dtype=np.float64, **bulk) @ voters.shares).round(9).argmin()
    sets = slice(*voters.X.sequence_offsets[row : row + 2])
    return Centre(voters.items(sets), voters.times[sets])


@dataclasses.dataclass
class _Poll:
    measure: Measure
    backend: str
    workers: int | None
    report: Callable[[float], None]
    rounds: int = 0

    def count(self, voters: Voters, centre: Centre, support: float) -> Votes:
        self.rounds += 1
        self.report(self.rounds)
        if self.measure.kind == "bag":
            return Votes(voters, np.zeros(len(voters.X), np.int32), 1, support)
        job = Job(_as_sequences(centre, voters.X), voters.X, self.measure, y_is_corpus=True)
        partners = pair_sets(job, self.backend, self.workers, by_items=True).partners
        return Votes(voters, partners, len(centre.times), support)

    def grow(self, voters: Voters, centre: Centre, support: float) -> Votes:
        """Drop steps and try new ones, until a centre comes up again. The best of the rounds is returned."""
        seen: set[tuple] = set()
        best = None
        while centre.key not in seen and len(seen) < _GROWING_ROUNDS:
            seen.add(centre.key)
            votes = self.count(voters, centre, support)
            best = votes if best is None or votes.score > best.score + 1e-9 else best
            centre = votes.grown(_TRIAL_SUPPORT * support)
        assert best is not None
        return best

    def settle(self, voters: Voters, centre: Centre, support: float) -> Votes:
        """Count again, with no new steps, until the count keeps just the centre that it was aligned to."""
        for _ in range(_SETTLING_ROUNDS):
            votes = self.count(voters, centre, support)
            if votes.kept.key == centre.key:
                break
            centre = votes.kept
        return votes


def _as_sequences(centre: Centre, like: Sequences) -> Sequences:
    items = centre.items[:, :-1]
    one = Sequences.from_codes([len(centre.times)], np.diff(items.indptr), items.indices, like.items)
    return with_times(one, centre.times, np.zeros(1), like.dated) if like.has_times else one


def _described(votes: Votes, hierarchy: Hierarchy | None, timed: bool) -> Consensus:
    names, counted, kept = votes.voters.X.items, votes.shares[votes.steps][:, :-1], votes.kept.items[:, :-1]
    sets, shares = [], []
    for held, among in zip(pairwise(kept.indptr), pairwise(counted.indptr), strict=True):
        sets.append(_narrowest({names[code] for code in kept.indices[slice(*held)].tolist()}, hierarchy))
        # Rounding hides the error of a long sum, so that all of the voters make 1.0.
        values, codes = counted.data[slice(*among)].round(10), counted.indices[slice(*among)]
        order = np.argsort(-values, kind="stable")
        shares.append(
            dict(zip(map(names.__getitem__, codes[order].tolist()), values[order].tolist(), strict=True))
        )
    return Consensus(sets, shares, votes.kept.times.tolist() if timed else None, votes.support)


def _narrowest(nodes: set[Hashable], hierarchy: Hierarchy | None) -> frozenset:
    """Without the ancestors that the others imply."""
    return frozenset(nodes.difference(*map(hierarchy.ancestors, nodes)) if hierarchy else nodes)
