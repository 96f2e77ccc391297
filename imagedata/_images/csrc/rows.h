/* The inner loops, each over one row. Every version of them gives the same bits. */
#pragma once

#include <string.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "taps.h"

/* Every row that these functions read, or write bytes to, is followed by this many spare bytes. */
#define ROW_SLACK 320

/* For each value in turn, and then over again. The period suits both three channels and eight lanes, and the arrays go
 * on beyond it so that a vector can be loaded from any place within it. */
#define SCALING_PERIOD 24
#define SCALING_SIZE (SCALING_PERIOD + 8)
typedef struct {
    float scale[SCALING_SIZE], bias[SCALING_SIZE];
    bool streams; /* as in Output */
} Scaling;

typedef struct {
    const char *name;
    /* May be NULL. Gives the taps another arrangement that `across` is faster with. */
    void (*prepare_across)(Taps *taps, int step);
    /* Resize pixels that lie `step` bytes apart (1 to 4), putting the first 1 or 3 bytes of each into planes. */
    void (*across)(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step);
    /* Blend `count` rows. `rows` and `weights` go on to an even count, with a weight of zero. `size` is a multiple
     * of 64, and so is the address of each row. */
    void (*down)(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out);
    /* Join three planes into pixels of `step` bytes (3 or 4), and write nothing beyond `count` of them. */
    void (*interleave)(const uint8_t *planes, size_t plane_step, int count, int step, uint8_t *out);
    /* Write value * scale + bias, and nothing beyond `count` of them. */
    void (*to_float32)(const uint8_t *values, int count, const Scaling *scaling, char *out);
    void (*to_float16)(const uint8_t *values, int count, const Scaling *scaling, char *out);
} RowFunctions;

/* The bits of a float16, rounded to the nearest and ties to even. Many compilers still lack _Float16. */
static inline uint16_t half_of(float value)
{
    union {
        float number;
        uint32_t bits;
    } single = {value};
    uint32_t sign = single.bits >> 16 & 0x8000;
    single.bits &= 0x7FFFFFFF;
    if (single.bits > 0x7F800000) /* not a number */
        return (uint16_t)(sign | 0x7E00);
    if (single.number >= 0x1p16f)
        return (uint16_t)(sign | 0x7C00);
    if (single.number < 0x1p-14f) { /* subnormal: this sum has its last bit where a half has */
        single.number += 0.5f;
        return (uint16_t)(sign | (single.bits & 0x7FF));
    }
    uint32_t rebiased = single.bits - ((127u - 15u) << 23);
    return (uint16_t)(sign | (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13);
}

/* Past the caches, where the processor can. Both addresses and the size are multiples of 16. */
static inline void copy_streaming(char *to, const char *from, size_t size)
{
#ifdef __x86_64__
    for (size_t at = 0; at < size; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_load_si128((const __m128i *)(from + at)));
#else
    memcpy(to, from, size);
#endif
}

/* Makes what was written past the caches visible to other threads. */
static inline void finish_streaming(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

extern const RowFunctions portable_rows, avx2_rows, neon_rows;
extern RowFunctions avx512_rows;
