// G[n, m] of many pairs, where G[i, j] = max(G[i-1, j], G[i, j-1], G[i-1, j-1] + w(a_i, b_j)).
//
// All warps of a block hold the same strip of rows, and each streams different sequences past it, one after
// another with no gap. A `Source` supplies w, and `Score` is the integer type that holds G.
#include "strip.cuh"

using Score = SCORE;

#ifdef MOST_ITEMS
#include "small_sets.cuh"
#else
#include "any_sets.cuh"
#endif

// A sequence to stream.
struct Visit { int first_set, length, result; };

// Which visits a sequence in a strip gets: all, those from about its own rank on, or only that of its rank.
enum Shape { RECTANGLE, TRIANGLE, PAIRED };

// The visits of one lane.
struct Route {
    const Visit* visits;
    int next, step, end;

    __device__ int columns() const {
        int total = 0;
        for (int k = next; k < end; k += step) total += visits[k].length;
        return total;
    }

    // Leaves out the visits within so many columns. Returns how far those reach into the next one.
    __device__ int skip(int count) {
        for (; next < end && count >= visits[next].length; next += step) count -= visits[next].length;
        return count;
    }
};

// Where routes are too long for one launch (PAUSES), the columns of each that this launch takes.
// Between launches, a lane's column of G waits in `saved`.
struct Stretch { int first, columns; Score* saved; };

__device__ inline Score* own_part(Score* saved) {
    return saved + ((blockIdx.x * gridDim.y + blockIdx.y) * blockDim.x + threadIdx.x) * (MAX_HEIGHT + 1ll);
}

// A sequence that goes on in another strip leaves its last row of G in `out`, which next launch is `in`.
struct Borders { const Score* in; Score* out; };

template <int HEIGHT, typename Store>
__device__ void sweep(const Lane& lane, const Source& source, Route route, Stretch stretch, Borders borders,
                      Store store) {
    Score G[HEIGHT] = {}, corner = 0;
    int column = 0, end = 0;
    auto start_visit = [&] {
        if (route.next >= route.end) return;
        column = route.visits[route.next].first_set;
        end = column + route.visits[route.next].length;
    };
    const int done = PAUSES ? route.skip(stretch.first) : 0;
    const int columns = PAUSES ? min(max(route.columns() - done, 0), stretch.columns) : route.columns();
    start_visit();
    column += done;
    if (PAUSES && stretch.first) {
        const Score* saved = own_part(stretch.saved);
#pragma unroll
        for (int i = 0; i < HEIGHT; ++i) G[i] = saved[i];
        corner = saved[HEIGHT];
    }

    wavefront<Score>(lane.lag, columns, [&](int, Score above) {
        if (lane.lag == 0) above = 0;
        if (lane.enters) above = __ldg(borders.in + column);
        Score w[HEIGHT];
        source.gains_of(column, w);
        // Two passes in opposite directions update the column in place.
#pragma unroll
        for (int i = HEIGHT - 1; i >= 0; --i) G[i] = max(G[i], (i ? G[i - 1] : corner) + w[i]);
#pragma unroll
        for (int i = 0; i < HEIGHT; ++i) G[i] = max(G[i], i ? G[i - 1] : above);
        corner = above;

        const Score bottom = G[HEIGHT - 1];
        if (lane.leaves) borders.out[column] = bottom;
        if (++column == end) {
            // Padding gains nothing, so the lane's last row holds the result wherever the sequence ended.
            if (lane.result >= 0) store(route.visits[route.next].result, bottom);
            route.next += route.step;
            start_visit();
            corner = 0;
#pragma unroll
            for (Score& value : G) value = 0;
        }
        return bottom;
    });

    if (PAUSES) {
        Score* saved = own_part(stretch.saved);
#pragma unroll
        for (int i = 0; i < HEIGHT; ++i) saved[i] = G[i];
        saved[HEIGHT] = corner;
    }
}

// Rows are registers, so each height needs code of its own.
template <int HEIGHT = MAX_HEIGHT, typename... Arguments>
__device__ void sweep_at_height(int height, const Arguments&... arguments) {
    if (height == HEIGHT) sweep<HEIGHT>(arguments...);
    else if constexpr (HEIGHT > 4) sweep_at_height<HEIGHT - 4>(height, arguments...);
}

// Block x takes strip x. Along y, blocks share out the visits.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) gains(
    // the strips
    const Lane* __restrict__ lanes, const int* __restrict__ slots, int vocabulary,
    const long long* __restrict__ mask_starts, const unsigned* __restrict__ masks,
    // what to stream past them
    const Visit* __restrict__ visits, int visit_count, int shape,
    const Score* __restrict__ borders_in, Score* __restrict__ borders_out, int column_count,
    int first_column, int most_columns, Score* saved,
    // the source of w
    const Set* __restrict__ row_sets, const Set* __restrict__ column_sets, const Packet* __restrict__ packets,
    const Score* __restrict__ weights, const Score* __restrict__ table, int table_width, int table_size,
    long long starts,
    // the results, which are scores times `scale`
    long long* __restrict__ results, int lane_stride, int visit_stride, long long scale) {
    lanes += blockIdx.x * WARP, mask_starts += blockIdx.x;
    const Lane lane = lanes[lane_index()];
    const long long strip = lane.strip;
    const Tile tile{slots + strip * vocabulary, masks + mask_starts[0], int(mask_starts[1] - mask_starts[0])};
    const Source source(lane, tile, row_sets, column_sets, packets, weights, table, table_width, table_size, starts);
    const long long border = strip * column_count;
    const Borders borders{opaque(borders_in + border), opaque(borders_out + border)};

    // Visits come sorted by length, so dealing them out in turn gives the warps equal work.
    const int warps = blockDim.x / WARP, warp = blockIdx.y * warps + threadIdx.x / WARP;
    Route route{visits, warp, int(gridDim.y) * warps, lane.rows ? visit_count : 0};
    if (shape == TRIANGLE) route.next += lanes[0].rank;
    if (shape == PAIRED) route.next = lane.rank, route.step = visit_count;

    const Stretch stretch{first_column, most_columns, saved};
    sweep_at_height(lanes[0].height, lane, source, route, stretch, borders, [&](long long visit, Score score) {
        const long long own = lane.result;
        results[own * lane_stride + visit * visit_stride] = score * scale;
        if (shape == TRIANGLE) results[visit * lane_stride + own * visit_stride] = score * scale;
    });
}
