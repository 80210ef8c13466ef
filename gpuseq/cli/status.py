"""`gpuseq demo` and `gpuseq info`."""

import time
from functools import cache, partial
from typing import Annotated

import typer

from gpuseq.cli.options import EngineOptions, MeasureOptions

COMPILING = "Compiling the kernels, which takes some seconds. They are then kept on disk."


def demo(
    count: Annotated[int, typer.Option(min=4, help="How many sequences to generate.")] = 2000,
    *,
    options: MeasureOptions,
    engine: EngineOptions,
) -> None:
    """Compute a matrix of generated data, and print what it shows and how fast that was."""
    import numpy as np

    from gpuseq import cdist
    from gpuseq.backends.choice import choose_backends
    from gpuseq.datasets import Normal, make_sequences
    from gpuseq.simd.compiling import on_compiling

    X = make_sequences(
        count // 2,
        length=Normal(40, 4),
        set_size=Normal(3, 1, high=5),
        item=Normal(50, 10),
        n_items=100,
        drift=[20, -20],
        seed=0,
    )
    print(f"Generated {len(X):,} sequences of {len(X.set_sizes):,} sets, in two classes.")
    print("Both use the same items, but one class drifts from low items to high, and the other back.\n")

    measure, keywords = options.measure(X), engine.keywords()
    cells = (len(X.set_sizes) ** 2 - int((X.lengths**2).sum())) // 2
    workers = choose_backends(engine.backend, engine.workers, cells)
    keywords["backend"] = engine.backend if engine.scheduler else workers[0].name
    if workers[0].on_gpu:
        # CuPy does not tell whether it compiles a kernel or finds it on disk.
        print("Loading the GPU's kernels.", flush=True)
    with on_compiling(cache(partial(print, COMPILING, flush=True))):  # `cache` lets it print only once
        cdist(X[:100], measure=measure, **keywords)
        start = time.perf_counter()
        distances = cdist(X, measure=measure, **keywords)
        seconds = time.perf_counter() - start
    where = engine.scheduler or f"{workers[0].name}, {len(workers)} threads"
    rate = f"{cells / seconds / 1e9:.3g} G cells/s"
    print(f"{len(X):,} x {len(X):,} distances in {seconds:.3f} s on {where}: {rate}.\n")

    assert X.labels is not None
    same = X.labels[:, None] == X.labels
    np.fill_diagonal(distances, np.nan)
    within, between = np.nanmean(distances[same]), distances[~same].mean()
    print(f"Mean distance: {within:.2f} within a class, {between:.2f} between them.")
    agreement = (X.labels[np.nanargmin(distances, axis=1)] == X.labels).mean()
    print(f"The nearest neighbour is of the same class for {agreement:.1%} of the sequences.")


def info() -> None:
    """Show the back ends, and for one that is unavailable, why and how to get it."""
    import platform

    import numba
    import numpy

    from gpuseq import __version__
    from gpuseq.backends import BackendUnavailableError
    from gpuseq.backends.choice import thread_count
    from gpuseq.backends.cuda import devices
    from gpuseq.simd.vectors import AVX2, AVX512, NEON

    try:
        gpus = "available: " + "; ".join(devices.describe())
    except BackendUnavailableError as error:
        gpus = f"unavailable: {error}"
    vectors = "AVX-512" if AVX512 else "AVX2" if AVX2 else "NEON" if NEON else "generic"
    print(
        f"gpuseq {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )
    print(f"cuda   {gpus}")
    threads = thread_count(None)
    print(f"cpu    available: {threads} threads, {vectors} vectors, Numba {numba.__version__}")
    print(f"numpy  available: NumPy {numpy.__version__}")
