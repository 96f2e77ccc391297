#include "ops.h"

#ifdef __x86_64__

#include <immintrin.h>

#define LANES 16
#define TARGET AVX512
#define OWN_LOOK_UP

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

TARGET static inline Floats smaller(Floats a, Floats b) { return _mm512_min_ps(a, b); }
TARGET static inline Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
TARGET static inline Floats to_floats(Ints values) { return _mm512_cvtepi32_ps((__m512i)values); }
TARGET static inline Ints truncated(Floats values) { return (Ints)_mm512_cvttps_epi32(values); }
TARGET static inline Ints gather(const uint32_t *values, Ints at) { return (Ints)_mm512_i32gather_epi32((__m512i)at, values, 4); }

/* A table fits four registers, and a byte permute looks in two of them at once. */
TARGET static void look_up(Canvas canvas, const uint8_t tables[3][256])
{
    __m512i quarters[3][4];
    for (int i = 0; i < 12; i++)
        quarters[i / 4][i % 4] = _mm512_loadu_si512(&tables[i / 4][i % 4 * 64]);
    for (uint32_t *at = canvas.pixels, *end = at + canvas_size(canvas); at < end; at += LANES) {
        const __m512i pixels = _mm512_loadu_si512(at);
        const __mmask64 is_high = _mm512_movepi8_mask(pixels);
        __m512i result = _mm512_setzero_si512();
        for (int channel = 0; channel < 3; channel++) {
            const __m512i low = _mm512_permutex2var_epi8(quarters[channel][0], pixels, quarters[channel][1]);
            const __m512i high = _mm512_permutex2var_epi8(quarters[channel][2], pixels, quarters[channel][3]);
            result = _mm512_mask_mov_epi8(result, 0x1111111111111111u << channel, _mm512_mask_mov_epi8(low, is_high, high));
        }
        _mm512_storeu_si512(at, result);
    }
}

#include "pixel_functions.h"

const PixelFunctions avx512_pixels = PIXEL_FUNCTIONS;

#endif
