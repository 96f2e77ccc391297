/* Resizing across uses AVX-512's byte permutes, which pick the taps of sixteen output pixels out of a whole stretch of
 * the row at once. That takes about half the time of the AVX2 version, which does what is left out here. */
#include "rows.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#define GROUP 16   /* output pixels */
#define STRETCH 32 /* source pixels of up to four bytes, which two vectors hold */

/* For each GROUP: where its taps lie, and then its weights, two taps to a vector. */
typedef struct {
    uint32_t picks[GROUP]; /* the bytes of a first tap's red and a second's, each as a 16-bit number */
    int32_t first;         /* the source pixel that those count from */
    uint32_t is_far;       /* a bit for each pixel whose taps lie in a second stretch */
    uint32_t unused[GROUP - 2];
    uint32_t weights[][GROUP];
} Group;

static size_t group_size(const Taps *taps) { return sizeof(Group) + (size_t)(taps->width + 1) / 2 * sizeof(uint32_t[GROUP]); }

/* Taps that reduce by four or more spread too far, and are left as they are. */
static void regroup(Taps *taps, int step)
{
    const size_t size = group_size(taps), bytes = (size_t)round_up(taps->count, GROUP) / GROUP * size;
    char *groups = taps->copies || taps->mirrors ? NULL : aligned_alloc(64, bytes);
    if (!groups)
        return;
    memset(groups, 0, bytes);
    for (int x = 0; x < taps->count; x += GROUP) {
        Group *group = (Group *)(groups + (size_t)x / GROUP * size);
        const int count = min_int(GROUP, taps->count - x), *starts = taps->starts + x;
        group->first = min_int(starts[0], starts[count - 1]);
        for (int i = 0; i < count; i++) {
            /* A second stretch starts at the first's last pixel, so that any two neighbours lie within one. */
            const int distance = starts[i] - group->first, is_far = distance >= STRETCH - 1;
            const uint32_t red = (uint32_t)(step * (distance - is_far * (STRETCH - 1)));
            if (distance >= 2 * (STRETCH - 1)) {
                free(groups);
                return;
            }
            group->picks[i] = red | (red + (uint32_t)step) << 16;
            group->is_far |= (uint32_t)is_far << i;
            for (int tap = 0; tap < taps->width; tap += 2)
                memcpy(&group->weights[tap / 2][i], taps->weights + (size_t)(x + i) * (size_t)taps->stride + tap, 4);
        }
    }
    taps->regrouped = groups;
}

AVX512 static inline __m512i pick(const uint8_t *stretch, __m512i bytes)
{
    const __mmask64 low_bytes = 0x5555555555555555;
    return _mm512_maskz_permutex2var_epi8(low_bytes, _mm512_loadu_si512(stretch), bytes, _mm512_loadu_si512(stretch + 64));
}

/* `bytes` holds sixteen of each plane in turn. */
AVX512 static inline void store_planes(__m512i bytes, int planes, uint8_t *out, size_t plane_step)
{
    _mm_storeu_si128((__m128i_u *)out, _mm512_castsi512_si128(bytes));
    if (planes == 3) {
        _mm_storeu_si128((__m128i_u *)(out + plane_step), _mm512_extracti32x4_epi32(bytes, 1));
        _mm_storeu_si128((__m128i_u *)(out + 2 * plane_step), _mm512_extracti32x4_epi32(bytes, 2));
    }
}

AVX512 static inline __m512i to_shorts(__m512i a, __m512i b)
{
    return _mm512_packs_epi32(_mm512_srai_epi32(a, WEIGHT_BITS), _mm512_srai_epi32(b, WEIGHT_BITS));
}

AVX512 __attribute__((always_inline)) static inline void
resize_group(const uint8_t *pixels, int step, const Group *group, int pairs, bool has_far, int planes, uint8_t *out,
             size_t plane_step)
{
    __m512i sums[3], picks[3];
    for (int plane = 0; plane < 3; plane++) {
        sums[plane] = _mm512_set1_epi32(1 << (WEIGHT_BITS - 1));
        picks[plane] = _mm512_add_epi16(_mm512_load_si512(group->picks), _mm512_set1_epi16((short)plane));
    }
    for (int pair = 0; pair < pairs; pair++, pixels += 2 * step)
        for (int plane = 0; plane < planes; plane++) {
            __m512i taps = pick(pixels, picks[plane]);
            if (has_far)
                taps = _mm512_mask_mov_epi32(taps, (__mmask16)group->is_far, pick(pixels + step * (STRETCH - 1), picks[plane]));
            sums[plane] = _mm512_add_epi32(sums[plane], _mm512_madd_epi16(taps, _mm512_load_si512(group->weights[pair])));
        }
    const __m512i by_plane = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i bytes =
        _mm512_permutexvar_epi32(by_plane, _mm512_packus_epi16(to_shorts(sums[0], sums[1]), to_shorts(sums[2], sums[2])));
    store_planes(bytes, planes, out, plane_step);
}

AVX512 __attribute__((always_inline)) static inline void
resize(const uint8_t *pixels, int step, const Taps *taps, int pairs, int planes, uint8_t *out, size_t plane_step)
{
    const char *next = taps->regrouped;
    const size_t size = group_size(taps);
    for (int x = 0, count = taps->count; x < count; x += GROUP, next += size) {
        const Group *group = (const Group *)next;
        if (group->is_far)
            resize_group(pixels + step * group->first, step, group, pairs, true, planes, out + x, plane_step);
        else
            resize_group(pixels + step * group->first, step, group, pairs, false, planes, out + x, plane_step);
    }
}

AVX512 static void split(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    const __m128i forwards = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i channels = _mm512_setr_epi64(0, 0, 0x0101010101010101, 0x0101010101010101, 0x0202020202020202, 0x0202020202020202, 0, 0);
    const __m512i places = _mm512_mullo_epi16(_mm512_broadcast_i32x4(forwards), _mm512_set1_epi16((short)step));
    const int count = taps->count, mirrors = taps->mirrors;
    for (int x = 0; x < count; x += GROUP) {
        /* A mirrored row's last group starts at the first pixel, and may hold fewer. */
        const int first = mirrors ? max_int(count - x - GROUP, 0) : x;
        const __m512i last = _mm512_set1_epi8((char)((count - x - 1 - first) * step));
        const __m512i picks = _mm512_add_epi8(mirrors ? _mm512_sub_epi8(last, places) : places, channels);
        store_planes(_mm512_permutexvar_epi8(picks, _mm512_loadu_si512(pixels + first * step)), planes, out + x, plane_step);
    }
}

AVX512 static void across(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    /* Constant arguments let the compiler unroll the cases that photos mostly need. */
    const int pairs = (taps->width + 1) / 2;
    if (taps->copies || taps->mirrors)
        split(pixels, step, taps, planes, out, plane_step);
    else if (!taps->regrouped)
        avx2_rows.across(pixels, step, taps, planes, out, plane_step);
    else if (planes == 1)
        resize(pixels, step, taps, pairs, 1, out, plane_step);
    else if (pairs == 1)
        resize(pixels, step, taps, 1, 3, out, plane_step);
    else if (pairs == 2)
        resize(pixels, step, taps, 2, 3, out, plane_step);
    else
        resize(pixels, step, taps, pairs, 3, out, plane_step);
}

AVX512 static void down(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out)
{
    const __m512i zero = _mm512_setzero_si512();
    for (size_t x = 0; x < size; x += 64) {
        __m512i a = _mm512_set1_epi32(1 << (WEIGHT_BITS - 1)), b = a, c = a, d = a;
        for (int row = 0; row < count; row += 2) {
            int32_t two;
            memcpy(&two, weights + row, sizeof two);
            const __m512i pair = _mm512_set1_epi32(two);
            const __m512i upper = _mm512_loadu_si512(rows[row] + x), lower = _mm512_loadu_si512(rows[row + 1] + x);
            const __m512i left = _mm512_unpacklo_epi8(upper, lower), right = _mm512_unpackhi_epi8(upper, lower);
            a = _mm512_add_epi32(a, _mm512_madd_epi16(_mm512_unpacklo_epi8(left, zero), pair));
            b = _mm512_add_epi32(b, _mm512_madd_epi16(_mm512_unpackhi_epi8(left, zero), pair));
            c = _mm512_add_epi32(c, _mm512_madd_epi16(_mm512_unpacklo_epi8(right, zero), pair));
            d = _mm512_add_epi32(d, _mm512_madd_epi16(_mm512_unpackhi_epi8(right, zero), pair));
        }
        _mm512_storeu_si512(out + x, _mm512_packus_epi16(to_shorts(a, b), to_shorts(c, d)));
    }
}

AVX512 static inline __m512 scaled(const uint8_t *values, unsigned x, const Scaling *scaling)
{
    const __m512 floats = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)(values + x))));
    const unsigned phase = x % 3;
    return floats * _mm512_loadu_ps(scaling->scale + phase) + _mm512_loadu_ps(scaling->bias + phase);
}

/* A vector is a whole cache line, which is what streaming needs. */
AVX512 static void to_float32(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    const bool streams = scaling->streams && (uintptr_t)out % 4 == 0;
    const unsigned end = (unsigned)count;
    unsigned x = streams ? (unsigned)min_int((int)(-(uintptr_t)out % 64 / 4), count) : 0;
    if (x)
        _mm512_mask_storeu_ps(out, (__mmask16)((1 << x) - 1), scaled(values, 0, scaling));
    for (; x + 16 <= end; x += 16) {
        if (streams)
            _mm512_stream_ps((float *)(out + 4 * (size_t)x), scaled(values, x, scaling));
        else
            _mm512_storeu_ps(out + 4 * (size_t)x, scaled(values, x, scaling));
    }
    if (x < end)
        _mm512_mask_storeu_ps(out + 4 * (size_t)x, (__mmask16)((1 << (end - x)) - 1), scaled(values, x, scaling));
}

RowFunctions avx512_rows;

__attribute__((constructor)) static void init_avx512_rows(void)
{
    avx512_rows = avx2_rows;
    avx512_rows.name = "avx512", avx512_rows.prepare_across = regroup, avx512_rows.across = across;
    avx512_rows.down = down, avx512_rows.to_float32 = to_float32;
}

#endif
