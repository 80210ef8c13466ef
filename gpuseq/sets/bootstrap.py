"""Raw lift with an interval, from resampling the universe."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.choice import choose_backends
from gpuseq.backends.protocol import Backend
from gpuseq.backends.threads import Threads
from gpuseq.engine.executors.threads import run_on_threads
from gpuseq.measure.costs import raw_lift
from gpuseq.sets.counting import for_each_run
from gpuseq.sets.inputs import SetsLike, plain_sets
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress

MAX_RESAMPLES = 1_000_000
_RESAMPLES_AT_ONCE = 1 << 16
_WORK_PER_RESAMPLE = 100
_BYTES_PER_PAIR = 96


class LiftInterval(NamedTuple):
    """Matrices of raw lift: the mean over the resamples, and the ends of their central interval."""

    estimate: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def bootstrap_lift(
    A: SetsLike,
    B: SetsLike | None = None,
    *,
    universe: int | None = None,
    resamples: int = 1000,
    level: float = 0.95,
    seed: int | np.random.Generator | None = None,
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
) -> LiftInterval:
    """The raw lift of each set of `A` with each of `B`, and how far chance could have moved it.

    Each resample draws `U` items from the universe, with replacement. One with no overlap counts as
    `min(1, U / (p * q))`: 1 where no overlap was to be expected, and near 0 where a large one was.

    Args:
        A, B, universe, backend, workers, progress: As in `set_similarity`.
        resamples: How many to draw for each pair.
        level: The share of the resamples that the interval holds.
        seed: With a seed, a pair's result does not depend on the other sets, their order, or the threads.
    """
    resamples = whole_number("resamples", resamples, 1, MAX_RESAMPLES)
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")
    key = int(np.random.default_rng(seed).integers(2**63))
    sets = plain_sets(A, B, universe)
    universe = sets.required_universe("bootstrap_lift")
    require_memory((*sets.shape, _BYTES_PER_PAIR), np.uint8, f"a bootstrap of shape {sets.shape}", "split A")

    common = np.empty(sets.shape, np.int64)
    for_each_run(sets.a, sets.b, common.__setitem__, backend, workers, False)
    cases, case_of_pair = _distinct_cases(common, *sets.sizes)
    summaries = np.empty((3, len(cases)))

    def summarise(_: Backend, part: slice, threads: Threads) -> float:
        lifts = np.sort(_resampled_lifts(cases[part], universe, resamples, key))
        ends = np.rint(np.array([1 - level, 1 + level]) / 2 * (resamples - 1)).astype(int)
        summaries[0, part], summaries[1:, part] = lifts.mean(axis=1), lifts[:, ends].T
        return lifts.size * _WORK_PER_RESAMPLE

    step = max(1, _RESAMPLES_AT_ONCE // resamples)
    parts = (slice(start, start + step) for start in range(0, len(cases), step))
    total = len(cases) * resamples * _WORK_PER_RESAMPLE
    run_on_threads(summarise, parts, choose_backends("numpy", workers, total), total, progress)
    return LiftInterval(*(summary[case_of_pair] for summary in summaries))


def _distinct_cases(common: NDArray, p: NDArray, q: NDArray) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """The distinct rows (common, smaller size, larger size), which decide a lift, and each pair's row."""
    sizes = np.union1d(p, q)
    i, j = np.searchsorted(sizes, p)[:, None], np.searchsorted(sizes, q)
    shape = (common.max(initial=0) + 1, len(sizes) + 1, len(sizes) + 1)
    keys = np.ravel_multi_index((common, np.minimum(i, j), np.maximum(i, j)), shape)
    distinct, places = np.unique(keys, return_inverse=True)
    c, smaller, larger = np.unravel_index(distinct, shape)
    return np.column_stack([c, sizes[smaller], sizes[larger]]), places.reshape(common.shape)


def _resampled_lifts(cases: NDArray, universe: int, resamples: int, key: int) -> NDArray[np.float64]:
    """A resample matters only by how many of its draws fall in both sets, in either alone, and in neither."""
    draws = np.empty((len(cases), resamples, 4))
    for row, (c, p, q) in zip(draws, cases.tolist(), strict=True):
        shares = np.array([c, p - c, q - c, universe - (p + q - c)]) / universe
        row[:] = np.random.default_rng([key, c, p, q]).multinomial(universe, shares, resamples)
    c = draws[..., 0]
    p, q = np.maximum(c + draws[..., 1], 1), np.maximum(c + draws[..., 2], 1)
    had_one_been_shared = raw_lift(np.maximum(c, 1), p, q, universe)
    return np.where(c > 0, had_one_been_shared, np.minimum(had_one_been_shared, 1))
