"""The forms of a block that the kernels read. Each is built once, and kept with the block."""

from collections.abc import Callable
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import COPIED, Notes, Sets
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cpu.sources import Side, Source, column_side
from gpuseq.measure.blocks import Block

_UNWEIGHTED = np.empty(0, np.int64)


def sets_of(block: Block) -> Sets:
    def read_only_views() -> Sets:
        weights = _UNWEIGHTED if block.weights is None else block.weights
        arrays = block.sequence_offsets, block.set_offsets, block.codes.view(np.uint32), weights
        views: list[NDArray] = [array.view() for array in arrays]
        for view in views:  # Numba would compile again for each mix of writable and read-only arrays.
            view.flags.writeable = False
        return Sets(*views)

    return block.prepared.get("sets", read_only_views)


def notes_for(streamed: Block, holdings: int, counter: np.dtype) -> Notes:
    """For strips whose sets hold up to so many items in all."""
    return Notes(
        scratch("notes", 3 * (streamed.most_codes + 8), np.int64).reshape(3, -1),
        scratch("listed cells", holdings + COPIED, np.uint16),
        scratch("listed weights", holdings + COPIED, counter),
    )


def kept_side(block: Block, name: tuple, source: Source, build: Callable[[Block, Source], Side]) -> Side:
    """Build a `Side` once for each rule. A weak reference lets the rule's table die before the block."""
    depends_on = ref(source.rule), source.factor if source.variant.time.ticks else 1
    return block.prepared.get_bulky((*name, source.variant), lambda: build(block, source), depends_on)


def streamed_side(rows: Block, columns: Block, source: Source) -> Side:
    side, timing = kept_side(columns, ("streamed",), source, column_side), source.rule.timing
    return (
        side._replace(reaches=timing.reach_table(rows, columns).ravel())
        if timing and source.variant.time.reach
        else side
    )
