"""What an index holds: a few immutable collections, the oldest and largest first.

A change makes new segments and leaves the old ones alone, so a search under way is not disturbed. An addition
becomes a small segment, and a removal only clears a flag. So the large ones keep what was prepared for them.
"""

from collections.abc import Hashable
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, replaced
from gpuseq.sequences.ids import as_list, joined
from gpuseq.sequences.joining import end_to_end

_GROWTH, _SMALL = 8, 500
"""A segment is merged with the next unless it is this many times as large, and has this many sequences."""


class Segment(NamedTuple):
    sequences: Sequences
    rows: dict[Hashable, int]  # by id, whether removed or not
    is_held: NDArray[np.bool_]
    held: int

    @classmethod
    def of(cls, X: Sequences) -> "Segment":
        rows = dict(zip(as_list(X.ids), range(len(X)), strict=True))
        return cls(_without_unused_items(X), rows, np.ones(len(X), bool), len(X))

    def rows_of(self, ids: list) -> NDArray[np.int64]:
        """-1 for an id that it does not hold."""
        rows = np.fromiter(map(self.rows.get, ids, repeat(-1)), np.int64, len(ids))
        return np.where(self.is_held[rows], rows, -1)

    def without(self, rows: NDArray[np.int64]) -> "Segment":
        if not len(rows):
            return self
        is_held = self.is_held.copy()
        is_held[rows] = False
        return self._replace(is_held=is_held, held=self.held - len(rows))

    @property
    def remaining(self) -> Sequences:
        return self.sequences if self.held == len(self.sequences) else self.sequences[self.is_held]


def as_one(segments: tuple[Segment, ...]) -> Sequences:
    parts = [segment.remaining for segment in segments]
    return parts[0] if len(parts) == 1 else end_to_end(parts, joined([part.ids for part in parts]), True)


def tidied(segments: list[Segment]) -> tuple[Segment, ...]:
    """Merged where they are of like size, and rebuilt where half is removed. So there are only ever a few."""
    groups: list[tuple[Segment, ...]] = []
    for segment in filter(lambda segment: segment.held, segments):
        groups.append((segment,))
        while len(groups) > 1 and _held(groups[-2]) < max(_GROWTH * _held(groups[-1]), _SMALL):
            groups[-2:] = [groups[-2] + groups[-1]]
    return tuple(
        group[0]
        if len(group) == 1 and 2 * group[0].held > len(group[0].sequences)
        else Segment.of(as_one(group))
        for group in groups
    )


def _held(group: tuple[Segment, ...]) -> int:
    return sum(segment.held for segment in group)


def _without_unused_items(X: Sequences) -> Sequences:
    """Otherwise the items of removed sequences would pile up for ever."""
    used = np.zeros(len(X.items), bool)
    used[X.codes] = True
    if 2 * used.sum() >= len(used):
        return X
    items = tuple(map(X.items.__getitem__, np.flatnonzero(used).tolist()))
    return replaced(X, codes=(np.cumsum(used, dtype=np.int32) - 1)[X.codes], items=items)
