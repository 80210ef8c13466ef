// What compiled kernels share with the machine that runs them.
#pragma once

struct dim3 { unsigned x, y, z; };
extern "C" dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" char dynamic_shared[];

// Waits for the whole warp, then returns the value that lane `source` gave.
extern "C" unsigned long long exchange(unsigned mask, unsigned long long value, int source);
extern "C" void __syncthreads();
