// Gains for sets of any size, with or without item weights (WEIGHTED). Without COST, costs come from a table.
#pragma once
#include "packets.cuh"

// `key` is the set's key for its gain source. For a formula, it is the bits of a float32.
struct __align__(2 * sizeof(Score)) Terms { Score credit, key; };
// A set's items are the packets from `begin` to `end`.
struct __align__(16) Set { Terms terms; Score begin, end; };
// One load from shared memory serves both.
struct __align__(16) TwoRows { Terms terms[2]; };

#define SOURCE_PARAMETERS \
    const Set *__restrict__ row_sets, const Set *__restrict__ column_sets, const Packet *__restrict__ packets, \
    const Score *__restrict__ weights, const Score *__restrict__ table, int table_width
#define SOURCE_ARGUMENTS row_sets, column_sets, packets, weights, table, table_width

struct Source {
    // Low enough that padding never gains, yet far enough from the type's end that no cost makes it wrap.
    static constexpr Score PADDING_CREDIT = -(Score(1) << (8 * sizeof(Score) - 2));

    const Set* column_sets;
    const Packet* packets;
    Holders holders;
    const Score *weights, *table;
    int table_width;
    const TwoRows* row_terms;

    __device__ Source(const Lane& lane, Bitmasks bitmasks, SOURCE_PARAMETERS)
        : column_sets(column_sets), packets(packets), holders(bitmasks), weights(weights), table(table),
          table_width(table_width) {
        const Terms padding{PADDING_CREDIT, row_sets[0].terms.key};
        __shared__ TwoRows rows[MAX_HEIGHT / 2][WARP];
        for (int row = threadIdx.x / WARP; row < lane.height; row += blockDim.x / WARP)
            rows[row / 2][lane_index()].terms[row % 2] =
                row < lane.rows ? row_sets[lane.first_set + row].terms : padding;
        row_terms = &rows[0][lane_index()];
        __syncthreads();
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
            holders.of(packet, held);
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
            common[row] = scaled_byte(counts.bytes<3>(row / 4), row, 1, common[row]);
    }

    __device__ Score cost(Score common, Score row_key, Score column_key) const {
#ifdef COST
        return formula_cost(common, __int_as_float(row_key), __int_as_float(column_key));
#else
        return table[row_key + column_key + common * table_width];
#endif
    }

    template <int HEIGHT, typename Use>
    __device__ void with_gains(int column, Use use) const {
        const Set set = column_sets[column];
        Score common[HEIGHT] = {};
        intersect(set, common);
        use([&](int row) {
            const TwoRows both = row_terms[row / 2 * WARP];
            const Terms terms = both.terms[row % 2];
            return terms.credit + set.terms.credit - cost(common[row], terms.key, set.terms.key);
        });
    }
};
