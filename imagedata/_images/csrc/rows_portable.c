#include <string.h>

#include "rows.h"

static inline uint8_t to_byte(int32_t sum)
{
    return (uint8_t)min_int(max_int(sum + (1 << (WEIGHT_BITS - 1)), 0) >> WEIGHT_BITS, 255);
}

static void across(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    const int count = taps->count, width = taps->width;
    const int16_t *weights = taps->weights;
    for (int x = 0; x < count; x++, weights += taps->stride) {
        const uint8_t *pixel = pixels + taps->starts[x] * step;
        int32_t sums[3] = {0, 0, 0};
        for (int tap = 0; tap < width; tap++, pixel += step)
            for (int plane = 0; plane < 3; plane++)
                sums[plane] += pixel[plane] * weights[tap];
        for (int plane = 0; plane < planes; plane++)
            out[(size_t)plane * plane_step + (size_t)x] = to_byte(sums[plane]);
    }
}

static void down(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out)
{
    enum { RUN = 32 }; /* a fixed length, which compilers turn into the vector code of any processor */
    for (size_t x = 0; x < size; x += RUN) {
        int32_t sums[RUN] = {0};
        for (int row = 0; row < count; row++)
            for (size_t i = 0; i < RUN; i++)
                sums[i] += rows[row][x + i] * weights[row];
        for (size_t i = 0; i < RUN; i++)
            out[x + i] = to_byte(sums[i]);
    }
}

static void interleave(const uint8_t *planes, size_t plane_step, int count, int step, uint8_t *out)
{
    for (int x = 0; x < count; x++, out += step) {
        out[step - 1] = 0;
        for (size_t plane = 0; plane < 3; plane++)
            out[plane] = planes[plane * plane_step + (size_t)x];
    }
}

static void to_float32(const uint8_t *restrict values, int count, const Scaling *scaling, char *restrict out)
{
    for (int x = 0; x < count; x += SCALING_PERIOD)
        for (int i = 0; i < min_int(SCALING_PERIOD, count - x); i++) {
            float value = values[x + i] * scaling->scale[i] + scaling->bias[i];
            memcpy(out + (size_t)(x + i) * sizeof value, &value, sizeof value);
        }
}

static void to_float16(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    for (int x = 0; x < count; x++) {
        uint16_t half = half_of(values[x] * scaling->scale[x % SCALING_PERIOD] + scaling->bias[x % SCALING_PERIOD]);
        memcpy(out + (size_t)x * sizeof half, &half, sizeof half);
    }
}

const RowFunctions portable_rows = {"portable", NULL, across, down, interleave, to_float32, to_float16};
