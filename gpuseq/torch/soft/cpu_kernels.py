"""The recurrence of `plain.py` in Numba, a row at a time, with neighbouring columns in a vector's lanes.

The kernels hold Z = exp(G / gamma), so that a cell takes one exponential and no logarithm:

    Z[i,j] = Z[i,j-1] + (Z[i-1,j] + Z[i-1,j-1] * exp(w[i,j] / gamma))

That is a running sum along the row, which a vector takes in log2(lanes) steps. No lane belongs to another
pair, so a batch of one, or of unequal lengths, is as fast as any. Z outgrows every float, so it is held
as a mantissa and an integer exponent.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import (
    AVX512,
    aligned,
    bitcast,
    fma,
    load,
    load_where,
    maximum,
    minimum,
    reverse,
    running_maximum,
    select,
    set_bits,
    shift_in,
    splat,
    spread_last,
    store,
    store_where,
)

# A short row would stall until the one above it is done, so the rows of several pairs take turns.
SHORT_ROW, TURNS = 48, 4
# Z never falls along a path, so a match whose factor is below 2**-NEGLIGIBLE adds nothing.
NEGLIGIBLE = 512
MOST_LANES = 16


class Pairs(NamedTuple):
    """The arguments and results of `plain.soft_distance`. All but `cost` are contiguous."""

    cost: NDArray
    n: NDArray
    m: NDArray
    insert: NDArray
    delete: NDArray
    distances: NDArray
    alignment: NDArray


class Workspace(NamedTuple):
    """One thread's working arrays, with a row for each pair that is taking turns."""

    z: NDArray
    z_exponents: NDArray
    up_shares: NDArray
    gathered: NDArray  # a copy of the current row of costs, if that is not contiguous
    weighings: NDArray  # the four results of `weighing_for`


def solve(pairs: Pairs, gamma: float) -> None:
    """Fill the results. A pair whose costs are too large for gamma gets NaN or an infinity."""
    cost = pairs.cost
    batch, height, width = cost.shape
    turns, stride = min(batch, TURNS if width <= SHORT_ROW else 1), math.ceil(width / MOST_LANES) * MOST_LANES
    saved = stride if pairs.alignment.size else 0
    rows = aligned(turns * (2 * stride + height * saved), cost.dtype)
    z, z_exponents = rows[: 2 * turns * stride].reshape(2, turns, stride)
    work = Workspace(
        z,
        z_exponents.view(f"i{cost.itemsize}"),
        rows[2 * turns * stride :].reshape(height, turns, saved),
        np.empty(width, cost.dtype),
        np.empty((turns, 4), cost.dtype),
    )
    _kernel(8 * cost.itemsize)(pairs, gamma, work)


@cache
def _kernel(bits: int) -> Callable:
    real, whole = (np.float32, np.int32) if bits == 32 else (np.float64, np.int64)
    LANES = (512 if AVX512 else 256) // bits
    OVER_4, OVER_8 = LANES > 4, LANES > 8
    FRACTION, BIAS = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    FRACTION_MASK, ONE_BITS = (1 << FRACTION) - 1, BIAS << FRACTION
    # Adding this rounds a float to an integer, which then stands in the sum's low bits.
    ROUNDER = real(1.5 * 2**FRACTION)
    ROUNDER_BITS = int(ROUNDER.view(whole))
    # Arithmetic on denormal floats takes a hundred cycles, so values stop at a floor whose square is normal.
    FLOOR_EXPONENT = BIAS * 2 // 5
    FLOOR = 2.0**-FLOOR_EXPONENT
    TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(6 if bits == 32 else 12, -1, -1))
    COLUMNS = np.arange(LANES, dtype=whole)
    helper = inlined(variant=bits)

    @helper
    def read(array: Any, at: int) -> Any:
        if at + LANES <= len(array):
            return load(array, at, LANES)
        return load_where(array, at, load(COLUMNS, 0, LANES) < len(array) - at)

    @helper
    def write(array: Any, at: int, values: Any) -> None:
        if at + LANES <= len(array):
            store(array, at, values)
        else:
            store_where(array, at, load(COLUMNS, 0, LANES) < len(array) - at, values)

    @helper
    def power_of_two(exponent: Any) -> Any:
        return bitcast(maximum(exponent + BIAS, BIAS - FLOOR_EXPONENT) << FRACTION, real)

    @helper
    def exp2(cost: Any, scale: float) -> tuple:
        """2 ** (cost * scale). The product is never rounded: it may be large, and its fraction matters."""
        rounded = fma(cost, scale, ROUNDER)
        fraction = fma(cost, scale, splat(ROUNDER, real, LANES) - rounded)
        mantissa = splat(TAYLOR[0], real, LANES)
        for coefficient in TAYLOR[1:]:
            mantissa = fma(mantissa, fraction, coefficient)
        return mantissa, bitcast(rounded, whole) - ROUNDER_BITS

    @helper
    def running_sum(x: Any, f: Any, carry: Any) -> Any:
        """y[j] = x[j] + f[j] * y[j-1], where `carry` stands before the first lane."""
        zero, one = splat(0, real, LANES), splat(1, real, LANES)
        x, f = fma(f, shift_in(x, zero, 1), x), fma(f, shift_in(f, one, 1), FLOOR)
        x, f = fma(f, shift_in(x, zero, 2), x), fma(f, shift_in(f, one, 2), FLOOR)
        if OVER_4:
            x, f = fma(f, shift_in(x, zero, 4), x), fma(f, shift_in(f, one, 4), FLOOR)
        if OVER_8:
            x, f = fma(f, shift_in(x, zero, 8), x), fma(f, shift_in(f, one, 8), FLOOR)
        return fma(f, carry, x)

    @helper
    def forward_row(costs: Any, scale: float, matches: Any, ups: Any, work: Workspace, turn: int) -> bool:
        """Advance Z by a row, saving its shares unless `matches` is empty. False if a cost overflows."""
        lowest, highest, gap_mantissa, gap_exponent = work.weighings[turn]
        z, z_exponents = work.z[turn], work.z_exponents[turn]
        left = before = splat(1, real, LANES)
        left_exponent = before_exponent = splat(0, whole, LANES)
        held = before > 0
        for j in range(0, len(costs), LANES):
            cost = read(costs, j)
            held &= cost >= lowest
            weight, weight_exponent = exp2(minimum(cost, highest), -scale)
            up, up_exponent = load(z, j, LANES), load(z_exponents, j, LANES)
            match = shift_in(up, before, 1) * (weight * gap_mantissa)
            weight_exponent += whole(gap_exponent)
            match_exponent = shift_in(up_exponent, before_exponent, 1) + weight_exponent
            before, before_exponent = up, up_exponent

            exponent = maximum(running_maximum(maximum(up_exponent, match_exponent)), left_exponent)
            up *= power_of_two(up_exponent - exponent)
            match *= power_of_two(match_exponent - exponent)
            decay = power_of_two(shift_in(exponent, left_exponent, 1) - exponent)
            total = running_sum(up + match, decay, left)
            if len(matches):
                store(ups, j, up / total)
                write(matches, j, match / total)

            left, left_exponent = spread_last(total), spread_last(exponent)
            total_bits = bitcast(total, whole)
            store(z, j, bitcast(total_bits & FRACTION_MASK | ONE_BITS, real))
            store(z_exponents, j, exponent + (total_bits >> FRACTION) - BIAS)
        return set_bits(held) == (1 << LANES) - 1

    @helper
    def backward_row(flows: Any, matches: Any, ups: Any) -> None:
        """Pass a row's flow on to the row above, and turn its match shares into the alignment.

        The flow runs leftward, so the lanes are reversed, in `flows` too.
        """
        right = right_share = right_match = splat(0, real, LANES)
        for j in range((len(matches) - 1) // LANES * LANES, -1, -LANES):
            up, match = reverse(load(ups, j, LANES)), reverse(read(matches, j))
            left_share = maximum(splat(1, real, LANES) - up - match, FLOOR)
            flow = running_sum(load(flows, j, LANES), shift_in(left_share, right_share, 1), right)
            match *= flow
            store(flows, j, fma(flow, up, shift_in(match, right_match, 1) + FLOOR))
            write(matches, j, reverse(select(match > 1024 * FLOOR, match, 0)))
            right, right_share, right_match = spread_last(flow), left_share, match

    @helper
    def weighing_for(gap: float, scale: float, shorter: int) -> tuple:
        """The range of costs that matter, and 2 ** (gap * scale) as a mantissa and an exponent."""
        # Beyond this, a weight's exponent would outgrow ROUNDER, or that of Z its integer.
        limit = min(2.0 ** (FRACTION - 1) - 2 * NEGLIGIBLE, 2.0 ** (bits - 3) / max(1, shorter))
        power = gap * scale
        lowest = -limit / scale if abs(power) <= limit else math.nan
        return lowest, (power + NEGLIGIBLE) / scale, 2 ** (power - np.floor(power)), np.floor(power)

    @helper
    def forward(pairs: Pairs, first: int, count: int, scale: float, work: Workspace) -> None:
        cost, n, m, insert, delete, distances, alignment = pairs
        z, z_exponents, ups, gathered, weighings = work
        for turn, pair in enumerate(range(first, first + count)):
            weighing = weighing_for(insert[pair] + delete[pair], scale, min(n[pair], m[pair]))
            for k, value in enumerate(weighing):
                weighings[turn, k] = value
            z[turn], z_exponents[turn], distances[pair] = 1, 0, 0
        for i in range(cost.shape[1]):
            for turn, pair in enumerate(range(first, first + count)):
                if i >= n[pair]:
                    continue
                costs, matches = cost[pair, i, : m[pair]], alignment[pair, i, : m[pair]]
                if cost.strides[2] != cost.itemsize:
                    for j in range(len(costs)):
                        gathered[j] = costs[j]
                    costs = gathered[: m[pair]]
                if not forward_row(costs, real(scale), matches, ups[i, turn], work, turn):
                    distances[pair] = math.nan
        for turn, pair in enumerate(range(first, first + count)):
            last = max(m[pair] - 1, 0)
            gain = (z_exponents[turn, last] + math.log2(np.float64(z[turn, last]))) / scale
            distances[pair] += delete[pair] * n[pair] + insert[pair] * m[pair] - gain

    @helper
    def backward(pairs: Pairs, first: int, count: int, work: Workspace) -> None:
        n, m, alignment, flows = pairs.n, pairs.m, pairs.alignment, work.z
        for turn, pair in enumerate(range(first, first + count)):
            flows[turn] = FLOOR
            flows[turn, max(m[pair] - 1, 0) ^ (LANES - 1)] = 1
        for i in range(alignment.shape[1] - 1, -1, -1):
            for turn, pair in enumerate(range(first, first + count)):
                row, filled = alignment[pair, i], m[pair] if i < n[pair] else 0
                backward_row(flows[turn], row[:filled], work.up_shares[i, turn])
                row[filled:] = 0

    @compiled(variant=bits)
    def run(pairs: Pairs, gamma: float, work: Workspace) -> None:
        batch, height, width = pairs.cost.shape
        for pair in range(batch):
            if not (0 <= pairs.n[pair] <= height and 0 <= pairs.m[pair] <= width):
                raise ValueError("the lengths must lie between 0 and the padded lengths")
        # Rounding the scale once amounts to a gamma that is off in its last digit, which is harmless.
        scale = np.float64(real(1 / (gamma * math.log(2))))
        for first in range(0, batch, len(work.z)):
            count = min(len(work.z), batch - first)
            forward(pairs, first, count, scale, work)
            if pairs.alignment.size:
                backward(pairs, first, count, work)

    return run
