#include "planes.h"

#ifdef __x86_64__

#include <immintrin.h>

#define TARGET AVX512
#define BLOCKS 4

typedef int16_t Shorts __attribute__((vector_size(16 * BLOCKS), may_alias));
typedef int32_t Ints __attribute__((vector_size(16 * BLOCKS)));

TARGET static inline Ints multiply_pairs(Shorts a, Shorts b) { return (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
TARGET static inline Shorts to_shorts(Ints a, Ints b) { return (Shorts)_mm512_packs_epi32((__m512i)a, (__m512i)b); }
TARGET static inline Ints zip_low(Ints a, Ints b) { return (Ints)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b); }
TARGET static inline Ints zip_high(Ints a, Ints b) { return (Ints)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b); }
TARGET static inline Shorts pair_low(Shorts a, Shorts b) { return (Shorts)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b); }
TARGET static inline Shorts pair_high(Shorts a, Shorts b) { return (Shorts)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b); }
TARGET static inline Shorts share_of(Shorts a, int16_t share) { return (Shorts)_mm512_mulhrs_epi16((__m512i)a, _mm512_set1_epi16(share)); }
TARGET static inline Shorts load_samples(const uint8_t *at) { return (Shorts)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i_u *)at)); }

TARGET static inline void store_pixels(Shorts red, Shorts green, Shorts blue, uint32_t *out)
{
    const __m512i even = _mm512_packus_epi16((__m512i)red, (__m512i)blue), odd = _mm512_packus_epi16((__m512i)green, (__m512i){0});
    const __m512i first = _mm512_unpacklo_epi8(even, odd), second = _mm512_unpackhi_epi8(even, odd);
    const __m512i low = _mm512_unpacklo_epi16(first, second), high = _mm512_unpackhi_epi16(first, second);
    _mm512_storeu_si512(out, _mm512_permutex2var_epi64(low, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), high));
    _mm512_storeu_si512(out + 16, _mm512_permutex2var_epi64(low, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), high));
}

TARGET static inline Ints to_bytes(Shorts a, Shorts b)
{
    const __m128i transposed = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return (Ints)_mm512_shuffle_epi8(_mm512_packus_epi16((__m512i)a, (__m512i)b), _mm512_broadcast_i32x4(transposed));
}

TARGET static inline void store_two_rows(Ints bytes, uint8_t *out, size_t row_step)
{
    const __m512i rows = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), (__m512i)bytes);
    _mm256_storeu_si256((__m256i_u *)out, _mm512_castsi512_si256(rows));
    _mm256_storeu_si256((__m256i_u *)(out + row_step), _mm512_extracti64x4_epi64(rows, 1));
}

#include "vector_planes.h"

#include "plane_functions.h"

const PlaneFunctions avx512_planes = PLANE_FUNCTIONS;

#endif
