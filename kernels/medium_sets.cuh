// Gains for unweighted sets of up to 255 items, as baskets and prescriptions are.
//
// It suits costs that see the two sizes only through their sum, as Jaccard's does, or that see only one of
// them. Their gains for intersections under 16 fit in shared memory, at `table[common][sum of sizes]`. The
// few columns with a larger intersection in some row take the formula instead.
#pragma once
#include "packets.cuh"

// The set's items are the packets from `begin` to `end`, at least one.
// An empty set has size 1, as in the formulas.
struct __align__(16) Set { int size, begin, end, unused; };

// The table has a line for each intersection, and one more that gains nothing, for the padding.
constexpr int TABLED = 16;

// `row_step` and `column_step` are 1 for a size that the cost depends on, and else 0.
#define SOURCE_PARAMETERS \
    const Set *__restrict__ row_sets, const Set *__restrict__ column_sets, const Packet *__restrict__ packets, \
    const Score *__restrict__ table, int table_width, int row_step, int column_step, int credit
#define SOURCE_ARGUMENTS row_sets, column_sets, packets, table, table_width, row_step, column_step, credit

struct Source {
    const Set* column_sets;
    const Packet* packets;
    Holders holders;
    unsigned table_address, strides, column_stride;
    int credit;
    // A byte for each row. A set has its size and 0; padding has 0 and TABLED.
    unsigned sizes[MAX_HEIGHT / 4] = {}, padding[MAX_HEIGHT / 4] = {};

    __device__ Source(const Lane& lane, Bitmasks bitmasks, SOURCE_PARAMETERS)
        : column_sets(column_sets), packets(packets), holders(bitmasks), credit(credit) {
        table_address = __shfl_sync(ALL_LANES, __cvta_generic_to_shared(shared_words), 0);
        // In bytes, as two 16-bit halves: from one intersection to the next, and from one row size to the next.
        strides = opaque((table_width | row_step << 16) * sizeof(Score));
        column_stride = opaque(column_step * sizeof(Score));
#pragma unroll
        for (int row = 0; row < MAX_HEIGHT; ++row) {
            sizes[row / 4] |= unsigned(row < lane.rows ? row_sets[lane.first_set + row].size : 0) << row % 4 * 8;
            padding[row / 4] |= (row < lane.rows ? 0 : TABLED) << row % 4 * 8;
        }
        for (int i = threadIdx.x; i < (TABLED + 1) * table_width; i += blockDim.x) shared_words[i] = table[i];
        __syncthreads();
    }

    // Adds carries to one binary digit of the counts, and leaves those for the next digit.
    __device__ static void carry_into(unsigned& digit, unsigned& carries) {
        const unsigned before = digit;
        digit ^= carries;
        carries &= before;
    }

    // Counts the packets from `k` on, of which there must be one. If some count passes 15, it stops early and returns those rows.
    __device__ unsigned count(int& k, int end, Counts& counts) const {
        unsigned carries;
#pragma unroll 1
        do {
            unsigned held[8];
            holders.of(Packet(packets[k++]), held);
            carries = counts.add(held);
            carry_into(counts.eights, carries);
        } while (!carries && k < end);
        return carries;
    }

    // The bytes (common, size, common, size) of a row and its neighbour.
    __device__ unsigned with_sizes(unsigned common, int row) const {
        return __byte_perm(common, sizes[row / 4], row % 4 < 2 ? 0x5140 : 0x7362);
    }

    // `base`, plus a row's common and size from those bytes, each times its 16-bit half of `factors`.
    __device__ static unsigned dot(unsigned factors, unsigned both, int row, unsigned base) {
        return row % 2 ? __dp2a_hi(factors, both, base) : __dp2a_lo(factors, both, base);
    }

    template <int HEIGHT, typename Use>
    __device__ void with_gains(int column, Use use) const {
        const Set set = column_sets[column];
        Counts low{}, sixteens{};
        int k = set.begin;
        unsigned carries = count(k, set.end, low);
        if (__builtin_expect(carries, 0)) {
            for (; carries; carries = k < set.end ? count(k, set.end, low) : 0) {
                carry_into(sixteens.ones, carries);
                carry_into(sixteens.twos, carries);
                carry_into(sixteens.fours, carries);
                carry_into(sixteens.eights, carries);
            }
            use([&](int row) {
                const unsigned both = with_sizes(low.bytes<4>(row / 4) | sixteens.bytes<4>(row / 4) << 4, row);
                const unsigned common = dot(1, both, row, 0), size = dot(1 << 16, both, row, 0);
                return max(credit - formula_cost(common, size, set.size), 0) * min(size, 1u);
            });
            return;
        }
        const unsigned start = table_address + set.size * column_stride;
        use([&](int row) {
            const unsigned both = with_sizes(low.bytes<4>(row / 4) | padding[row / 4], row);
            return shared_word(dot(strides, both, row, start));
        });
    }
};
