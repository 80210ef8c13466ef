"""KMedoids at scale and beside the `kmedoids` package, and what a pipeline adds: for docs/scikit-learn.md.

python -m benchmarks.estimators
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import gpuseq
from benchmarks.common import best_seconds, hardware, markdown
from benchmarks.environment import rerun_among_peers
from benchmarks.shapes import look_alike
from gpuseq.sklearn import DistanceTransformer, KMedoids, NeighborsTransformer

SEEDS = range(3)
BY_LENGTH = gpuseq.Measure(normalize="length")


def beside_the_package() -> Iterator[list[object]]:
    """Means over the seeds, on one thread. The speed of the package depends on the order of the matrix."""
    from kmedoids import fasterpam

    matrix = gpuseq.cdist(look_alike("TMS", 5000), measure=BY_LENGTH)

    def ours(count: int, seed: int, **runs: int) -> float:
        return KMedoids(count, measure="precomputed", random_state=seed, **runs).fit(matrix).inertia_

    def theirs(distances: np.ndarray, count: int, seed: int) -> float:
        return fasterpam(distances, count, random_state=seed, n_cpu=1).loss

    ours(2, 0)
    for count in 2, 10, 100:
        times, losses = [], []
        for fit in partial(ours, n_init=1), ours, partial(theirs, matrix), partial(theirs, matrix.T):
            start = time.perf_counter()
            losses.append(np.mean([fit(count, seed) for seed in SEEDS]))
            times.append(f"{(time.perf_counter() - start) / len(SEEDS) * 1000:.0f} ms")
        yield [count, *times, *(f"{loss / min(losses[2:]) - 1:+.2%}" for loss in losses[:2])]


def at_scale(shape: str, count: int) -> list[object]:
    """Run in a process of its own, whose peak includes making the data."""
    X = look_alike(shape, count)
    KMedoids(2).fit(X[:500])
    start = time.perf_counter()
    KMedoids(10, random_state=0).fit(X)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [f"{count:,} like {shape}", f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB"]


def pipelines() -> Iterator[list[object]]:
    """Fit on 4,000 sequences and apply to 1,000, against the engine calls that this makes."""
    X = look_alike("synthetic", 5000)
    train, test, labels = X[:4000], X[4000:], np.arange(4000) % 2
    knn = KNeighborsClassifier(5, metric="precomputed")

    def matrices() -> object:
        return gpuseq.cdist(train), gpuseq.cdist(test, train)

    def searches() -> object:
        return gpuseq.kneighbors(train, train, 6), gpuseq.kneighbors(test, train, 6)

    for steps, engine in (
        ((DistanceTransformer(), knn), matrices),
        ((NeighborsTransformer(5), knn), searches),
        ((KMedoids(10, random_state=0),), partial(gpuseq.cdist, train)),
    ):
        pipeline = make_pipeline(*steps)
        calls = engine, lambda pipeline=pipeline: pipeline.fit(train, labels).predict(test)
        # Taking turns spreads any drift of the machine over both.
        bare, whole = np.min([[best_seconds(call, 0, 1) for call in calls] for _ in range(5)], axis=0)
        name = " + ".join(type(step).__name__ for step in steps)
        yield [name, f"{bare * 1000:.0f} ms", f"{whole * 1000:.0f} ms", f"{whole / bare - 1:+.0%}"]


def main() -> None:
    rerun_among_peers("benchmarks.estimators")
    print(hardware(), "\n")
    # On Linux a child inherits its parent's peak, so these go first.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = pool.map(at_scale, ["TMS", "TMS", "MathOverflow"], [16_000, 200_000, 200_000])
        print(markdown(["Sequences, 10 clusters", "Time", "Peak memory"], rows), "\n", flush=True)
    header = ["Clusters", "One run", "Three runs (default)", "`kmedoids`", "`kmedoids`, Fortran order"]
    print(markdown([*header, "Loss, one run", "Loss, three"], beside_the_package()), "\n", flush=True)
    print(markdown(["Pipeline", "Engine calls", "Fit and predict", "Added"], pipelines()))


if __name__ == "__main__":
    main()
