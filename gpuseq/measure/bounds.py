"""Bounds on the similarity that any alignment of two sequences can collect, from their item histograms.

Give each item t of a set A a *share*: `weight(t) / size(A)`, or else simply 1. A sequence's histogram `h[t]`
is the sum of t's shares over its sets. For each cost below, the similarity of two sets is at most the sum,
over their common items, of `combine(share in A, share in B)`. Every such `combine` is at least as large on
two sums as the sum of its values, and no alignment uses a set twice. So an alignment's similarities add up to
at most

    u = the sum, over the items of both sequences, of combine(h_a[t], h_b[t])
"""

from typing import Any, NamedTuple

import numpy as np

from gpuseq.measure.costs import UNIT
from gpuseq.measure.scoring import Terms

LEAST, HARMONIC_MEAN, GEOMETRIC_MEAN = "least", "harmonic mean", "geometric mean"
MOST_CANDIDATES = 1 << 24
"""The inverted histograms have 24 bits for a candidate's number."""


class Bound(NamedTuple):
    """How two shares combine, and on which sides a share is divided by its set's size."""

    combine: str
    a_by_size: bool
    b_by_size: bool


BOUNDS = {
    # With c common items and sizes p and q: c / (p + q - c) <= c * min(1/p, 1/q).
    "jaccard": Bound(LEAST, True, True),
    # 2c / (p + q) is c times the harmonic mean of 1/p and 1/q, and c / sqrt(pq) their geometric mean.
    "dice": Bound(HARMONIC_MEAN, True, True),
    "cosine": Bound(GEOMETRIC_MEAN, True, True),
    # c / p = c * min(1/p, 1).
    "containment": Bound(LEAST, True, False),
    # These are at most 1, and 0 without a common item.
    "overlap": Bound(LEAST, False, False),
    "lift": Bound(LEAST, False, False),
}


def largest_gain(u: Any, units_each: float, shorter: Any, terms: Terms) -> Any:
    """The most that a pair can gain, where its bound is `u` steps of `units_each`. Numba can run this too.

    Each of at most `shorter` aligned pairs gains its similarity, and the rest of `terms.per_pair`. Rounding
    may add a unit to each similarity that is not 0. So with no common item, the bound is exact.
    """
    similarity = np.int64(u * units_each) + np.minimum(u, 1) * (shorter + 1)
    return np.minimum(shorter * max(terms.per_pair - UNIT, 0) + similarity, shorter * terms.per_pair)


def spare_sets(excess: int, units_each: float, length: int, terms: Terms) -> int:
    """How many sets of the shorter sequence a pair can leave unpaired, and still pass a cut-off.

    Its bound is `excess` steps above one that fails. Each such set forgoes what a pair gains beside its
    similarity. `length` is that of either sequence.
    """
    if terms.per_pair <= UNIT:
        return length
    return int((excess * units_each + length + 2) * (1 / (terms.per_pair - UNIT)) + 1e-9)
