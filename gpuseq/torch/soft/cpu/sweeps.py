"""The recurrence of `plain.py` in Numba, a row at a time, for the segments in a vector's lanes.

The kernels hold Z = exp(G / gamma), so that a cell takes one exponential and no logarithm:

    Z[i,j] = Z[i,j-1] + (Z[i-1,j] + Z[i-1,j-1] * exp(w[i,j] / gamma))

Z outgrows every float, so it is held as a mantissa and an integer exponent. Rows are *laned*: a vector for
each column of the segments. `matrices.py` and `sets.py` supply the rows of costs, and take those of the
alignment.
"""

import math
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.transposing import BLOCK, into_lanes, out_of_lanes
from gpuseq.simd.vectors import (
    AVX512,
    bitcast,
    convert,
    fma,
    load,
    lowest_bit,
    maximum,
    minimum,
    reverse,
    select,
    set_bits,
    shift_in,
    splat,
    store,
)
from gpuseq.torch.soft.cpu.groups import lanes_for

# Z never falls along a path, so a match whose factor is below 2**-NEGLIGIBLE adds nothing.
NEGLIGIBLE = 512


def lane_count(bits: int) -> int:
    return (512 if AVX512 else 256) // bits


class Pairs(NamedTuple):
    """For each pair: its lengths and prices, and where its distance goes."""

    n: NDArray
    m: NDArray
    insert: NDArray
    delete: NDArray
    distances: NDArray


class Lanes(NamedTuple):
    """What each lane holds in the current group."""

    pairs: NDArray
    lags: NDArray  # the segments on its left
    heights: NDArray  # its pair's rows
    columns: NDArray  # how many of its columns are no padding
    last_steps: NDArray  # the step at which it holds its pair's last cell, or -1
    lowest: NDArray  # a lower cost would overflow
    highest: NDArray  # a higher cost makes no difference
    gap_fractions: NDArray  # (insert + delete) * scale is a fraction plus an exponent
    gap_exponents: NDArray
    origins: NDArray  # where its row of step 0 would start in a flat array
    starts: NDArray  # where its current row starts there
    ends: NDArray  # how many columns of that row it may write


class Rows(NamedTuple):
    """Laned working rows, each with room for a block beyond its end."""

    z: NDArray  # the backward sweep keeps its flows here
    z_exponents: NDArray
    costs: NDArray
    weight_exponents: NDArray


ROW_COUNT = len(Rows._fields)


@cache
def sweeps(bits: int) -> SimpleNamespace:
    """The helpers of a kernel, for floats of this size."""
    real, whole = (np.float32, np.int32) if bits == 32 else (np.float64, np.int64)
    LANES = lane_count(bits)
    FRACTION, BIAS = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    FRACTION_MASK, ONE_BITS = (1 << FRACTION) - 1, BIAS << FRACTION
    # Adding this rounds a float to an integer, which then stands in the sum's low bits.
    ROUNDER = real(1.5 * 2**FRACTION)
    ROUNDER_BITS = int(ROUNDER.view(whole))
    # Arithmetic on denormal floats takes a hundred cycles, so values stop at a floor whose square is normal.
    FLOOR_EXPONENT = BIAS * 2 // 5
    FLOOR = 2.0**-FLOOR_EXPONENT
    TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(6 if bits == 32 else 12, -1, -1))
    helper = inlined(variant=bits)

    @compiled(variant=bits)
    def new_lanes() -> Lanes:
        small, reals = np.zeros((5, LANES), whole), np.zeros((3, LANES), real)
        wide = np.zeros((4, LANES), np.int64)
        lags, heights, columns, last_steps, gap_exponents = small[0], small[1], small[2], small[3], small[4]
        weighing = reals[0], reals[1], reals[2], gap_exponents
        return Lanes(wide[0], lags, heights, columns, last_steps, *weighing, wide[1], wide[2], wide[3])

    @compiled(variant=bits)
    def rows_in(room: NDArray) -> Rows:
        return Rows(room[0], room[1].view(whole), room[2], room[3].view(whole))

    @helper
    def scale_of(gamma: float) -> float:
        # Rounding the scale once amounts to a gamma that is off in its last digit, which is harmless.
        return np.float64(real(1 / (gamma * math.log(2))))

    @helper
    def seat(lanes: Lanes, pairs: Pairs, group: NDArray, segment: int, scale: float) -> None:
        """Give the pairs of a group their lanes, and start their distances as if nothing were matched."""
        lane, unit = 0, 1 / scale
        for pair in group:
            n, m, insert, delete = pairs.n[pair], pairs.m[pair], pairs.insert[pair], pairs.delete[pair]
            # Beyond this, a weight's exponent would outgrow ROUNDER, or that of Z its integer.
            limit = min(2.0 ** (FRACTION - 1) - 2 * NEGLIGIBLE, 2.0 ** (bits - 3) / max(1, min(n, m)))
            power = (insert + delete) * scale
            fits = abs(power) <= limit
            power = power if fits else 0
            pairs.distances[pair] = delete * n + insert * m if fits else math.nan
            count = lanes_for(m, segment)
            for lag in range(count):
                lanes.pairs[lane], lanes.lags[lane], lanes.heights[lane] = pair, lag, n
                lanes.columns[lane] = min(segment, m - lag * segment)
                lanes.last_steps[lane] = n - 1 + lag if lag == count - 1 and n * m else -1
                lanes.lowest[lane], lanes.highest[lane] = -limit * unit, (power + NEGLIGIBLE) * unit
                lanes.gap_fractions[lane], lanes.gap_exponents[lane] = power - np.rint(power), np.rint(power)
                lane += 1
        for idle in range(lane, LANES):
            lanes.pairs[idle], lanes.lags[idle], lanes.heights[idle] = group[0], 0, 0
            lanes.columns[idle], lanes.last_steps[idle] = 0, -1

    @helper
    def columns_at(lanes: Lanes, step: int) -> Any:
        """How many columns of each lane are real cells at this step."""
        row = splat(step, whole, LANES) - load(lanes.lags, 0, LANES)
        return select((row >= 0) & (row < load(lanes.heights, 0, LANES)), load(lanes.columns, 0, LANES), 0)

    @helper
    def locate(lanes: Lanes, step: int, stride: int) -> None:
        """Find each lane's row of this step, in an array whose rows are `stride` apart."""
        ends = convert(columns_at(lanes, step), np.int64)
        store(lanes.ends, 0, ends)
        store(lanes.starts, 0, select(ends > 0, load(lanes.origins, 0, LANES) + step * stride, 0))

    @helper
    def fetch(laned: NDArray, at: int, array: NDArray, starts: NDArray, count: int, stride: int) -> None:
        """Lay out `count` values from each start. Those of the padding may be any of the array's."""
        first = load(starts, 0, LANES)
        if stride == 1 and not set_bits((first < 0) | (first > len(array) - count - BLOCK)):
            into_lanes(laned, at, array, starts, count, LANES)
            return
        for place in range(count * LANES):
            source = starts[place % LANES] + place // LANES * stride
            laned[at + place] = array[max(0, min(source, len(array) - 1))]

    @helper
    def deliver(laned: NDArray, at: int, array: NDArray, lanes: Lanes, rows: Rows, segment: int) -> None:
        """Write a laned row to the places that `locate` found. It may spoil `rows.costs`."""
        out_of_lanes(laned, at, array, lanes.starts, lanes.ends, segment, rows.costs, LANES)

    @helper
    def power_of_two(biased_exponent: Any) -> Any:
        return bitcast(maximum(biased_exponent, BIAS - FLOOR_EXPONENT) << FRACTION, real)

    @helper
    def exp2(fraction: Any) -> Any:
        power = splat(TAYLOR[0], real, LANES)
        for coefficient in TAYLOR[1:]:
            power = fma(power, fraction, coefficient)
        return power

    @helper
    def weigh_row(lanes: Lanes, rows: Rows, pairs: Pairs, step: int, segment: int, scale: float) -> None:
        """Turn `rows.costs` into exp(w / gamma), as mantissas and exponents. Overflow makes a distance NaN.

        Inside the recurrence's loop, this long chain of products would fill the processor's queues.
        """
        lowest, highest = load(lanes.lowest, 0, LANES), load(lanes.highest, 0, LANES)
        gap_mantissa = exp2(load(lanes.gap_fractions, 0, LANES))
        gap_exponent = load(lanes.gap_exponents, 0, LANES) - ROUNDER_BITS
        remaining, factor = columns_at(lanes, step), real(-scale)
        spoiling = splat(0, real, LANES)
        for at in range(0, segment * LANES, LANES):
            cost = select(remaining > 0, load(rows.costs, at, LANES), highest)
            remaining -= 1
            spoiling = select(cost >= lowest, spoiling, 1)
            cost = minimum(cost, highest)
            # The product is never rounded: it may be large, and its fraction matters.
            rounded = fma(cost, factor, ROUNDER)
            fraction = fma(cost, factor, splat(ROUNDER, real, LANES) - rounded)
            store(rows.costs, at, exp2(fraction) * gap_mantissa)
            store(rows.weight_exponents, at, bitcast(rounded, whole) + gap_exponent)
        spoiled = set_bits(spoiling > 0)
        while spoiled:
            if lanes.heights[lowest_bit(spoiled)]:
                pairs.distances[lanes.pairs[lowest_bit(spoiled)]] = math.nan
            spoiled &= spoiled - 1

    @helper
    def no_border() -> tuple:
        one, zero = splat(1, real, LANES), splat(0, whole, LANES)
        return one, zero, one, zero

    @helper
    def forward_row(
        lanes: Lanes, rows: Rows, step: int, segment: int, border: tuple, ups: NDArray, matches: NDArray
    ) -> tuple:
        """Advance Z by the row that `weigh_row` made, saving its shares unless `ups` is empty.

        `border` is what the step before returned: each lane's last Z in its own row, and in the row above.
        """
        one, zero, lags = splat(1, real, LANES), splat(0, whole, LANES), load(lanes.lags, 0, LANES)
        z, z_exponents = rows.z, rows.z_exponents
        if set_bits(lags == step):  # some lanes start their first row
            for at in range(0, segment * LANES, LANES):
                store(z, at, select(lags < step, load(z, at, LANES), one))
                store(z_exponents, at, select(lags < step, load(z_exponents, at, LANES), zero))
        left = select(lags > 0, shift_in(border[0], one, 1), one)
        left_exponent = select(lags > 0, shift_in(border[1], zero, 1), zero)
        corner = select(lags > 0, shift_in(border[2], one, 1), one)
        corner_exponent = select(lags > 0, shift_in(border[3], zero, 1), zero)
        for at in range(0, segment * LANES, LANES):
            match = corner * load(rows.costs, at, LANES)
            match_exponent = corner_exponent + load(rows.weight_exponents, at, LANES)
            corner, corner_exponent = load(z, at, LANES), load(z_exponents, at, LANES)

            exponent = maximum(maximum(corner_exponent, match_exponent), left_exponent)
            unbiased = exponent - BIAS
            up = corner * power_of_two(corner_exponent - unbiased)
            match *= power_of_two(match_exponent - unbiased)
            # The next cell waits for this sum, so it is brought back between 1 and 2 only for the next row.
            left, left_exponent = fma(left, power_of_two(left_exponent - unbiased), up + match), exponent
            if len(ups):
                store(ups, at, up / left)
                store(matches, at, match / left)
            store(z, at, bitcast(bitcast(left, whole) & FRACTION_MASK | ONE_BITS, real))
            store(z_exponents, at, unbiased + (bitcast(left, whole) >> FRACTION))
        return left, left_exponent, corner, corner_exponent

    @helper
    def finish(lanes: Lanes, rows: Rows, pairs: Pairs, step: int, scale: float) -> None:
        """Complete the distances of the pairs whose last row this was."""
        ended = set_bits(load(lanes.last_steps, 0, LANES) == step)
        while ended:
            lane = lowest_bit(ended)
            pair, last = lanes.pairs[lane], (lanes.columns[lane] - 1) * LANES + lane
            gain = (rows.z_exponents[last] + math.log2(np.float64(rows.z[last]))) / scale
            if not math.isnan(pairs.distances[pair]):
                pairs.distances[pair] = (
                    pairs.delete[pair] * pairs.n[pair] + pairs.insert[pair] * pairs.m[pair] - gain
                )
            ended &= ended - 1

    @helper
    def no_flows(rows: Rows, segment: int) -> tuple:
        zero = splat(0, real, LANES)
        for at in range(0, segment * LANES, LANES):
            store(rows.z, at, zero)
        return zero, zero, zero

    @helper
    def from_the_right(values: Any, lags: Any) -> Any:
        """Each lane gets the value of the next, if that holds the same pair."""
        return reverse(shift_in(reverse(select(lags > 0, values, 0)), splat(0, real, LANES), 1))

    @helper
    def backward_row(
        lanes: Lanes, rows: Rows, step: int, segment: int, border: tuple, ups: NDArray, matches: NDArray
    ) -> tuple:
        """Pass a row's flow on to the row above, and turn its match shares into the alignment.

        `border` is what the step after returned: the flow, left share and match of each lane's first cell.
        """
        flows, lags = rows.z, load(lanes.lags, 0, LANES)
        ended = set_bits(load(lanes.last_steps, 0, LANES) == step)
        while ended:
            flows[(lanes.columns[lowest_bit(ended)] - 1) * LANES + lowest_bit(ended)] = 1
            ended &= ended - 1
        flow, left_share = from_the_right(border[0], lags), from_the_right(border[1], lags)
        right_match = from_the_right(border[2], lags)
        padding = splat(segment, whole, LANES) - columns_at(lanes, step)
        for at in range((segment - 1) * LANES, -1, -LANES):
            up, match = load(ups, at, LANES), select(padding < 1, load(matches, at, LANES), 0)
            flow = fma(flow, left_share, select(padding < 1, load(flows, at, LANES) + FLOOR, 0))
            padding -= 1
            store(flows, at, fma(flow, up, right_match))
            left_share, right_match = maximum(splat(1, real, LANES) - up - match, 0), flow * match
            store(matches, at, select(right_match > 1024 * FLOOR, right_match, 0))
        return flow, left_share, right_match

    return SimpleNamespace(**locals())
