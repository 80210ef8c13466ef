"""Class or cluster labels of any type, as numbers; and weights for the sequences in each class."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.sequences import one_per_sequence
from gpuseq.sequences.packing import is_missing

_LARGEST_CASE_WEIGHT = 1e290
"""So that no total of weights overflows."""


def number_labels(
    labels: Iterable[Any], count: int, name: str = "labels"
) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct labels, sorted if they can be, with None for missing ones; and each sequence's number."""
    listed = one_per_sequence(labels, count, name).tolist()
    given = [None if is_missing(label) else label for label in listed]
    names = list(dict.fromkeys(given))
    with suppress(TypeError):
        names = sorted(names, key=lambda label: (label is None, label))
    numbers = {label: number for number, label in enumerate(names)}
    return names, np.fromiter(map(numbers.__getitem__, given), np.intp, count)


def case_weights(
    weights: ArrayLike | None, groups: NDArray[np.intp], names: list[Any]
) -> NDArray[np.float64]:
    """A checked weight for each sequence, 1 by default. `groups` and `names` come from `number_labels`."""
    if weights is None:
        return np.ones(len(groups))
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"weights must be numbers, in the order of the sequences: {error}") from None
    if values.shape != groups.shape:
        raise ValueError(f"there are {len(groups):,} sequences, but the weights have shape {values.shape}")
    if len(bad := np.flatnonzero(~((values >= 0) & (values <= _LARGEST_CASE_WEIGHT)))):
        raise ValueError(
            f"the weight of sequence {bad[0]} is {values[bad[0]]}; "
            f"it must be from 0 to {_LARGEST_CASE_WEIGHT:g}"
        )
    if len(empty := np.flatnonzero(np.bincount(groups, values) == 0)):
        raise ValueError(f"every weight in the group {names[empty[0]]!r} is 0, so it has no mean")
    return values
