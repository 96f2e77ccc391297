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
TARGET static inline Shorts pair_low(Shorts a, Shorts b) { return (Shorts)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b); }
TARGET static inline Shorts pair_high(Shorts a, Shorts b) { return (Shorts)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b); }
TARGET static inline Shorts share_of(Shorts a, int16_t share) { return (Shorts)_mm256_mulhrs_epi16((__m256i)a, _mm256_set1_epi16(share)); }
TARGET static inline Shorts load_samples(const uint8_t *at) { return (Shorts)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i_u *)at)); }

TARGET static inline void store_pixels(Shorts red, Shorts green, Shorts blue, uint32_t *out)
{
    const __m256i even = _mm256_packus_epi16((__m256i)red, (__m256i)blue), odd = _mm256_packus_epi16((__m256i)green, (__m256i){0});
    const __m256i first = _mm256_unpacklo_epi8(even, odd), second = _mm256_unpackhi_epi8(even, odd);
    const __m256i low = _mm256_unpacklo_epi16(first, second), high = _mm256_unpackhi_epi16(first, second);
    _mm256_storeu_si256((__m256i_u *)out, _mm256_permute2x128_si256(low, high, 0x20));
    _mm256_storeu_si256((__m256i_u *)out + 1, _mm256_permute2x128_si256(low, high, 0x31));
}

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

#include "vector_planes.h"

#include "plane_functions.h"

const PlaneFunctions avx2_planes = PLANE_FUNCTIONS;

#endif
