#include "rows.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <string.h>

#define NONE (-128) /* in a byte shuffle, gives zero */

AVX2 static inline __m256i in_both_lanes(const uint8_t *bytes)
{
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)bytes));
}

AVX2 static inline __m256i rounded(__m256i sums)
{
    return _mm256_srai_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(1 << (WEIGHT_BITS - 1))), WEIGHT_BITS);
}

/* `bytes` holds eight of the first plane, eight of the second and eight of the third. */
AVX2 static inline void store_planes(__m256i bytes, int planes, uint8_t *out, size_t plane_step)
{
    __m128i low = _mm256_castsi256_si128(bytes);
    _mm_storel_epi64((__m128i *)out, low);
    if (planes == 3) {
        _mm_storel_epi64((__m128i *)(out + plane_step), _mm_unpackhi_epi64(low, low));
        _mm_storel_epi64((__m128i *)(out + 2 * plane_step), _mm256_extracti128_si256(bytes, 1));
    }
}

AVX2 static void split(const uint8_t *pixels, int step, int count, int planes, uint8_t *out, size_t plane_step)
{
    const char a = (char)step, b = (char)(2 * step), c = (char)(3 * step);
    const __m256i by_plane = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, a, b, c, 1, a + 1, b + 1, c + 1, 2, a + 2, b + 2, c + 2, NONE, NONE, NONE, NONE));
    const __m256i join_lanes = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (int x = 0; x < count; x += 8, pixels += 8 * step) {
        __m256i eight = _mm256_inserti128_si256(
            in_both_lanes(pixels), _mm_loadu_si128((const __m128i *)(pixels + 4 * step)), 1);
        eight = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(eight, by_plane), join_lanes);
        store_planes(eight, planes, out + x, plane_step);
    }
}

/* One output pixel, as two partial sums for each plane: R R G G in the low lane, B B 0 0 in the high one. */
AVX2 static inline __m256i weigh(const uint8_t *pixel, int step, const int16_t *weights, int taps, __m256i widen)
{
    __m256i sums = _mm256_setzero_si256();
    for (int tap = 0; tap < taps; tap += TAP_GROUP) {
        int64_t four;
        memcpy(&four, weights + tap, sizeof four);
        __m256i samples = _mm256_shuffle_epi8(in_both_lanes(pixel + tap * step), widen);
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(samples, _mm256_set1_epi64x(four)));
    }
    return sums;
}

/* As _mm256_hadd_epi32, which AMD's processors run several times slower. */
AVX2 static inline __m256i add_neighbours(__m256i left, __m256i right)
{
    const __m256 a = _mm256_castsi256_ps(left), b = _mm256_castsi256_ps(right);
    return _mm256_add_epi32(_mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0))),
                            _mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1))));
}

AVX2 __attribute__((always_inline)) static inline void
resize(const uint8_t *pixels, int step, const Taps *taps, int stride, int planes, uint8_t *out, size_t plane_step)
{
    const short a = (short)step, b = (short)(2 * step), c = (short)(3 * step);
    /* Four pixels to 16-bit R R R R G G G G in the low lane and B B B B in the high one. */
    const __m256i widen = _mm256_or_si256(
        _mm256_setr_epi16(0, a, b, c, 1, a + 1, b + 1, c + 1, 2, a + 2, b + 2, c + 2, NONE, NONE, NONE, NONE),
        _mm256_set1_epi16(INT16_MIN));
    const __m256i by_plane =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
    const int count = taps->count, *starts = taps->starts;
    const int16_t *weights = taps->weights;

    for (int x = 0; x < count; x += PIXEL_GROUP) {
        __m256i pairs[PIXEL_GROUP / 2];
#pragma GCC unroll 4
        for (int i = 0; i < PIXEL_GROUP / 2; i++, starts += 2, weights += 2 * stride) {
            __m256i left = weigh(pixels + starts[0] * step, step, weights, stride, widen);
            __m256i right = weigh(pixels + starts[1] * step, step, weights + stride, stride, widen);
            pairs[i] = rounded(add_neighbours(left, right));
        }
        __m256i bytes =
            _mm256_packus_epi16(_mm256_packs_epi32(pairs[0], pairs[1]), _mm256_packs_epi32(pairs[2], pairs[3]));
        store_planes(_mm256_shuffle_epi8(bytes, by_plane), planes, out + x, plane_step);
    }
}

AVX2 static void across(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    /* Constant arguments let the compiler unroll the cases that photos mostly need. */
    if (taps->copies)
        split(pixels, step, taps->count, planes, out, plane_step);
    else if (step == 4 && taps->stride == 4)
        resize(pixels, 4, taps, 4, planes, out, plane_step);
    else if (step == 4 && taps->stride == 8)
        resize(pixels, 4, taps, 8, planes, out, plane_step);
    else if (step == 4 && taps->stride == 12)
        resize(pixels, 4, taps, 12, planes, out, plane_step);
    else
        resize(pixels, step, taps, taps->stride, planes, out, plane_step);
}

AVX2 static void down(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out)
{
    const __m256i zero = _mm256_setzero_si256();
    for (size_t x = 0; x < size; x += 32) {
        __m256i a = zero, b = zero, c = zero, d = zero;
        for (int row = 0; row < count; row += 2) {
            int32_t two;
            memcpy(&two, weights + row, sizeof two);
            __m256i pair = _mm256_set1_epi32(two);
            __m256i upper = _mm256_loadu_si256((const __m256i *)(rows[row] + x));
            __m256i lower = _mm256_loadu_si256((const __m256i *)(rows[row + 1] + x));
            __m256i left = _mm256_unpacklo_epi8(upper, lower), right = _mm256_unpackhi_epi8(upper, lower);
            a = _mm256_add_epi32(a, _mm256_madd_epi16(_mm256_unpacklo_epi8(left, zero), pair));
            b = _mm256_add_epi32(b, _mm256_madd_epi16(_mm256_unpackhi_epi8(left, zero), pair));
            c = _mm256_add_epi32(c, _mm256_madd_epi16(_mm256_unpacklo_epi8(right, zero), pair));
            d = _mm256_add_epi32(d, _mm256_madd_epi16(_mm256_unpackhi_epi8(right, zero), pair));
        }
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(rounded(a), rounded(b)),
                                            _mm256_packs_epi32(rounded(c), rounded(d)));
        _mm256_storeu_si256((__m256i *)(out + x), bytes);
    }
}

AVX2 static inline __m256i widened(const uint8_t *eight)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)eight));
}

AVX2 static void interleave(const uint8_t *planes, size_t plane_step, int count, int step, uint8_t *out)
{
    const __m256i drop_fourth =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, NONE, NONE, NONE, NONE));
    const __m256i close_gap = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7);
    int x = 0;
    for (; (count - x) * step >= 32; x += 8, out += 8 * step) {
        __m256i green = _mm256_slli_epi32(widened(planes + plane_step + x), 8);
        __m256i blue = _mm256_slli_epi32(widened(planes + 2 * plane_step + x), 16);
        __m256i pixels = _mm256_or_si256(_mm256_or_si256(widened(planes + x), green), blue);
        if (step == 3)
            pixels = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(pixels, drop_fourth), close_gap);
        _mm256_storeu_si256((__m256i_u *)out, pixels);
    }
    if (x < count)
        portable_rows.interleave(planes + x, plane_step, count - x, step, out);
}

/* Not a fused multiply-add, which would round differently from NumPy and the portable version. */
AVX2 static inline __m256 scaled(const uint8_t *values, const Scaling *scaling, int phase)
{
    __m256 product = _mm256_mul_ps(_mm256_cvtepi32_ps(widened(values)), _mm256_loadu_ps(scaling->scale + phase));
    return _mm256_add_ps(product, _mm256_loadu_ps(scaling->bias + phase));
}

/* The values from `x` up to `end`. */
AVX2 static inline void store_floats(const uint8_t *values, int x, int end, const Scaling *scaling, bool streams, char *out)
{
    int phase = x % SCALING_PERIOD;
    for (; x + 8 <= end; x += 8, phase += phase < SCALING_PERIOD - 8 ? 8 : 8 - SCALING_PERIOD) {
        if (streams)
            _mm256_stream_ps((float *)(out + 4 * (size_t)x), scaled(values + x, scaling, phase));
        else
            _mm256_storeu_ps((float *)(out + 4 * (size_t)x), scaled(values + x, scaling, phase));
    }
    if (x < end) {
        __m256 last = scaled(values + x, scaling, phase);
        memcpy(out + 4 * (size_t)x, &last, (size_t)(end - x) * 4);
    }
}

/* Streaming saves reading each line of a batch before it is written. It is fast only for whole cache lines. */
AVX2 static void to_float32(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    const int first = scaling->streams && (uintptr_t)out % 4 == 0 ? min_int((int)(-(uintptr_t)out % 64 / 4), count) : count;
    const int end = first + (count - first) / 16 * 16;
    store_floats(values, 0, first, scaling, false, out);
    store_floats(values, first, end, scaling, true, out);
    store_floats(values, end, count, scaling, false, out);
}

AVX2 static void to_float16(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    for (int x = 0, phase = 0; x < count; x += 8, out += 16, phase = phase == SCALING_PERIOD - 8 ? 0 : phase + 8) {
        __m128i halves = _mm256_cvtps_ph(scaled(values + x, scaling, phase), _MM_FROUND_TO_NEAREST_INT);
        if (x + 8 <= count)
            _mm_storeu_si128((__m128i_u *)out, halves);
        else
            memcpy(out, &halves, (size_t)(count - x) * 2);
    }
}

const RowFunctions avx2_rows = {"avx2", NULL, across, down, interleave, to_float32, to_float16};

#endif
