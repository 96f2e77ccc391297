#include "planes.h"

#define TARGET

/* Transforms each column of `in` into a row of `out`. */
static void transform(int16_t in[BLOCK_SIDE][BLOCK_SIDE], int32_t offset, int shift, int16_t out[BLOCK_SIDE][BLOCK_SIDE])
{
    for (int sample = 0; sample < BLOCK_SIDE / 2; sample++)
        for (int x = 0; x < BLOCK_SIDE; x++) {
            int32_t even = offset, odd = 0;
            for (int frequency = 0; frequency < BLOCK_SIDE; frequency += 2) {
                even += cosines[sample][frequency] * in[frequency][x];
                odd += cosines[sample][frequency + 1] * in[frequency + 1][x];
            }
            out[x][sample] = (int16_t)min_int(max_int((even + odd) >> shift, INT16_MIN), INT16_MAX);
            out[x][BLOCK_SIDE - 1 - sample] = (int16_t)min_int(max_int((even - odd) >> shift, INT16_MIN), INT16_MAX);
        }
}

static void inverse_dct(BlockGroup *groups, int count, const BlockGroup *steps, uint8_t *out, size_t row_step)
{
    for (int block = 0; block < count * GROUP_BLOCKS; block++, out += BLOCK_SIDE) {
        int16_t *coefficients = (int16_t *)groups + block_offset(block), values[BLOCK_SIDE][BLOCK_SIDE], turned[BLOCK_SIDE][BLOCK_SIDE];
        for (int y = 0; y < BLOCK_SIDE; y++)
            for (int x = 0; x < BLOCK_SIDE; x++) {
                const int offset = coefficient_offset(y, x);
                values[y][x] = (int16_t)(coefficients[offset] * ((const int16_t *)steps)[offset]);
                coefficients[offset] = 0;
            }
        transform(values, 1 << (COLUMN_SHIFT - 1), COLUMN_SHIFT, turned);
        transform(turned, (128 << ROW_SHIFT) + (1 << (ROW_SHIFT - 1)), ROW_SHIFT, values);
        for (size_t y = 0; y < BLOCK_SIDE; y++)
            for (size_t x = 0; x < BLOCK_SIDE; x++)
                out[y * row_step + x] = (uint8_t)min_int(max_int(values[y][x], 0), 255);
    }
}

static uint32_t channel(int luma, int change) { return (uint32_t)min_int(max_int(luma + ((change + 32768) >> 16), 0), 255); }

static void ycc_to_rgb(const uint8_t *luma, const uint8_t *blue, const uint8_t *red, int count, uint32_t *restrict out)
{
    for (int x = 0; x < count; x++) {
        const int cb = blue[x] - 128, cr = red[x] - 128;
        out[x] = channel(luma[x], RED_BY_CR * cr) | channel(luma[x], GREEN_BY_CB * cb + GREEN_BY_CR * cr) << 8 |
                 channel(luma[x], BLUE_BY_CB * cb) << 16;
    }
}

#include "plane_functions.h"

const PlaneFunctions portable_planes = PLANE_FUNCTIONS;
