"""A job as a Dask worker holds it.

It travels as a worker plugin: once to each worker, those that join or restart later included. Tasks then
depend on no data, so the scheduler may place them anywhere, and a dead worker takes nothing with it.
"""

import asyncio
import dataclasses
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import Client, Reschedule, Scheduler, Worker, WorkerPlugin, get_worker

from gpuseq.backends.choice import choose_backends, count_gpus, thread_count
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine.executors.threads import run_on_threads
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Reduction
from gpuseq.engine.tiles import Tile
from gpuseq.support.memory import readable_bytes
from gpuseq.support.prepared import cached_property
from gpuseq.support.thresholds import thresholds

_PREFIX = "gpuseq-"

_gpus = threading.Lock()
"""A task budgets for all of its worker's GPU memory, so the worker's threads take turns."""


@dataclasses.dataclass
class Task:
    tiles: list[Tile]
    requests: list[Any]


class Capacity(NamedTuple):
    """The largest tile that a worker takes, and how many GPUs it will use."""

    limits: TileLimits
    gpus: int


class JobPlugin(WorkerPlugin):
    def __init__(self, reduction: Reduction, backend: str, threads: int) -> None:
        # Unpickling a job encodes its sequences, which would stall the event loop that receives plugins.
        self._pickled = cloudpickle.dumps(reduction.job)
        if len(self._pickled) > (most := thresholds().largest_message):
            raise ValueError(
                f"the sequences take {readable_bytes(len(self._pickled))}, and at most "
                f"{readable_bytes(most)} can go to a Dask worker: split them over several calls"
            )
        self._compute, self._limits_of = reduction.compute, reduction.limits_of
        self._choice = backend, threads, reduction.work

    def setup(self, worker: Worker) -> None:
        self._unpacking, self._withdrawn = threading.Lock(), False

    def teardown(self, worker: Worker) -> None:
        self._withdrawn = True

    def backends(self) -> list[Backend]:
        # dask-cuda shows each of its workers every GPU, with the worker's own first.
        return choose_backends(*self._choice, gpu=0 if "dask_cuda.initialize" in sys.modules else None)

    def capacity(self) -> Capacity:
        backends = self.backends()
        first, *others = map(self._limits_of, backends)
        return Capacity(first.within(*others), count_gpus(backends))

    def perform(self, task: Task) -> list[Any]:
        """The result of each of the task's tiles, in a form that can be sent."""
        with self._unpacking:
            job = self._job
        results: list[Any] = [None] * len(task.tiles)

        def compute(backend: Backend, k: int, threads: Threads) -> float:
            result = self._compute(job, task.tiles[k], task.requests[k], backend, threads)
            if result is not None:
                results[k] = (
                    list(result) if isinstance(result, Iterator) else np.array(*backend.to_host(result))
                )
            return job.work_in(task.tiles[k])

        backends, work = self.backends(), sum(map(job.work_in, task.tiles))
        with _gpus if backends[0].on_gpu else nullcontext():
            run_on_threads(
                compute, range(len(results)), backends, work, self._stop_if_withdrawn, thread_count(None)
            )
        return results

    @cached_property
    def _job(self) -> Job:
        return cloudpickle.loads(self._pickled)

    def _stop_if_withdrawn(self, done: float, total: float) -> None:
        """Dask cannot stop a running task. It drops this one, or moves it if only the worker is closing."""
        if self._withdrawn:
            raise Reschedule


def perform(name: str, task: Task) -> list[Any]:
    """The body of every task."""
    plugin: Any = get_worker().plugins[name]
    return plugin.perform(task)


def capacities(client: Client, name: str) -> list[Capacity]:
    """Those of the workers present. One that fails to answer will say why when it gets a task."""
    client.wait_for_workers(1)
    answers = client.run(_own_capacity, name, on_error="ignore").values()
    return list(answers) or [Capacity(choose_backends("cpu", 1, 0)[0].limits, 0)]


async def _own_capacity(name: str, dask_worker: Any) -> Capacity:
    # Loading the kernels takes seconds, in which the worker must go on answering the scheduler.
    return await asyncio.to_thread(dask_worker.plugins[name].capacity)


@contextmanager
def installed(client: Client, plugin: JobPlugin) -> Iterator[str]:
    """Keep the job on every worker while the block runs, and yield its name there."""
    for orphan in client.run_on_scheduler(_orphans):
        _withdraw(client, orphan)
    name = f"{_PREFIX}{uuid.uuid4().hex}@{client.id}"
    try:
        client.register_plugin(plugin, name=name)
        yield name
    finally:
        _withdraw(client, name)


def _orphans(dask_scheduler: Scheduler) -> list[str]:
    """The jobs of clients that were killed before they could withdraw them."""
    ours = (name for name in dask_scheduler.worker_plugins if name.startswith(_PREFIX))
    return [name for name in ours if name.partition("@")[2] not in dask_scheduler.clients]


def _withdraw(client: Client, name: str) -> None:
    # A worker may be dying, or another client may have cleared the job first. Neither harms a result.
    with suppress(OSError, ValueError, KeyError):
        client.unregister_worker_plugin(name)
