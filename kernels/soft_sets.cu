// The soft edit distance between sequences of sets. Each cost is made in registers as the recurrence needs it,
// and each cell of the alignment becomes gradients at once, so neither ever reaches memory.
//
// Macros, beside those of soft_sweeps.cuh. The expressions are traced from gpuseq/torch/soft/set_costs.py.
//   Count                   the type of intersections and sizes: float or double
//   SPARSE                  1 if the sets are lists of items; 0 if their intersections come from a product
//   TIMED                   1 if the sets have clocks
//   COST, BY_C, BY_P, BY_Q  a cost and its derivatives, from `c`, `p` and `q`
//   COST_IN_TIME            from `cost`, `row(k)` and `column(k)`, which read a set's clock k
#include "soft_sweeps.cuh"

// One sequence of a pair. Its side has `count` sets in all, of which `first` is its first.
struct Sequence {
    const Count* features;  // `count` sizes, and then as many of each clock
    const int* offsets;     // set s is codes[offsets[s]] up to codes[offsets[s + 1]], in rising order
    const int* codes;
    int count, first;

    __device__ Count size(int place) const { return __ldg(features + first + place); }
    __device__ Count clock(int place, int k) const { return __ldg(features + (k + 1) * count + first + place); }
};

// Calls `visit(item)` for each item that both set i of x and set j of y hold.
template <typename Visit>
__device__ inline void for_common_items(const Sequence& x, int i, const Sequence& y, int j, Visit visit) {
    int a = __ldg(x.offsets + x.first + i), b = __ldg(y.offsets + y.first + j);
    const int a_end = __ldg(x.offsets + x.first + i + 1), b_end = __ldg(y.offsets + y.first + j + 1);
    while (a < a_end && b < b_end) {
        const int own = __ldg(x.codes + a), other = __ldg(y.codes + b);
        if (own == other) visit(own);
        a += own <= other, b += other <= own;
    }
}

// `counts` are the items' weights if SPARSE, and otherwise the intersections, laid out by the two strides.
// In the forward pass `upstream`, `shares` and all four results of the backward pass are null. Otherwise those
// results start as zeros, and `by_count` alone may be null.
extern "C" __global__ void __launch_bounds__(MOST_WARPS * WARP, 1) soft_sets(
    const long long* x_firsts, const Count* x_features, const int* x_offsets, const int* x_codes, int x_count,
    const long long* y_firsts, const Count* y_features, const int* y_offsets, const int* y_codes, int y_count,
    const Count* __restrict__ counts, long long row_stride, long long column_stride,
    const Count* upstream, Count* by_count, Count* by_x_size, Count* by_y_size, Count* matched,
    const long long* n, const long long* m, const double* insert, const double* erase, double* borders,
    Real* distances, Shares* shares, double gamma, int batch, int height, int width, int lanes) {
    Pair pair = own_pair(n, m, batch, height, width, lanes);
    const Count factor = upstream ? upstream[pair.index] : 1;
    if (factor == 0) pair.n = pair.m = 0;
    const Sequence x{x_features, x_offsets, x_codes, x_count, int(x_firsts[pair.index])};
    const Sequence y{y_features, y_offsets, y_codes, y_count, int(y_firsts[pair.index])};
    const long long corner = x.first * row_stride + y.first * column_stride;

    const auto common = [&](int i, int j) {
        if constexpr (!SPARSE) return counts[corner + i * row_stride + j];
        Count c = 0;
        for_common_items(x, i, y, j, [&](int item) { c += counts[item]; });
        return c;
    };
    const auto costs_of = [&](int i, int first) {
        LaneRow costs;
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            const int j = min(first + k, pair.m - 1);
            const Count c = common(i, j), p = x.size(i), q = y.size(j), cost = COST;
            const auto row = [&](int clock) { return x.clock(i, clock); };
            const auto column = [&](int clock) { return y.clock(j, clock); };
            costs.columns[k] = TIMED ? COST_IN_TIME : cost;
        }
        return costs;
    };
    forward(pair, costs_of, insert[pair.index], erase[pair.index], gamma, borders, distances + pair.index, shares);
    if (!shares) return;

    // A segment's sums over its rows stay in registers until it reaches the top.
    Count by_q[COLUMNS] = {}, matches_so_far = 0;
    backward(pair, shares, borders, [&](int i, int first, const LaneRow& matches) {
        Count by_p = 0;
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            // At a small gamma most cells are far from any good alignment, and need no second look.
            if (first + k >= pair.m || matches.columns[k] <= Real(1e-12)) continue;
            const int j = first + k;
            const Count c = common(i, j), p = x.size(i), q = y.size(j), by_cost = matches.columns[k] * factor;
            const Count by_c = by_cost * BY_C;
            by_p += by_cost * BY_P, by_q[k] += by_cost * BY_Q, matches_so_far += by_cost;
            if (!by_count) continue;
            if constexpr (SPARSE) for_common_items(x, i, y, j, [&](int item) { atomicAdd(by_count + item, by_c); });
            else by_count[corner + i * row_stride + j] = by_c;
        }
        if (by_p != 0) atomicAdd(by_x_size + x.first + i, by_p);
        if (i > 0) return;
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            if (by_q[k] != 0) atomicAdd(by_y_size + y.first + first + k, by_q[k]);
            by_q[k] = 0;
        }
        atomicAdd(matched + pair.index, matches_so_far);
        matches_so_far = 0;
    });
}
