"""KMedoids at scale and beside the `kmedoids` package, and what a pipeline adds: for docs/scikit-learn.md.

python -m benchmarks.estimators
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline

import gpuseq
from benchmarks.common import hardware, in_fresh_process, markdown, peak_bytes
from benchmarks.environment import rerun_among_peers
from benchmarks.shapes import look_alike
from gpuseq.sklearn import DistanceTransformer, KMedoids, NeighborsTransformer, transformers

SEEDS = range(3)
PIPELINE_SHAPES = ("synthetic", "MathOverflow", "TMS")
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
        yield [count, *times, *(f"{loss / min(losses[2:]) - 1:+z.2%}" for loss in losses[:2])]


def at_scale(shape: str, count: int) -> list[object]:
    """Run in a process of its own, whose peak includes making the data."""
    X = look_alike(shape, count)
    KMedoids(2).fit(X[:500])
    start = time.perf_counter()
    KMedoids(10, random_state=0).fit(X)
    seconds = time.perf_counter() - start
    return [f"{count:,} like {shape}", f"{seconds:.1f} s", f"{peak_bytes() / 1e9:.2f} GB"]


def pipelines() -> Iterator[list[object]]:
    """Fit on 4,000 sequences and predict 1,000, and see how much of that time is spent outside the engine."""
    engine: list[float] = []

    def timed(call: Callable, *arguments: object, **keywords: object) -> object:
        start = time.perf_counter()
        result = call(*arguments, **keywords)
        engine.append(time.perf_counter() - start)
        return result

    for name in "cdist", "kneighbors":
        setattr(transformers, name, partial(timed, getattr(transformers, name)))

    def added(pipeline: Pipeline, train: gpuseq.Sequences, test: gpuseq.Sequences) -> str:
        runs = []
        for _ in range(5):
            engine.clear()
            start = time.perf_counter()
            pipeline.fit(train, np.arange(len(train)) % 2).predict(test)
            runs.append((sum(engine), time.perf_counter() - start - sum(engine)))
        inside, outside = np.min(runs, axis=0)
        return f"{inside * 1000:.0f} ms + {outside / inside:.0%}"

    collections = [look_alike(shape, 5000) for shape in PIPELINE_SHAPES]
    for first in NeighborsTransformer(5), DistanceTransformer():
        pipeline = make_pipeline(first, KNeighborsClassifier(5, metric="precomputed"))
        yield [f"`{type(first).__name__}`, k-NN", *(added(pipeline, X[:4000], X[4000:]) for X in collections)]


def main() -> None:
    rerun_among_peers("benchmarks.estimators")
    print(hardware(), "\n")
    sizes = [("TMS", 16_000), ("TMS", 200_000), ("synthetic", 200_000)]
    rows = [in_fresh_process(at_scale, *size) for size in sizes]
    print(markdown(["Sequences, 10 clusters", "Time", "Peak memory"], rows), "\n", flush=True)
    header = ["Clusters", "One run", "Three runs (default)", "`kmedoids`", "`kmedoids`, Fortran order"]
    print(markdown([*header, "Loss, one run", "Loss, three"], beside_the_package()), "\n", flush=True)
    print(markdown(["Pipeline", *PIPELINE_SHAPES], pipelines()))


if __name__ == "__main__":
    main()
