// A tile of gains as distances, in one pass. DISTANCE is generated from `gpuseq.measure.scoring.distance_from_gain`.

template <typename A, typename B>
__device__ auto smaller(A a, B b) { return b < a ? b : a; }

struct __align__(16) Sequence { long long length, credit; };

// A thread keeps to one column.
extern "C" __global__ void distances(const long long* gains, const Sequence* rows, int row_count,
                                     const Sequence* columns, int column_count, long long per_pair,
                                     double per_deletion, double per_insertion, Real* out) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= column_count) return;
    const long long m = columns[column].length, credit_b = columns[column].credit;
    for (long long row = blockIdx.y; row < row_count; row += gridDim.y) {
        const long long n = rows[row].length, credit_a = rows[row].credit;
        const long long gain = gains[row * column_count + column];
        out[row * column_count + column] = DISTANCE;
    }
}
