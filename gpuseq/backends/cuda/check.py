"""The trial that a GPU must pass before it is trusted: the same bits as NumPy, on a small seeded job."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import Cutoffs, key_beyond
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import Backend, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.measure import Measure
from gpuseq.measure.blocks import encode
from gpuseq.measure.scoring import plan_passes
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import pack

# Enough short sequences for several warps; and some that span lanes, and then strips.
_SHORT, _LONG = range(15), (500, 70, 600)
# A measure and a largest set: for time, and for each of the kernel's three sources of gains.
_CASES = (
    (Measure(time_cost=0.013, window=40), 5),
    (Measure(), 5),
    (Measure(), 40),
    (Measure(cost="overlap"), 20),
)


def agrees_with_numpy(backend: Backend) -> bool:
    return all(map(np.array_equal, _results(backend), _expected()))


@cache
def _expected() -> list[NDArray]:
    return _results(NumpyBackend())


def _results(backend: Backend) -> list[NDArray]:
    results: list[NDArray] = []
    with backend.active():
        for measure, largest in _CASES:
            x, y = encode(_generated(_SHORT, largest), _generated(_LONG, largest), measure)
            (step,) = plan_passes(measure, x, y)
            triangle, rectangle = [TilePass(x, x, step, True)], [TilePass(x, y, step)]
            for passes in triangle, rectangle:
                distances = backend.distances(passes, np.float32, Threads())
                results += map(np.array, backend.to_host(distances, distances.T))
        # The selection and the sums do not depend on the source, so the last one serves.
        results += [_selected(backend, triangle, *search) for search in ((np.inf, 2), (9.0, 2), (6.0, None))]
        groups = np.arange(len(x), dtype=np.int32) // 4
        grouping = Grouping(np.full(len(x), 2.0**40), np.full(len(x), 1 / 3), groups)
        results += backend.group_sums(triangle, [grouping], Threads())
    return results


def _selected(backend: Backend, passes: list[TilePass], radius: float, most: int | None) -> NDArray:
    """Each query's best keys in both directions. A back end is free to list more, and in any order."""
    count = len(passes[0].a)
    cutoffs = [Cutoffs(np.full(count, key_beyond(radius)), np.arange(count), most) for _ in range(2)]
    keys: list[list[int]] = [[] for _ in range(2 * count)]
    for backward, queries, found in backend.survivors(passes, cutoffs[0], cutoffs[1], Threads()):
        for query, key in zip(queries.tolist(), found.tolist(), strict=True):
            keys[backward * count + query].append(key)
    return np.array([(query, key) for query, own in enumerate(keys) for key in sorted(own)[:most]])


def _generated(lengths: range | tuple[int, ...], largest: int) -> Sequences:
    random = np.random.default_rng(len(lengths))
    draws = (random.integers(41, size=(length, largest)).tolist() for length in lengths)
    return pack([[items[: items[0] % (largest + 1)] for items in sequence] for sequence in draws])
