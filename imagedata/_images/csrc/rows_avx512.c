/* Resizing across with AVX-512's byte permutes, which pick the taps of sixteen output pixels out of a whole stretch
 * of the row at once. That takes about half the time of the AVX2 version, which does all else. */
#include "rows.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#define GROUP 16   /* output pixels */
#define STRETCH 32 /* source pixels of four bytes, which two vectors hold */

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
    char *groups = step == 4 && !taps->copies ? aligned_alloc(64, bytes) : NULL;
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
            const uint32_t red = 4 * (uint32_t)(distance - is_far * (STRETCH - 1));
            if (distance >= 2 * (STRETCH - 1)) {
                free(groups);
                return;
            }
            group->picks[i] = red | (red + 4) << 16;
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

AVX512 __attribute__((always_inline)) static inline void
resize_group(const uint8_t *pixels, const Group *group, int pairs, bool has_far, int planes, uint8_t *out, size_t plane_step)
{
    __m512i sums[3], picks[3];
    for (int plane = 0; plane < 3; plane++) {
        sums[plane] = _mm512_set1_epi32(1 << (WEIGHT_BITS - 1));
        picks[plane] = _mm512_add_epi16(_mm512_load_si512(group->picks), _mm512_set1_epi16((short)plane));
    }
    for (int pair = 0; pair < pairs; pair++, pixels += 8)
        for (int plane = 0; plane < 3; plane++) {
            __m512i taps = pick(pixels, picks[plane]);
            if (has_far)
                taps = _mm512_mask_mov_epi32(taps, (__mmask16)group->is_far, pick(pixels + 4 * (STRETCH - 1), picks[plane]));
            sums[plane] = _mm512_add_epi32(sums[plane], _mm512_madd_epi16(taps, _mm512_load_si512(group->weights[pair])));
        }
    for (int plane = 0; plane < 3; plane++) {
        const __m512i values = _mm512_max_epi32(_mm512_srai_epi32(sums[plane], WEIGHT_BITS), _mm512_setzero_si512());
        if (plane < planes)
            _mm_storeu_si128((__m128i *)(out + (size_t)plane * plane_step), _mm512_cvtusepi32_epi8(values));
    }
}

AVX512 static void across(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    const char *next = taps->regrouped;
    if (!next)
        return avx2_rows.across(pixels, step, taps, planes, out, plane_step);
    const int pairs = (taps->width + 1) / 2, count = taps->count;
    const size_t size = group_size(taps);
    for (int x = 0; x < count; x += GROUP, next += size) {
        const Group *group = (const Group *)next;
        if (group->is_far)
            resize_group(pixels + 4 * group->first, group, pairs, true, planes, out + x, plane_step);
        else
            resize_group(pixels + 4 * group->first, group, pairs, false, planes, out + x, plane_step);
    }
}

RowFunctions avx512_rows;

__attribute__((constructor)) static void init_avx512_rows(void)
{
    avx512_rows = avx2_rows;
    avx512_rows.name = "avx512", avx512_rows.prepare_across = regroup, avx512_rows.across = across;
}

#endif
