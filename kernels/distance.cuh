// A distance from a gain. DISTANCE is generated from `gpuseq.measure.scoring.distance_from_gain`.
#pragma once
#include "screen.cuh"

template <typename A, typename B>
__device__ auto smaller(A a, B b) { return b < a ? b : a; }

#define TERMS_PARAMETERS long long per_pair, double per_deletion, double per_insertion
#define TERMS Terms{per_pair, per_deletion, per_insertion}

struct Terms {
    long long per_pair;
    double per_deletion, per_insertion;

    __device__ auto distance(long long gain, const Member& a, const Member& b) const {
        const long long n = a.length, m = b.length, credit_a = a.credit, credit_b = b.credit;
        return DISTANCE;
    }
};
