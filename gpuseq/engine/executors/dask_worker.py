"""A job as a Dask worker holds it.

It travels as a worker plugin: once to each worker, those that join or restart later included. Tasks then
depend on no data, so the scheduler may place them anywhere, and a dead worker takes nothing with it.
"""

import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

import cloudpickle
from distributed import Client, Reschedule, Scheduler, Worker, WorkerPlugin, get_worker

from gpuseq import backends
from gpuseq.engine.job import Job
from gpuseq.support.memory import readable_bytes

_PREFIX = "gpuseq-"
_LARGEST_MESSAGE = 4 * 10**9  # msgpack, which frames Dask's messages, counts bytes in 32 bits

_gpus = threading.Lock()
"""A task budgets for all of its worker's GPU memory, so the worker's threads take turns."""


class Shipment(WorkerPlugin):
    def __init__(self, job: Job, work: float, backend: str, threads: int) -> None:
        # Unpickling a job encodes its sequences, which would stall the event loop that receives plugins.
        self._pickled = cloudpickle.dumps(job)
        if len(self._pickled) > _LARGEST_MESSAGE:
            raise ValueError(
                f"the sequences take {readable_bytes(len(self._pickled))}, and at most "
                f"{readable_bytes(_LARGEST_MESSAGE)} can go to a Dask worker: split them over several calls"
            )
        self._choice = backend, threads, work

    def setup(self, worker: Worker) -> None:
        self._unpacking, self._withdrawn = threading.Lock(), False

    def teardown(self, worker: Worker) -> None:
        self._withdrawn = True

    def perform(self, compute: Callable[..., Any], task: Any) -> Any:
        with self._unpacking:
            job = self._job
        chosen: list[Any] = backends.choose(*self._choice)
        on_gpu = chosen[0].name == "cuda"
        if on_gpu and "dask_cuda.initialize" in sys.modules:
            # dask-cuda shows each of its workers every GPU, with the worker's own first.
            chosen = [backend for backend in chosen if backend.gpu is chosen[0].gpu]
        with _gpus if on_gpu else nullcontext():
            return compute(job, task, chosen, self._stop_if_withdrawn)

    @cached_property
    def _job(self) -> Job:
        return cloudpickle.loads(self._pickled)

    def _stop_if_withdrawn(self, done: float, total: float) -> None:
        """Dask cannot stop a running task. It drops this one, or moves it if only the worker is closing."""
        if self._withdrawn:
            raise Reschedule


def perform(name: str, compute: Callable[..., Any], task: Any) -> Any:
    """The body of every task."""
    shipment: Any = get_worker().plugins[name]
    return shipment.perform(compute, task)


@contextmanager
def shipped(client: Client, job: Job, work: float, backend: str, threads: int) -> Iterator[str]:
    """Keep the job on every worker while the block runs, and yield its name there."""
    for orphan in client.run_on_scheduler(_orphans):
        _withdraw(client, orphan)
    name = f"{_PREFIX}{uuid.uuid4().hex}@{client.id}"
    shipment = Shipment(job, work, backend, threads)
    try:
        client.register_plugin(shipment, name=name)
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
