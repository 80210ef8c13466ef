"""The model from a sequence of sets to a unit vector."""

import os
from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from gpuseq.measure import MeasureLike, as_measure
from gpuseq.sequences import ragged
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress, reporting
from gpuseq.torch.embedding import storage
from gpuseq.torch.embedding.gated_sums import GatedSums
from gpuseq.torch.embedding.profiles import ITEM_FEATURES, SEQUENCE_FEATURES, Profiles, profile
from gpuseq.torch.embedding.readout import Readout

MAX_DIMENSIONS = 4096
GATES, HIDDEN = 16, 32
_MEMBERS_AT_ONCE = _PAIRS_AT_ONCE = 1 << 16


class SequenceEncoder(nn.Module):
    """Maps sequences of sets to unit vectors whose cosines follow a measure. `fit_encoder` trains one.

    A vector is a sum of item embeddings. Each is cut into segments, and a small network scales each by
    how much of the item the sequence has, and where. A second network adds what the length and the set
    sizes say. Untrained, it is close to a random projection of the item histogram's square root.

    Args:
        items: The items that get an embedding of their own, such as `X.items`. Any other item is hashed
            to one of `2 * dimensions` spare embeddings, so it still matches itself.
        dimensions: The size of a vector.
        measure: The measure to follow. Its item weights apply to the input, and "bag" ignores order.
        seed: For the first weights; None draws fresh ones.

    Attributes:
        figures: What `fit_encoder` measured on the sequences that it held out.
    """

    def __init__(
        self,
        items: Iterable[Hashable],
        dimensions: int = 512,
        *,
        measure: MeasureLike = "edit",
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        self.items = tuple(dict.fromkeys(items))
        self.dimensions = whole_number("dimensions", dimensions, 1, MAX_DIMENSIONS)
        self.measure = as_measure(measure)
        self.figures: dict[str, float] = {}
        self._rows = {item: row for row, item in enumerate(self.items)}
        self._spare = 2 * self.dimensions
        width = -(-self.dimensions // GATES)
        shape = -(-self.dimensions // width), len(self.items) + 1 + self._spare, width
        require_memory(shape, np.float32, "the item embeddings", "take fewer items or dimensions")
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(1 << 63)))
            self.table = nn.Parameter(torch.randn(shape) / self.dimensions**0.5)
            self.gates = _Network(ITEM_FEATURES + SEQUENCE_FEATURES, shape[0], gain=0.3)
            self.summary = _Network(SEQUENCE_FEATURES, self.dimensions, gain=0.2 / self.dimensions**0.5)
            self.readout = Readout(self.measure)

    def extra_repr(self) -> str:
        return f"{len(self.items):,} items, {self.dimensions} dimensions, {self.measure}"

    def profile(self, X: SequencesLike) -> Profiles:
        """The features of `X`. A training loop can make these once, and `select` each batch."""
        return profile(pack(X), self.measure, self._rows, self._spare)

    def standardize(self, profiles: Profiles) -> None:
        """Centre and scale the networks' inputs on a sample, before training."""
        self.gates.standardize(self._entry_features(profiles))
        self.summary.standardize(self._tensor(profiles.sequences))

    def forward(self, X: SequencesLike | Profiles) -> Tensor:
        """The vectors of one batch, with gradients, on the model's device: (len(X), dimensions)."""
        profiles = X if isinstance(X, Profiles) else self.profile(X)
        rows, offsets = self._tensor(profiles.rows), self._tensor(profiles.offsets)
        gates = (1 + self.gates(self._entry_features(profiles))) * self._tensor(profiles.amplitudes)[:, None]
        sums = GatedSums.apply(self.table, gates.T, rows, offsets).transpose(0, 1).flatten(1)
        summary = self.summary(self._tensor(profiles.sequences))
        return normalize(sums[:, : self.dimensions] + summary)

    @torch.no_grad()
    def encode(self, X: SequencesLike, *, progress: Progress = False) -> NDArray[np.float32]:
        """The vectors of any number of sequences, as a NumPy array: (len(X), dimensions)."""
        X = pack(X)
        require_memory((len(X), self.dimensions), np.float32, "the vectors", "encode a slice at a time")
        vectors = np.empty((len(X), self.dimensions), np.float32)
        work = X.set_offsets[X.sequence_offsets] + X.sequence_offsets + 16 * np.arange(len(X) + 1)
        cuts = np.unique([*np.searchsorted(work, np.arange(0, work[-1], _MEMBERS_AT_ONCE)), len(X)])
        with reporting(progress, len(X), "vectors") as report:
            for start, stop in pairwise(cuts.tolist()):
                vectors[start:stop] = self(X[start:stop]).float().cpu().numpy()
                report(stop)
        return vectors

    def cdist(self, X: SequencesLike, Y: SequencesLike | None = None) -> NDArray[np.float32]:
        """A prediction of `gpuseq.cdist(X, Y, measure=self.measure)`, from the vectors and the lengths."""
        X = pack(X)
        Y = X if Y is None else pack(Y)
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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one safetensors file, with its items, measure and figures."""
        settings = {name: getattr(self, name) for name in ("items", "dimensions", "measure", "figures")}
        storage.write_model(path, self.state_dict(), settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device | str = "cpu") -> "SequenceEncoder":
        """Read what `save` wrote. Nothing in the file is run."""
        with storage.reading_model(path) as (tensors, settings):
            encoder = cls(settings["items"], settings["dimensions"], measure=settings["measure"])
            encoder.load_state_dict(tensors)
            encoder.figures = settings["figures"]
        return encoder.to(checked_device(device))

    def _entry_features(self, profiles: Profiles) -> Tensor:
        sequences = np.take(profiles.sequences, ragged.owners(profiles.offsets), axis=0)
        return self._tensor(np.hstack([profiles.items, sequences]))

    def _tensor(self, array: NDArray) -> Tensor:
        dtype = self.table.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.table.device)


class _Network(nn.Module):
    """One hidden layer over standardised inputs. `gain` scales the output, and so the steps that it takes."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(inputs)), nn.Buffer(torch.ones(inputs))
        self.layers = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
        self.gain = gain

    def standardize(self, sample: Tensor) -> None:
        if len(sample) > 1:
            # Without a floor, a feature that is constant in the sample would swamp the others on new data.
            self.spread.copy_(sample.std(0).clamp(min=0.2))
            self.mean.copy_(sample.mean(0))

    def forward(self, features: Tensor) -> Tensor:
        return self.gain * self.layers((features - self.mean) / self.spread)


def checked_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
