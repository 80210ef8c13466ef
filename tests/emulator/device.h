// Enough of CUDA C++ for g++ to compile the kernels. Like NVRTC, it offers no system header.
#include "machine.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define memcpy __builtin_memcpy

struct __align__(16) uint4 { unsigned x, y, z, w; };

template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }

template <typename To, typename From> To same_bits(From from) {
    To to{};
    memcpy(&to, &from, min(sizeof to, sizeof from));
    return to;
}
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline int __float_as_int(float x) { return same_bits<int>(x); }

#define FROM_LIBM(name, ...) \
    extern "C" double name(__VA_ARGS__(double)); \
    extern "C" float name##f(__VA_ARGS__(float));
#define ONE(type) type
#define TWO(type) type, type
#define THREE(type) type, type, type
FROM_LIBM(sqrt, ONE) FROM_LIBM(rint, ONE) FROM_LIBM(floor, ONE) FROM_LIBM(fabs, ONE)
FROM_LIBM(exp, ONE) FROM_LIBM(exp2, ONE) FROM_LIBM(log, ONE) FROM_LIBM(log2, ONE)
FROM_LIBM(fmin, TWO) FROM_LIBM(fmax, TWO) FROM_LIBM(fma, THREE)
#undef ONE
#undef TWO
#undef THREE

template <typename T> T __ldg(const T* at) { return *at; }

// Like the hardware's, it may be wrong in the last bit.
inline float __fdividef(float a, float b) { return __int_as_float(__float_as_int(a / b) & ~1); }

inline unsigned __cvta_generic_to_shared(const void* at) { return (const char*)at - dynamic_shared; }
inline void* __cvta_shared_to_generic(unsigned offset) { return dynamic_shared + offset; }

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}

inline unsigned __dp2a_lo(unsigned a, unsigned b, unsigned sum) {
    return sum + (a & 65535) * (b & 255) + (a >> 16) * (b >> 8 & 255);
}
inline unsigned __dp2a_hi(unsigned a, unsigned b, unsigned sum) { return __dp2a_lo(a, b >> 16, sum); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int k = 0; k < 4; ++k) result |= (bytes >> 8 * (selectors >> 4 * k & 7) & 255) << 8 * k;
    return result;
}

// Threads take turns only at barriers, so plain updates are atomic.
template <typename T> T atomicAdd(T* at, T value) { T old = *at; *at = old + value; return old; }
template <typename T> T atomicOr(T* at, T value) { T old = *at; *at = old | value; return old; }
template <typename T> T atomicExch(T* at, T value) { T old = *at; *at = value; return old; }
template <typename T> T atomicCAS(T* at, T expected, T value) {
    T old = *at;
    if (old == expected) *at = value;
    return old;
}

template <typename T> T __shfl_sync(unsigned mask, T value, int source) {
    return same_bits<T>(exchange(mask, same_bits<unsigned long long>(value), source & 31));
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
    const unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}
template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
    const unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits);
}
inline void __syncwarp(unsigned mask = ~0u) { exchange(mask, 0, 0); }

#define UNCHECKED __attribute__((no_sanitize_address))

namespace emulator {

// One parameter of a kernel: NumPy's letter for its kind ('V' for a struct), and its size.
struct Parameter { int kind, size, pointer; };

template <typename T> constexpr Parameter describe = [] {
    if constexpr (__is_class(T)) return Parameter{'V', sizeof(T)};
    else return Parameter{T(0.5) == T(1) ? 'b' : T(0.5) != T(0) ? 'f' : T(-1) < T(0) ? 'i' : 'u', sizeof(T)};
}();
template <typename T> constexpr Parameter describe<T*> = {describe<T>.kind, sizeof(T), true};
template <typename T> constexpr Parameter describe<const T*> = describe<T*>;

template <typename... T> UNCHECKED void signature(void (*)(T...), Parameter* out) {
    ((*out++ = describe<T>), ...);
}

template <typename... T> UNCHECKED void call(void (*kernel)(T...), void** values) {
    // Braces evaluate their arguments from left to right.
    struct Call { Call(void (*kernel)(T...), T... arguments) { kernel(arguments...); } };
    Call{kernel, *static_cast<T*>(*values++)...};
}

}  // namespace emulator

// The linker's marks around the library's own constants and static shared memory.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
extern "C" UNCHECKED void image(char** bounds) { bounds[0] = __ehdr_start, bounds[1] = _end; }
