// The schedule of every kernel: an anti-diagonal wavefront across the lanes of a warp.
//
// Neighbouring lanes share one pair's matrix G. Each keeps a few of its rows in registers and works one column
// behind the lane above, which hands down the bottom edge of that column by shuffle:
//
//     step      0  1  2  3  4
//     lag 0     c0 c1 c2
//     lag 1        c0 c1 c2
//     lag 2           c0 c1 c2
//
// A warp may hold several matrices, of any heights: a lane with lag 0 starts a new one.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane_index() { return threadIdx.x % WARP; }

__device__ inline int warp_max(int value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Which way edges travel: toward higher lanes, or back toward lower ones.
enum Direction { DOWNWARD, UPWARD };

// The value held by the lane before this one. It may be any plain struct of 32-bit or 64-bit fields.
template <Direction direction, typename Edge>
__device__ inline Edge from_neighbor(Edge edge) {
    int words[sizeof(Edge) / sizeof(int)];
    memcpy(words, &edge, sizeof(Edge));
#pragma unroll
    for (int& word : words)
        word = direction == DOWNWARD ? __shfl_up_sync(ALL_LANES, word, 1)
                                     : __shfl_down_sync(ALL_LANES, word, 1);
    memcpy(&edge, words, sizeof(Edge));
    return edge;
}

// Calls `edge = step(column, incoming)` for each column below `columns`, where `incoming` is what the lane
// before returned for the same column. A lane with lag 0 has no such lane, and must supply its own border.
// All 32 lanes must call this together; an idle one passes 0 columns.
template <typename Edge, Direction direction = DOWNWARD, typename Step>
__device__ inline void wavefront(int lag, int columns, Step step) {
    Edge edge{};
    const int end = warp_max(lag + columns) - lag;
#pragma unroll 1
    for (int column = -lag; column < end; ++column) {
        const Edge incoming = from_neighbor<direction>(edge);
        if (unsigned(column) < unsigned(columns)) edge = step(column, incoming);
    }
}
