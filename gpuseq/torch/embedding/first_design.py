"""The model that files of format 1 hold. Its vectors must never change."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from gpuseq.sequences import ragged
from gpuseq.torch.embedding.encoder import SequenceEncoder, _Network
from gpuseq.torch.embedding.profiles import SEQUENCE_FEATURES, Profiles

SEGMENTS, WAVES = 16, 4


class FirstDesign(SequenceEncoder):
    """One network makes an item's gates, from a cosine series of where it lies. Nothing is projected."""

    design = 1
    projection = None

    def _build(self) -> None:
        self._spare = 2 * self.dimensions
        columns = -(-self.dimensions // SEGMENTS)
        self.table = nn.Parameter(self._random_table(-(-self.dimensions // columns), columns))
        self.gates = _Network(2 + WAVES + SEQUENCE_FEATURES, len(self.table), gain=0.3)
        self.summary = _Network(SEQUENCE_FEATURES, self.dimensions, gain=0.2 / self.dimensions**0.5)

    def _hashed(self, digests: NDArray[np.uint64]) -> NDArray[np.uint64]:
        return digests

    def sums(self, profiles: Profiles) -> Tensor:
        gates = 1 + self.gates(self._entry_features(profiles))
        gates = gates * self._tensor(np.sqrt(profiles.masses).astype(np.float32))[:, None]
        summary = self.summary(self._tensor(profiles.sequences))
        return self._gated_sums(profiles, gates)[:, : self.dimensions] + summary

    def _entry_features(self, profiles: Profiles) -> Tensor:
        owners, entries = ragged.owners(profiles.entry_offsets), ragged.owners(profiles.member_offsets)
        angles = np.pi * (profiles.positions + 0.5) / np.diff(profiles.set_offsets)[owners[entries]]
        totals, counts = np.bincount(entries, profiles.shares), np.diff(profiles.member_offsets)
        waves = [
            np.bincount(entries, profiles.shares * np.cos(k * angles)) / totals for k in range(1, WAVES + 1)
        ]
        columns = [np.log(profiles.masses), np.log(counts), *waves, profiles.sequences[owners]]
        return self._tensor(np.column_stack(columns).astype(np.float32))
