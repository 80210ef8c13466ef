// What a search does around the sweep of a tile. Only here does it use float64: for each query's bars, and
// for each survivor. A key is a float32 distance's bits above a candidate's index.
//
// The side called `rows` is side a. Macro: DISTANCE.
#include "distance.cuh"

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline long long distance_bits(Terms terms, long long gain, Member query, Member candidate,
                                          bool query_is_a) {
    return __float_as_int(terms.distance(gain, query_is_a ? query : candidate, query_is_a ? candidate : query));
}

// Finds each bar by bisection on the formula itself, so that the screen agrees with it to the last bit.
extern "C" __global__ void set_bars(const Member* queries, int count, const long long* cutoffs, int query_is_a,
                                    const long long* lengths, int length_count, long long largest_credit,
                                    TERMS_PARAMETERS, Bar* bars) {
    if (thread_index() >= count) return;
    const Member query = queries[thread_index()];
    for (long long k = blockIdx.y; k < length_count; k += gridDim.y) {
        const Member candidate{0, lengths[k]};
        const auto least_gain_within = [&](long long bits) {
            // From no gain against the largest credit, to more than any pair can gain.
            long long low = -largest_credit;
            long long high = smaller(query.length, candidate.length) * per_pair + query.credit + 1;
            while (low < high) {
                const long long middle = low + (high - low) / 2;
                if (distance_bits(TERMS, middle, query, candidate, query_is_a) <= bits) high = middle;
                else low = middle + 1;
            }
            return low;
        };
        const long long bits = cutoffs[thread_index()] >> 32;
        bars[k * count + thread_index()] = {least_gain_within(bits), least_gain_within(bits - 1)};
    }
}

// No sweep holds an empty sequence, so its pairs, which gain nothing, are screened here. `empty` lists those
// of one side. A pair of two empty sequences is taken with the rows.
extern "C" __global__ void screen_empty(const int* empty, int empty_count, int are_rows, SCREEN_PARAMETERS) {
    const int other = thread_index();
    if (other >= (are_rows ? column_count : row_count) || (!are_rows && !row_members[other].length)) return;
    for (int k = blockIdx.y; k < empty_count; k += gridDim.y)
        SCREEN(are_rows ? empty[k] : other, are_rows ? other : empty[k], 0);
}

// Turns each survivor's gain into its key. Where `latest` is given, it also chains each query's survivors:
// `latest[query]` and `earlier[survivor]` hold a survivor's place plus 1, or 0 at the chain's end.
extern "C" __global__ void make_keys(SCREEN_PARAMETERS, TERMS_PARAMETERS, int* latest, int* earlier) {
    const int count = smaller(*found, unsigned(capacity));
    for (int k = thread_index(); k < count; k += gridDim.x * blockDim.x) {
        const Survivor pair = survivors[k];
        const bool query_is_a = pair.query < row_count;
        const Member row = row_members[query_is_a ? pair.query : pair.candidate];
        const Member column = column_members[(query_is_a ? pair.candidate : pair.query) - first_column];
        survivors[k].value = distance_bits(TERMS, pair.value, row, column, true) << 32 | indices[pair.candidate];
        if (latest) earlier[k] = atomicExch(latest + pair.query, k + 1);
    }
}

// Each query keeps its `most` smallest keys in a heap, at `heaps[place][query]`. The largest is at place 0,
// so that row of the array is also the queries' cut-offs.
extern "C" __global__ void keep_nearest(const Survivor* survivors, int* latest, const int* earlier,
                                        long long* heaps, int count, int most) {
    if (thread_index() >= count) return;
    const auto heap = [&](long long place) -> long long& { return heaps[place * count + thread_index()]; };
    for (int link = atomicExch(latest + thread_index(), 0); link; link = earlier[link - 1]) {
        const long long key = survivors[link - 1].value;
        if (key >= heap(0)) continue;
        int place = 0;
        for (int child = 1; child < most; child = 2 * place + 1) {
            child += child + 1 < most && heap(child + 1) > heap(child);
            if (heap(child) <= key) break;
            heap(place) = heap(child);
            place = child;
        }
        heap(place) = key;
    }
}

// Lists the keys that the heaps have gained since they were filled with `cutoffs`. The list has room for all.
extern "C" __global__ void list_nearest(const long long* heaps, int count, int most, const long long* cutoffs,
                                        Survivor* survivors, unsigned* found) {
    const int query = thread_index();
    if (query >= count) return;
    unsigned gained = 0;
    for (long long place = 0; place < most; ++place) gained += heaps[place * count + query] < cutoffs[query];
    if (!gained) return;
    survivors += atomicAdd(found, gained);
    for (long long place = 0; place < most; ++place)
        if (const long long key = heaps[place * count + query]; key < cutoffs[query]) *survivors++ = {key, query};
}
