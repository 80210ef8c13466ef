"""The host side of kernels/timing.cuh."""

import numpy as np

from gpuseq.backends.cuda.gpu import Gpu
from gpuseq.backends.cuda.layout import HEIGHTS, WARP
from gpuseq.backends.protocol import Array
from gpuseq.measure.blocks import Block
from gpuseq.measure.timing import Timeline, Timing

_STRIP_ROWS = WARP * int(HEIGHTS[0])


def timing_macros(timing: Timing | None, rows: Block, columns: Block, score: np.dtype) -> dict[str, int]:
    if timing is None:
        return {"TIME_COST": 0, "REACH": 0, "SKIPS": 0}
    skips = timing.skips(rows, columns)
    reach = skips or timing.needs_reach(rows, columns, 8 * score.itemsize)
    return {"TIME_COST": int(timing.cost > 0), "REACH": int(reach), "SKIPS": int(skips)}


def timing_shared_bytes(macros: dict[str, int], score: np.dtype) -> int:
    return _STRIP_ROWS * (macros["TIME_COST"] * score.itemsize + macros["REACH"] * 4)


def timing_arguments(gpu: Gpu, timing: Timing | None, rows: Block, columns: Block, score: np.dtype) -> tuple:
    """The TIMING_PARAMETERS."""
    if timing is None:
        return None, None, None

    def stamps(block: Block) -> Array:
        def build() -> Array:
            fields = timing.ticks(block.times), Timeline.of(block).ranks
            return gpu.xp.asarray(np.stack(fields, axis=1).astype(score))

        return gpu.kept(block, ("stamps", score), build, timing)

    return stamps(rows), stamps(columns), gpu.xp.asarray(timing.reach_table(rows, columns))
