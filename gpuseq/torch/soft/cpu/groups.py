"""Which pairs share a vector, and how many of its lanes each takes.

A lane holds a *segment* of a pair: some neighbouring columns, whose rows it walks down one at each step. A
short pair has one lane. A long or a lone one has several, each a step behind the one on its left:

    step          0    1    2    3
    lane 0        r0   r1   r2           pair 0, columns 0-7
    lane 1             r0   r1   r2      pair 0, columns 8-15
    lane 2        r0   r1   r2           pair 1, columns 0-7

The pairs in a vector's lanes are a *group*. A cell takes the same arithmetic in any lane, so a pair's bits do
not depend on its group.
"""

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.transposing import BLOCK

# The backward sweep reads two floats for each cell of a group, which should still be in the cache. A larger
# group runs at about this share of the rate, and that can pay where pairs are tall and narrow.
CACHED_CELLS, UNCACHED_RATE, GROUP_CELLS = 1 << 16, 0.7, 1 << 18
# Starting a row takes about as long as this many of its cells.
ROW_OVERHEAD = 4
# With this share of the lanes' cells in use, fewer pairs in a group could not do much better.
FULL_ENOUGH = 0.85


@compiled
def planned(n: NDArray, m: NDArray, pairs: NDArray, height: int, width: int, lanes: int) -> tuple:
    """The pairs from the longest down; the groups; and the most columns, steps and cells in any lane.

    A group is a row of four: its start and stop in that order, the width of its segments, and its steps.
    """
    for pair in pairs:
        if not (0 <= n[pair] <= height and 0 <= m[pair] <= width):
            raise ValueError("the lengths must lie between 0 and the padded lengths")
    order = _falling(_falling(pairs, m, width), n, height)
    groups = np.empty((len(pairs), 4), np.int64)
    count = start = widest = tallest = largest = 0
    while start < len(pairs):
        taken, segment, steps = _best_group(order[start : start + lanes], n, m, lanes)
        group = groups[count]
        group[0], group[1], group[2], group[3] = start, start + taken, segment, steps
        widest, tallest, largest = max(widest, segment), max(tallest, steps), max(largest, segment * steps)
        count, start = count + 1, start + taken
    return order, groups[:count], widest, tallest, largest


@compiled
def _falling(pairs: NDArray, lengths: NDArray, longest: int) -> NDArray:
    """A stable counting sort."""
    places = np.zeros(longest + 2, np.int64)
    for pair in pairs:
        places[longest - lengths[pair] + 1] += 1
    for length in range(longest):
        places[length + 1] += places[length]
    ordered = np.empty_like(pairs)
    for pair in pairs:
        ordered[places[longest - lengths[pair]]] = pair
        places[longest - lengths[pair]] += 1
    return ordered


@inlined
def lanes_for(columns: int, segment: int) -> int:
    return 1 if columns <= segment else (columns + segment - 1) // segment


@inlined
def _best_group(waiting: NDArray, n: NDArray, m: NDArray, lanes: int) -> tuple[int, int, int]:
    """How many of the waiting pairs to take, with the segments' width and the steps. It tries halves."""
    best, best_rate, taken = (1, 1, 1), -1.0, len(waiting)
    while taken:
        segment, steps, cells = _fitted(waiting[:taken], n, m, lanes)
        if taken == 1 or segment * steps * lanes <= GROUP_CELLS:
            rate = (cells + taken) / ((segment + ROW_OVERHEAD) * (steps + 1))
            is_cached = segment * steps * lanes <= CACHED_CELLS
            rate *= 1 if is_cached else UNCACHED_RATE
            if rate > best_rate:
                best, best_rate = (taken, segment, steps), rate
            if is_cached and cells >= FULL_ENOUGH * segment * steps * lanes:
                break
        taken //= 2
    return best


@inlined
def _fitted(pairs: NDArray, n: NDArray, m: NDArray, lanes: int) -> tuple[int, int, int]:
    """The narrowest segments in which these pairs fit the lanes, their steps, and their cells."""
    columns = cells = widest = 0
    for pair in pairs:
        columns, cells, widest = columns + m[pair], cells + n[pair] * m[pair], max(widest, m[pair])
    segment = widest if len(pairs) == lanes else -(-columns // (lanes * BLOCK)) * BLOCK
    while segment < widest:
        needed = steps = 0
        for pair in pairs:
            own = lanes_for(m[pair], segment)
            needed, steps = needed + own, max(steps, n[pair] + own - 1)
        if needed <= lanes:
            return segment, steps, cells
        segment += BLOCK
    return widest, n[pairs[0]], cells
