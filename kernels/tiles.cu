// Two uses of a tile of distances that stays on the device. Macro: Real.
//
// An array whose name starts with `strided` need not be contiguous. Its strides count elements.

// Adds each distance, times its candidate's share, to its query's sum for the candidate's group. Sums are
// whole numbers, in units of the query's `scales`, so the order of adding changes no bit. A thread takes one
// query and a run of candidates, whose groups rise.
extern "C" __global__ void sum_by_group(const Real* strided_tile, long long query_stride,
                                        long long candidate_stride, int queries, int candidates,
                                        const double* scales, const double* shares, const int* groups,
                                        unsigned long long* sums, long long group_count) {
    const int query = blockIdx.x * blockDim.x + threadIdx.x, run = (candidates + gridDim.y - 1) / gridDim.y;
    if (query >= queries) return;
    unsigned long long sum = 0;
    for (int k = blockIdx.y * run, end = min(k + run, candidates); k < end; ++k) {
        sum += (long long)rint(strided_tile[query * query_stride + k * candidate_stride] * shares[k] * scales[query]);
        if (k + 1 == end || groups[k + 1] != groups[k]) {
            atomicAdd(sums + query * group_count + groups[k], sum);
            sum = 0;
        }
    }
}

// Copies row i of a tile to the entries of a vector from `starts[i]` on.
extern "C" __global__ void copy_rows(const Real* tile, int rows, int columns, int above_diagonal,
                                     const long long* starts, Real* strided_out, long long stride) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    for (long long row = blockIdx.y; row < (above_diagonal ? column : rows); row += gridDim.y)
        strided_out[(starts[row] + column) * stride] = tile[row * columns + column];
}
