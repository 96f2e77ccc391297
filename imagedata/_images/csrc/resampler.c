#include "resampler.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch.h"

static bool has_alpha(const Resampler *self)
{
    return (self->layout == GREY_ALPHA || self->layout == RGBA) && !self->pass->drop_alpha;
}

static void init_output(Resampler *self, const Output *out)
{
    const int size = number_size(out->number);
    self->interleaves = out->channels == 3 && out->channel_step == size &&
                        (out->pixel_step == 3 * size || (out->padded && out->pixel_step == 4));
    for (int channel = 0; channel < out->channels; channel++) {
        self->scalings[channel].streams = out->streams && (self->interleaves || out->pixel_step == size);
        for (int i = 0; i < SCALING_SIZE; i++) {
            self->scalings[channel].scale[i] = out->scale[self->interleaves ? i % 3 : channel];
            self->scalings[channel].bias[i] = out->bias[self->interleaves ? i % 3 : channel];
        }
    }
}

static bool resampler_init(Resampler *self, const Pass *pass, Layout layout, int shrink)
{
    *self = (Resampler){
        .pass = pass,
        .rows = rows_for(pass->instructions),
        .layout = layout,
        .planes = has_colour(layout) && !pass->grey ? 3 : 1,
        .plane_step = (size_t)round_up(pass->x.count, 32),
    };
    self->flattens = has_alpha(self) || (has_colour(layout) && self->planes == 1);
    init_output(self, &pass->out);
    Axis downwards = pass->y;
    downwards.flipped = false; /* rows arrive top first, so write_row does the flip */
    if (!taps_init(&self->x, pass->x, pass->filter, shrink) || !taps_init(&self->y, downwards, pass->filter, shrink))
        return false;
    if (self->rows->prepare_across)
        self->rows->prepare_across(&self->x, self->flattens ? self->planes : bytes_per_pixel(layout));

    const size_t row = self->row_size = (size_t)round_up(self->planes * (int)self->plane_step, 64), held = (size_t)self->y.width;
    size_t numbers = self->plane_step * sizeof(float), flattened = (size_t)(self->x.end - self->x.first) * 3;
    const size_t window = 2 * held * sizeof *self->window;
    if (!(self->window = calloc(window + 64 + (held + 1) * row + numbers + flattened + ROW_SLACK, 1)))
        return false;
    self->ring = (uint8_t *)self->window + window;
    self->ring += -(uintptr_t)self->ring % 64;
    self->blended = self->ring + held * row;
    self->numbers = (char *)self->blended + row;
    self->flattened = self->blended + row + numbers;
    for (size_t i = 0; i < held; i++)
        self->window[i] = self->window[held + i] = self->ring + i * row;
    return true;
}

static inline unsigned over_white(unsigned value, unsigned alpha)
{
    return 255 - ((255 - value) * alpha + 127) / 255;
}

/* Leaves `planes` bytes for each pixel, with the arithmetic of modes.py. */
static void flatten(const Resampler *self, const uint8_t *pixel)
{
    const int step = bytes_per_pixel(self->layout), planes = self->planes;
    const bool coloured = has_colour(self->layout), translucent = has_alpha(self);
    uint8_t *out = self->flattened;
    for (int left = self->x.end - self->x.first; left > 0; left--, pixel += step) {
        unsigned red = pixel[0], green = pixel[coloured], blue = pixel[2 * coloured];
        if (translucent) {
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

static void convert(const Resampler *self, const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    const Number number = self->pass->out.number;
    if (number == BYTES)
        memcpy(out, values, (size_t)count);
    else
        (number == FLOAT32 ? self->rows->to_float32 : self->rows->to_float16)(values, count, scaling, out);
}

static void write_row(Resampler *self, const uint8_t *row)
{
    const Output *out = &self->pass->out;
    const int count = self->x.count, size = number_size(out->number);
    const size_t plane_step = self->planes == 3 ? self->plane_step : 0;
    const int y = self->pass->y.flipped ? self->y.count - 1 - self->written : self->written;
    char *place = out->data + y * out->row_step;
    if (self->interleaves && out->number == BYTES) {
        self->rows->interleave(row, plane_step, count, (int)out->pixel_step, (uint8_t *)place);
    } else if (self->interleaves) {
        self->rows->interleave(row, plane_step, count, 3, (uint8_t *)self->numbers);
        convert(self, (uint8_t *)self->numbers, 3 * count, self->scalings, place);
    } else {
        for (int channel = 0; channel < out->channels; channel++, row += plane_step) {
            char *plane = place + channel * out->channel_step;
            convert(self, row, count, &self->scalings[channel], out->pixel_step == size ? plane : self->numbers);
            if (out->pixel_step == size)
                continue;
            if (size == 4) /* constant sizes let the compiler inline the copies */
                scatter(self->numbers, count, 4, plane, out->pixel_step);
            else if (size == 2)
                scatter(self->numbers, count, 2, plane, out->pixel_step);
            else
                scatter(self->numbers, count, 1, plane, out->pixel_step);
        }
    }
}

static void resampler_push(Resampler *self, const uint8_t *pixels)
{
    int step = bytes_per_pixel(self->layout);
    if (self->flattens) {
        flatten(self, pixels);
        pixels = self->flattened;
        step = self->planes;
    }

    /* Across first and in bytes, as Pillow does it: the order shows where a bicubic overshoot is clipped. */
    const Taps *y = &self->y;
    uint8_t *newest = self->ring + (size_t)self->oldest * self->row_size;
    self->rows->across(pixels, step, &self->x, self->planes, newest, self->plane_step);
    self->pushed++;
    self->oldest = self->oldest + 1 < y->width ? self->oldest + 1 : 0;

    for (; self->written < y->count && y->starts[self->written] + y->width == self->pushed; self->written++) {
        if (y->width > 1) {
            const int16_t *weights = y->weights + (size_t)self->written * (size_t)y->stride;
            self->rows->down(self->window + self->oldest, weights, y->width, self->row_size, self->blended);
        }
        write_row(self, y->width > 1 ? self->blended : newest);
    }
}

bool resamplers_init(Resamplers *self, Passes passes, Layout layout, int shrink)
{
    *self = (Resamplers){malloc((size_t)passes.count * sizeof *self->items), 0, {MAX_SIDE, MAX_SIDE, 0, 0}};
    while (self->items && self->count < passes.count) {
        Resampler *one = &self->items[self->count];
        if (!resampler_init(one, &passes.items[self->count++], layout, shrink))
            return false;
        const Region so_far = self->region;
        self->region = (Region){min_int(so_far.left, one->x.first), min_int(so_far.top, one->y.first),
                                max_int(so_far.right, one->x.end), max_int(so_far.bottom, one->y.end)};
    }
    return self->items;
}

void resamplers_push(Resamplers *self, int y, const uint8_t *pixels)
{
    for (Resampler *one = self->items; one < self->items + self->count; one++)
        if (y >= one->y.first && y < one->y.end)
            resampler_push(one, pixels + (one->x.first - self->region.left) * bytes_per_pixel(one->layout));
}

void resamplers_free(Resamplers *self)
{
    for (int i = 0; i < self->count; i++) {
        taps_free(&self->items[i].x);
        taps_free(&self->items[i].y);
        free(self->items[i].window);
    }
    free(self->items);
}
