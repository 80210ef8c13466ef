// Gains for sets of any size, with or without item weights (WEIGHTED).
//
// COST is a formula of the float32 values `c`, `row` and `column`. Without it, costs come from a table.
// SMALL_DIVISORS: whether it divides only whole numbers under 2^17.
#pragma once
#include "strip.cuh"

// `key` is the bits of the set's float32 size, or its root, for a formula,
// or the set's part of an index into the table.
struct __align__(2 * sizeof(Score)) Terms { Score credit, key; };
// A set's items are the packets from `begin` to `end`. The last is filled up with a code that no strip holds.
struct __align__(16) Set { Terms terms; Score begin, end; };
struct __align__(16) Packet { int codes[8]; };

// IEEE division, for a divisor from 1 to 2^64 and a numerator of 0 or in that range. These are the steps that
// `/` compiles to, less its branch for extreme exponents, which would keep cells from overlapping.
// A ratio of small whole numbers lies 2^-18 of a last place or more from any halfway point. The rough inverse
// brings the last step within 2^-19, so it needs no refining.
__device__ inline float divide(float a, float b) {
    const float rough = __fdividef(1.f, b);
    const float inverse = SMALL_DIVISORS ? rough : fmaf(rough, fmaf(-b, rough, 1.f), rough);
    const float quotient = a * inverse;
    return fmaf(inverse, fmaf(-b, quotient, a), quotient);
}

// One load from shared memory serves both.
struct __align__(16) TwoRows { Terms terms[2]; };

struct Source {
    // So low that padding gains nothing, and so high that no cost makes it wrap.
    static constexpr Score PADDING_CREDIT = -(Score(1) << (8 * sizeof(Score) - 2));

    const Set* column_sets;
    const Packet* packets;
    const int* slots;
    const unsigned* masks;
    const Score *weights, *table;
    int table_width;
    const TwoRows* row_terms;

    __device__ Source(const Lane& lane, Tile tile, const Set* row_sets, const Set* column_sets,
                      const Packet* packets, const Score* weights, const Score* table, int table_width, int, long long)
        : column_sets(column_sets), packets(packets), slots(opaque(tile.slots)),
          masks(opaque(tile.masks + lane_index())), weights(weights), table(table), table_width(table_width) {
        const Terms padding{PADDING_CREDIT, row_sets[0].terms.key};
        __shared__ TwoRows rows[MAX_HEIGHT / 2][WARP];
        for (int row = threadIdx.x / WARP; row < lane.height; row += blockDim.x / WARP)
            rows[row / 2][lane_index()].terms[row % 2] =
                row < lane.rows ? row_sets[lane.first_set + row].terms : padding;
        row_terms = &rows[0][lane_index()];
        __syncthreads();
    }

    __device__ unsigned holders(int code) const {
        return __ldg(masks + (long long)__ldg(slots + code) * WARP);
    }

    template <int HEIGHT>
    __device__ static void add(Score amount, unsigned rows, Score (&common)[HEIGHT]) {
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row)
            if (rows & row_bit(row)) common[row] += amount;
    }

    template <int HEIGHT>
    __device__ void intersect(const Set& set, Score (&common)[HEIGHT]) const {
        Counts counts{};
#pragma unroll 1
        for (Score k = set.begin; k < set.end; ++k) {
            const Packet packet = packets[k];
            unsigned held[8];
#pragma unroll
            for (int item = 0; item < 8; ++item) held[item] = holders(packet.codes[item]);
            if constexpr (WEIGHTED) {
#pragma unroll
                for (int item = 0; item < 8; ++item)
                    if (held[item]) add(weights[packet.codes[item]], held[item], common);
            } else if (const unsigned eights = counts.add(held)) {
                add(8, eights, common);
            }
        }
#pragma unroll
        for (int row = 0; !WEIGHTED && row < HEIGHT; ++row)
            common[row] = scaled_byte(counts.bytes(row / 4), row, 1, common[row]);
    }

    __device__ Score cost(Score common, Score row_key, Score column_key) const {
#ifdef COST
        const float c = common, row = __int_as_float(row_key), column = __int_as_float(column_key);
        return COST;
#else
        return table[row_key + column_key + common * table_width];
#endif
    }

    template <int HEIGHT>
    __device__ void gains_of(int column, Score (&w)[HEIGHT]) const {
        const Set set = column_sets[column];
        Score common[HEIGHT] = {};
        intersect(set, common);
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            const TwoRows both = row_terms[row / 2 * WARP];
            const Terms terms = both.terms[row % 2];
            w[row] = terms.credit + set.terms.credit - cost(common[row], terms.key, set.terms.key);
        }
    }
};
