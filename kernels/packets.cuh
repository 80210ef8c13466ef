// What the sources for sets of more than seven items share: items in packets of eight, and the cost formula.
//
// DIRECT: whether an item's line of the bitmasks is its code, which saves a look-up for each item.
// COST: a formula of the float32 values `c`, `row` and `column`, if the cost is one.
// SMALL_DIVISORS: whether that formula divides only whole numbers under 2^17.
#pragma once
#include "strip.cuh"

// A set's last packet is filled up with a code that no strip holds.
struct __align__(16) Packet { int codes[8]; };

struct Holders {
    const int* slots;
    const unsigned* masks;

    __device__ Holders(Bitmasks bitmasks)
        : slots(opaque(bitmasks.slots)), masks(opaque(bitmasks.words + lane_index())) {}

    // For each item of a packet, the rows of this lane that hold it.
    __device__ void of(const Packet& packet, unsigned (&held)[8]) const {
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const long long line = DIRECT ? packet.codes[k] : __ldg(slots + packet.codes[k]);
            held[k] = __ldg(masks + line * WARP);
        }
    }
};

// IEEE division, for a divisor from 1 to 2^64 and a numerator of 0 or in that range. These are the steps that
// `/` compiles to, less its branch for extreme exponents, which would keep cells from overlapping.
//
// Small whole numbers need one step fewer. Their ratio lies at least 2^-18 of a last place from any point
// where rounding changes, and even the rough inverse brings the result within 2^-19 of a last place.
__device__ inline float divide(float a, float b) {
    const float rough = __fdividef(1.f, b);
    const float inverse = SMALL_DIVISORS ? rough : fmaf(rough, fmaf(-b, rough, 1.f), rough);
    const float quotient = a * inverse;
    return fmaf(inverse, fmaf(-b, quotient, a), quotient);
}

#ifdef COST
__device__ inline int formula_cost(float c, float row, float column) { return COST; }
#endif
