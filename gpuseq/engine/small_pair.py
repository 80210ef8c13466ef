"""One small pair in plain Python, in less time than packing it would take. The bits are the same."""

from functools import lru_cache
from typing import Any

import numpy as np

from gpuseq.measure import Measure
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import data_free_passes, distance_from_gain, is_data_free
from gpuseq.sequences.packing import PLAIN_ITEMS, PLAIN_SEQUENCES, PLAIN_SETS
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.support.thresholds import thresholds

_LARGEST_SET = 64
_EMPTY = frozenset([object()])
"""Stands for an empty set, as the reserved code does in a block."""


def small_distance(a: Any, b: Any, measure: Measure) -> float | None:
    """The distance, or None for anything large, unusual or wrong, which is left to the engine."""
    if type(a) not in PLAIN_SEQUENCES or type(b) not in PLAIN_SEQUENCES:
        return None
    n, m = len(a), len(b)
    if (
        (n + 1) * (m + 1) > thresholds().small_pair_cells
        or measure.kind == "bag"
        or measure.item_weights is not None
        or measure.hierarchy is not None
        or measure.is_timed
    ):
        return None
    if not is_data_free(measure) or len(passes := data_free_passes(measure)) > 1:
        return None
    rows, columns = _plain_sets(a), _plain_sets(b)
    if rows is None or columns is None:
        return None
    refuse_respelled(frozenset().union(*rows) - _EMPTY, frozenset().union(*columns), "the two sides")

    rule = passes[0].rule
    disjoint, G = _gains(rule, 1, 1)[0], [0] * m
    for A in rows:
        diagonal = left = 0
        for j, B in enumerate(columns):
            best = diagonal + (disjoint if A.isdisjoint(B) else _gains(rule, len(A), len(B))[len(A & B)])
            diagonal = G[j]
            if diagonal > best:
                best = diagonal
            if best > left:
                left = best
            G[j] = left
    return float(distance_from_gain(G[-1] if m else 0, n, m, 0, 0, passes[0].terms))


def _plain_sets(sequence: Any) -> list[frozenset] | None:
    try:
        sets = [frozenset(entry if type(entry) in PLAIN_SETS else (entry,)) for entry in sequence]
    except TypeError:
        return None
    if max(map(len, sets), default=0) > _LARGEST_SET:
        return None
    plain = PLAIN_ITEMS.issuperset(map(type, frozenset().union(*sets)))
    return [members or _EMPTY for members in sets] if plain else None


@lru_cache(maxsize=4096)
def _gains(rule: GainRule, p: int, q: int) -> list[int]:
    return rule.gains(np.arange(min(p, q) + 1), p, q).tolist()
