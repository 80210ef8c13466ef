"""Costs whose table over (c, p, q) would be too large, such as a user's function of weighted sizes.

The host evaluates them for each pair of sets in a tile. Back ends get an ordinary table, in which every
set has a "size" of its own and no items. A sequence too long for that is scored here, a row at a time.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Array, Backend, TileLimits
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import CostTable, Credit, GainRule
from gpuseq.sequences import ragged

LIMITS = TileLimits(sequences=800, sets=800, items=1 << 20)
_CELLS_AT_ONCE = 1 << 16
_LARGEST_TABLE = 1 << 21


def gains(backend: Backend, a: Block, b: Block, rule: GainRule, crew: Crew) -> Array:
    """`backend.gains` for any rule."""
    if len(a.sizes) * len(b.sizes) > _LARGEST_TABLE:
        if len(a) == 1 and len(a.sizes) >= b.lengths.max():
            return backend.xp.asarray(_row_by_row(a, b, rule, crew).reshape(1, -1))
        if len(b) == 1:
            return backend.xp.asarray(_row_by_row(b, a, rule.swapped, crew).reshape(-1, 1))
    return backend.gains(*_spelled_out(a, b, rule, crew), crew)


def _costs(a: Block, b: Block, rule: GainRule, crew: Crew) -> Iterator[NDArray[np.int64]]:
    """The costs by (set of `b`, set of `a`), some rows at a time."""
    used = np.unique(a.codes)
    members_a, members_b = a.membership(weighted=True)[:, used].T.tocsr(), b.membership()[:, used]
    step = max(1, _CELLS_AT_ONCE // max(len(a.sizes), 1))
    for start in range(0, len(b.sizes), step):
        crew.check()
        part = slice(start, start + step)
        yield rule.costs((members_b[part] @ members_a).toarray(), a.sizes, b.sizes[part, None])


def _spelled_out(a: Block, b: Block, rule: GainRule, crew: Crew) -> tuple[Block, Block, GainRule]:
    """Blocks and a tabulated rule with the same gains."""
    n, m = len(a.sizes), len(b.sizes)
    costs = np.concatenate(list(_costs(a, b, rule, crew))) if n * m else np.empty((m, n), np.int64)
    table = CostTable(np.arange(1, n + 1), np.arange(1, m + 1), np.arange(m + 1), costs, symmetric=False)
    credits = Credit(rule.credit_a(a.sizes), table.sizes_a), Credit(rule.credit_b(b.sizes), table.sizes_b)
    return _numbered(a, table.sizes_a), _numbered(b, table.sizes_b), GainRule(table, *credits)


def _numbered(block: Block, numbers: NDArray) -> Block:
    no_items = ragged.offsets_of(np.zeros_like(numbers))
    return Block(block.sequence_offsets, no_items, np.empty(0, np.int32), numbers, None, 1)


def _row_by_row(long: Block, others: Block, rule: GainRule, crew: Crew) -> NDArray[np.int64]:
    """The gains of one sequence, as side a, against each of `others`."""
    rows = zip(
        rule.credit_b(others.sizes), chain.from_iterable(_costs(long, others, rule, crew)), strict=True
    )
    credits, found = rule.credit_a(long.sizes), np.empty(len(others), np.int64)
    for sequence, length in enumerate(others.lengths):
        G = np.zeros(len(credits) + 1, np.int64)
        for credit, costs in islice(rows, length):
            np.maximum.accumulate(np.maximum(G[:-1] + credits + credit - costs, G[1:]), out=G[1:])
        found[sequence] = G[-1]
    return found
