#include "planes.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET AVX2
#define BLOCKS 2

typedef int16_t Shorts __attribute__((vector_size(16 * BLOCKS), may_alias));
typedef int32_t Ints __attribute__((vector_size(16 * BLOCKS)));

TARGET static inline Ints multiply_pairs(Shorts a, Shorts b) { return (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
TARGET static inline Shorts to_shorts(Ints a, Ints b) { return (Shorts)_mm256_packs_epi32((__m256i)a, (__m256i)b); }
TARGET static inline Ints zip_low(Ints a, Ints b) { return (Ints)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b); }
TARGET static inline Ints zip_high(Ints a, Ints b) { return (Ints)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b); }

TARGET static inline Ints to_bytes(Shorts a, Shorts b)
{
    const __m128i transposed = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return (Ints)_mm256_shuffle_epi8(_mm256_packus_epi16((__m256i)a, (__m256i)b), _mm256_broadcastsi128_si256(transposed));
}

TARGET static inline void store_two_rows(Ints bytes, uint8_t *out, size_t row_step)
{
    const __m256i rows = _mm256_permute4x64_epi64((__m256i)bytes, _MM_SHUFFLE(3, 1, 2, 0));
    _mm_storeu_si128((__m128i_u *)out, _mm256_castsi256_si128(rows));
    _mm_storeu_si128((__m128i_u *)(out + row_step), _mm256_extracti128_si256(rows, 1));
}

#include "vector_dct.h"

#include "plane_functions.h"

const PlaneFunctions avx2_planes = PLANE_FUNCTIONS;

#endif
