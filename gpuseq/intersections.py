"""Exact intersection sizes of sets that are the rows of sparse matrices."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.blocks import Block

Counter: TypeAlias = Callable[[slice], NDArray]
"""Gives the intersections of some consecutive sets of one side with every set of the other."""


def members(block: Block, weights: NDArray | None = None) -> csr_array:
    """A row for each set, and a column for each item, holding its weight or 1."""
    values = np.ones(len(block.codes), np.int64) if weights is None else weights[block.codes]
    return csr_array((values, block.codes, block.set_offsets), shape=(len(block.sizes), block.vocabulary))


def counter(a: csr_array, b: csr_array) -> Counter:
    holders = b.T.tocsr()
    return lambda rows: (a[rows] @ holders).toarray()
