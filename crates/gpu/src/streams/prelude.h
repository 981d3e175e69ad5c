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
}
#endif
