"""The share of a matrix's time that more cores would not shorten, with the tiles that 32 threads get.

    python -m benchmarks.cores

A job runs on one thread, first as it is, and then with kernels that take their arguments and do nothing. What
is left is Python, which holds the GIL, and on a first call the preparation. Both are counted as serial.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from unittest import mock

import numba
import numpy as np

import gpuseq
from benchmarks.common import fresh, hardware, markdown, real
from benchmarks.shapes import look_alike
from gpuseq.backends.choice import choose_backends
from gpuseq.backends.cpu import output, pairs, sweep
from gpuseq.support.thresholds import using

THREADS = 32


@numba.njit(nogil=True)
def _nothing(*arguments):
    pass


def _no_kernel(*variant):
    return _nothing


def _processor_seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def shares(X: gpuseq.Sequences) -> list[str]:
    out = np.zeros((len(X), len(X)), np.float32)

    def matrix(of: gpuseq.Sequences) -> None:
        gpuseq.cdist(of, backend="cpu", workers=1, out=out)

    with using(largest_tile=choose_backends("cpu", THREADS, 0)[0].limits), ExitStack() as hollow:
        whole = _processor_seconds(lambda: matrix(X))
        for module, name in (sweep, "kernel_for"), (pairs, "_kernel"):
            hollow.enter_context(mock.patch.object(module, name, _no_kernel))
        for name in "_finish", "complete_triangle":
            hollow.enter_context(mock.patch.object(output, name, _nothing))
        later, first = _processor_seconds(lambda: matrix(X)), _processor_seconds(lambda: matrix(fresh(X)))
    return [f"{len(X):,}", f"{whole:.2f}", f"{later / whole:.1%}", f"{first / (whole + first - later):.1%}"]


def main() -> None:
    print(hardware())
    files = real("TMS", "TaFeng", "contacts") | {
        f"like {name}": look_alike(name, count, seed=1)
        for name, count in (("TMS", 30_000), ("retail", 10_000))
    }
    header = ["Data", "Sequences", "Seconds on one thread", "Python", "With preparation"]
    print(markdown(header, ([name, *shares(X)] for name, X in files.items())))


if __name__ == "__main__":
    main()
