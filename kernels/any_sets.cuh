// Gains for sets of any size, with or without item weights (WEIGHTED).
//
// COST is a formula of the float32 values `c`, `row` and `column`. Without it, costs come from a table.
#pragma once
#include "strip.cuh"

// `key` is the bits of the set's float32 size for a formula, or the set's part of an index into the table.
struct __align__(2 * sizeof(Score)) Terms { Score credit, key; };
struct __align__(16) Set { Terms terms; Score begin, end; };

// IEEE division, for a divisor from 1 to 2^64 and a numerator of 0 or in that range. These are the steps that
// `/` compiles to, less its branch for extreme exponents, which would keep cells from overlapping.
__device__ inline float divide(float a, float b) {
    const float rough = __fdividef(1.f, b), inverse = fmaf(rough, fmaf(-b, rough, 1.f), rough);
    const float quotient = a * inverse;
    return fmaf(inverse, fmaf(-b, quotient, a), quotient);
}

struct Source {
    // So low that padding gains nothing, and so high that no cost makes it wrap.
    static constexpr Score PADDING_CREDIT = -(Score(1) << (8 * sizeof(Score) - 2));
    static constexpr int ITEMS_PER_BYTE = 255 / Counts::ITEMS * Counts::ITEMS;

    const Set* column_sets;
    const int *codes, *slots;
    const unsigned* masks;
    const Score *weights, *table;
    int table_width;
    const Terms* row_terms;

    __device__ Source(const Lane& lane, Tile tile, const Set* row_sets, const Set* column_sets,
                      const int* codes, const Score* weights, const Score* table, int table_width, int)
        : column_sets(column_sets), codes(codes), slots(opaque(tile.slots)),
          masks(opaque(tile.masks + lane_index())), weights(weights), table(table), table_width(table_width) {
        const Terms padding{PADDING_CREDIT, row_sets[0].terms.key};
        __shared__ Terms terms[MAX_HEIGHT][WARP];
        for (int row = threadIdx.x / WARP; row < lane.height; row += blockDim.x / WARP)
            terms[row][lane_index()] = row < lane.rows ? row_sets[lane.first_set + row].terms : padding;
        row_terms = &terms[0][lane_index()];
        __syncthreads();
    }

    __device__ unsigned holders(int code) const {
        return __ldg(masks + (long long)__ldg(slots + code) * WARP);
    }

    template <int HEIGHT>
    __device__ void count(const Set& set, Score (&common)[HEIGHT]) const {
        const int* item = codes + set.begin;
        for (int left = set.end - set.begin; left > 0;) {
            unsigned bytes[HEIGHT / 4] = {};
#pragma unroll 1
            for (const int stop = max(left - ITEMS_PER_BYTE, 0); left > stop; left -= Counts::ITEMS) {
                unsigned held[Counts::ITEMS];
#pragma unroll
                for (int k = 0; k < Counts::ITEMS; ++k) held[k] = k < left ? holders(item[k]) : 0;
                item += Counts::ITEMS;
                const Counts counts(held);
#pragma unroll
                for (int quad = 0; quad < HEIGHT / 4; ++quad) bytes[quad] += counts.bytes(quad);
            }
#pragma unroll
            for (int row = 0; row < HEIGHT; ++row)
                common[row] = scaled_byte(bytes[row / 4], row, 1, common[row]);
        }
    }

    template <int HEIGHT>
    __device__ void weigh(const Set& set, Score (&common)[HEIGHT]) const {
#pragma unroll 1
        for (Score item = set.begin; item < set.end; ++item) {
            const unsigned held = holders(codes[item]);
            if (!held) continue;
            const Score weight = weights[codes[item]];
#pragma unroll
            for (int row = 0; row < HEIGHT; ++row)
                if (held & row_bit(row)) common[row] += weight;
        }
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
        WEIGHTED ? weigh(set, common) : count(set, common);
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            const Terms terms = row_terms[row * WARP];
            w[row] = terms.credit + set.terms.credit - cost(common[row], terms.key, set.terms.key);
        }
    }
};
