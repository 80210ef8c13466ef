"""The model from a sequence of sets to a unit vector."""

import os
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from gpuseq.measure import MeasureLike, as_measure
from gpuseq.measure.timing import times_or_positions
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import SequencesLike
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.sequences.times import require_all_timed
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import require_memory
from gpuseq.torch.batches import SetBatch
from gpuseq.torch.embedding import storage
from gpuseq.torch.embedding.base import Encoder, as_sequences, checked_device
from gpuseq.torch.embedding.gated_sums import GatedSums
from gpuseq.torch.embedding.profiles import SEQUENCE_FEATURES, Profiles, own_rows, profile

MAX_DIMENSIONS = 4096
# Sums are up to WIDENING times as wide as the vectors, but need be no wider than WIDE.
WIDENING, WIDE = 8, 2048
SEGMENTS, HIDDEN, SET_HIDDEN = 16, 32, 64
WAVES, PLACES = 8, 32
MASS_POWER, BUMP_WIDTH = 0.6, 0.12
SET_FEATURES, ENTRY_FEATURES = 4 + 3 * WAVES + SEQUENCE_FEATURES, 5 + SEQUENCE_FEATURES


class SequenceEncoder(Encoder):
    """Maps sequences of sets to unit vectors whose cosines follow a measure. `fit_encoder` trains one.

    Each item has a random code, which is cut into segments. One small network turns each set's place and size
    into a *gate* for each segment, and a second adjusts the gates of an item that recurs. The gated codes
    are summed, a third network adds what the sequence as a whole says, and the sum is projected to the
    vector. Untrained, this is close to a random projection of the position histogram.

    Args:
        items: The items that get a code of their own, such as `X.items`. Any other item's code is put
            together from spare segments by hashing, so it still matches itself.
        dimensions: The size of a vector.
        measure: The measure to follow. Its item weights and hierarchy apply to the input, times count if it
            is timed, and "bag" ignores order.
        seed: For the first weights; None draws fresh ones.
    """

    design = 2
    # The times that the model learned from, as quantiles, and whether they were real times or positions.
    clock: list[float] | None = None
    has_times = False

    def __init__(
        self,
        items: Iterable[Hashable],
        dimensions: int = 512,
        *,
        measure: MeasureLike = "edit",
        seed: int | None = 0,
    ) -> None:
        super().__init__(whole_number("dimensions", dimensions, 1, MAX_DIMENSIONS), as_measure(measure))
        self.items = tuple(dict.fromkeys(items))
        self._rows = {item: row for row, item in enumerate(self.items)}
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(1 << 63)))
            self._build()

    def _build(self) -> None:
        # With a column for each item, and a few for unseen ones, a segment already keeps all codes apart.
        roomy = SEGMENTS * (len(self.items) + 16)
        width = max(self.dimensions, min(WIDENING * self.dimensions, WIDE, roomy))
        self._spare = max(width, 256)
        codes = self._random_table(SEGMENTS, -(-width // SEGMENTS))
        self.table = nn.Parameter(rounded_codes(codes))
        # The logarithm of how many training sequences hold each row's item.
        self.popularity = nn.Buffer(torch.zeros(codes.shape[1]))
        # Mixing the bumps spreads each position over all segments, which evens out the codes' noise.
        self.mixing = nn.Buffer(torch.linalg.qr(torch.randn(SEGMENTS, SEGMENTS))[0].contiguous())
        self.places = nn.Parameter(torch.zeros(3 * PLACES, SET_HIDDEN))
        self.set_gates = _Network(SET_FEATURES, SEGMENTS, gain=0.3, hidden=SET_HIDDEN).quiet()
        self.recurrence = nn.Linear(SEGMENTS, HIDDEN, bias=False)
        self.entry_gates = _Network(ENTRY_FEATURES, 1 + SEGMENTS, gain=0.3).quiet()
        self.context = nn.Linear(SET_HIDDEN, HIDDEN, bias=False)
        self.summary = _Network(SEQUENCE_FEATURES, width, gain=0.2 / width**0.5)
        self.projection = None
        if width > self.dimensions:
            self.projection = nn.Parameter(torch.randn(width, self.dimensions) / width**0.5)

    def _random_table(self, segments: int, columns: int) -> Tensor:
        """With a row for each of `items`, one for empty sets, and the spare ones."""
        shape = segments, len(self.items) + 1 + self._spare, columns
        require_memory((3, *shape), np.float32, "the items' codes", "take fewer items or dimensions")
        return torch.randn(shape)

    def extra_repr(self) -> str:
        return f"{len(self.items):,} items, {self.dimensions} dimensions, {self.measure}"

    @property
    def is_untrained(self) -> bool:
        return self.design > 1 and not self.places.any()

    def profile(self, X: SequencesLike | SetBatch) -> Profiles:
        """The features of `X`. A training loop can make these once, and index them for each batch."""
        X = as_sequences(X)
        return profile(X, self.measure, self._rows_of, self._on_clock(X))

    def _rows_of(self, items: tuple) -> NDArray[np.int64]:
        refuse_respelled(items, self._rows, "these sequences and the model")
        own, digests = own_rows(items, self._rows)
        rows = np.tile(own, (len(self.table), 1))
        rows[:, own < 0] = len(self.items) + 1 + self._hashed(digests) % self._spare
        return rows

    def _hashed(self, digests: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Each segment has a hash of its own, so two items that meet in one still differ in the others."""
        odd = 2 * np.arange(len(self.table), dtype=np.uint64)[:, None] + 1
        return digests * np.uint64(0x9E3779B97F4A7C15) ** odd >> np.uint64(32)

    def _on_clock(self, X: Sequences) -> NDArray[np.float64] | None:
        """For each set, the share of the training sets that came earlier."""
        if self.clock is None:
            return None
        require_all_timed(X, "a model that was trained under a timed measure")
        if (X.times is not None) != self.has_times and len(X.set_offsets) > 1:
            raise ValueError(
                "the model learned from times, and these sequences have none: use pack(..., times=)"
                if self.has_times
                else "these sequences have times, but the model's timed measure counted positions in training"
            )
        return np.interp(times_or_positions(X), self.clock, np.linspace(0, 1, len(self.clock)))

    def forward(self, X: SequencesLike | SetBatch | Profiles) -> Tensor:
        """The vectors of one batch, with gradients, on the model's device: (len(X), dimensions)."""
        sums = self.sums(X if isinstance(X, Profiles) else self.profile(X))
        return normalize(sums if self.projection is None else sums @ self.projection)

    def sums(self, profiles: Profiles) -> Tensor:
        """The vectors before their projection, and of any length."""
        hidden = self.set_gates.hidden(self._set_features(profiles), self._place_terms(profiles))
        gates = self._entry_gates(profiles, self._bumps(profiles) + self.set_gates.output(hidden))
        lengths = self._tensor(np.diff(profiles.set_offsets).clip(1))[:, None]
        context = self.context(self._totals(hidden, profiles.set_offsets) / lengths)
        summary = self.summary(self._tensor(profiles.sequences), context)
        return self._gated_sums(profiles, gates)[:, : summary.shape[1]] + summary

    def _bumps(self, profiles: Profiles) -> Tensor:
        """The gates that training starts from: a Gaussian around each set's time or relative position."""
        where = self._tensor(_places(profiles)[2] if self.clock is None else profiles.sets[:, 2])[:, None]
        centres = self._tensor((np.arange(SEGMENTS) + 0.5) / SEGMENTS)
        return normalize((((where - centres) / BUMP_WIDTH).square() / -2).exp()) @ self.mixing * SEGMENTS**0.5

    def _set_features(self, profiles: Profiles) -> Tensor:
        before, after, relative = _places(profiles)
        sets, angles = self._tensor(profiles.sets), self._tensor(np.pi * np.arange(1, 2 * WAVES + 1))
        columns = [
            self._tensor(np.log1p(np.column_stack([before, after]))),
            sets[:, :2],
            (self._tensor(relative)[:, None] * angles[:WAVES]).cos(),
            (sets[:, 2:] * angles).cos(),
            self._tensor(np.repeat(profiles.sequences, np.diff(profiles.set_offsets), axis=0)),
        ]
        return torch.cat(columns, 1)

    def _place_terms(self, profiles: Profiles) -> Tensor:
        """A learned term for each count of sets before, after and in all, as exact places can matter."""
        before, after, _ = _places(profiles)
        counts = np.column_stack([before, after, before + after]).clip(max=PLACES - 1)
        return embedding_bag(self._tensor(counts + PLACES * np.arange(3)), self.places, mode="sum")

    def _entry_features(self, profiles: Profiles) -> Tensor:
        owners, counts = ragged.owners(profiles.entry_offsets), np.diff(profiles.member_offsets)
        mean_shares = profiles.masses * np.diff(profiles.set_offsets)[owners] / counts
        amounts = [profiles.masses, counts, mean_shares, profiles.weights[profiles.items]]
        columns = [
            self._tensor(np.column_stack(amounts).astype(np.float32)).log(),
            self.popularity[self._tensor(profiles.rows[0, profiles.items])][:, None],
            self._tensor(np.take(profiles.sequences, owners, axis=0)),
        ]
        return torch.cat(columns, 1)

    def _entry_gates(self, profiles: Profiles, set_gates: Tensor) -> Tensor:
        offsets = profiles.member_offsets
        entries = ragged.owners(offsets)
        weights = self._tensor(profiles.shares / np.bincount(entries, profiles.shares)[entries])
        members = set_gates.index_select(0, self._tensor(profiles.member_sets)) * weights[:, None]
        means = self._totals(members, offsets)
        changes = self.entry_gates(self._entry_features(profiles), self.recurrence(means))
        scales = self._tensor(amplitudes(profiles)) * (0.3 * changes[:, 0]).clamp(-8, 8).exp()
        return (means + changes[:, 1:]) * scales[:, None]

    def _gated_sums(self, profiles: Profiles, gates: Tensor) -> Tensor:
        rows = self._tensor(np.take(profiles.rows, profiles.items, axis=1))
        sums = GatedSums.apply(self.table, gates.T, rows, self._tensor(profiles.entry_offsets))
        return sums.transpose(0, 1).flatten(1)

    def _totals(self, values: Tensor, offsets: NDArray) -> Tensor:
        totals = values.new_zeros(len(offsets) - 1, values.shape[1])
        return totals.index_add(0, self._tensor(ragged.owners(offsets)), values)

    def _tensor(self, array: NDArray) -> Tensor:
        dtype = self.table.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.table.device)

    @torch.no_grad()
    def standardize(self, profiles: Profiles) -> None:
        """Centre and scale the networks' inputs on a sample, before training."""
        self.set_gates.standardize(self._set_features(profiles))
        self.entry_gates.standardize(self._entry_features(profiles))
        self.summary.standardize(self._tensor(profiles.sequences))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one safetensors file, with its items, measure and figures."""
        names = "design", "items", "dimensions", "measure", "figures", "clock", "has_times"
        storage.write_model(path, self.state_dict(), {name: getattr(self, name) for name in names})

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: torch.device | str = "cpu") -> "SequenceEncoder":
        """Read what `save` wrote. Nothing in the file is run."""
        from gpuseq.torch.embedding.first_design import FirstDesign

        with storage.reading_model(path) as (tensors, settings):
            kind: Any = {1: FirstDesign, 2: cls}[settings.get("design", 1)]
            encoder = kind(settings["items"], settings["dimensions"], measure=settings["measure"])
            encoder.load_state_dict(tensors)
            encoder.figures = settings["figures"]
            encoder.clock, encoder.has_times = settings.get("clock"), settings.get("has_times", False)
        return encoder.to(checked_device(device))

    def __setstate__(self, state: dict[str, Any]) -> None:
        from gpuseq.torch.embedding.first_design import FirstDesign

        super().__setstate__(state)
        if "gates" in self._modules:  # The first release pickled its model under this class's name.
            self.__class__ = FirstDesign


class _Network(nn.Module):
    """One hidden layer over standardised inputs. `gain` scales the output, and so the steps that it takes."""

    def __init__(self, inputs: int, outputs: int, gain: float, hidden: int = HIDDEN) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(inputs)), nn.Buffer(torch.ones(inputs))
        self.layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
        self.gain = gain

    @torch.no_grad()
    def quiet(self) -> "_Network":
        """Start with an output near 0."""
        for parameter in self.layers[2].parameters():
            parameter.mul_(0.1)
        return self

    def standardize(self, sample: Tensor) -> None:
        if len(sample) > 1:
            # Without a floor, a feature that is constant in the sample would swamp the others on new data.
            self.spread.copy_(sample.std(0).clamp(min=0.2))
            self.mean.copy_(sample.mean(0))

    def hidden(self, features: Tensor, added: Tensor | float) -> Tensor:
        return self.layers[0]((features - self.mean) / self.spread).add_(added).relu_()

    def output(self, hidden: Tensor) -> Tensor:
        return self.gain * self.layers[2](hidden)

    def forward(self, features: Tensor, added: Tensor | float = 0) -> Tensor:
        return self.output(self.hidden(features, added))


def amplitudes(profiles: Profiles) -> NDArray[np.float64]:
    """How much each entry counts before training. A sequence's squares add up to 1."""
    owners, powers = ragged.owners(profiles.entry_offsets), profiles.masses**MASS_POWER
    return powers / np.sqrt(np.bincount(owners, powers**2))[owners]


def rounded_codes(table: Tensor) -> Tensor:
    """Codes of unit length, in values that 16 bits hold, which halves the model's file."""
    return (normalize(table, dim=2) / len(table) ** 0.5).half().to(table.dtype)


def _places(profiles: Profiles) -> tuple[NDArray, NDArray, NDArray]:
    """For each set: the sets before it, the sets after it, and its relative position."""
    lengths = np.diff(profiles.set_offsets)
    before, lengths = ragged.positions(profiles.set_offsets), np.repeat(lengths, lengths)
    return before, lengths - 1 - before, (before + 0.5) / lengths
