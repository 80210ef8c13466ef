// Gains for unweighted sets of up to seven items, under any cost: each is one look-up in shared memory.
//
// MOST_ITEMS: the most items in a streamed set. STAGED: whether the bitmask tile fits in shared memory too.
#pragma once
#include "strip.cuh"

struct __align__(16) Set { int size, codes[Counts::ITEMS]; };

// The gain is `table[column's size][first_entry(row's size) + common]`. Entry 0 is 0, for padding.
__device__ inline unsigned first_entry(int size) { return FIRST_ENTRIES >> 8 * size & 255; }

extern __shared__ __align__(16) unsigned shared_words[];

struct Source {
    static constexpr int ENTRY_BYTES = WARP * sizeof(Score);

    const Set* column_sets;
    const int* slots;
    const unsigned* masks;
    unsigned column_bytes, lane_bytes, staged_bytes;
    unsigned row_entries[MAX_HEIGHT / 4] = {};

    __device__ Source(const Lane& lane, Tile tile, const Set* row_sets, const Set* column_sets, const int*,
                      const Score*, const Score* table, int table_width, int table_size)
        : column_sets(column_sets), slots(opaque(tile.slots)), masks(opaque(tile.masks + lane_index())),
          column_bytes(opaque(table_width * ENTRY_BYTES)), lane_bytes(opaque(lane_index() * sizeof(Score))),
          staged_bytes(opaque(table_size * ENTRY_BYTES + lane_bytes)) {
        // Every lane has a copy of the table in a bank of its own, so look-ups never conflict.
        for (int i = threadIdx.x; i < table_size * WARP; i += blockDim.x) shared_words[i] = table[i / WARP];
        unsigned* staged = shared_words + table_size * WARP;
        for (int i = threadIdx.x * 4; STAGED && i < tile.words; i += blockDim.x * 4)
            *(uint4*)(staged + i) = *(const uint4*)(tile.masks + i);
#pragma unroll
        for (int row = 0; row < MAX_HEIGHT; ++row)
            if (row < lane.rows) row_entries[row / 4] |= first_entry(row_sets[lane.first_set + row].size) << row % 4 * 8;
        __syncthreads();
    }

    __device__ static unsigned shared_at(unsigned bytes) { return *(const unsigned*)((const char*)shared_words + bytes); }

    __device__ unsigned holders(int code) const {
        const int slot = __ldg(slots + code);
        return STAGED ? shared_at(slot * ENTRY_BYTES + staged_bytes) : __ldg(masks + slot * WARP);
    }

    template <int HEIGHT>
    __device__ void gains_of(int column, Score (&w)[HEIGHT]) const {
        const Set set = column_sets[column];
        unsigned held[Counts::ITEMS] = {};
#pragma unroll
        for (int k = 0; k < MOST_ITEMS; ++k) held[k] = holders(set.codes[k]);
        const Counts counts(held);
        const unsigned start = set.size * column_bytes + lane_bytes;
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            // A row's entries start at a multiple of a power of two above its size, so OR adds.
            const unsigned entries = row_entries[row / 4] | counts.bytes(row / 4);
            w[row] = shared_at(scaled_byte(entries, row, ENTRY_BYTES, start));
        }
    }
};
