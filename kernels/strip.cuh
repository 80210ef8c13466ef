// A strip is what one warp holds: up to 32 rows in each lane, from sequences laid end to end. A row is a set.
//
// A strip's bitmasks have a line for each item. A line has a word for each lane, and the word has a bit for
// each of that lane's rows that holds the item. The line of an item is its code where the vocabulary is
// small. Otherwise it is `slots[code]`: a strip numbers the items that it holds, and the rest get the
// empty line 0.
#pragma once
#include "wavefront.cuh"

constexpr int MAX_HEIGHT = 32;

struct Lane {
    int strip;      // its place in the launch's arrays
    int height;     // rows in every lane of this strip, padding included; a multiple of 4
    int first_set;  // the set in the lane's first row
    int rows;       // how many rows are not padding
    int lag;        // lanes above this one that hold the same sequence
    int rank;       // the sequence's place in the order of all strips
    int sequence;   // the sequence's place in its block if it ends in this lane, else -1
    int place;      // where its score goes, within a row of scores
    int enters;     // whether the sequence comes in from the strip before
    int leaves;     // whether it goes on in the strip after
};

// A row's bit in a word. With this order, shifts alone bring the bits of four neighbouring rows to the
// bottoms of the word's four bytes.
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

// A full adder for each of 32 bits. Returns the carries.
__device__ inline unsigned add_bits(unsigned& sum, unsigned a, unsigned b) {
    const unsigned carries = (sum & a) | (sum & b) | (a & b);
    sum ^= a ^ b;
    return carries;
}

// How many bitmasks hold each of 32 rows, from 0 to 15. Each word holds one binary digit of all the counts.
struct Counts {
    unsigned ones, twos, fours, eights;

    // Counts eight more bitmasks in the three low digits. Returns the carries out of those, each worth 8.
    __device__ unsigned add(const unsigned (&masks)[8]) {
        unsigned carries[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) carries[k] = add_bits(ones, masks[2 * k], masks[2 * k + 1]);
        const unsigned first = add_bits(twos, carries[0], carries[1]);
        return add_bits(fours, first, add_bits(twos, carries[2], carries[3]));
    }

    // The counts of rows 4 * quad to 4 * quad + 3, one in each byte, from their lowest 3 or 4 digits.
    template <int DIGITS>
    __device__ unsigned bytes(int quad) const {
        const int bit = quad / 2;
        unsigned nibbles;
        if constexpr (DIGITS == 3) {
            const unsigned low = select(0x11111111, ones >> bit, shift(twos, 1 - bit));
            nibbles = select(0x33333333, low, shift(fours, 2 - bit));
        } else {
            // Pairs of digits first, since two values of `bit` then share each pair.
            const unsigned low = select(0x55555555, ones >> bit % 2, twos << (1 - bit % 2));
            const unsigned high = select(0x55555555, fours >> bit % 2, eights << (1 - bit % 2));
            nibbles = select(0x33333333, low >> bit / 2 * 2, high << (2 - bit / 2 * 2));
        }
        return nibbles >> quad % 2 * 4 & 0x01010101 * ((1 << DIGITS) - 1);
    }

    // The bits of `a` where the mask has a 1, and of `b` elsewhere. Left to itself, the compiler takes two
    // instructions for this.
    __device__ static unsigned select(unsigned mask, unsigned a, unsigned b) {
#ifdef __CUDA_ARCH__
        asm("lop3.b32 %0, %0, %1, %2, 0xe4;" : "+r"(a) : "r"(b), "r"(mask));
        return a;
#else
        return (a & mask) | (b & ~mask);
#endif
    }

    __device__ static unsigned shift(unsigned x, int left) { return left > 0 ? x << left : x >> -left; }
};

#if __CUDACC_VER_MAJOR__ == 12
// Early releases of NVRTC 12 declare these intrinsics, but cannot link them.
#define DOT_PRODUCT(name, instruction) \
    __device__ inline unsigned name(unsigned a, unsigned b, unsigned sum) { \
        asm(instruction ".u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b)); \
        return sum; \
    }
DOT_PRODUCT(dp4a, "dp4a") DOT_PRODUCT(dp2a_lo, "dp2a.lo") DOT_PRODUCT(dp2a_hi, "dp2a.hi")
#define __dp4a dp4a
#define __dp2a_lo dp2a_lo
#define __dp2a_hi dp2a_hi
#endif

// byte * scale + base, for the byte of `row`: one instruction, and not on the unit that does the maxima.
__device__ inline unsigned scaled_byte(unsigned bytes, int row, unsigned scale, unsigned base) {
    return __dp4a(bytes, scale << row % 4 * 8, base);
}

// Shared memory by its 32-bit addresses, which take fewer instructions than pointers.
extern __shared__ __align__(16) unsigned shared_words[];

__device__ inline unsigned shared_word(unsigned address) {
    return *(const unsigned*)__cvta_shared_to_generic(address);
}

// One strip's part of the launch's arrays. `slots` is null where an item's line is its code.
struct Bitmasks {
    const int* slots;
    const unsigned* words;
    int word_count;
};
