/* Affine warps. They fill the pixels that Pillow fills, and take the pixel that Pillow takes at a tie. */
#include <math.h>
#include <stdlib.h>

#include "ops.h"

/* Keeps a flat area from being truncated to the value below, when the weights add up to just under one. */
#define TRUNCATION_MARGIN 0.002f

static void fill_pixels(uint32_t *pixels, int count, uint32_t fill)
{
    for (int x = 0; x < count; x++)
        pixels[x] = fill;
}

static int place_of(double position, int extent) { return position >= 0 && position < extent ? (int)position : -1; }

/* Without rotation or shear, Pillow adds up the positions in doubles. */
static bool scale_nearest(Canvas source, const double *m, uint32_t fill, Canvas out)
{
    int *columns = malloc((size_t)out.width * sizeof *columns);
    if (!columns)
        return false;
    double position = m[2] + m[0] / 2;
    for (int x = 0; x < out.width; x++, position += m[0])
        columns[x] = place_of(position, source.width);
    position = m[5] + m[4] / 2;
    for (int y = 0; y < out.height; y++, position += m[4]) {
        const int row = place_of(position, source.height);
        const uint32_t *from = canvas_row(source, max_int(row, 0));
        uint32_t *to = canvas_row(out, y);
        for (int x = 0; x < out.width; x++)
            to[x] = (row | columns[x]) < 0 ? fill : from[columns[x]];
    }
    free(columns);
    return true;
}

/* Unsigned, so that a position before the image compares as far beyond it. */
static uint64_t fixed_point(double value) { return (uint64_t)(int64_t)floor(value * 65536 + 0.5); }

/* With rotation or shear, Pillow adds up the positions with 16 bits of fraction. */
static void warp_nearest(Canvas source, const double *m, uint32_t fill, Canvas out)
{
    const uint64_t x_step = fixed_point(m[0]), y_step = fixed_point(m[3]);
    const uint64_t width = (uint64_t)source.width, height = (uint64_t)source.height;
    for (int y = 0; y < out.height; y++) {
        uint64_t from_x = fixed_point(m[2] + m[0] / 2 + m[1] / 2) + (uint64_t)y * fixed_point(m[1]);
        uint64_t from_y = fixed_point(m[5] + m[3] / 2 + m[4] / 2) + (uint64_t)y * fixed_point(m[4]);
        uint32_t *to = canvas_row(out, y);
        for (int x = 0; x < out.width; x++, from_x += x_step, from_y += y_step) {
            uint64_t column = from_x >> 16, row = from_y >> 16;
            to[x] = column < width && row < height ? source.pixels[row * width + column] : fill;
        }
    }
}

/* `m` is one row of the matrix. */
static double position_of(const double *m, int x, int y) { return m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2]; }

/* The first column from `start` to `end` whose position has passed `bound`, in the direction that positions go. */
static int first_past(const double *m, int y, double bound, int start, int end)
{
    while (start < end) {
        int middle = start + (end - start) / 2;
        if ((position_of(m, middle, y) >= bound) == (m[0] >= 0))
            end = middle;
        else
            start = middle + 1;
    }
    return start;
}

/* Narrows the columns to those whose position along one axis lies within the source. */
static void keep_inside(const double *m, int y, int extent, int *start, int *end)
{
    *start = first_past(m, y, m[0] >= 0 ? 0 : extent, *start, *end);
    *end = first_past(m, y, m[0] >= 0 ? extent : 0, *start, *end);
}

/* Whether this axis is only moved by whole pixels, so that nothing is blended along it. */
static bool is_shift(double own, double other, double shift) { return own == 1 && other == 0 && shift == floor(shift); }

bool warp(Canvas source, const Warp *op, Canvas out, const PixelFunctions *functions)
{
    const double *m = op->matrix;
    const uint32_t fill = pixel_of(op->fill);
    const int taps = op->filter == BICUBIC ? 4 : op->filter == BILINEAR ? 2 : 1;
    WarpRow row = {
        .x_step = (float)m[0],
        .y_step = (float)m[3],
        .x_taps = is_shift(m[0], m[1], m[2]) ? 1 : taps,
        .y_taps = is_shift(m[4], m[3], m[5]) ? 1 : taps,
        .rounding = op->truncates ? TRUNCATION_MARGIN : 0.5f,
    };
    if (row.x_taps == 1 && row.y_taps == 1) {
        if (m[1] == 0 && m[3] == 0)
            return scale_nearest(source, m, fill, out);
        warp_nearest(source, m, fill, out);
        return true;
    }
    for (int y = 0; y < out.height; y++) {
        int start = 0, end = out.width;
        keep_inside(m, y, source.width, &start, &end);
        keep_inside(m + 3, y, source.height, &start, &end);
        row.x = (float)(position_of(m, start, y) - 0.5);
        row.y = (float)(position_of(m + 3, start, y) - 0.5);
        uint32_t *to = canvas_row(out, y);
        fill_pixels(to, start, fill);
        functions->warp_row(source, &row, end - start, to + start);
        fill_pixels(to + end, out.width - end, fill);
    }
    return true;
}
