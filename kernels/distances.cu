// Turns one sweep's scores, which lie in the order of ranks, into distances in the order of the blocks.
//
// Macros: Score, Real, and DISTANCE.
#include "distance.cuh"

// A sequence of the sweep: its place in its block, its row of scores if it was streamed, and its place in
// such a row if it lay in the lanes. An empty sequence was neither, and has rank -1.
struct Seat { int sequence, rank, place; };

// Which of the result's two axes lay in the lanes. In a triangle, that is the sequence of lower rank.
enum InLanes { ACROSS, DOWN, LOWER_RANK };

// A thread keeps to one column of the result. With `keep_least`, `out` already holds an earlier pass.
extern "C" __global__ void distances(
    const Score* __restrict__ scores, long long pitch, long long scale, int in_lanes,
    const Seat* __restrict__ across, int across_count, const Member* __restrict__ across_members,
    const Seat* __restrict__ down, int down_count, const Member* __restrict__ down_members,
    int across_is_a, TERMS_PARAMETERS, int keep_least, Real* __restrict__ out, long long width) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= across_count) return;
    const Seat x = across[column];
    const Member own = across_members[x.sequence];
    for (int row = blockIdx.y; row < down_count; row += gridDim.y) {
        const Seat y = down[row];
        const Member other = down_members[y.sequence];
        const bool x_in_lanes = in_lanes == LOWER_RANK ? x.rank < y.rank : in_lanes == ACROSS;
        const long long at = x_in_lanes ? y.rank * pitch + x.place : x.rank * pitch + y.place;
        const long long gain = x.rank < 0 || y.rank < 0 ? 0 : scores[at] * scale;
        const Real distance = TERMS.distance(gain, across_is_a ? own : other, across_is_a ? other : own);
        Real& result = out[y.sequence * width + x.sequence];
        result = keep_least ? smaller(result, distance) : distance;
    }
}
