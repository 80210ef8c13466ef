// A number held as the sum of two floats, which has about 48 significant bits and needs no float64 unit.
// `double` has the same few functions here, so that a kernel can be written for either.
#pragma once

// `low` is what rounding left out of `high`: at most half of its last place.
struct __align__(8) FloatPair {
    float high, low;

    FloatPair() = default;
    __device__ FloatPair(float high, float low) : high(high), low(low) {}
    __device__ explicit FloatPair(double value) : high(value), low(value - float(value)) {}
    __device__ explicit operator double() const { return double(high) + low; }
};

__device__ inline FloatPair operator+(FloatPair a, FloatPair b) {
    // Knuth's two-sum finds the exact rounding error of the high parts' sum.
    const float sum = a.high + b.high, from_b = sum - a.high;
    const float error = ((a.high - (sum - from_b)) + (b.high - from_b)) + (a.low + b.low), high = sum + error;
    // An infinite cost is allowed, and would make the error NaN.
    return fabsf(sum) <= 3.4e38f ? FloatPair{high, error - (high - sum)} : FloatPair{sum, 0};
}

// Adding -0 changes no float, so the compiler drops that step.
__device__ inline FloatPair operator+(FloatPair a, float b) { return a + FloatPair{b, -0.f}; }

// Close high parts subtract exactly, and only between close values does the last place matter.
__device__ inline float difference(FloatPair a, FloatPair b) { return (a.high - b.high) + (a.low - b.low); }
__device__ inline double difference(double a, double b) { return a - b; }

__device__ inline FloatPair larger(FloatPair a, FloatPair b) { return difference(b, a) > 0 ? b : a; }
__device__ inline double larger(double a, double b) { return fmax(a, b); }
