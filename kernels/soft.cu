// The soft edit distance of cost matrices, and its gradient, which is the expected alignment.
#include "soft_sweeps.cuh"

// `alignment` starts as zeros. It and `shares` are null where no gradient is wanted.
extern "C" __global__ void __launch_bounds__(MOST_WARPS * WARP, 1) soft_distance(
    const Real* __restrict__ cost, Real* alignment,
    const long long* n, const long long* m, const double* insert, const double* erase, double* borders,
    Real* distances, Shares* shares, double gamma, int batch, int height, int width, int lanes) {
    const Pair pair = own_pair(n, m, batch, height, width, lanes);
    const auto costs_of = [&](int i, int first) {
        LaneRow costs;
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) costs.columns[k] = cost[pair.cell(i, min(first + k, pair.m - 1))];
        return costs;
    };
    forward(pair, costs_of, insert[pair.index], erase[pair.index], gamma, borders, distances + pair.index, shares);
    if (!shares) return;
    backward(pair, shares, borders, [&](int i, int first, const LaneRow& matches) {
        Real* out = alignment + pair.cell(i, first);
        if (width % COLUMNS == 0) {
            *reinterpret_cast<LaneRow*>(out) = matches;
        } else {
#pragma unroll
            for (int k = 0; k < COLUMNS; ++k)
                if (first + k < pair.m) out[k] = matches.columns[k];
        }
    });
}
