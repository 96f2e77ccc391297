#include "resampler.h"

#include <stdlib.h>
#include <string.h>

bool resampler_init(Resampler *self, const Pass *pass, Layout layout, int shrink)
{
    *self = (Resampler){
        .pass = pass,
        .rows = pass->portable ? &portable_rows : fastest_rows(),
        .layout = layout,
        .planes = layout >= RGB ? pass->out.channels : 1,
        .plane_step = (size_t)round_up(pass->x.count, 32),
    };
    Axis downwards = pass->y;
    downwards.flipped = false; /* rows arrive top first, so write_row does the flip */
    if (!taps_init(&self->x, pass->x, pass->filter, shrink) || !taps_init(&self->y, downwards, pass->filter, shrink))
        return false;

    size_t row = (size_t)self->planes * self->plane_step, held = (size_t)self->y.width;
    size_t numbers = self->plane_step * sizeof(float), flattened = (size_t)(self->x.end - self->x.first) * 3;
    self->memory = calloc((held + 1) * row + numbers + flattened + ROW_SLACK, 1);
    self->window = malloc(2 * held * sizeof *self->window);
    if (!self->memory || !self->window)
        return false;
    self->ring = self->memory;
    self->blended = self->ring + held * row;
    self->numbers = (char *)self->blended + row;
    self->flattened = self->blended + row + numbers;
    for (size_t i = 0; i < 2 * held; i++)
        self->window[i] = self->ring + i % held * row;
    return true;
}

void resampler_free(Resampler *self)
{
    taps_free(&self->x);
    taps_free(&self->y);
    free(self->memory);
    free(self->window);
}

static inline unsigned over_white(unsigned value, unsigned alpha)
{
    return 255 - ((255 - value) * alpha + 127) / 255;
}

/* Leaves `planes` bytes for each pixel, with the arithmetic of modes.py. */
static void flatten(const Resampler *self, const uint8_t *pixel, bool has_alpha)
{
    const int step = bytes_per_pixel(self->layout), planes = self->planes;
    const bool has_colour = self->layout >= RGB;
    uint8_t *out = self->flattened;
    for (int left = self->x.end - self->x.first; left > 0; left--, pixel += step) {
        unsigned red = pixel[0], green = pixel[has_colour], blue = pixel[2 * has_colour];
        if (has_alpha) {
            unsigned alpha = pixel[step - 1];
            red = over_white(red, alpha), green = over_white(green, alpha), blue = over_white(blue, alpha);
        }
        if (planes == 1)
            *out++ = (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
        else
            *out++ = (uint8_t)red, *out++ = (uint8_t)green, *out++ = (uint8_t)blue;
    }
}

static inline void scatter(const char *numbers, int count, size_t size, char *out, ptrdiff_t step)
{
    for (int x = 0; x < count; x++)
        memcpy(out + x * step, numbers + (size_t)x * size, size);
}

static void write_row(Resampler *self, const uint8_t *row)
{
    const Output *out = &self->pass->out;
    const int count = self->x.count;
    const int y = self->pass->y.flipped ? self->y.count - 1 - self->written : self->written;
    for (int channel = 0; channel < out->channels; channel++) {
        const uint8_t *values = row + (self->planes == 3 ? (size_t)channel * self->plane_step : 0);
        char *place = out->data + channel * out->channel_step + y * out->row_step;
        float scale = out->scale[channel], bias = out->bias[channel];
        if (out->number == FLOAT32) {
            self->rows->to_float32(values, count, scale, bias, out->pixel_step == 4 ? place : self->numbers);
            if (out->pixel_step != 4)
                scatter(self->numbers, count, 4, place, out->pixel_step);
        } else if (out->number == FLOAT16) {
            self->rows->to_float16(values, count, scale, bias, out->pixel_step == 2 ? place : self->numbers);
            if (out->pixel_step != 2)
                scatter(self->numbers, count, 2, place, out->pixel_step);
        } else if (out->pixel_step == 1) {
            memcpy(place, values, (size_t)count);
        } else {
            scatter((const char *)values, count, 1, place, out->pixel_step);
        }
    }
}

void resampler_push(Resampler *self, const uint8_t *pixels)
{
    int step = bytes_per_pixel(self->layout);
    bool has_alpha = (self->layout == GREY_ALPHA || self->layout == RGBA) && !self->pass->drop_alpha;
    if (has_alpha || (self->layout >= RGB && self->planes == 1)) {
        flatten(self, pixels, has_alpha);
        pixels = self->flattened;
        step = self->planes;
    }

    /* Across first and in bytes, as Pillow does it: the order shows where a bicubic overshoot is clipped. */
    const Taps *y = &self->y;
    size_t size = (size_t)self->planes * self->plane_step;
    uint8_t *newest = self->ring + (size_t)(self->pushed % y->width) * size;
    self->rows->across(pixels, step, &self->x, self->planes, newest, self->plane_step);
    self->pushed++;

    for (; self->written < y->count && y->starts[self->written] + y->width == self->pushed; self->written++) {
        if (y->width > 1) {
            const int16_t *weights = y->weights + (size_t)self->written * (size_t)y->stride;
            self->rows->down(self->window + self->pushed % y->width, weights, y->width, size, self->blended);
        }
        write_row(self, y->width > 1 ? self->blended : newest);
    }
}
