// A strip is what one warp holds: up to 32 rows in each lane, from sequences laid end to end.
//
// Its bitmask tile has a word for each (slot, lane), with a bit for each of the lane's rows. Slots are the
// strip's own vocabulary: `slots[code]` numbers the items that it holds. The rest have slot 0, with no bits.
#pragma once
#include "wavefront.cuh"

constexpr int MAX_HEIGHT = 32;

struct Lane {
    int strip;      // blockIdx.x, but addresses made from a value in memory cost fewer instructions
    int height;     // rows in every lane of this strip, padding included; a multiple of 4
    int first_set;  // the set in the lane's first row
    int rows;       // how many rows are not padding
    int lag;        // lanes above this one that hold the same sequence
    int rank;       // the sequence's place in the order of all strips
    int result;     // the sequence's index if it ends in this lane, else -1
    int enters;     // whether the sequence comes in from the strip before
    int leaves;     // whether it goes on in the strip after
};

// Rows are spread over a word so that `Counts::bytes` gathers four in a row with shifts alone.
__device__ constexpr unsigned row_bit(int row) { return 1u << (row / 8 + row / 4 % 2 * 4 + row % 4 * 8); }

// The same value, but the compiler cannot see where it came from. So it stays in a register, where otherwise
// it would be worked out again for every column.
__device__ inline unsigned opaque(unsigned value) {
    asm("" : "+r"(value));
    return value;
}

template <typename T>
__device__ T* opaque(T* pointer) {
    const unsigned long long bits = (unsigned long long)pointer;
    return (T*)((unsigned long long)opaque(bits >> 32) << 32 | opaque(bits));
}

// How many of seven bitmasks hold each row: three binary digits for all 32 rows at once.
struct Counts {
    static constexpr int ITEMS = 7;
    unsigned ones, twos, fours;

    Counts() = default;

    __device__ Counts(const unsigned (&masks)[ITEMS]) : ones(masks[0]) {
        twos = add(ones, masks[1], masks[2]);
        const unsigned second = add(ones, masks[3], masks[4]), third = add(ones, masks[5], masks[6]);
        fours = add(twos, second, third);
    }

    // Counts eight more bitmasks. Returns the rows whose counts passed 7, and so are now 8 too low.
    __device__ unsigned add(const unsigned (&masks)[8]) {
        unsigned carries[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) carries[k] = add(ones, masks[2 * k], masks[2 * k + 1]);
        const unsigned first = add(twos, carries[0], carries[1]), second = add(twos, carries[2], carries[3]);
        return add(fours, first, second);
    }

    // The counts of rows 4 * quad to 4 * quad + 3, one in each byte.
    __device__ unsigned bytes(int quad) const {
        const int bit = quad / 2;
        const unsigned low = select(0x11111111, ones >> bit, shift(twos, 1 - bit));
        const unsigned nibbles = select(0x33333333, low, shift(fours, 2 - bit));
        return nibbles >> quad % 2 * 4 & 0x07070707;
    }

    // A full adder for each bit. Returns the carries.
    __device__ static unsigned add(unsigned& sum, unsigned a, unsigned b) {
        const unsigned carries = (sum & a) | (sum & b) | (a & b);
        sum ^= a ^ b;
        return carries;
    }

    // A mask that the compiler could see would be merged with others, at a cost in instructions.
    __device__ static unsigned select(unsigned mask, unsigned a, unsigned b) {
        return b ^ ((a ^ b) & opaque(mask));
    }

    __device__ static unsigned shift(unsigned x, int left) { return left > 0 ? x << left : x >> -left; }
};

#if __CUDACC_VER_MAJOR__ == 12
// Early releases of NVRTC 12 declare this intrinsic, but cannot link it.
__device__ inline unsigned dp4a(unsigned a, unsigned b, unsigned sum) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#define __dp4a dp4a
#endif

// byte * scale + base, for the byte of `row`: one instruction, and not on the unit that does the maxima.
__device__ inline unsigned scaled_byte(unsigned bytes, int row, unsigned scale, unsigned base) {
    return __dp4a(bytes, scale << row % 4 * 8, base);
}

// One strip's part of the arrays.
struct Tile {
    const int* slots;
    const unsigned* masks;
    int words;
};
