// What the kernels use of CUDA's headers, for NVRTC and for hipRTC.

#ifdef __HIP_DEVICE_COMPILE__
__device__ inline int __dp4a(int a, int b, int sum) {
    return amd_mixed_dot(__builtin_bit_cast(char4, a), __builtin_bit_cast(char4, b), sum, false);
}
#else
struct __align__(2) __half {
    unsigned short bits;
    __half() = default;
    __device__ __half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    __device__ operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};
#endif

// Products of 16 by 16 by 16. Both factors have their depth along a row of shared memory, and strides count words.
// A lane holds WORDS of each factor, and SUMS results.
#if __CUDA_ARCH__ >= 750
#define UNIT_PLANE 32
#define WORDS 4
#elif defined(__GFX11__)
#define UNIT_PLANE 32
#define WORDS 8
#elif defined(__GFX12__)
#define UNIT_PLANE 32
#define WORDS 4
#elif defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define UNIT_PLANE 64
#define WORDS 2
#endif

#ifdef UNIT_PLANE
#define SUMS (256 / UNIT_PLANE)
namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum Order { mem_row_major, mem_col_major };

template <class Role, int, int, int, class Number, class Layout = void> struct fragment {
    unsigned x[WORDS];
};
template <> struct fragment<accumulator, 16, 16, 16, float> {
    float x[SUMS];
};
using Sums = fragment<accumulator, 16, 16, 16, float>;

template <class Fragment, class Number> __device__ void fill_fragment(Fragment& own, Number value) {
    for (auto& x : own.x) x = float(value);
}

template <class Fragment> __device__ void load_matrix_sync(Fragment& own, const unsigned* rows, unsigned stride) {
    unsigned lane = threadIdx.x % UNIT_PLANE;
    const unsigned* words = rows + lane % 16 * stride + lane / 16 * WORDS % 8;
#ifdef __HIP_DEVICE_COMPILE__
    for (int word = 0; word < WORDS; word++) own.x[word] = words[word];
#else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(own.x[0]), "=r"(own.x[1]), "=r"(own.x[2]), "=r"(own.x[3])
                 : "r"(unsigned(__cvta_generic_to_shared(words)))
                 : "memory");
#endif
}

template <class A, class B> __device__ void mma_sync(Sums& d, const A& a, const B& b, const Sums& c) {
#ifdef __HIP_DEVICE_COMPILE__
    typedef _Float16 Factor __attribute__((ext_vector_type(2 * WORDS)));
    typedef float Result __attribute__((ext_vector_type(SUMS)));
    Factor left = __builtin_bit_cast(Factor, a), right = __builtin_bit_cast(Factor, b);
    Result sum = __builtin_bit_cast(Result, c);
#if defined(__GFX11__)
    sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, sum);
#elif defined(__GFX12__)
    sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(left, right, sum);
#else
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sum, 0, 0, 0);
#endif
    d = __builtin_bit_cast(Sums, sum);
#else
    d = c;
    for (int side = 0; side < 2; side++) {
        float* x = d.x + 4 * side;
#if __CUDA_ARCH__ >= 800
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])
            : "r"(a.x[0]), "r"(a.x[1]), "r"(a.x[2]), "r"(a.x[3]), "r"(b.x[side]), "r"(b.x[2 + side]));
#else
        for (int half = 0; half < 4; half += 2)
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])
                : "r"(a.x[half]), "r"(a.x[half + 1]), "r"(b.x[half + side]));
#endif
    }
#endif
}

__device__ inline void store_matrix_sync(float* rows, const Sums& own, unsigned stride, Order order) {
    unsigned lane = threadIdx.x % UNIT_PLANE;
    for (int at = 0; at < SUMS; at++) {
#ifndef __HIP_DEVICE_COMPILE__
        unsigned row = lane / 4 + at / 2 % 2 * 8, column = lane % 4 * 2 + at % 2 + at / 4 * 8;
#elif defined(__GFX11__)
        unsigned row = 2 * at + lane / 16, column = lane % 16;
#else
        unsigned row = lane / 16 * SUMS + at, column = lane % 16;
#endif
        rows[order == mem_row_major ? row * stride + column : column * stride + row] = own.x[at];
    }
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// Products of 64 by 128 by 16, for four warps. A factor is a description of its place: lines of 128 bytes, swizzled, in
// groups of eight.
template <class Role, class Number, class Layout> struct fragment<Role, 64, 128, 16, Number, Layout> {
    unsigned x[1];
    __device__ unsigned long long description() const { return x[0] | 1ull << 16 | 64ull << 32 | 1ull << 62; }
};
template <> struct fragment<accumulator, 64, 128, 16, float> {
    float x[64];
};
using WideSums = fragment<accumulator, 64, 128, 16, float>;

template <class Role, class Layout>
__device__ void load_matrix_sync(fragment<Role, 64, 128, 16, __half, Layout>& own, const unsigned* rows, unsigned) {
    own.x[0] = unsigned(__cvta_generic_to_shared(rows)) % (1 << 18) / 16;
}

#define FOUR(at) "+f"(d.x[at]), "+f"(d.x[at + 1]), "+f"(d.x[at + 2]), "+f"(d.x[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
template <class A, class B> __device__ void mma_sync(WideSums& d, const A& a, const B& b, const WideSums& c) {
    d = c;
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
        "%24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, "
        "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
        "%64, %65, 1, 1, 1, 0, 0;"
        : ALL_SUMS
        : "l"(a.description()), "l"(b.description()));
}

__device__ inline void store_matrix_sync(float* rows, WideSums d, unsigned stride, Order) {
    // No sum may be read before the wait for the units.
    asm volatile("" : ALL_SUMS : : "memory");
    unsigned lane = threadIdx.x % 32;
    float* first = rows + (threadIdx.x % 128 / 32 * 16 + lane / 4) * stride + lane % 4 * 2;
    for (int at = 0; at < 64; at += 2) *(float2*)(first + at / 2 % 2 * 8 * stride + at / 4 * 8) = {d.x[at], d.x[at + 1]};
}
#endif
}
#endif
