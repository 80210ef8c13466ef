// The two sweeps of the soft edit distance: the recurrence of gpuseq/torch/soft/plain.py, as a wavefront.
// soft.cu gives them costs from a tensor, and soft_sets.cu makes the costs on the way.
//
// A lane keeps a segment of COLUMNS neighbouring columns and walks down the rows, so that it reads and writes
// neighbouring addresses. A warp's segments make a strip. Narrow pairs share a warp. A wide pair takes its
// strips in turn, or has several warps that follow one another RUN rows apart.
//
// Macros: Real (float or double), Gain (FloatPair or double), COLUMNS, RUN, MOST_WARPS.
#pragma once
#include "float_pair.cuh"
#include "wavefront.cuh"

// How the paths into a cell divide among its moves. The move from the left has the rest.
struct __align__(2 * sizeof(Real)) Shares { Real up, match; };
// What a cell sends back to the column on its left: along its row, and diagonally.
struct Flows { Real left, match; };
struct __align__(16) LaneRow { Real columns[COLUMNS]; };

__device__ inline float power_of_two(float x) { return exp2f(x); }
__device__ inline double power_of_two(double x) { return exp2(x); }
__device__ inline float binary_log(float x) { return log2f(x); }
__device__ inline double binary_log(double x) { return log2(x); }
__device__ inline int ceiling(int count, int size) { return (count + size - 1) / size; }

// One pair, as one of its threads sees it.
struct Pair {
    int n, m, height, width;
    int lane, lanes;
    long long index;
    bool seated;

    __device__ long long cell(int i, int j) const { return (index * height + i) * width + j; }

    // Where a cell's shares are kept. Rows are skewed as the wavefront is, and columns are ordered by their
    // place in a segment, so the lanes of a step touch consecutive addresses.
    __device__ long long slot(int i, int segment, int k) const {
        return cell((i + lane) % height, k * (width / COLUMNS) + min(k, width % COLUMNS) + segment);
    }
};

// The pair of this thread, for which `lanes` of a warp work. A block of several warps needs `lanes` = 32.
// Lanes that are left over get pair 0 with no cells, and are not `seated`.
__device__ inline Pair own_pair(const long long* n, const long long* m, int batch, int height, int width, int lanes) {
    const int per_block = WARP / lanes, seat = lane_index() / lanes;
    const bool seated = seat < per_block && blockIdx.x * per_block + seat < batch;
    const long long index = seated ? blockIdx.x * per_block + seat : 0;
    // The check of lengths that live on the device does not stop this launch, so they are clipped.
    const auto clipped = [&](long long length, long long most) { return int(seated ? max(0LL, min(length, most)) : 0); };
    return {clipped(n[index], height), clipped(m[index], width), height, width, lane_index() % lanes, lanes, index, seated};
}

// Calls `start(segment)` and then `edge = step(i, segment, incoming)` for each row, over all segments of a pair.
// UPWARD starts from the last row and segment. `borders` pass a row's edge from one strip to the next.
template <typename Edge, Direction direction, typename Start, typename Step>
__device__ inline void sweep(const Pair& pair, double* borders, Start start, Step step) {
    Edge* border = reinterpret_cast<Edge*>(borders ? borders + 2 * pair.index * pair.height : nullptr);
    constexpr bool back = direction == UPWARD;
    const int warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const int segments = ceiling(pair.m, COLUMNS), strips = ceiling(warp_max(segments), pair.lanes);
    const int tallest = warp_max(pair.n), run = warps > 1 ? RUN : max(tallest, 1);

    for (int turn = warp; turn - warp < strips; turn += warps) {
        const int first_segment = (back ? strips - 1 - turn : turn) * pair.lanes, segment = first_segment + pair.lane;
        const int busy_lanes = turn < strips ? min(pair.lanes, segments - first_segment) : 0;
        const int lag = back ? busy_lanes - 1 - pair.lane : pair.lane;
        const bool opens = segment == (back ? segments - 1 : 0), closes = segment == (back ? 0 : segments - 1);
        start(segment);
        for (int phase = 0; phase < ceiling(tallest, run) + warps - 1; ++phase) {
            const int done = (phase - warp) * run;
            const int rows = pair.lane < busy_lanes && done >= 0 ? max(0, min(run, pair.n - done)) : 0;
            wavefront<Edge, direction>(rows ? lag : 0, rows, [&](int row, Edge incoming) {
                const int i = back ? pair.n - 1 - done - row : done + row;
                if (lag == 0) incoming = opens ? Edge{} : border[i];
                const Edge edge = step(i, segment, incoming);
                if (lag == busy_lanes - 1 && !closes) border[i] = edge;
                return edge;
            });
            __syncthreads();
        }
    }
}

// G needs more digits than float32 has, or its rounding error would outweigh a small gamma. So with float32
// costs it is a pair of floats: most GPUs have hardly any units for float64. Only differences between moves
// go through the exponential, so no ratio of cost to gamma overflows.
//
// `costs_of(i, first)` gives a segment's costs in row i. Those beyond the pair's last column may be anything.
// `borders`, two doubles for each row, is null where one strip spans the width.
template <typename Costs>
__device__ inline void forward(const Pair& pair, Costs costs_of, double insert, double erase, double gamma,
                               double* borders, Real* distance, Shares* shares) {
    const double unmatched = erase * pair.n + insert * pair.m;
    if (pair.seated && pair.lane == 0 && threadIdx.x < WARP && (pair.n == 0 || pair.m == 0)) *distance = unmatched;
    constexpr double LARGEST = sizeof(Real) == sizeof(float) ? 1e38 : 1e308;
    const Real per_bit = gamma * 0.6931471805599453, bits_per_unit = fmin(1 / double(per_bit), LARGEST);
    const Gain credit(insert + erase);
    Gain gains[COLUMNS], corner, last{};
    bool has_last = false;
    const auto start = [&](int) {
        corner = {};
        for (Gain& gain : gains) gain = {};
    };
    sweep<Gain, DOWNWARD>(pair, borders, start, [&](int i, int segment, Gain left) {
        // All loads come first, so that their waits overlap.
        const LaneRow costs = costs_of(i, segment * COLUMNS);
        Gain diagonal = corner;
        corner = left;
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            const int j = segment * COLUMNS + k;
            const Gain up = gains[k], match = diagonal + credit + -costs.columns[k], best = larger(larger(up, match), left);
            const auto weight = [&](Gain move) { return power_of_two(difference(move, best) * bits_per_unit); };
            const Real up_weight = weight(up), match_weight = weight(match);
            const Real total = up_weight + match_weight + weight(left);
            diagonal = up;
            gains[k] = left = best + binary_log(total) * per_bit;
            if (shares && j < pair.m) {
                const Real inverse = 1 / total;
                shares[pair.slot(i, segment, k)] = {up_weight * inverse, match_weight * inverse};
            }
            if (i == pair.n - 1 && j == pair.m - 1) last = left, has_last = true;
        }
        return left;
    });
    if (has_last) *distance = unmatched - double(last);
}

// Calls `take(i, first, matches)` with a segment's part of the alignment, from the last row up to row 0.
template <typename Take>
__device__ inline void backward(const Pair& pair, const Shares* shares, double* borders, Take take) {
    Real rising[COLUMNS];
    const auto start = [&](int segment) {
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) rising[k] = segment * COLUMNS + k == pair.m - 1;
    };
    sweep<Flows, UPWARD>(pair, borders, start, [&](int i, int segment, Flows right) {
        const int first = segment * COLUMNS;
        Shares saved[COLUMNS];
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) saved[k] = first + k < pair.m ? shares[pair.slot(i, segment, k)] : Shares{};
        LaneRow matches;
#pragma unroll
        for (int k = COLUMNS - 1; k >= 0; --k) {
            const Real flow = rising[k] + right.left;
            rising[k] = flow * saved[k].up + right.match;
            right = {flow * max(1 - saved[k].up - saved[k].match, Real(0)), flow * saved[k].match};
            matches.columns[k] = right.match;
        }
        take(i, first, matches);
        return right;
    });
}
