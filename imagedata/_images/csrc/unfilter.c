#include "unfilter.h"

#include <string.h>

enum { NO_FILTER, SUB, UP, AVERAGE, PAETH };

/* The specification's predictor, rearranged to need no branch. */
static inline int paeth(int left, int above, int corner)
{
    int threshold = 3 * corner - left - above, low = min_int(left, above), high = max_int(left, above);
    int nearer = high <= threshold ? low : corner;
    return threshold <= low ? high : nearer;
}

/* `row` follows its filter byte. `step` is a constant at each call, so `left` and `corner` stay in registers. */
__attribute__((always_inline)) static inline void
unfilter_row(const uint8_t *restrict row, const uint8_t *restrict above, int size, int step, uint8_t *restrict out)
{
    uint8_t left[4] = {0}, corner[4] = {0};
    switch (row[-1]) {
    case NO_FILTER:
        memcpy(out, row, (size_t)size);
        break;
    case SUB:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++)
                out[x + i] = left[i] += row[x + i];
        break;
    case UP:
        for (int x = 0; x < size; x++)
            out[x] = row[x] + above[x];
        break;
    case AVERAGE:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++)
                out[x + i] = left[i] = (uint8_t)(row[x + i] + ((left[i] + above[x + i]) >> 1));
        break;
    default:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++) {
                out[x + i] = left[i] = (uint8_t)(row[x + i] + paeth(left[i], above[x + i], corner[i]));
                corner[i] = above[x + i];
            }
    }
}

static void unfilter_rows(const Band *band)
{
    for (size_t y = 0; y < (size_t)band->rows; y++) {
        const uint8_t *row = band->filtered + y * band->filtered_step + 1;
        uint8_t *out = band->out + y * band->out_step;
        if (band->channels == 1)
            unfilter_row(row, out - band->out_step, band->width, 1, out);
        else if (band->channels == 2)
            unfilter_row(row, out - band->out_step, 2 * band->width, 2, out);
        else if (band->channels == 3)
            unfilter_row(row, out - band->out_step, 3 * band->width, 3, out);
        else
            unfilter_row(row, out - band->out_step, 4 * band->width, 4, out);
    }
}

#if defined(__x86_64__) || defined(__aarch64__)

typedef uint8_t Vector __attribute__((vector_size(16)));
typedef uint32_t FourPixels __attribute__((vector_size(16)));

#ifdef __x86_64__
#include <emmintrin.h>
static inline Vector smaller(Vector a, Vector b) { return (Vector)_mm_min_epu8((__m128i)a, (__m128i)b); }
static inline Vector larger(Vector a, Vector b) { return (Vector)_mm_max_epu8((__m128i)a, (__m128i)b); }
static inline Vector excess(Vector a, Vector b) { return (Vector)_mm_subs_epu8((__m128i)a, (__m128i)b); }
static inline Vector mean(Vector a, Vector b) { return (Vector)_mm_avg_epu8((__m128i)a, (__m128i)b) - ((a ^ b) & 1); }
static inline Vector move_up(Vector pixels) { return (Vector)_mm_slli_si128((__m128i)pixels, 4); }
#else
#include <arm_neon.h>
static inline Vector smaller(Vector a, Vector b) { return vminq_u8(a, b); }
static inline Vector larger(Vector a, Vector b) { return vmaxq_u8(a, b); }
static inline Vector excess(Vector a, Vector b) { return vqsubq_u8(a, b); }
static inline Vector mean(Vector a, Vector b) { return vhaddq_u8(a, b); }
static inline Vector move_up(Vector pixels) { return vextq_u8(vdupq_n_u8(0), pixels, 12); }
#endif

/* `paeth` within bytes: it takes one of the two neighbours if the corner is at least twice as far from it. */
static inline Vector paeth_of(Vector left, Vector above, Vector corner)
{
    const Vector low = smaller(left, above), high = larger(left, above);
    const Vector from_low = excess(corner, low), from_high = excess(high, corner);
    const Vector takes_high = (Vector)(excess(from_low, excess(from_high, from_low)) == 0);
    const Vector takes_low = (Vector)(excess(from_high, excess(from_low, from_high)) == 0);
    return smaller(larger(corner, high & takes_high), low | ~takes_low);
}

static inline uint32_t load_pixel(const uint8_t *at)
{
    uint32_t pixel;
    memcpy(&pixel, at, sizeof pixel);
    return pixel;
}

/* Each pixel waits for its left neighbour, so a row leaves no work for vectors. Eight rows do, if each keeps one pixel
 * behind the row above. One vector holds the even rows' pixels and another the odd rows', in four bytes each. Bytes
 * beyond a pixel's own are junk, which the next pixel overwrites. */
FOR_EACH_PROCESSOR("avx2") static void unfilter_diagonals(const Band *band)
{
    /* All filters but AVERAGE are PAETH with some neighbours taken as zero. */
    Vector has_left[2], has_above[2], has_corner[2], averages[2];
    for (size_t half = 0; half < 2; half++) {
        FourPixels filters = {0};
        for (size_t lane = 0; lane < 4; lane++)
            filters[lane] = band->filtered[(2 * lane + half) * band->filtered_step];
        has_corner[half] = (Vector)(filters == PAETH), averages[half] = (Vector)(filters == AVERAGE);
        has_left[half] = has_corner[half] | (Vector)(filters == SUB);
        has_above[half] = has_corner[half] | (Vector)(filters == UP);
    }
    const size_t channels = (size_t)band->channels, in_step = band->filtered_step - channels, out_step = band->out_step - channels;
    const uint8_t *in = band->filtered + 1, *top = band->out - band->out_step;
    uint8_t *out = band->out;
    Vector left[2] = {{0}}, corner[2] = {{0}}, started[2] = {{0}};
    for (int steps = band->width + BAND_ROWS - 1; steps > 0; steps--, in += channels, top += channels, out += channels) {
        const Vector above[2] = {move_up(left[1]) | (Vector)(FourPixels){load_pixel(top)}, left[0]};
        const Vector next_started = move_up(started[1]) | (Vector)(FourPixels){UINT32_MAX};
        started[1] = started[0], started[0] = next_started;
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            const uint8_t *from = in + half * in_step;
            const FourPixels filtered = {load_pixel(from), load_pixel(from + 2 * in_step), load_pixel(from + 4 * in_step),
                                         load_pixel(from + 6 * in_step)};
            const Vector rest = ((Vector)filtered & started[half]) + (mean(left[half], above[half]) & averages[half]);
            left[half] = rest + paeth_of(left[half] & has_left[half], above[half] & has_above[half], corner[half] & has_corner[half]);
            corner[half] = above[half];
#pragma GCC unroll 4
            for (size_t lane = 0; lane < 4; lane++)
                memcpy(out + (2 * lane + half) * out_step, &(uint32_t){((FourPixels)left[half])[lane]}, sizeof(uint32_t));
        }
    }
}

void unfilter(const Band *band, Instructions instructions)
{
    /* Roughly the cycles for a byte, row by row, and for a column of the band by diagonals. */
    static const int costs[FILTER_KINDS] = {[SUB] = 1, [AVERAGE] = 2, [PAETH] = 7}, cost_of_diagonals = 20;
    int cost = 0;
    for (size_t y = 0; y < (size_t)band->rows; y++)
        cost += band->channels * costs[band->filtered[y * band->filtered_step]];
    if (band->rows == BAND_ROWS && cost > cost_of_diagonals && instructions != PORTABLE)
        unfilter_diagonals(band);
    else
        unfilter_rows(band);
}

#else

void unfilter(const Band *band, Instructions instructions) { (void)instructions, unfilter_rows(band); }

#endif
