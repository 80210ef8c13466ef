"""A matrix to disk beside one in memory, Dask's scaling, and an estimate for ten million sequences.

    python -m benchmarks.large [--count 50000] [--seconds 60] [--folder DISK]

The defaults need 10 GB of memory and of disk, and about three minutes. Every file is deleted afterwards.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

import gpuseq
from benchmarks.common import best_seconds, cells, hardware, in_fresh_process, markdown, peak_bytes
from benchmarks.shapes import look_alike
from gpuseq.support.memory import readable_bytes

TILE = 2000
HUGE = 10_000_000


def timed_matrix(count: int, out: Path | None) -> tuple[float, int]:
    """The seconds of the call, and the peak resident bytes of this process."""
    X = look_alike("TMS", count)
    gpuseq.cdist(X[:500], backend="cpu")
    start = time.perf_counter()
    gpuseq.cdist(X, out=out, backend="cpu")
    seconds = time.perf_counter() - start
    return seconds, peak_bytes()


def disk(count: int, folder: Path | None) -> str:
    results = {}
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        store = Path(scratch, "distances.zarr")
        for name, out in {"in memory": None, "to disk": store, "rerun on the finished store": store}.items():
            results[name] = in_fresh_process(timed_matrix, count, out)
    rows = [
        [name, f"{seconds:.1f}", f"{results['in memory'][0] / seconds:.2f}", readable_bytes(peak)]
        for name, (seconds, peak) in results.items()
    ]
    return markdown(
        [f"{count:,} x {count:,}, TMS-shaped", "seconds", "rate against memory", "peak memory"], rows
    )


def scaling(seconds: float, folder: Path | None) -> str:
    """A matrix to disk, sized to take one core about `seconds`."""
    sample = look_alike("TMS", 1000, mean_length=100)
    sample_seconds = best_seconds(lambda: gpuseq.cdist(sample, backend="cpu", workers=1))
    X = look_alike("TMS", int(round(len(sample) * math.sqrt(seconds / sample_seconds), -2)), mean_length=100)
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "scheduler_kwargs": no_dashboard}
    times = {}
    for workers in (1, 2):
        with (
            tempfile.TemporaryDirectory(dir=folder) as scratch,
            LocalCluster(n_workers=workers, **options) as cluster,
            Client(cluster) as client,
        ):
            gpuseq.cdist(sample, out=Path(scratch, "warm.zarr"), backend="cpu", client=client)
            start = time.perf_counter()
            gpuseq.cdist(X, out=Path(scratch, "distances.zarr"), backend="cpu", client=client)
            times[workers] = time.perf_counter() - start
    rows = [
        [workers, f"{taken:.1f}", f"{cells(X) / taken / 1e9:.1f}", f"{times[1] / taken:.2f}"]
        for workers, taken in times.items()
    ]
    return markdown(
        [f"Dask workers, {len(X):,} sequences of about 100 sets", "seconds", "G cells/s", "speed-up"], rows
    )


def estimate(folder: Path | None) -> str:
    """One core's time for a tile, over a matrix of 36 of them, scaled by the number of pairs."""
    X = look_alike("TMS", 6 * TILE)
    tiles, huge_tiles = len(X) ** 2 / TILE**2 / 2, HUGE**2 / TILE**2 / 2

    def to_disk() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            gpuseq.cdist(X, out=Path(scratch, "distances.zarr"), backend="cpu", workers=1)

    jobs = {
        "matrix to disk": to_disk,
        "10 nearest neighbours": lambda: gpuseq.kneighbors(X, k=10, backend="cpu", workers=1),
    }
    rows = []
    for name, job in jobs.items():
        per_tile = best_seconds(job) / tiles
        hours = per_tile * huge_tiles / 3600
        rows.append([name, f"{per_tile * 1e3:.0f}", f"{hours:.0f}", f"{hours * 60 / 256:.0f}"])
    header = ["TMS-shaped", "ms a tile on a core", "estimate: core-hours", "estimate: minutes on 256 cores"]
    return markdown(header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=50_000, help="sequences in the matrix to disk")
    parser.add_argument("--seconds", type=float, default=60, help="the length of the Dask job on one worker")
    parser.add_argument("--folder", type=Path, help="where to write; by default, the temporary folder")
    arguments = parser.parse_args()
    print(hardware(), end="\n\n")
    print(disk(arguments.count, arguments.folder), end="\n\n", flush=True)
    print(scaling(arguments.seconds, arguments.folder), end="\n\n", flush=True)
    print(estimate(arguments.folder))
