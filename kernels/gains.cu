// G[n, m] of many pairs, where G[i, j] = max(G[i-1, j], G[i, j-1], G[i-1, j-1] + w(a_i, b_j)).
//
// All warps of a thread block hold the same strip, whose sets are the rows. Each warp streams other sequences
// past it, one after another with no gap, and their sets are the columns. A `Source` supplies w, `Timing`
// lowers it, and `Score` is the integer type that holds G.
#include "screen.cuh"
#include "strip.cuh"

using Score = SCORE;

#if SMALL_SETS
#include "small_sets.cuh"
#elif MEDIUM_SETS
#include "medium_sets.cuh"
#else
#include "any_sets.cuh"
#endif

#include "timing.cuh"

// A sequence to stream. They are listed by rank, and `sequence` is its place in its block.
struct Streamed {
    int first_set, length, sequence;

    __device__ Columns sets() const { return {first_set, first_set + length}; }
};

// Which of those a sequence in a strip meets: all, those from about its own rank on, or only that of its rank.
enum Shape { RECTANGLE, TRIANGLE, PAIRED };

// The sequences that one lane has yet to meet: the ranks from `next` to `end`, in steps.
struct Worklist {
    const Streamed* streamed;
    int next, step, end;

    __device__ int length(int k, const Timing& timing) const {
        const Columns needed = timing.needed(streamed[k].sets());
        return needed.end - needed.first;
    }

    __device__ int columns(const Timing& timing) const {
        int total = 0;
        for (int k = next; k < end; k += step) total += length(k, timing);
        return total;
    }

    // Leaves out the sequences within so many columns. Returns how far those reach into the next one.
    __device__ int skip(int count, const Timing& timing) {
        for (; next < end && count >= length(next, timing); next += step) count -= length(next, timing);
        return count;
    }
};

// Where worklists are too long for one launch (PAUSES), the columns of each that this launch takes.
// Between launches, a lane's column of G waits in `saved`.
struct Stretch { int first, columns; Score* saved; };

__device__ inline Score* own_part(Score* saved) {
    return saved + ((blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x) * (MAX_HEIGHT + 1ll);
}

// A sequence that goes on in another strip leaves its last row of G in `out`, which next launch is `in`.
struct Borders { const Score* in; Score* out; };

template <int HEIGHT, typename Finish>
__device__ __forceinline__ void sweep(const Lane& lane, const Source& source, const Timing& timing, Worklist work,
                                      Stretch stretch, Borders borders, Finish finish) {
    Score G[HEIGHT] = {}, corner = 0;
    int column = 0, end = 0, last_border = 0;
    auto start_sequence = [&] {
        if (work.next >= work.end) return;
        const Columns all = work.streamed[work.next].sets(), needed = timing.needed(all);
        column = needed.first, end = needed.end;
        if (SKIPS && lane.enters) last_border = timing.last_border(all);
    };
    const int done = PAUSES ? work.skip(stretch.first, timing) : 0;
    const int left = work.columns(timing), columns = PAUSES ? min(max(left - done, 0), stretch.columns) : left;
    start_sequence();
    column += done;
    if (PAUSES && stretch.first) {
        const Score* saved = own_part(stretch.saved);
#pragma unroll
        for (int i = 0; i < HEIGHT; ++i) G[i] = saved[i];
        corner = saved[HEIGHT];
    }

    wavefront<Score>(lane.lag, columns, [&](int, Score above) {
        if (lane.lag == 0) above = 0;
        if (lane.enters) above = __ldg(borders.in + (SKIPS ? min(column, last_border) : column));
        // Two passes in opposite directions update the column in place: first the moves from the left and
        // along the diagonal, then those from above.
        source.template with_gains<HEIGHT>(column, [&](auto untimed) {
            const auto w = timing.lowered(column, untimed);
#pragma unroll
            for (int i = HEIGHT - 1; i >= 0; --i) G[i] = max(G[i], (i ? G[i - 1] : corner) + w(i));
        });
#pragma unroll
        for (int i = 0; i < HEIGHT; ++i) G[i] = max(G[i], i ? G[i - 1] : above);
        corner = above;

        const Score bottom = G[HEIGHT - 1];
        if (lane.leaves) borders.out[column] = bottom;
        if (++column == end) {
            // Padding gains nothing, so the lane's last row holds the result wherever the sequence ended.
            finish(work.next, bottom);
            work.next += work.step;
            start_sequence();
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
__device__ __forceinline__ void sweep_at_height(int height, const Arguments&... arguments) {
    if (height == HEIGHT) sweep<HEIGHT>(arguments...);
    else if constexpr (HEIGHT > 4) sweep_at_height<HEIGHT - 4>(height, arguments...);
}

// Thread block y takes strip y of `lanes`. Along x, thread blocks share out the streamed sequences, so those
// that run at the same time mostly read the same bitmasks. THREADS is the most that a multiprocessor will hold.
extern "C" __global__ void __launch_bounds__(THREADS, 1) gains(
    // the strips
    const Lane* __restrict__ lanes, const int* __restrict__ slots, int vocabulary,
    const long long* __restrict__ mask_starts, const unsigned* __restrict__ masks,
    // what to stream past them
    const Streamed* __restrict__ streamed, int streamed_count, int shape,
    const Score* __restrict__ borders_in, Score* __restrict__ borders_out, int border_length,
    int columns_done, int most_columns, Score* saved,
    // the source of w
    SOURCE_PARAMETERS, TIMING_PARAMETERS,
    // Scores go to `scores[streamed rank * pitch + lane's place]`, so that a warp's lie side by side. Where
    // that is null, they go to the screen instead. A gain is a score times `scale`.
    Score* __restrict__ scores, int pitch, long long scale, SCREEN_PARAMETERS) {
    lanes += blockIdx.y * WARP;
    const Lane lane = lanes[lane_index()];
    const long long strip = lane.strip, first_word = mask_starts[lanes[0].strip];
    const int word_count = mask_starts[lanes[0].strip + 1] - first_word;
    const Source source(lane, {slots + strip * vocabulary, masks + first_word, word_count}, SOURCE_ARGUMENTS);
    const Timing timing(lanes, TIMING_ARGUMENTS);
    const long long border = strip * border_length;
    const Borders borders{opaque(borders_in + border), opaque(borders_out + border)};

    // Ranks follow lengths, so dealing the sequences out in turn gives the warps equal work.
    const int warps = blockDim.x / WARP, warp = blockIdx.x * warps + threadIdx.x / WARP;
    Worklist work{streamed, warp, int(gridDim.x) * warps, lane.rows ? streamed_count : 0};
    if (shape == TRIANGLE) work.next += lanes[0].rank;
    if (shape == PAIRED) work.next = lane.rank, work.step = streamed_count;

    const Stretch stretch{columns_done, most_columns, saved};
    sweep_at_height(lanes[0].height, lane, source, timing, work, stretch, borders, [&](long long rank, Score score) {
        // Reading the lane again costs less than the registers that would keep it.
        const Lane& own = *opaque(lanes + lane_index());
        if (own.sequence < 0) return;
        if (scores) scores[rank * pitch + own.place] = score;
        else SCREEN(own.sequence, streamed[rank].sequence, score * scale);
    });
}
