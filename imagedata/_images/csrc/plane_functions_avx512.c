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

#include "vector_dct.h"

#include "plane_functions.h"

const PlaneFunctions avx512_planes = PLANE_FUNCTIONS;

#endif
