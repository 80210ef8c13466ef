"""What whole GPU jobs ask of the host: `python -m benchmarks.pipeline`.

The real host code runs against a stand-in H100 whose kernels and transfers take no time. These are counts and
host timings, not GPU speeds. The matrices need 10 GB each of memory and disk.
"""

import argparse
import math
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numba
import numpy as np
from google_crc32c import value as crc32c

import gpuseq
from benchmarks.common import cells, fresh, hardware, markdown
from benchmarks.shapes import look_alike
from benchmarks.stand_in import counts, standing_in
from gpuseq.backends.choice import thread_count
from gpuseq.backends.cutoffs import key_beyond
from gpuseq.engine.executors import threads

CELLS_PER_SECOND = 3e12
CHUNK_BYTES = 16_000_000
NO_QUERY = 1 << 30
"""The index of every invented candidate, so that none is taken for its own query."""
NEAR, FAR = key_beyond(32.0), key_beyond(64.0)
"""Invented distances lie between these keys, beyond any bound from lengths, so that no tile is spared."""

HEADER = ("Job", "Tiles", "Launches", "Waits a tile", "GB up", "GB down", "Kernel s, on paper", "Host s")
HEADER += ("Plain s", "Rate against plain")


class Survivors:
    """Gives the host as many survivors as a search in random order would find. Its own time is included."""

    def __init__(self) -> None:
        self.candidates = 0

    def __call__(
        self, kernel: object, grid: tuple, threads: int, arguments: tuple, shared_bytes: int
    ) -> None:
        if kernel.name == "make_keys":
            self.candidates += arguments[6]
        elif kernel.name == "list_nearest":
            _, _, most, cutoffs, survivors, found = arguments
            survivors.contents = invent(cutoffs.host, self.candidates, most)
            found.host[0], self.candidates = len(survivors.contents), 0


@numba.njit(nogil=True)
def invent(cutoffs, candidates, most):
    """The smallest of `candidates` uniform keys for each query, as far as they are under its cut-off."""
    listed, count = np.empty((len(cutoffs) * most, 2), np.int64), 0
    for query, cutoff in enumerate(cutoffs):
        key = NEAR
        for _ in range(most):
            key += int(np.random.exponential((FAR - NEAR) / candidates))
            if key >= cutoff:
                break
            listed[count, 0], listed[count, 1] = key >> 32 << 32 | NO_QUERY, query
            count += 1
    return listed[:count]


def on_all_cores(work: Callable[[int], object], pieces: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(thread_count(None)) as pool:
        list(pool.map(work, range(pieces)))
    return time.perf_counter() - start


def fill_seconds(entries: int) -> float:
    """All cores fill a fresh array."""
    parts = np.array_split(np.empty(entries, np.float32), 64 * thread_count(None))
    return on_all_cores(lambda k: parts[k].fill(1), len(parts))


def write_seconds(size: int, folder: Path) -> float:
    """All cores checksum and write so many bytes, in files of a chunk's size."""
    chunk = np.ones(CHUNK_BYTES, np.uint8)

    def write(number: int) -> None:
        with (folder / str(number)).open("wb") as file:
            file.write(chunk.data)
            file.write(crc32c(chunk).to_bytes(4, "little"))

    folder.mkdir()
    seconds = on_all_cores(write, math.ceil(size / CHUNK_BYTES))
    shutil.rmtree(folder)
    return seconds


def row(
    name: str,
    work: float,
    job: Callable[[], object],
    plain: Callable[[], float] | None = None,
    repeats: int = 3,
) -> list[str]:
    """The best of some runs, turn about with the plain work that the job is compared to."""
    run, host, baseline = threads.run_on_threads, math.inf, math.inf

    def counted(perform: Callable[..., float], *others: object) -> None:
        def perform_and_count(*arguments: object) -> float:
            counts["tiles"] += 1
            return perform(*arguments)

        run(perform_and_count, *others)

    for _ in range(repeats):
        baseline = min(baseline, plain()) if plain else baseline
        with standing_in(Survivors()), mock.patch.object(threads, "run_on_threads", counted):
            start = time.perf_counter()
            result = job()
            host = min(host, time.perf_counter() - start)
        if hasattr(result, "store"):
            shutil.rmtree(result.store.root)
        del result
    return [
        name,
        f"{counts['tiles']:,}",
        f"{counts['launches']:,}",
        f"{counts['waits'] / counts['tiles']:.2f}",
        *(f"{counts[f'bytes {way}'] / 1e9:.2f}" for way in ("up", "down")),
        f"{work / CELLS_PER_SECOND:.2f}",
        f"{host:.2f}",
        *((f"{baseline:.2f}", f"{baseline / host:.0%}") if plain else ("", "")),
    ]


def rows(searched: int, side: int, folder: Path, repeats: int = 3) -> list[list[str]]:
    X, cuda = look_alike("TMS", searched), {"backend": "cuda"}
    Y, square = X[: searched // 250], X[:side]
    groups, entries = np.arange(len(Y)) % 10, side * side
    jobs = [
        (f"10-NN of {searched:,}", cells(X), lambda: gpuseq.kneighbors(fresh(X), k=10, **cuda), None),
        (
            f"`mean_distances`, {searched:,} against {len(Y):,}",
            cells(X, Y),
            lambda: gpuseq.mean_distances(fresh(X), fresh(Y), groups, **cuda),
            None,
        ),
        (
            f"{side:,} x {side:,} to memory",
            cells(square),
            lambda: gpuseq.cdist(fresh(square), **cuda),
            lambda: fill_seconds(entries),
        ),
        (
            "The same, condensed",
            cells(square),
            lambda: gpuseq.pdist(fresh(square), **cuda),
            lambda: fill_seconds(entries // 2),
        ),
        (
            "The same, to Zarr",
            cells(square),
            lambda: gpuseq.cdist(fresh(square), out=folder / "d.zarr", **cuda),
            lambda: write_seconds(4 * entries, folder / "plain"),
        ),
    ]
    return [row(*job, repeats) for job in jobs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--searched", type=int, default=1_000_000, help="sequences in the search and the means"
    )
    parser.add_argument("--side", type=int, default=50_000, help="sequences in the matrices")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = markdown(HEADER, rows(options.searched, options.side, Path(folder)))
    print(f"Counts and host timings against a stand-in device, not GPU speeds. {hardware()}\n\n{table}")


if __name__ == "__main__":
    main()
