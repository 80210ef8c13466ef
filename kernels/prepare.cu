// Builds the bitmasks of strips, and the padded sets that are streamed past them.
#include "strip.cuh"

// Block x takes strip x, and its warps take turns at the rows. Along y, blocks share out a large set's items.
template <typename Use>
__device__ void for_each_item(const Lane* lanes, const long long* set_offsets, const int* codes, Use use) {
    const Lane lane = lanes[blockIdx.x * WARP + lane_index()];
    for (int row = threadIdx.x / WARP; row < lane.rows; row += blockDim.x / WARP) {
        const long long* offsets = set_offsets + lane.first_set + row;
        for (long long item = offsets[0] + blockIdx.y; item < offsets[1]; item += gridDim.y)
            use(row, codes[item]);
    }
}

// Gives each item of a strip a slot, from 1 up. Which one depends on timing, but no result does.
extern "C" __global__ void number_items(const Lane* lanes, const long long* set_offsets, const int* codes,
                                        int* slots, int vocabulary, int* slot_counts) {
    slots += (long long)blockIdx.x * vocabulary;
    for_each_item(lanes, set_offsets, codes, [&](int, int code) {
        if (atomicCAS(slots + code, 0, -1) == 0) slots[code] = atomicAdd(slot_counts + blockIdx.x, 1) + 1;
    });
}

extern "C" __global__ void fill_masks(const Lane* lanes, const long long* set_offsets, const int* codes,
                                      const int* slots, int vocabulary, const long long* mask_starts,
                                      unsigned* masks) {
    masks += mask_starts[blockIdx.x] + lane_index();
    for_each_item(lanes, set_offsets, codes, [&](int row, int code) {
        const long long line = slots ? slots[(long long)blockIdx.x * vocabulary + code] : code;
        atomicOr(masks + line * WARP, row_bit(row));
    });
}

// Eight words for each set: its size, then its codes, filled up with one that no strip holds.
extern "C" __global__ void pad_sets(const long long* set_offsets, const int* codes, const long long* sizes,
                                    int set_count, int absent, int* padded) {
    const int word = blockIdx.x * blockDim.x + threadIdx.x, set = word / 8, place = word % 8;
    if (set >= set_count) return;
    const long long item = set_offsets[set] + place - 1;
    padded[word] = place == 0 ? sizes[set] : item < set_offsets[set + 1] ? codes[item] : absent;
}

// Copies each set's codes to the start of its packets, which already hold the code that no strip has.
// Eight threads take a set.
extern "C" __global__ void fill_packets(const long long* set_offsets, const int* codes,
                                        const long long* packet_offsets, int set_count, int* packets) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, set = thread / 8;
    if (set >= set_count) return;
    for (long long k = thread % 8; k < set_offsets[set + 1] - set_offsets[set]; k += 8)
        packets[8 * packet_offsets[set] + k] = codes[set_offsets[set] + k];
}
