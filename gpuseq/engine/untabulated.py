"""Costs whose table over (c, p, q) would be too large, such as a user's function of weighted sizes.

The host evaluates them for each pair of sets in a tile. Back ends get an ordinary table, in which every
set has a "size" of its own and no items.
"""

import numpy as np
from numpy.typing import NDArray

from gpuseq import ragged
from gpuseq.backends.protocol import TileLimits
from gpuseq.blocks import Block
from gpuseq.gains import CostTable, Credit, GainRule
from gpuseq.limits import require_memory

LIMITS = TileLimits(sequences=1 << 10, sets=1 << 10, items=1 << 20)
_CELLS_AT_ONCE = 1 << 16


def spell_out(a: Block, b: Block, rule: GainRule) -> tuple[Block, Block, GainRule]:
    """Blocks and a tabulated rule with the same gains."""
    n, m = len(a.sizes), len(b.sizes)
    require_memory(
        (m, n), np.int64, f"the costs of {n:,} by {m:,} sets", "use a named cost, or shorter sequences"
    )
    costs = np.empty((m, n), np.int64)
    members_a, members_b = a.membership(weighted=True), b.membership()
    used = np.unique(a.codes)
    members_a, members_b = members_a[:, used].T.tocsr(), members_b[:, used]
    step = max(1, _CELLS_AT_ONCE // max(n, 1))
    for start in range(0, m * (n > 0), step):
        part = slice(start, start + step)
        costs[part] = rule.costs((members_b[part] @ members_a).toarray(), a.sizes, b.sizes[part, None])
    table = CostTable(np.arange(1, n + 1), np.arange(1, m + 1), np.arange(m + 1), costs, symmetric=False)
    credits = Credit(rule.credit_a(a.sizes), table.sizes_a), Credit(rule.credit_b(b.sizes), table.sizes_b)
    return _numbered(a, table.sizes_a), _numbered(b, table.sizes_b), GainRule(table, *credits)


def _numbered(block: Block, numbers: NDArray) -> Block:
    no_items = ragged.offsets_of(np.zeros_like(numbers))
    return Block(block.sequence_offsets, no_items, np.empty(0, np.int32), numbers, None, 1)
