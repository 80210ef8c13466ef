"""What a collection's matrix would cost, in words."""

import time

import numpy as np

from gpuseq.backends.choice import choose_backends
from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.matrix import Matrix
from gpuseq.sequences import Sequences
from gpuseq.support.memory import readable_bytes

SAMPLE_SECONDS, SAMPLE_SEQUENCES, SAMPLE_LENGTH = 0.1, 4000, 2000


def matrix_cost(X: Sequences, backend: str, workers: int | None) -> dict[str, str]:
    """The matrix's size, and its time as judged from growing random samples."""
    # Left to itself, "auto" would time the samples on a back end for small jobs.
    backend = choose_backends(backend, workers, _work(X) / 2)[0].name
    shuffled = np.random.default_rng(0).permutation(len(X))[:SAMPLE_SEQUENCES]
    sample = X[shuffled].sliced(0, SAMPLE_LENGTH)
    sets, seconds = 1000, 0.0
    while True:
        part = sample[: max(2, int(np.searchsorted(sample.sequence_offsets, sets)))]
        # The faster of two runs leaves out what is paid once, such as compiling a kernel.
        seconds = min(_seconds(part, backend, workers) for _ in range(2))
        if seconds > SAMPLE_SECONDS or len(part) == len(sample):
            break
        sets *= 3
    estimate = seconds * _work(X) / _work(part)
    return {
        "matrix": f"{len(X):,} x {len(X):,}, {readable_bytes(4 * len(X) ** 2)} as float32",
        "likely time": f"{_duration(estimate)} for the edit distance, judged from a sample on {backend}",
    }


def _seconds(X: Sequences, backend: str, workers: int | None) -> float:
    start = time.perf_counter()
    job = Job(X, None, "edit")
    Matrix(job, np.empty(job.shape, np.float32)).fill(choose_executor(job, backend, workers, None, False))
    return time.perf_counter() - start


def _work(X: Sequences) -> float:
    """Pairs of sets, with one more set in each sequence for the fixed cost of a pair."""
    return max(1.0, float(len(X.set_sizes) + len(X)) ** 2)


def _duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "under 2 seconds"
