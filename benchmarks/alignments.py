"""Alignments in a batch and in a loop, long alignments, and consensus. All on one thread.

python -m benchmarks.alignments
"""

from functools import partial

import numpy as np

import gpuseq
from benchmarks.common import best_seconds, hardware, markdown, real
from gpuseq.alignment.pairing import pair_sets
from gpuseq.datasets import make_sequences
from gpuseq.engine.job import Job


def noisy_copies(count: int, length: int) -> gpuseq.Sequences:
    """Of one pathway with two items to a step. A fifth of the steps are dropped, and as many sets added."""
    rng = np.random.default_rng(0)
    sets = np.tile(rng.integers(500, size=(length, 1, 2)), (count, 1, 2, 1))
    sets[:, :, 1] = rng.integers(500, size=(count, length, 2))
    kept = rng.random((count, length, 2)) < [0.8, 0.2]
    return gpuseq.Sequences.from_codes(
        kept.sum(axis=(1, 2)), [2] * kept.sum(), sets[kept].ravel(), range(500)
    )


def to_a_centre() -> None:
    rows = []
    for name, X in {"12 sets of 2 items": noisy_copies(10_000, 12), **real("TMS")}.items():
        X, centre, listed = X[:10_000], X[:1], list(X[:10_000])
        loop = best_seconds(lambda: [gpuseq.align(listed[0], b) for b in listed], 0, 1)  # noqa: B023
        batch = best_seconds(lambda: pair_sets(Job(centre, X, "edit")))  # noqa: B023
        whole = best_seconds(partial(gpuseq.consensus, X, workers=1))
        rows.append(
            [name, f"{loop:.1f} s", *(f"{s * 1000:.0f} ms ({loop / s:.0f}x)" for s in (batch, whole))]
        )
    print(
        markdown(["10,000 sequences", "`align` in a loop", "One batched round", "All of `consensus`"], rows)
    )


def long_pairs() -> None:
    rows = []
    for length, size, window in (10_000, 3, None), (10_000, 20, None), (10_000, 100, None), (100_000, 3, 100):
        a, b = make_sequences(2, length=length, set_size=size, seed=0)
        seconds = best_seconds(partial(gpuseq.align, a, b, gpuseq.Measure(window=window)), 0, 2)
        rows.append([f"{length:,}", size, window or "none", f"{seconds:.2f}"])
    print(markdown(["Sets in each", "Items in a set", "Window", "Seconds"], rows))


def large_clusters() -> None:
    rows = []
    for count, length in (200_000, 12), (2000, 200), (50, 3000):
        X = noisy_copies(count, length)
        seconds = best_seconds(partial(gpuseq.consensus, X, workers=1), 0, 2)
        rows.append([f"{count:,}", f"{length:,}", f"{len(gpuseq.consensus(X).sets):,}", f"{seconds:.2f}"])
    print(markdown(["Sequences", "Steps planted", "Steps found", "Seconds"], rows))


if __name__ == "__main__":
    print(hardware())
    for part in to_a_centre, long_pairs, large_clusters:
        print()
        part()
