"""The kernel for given cost matrices: it moves their rows into the lanes, and the alignment's out."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import prefetch
from gpuseq.simd.transposing import BLOCK
from gpuseq.simd.vectors import ALIGNMENT
from gpuseq.torch.soft.cpu.sweeps import Lanes, Pairs, Rows, lane_count, sweeps

STEPS_AHEAD = 2


class Matrices(NamedTuple):
    """Flat arrays. The cost of a cell is at `pair * strides[0] + i * strides[1] + j * strides[2]`."""

    costs: NDArray
    strides: tuple[int, int, int]
    alignment: NDArray  # contiguous, or empty if it is not wanted
    height: int
    width: int


@cache
def kernel(bits: int) -> Callable:
    LANES, helper, s = lane_count(bits), inlined(variant=bits), sweeps(bits)
    LINE = 8 * ALIGNMENT // bits
    new_lanes, rows_in, scale_of, seat = s.new_lanes, s.rows_in, s.scale_of, s.seat
    locate, fetch, deliver, weigh_row, finish = s.locate, s.fetch, s.deliver, s.weigh_row, s.finish
    no_border, forward_row, no_flows, backward_row = s.no_border, s.forward_row, s.no_flows, s.backward_row

    @helper
    def aim(lanes: Lanes, strides: tuple[int, int, int], segment: int) -> None:
        for lane in range(LANES):
            lag = lanes.lags[lane]
            lanes.origins[lane] = lanes.pairs[lane] * strides[0] + lag * (segment * strides[2] - strides[1])

    @helper
    def look_ahead(data: Matrices, lanes: Lanes, segment: int) -> None:
        """Ask for the costs of a later step, and for the lines that the backward sweep will write.

        The lanes hop among more rows than a processor's own prefetcher follows.
        """
        for j in range(0, segment, LINE):
            for lane in range(LANES):
                prefetch(data.costs, lanes.starts[lane] + j + STEPS_AHEAD * data.strides[1])
            for lane in range(LANES if len(data.alignment) else 0):
                prefetch(data.alignment, lanes.starts[lane] + j)

    @helper
    def solve_group(
        data: Matrices,
        pairs: Pairs,
        lanes: Lanes,
        rows: Rows,
        shares: tuple,
        segment: int,
        steps: int,
        scale: float,
    ) -> None:
        ups, matches = shares
        row, in_alignment = segment * LANES, (data.height * data.width, data.width, 1)
        # Where `matches` has no room for all the rows, they wait in the alignment, to save memory.
        parked = len(ups) > 0 and len(matches) < steps * row + BLOCK * LANES
        border = no_border()
        aim(lanes, data.strides, segment)
        for step in range(steps):
            locate(lanes, step, data.strides[1])
            fetch(rows.costs, 0, data.costs, lanes.starts, segment, data.strides[2])
            look_ahead(data, lanes, segment)
            weigh_row(lanes, rows, pairs, step, segment, scale)
            own = matches if parked else matches[step * row :]
            border = forward_row(lanes, rows, step, segment, border, ups[step * row :], own)
            finish(lanes, rows, pairs, step, scale)
            if parked:
                aim(lanes, in_alignment, segment)
                locate(lanes, step, data.width)
                deliver(own, 0, data.alignment, lanes, rows, segment)
                aim(lanes, data.strides, segment)
        if not len(ups):
            return
        flows = no_flows(rows, segment)
        aim(lanes, in_alignment, segment)
        for step in range(steps - 1, -1, -1):
            locate(lanes, step, data.width)
            own = matches if parked else matches[step * row :]
            if parked:
                fetch(own, 0, data.alignment, lanes.starts, segment, 1)
            flows = backward_row(lanes, rows, step, segment, flows, ups[step * row :], own)
            deliver(own, 0, data.alignment, lanes, rows, segment)

    @helper
    def clear_padding(data: Matrices, pair: int, n: int, m: int) -> None:
        alignment, width = data.alignment[pair * data.height * data.width :], data.width
        for i in range(n if m < width else 0):
            alignment[i * width + m : (i + 1) * width] = 0
        alignment[n * width : data.height * width] = 0

    @compiled(variant=bits)
    def run(
        data: Matrices,
        pairs: Pairs,
        gamma: float,
        order: NDArray,
        groups: NDArray,
        room: NDArray,
        shares: tuple,
    ) -> None:
        lanes, rows, scale = new_lanes(), rows_in(room), scale_of(gamma)
        for at in range(len(groups)):
            start, stop, segment, steps = groups[at, 0], groups[at, 1], groups[at, 2], groups[at, 3]
            seat(lanes, pairs, order[start:stop], segment, scale)
            for pair in order[start : stop if len(data.alignment) else start]:
                clear_padding(data, pair, pairs.n[pair], pairs.m[pair])
            solve_group(data, pairs, lanes, rows, shares, segment, steps, scale)

    return run
