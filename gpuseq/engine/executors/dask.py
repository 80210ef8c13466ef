"""Run a reduction's tiles on the workers of a Dask cluster, in batches, and collect their results here."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import islice
from typing import Any

from gpuseq.backends.choice import NAMES, thread_count
from gpuseq.backends.cuda import runtime
from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine.executors.threads import ThreadExecutor
from gpuseq.engine.job import CELLS_PER_PAIR
from gpuseq.engine.reduction import Cores, Executor, Reduction
from gpuseq.engine.tiles import Tile
from gpuseq.support.checks import require_known
from gpuseq.support.extras import needs_extra
from gpuseq.support.progress import Progress, reporting
from gpuseq.support.thresholds import thresholds

with needs_extra("dask", "running on a cluster"):
    from distributed import Client, as_completed
    from distributed.comm import resolve_address

    from gpuseq.engine.executors import dask_worker

_TASKS_PER_THREAD = 16
"""Enough to keep unequal workers busy to the end."""
_SUBMITTED_PER_THREAD = 2
"""Tasks are drawn only as workers need them, so the graph stays small, and so does the pile of results."""
_TILES_PER_TASK, _REDUCED_TILES_PER_TASK = 4, 64


class DaskExecutor(Executor):
    """A Dask client, or the address of a scheduler, and the options that each worker applies for itself."""

    def __init__(self, client: Any, backend: str, workers: int | None, progress: Progress) -> None:
        if isinstance(client, str):
            _require_address(client)
        elif not isinstance(client, Client) or client.asynchronous:
            raise TypeError(
                f"client must be a synchronous Dask Client or a scheduler's address; got {client!r}"
            )
        require_known("backend", backend, NAMES)
        self._client, self._backend, self._progress = client, backend, progress
        # A Dask worker already runs a task on each of its cores.
        self._threads = 1 if workers is None else thread_count(workers)

    def _connected(self) -> AbstractContextManager[Client]:
        client = self._client
        return Client(client, set_as_default=False) if isinstance(client, str) else nullcontext(client)

    def with_cpu_kernels(self) -> Cores | None:
        """A cluster with CuPy on any worker keeps to whole tiles."""
        if self._backend == "auto":
            with self._connected() as client:
                client.wait_for_workers(1)
                if any(client.run(runtime.is_installed, on_error="ignore").values()):
                    return None
        return Cores(self) if self._backend in ("auto", "cpu") else None

    def run(self, reduction: Reduction) -> None:
        with ExitStack() as stack:
            client = stack.enter_context(self._connected())
            plugin = dask_worker.JobPlugin(reduction, self._backend, self._threads)
            name = stack.enter_context(dask_worker.installed(client, plugin))
            report = stack.enter_context(reporting(self._progress, reduction.work))
            cores = thread_count(None)
            here = NumpyBackend(), Threads(stack.enter_context(ThreadPoolExecutor(cores, "gpuseq")), cores)

            tasks = enumerate(batches(reduction, dask_worker.capacities(client, name), _thread_count(client)))
            submitted: dict[Any, list[Tile]] = {}
            stack.callback(lambda: client.cancel(list(submitted)))
            arrivals, done = as_completed(loop=client.loop), 0.0
            while True:
                room = max(0, _SUBMITTED_PER_THREAD * _thread_count(client) - len(submitted))
                for number, batch in islice(tasks, room):
                    task = dask_worker.Task(batch, [reduction.request(tile) for tile in batch])
                    future = client.submit(dask_worker.perform, name, task, key=(name, number))
                    submitted[future] = batch
                    arrivals.add(future)
                if not submitted:
                    return
                for future in arrivals.next_batch():
                    for tile, result in zip(submitted.pop(future), future.result(), strict=True):
                        reduction.collect(tile, result, *here)
                        done += reduction.work_in(tile)
                    report(done)

    def for_copying(self, on_host: bool) -> Executor:
        return ThreadExecutor([NumpyBackend()] * thread_count(None), None)


def batches(
    reduction: Reduction, capacities: list[dask_worker.Capacity], threads: int
) -> Iterator[list[Tile]]:
    """The tiles of each task, for a cluster of so many threads whose workers have these capacities."""
    least, most = thresholds().smallest_task, thresholds().largest_task
    most_tiles = _TILES_PER_TASK if reduction.keeps_every_distance else _REDUCED_TILES_PER_TASK
    if gpus := min(capacity.gpus for capacity in capacities):
        # A task must hold several of a GPU's own tiles, or nothing would overlap their transfers.
        least = _TILES_PER_TASK * gpus * thresholds().worth_another_gpu
        most, most_tiles = _TILES_PER_TASK * least, most_tiles * gpus
    share = min(max(reduction.work / (_TASKS_PER_THREAD * threads), least), most)
    sets = math.isqrt(int(share))
    one_share = TileLimits(max(1, sets // math.isqrt(CELLS_PER_PAIR)), sets, 1 << 60)
    limits = [capacity.limits for capacity in capacities]
    batch: list[Tile] = []
    load = 0.0
    for tile in reduction.tiles(reduction.job.tile_limits(one_share, *limits)):
        work = reduction.work_in(tile)
        if batch and (load + work > share or len(batch) == most_tiles):
            yield batch
            batch, load = [], 0.0
        batch.append(tile)
        load += work
    if batch:
        yield batch


def _require_address(address: str) -> None:
    try:
        resolve_address(address)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"{address!r} is not a scheduler's address, like tcp://host:8786: {error}"
        ) from error


def _thread_count(client: Client) -> int:
    """Workers come and go, and a cluster that scales on demand starts with none."""
    return max(1, sum(client.nthreads().values()))
