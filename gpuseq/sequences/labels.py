"""Class or cluster labels of any type, as numbers."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import one_per_sequence
from gpuseq.sequences.packing import is_missing


def number_labels(labels: Iterable[Any], count: int) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct labels, sorted if they can be, with None for missing ones; and each sequence's number."""
    listed = one_per_sequence(labels, count, "labels").tolist()
    given = [None if is_missing(label) else label for label in listed]
    names = list(dict.fromkeys(given))
    with suppress(TypeError):
        names = sorted(names, key=lambda name: (name is None, name))
    numbers = {name: number for number, name in enumerate(names)}
    return names, np.fromiter(map(numbers.__getitem__, given), np.intp, count)
