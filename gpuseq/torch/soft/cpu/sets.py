"""The kernel that makes the costs of sets a row at a time, and turns the alignment straight into gradients.

For each group it lays out the counts of common items, and runs the two sweeps. The backward one leaves the
gradient by each count in that count's place, from where it goes to the items' weights or to a tensor.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import elementwise, load, operation, select, splat, store
from gpuseq.torch.soft.cpu.sweeps import Lanes, Pairs, Rows, lane_count, sweeps
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS
from gpuseq.torch.soft.slopes import cost_and_slopes, cost_in_time


class Side(NamedTuple):
    """The sets of one side of a tile, padding included, in flat arrays."""

    sequences: NDArray  # of each pair
    longest: int
    features: NDArray  # a row of the sets' sizes, and then any rows of their clocks
    size_gradients: NDArray
    # The rest are empty unless the tile is sparse.
    offsets: NDArray  # set s is codes[offsets[s] : offsets[s + 1]]
    codes: NDArray


class Sets(NamedTuple):
    """`counts` are the tile's intersections or, if `x` has offsets, the items' weights."""

    x: Side
    y: Side
    counts: NDArray
    count_gradients: NDArray  # empty if they are not wanted
    strides: tuple[int, int, int]
    formula: int  # a position in TRACEABLE_COSTS
    upstream: NDArray  # the gradient by each pair's distance; empty in the forward pass
    matches: NDArray  # for each pair, that times its expected number of matches


class Laned(NamedTuple):
    """The current group, laned. The features have a last row more, for the gradients by the sizes."""

    counts: NDArray
    ups: NDArray
    matches: NDArray
    row_features: NDArray
    column_features: NDArray
    upstream: NDArray


class ItemIndex(NamedTuple):
    """Where each item is in one sequence of `x`: chains of its members, each ended by -1."""

    sequence: NDArray  # one number: which sequence, or -1
    heads: NDArray  # for each item
    links: NDArray  # for each member of `x`
    row_of: NDArray  # for each member of `x`, its set's position in the sequence
    column_of: NDArray  # likewise for `y`


def _emit(builder: ir.IRBuilder, kind: ir.VectorType, name: str, *values: Any) -> ir.Value:
    operations: dict[str, Any] = {
        "constant": lambda value: kind([float(value)] * kind.count),
        "add": builder.fadd,
        "subtract": builder.fsub,
        "multiply": builder.fmul,
        "divide": builder.fdiv,
        "negative": builder.fneg,
        "absolute": partial(elementwise, builder, "fabs"),
        "sqrt": partial(elementwise, builder, "sqrt"),
        "minimum": lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
        "less": partial(builder.fcmp_ordered, "<"),
        "less_equal": partial(builder.fcmp_ordered, "<="),
        "bitwise_and": builder.and_,
        "where": builder.select,
    }
    return operations[name](*values)


@operation(lambda formula, c, p, q: types.UniTuple(c, 4))
def _cost_and_slopes(builder: Any, signature: Any, formula: Any, c: Any, p: Any, q: Any) -> Any:
    """A branch chooses the formula. It always goes one way, and saves compiling a kernel for each."""
    cases, done = [builder.append_basic_block(name) for name in TRACEABLE_COSTS], builder.append_basic_block()
    switch, results = builder.switch(formula, cases[0]), []
    for number, (name, case) in enumerate(zip(TRACEABLE_COSTS, cases, strict=True)):
        switch.add_case(number, case)
        builder.position_at_end(case)
        results.append(cost_and_slopes(name, c, p, q, partial(_emit, builder, c.type)))
        builder.branch(done)
    builder.position_at_end(done)
    chosen = [builder.phi(c.type) for _ in results[0]]
    for case, values in zip(cases, results, strict=True):
        for phi, value in zip(chosen, values, strict=True):
            phi.add_incoming(value, case)
    return cgutils.pack_array(builder, chosen)


@operation(lambda cost, row, column: cost)
def _cost_in_time(builder: Any, signature: Any, cost: Any, row: Any, column: Any) -> Any:
    row, column = (cgutils.unpack_tuple(builder, side) for side in (row, column))
    return cost_in_time(cost, row, column, partial(_emit, builder, cost.type))


@compiled
def new_index(x: Side, y: Side, item_count: int) -> ItemIndex:
    heads, links = np.full(item_count, -1, np.int32), np.empty(len(x.codes), np.int32)
    return ItemIndex(np.full(1, -1), heads, links, _positions(x), _positions(y))


@compiled
def _positions(side: Side) -> NDArray:
    positions = np.empty(len(side.codes), np.int32)
    for first in range(0, len(side.offsets) - 1, side.longest):
        for position in range(side.longest):
            for member in range(side.offsets[first + position], side.offsets[first + position + 1]):
                positions[member] = position
    return positions


@inlined
def _members(side: Side, sequence: int) -> range:
    return range(side.offsets[sequence * side.longest], side.offsets[(sequence + 1) * side.longest])


@inlined
def _turn_to(index: ItemIndex, x: Side, sequence: int) -> None:
    if index.sequence[0] == sequence:
        return
    if index.sequence[0] >= 0:
        for member in _members(x, index.sequence[0]):
            index.heads[x.codes[member]] = -1
    for member in _members(x, sequence):
        index.links[member], index.heads[x.codes[member]] = index.heads[x.codes[member]], member
    index.sequence[0] = sequence


@cache
def kernel(bits: int) -> Callable:
    real, LANES = np.float32 if bits == 32 else np.float64, lane_count(bits)
    helper, s = inlined(variant=bits), sweeps(bits)
    new_lanes, rows_in, scale_of, seat = s.new_lanes, s.rows_in, s.scale_of, s.seat
    locate, fetch, deliver, weigh_row, finish = s.locate, s.fetch, s.deliver, s.weigh_row, s.finish
    no_border, forward_row, no_flows, backward_row = s.no_border, s.forward_row, s.no_flows, s.backward_row

    @helper
    def visit_common_items(
        data: Sets, index: ItemIndex, lanes: Lanes, cells: NDArray, segment: int, back: bool
    ) -> None:
        """Add each common item's weight to its cell or, going `back`, each cell to its items' gradients."""
        for lane in range(LANES):
            if lanes.lags[lane] or not lanes.heights[lane]:
                continue
            _turn_to(index, data.x, data.x.sequences[lanes.pairs[lane]])
            for member in _members(data.y, data.y.sequences[lanes.pairs[lane]]):
                item = data.y.codes[member]
                link = index.heads[item]
                if link < 0:
                    continue
                j = index.column_of[member]
                top = j * LANES + lane + (0 if j < segment else j // segment)
                while link >= 0:
                    cell = top + index.row_of[link] * segment * LANES
                    if back:
                        data.count_gradients[item] += cells[cell]
                    else:
                        cells[cell] += data.counts[item]
                    link = index.links[link]

    @helper
    def lay_out(data: Sets, index: ItemIndex, lanes: Lanes, laned: Laned, segment: int, steps: int) -> None:
        """Fill in the group's features and counts."""
        x, y, strides = data.x, data.y, data.strides
        for lane in range(LANES):
            lanes.starts[lane] = x.sequences[lanes.pairs[lane]] * x.longest - lanes.lags[lane]
        for feature in range(len(x.features)):
            fetch(laned.row_features[feature], 0, x.features[feature], lanes.starts, steps, 1)
        for lane in range(LANES):
            pair, lag = lanes.pairs[lane], lanes.lags[lane]
            lanes.starts[lane] = y.sequences[pair] * y.longest + lag * segment
            lanes.origins[lane] = x.sequences[pair] * strides[0] + y.sequences[pair] * strides[1]
            lanes.origins[lane] += lag * (segment - strides[2])
        for feature in range(len(y.features)):
            fetch(laned.column_features[feature], 0, y.features[feature], lanes.starts, segment, 1)
        if len(x.offsets):
            laned.counts[: steps * segment * LANES] = 0
            visit_common_items(data, index, lanes, laned.counts, segment, False)
            return
        for step in range(steps):
            locate(lanes, step, strides[2])
            fetch(laned.counts, step * segment * LANES, data.counts, lanes.starts, segment, 1)

    @helper
    def cost_row(data: Sets, laned: Laned, costs: NDArray, step: int, segment: int) -> None:
        counts, own, others = (
            laned.counts[step * segment * LANES :],
            laned.row_features,
            laned.column_features,
        )
        p = load(own[0], step * LANES, LANES)
        for at in range(0, segment * LANES, LANES):
            store(
                costs,
                at,
                _cost_and_slopes(data.formula, load(counts, at, LANES), p, load(others[0], at, LANES))[0],
            )
        if len(data.x.features) == 1:
            return
        i = step * LANES
        row = load(own[1], i, LANES), load(own[2], i, LANES), load(own[3], i, LANES), load(own[4], i, LANES)
        for at in range(0, segment * LANES, LANES):
            column = load(others[1], at, LANES), load(others[2], at, LANES), load(others[3], at, LANES)
            store(costs, at, _cost_in_time(load(costs, at, LANES), row, column))

    @helper
    def gradient_row(data: Sets, laned: Laned, alignment: NDArray, step: int, segment: int) -> Any:
        """Put a row's gradients in place of its counts, add up those by the sizes, and count its matches."""
        counts, sizes, size_gradients = (
            laned.counts[step * segment * LANES :],
            laned.column_features[0],
            laned.column_features[-1],
        )
        p, upstream = load(laned.row_features[0], step * LANES, LANES), load(laned.upstream, 0, LANES)
        by_own_size = matches = splat(0, real, LANES)
        for at in range(0, segment * LANES, LANES):
            _, by_c, by_p, by_q = _cost_and_slopes(
                data.formula, load(counts, at, LANES), p, load(sizes, at, LANES)
            )
            # The slopes of the padding may be NaN.
            matched, by_cost = load(alignment, at, LANES) > 0, load(alignment, at, LANES) * upstream
            store(counts, at, select(matched, by_cost * by_c, 0))
            store(size_gradients, at, load(size_gradients, at, LANES) + select(matched, by_cost * by_q, 0))
            by_own_size += select(matched, by_cost * by_p, 0)
            matches += by_cost
        store(laned.row_features[-1], step * LANES, by_own_size)
        return matches

    @helper
    def hand_back(data: Sets, index: ItemIndex, lanes: Lanes, rows: Rows, laned: Laned, segment: int, steps: int) -> None:
        """Take the group's gradients out of the lanes."""
        x, y, by_p, by_q = data.x, data.y, laned.row_features[-1], laned.column_features[-1]
        for lane in range(LANES):
            pair, lag = lanes.pairs[lane], lanes.lags[lane]
            first_row, first_column = (
                x.sequences[pair] * x.longest,
                y.sequences[pair] * y.longest + lag * segment,
            )
            for i in range(lanes.heights[lane]):
                x.size_gradients[np.uintp(first_row + i)] += by_p[np.uintp((i + lag) * LANES + lane)]
            for j in range(lanes.columns[lane]):
                y.size_gradients[np.uintp(first_column + j)] += by_q[np.uintp(j * LANES + lane)]
            if lanes.heights[lane]:
                data.matches[pair] += laned.upstream[lane]
        if not len(data.count_gradients):
            return
        if len(x.offsets):
            visit_common_items(data, index, lanes, laned.counts, segment, True)
            return
        for step in range(steps):
            locate(lanes, step, data.strides[2])
            deliver(laned.counts, step * segment * LANES, data.count_gradients, lanes, rows, segment)

    @helper
    def solve_group(
        data: Sets,
        pairs: Pairs,
        index: ItemIndex,
        lanes: Lanes,
        rows: Rows,
        laned: Laned,
        segment: int,
        steps: int,
        scale: float,
    ) -> None:
        lay_out(data, index, lanes, laned, segment, steps)
        row, border = segment * LANES, no_border()
        for step in range(steps):
            cost_row(data, laned, rows.costs, step, segment)
            weigh_row(lanes, rows, pairs, step, segment, scale)
            border = forward_row(
                lanes, rows, step, segment, border, laned.ups[step * row :], laned.matches[step * row :]
            )
            if not len(data.upstream):
                finish(lanes, rows, pairs, step, scale)
        if not len(data.upstream):
            return
        for lane in range(LANES):
            laned.upstream[lane] = data.upstream[lanes.pairs[lane]]
        laned.column_features[-1][:row] = 0
        flows, matches = no_flows(rows, segment), splat(0, real, LANES)
        for step in range(steps - 1, -1, -1):
            alignment = laned.matches[step * row :]
            flows = backward_row(lanes, rows, step, segment, flows, laned.ups[step * row :], alignment)
            matches += gradient_row(data, laned, alignment, step, segment)
        store(laned.upstream, 0, matches)
        hand_back(data, index, lanes, rows, laned, segment, steps)

    @compiled(variant=bits)
    def run(
        data: Sets, pairs: Pairs, gamma: float, order: NDArray, groups: NDArray, room: NDArray, laned: Laned
    ) -> None:
        lanes, rows, scale = new_lanes(), rows_in(room), scale_of(gamma)
        index = new_index(data.x, data.y, len(data.counts) if len(data.x.offsets) else 0)
        for at in range(len(groups)):
            start, stop, segment, steps = groups[at, 0], groups[at, 1], groups[at, 2], groups[at, 3]
            seat(lanes, pairs, order[start:stop], segment, scale)
            solve_group(data, pairs, index, lanes, rows, laned, segment, steps, scale)

    return run
