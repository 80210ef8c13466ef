// Gains for unweighted sets of up to seven items, under any cost: each is one look-up in shared memory.
//
// MOST_ITEMS: the most items in a streamed set. STAGED: whether the strip's bitmasks fit in shared memory too.
#pragma once
#include "strip.cuh"

struct __align__(16) Set { int size, codes[7]; };

// The gain is `table[column's size][first entry for the row's size + common]`, as in a `SmallTable`.
// Byte k of `starts` is the first entry for size k. Entry 0 gains nothing, and serves the padding.
#define SOURCE_PARAMETERS \
    const Set *__restrict__ row_sets, const Set *__restrict__ column_sets, const Score *__restrict__ table, \
    int table_width, int table_size, long long starts
#define SOURCE_ARGUMENTS row_sets, column_sets, table, table_width, table_size, starts

// Shared memory holds the table, then the bitmasks. Each line of both has a word for every lane, so that no
// two lanes ever wait for the same bank.
constexpr int LINE_BYTES = WARP * sizeof(unsigned);

struct Source {
    const Set* column_sets;
    const int* slots;
    const unsigned* masks;
    unsigned table_address, masks_address, bytes_per_size;
    unsigned first_entries[MAX_HEIGHT / 4] = {};  // a byte for each row

    __device__ Source(const Lane& lane, Bitmasks bitmasks, SOURCE_PARAMETERS)
        : column_sets(column_sets), slots(opaque(bitmasks.slots)), masks(opaque(bitmasks.words + lane_index())) {
        // A shuffle from the lane itself does the job of `opaque`, which fails on values made from threadIdx.
        const unsigned address = __cvta_generic_to_shared(shared_words + lane_index());
        table_address = __shfl_sync(ALL_LANES, address, lane_index());
        masks_address = __shfl_sync(ALL_LANES, address + table_size * LINE_BYTES, lane_index());
        bytes_per_size = opaque(table_width * LINE_BYTES);
#pragma unroll
        for (int row = 0; row < MAX_HEIGHT; ++row) {
            const unsigned entry = row < lane.rows ? starts >> 8 * row_sets[lane.first_set + row].size & 255 : 0;
            first_entries[row / 4] |= entry << row % 4 * 8;
        }
        for (int i = threadIdx.x; i < table_size * WARP; i += blockDim.x) shared_words[i] = table[i / WARP];
        for (int i = threadIdx.x * 4; STAGED && i < bitmasks.word_count; i += blockDim.x * 4)
            *(uint4*)(shared_words + table_size * WARP + i) = *(const uint4*)(bitmasks.words + i);
        __syncthreads();
    }

    // The rows of this lane that hold an item.
    __device__ unsigned holders(int code) const {
        const int slot = __ldg(slots + code);
        return STAGED ? shared_word(masks_address + slot * LINE_BYTES) : __ldg(masks + slot * WARP);
    }

    template <int HEIGHT, typename Use>
    __device__ void with_gains(int column, Use use) const {
        const Set set = column_sets[column];
        unsigned held[7] = {};
#pragma unroll
        for (int k = 0; k < MOST_ITEMS; ++k) held[k] = holders(set.codes[k]);
        Counts counts{held[0]};
        counts.twos = add_bits(counts.ones, held[1], held[2]);
        const unsigned second = add_bits(counts.ones, held[3], held[4]);
        counts.fours = add_bits(counts.twos, second, add_bits(counts.ones, held[5], held[6]));

        const unsigned start = table_address + set.size * bytes_per_size;
        use([&](int row) {
            // A first entry is a multiple of a power of two above the row's size, so OR adds.
            const unsigned entries = first_entries[row / 4] | counts.bytes<3>(row / 4);
            return shared_word(scaled_byte(entries, row, LINE_BYTES, start));
        });
    }
};
