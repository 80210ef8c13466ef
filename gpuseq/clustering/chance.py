"""Clusters beside those of shuffled data: whether they beat chance, and how many to take.

Any data can be cut into clusters that explain something, through common items and lengths alone. So the same
method is run on the same sets, dealt out again at random, and the data is judged by how far it leads.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from gpuseq.backends.choice import thread_count
from gpuseq.clustering.discrepancy import explained
from gpuseq.clustering.distances import Distances, Samples
from gpuseq.sequences import Sequences, ragged, replaced

LEAST_RATIO = 1.2
"""How many times chance the clusters must explain, each figure taken over what it leaves unexplained."""
SIGNIFICANCE = 0.002
"""Strict, because the number of clusters is the best of many, and an unclear lead is looked at again."""
ELBOW, ELBOW_OVER_CHANCE = 1.7, 2
"""An elbow's cluster adds this many times as much as any later one, and as it does on shuffled data."""
_FEWEST_SHUFFLES, _USUAL_SHUFFLES, _MOST_SHUFFLES = 3, 10, 16
_SHUFFLED_SETS = 60_000
"""Small collections vary most from shuffle to shuffle and cost least, so they get more, up to these sets."""
_WORTH_THREADS = 400

Partitioner: TypeAlias = Callable[[Distances, Sequence[int], int], Iterable[NDArray]]
"""A method as trials run it: it takes sequences with their matrix, counts and a seed, and gives labels."""
Item = TypeVar("Item")
Result = TypeVar("Result")


class Trial(NamedTuple):
    """What a number of clusters explains of the data, and of each shuffled copy."""

    clusters: int
    explained: float
    shuffled: tuple[float, ...]

    @property
    def chance(self) -> float:
        return float(np.mean(self.shuffled))

    @property
    def ratio(self) -> float:
        return self.explained / self.chance if self.chance > 0 else math.inf if self.explained > 0 else 1.0

    @property
    def is_large(self) -> bool:
        """As a ratio of odds, so that it can still be large where chance itself explains nearly all."""
        return self.explained * (1 - self.chance) > LEAST_RATIO * max(self.chance, 0) * (1 - self.explained)

    @property
    def is_significant(self) -> bool:
        """Whether it lies above the interval in which one more shuffled copy would fall."""
        count = len(self.shuffled)
        error = np.std(self.shuffled, ddof=1) * math.sqrt(1 + 1 / count)
        return bool(self.explained - self.chance > stdtrit(count - 1, 1 - SIGNIFICANCE) * error + 1e-9)

    @property
    def beats_chance(self) -> bool:
        return self.is_large and self.is_significant

    def scaled(self, explained: float) -> "Trial":
        """The same ratio, for the final labels of the whole collection, which explain `explained`."""
        scale = explained / self.explained if self.explained > 0 and explained > 0 else 1
        return Trial(self.clusters, explained, tuple(min(share * scale, 1) for share in self.shuffled))


def run_trials(
    partitioner: Partitioner, samples: Samples, counts: Sequence[int]
) -> tuple[list[Trial], Trial]:
    """A trial for each of the rising `counts`, and the one to take."""
    real, rng = samples.tried, samples.rng("shuffles")
    # One more cluster than was asked for shows whether the last count is an elbow.
    seen = [*counts, counts[-1] + 1] if len(counts) > 1 and counts[-1] < len(real) else counts

    def shares(sequences: Distances) -> list[float]:
        found = partitioner(sequences, seen if sequences is real else counts, samples.seed)
        return [explained(sequences, labels) for labels in found]

    def with_shuffles(count: int, *given: Distances) -> list[list[float]]:
        collections = [
            *given,
            *(Distances(dealt(real.X, rng), real.bulk, real.weights) for _ in range(count)),
        ]
        # The matrices come first, one after another, as the engine has its own threads.
        for collection in collections:
            collection.matrix  # noqa: B018
        return each(shares, collections, real)

    usual = min(max(_SHUFFLED_SETS // (len(real.X.set_sizes) + 1), _FEWEST_SHUFFLES), _USUAL_SHUFFLES)
    own, *others = with_shuffles(usual, real)
    while True:
        trials = list(map(Trial, counts, own, zip(*others, strict=True)))
        chosen = choose_trial(trials, np.diff([0, *own]) / np.maximum(np.diff([1, *seen]), 1))
        if chosen.is_significant or not chosen.is_large or len(others) >= _MOST_SHUFFLES:
            return trials, chosen
        others += with_shuffles(2)


def choose_trial(trials: list[Trial], gains: NDArray) -> Trial:
    """The last elbow, or else the best ratio, or the fewest clusters if no lead over chance is large.

    `gains` is what each added cluster explains. The ratio alone would miss the smaller of unequal groups.
    """
    counts, chances = zip(*((trial.clusters, trial.chance) for trial in trials), strict=True)
    chance_gains = np.diff([0, *chances]) / np.maximum(np.diff([1, *counts]), 1)
    for row in reversed(range(min(len(trials), len(gains) - 1))):
        bar = max(ELBOW * gains[row + 1 :].max(), ELBOW_OVER_CHANCE * chance_gains[row], 0)
        if gains[row] > bar and trials[row].is_large:
            return trials[row]
    return max((trial for trial in trials if trial.is_large), key=lambda t: t.ratio, default=trials[0])


def dealt(X: Sequences, rng: np.random.RandomState) -> Sequences:
    """All the sets dealt out again at random. Each sequence keeps its length and its times."""
    set_offsets, codes = ragged.take(X.set_offsets, rng.permutation(len(X.set_offsets) - 1), X.codes)
    return replaced(X, set_offsets=set_offsets, codes=codes)


def each(work: Callable[[Item], Result], items: list[Item], like: Distances) -> list[Result]:
    """`work` on each item, on threads if work on the sequences of `like` would repay them."""
    threads = thread_count(like.bulk.get("workers"))
    if threads == 1 or len(like) < _WORTH_THREADS:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
