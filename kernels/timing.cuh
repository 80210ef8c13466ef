// Time in the measure: it lowers the gain that any `Source` gives. measure/timing.py has the definitions.
//
// TIME_COST: whether a gain loses the difference between its two sets' ticks.
// REACH: whether it is 0 unless the row's rank is within the column's reach.
// SKIPS: whether a strip also leaves out the columns that none of a sequence's rows can reach.
#pragma once
#include "strip.cuh"

// A set's time. Ticks are in the units of a score, and only their low bits are kept.
struct __align__(2 * sizeof(Score)) Stamp { Score ticks, rank; };
// The ranks of the rows that a column can gain against. They rise along a sequence.
struct __align__(8) Reach { int first, end; };
// The sets of one streamed sequence that a lane goes through.
struct Columns { int first, end; };

#define TIMING_PARAMETERS \
    const Stamp *__restrict__ row_stamps, const Stamp *__restrict__ column_stamps, const Reach *__restrict__ reaches
#define TIMING_ARGUMENTS row_stamps, column_stamps, reaches

__device__ inline unsigned apart(unsigned a, unsigned b) { return max(int(a - b), int(b - a)); }
__device__ inline int apart(int a, int b) { return apart(unsigned(a), unsigned(b)); }
__device__ inline long long apart(long long a, long long b) { return max(a - b, b - a); }

struct Timing {
    // One load from shared memory serves several rows.
    static constexpr int GROUP = 16 / sizeof(Score);
    struct __align__(16) Ticks { Score of[GROUP]; };
    struct __align__(16) Ranks { int of[4]; };

    const Stamp* column_stamps;
    const Reach* reaches;
    const Ticks* ticks;
    const Ranks* ranks;
    // The ranks of the first and last rows that this lane's sequence has in the strip, and of the row before.
    int top, bottom, before;

    __device__ Timing(const Lane* lanes, TIMING_PARAMETERS) : column_stamps(column_stamps), reaches(reaches) {
        const Lane& lane = lanes[lane_index()];
        if constexpr (TIME_COST) {
            __shared__ Ticks held[MAX_HEIGHT / GROUP][WARP];
            for (int row = threadIdx.x / WARP; row < lane.height; row += blockDim.x / WARP)
                held[row / GROUP][lane_index()].of[row % GROUP] =
                    row < lane.rows ? row_stamps[lane.first_set + row].ticks : 0;
            ticks = &held[0][lane_index()];
        }
        if constexpr (REACH) {
            __shared__ Ranks held[MAX_HEIGHT / 4][WARP];
            for (int row = threadIdx.x / WARP; row < lane.height; row += blockDim.x / WARP)
                held[row / 4][lane_index()].of[row % 4] =
                    row < lane.rows ? row_stamps[lane.first_set + row].rank : -1;
            ranks = &held[0][lane_index()];
        }
        if constexpr (SKIPS) {
            int last = lane_index();
            while (last + 1 < WARP && lanes[last + 1].lag) ++last;
            const int first_set = lanes[lane_index() - lane.lag].first_set;
            top = row_stamps[first_set].rank;
            bottom = row_stamps[lanes[last].first_set + max(lanes[last].rows - 1, 0)].rank;
            before = row_stamps[first_set - lane.enters].rank;
        }
        if constexpr (TIME_COST || REACH) __syncthreads();
    }

    // The gains `w` against one column, lowered.
    template <typename Gains>
    __device__ auto lowered(int column, Gains w) const {
        if constexpr (!TIME_COST && !REACH) {
            return w;
        } else {
            const Stamp stamp = column_stamps[column];
            const Reach reach = REACH ? reaches[stamp.rank] : Reach{};
            return [=, ticks = ticks, ranks = ranks](int row) {
                Score gain = w(row);
                if constexpr (TIME_COST) {
                    const Ticks group = ticks[row / GROUP * WARP];
                    const Score loss = apart(group.of[row % GROUP], stamp.ticks);
                    // Out of reach, the loss is any number, so the difference may wrap.
                    gain = (unsigned long long)max(gain, loss) - loss;
                }
                if constexpr (REACH) {
                    const Ranks group = ranks[row / 4 * WARP];
                    if (unsigned(group.of[row % 4] - reach.first) >= unsigned(reach.end - reach.first)) gain = 0;
                }
                return gain;
            };
        }
    }

    // The columns of a streamed sequence that matter here. Before them, G is what the strip above left, and
    // one such column is taken along to start from. After them, G stays level.
    __device__ Columns needed(Columns all) const { return SKIPS ? Columns{start(all), stop(all, bottom)} : all; }

    // The last column for which the strip above left a border.
    __device__ int last_border(Columns all) const { return stop(all, before) - 1; }

    __device__ int start(Columns all) const {
        return max(first_where(all, [&](Reach reach) { return reach.end > top; }) - 1, all.first);
    }

    __device__ int stop(Columns all, int rank) const {
        return max(first_where(all, [&](Reach reach) { return reach.first > rank; }), all.first + 1);
    }

    template <typename Holds>
    __device__ int first_where(Columns among, Holds holds) const {
        while (among.first < among.end) {
            const int middle = among.first + (among.end - among.first) / 2;
            if (holds(reaches[column_stamps[middle].rank])) among.end = middle;
            else among.first = middle + 1;
        }
        return among.first;
    }
};
