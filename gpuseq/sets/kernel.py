"""Compiled counting of intersections, in one of three ways for each item, by how many indexed sets hold it.

A frequent item adds a row of bytes to all the counts at once. A rarer one adds 1 to the count of each holder.
For the rarest, a fixed number of holders is first copied to a queue: there is then no loop whose end the
processor could mispredict, so it can wait for several cache misses at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.simd.compiling import compiled

_RAREST = 8
_FREQUENT_SHARE = 32
"""An item is frequent if one set in this many holds it. So its row takes at most this many bytes a holder."""
_BATCH = 255
"""Items that are counted together: as many as a byte can count."""


class Holders(NamedTuple):
    """Item `t` is in `sets[offsets[t]:offsets[t + 1]]`; if it is frequent, `marks[rows[t]]` marks those."""

    offsets: NDArray
    sets: NDArray
    rows: NDArray[np.int32]
    marks: NDArray[np.uint8]


def index(sets: csr_array) -> Holders:
    holders = sets.T.tocsr()
    frequent = np.flatnonzero(np.diff(holders.indptr) > max(sets.shape[0] // _FREQUENT_SHARE, _RAREST))
    rows = np.full(sets.shape[1], -1, np.int32)
    rows[frequent] = np.arange(len(frequent))
    marks = holders[frequent].toarray().view(np.uint8)
    return Holders(holders.indptr, np.pad(holders.indices, (0, _RAREST)), rows, marks)


@compiled
def count_common(set_offsets: NDArray, codes: NDArray, holders: Holders, common: NDArray) -> None:
    """Add to `common[i, j]` the intersection of set `i` of `set_offsets` and `codes` with indexed set `j`."""
    offsets, sets, rows, marks = holders
    unsigned = np.uint64  # Numba tests a signed index for being negative
    width = common.shape[1]
    pending, queue = np.zeros(width, np.uint8), np.empty(_BATCH * _RAREST, sets.dtype)
    for i in range(len(common)):
        for start in range(set_offsets[i], set_offsets[i + 1], _BATCH):
            queued, marked = 0, False
            for item in codes[start : min(start + _BATCH, set_offsets[i + 1])]:
                first, stop = offsets[unsigned(item)], offsets[unsigned(item + 1)]
                if stop - first <= _RAREST:
                    for k in range(_RAREST):
                        queue[unsigned(queued + k)] = sets[unsigned(first + k)]
                    queued += stop - first
                elif rows[item] < 0:
                    for holder in sets[first:stop]:
                        common[i, unsigned(holder)] += 1
                else:
                    marked, row = True, rows[item]
                    for column in range(width):
                        pending[column] += marks[row, column]
            for k in range(queued):
                common[i, unsigned(queue[k])] += 1
            if marked:
                for column in range(width):
                    common[i, column] += pending[column]
                    pending[column] = 0
