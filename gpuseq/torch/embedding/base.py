"""What an encoder can do, whatever model makes its vectors."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from gpuseq.measure import Measure
from gpuseq.search.neighbors import kneighbors
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.times import with_times
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress, reporting
from gpuseq.torch.batches import SetBatch
from gpuseq.torch.embedding.figures import NEIGHBORS, SHORTLIST, described
from gpuseq.torch.embedding.readout import Readout

_MEMBERS_AT_ONCE = _PAIRS_AT_ONCE = 1 << 16


class Encoder(nn.Module):
    """Maps sequences of sets to unit vectors whose cosines follow a measure. A subclass gives `forward`.

    Attributes:
        dimensions: The size of a vector.
        measure: The measure that it follows.
        figures: What `fit_encoder` measured on the sequences that it held out.
    """

    def __init__(self, dimensions: int, measure: Measure) -> None:
        super().__init__()
        self.dimensions, self.measure = dimensions, measure
        self.figures: dict[str, float] = {}
        self.readout = Readout(measure)

    @property
    def device(self) -> torch.device:
        return self.readout.knots.device

    @torch.no_grad()
    def encode(self, X: SequencesLike | SetBatch, *, progress: Progress = False) -> NDArray[np.float32]:
        """The vectors of any number of sequences, as a NumPy array: (len(X), dimensions)."""
        X = as_sequences(X)
        require_memory((len(X), self.dimensions), np.float32, "the vectors", "encode a slice at a time")
        vectors = np.empty((len(X), self.dimensions), np.float32)
        with reporting(progress, len(X), "vectors") as report, evaluating(self):
            for rows in parts_of(X):
                vectors[rows] = self(X[rows]).float().cpu().numpy()
                report(rows.stop)
        return vectors

    def cdist(
        self, X: SequencesLike | SetBatch, Y: SequencesLike | SetBatch | None = None
    ) -> NDArray[np.float32]:
        """A prediction of `gpuseq.cdist(X, Y, measure=self.measure)`, from the vectors and the lengths."""
        X = as_sequences(X)
        Y = X if Y is None else as_sequences(Y)
        require_memory((len(X), len(Y)), np.float32, "the matrix", "search the vectors of encode instead")
        vectors = self.encode(X)
        matrix = vectors @ (vectors if Y is X else self.encode(Y)).T
        n, m, step = X.lengths[:, None], Y.lengths, 1 + _PAIRS_AT_ONCE // max(len(Y), 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            matrix[rows] = self.readout(matrix[rows], n[rows], m)
        if Y is X:
            np.fill_diagonal(matrix, 0)
        return matrix

    def describe(self) -> str:
        """`figures` as a table, and in words whether training helped."""
        return described(self.figures)

    def search_times(self, queries: SequencesLike, corpus: SequencesLike, **engine: Any) -> dict[str, float]:
        """The seconds that finding 10 neighbours takes for each query: "exact", and through a "shortlist".

        The latter encodes the queries, finds the 100 nearest of the corpus's vectors, which are made
        beforehand, and ranks those exactly. `engine` holds keywords for `kneighbors`.
        """
        queries, corpus = pack(queries), pack(corpus)
        if not len(queries) or not len(corpus):
            raise ValueError("timing a search needs at least one query and one sequence to search")
        vectors = torch.from_numpy(self.encode(corpus))

        def shortlists() -> NDArray:
            parts = torch.from_numpy(self.encode(queries)).split(1 + (1 << 24) // len(corpus))
            return torch.cat(
                [(p @ vectors.T).topk(min(SHORTLIST, len(corpus))).indices for p in parts]
            ).numpy()

        def seconds(candidates: Callable) -> float:
            start, k = time.perf_counter(), min(NEIGHBORS, len(corpus))
            kneighbors(queries, corpus, k, candidates=candidates(), measure=self.measure, **engine)
            return (time.perf_counter() - start) / len(queries)

        # The fastest run leaves out what is paid once, such as compiling a kernel.
        ways = {"exact": lambda: None, "shortlist": shortlists}
        return {name: min(seconds(candidates) for _ in range(3)) for name, candidates in ways.items()}


class ModuleEncoder(Encoder):
    """A user's `module`, which maps what `collate` makes of some sequences to a vector for each."""

    def __init__(self, module: nn.Module, collate: Callable, measure: Measure, sample: Sequences) -> None:
        super().__init__(0, measure)
        self.module, self.collate = module, collate
        self.readout.to(next(chain(module.parameters(), self.buffers())).device)
        with torch.no_grad(), evaluating(self):
            self.dimensions = self(sample).shape[1]

    def forward(self, X: SequencesLike | SetBatch) -> Tensor:
        X = as_sequences(X)
        batch = self.collate(X)
        vectors = self.module(batch.to(self.device) if hasattr(batch, "to") else batch)
        if not isinstance(vectors, Tensor) or vectors.ndim != 2 or len(vectors) != len(X):
            got = (
                f"the shape {tuple(vectors.shape)}" if isinstance(vectors, Tensor) else type(vectors).__name__
            )
            raise ValueError(
                f"the module must give a vector for each sequence, as a tensor of ({len(X)}, dimensions); "
                f"got {got}"
            )
        return normalize(vectors.as_subclass(Tensor))


def as_sequences(X: SequencesLike | SetBatch) -> Sequences:
    if not isinstance(X, SetBatch):
        return pack(X)
    batch = X.to("cpu")
    filled = ~batch.padding_mask
    sets = Sequences.from_codes(
        batch.lengths.numpy(), batch.sizes[filled].numpy(), batch.codes.numpy(), batch.items
    )
    return sets if batch.times is None else with_times(sets, batch.times[filled].numpy(), np.zeros(len(sets)))


def parts_of(X: Sequences) -> list[slice]:
    """Runs of sequences whose features fit in the cache."""
    work = X.set_offsets[X.sequence_offsets] + X.sequence_offsets + 16 * np.arange(len(X) + 1)
    cuts = np.unique([*np.searchsorted(work, np.arange(0, work[-1], _MEMBERS_AT_ONCE)), len(X)])
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off dropout and the like, and afterwards leave each part as it was."""
    modes = [(part, part.training) for part in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def checked_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
