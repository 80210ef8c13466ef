// Gains for unweighted sets of up to seven items, under any cost: each is one look-up in shared memory.
//
// MOST_ITEMS: the most items in a streamed set. STAGED: whether the bitmask tile fits in shared memory too.
#pragma once
#include "strip.cuh"

struct __align__(16) Set { int size, codes[Counts::ITEMS]; };
using Packet = int;  // unused, as a Set holds its own items

// The gain is `table[column's size][first_entry(row's size) + common]`. Entry 0 is 0, for padding.
__device__ inline unsigned first_entry(long long starts, int size) { return starts >> 8 * size & 255; }

// The table, then the tile. Each line of both has a word for every lane, so no two lanes share a bank.
extern __shared__ __align__(16) unsigned shared_words[];
constexpr int LINE_BYTES = WARP * sizeof(unsigned);

__device__ inline unsigned shared_word(unsigned address) {
    return *(const unsigned*)__cvta_shared_to_generic(address);
}

struct Source {
    const Set* column_sets;
    const int* slots;
    const unsigned* masks;
    unsigned table_address, tile_address, bytes_per_size;
    unsigned first_entries[MAX_HEIGHT / 4] = {};  // a byte for each row

    __device__ Source(const Lane& lane, Tile tile, const Set* row_sets, const Set* column_sets, const Packet*,
                      const Score*, const Score* table, int table_width, int table_size, long long starts)
        : column_sets(column_sets), slots(opaque(tile.slots)), masks(opaque(tile.masks + lane_index())) {
        // The assembler sees through `opaque` where threadIdx is the origin, but not through a shuffle.
        const unsigned address = __cvta_generic_to_shared(shared_words + lane_index());
        table_address = __shfl_sync(ALL_LANES, address, lane_index());
        tile_address = __shfl_sync(ALL_LANES, address + table_size * LINE_BYTES, lane_index());
        bytes_per_size = opaque(table_width * LINE_BYTES);
#pragma unroll
        for (int row = 0; row < MAX_HEIGHT; ++row) {
            const unsigned entry = row < lane.rows ? first_entry(starts, row_sets[lane.first_set + row].size) : 0;
            first_entries[row / 4] |= entry << row % 4 * 8;
        }
        for (int i = threadIdx.x; i < table_size * WARP; i += blockDim.x) shared_words[i] = table[i / WARP];
        for (int i = threadIdx.x * 4; STAGED && i < tile.words; i += blockDim.x * 4)
            *(uint4*)(shared_words + table_size * WARP + i) = *(const uint4*)(tile.masks + i);
        __syncthreads();
    }

    __device__ unsigned holders(int code) const {
        const int slot = __ldg(slots + code);
        return STAGED ? shared_word(tile_address + slot * LINE_BYTES) : __ldg(masks + slot * WARP);
    }

    template <int HEIGHT>
    __device__ void gains_of(int column, Score (&w)[HEIGHT]) const {
        const Set set = column_sets[column];
        unsigned held[Counts::ITEMS] = {};
#pragma unroll
        for (int k = 0; k < MOST_ITEMS; ++k) held[k] = holders(set.codes[k]);
        const Counts counts(held);
        const unsigned start = table_address + set.size * bytes_per_size;
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            // A first entry is aligned to a power of two above the row's size, so OR adds.
            const unsigned entries = first_entries[row / 4] | counts.bytes(row / 4);
            w[row] = shared_word(scaled_byte(entries, row, LINE_BYTES, start));
        }
    }
};
