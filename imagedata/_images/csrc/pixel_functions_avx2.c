#include "ops.h"

#ifdef __x86_64__

#include <immintrin.h>

#define LANES 8
#define TARGET AVX2

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

TARGET static inline Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
TARGET static inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
TARGET static inline Floats to_floats(Ints values) { return _mm256_cvtepi32_ps((__m256i)values); }
TARGET static inline Ints truncated(Floats values) { return (Ints)_mm256_cvttps_epi32(values); }

TARGET static inline Ints gather(const uint32_t *values, Ints at)
{
    return (Ints)_mm256_i32gather_epi32((const int *)values, (__m256i)at, 4);
}

#include "pixel_functions.h"

const PixelFunctions avx2_pixels = PIXEL_FUNCTIONS;

#endif
