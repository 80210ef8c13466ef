"""The usual method: a scalar loop that reads each cost from a table of distinct sets."""

from collections.abc import Callable

import numba
import numpy as np
from scipy.sparse import csr_array

import gpuseq
from benchmarks.common import best_seconds, cells
from gpuseq.sequences import ragged

SAMPLE_SETS = 6000
"""The table grows with the square of this, so the loop gets only the first sequences of a collection."""


def sample_of(X: gpuseq.Sequences) -> gpuseq.Sequences:
    return X[: max(2, int(np.searchsorted(X.sequence_offsets, SAMPLE_SETS)))]


def prepared(X: gpuseq.Sequences) -> Callable[[], np.ndarray]:
    """Build the table, and return the call that fills the matrix."""
    numbers: dict[bytes, int] = {}
    states = np.array(
        [numbers.setdefault(s.tobytes(), len(numbers)) for s in np.split(X.codes, X.set_offsets[1:-1])]
    )
    sets = [np.frombuffer(members, np.int32) for members in numbers]
    sizes = np.array([len(members) for members in sets])
    members = csr_array((np.ones(sizes.sum(), np.float32), np.concatenate(sets), ragged.offsets_of(sizes)))
    shared = (members @ members.T).tocoo()
    table = np.ones(shared.shape, np.float32)
    table[shared.coords] = 1 - shared.data / (sizes[shared.row] + sizes[shared.col] - shared.data)
    np.fill_diagonal(table, 0)
    return lambda: _matrix(X.sequence_offsets, states.astype(np.uint32), table)


def rate(X: gpuseq.Sequences, with_table: bool) -> float:
    """Cells a second on a sample, after checking its values against ours."""
    sample = sample_of(X)
    run = prepared(sample)
    np.testing.assert_allclose(run(), gpuseq.cdist(sample), rtol=1e-5, atol=1e-4)
    return cells(sample) / best_seconds((lambda: prepared(sample)()) if with_table else run, 0.2, 1)


@numba.njit(fastmath=True)
def _matrix(offsets: np.ndarray, states: np.ndarray, table: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(offsets) - 1, len(offsets) - 1))
    G = np.empty(len(states))
    for a in range(len(distances)):
        for b in range(a):
            rows, columns = states[offsets[a] : offsets[a + 1]], states[offsets[b] : offsets[b + 1]]
            G[: len(columns)] = left = 0.0
            for state in rows:
                costs, diagonal, left = table[state], 0.0, 0.0
                for j in range(len(columns)):
                    paired, diagonal = diagonal + 2 - costs[columns[j]], G[j]
                    G[j] = left = max(left, max(paired, diagonal))
            distances[a, b] = distances[b, a] = len(rows) + len(columns) - left
    return distances
