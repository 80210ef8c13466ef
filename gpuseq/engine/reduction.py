"""The two halves of running a job: an executor says where, and a reduction into what."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.engine.tiles import Tile


class Reduction(ABC):
    """For each of `tiles`, an executor calls `request`, `compute` and `collect`, in any order of tiles.

    `compute` runs where the back end is, perhaps on another machine and perhaps twice, so it sees only its
    arguments. The other methods run in the caller's process, from several threads at once.
    """

    keeps_every_distance = True
    """If not, tiles may be larger and travel in larger batches, as little comes back from each."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @staticmethod
    def limits_of(backend: Backend) -> TileLimits:
        return backend.limits

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        return tiles.plan(self.job.x, self.job.y, limits, self.job.mirrored)

    def local_tiles(self, backends: list[Backend]) -> Iterable[Tile]:
        """The tiles to `perform` with these back ends."""
        return self.tiles(self.job.tile_limits(*map(self.limits_of, backends)))

    def work_in(self, tile: Tile) -> float:
        return self.job.work_in(tile)

    @property
    def work(self) -> float:
        return self.job.work

    @abstractmethod
    def request(self, tile: Tile) -> Any:
        """What `compute` must know of this reduction. It is asked for as late as possible."""

    @staticmethod
    @abstractmethod
    def compute(job: Job, tile: Tile, request: Any, backend: Backend, threads: Threads) -> Any:
        """A tile's result: an array of the back end, an iterator of NumPy values, or None."""

    @abstractmethod
    def collect(self, tile: Tile, result: Any, backend: Backend, threads: Threads) -> None: ...

    def perform(self, backend: Backend, tile: Tile, threads: Threads) -> float:
        """All three steps on the calling thread. Returns the work done."""
        self.collect(
            tile, self.compute(self.job, tile, self.request(tile), backend, threads), backend, threads
        )
        return self.work_in(tile)


class Cores(NamedTuple):
    """An executor that runs the CPU's kernels on its `threads`, in place of one with so many `gpus`."""

    executor: "Executor"
    threads: int = 1
    gpus: int = 0


class Executor(ABC):
    def with_cpu_kernels(self) -> Cores | None:
        """For a reduction that only those kernels compute. None where the caller's options forbid them."""
        return None

    @abstractmethod
    def run(self, reduction: Reduction) -> None:
        """Take every tile through the reduction, and report the progress."""

    @abstractmethod
    def for_copying(self, on_host: bool) -> "Executor":
        """An executor that reports nothing, on the caller's own cores or else on the same GPU as this one."""
