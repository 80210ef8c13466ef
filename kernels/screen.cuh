// The test that a search makes of every pair, in whole numbers alone, and the list of pairs that pass it.
//
// Given a query and the length of a candidate, the distance falls as the gain rises. So the query's cut-off
// is turned, once for each length, into the least gain that passes: its bar.
#pragma once

// One sequence of a block. `length_class` is its length's place among the block's distinct lengths.
struct Member { long long credit, length, length_class; };

// Bars on the gain less the candidate's credit. From `tie` up, the distance is no more than the cut-off's,
// and the candidate's index decides. From `beat` up, the distance is less.
struct Bar { long long tie, beat; };

// `value` is the pair's gain at first, and later its key.
struct __align__(16) Survivor { long long value; int query, candidate; };

// One side of a tile. `bars[length class][query]` is null if the side holds no queries. The sequences of both
// sides share one numbering, in which this side's start at `first`.
struct Side { const Member* members; const Bar* bars; int count, first; };

// `cutoffs` and `indices` follow that numbering. `found` counts every survivor, even those with no room.
#define SCREEN_PARAMETERS \
    const Member *row_members, const Bar *row_bars, int row_count, int first_row, \
    const Member *column_members, const Bar *column_bars, int column_count, int first_column, \
    const long long *cutoffs, const long long *indices, Survivor *survivors, unsigned *found, int capacity
#define SCREEN Screen{{row_members, row_bars, row_count, first_row}, \
                      {column_members, column_bars, column_count, first_column}, \
                      cutoffs, indices, survivors, found, capacity}

struct Screen {
    Side rows, columns;
    const long long *cutoffs, *indices;
    Survivor* survivors;
    unsigned* found;
    int capacity;

    __device__ void operator()(int row, int column, long long gain) const {
        if (rows.bars) offer(rows, row, columns, column, gain);
        if (columns.bars) offer(columns, column, rows, row, gain);
    }

    __device__ void offer(const Side& queries, int query, const Side& candidates, int candidate,
                          long long gain) const {
        const Member& member = candidates.members[candidate];
        const Bar& bar = queries.bars[member.length_class * queries.count + query];
        if (gain - member.credit < bar.tie) return;
        query += queries.first, candidate += candidates.first;
        if (gain - member.credit < bar.beat && indices[candidate] >= unsigned(cutoffs[query])) return;
        const unsigned place = atomicAdd(found, 1u);
        if (place < capacity) survivors[place] = {gain, query, candidate};
    }
};
