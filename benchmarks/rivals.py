"""The edit distance of sequences of sets, as each peer computes it. Runs in the peers' environment only.

Each function prepares a peer's input, untimed, and returns the call to time, which gives the distances as a
square or a condensed matrix.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations

import edist.sed
import numba.typed
import numpy as np
import pandas as pd
import polars as pl
import tanat_utils

import gpuseq
from gpuseq.sequences import ragged

# Both packages ask the network for their latest version on import, and neither has a switch.
tanat_utils.check_latest_version = lambda name: None
sys.modules["sequenzo.version_check"] = None

import sequenzo  # noqa: E402
import tanat  # noqa: E402
from sequenzo.dissimilarity_measures.c_code import OMdistance  # noqa: E402
from tanat.metric import EditSequenceMetric, HammingEntityMetric  # noqa: E402
from tanat.metric.entity.type.hamming.kernels import hamming_dist_weighted  # noqa: E402
from tanat.metric.sequence.type.edit.kernels import compute_edit_matrix  # noqa: E402

Call = Callable[[], np.ndarray]

_workspace = tempfile.TemporaryDirectory()
tanat.set_workspace(_workspace.name)


def jaccard(a: frozenset | None, b: frozenset | None) -> float:
    """The cost of a step, as edist asks for it: None stands for the gap of an insertion or a deletion."""
    if a is None or b is None:
        return 1.0
    common = len(a & b)
    return 1 - common / (len(a) + len(b) - common) if a or b else 0.0


class States:
    """Sequences as the peers see them: each distinct set is a state, and a table holds the states' costs."""

    def __init__(self, X: gpuseq.Sequences) -> None:
        self.X, self.nested = X, list(X)
        self.numbers: dict[frozenset, int] = {}
        self.rows = [
            np.array([self.numbers.setdefault(members, len(self.numbers)) for members in sets], np.int32)
            for sets in self.nested
        ]

    @cached_property
    def table(self) -> np.ndarray:
        return gpuseq.cdist([[members] for members in self.numbers], measure="bag")

    @property
    def padded(self) -> np.ndarray:
        """States numbered from 1, and 0 after a sequence's end."""
        return np.array([np.pad(row + 1, (0, self.X.lengths.max() - len(row))) for row in self.rows])


def tanat_call(states: States) -> Call:
    names, offsets = np.array([f"s{n}" for n in range(len(states.table))]), states.X.sequence_offsets
    columns = {"id": ragged.owners(offsets), "time": ragged.positions(offsets)}
    events = pl.DataFrame(columns | {"state": names[np.concatenate(states.rows)]})
    events = events.with_columns(pl.col("state").cast(pl.Enum(names.tolist())))
    pool = tanat.build_events(events, id_column="id", time_column="time")
    # Pairs that it is not told about cost 1.
    first, second = np.nonzero(np.triu(states.table < 1, 1))
    pairs = zip(names[first].tolist(), names[second].tolist(), strict=True)
    costs = dict(zip(pairs, states.table[first, second].tolist(), strict=True))
    metric = EditSequenceMetric(HammingEntityMetric("state", costs), indel_cost=1.0)
    return lambda: metric.compute_matrix(pool).to_numpy()


def tanat_kernel(states: States) -> Call:
    count, context = len(states.rows), (states.table,)
    side = numba.typed.List(states.rows), states.X.lengths.astype(np.int32)
    out = np.zeros((count, count), np.float32)

    def call() -> np.ndarray:
        compute_edit_matrix(
            out, 0, count, *side, *side, hamming_dist_weighted, context, np.float32(1), False, True
        )
        return out

    return call


def sequenzo_call(states: States) -> Call:
    frame = pd.DataFrame(np.maximum(states.padded, 1)).rename(columns=str)
    data = sequenzo.SequenceData(
        frame, time=list(frame), states=list(range(1, len(states.table) + 1)), void=None
    )
    # It would take NaN or "%" for one more state, which is another distance. Its own code 0 ends a sequence.
    data.seqdata = data.seqdata.mask(states.padded == 0, 0)
    table = states.table.astype(np.float64)
    return partial(sequenzo.get_distance_matrix, data, method="OM", sm=table, indel=1.0, full_matrix=False)


def sequenzo_kernel(states: States) -> Call:
    table, lengths = np.pad(states.table.astype(np.float64), (1, 0)), states.X.lengths.astype(np.int32)
    no_reference = np.array([-1, -1], np.int32)
    kernel = OMdistance(states.padded, table, 1.0, 0, lengths, no_reference, np.empty(0))
    return kernel.compute_condensed_distances


def edist_call(states: States) -> Call:
    return partial(_edist, states.nested, jaccard)


def edist_kernel(states: States) -> Call:
    """Its compiled loop is reached only through a Python cost for each cell, so give it the cheapest."""
    table = [memoryview(row) for row in states.table]
    return partial(
        _edist,
        [row.tolist() for row in states.rows],
        lambda a, b: 1.0 if a is None or b is None else table[a][b],
    )


def _edist(sequences: list, cost: Callable) -> np.ndarray:
    return np.array([edist.sed.sed(a, b, cost) for a, b in combinations(sequences, 2)])


RIVALS: dict[str, Callable[[States], Call]] = {
    "TanaT call": tanat_call,
    "TanaT kernel": tanat_kernel,
    "Sequenzo call": sequenzo_call,
    "Sequenzo kernel": sequenzo_kernel,
    "edist call": edist_call,
    "edist kernel": edist_kernel,
}
