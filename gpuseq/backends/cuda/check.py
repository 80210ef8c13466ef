"""The trial that a GPU must pass before it is trusted: the same bits as NumPy, on a small seeded job."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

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


def agrees_with_numpy(backend: Backend) -> bool:
    return all(map(np.array_equal, _results(backend), _expected()))


@cache
def _expected() -> list[NDArray]:
    return _results(NumpyBackend())


def _results(backend: Backend) -> list[NDArray]:
    """Sets of up to 5 items take the kernel with a table, and sets of up to 20 the one with a formula."""
    results: list[NDArray] = []
    measure = Measure()
    with backend.active():
        for largest in 5, 20:
            x, y = encode(_generated(_SHORT, largest), _generated(_LONG, largest), measure)
            (step,) = plan_passes(measure, x, y)
            for a, b in (x, x), (x, y):
                distances = backend.distances([TilePass(a, b, step, a is b)], np.float32, Threads())
                results += backend.to_host(distances.T)
    return results


def _generated(lengths: range | tuple[int, ...], largest: int) -> Sequences:
    random = np.random.default_rng(len(lengths))
    draws = (random.integers(30, size=(length, largest)).tolist() for length in lengths)
    return pack([[items[: items[0] % (largest + 1)] for items in sequence] for sequence in draws])
