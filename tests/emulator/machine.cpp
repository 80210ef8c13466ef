// Runs a grid on the CPU: one block at a time, with a fibre for each thread.
//
// A thread runs until it must wait, and a warp until all its threads must, so they drift as far apart as
// CUDA allows. Kernels are compiled to report every load and store, which must lie within their arguments.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdio>
#include <cstring>

#include "machine.h"

struct Range { uintptr_t start, size; };

dim3 threadIdx, blockIdx, blockDim, gridDim;
extern "C" { alignas(16) char dynamic_shared[256 << 10]; }

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 64 << 10;

struct Barrier { int arrived; unsigned round; };
struct Thread { jmp_buf place; bool started, done; Barrier* waiting; unsigned round; };
struct Warp { Barrier barrier; unsigned long long values[2][WARP]; };

alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / WARP];
Barrier block;
int unfinished;
jmp_buf scheduler;
char fault[200];

void (*kernel)(void**);
void** arguments;
const Range *ranges, *ranges_end, *latest;

// Unlike swapcontext, these jumps make no system call.
void yield() {
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void fail(const char* what) {
    snprintf(fault, sizeof fault, "%s, in thread %u of block (%u, %u)",
             what, threadIdx.x, blockIdx.x, blockIdx.y);
    _longjmp(scheduler, 1);
}

void release_if_full(Barrier& barrier, int expected) {
    if (barrier.arrived == expected) barrier = {0, barrier.round + 1};
}

void wait(Barrier& barrier, int expected) {
    threads[threadIdx.x].waiting = &barrier;
    threads[threadIdx.x].round = barrier.round;
    ++barrier.arrived;
    release_if_full(barrier, expected);
    yield();
}

void live() {
    for (;;) {
        kernel(arguments);
        threads[threadIdx.x].done = true;
        release_if_full(block, --unfinished);
        yield();
    }
}

bool resume(int index) {
    Thread& thread = threads[index];
    if (*fault || thread.done || (thread.waiting && thread.waiting->round == thread.round)) return false;
    thread.waiting = nullptr;
    threadIdx = {unsigned(index), 0, 0};
    if (_setjmp(scheduler)) return true;
    if (thread.started) _longjmp(thread.place, 1);
    thread.started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[index], 0, STACK_BYTES};
    makecontext(&context, live, 0);
    return setcontext(&context);
}

int nth(int index, int count, bool backward) { return backward ? count - 1 - index : index; }

void run_block(bool backward) {
    const int warp_count = blockDim.x / WARP;
    unfinished = blockDim.x;
    block = {};
    for (int t = 0; t < unfinished; ++t) threads[t].done = false, threads[t].waiting = nullptr;
    for (int w = 0; w < warp_count; ++w) warps[w].barrier = {};
    while (unfinished && !*fault) {
        int moves = 0;
        for (int w = 0; w < warp_count; ++w)
            for (int before = -1; before != moves;) {
                before = moves;
                for (int lane = 0; lane < WARP; ++lane)
                    moves += resume(nth(w, warp_count, backward) * WARP + nth(lane, WARP, backward));
            }
        if (!moves) strcpy(fault, "deadlock: some threads never reach a barrier or shuffle");
    }
}

inline void check(uintptr_t address, uintptr_t size, uintptr_t alignment) {
    if (address - uintptr_t(stacks) < sizeof stacks || address - uintptr_t(&threadIdx) < sizeof(dim3)) return;
    if (address % alignment) fail("misaligned access");
    auto holds = [=](const Range* range) {
        return address >= range->start && address + size <= range->start + range->size;
    };
    if (latest != ranges_end && holds(latest)) return;
    for (latest = ranges; latest != ranges_end; ++latest)
        if (latest != ranges_end && holds(latest)) return;
    fail("access out of bounds");
}

}  // namespace

extern "C" {

#define REPORT(size) \
    void __asan_load##size##_noabort(uintptr_t address) { check(address, size, size); } \
    void __asan_store##size##_noabort(uintptr_t address) { check(address, size, size); }
REPORT(1) REPORT(2) REPORT(4) REPORT(8) REPORT(16)
void __asan_loadN_noabort(uintptr_t address, uintptr_t size) { check(address, size, 1); }
void __asan_storeN_noabort(uintptr_t address, uintptr_t size) { check(address, size, 1); }
void __asan_handle_no_return() {}

void __syncthreads() { wait(block, unfinished); }

unsigned long long exchange(unsigned mask, unsigned long long value, int source) {
    if (~mask) fail("only full-warp masks are emulated");
    Warp& warp = warps[threadIdx.x / WARP];
    // Two sets of values in turn, since a fast lane may reach the next shuffle before a slow one has read.
    unsigned long long* values = warp.values[warp.barrier.round % 2];
    values[threadIdx.x % WARP] = value;
    wait(warp.barrier, WARP);
    return values[source];
}

// Returns what went wrong, or "".
const char* run(void (*entry)(void**), void** values, const Range* allowed, int allowed_count,
                const dim3* grid, unsigned thread_count, int shared_bytes, bool backward) {
    kernel = entry, arguments = values, latest = ranges = allowed, ranges_end = allowed + allowed_count;
    gridDim = *grid, blockDim = {thread_count, 1, 1};
    *fault = 0;
    for (unsigned t = 0; t < thread_count; ++t) threads[t].started = false;
    const int blocks = grid->x * grid->y * grid->z;
    for (int i = 0; i < blocks && !*fault; ++i) {
        const unsigned b = nth(i, blocks, backward);
        blockIdx = {b % grid->x, b / grid->x % grid->y, b / grid->x / grid->y};
        memset(dynamic_shared, 0x7f, shared_bytes);
        run_block(backward);
    }
    return fault;
}
}
