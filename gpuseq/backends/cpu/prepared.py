"""What the kernels need of a block, made once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cache import BlockCache
from gpuseq.backends.cpu import sources
from gpuseq.backends.cpu.counts import Sets
from gpuseq.backends.cpu.sources import Side, Variant
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule

cached = BlockCache(160 << 20).get

_UNWEIGHTED = np.empty(0, np.int64)


def sets_of(block: Block) -> Sets:
    if "sets" not in block.memo:
        weights = _UNWEIGHTED if block.weights is None else block.weights
        arrays = block.sequence_offsets, block.set_offsets, block.codes.view(np.uint32), weights
        views: list[NDArray] = [array.view() for array in arrays]
        for view in views:  # Numba would compile again for each mix of writable and read-only arrays
            view.flags.writeable = False
        block.memo["sets"] = Sets(*views)
    return block.memo["sets"]


def cached_side(block: Block, name: tuple, rule: GainRule, build: Callable[[], Side]) -> Side:
    """A rule with a table is made anew for each call, so what follows from it is not worth keeping."""
    return cached(block, (*name, rule), build) if isinstance(rule.cost, str) else build()


def streamed_side(block: Block, rule: GainRule, variant: Variant) -> Side:
    return cached_side(block, ("streamed", variant), rule, lambda: sources.column_side(block, rule, variant))


def cuts_of(costs: NDArray, size: int) -> NDArray[np.int64]:
    """The bounds of runs that each cost at most `size`, beside their first member."""
    running = np.cumsum(costs)
    if running[-1] <= size:
        return np.array([0, len(costs)])
    return np.concatenate([[0], np.flatnonzero(np.diff(running // size)) + 1, [len(costs)]])
