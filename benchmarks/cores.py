"""The share of a matrix's time that more cores would not shorten, with the tiles that 32 threads get.

    python -m benchmarks.cores

A job runs on one thread, and the time outside its kernels is counted as serial: Python, which holds the GIL,
and on a first call the preparation.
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
from gpuseq.backends.cpu.backend import CpuBackend

THREADS = 32


@numba.njit(nogil=True)
def _nothing(*arguments):
    pass


def shares(X: gpuseq.Sequences) -> list[str]:
    # The result's pages are touched beforehand: that is no Python, and threads do it side by side.
    inside, out = 0.0, np.ones((len(X), len(X)), np.float32)
    gpuseq.cdist(X, backend="cpu", out=out)

    def timed(kernel: Callable) -> Callable:
        def call(*arguments: object) -> None:
            nonlocal inside
            _nothing(*arguments)  # Handing the arguments over holds the GIL, so it is counted here.
            start = time.perf_counter()
            kernel(*arguments)
            inside += time.perf_counter() - start

        return call

    def seconds_and_share(of: gpuseq.Sequences) -> tuple[float, float]:
        before, start = inside, time.perf_counter()
        gpuseq.cdist(of, backend="cpu", workers=1, out=out)
        whole, outside = time.perf_counter() - start, time.perf_counter() - start - (inside - before)
        return whole, outside / whole

    with ExitStack() as patched:
        patched.enter_context(
            mock.patch.object(CpuBackend, "limits", choose_backends("cpu", THREADS, 0)[0].limits)
        )
        for module, name in (sweep, "kernel_for"), (pairs, "_kernel"):
            make = getattr(module, name)
            patched.enter_context(mock.patch.object(module, name, _then(make, timed)))
        patched.enter_context(mock.patch.object(output, "_keep_larger", timed(output._keep_larger)))
        finishers = {address: timed(function) for address, function in output._FINISHERS.items()}
        patched.enter_context(mock.patch.dict(output._FINISHERS, finishers))
        seconds, later = min(seconds_and_share(X) for _ in range(3))
        _, first = min(seconds_and_share(fresh(X)) for _ in range(2))
    return [f"{len(X):,}", f"{seconds:.2f}", f"{later:.1%}", f"{first:.1%}"]


def _then(make: Callable, wrap: Callable) -> Callable:
    return lambda *variant: wrap(make(*variant))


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
