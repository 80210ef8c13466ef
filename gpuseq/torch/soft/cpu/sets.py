"""The kernel that makes the costs of sets a row at a time, and turns the alignment straight into gradients.

For each group it lays out the counts of common items, and runs the two sweeps. The backward one leaves the
gradient by each count in that count's place, from where it goes to the items' weights or to a tensor.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import load, select, splat, store
from gpuseq.torch.soft.cpu.formulas import laned_cost_and_slopes, laned_cost_in_time
from gpuseq.torch.soft.cpu.sweeps import Lanes, Pairs, Rows, lane_count, sweeps

# Numba tests a signed index for counting from the end, which doubles the work of a short loop.
_at = np.uintp


class Side(NamedTuple):
    """The sets of one side of a tile, in flat arrays."""

    firsts: NDArray  # for each pair, its first set
    features: NDArray  # a row of the sets' sizes, and then any rows of their clocks
    size_gradients: NDArray
    # The rest are empty unless the tile is sparse.
    offsets: NDArray  # set s is codes[offsets[s] : offsets[s + 1]]
    codes: NDArray
    owners: NDArray  # for each code, its set


class Sets(NamedTuple):
    """`counts` are the tile's intersections or, if `x` has offsets, the items' weights."""

    x: Side
    y: Side
    counts: NDArray
    count_gradients: NDArray  # empty if they are not wanted
    strides: tuple[int, int]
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

    members: NDArray  # two numbers: the start and the stop of that sequence's members
    heads: NDArray  # for each item
    links: NDArray  # for each member of `x`
    # Members of a sequence of `y` whose chains go on, and the next link of each.
    found_members: NDArray
    found_links: NDArray


class Group(NamedTuple):
    """The group that is in the lanes, and a thread's working arrays."""

    pairs: Pairs
    lanes: Lanes
    rows: Rows
    items: ItemIndex
    segment: int
    steps: int


@inlined
def _turn_to(index: ItemIndex, x: Side, start: int, stop: int) -> None:
    """Index the members `start:stop` of `x`, which are one sequence's."""
    if index.members[0] == start and index.members[1] == stop:
        return
    for member in range(index.members[0], index.members[1]):
        index.heads[_at(x.codes[_at(member)])] = -1
    for member in range(start, stop):
        item = _at(x.codes[_at(member)])
        index.links[_at(member)], index.heads[item] = index.heads[item], member
    index.members[0], index.members[1] = start, stop


@cache
def kernel(bits: int) -> Callable:
    real, LANES = np.float32 if bits == 32 else np.float64, lane_count(bits)
    helper, s = inlined(variant=bits), sweeps(bits)
    new_lanes, rows_in, scale_of, seat = s.new_lanes, s.rows_in, s.scale_of, s.seat
    locate, fetch, deliver, weigh_row, finish = s.locate, s.fetch, s.deliver, s.weigh_row, s.finish
    no_border, forward_row, no_flows, backward_row = s.no_border, s.forward_row, s.no_flows, s.backward_row

    @helper
    def visit_common_items(data: Sets, group: Group, cells: NDArray, back: bool) -> None:
        """Add each common item's weight to its cell or, going `back`, each cell to its items' gradients.

        Whether an item is common, and how often, is too random for the processor to predict. So each round
        takes one step along every chain that goes on, and keeps those without a branch.
        """
        x, y, lanes, index, segment = data.x, data.y, group.lanes, group.items, group.segment
        members, links, per_segment = index.found_members, index.found_links, 1 / max(segment, 1)
        for lane in range(LANES):
            if lanes.lags[lane] or not lanes.heights[lane]:
                continue
            pair, found = lanes.pairs[lane], 0
            top, left = x.firsts[pair], y.firsts[pair]
            _turn_to(index, x, x.offsets[top], x.offsets[top + lanes.heights[lane]])
            for member in range(y.offsets[left], y.offsets[left + group.pairs.m[pair]]):
                link = index.heads[_at(y.codes[_at(member)])]
                members[_at(found)], links[_at(found)] = member, link
                found += link >= 0
            while found:
                waiting, found = found, 0
                for k in range(waiting):
                    member, link = members[k], links[k]
                    i, j, item = x.owners[_at(link)] - top, y.owners[_at(member)] - left, y.codes[_at(member)]
                    cell = (i * segment + j) * LANES + lane + int((j + 0.5) * per_segment)
                    if back:
                        data.count_gradients[_at(item)] += cells[_at(cell)]
                    else:
                        cells[_at(cell)] += data.counts[_at(item)]
                    link = index.links[_at(link)]
                    members[_at(found)], links[_at(found)] = member, link
                    found += link >= 0

    @helper
    def lay_out(data: Sets, group: Group, laned: Laned) -> None:
        """Fill in the group's features and counts."""
        x, y, lanes, segment, steps = data.x, data.y, group.lanes, group.segment, group.steps
        row_stride, column_stride = data.strides
        for lane in range(LANES):
            lanes.starts[lane] = x.firsts[lanes.pairs[lane]] - lanes.lags[lane]
            lanes.origins[lane] = lanes.starts[lane] * row_stride
        for feature in range(len(x.features)):
            fetch(laned.row_features[feature], 0, x.features[feature], lanes.starts, steps, 1)
        for lane in range(LANES):
            first, skipped = y.firsts[lanes.pairs[lane]], lanes.lags[lane] * segment
            lanes.starts[lane] = first + skipped
            lanes.origins[lane] += first * column_stride + skipped
        for feature in range(len(y.features)):
            fetch(laned.column_features[feature], 0, y.features[feature], lanes.starts, segment, 1)
        if len(x.offsets):
            laned.counts[: steps * segment * LANES] = 0
            visit_common_items(data, group, laned.counts, False)
            return
        for step in range(steps):
            locate(lanes, step, row_stride)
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
                laned_cost_and_slopes(data.formula, load(counts, at, LANES), p, load(others[0], at, LANES))[
                    0
                ],
            )
        if len(data.x.features) == 1:
            return
        i = step * LANES
        row = load(own[1], i, LANES), load(own[2], i, LANES), load(own[3], i, LANES), load(own[4], i, LANES)
        for at in range(0, segment * LANES, LANES):
            column = load(others[1], at, LANES), load(others[2], at, LANES), load(others[3], at, LANES)
            store(costs, at, laned_cost_in_time(load(costs, at, LANES), row, column))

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
            _, by_c, by_p, by_q = laned_cost_and_slopes(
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
    def hand_back(data: Sets, group: Group, laned: Laned) -> None:
        """Take the group's gradients out of the lanes."""
        x, y, lanes, segment = data.x, data.y, group.lanes, group.segment
        by_p, by_q = laned.row_features[-1], laned.column_features[-1]
        for lane in range(LANES):
            pair, lag = lanes.pairs[lane], lanes.lags[lane]
            top, left = x.firsts[pair], y.firsts[pair] + lag * segment
            for i in range(lanes.heights[lane]):
                x.size_gradients[_at(top + i)] += by_p[_at((i + lag) * LANES + lane)]
            for j in range(lanes.columns[lane]):
                y.size_gradients[_at(left + j)] += by_q[_at(j * LANES + lane)]
            if lanes.heights[lane]:
                data.matches[pair] += laned.upstream[lane]
        if not len(data.count_gradients):
            return
        if len(x.offsets):
            visit_common_items(data, group, laned.counts, True)
            return
        for step in range(group.steps):
            locate(lanes, step, data.strides[0])
            deliver(laned.counts, step * segment * LANES, data.count_gradients, lanes, group.rows, segment)

    @helper
    def solve_group(data: Sets, group: Group, laned: Laned, scale: float) -> None:
        pairs, lanes, rows, _, segment, steps = group
        lay_out(data, group, laned)
        row, border = segment * LANES, no_border()
        for step in range(steps):
            cost_row(data, laned, rows.costs, step, segment)
            weigh_row(lanes, rows, pairs, step, segment, scale)
            ups, shares = laned.ups[step * row :], laned.matches[step * row :]
            border = forward_row(lanes, rows, step, segment, border, ups, shares)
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
        hand_back(data, group, laned)

    @helper
    def solve_groups(
        data: Sets, held: tuple, laned: Laned, order: NDArray, groups: NDArray, scale: float
    ) -> None:
        pairs, lanes, rows, index = held
        for at in range(len(groups)):
            start, stop, segment, steps = groups[at, 0], groups[at, 1], groups[at, 2], groups[at, 3]
            seat(lanes, pairs, order[start:stop], segment, scale)
            solve_group(data, Group(pairs, lanes, rows, index, segment, steps), laned, scale)

    @compiled(variant=bits)
    def run(
        data: Sets, pairs: Pairs, gamma: float, order: NDArray, groups: NDArray, room: NDArray, laned: Laned
    ) -> None:
        heads = np.full(len(data.counts) if len(data.x.offsets) else 0, -1, np.int32)
        links, found = np.empty(len(data.x.codes), np.int32), np.empty((2, len(data.y.codes) + 1), np.int32)
        index = ItemIndex(np.zeros(2, np.int64), heads, links, found[0], found[1])
        solve_groups(data, (pairs, new_lanes(), rows_in(room), index), laned, order, groups, scale_of(gamma))

    return run
