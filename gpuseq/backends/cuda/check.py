"""The trial that a GPU must pass before it is trusted: the same bits as NumPy, on a small seeded job."""

import numpy as np

from gpuseq.backends.crew import Crew
from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import Backend
from gpuseq.blocks import encode
from gpuseq.measure import Measure
from gpuseq.packing import pack
from gpuseq.scoring import plan_passes

# Enough short sequences for several warps, some that span lanes, and one that spans strips.
_LENGTHS = [*range(14), 33, 70], [1100, 2]


def agrees_with_numpy(backend: Backend) -> bool:
    """Both kinds of kernel are tried: sets of up to 5 items take the table, and up to 20 the formula."""
    random, measure = np.random.default_rng(0), Measure()
    for largest in (5, 20):
        X, Y = (
            pack(
                [
                    [random.integers(30, size=random.integers(largest + 1)).tolist() for _ in range(n)]
                    for n in side
                ]
            )
            for side in _LENGTHS
        )
        x, y = encode(X, Y, measure)
        (step,) = plan_passes(measure, x, y)
        for a, b in (x, x), (x, y):
            results = []
            for worker in backend, NumpyBackend():
                with worker.active():
                    gains = worker.gains(a, b, step.rule, Crew())
                    distances = worker.distances(
                        gains, a.lengths, b.lengths, step.totals(a, b), step.terms, "f4"
                    )
                    results.append((worker.to_host(gains), worker.to_host(distances)))
            if not all(map(np.array_equal, *results)):
                return False
    return True
