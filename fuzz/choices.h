/* Turns a fuzzer's bytes into views whose ops fit each other. */
#pragma once

#include <math.h>
#include <string.h>

#include "views.h"

#define MAX_OPS 8
#define MAX_VIEWS 2

/* Gives zeros once it runs out. */
static uint8_t take_byte(Bytes *choices) { return choices->size ? choices->size--, *choices->data++ : 0; }
static int take_below(Bytes *choices, int end) { return (int)((int64_t)end * take_byte(choices) / 256); }

/* Mostly of an ordinary size, and sometimes as large as the Python side lets it be. */
static double take_number(Bytes *choices)
{
    static const double scales[] = {1.0 / 64, 1.0 / 64, 1.0 / 128, 1.0 / 8, 1, 1, 1e-9, MAX_NUMBER / 128};
    const double scale = scales[take_byte(choices) % 8];
    return (int8_t)take_byte(choices) * scale;
}

static void take_colour(Bytes *choices, float colour[3], int channels)
{
    for (int i = 0; i < 3; i++)
        colour[i] = i < channels ? take_byte(choices) : colour[0];
}

static Axis take_axis(Bytes *choices, int extent)
{
    Axis axis = {.start = take_below(choices, extent)};
    axis.length = extent - axis.start - take_below(choices, extent - axis.start);
    axis.size = take_byte(choices);
    axis.size = axis.size ? axis.size : axis.length;
    axis.offset = take_below(choices, axis.size);
    axis.count = axis.size - axis.offset - take_below(choices, axis.size - axis.offset);
    axis.flipped = take_byte(choices) & 1;
    return axis;
}

static void take_blur_taps(Bytes *choices, BlurTaps *taps)
{
    double weights[MAX_BLUR_TAPS];
    const int chosen = take_byte(choices), reach = chosen == 255 ? MAX_BLUR_TAPS / 2 : chosen % 6;
    for (int i = 0; i <= reach; i++)
        weights[reach - i] = weights[reach + i] = take_byte(choices) + !i;
    blur_taps_init(taps, weights, 2 * reach + 1);
}

/* Also moves the view's size and channels on to what the op leaves. */
static Op take_op(Bytes *choices, OpKind kind, View *view)
{
    Op op = {.kind = kind};
    const int channels = view->out.channels;
    if (kind == RESAMPLE) {
        Resample *r = &op.resample;
        r->x = take_axis(choices, view->width), r->y = take_axis(choices, view->height);
        r->filter = take_byte(choices) % (HAMMING + 1);
        const int margins = take_byte(choices);
        r->top = margins & 3, r->left = margins >> 2 & 3;
        view->height = r->height = r->top + r->y.count + (margins >> 4 & 3);
        view->width = r->width = r->left + r->x.count + (margins >> 6);
        take_colour(choices, r->fill, channels);
    } else if (kind == PAD) {
        int sides[4];
        for (int i = 0; i < 4; i++)
            sides[i] = take_below(choices, 20);
        op.pad = (Pad){sides[0], sides[1], sides[2], sides[3], take_byte(choices) % 3};
        view->width += sides[0] + sides[2], view->height += sides[1] + sides[3];
    } else if (kind == WARP) {
        for (int i = 0; i < 6; i++)
            op.warp.matrix[i] = fmin(take_number(choices) + (i == 0 || i == 4), MAX_NUMBER);
        view->height = op.warp.height = 1 + take_below(choices, 70);
        view->width = op.warp.width = 1 + take_below(choices, 70);
        op.warp.filter = take_byte(choices) % 3, op.warp.truncates = take_byte(choices) & 1;
        take_colour(choices, op.warp.fill, channels);
    } else if (kind == TABLE) {
        for (int i = 0, factor = take_byte(choices); i < 256; i++)
            op.table[i] = (uint8_t)(i * factor);
    } else if (kind == JITTER) {
        static const OpKind kinds[] = {BRIGHTNESS, CONTRAST, SATURATION, HUE};
        op.jitter.count = take_byte(choices) % 5;
        for (int i = 0, first = take_byte(choices); i < op.jitter.count; i++) {
            op.jitter.kinds[i] = kinds[(first + i) % 4];
            op.jitter.amounts[i] = (float)take_number(choices);
        }
    } else if (kind == HSV_GAIN) {
        op.gain.shift = take_number(choices), op.gain.saturation = take_number(choices), op.gain.value = take_number(choices);
    } else if (kind == PERMUTE_CHANNELS) {
        for (int i = 0; i < 3; i++)
            op.order[i] = take_byte(choices) % 3;
    } else if (kind == GRAYSCALE) {
        view->out.channels = op.channels = take_byte(choices) & 1 ? 1 : 3;
    } else if (kind == BLUR) {
        take_blur_taps(choices, &op.blur.across), take_blur_taps(choices, &op.blur.down);
        op.blur.border = take_byte(choices) % 3;
    } else if (kind == ERASE) {
        Erase *e = &op.erase;
        e->top = take_below(choices, view->height), e->height = take_below(choices, view->height - e->top + 1);
        e->left = take_below(choices, view->width), e->width = take_below(choices, view->width - e->left + 1);
        take_colour(choices, e->values, channels), take_colour(choices, e->deviations, channels);
        e->seed = take_byte(choices);
    } else if (kind == NORMALIZE) {
        for (int i = 0; i < 3; i++)
            op.normalize.scale[i] = (float)take_number(choices), op.normalize.bias[i] = (float)take_number(choices);
    } else {
        op.amount = take_number(choices);
    }
    return op;
}

/* The output has its steps, but no data yet. `size` gets the bytes that it needs. */
static View take_view(Bytes *choices, const Source *source, int width, int height, Op ops[MAX_OPS], size_t *size)
{
    View view = {ops, 0, {.channels = source->channels}, source->transposed ? width : height,
                 source->transposed ? height : width};
    Output *out = &view.out;
    ops[view.count++] = take_op(choices, RESAMPLE, &view);
    for (int left = take_byte(choices) % (MAX_OPS - 2); left > 0; left--)
        ops[view.count++] = take_op(choices, take_byte(choices) % NORMALIZE, &view);
    out->streams = take_byte(choices) & 1;
    out->number = take_byte(choices) % 3;
    for (int i = 0, wanted = out->number == BYTES ? 0 : take_byte(choices) % 3; i < wanted; i++)
        ops[view.count++] = take_op(choices, i ? ERASE : NORMALIZE, &view);

    const ptrdiff_t number = number_size(out->number), plane = number * view.width * view.height;
    const int layout = take_byte(choices) % 3; /* planes, whole pixels, or planes on their side */
    out->channel_step = layout == 1 ? number : plane;
    out->pixel_step = layout == 0 ? number : layout == 1 ? number * out->channels : number * view.height;
    out->row_step = layout == 2 ? number : out->pixel_step * view.width;
    *size = (size_t)(plane * out->channels);
    return view;
}
