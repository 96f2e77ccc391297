/* Turns a fuzzer's bytes into views whose ops fit each other. */
#pragma once

#include <assert.h>
#include <math.h>
#include <string.h>

#include "fusing.h"
#include "views.h"

#define MAX_OPS 14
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

/* The start and length of a crop that mostly lies within `extent`, and sometimes reaches beyond it or misses it. */
static void take_range(Bytes *choices, int extent, int *start, int *length)
{
    *start = take_below(choices, extent);
    *length = extent - *start - take_below(choices, extent - *start);
    const int beyond = take_byte(choices);
    if (beyond >= 128)
        *start -= (beyond & 7) * (beyond & 64 ? 1 : 9), *length += beyond >> 3 & 7;
}

static void take_blur_taps(Bytes *choices, BlurTaps *taps)
{
    double weights[MAX_BLUR_TAPS];
    const int chosen = take_byte(choices), reach = chosen == 255 ? MAX_BLUR_TAPS / 2 : chosen % 6;
    for (int i = 0; i <= reach; i++)
        weights[reach - i] = weights[reach + i] = take_byte(choices) + !i;
    blur_taps_init(taps, weights, 2 * reach + 1);
}

/* What the large ops point to. */
typedef struct {
    uint8_t table[256];
    Blur blur;
} Extra;

/* Also moves the view's size and channels on to what the op leaves. */
static Op take_op(Bytes *choices, OpKind kind, View *view, Extra *extra)
{
    Op op = {.kind = kind};
    const int channels = view->out.channels;
    if (kind == CROP) {
        Crop *c = &op.crop;
        take_range(choices, view->width, &c->left, &c->width), take_range(choices, view->height, &c->top, &c->height);
        view->height = c->height, view->width = c->width;
        take_colour(choices, c->fill, channels);
    } else if (kind == RESIZE) {
        const int width = take_byte(choices), height = take_byte(choices);
        view->width = width ? width : view->width, view->height = height ? height : view->height;
        op.resize = (Resize){view->height, view->width, take_byte(choices) % (HAMMING + 1)};
    } else if (kind == FLIP) {
        op.is_vertical = take_byte(choices) & 1;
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
            extra->table[i] = (uint8_t)(i * factor);
        op.table = extra->table;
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
        op.blur = &extra->blur;
        take_blur_taps(choices, &op.blur->across), take_blur_taps(choices, &op.blur->down);
        op.blur->border = take_byte(choices) % 3;
    } else if (kind == ERASE) {
        Erase *e = &op.erase;
        e->top = take_below(choices, view->height), e->height = take_below(choices, view->height - e->top + 1);
        e->left = take_below(choices, view->width), e->width = take_below(choices, view->width - e->left + 1);
        take_colour(choices, e->values, channels), take_colour(choices, e->deviations, channels);
        e->seed = take_byte(choices);
    } else if (kind == NORMALIZE) {
        for (int i = 0; i < 3; i++)
            op.normalize.scale[i] = take_number(choices), op.normalize.bias[i] = take_number(choices);
    } else {
        op.amount = take_number(choices);
    }
    return op;
}

typedef struct {
    Op ops[MAX_OPS + 1];
    Extra extras[MAX_OPS];
    int taken;
    Fusing fusing;
} Room;

/* An op is left out where the kernel cannot run it, which may only be after NORMALIZE. */
static void add_op(Bytes *choices, OpKind kind, View *view, Room *room)
{
    View after = *view;
    const Op op = take_op(choices, kind, &after, &room->extras[room->taken++]);
    if (fusing_add(&room->fusing, &op))
        *view = after;
    else
        assert(room->fusing.normalize >= 0);
    assert(room->fusing.height == view->height && room->fusing.width == view->width && room->fusing.count <= room->taken + 1);
}

/* The output has its steps, but no data yet. `size` gets the bytes that it needs. */
static View take_view(Bytes *choices, const Source *source, int width, int height, Room *room, size_t *size)
{
    static const OpKind first[] = {CROP, RESIZE, CROP, FLIP}, last[] = {ERASE, CROP, FLIP, NORMALIZE, RESIZE};
    View view = {room->ops, 0, {.channels = source->channels}, source->transposed ? width : height,
                 source->transposed ? height : width};
    Output *out = &view.out;
    room->taken = 0;
    room->fusing = fusing_start(room->ops, view.height, view.width, 1 + 4 * !!source->transposed + take_byte(choices) % 4);
    for (int i = 0; i < 4; i++)
        add_op(choices, first[i], &view, room);
    for (int left = take_byte(choices) % 7; left > 0; left--) {
        const OpKind kind = 1 + take_byte(choices) % NOTHING;
        add_op(choices, kind == NORMALIZE ? CROP : kind, &view, room);
    }
    out->streams = take_byte(choices) & 1;
    out->number = take_byte(choices) % 3;
    for (int i = 0, wanted = out->number == BYTES ? 0 : take_byte(choices) % 5; i < wanted; i++)
        add_op(choices, i ? last[take_byte(choices) % 5] : NORMALIZE, &view, room);
    fusing_finish(&room->fusing);
    view.count = room->fusing.count;

    const ptrdiff_t number = number_size(out->number), plane = number * view.width * view.height;
    const int layout = take_byte(choices) % 3; /* planes, whole pixels, or planes on their side */
    out->channel_step = layout == 1 ? number : plane;
    out->pixel_step = layout == 0 ? number : layout == 1 ? number * out->channels : number * view.height;
    out->row_step = layout == 2 ? number : out->pixel_step * view.width;
    *size = (size_t)(plane * out->channels);
    return view;
}
