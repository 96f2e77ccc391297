#include "fusing.h"

#include <string.h>

static Axis whole_axis(int extent) { return (Axis){0, extent, extent, 0, extent, false}; }

static Op identity(int height, int width)
{
    return (Op){RESAMPLE, .resample = {whole_axis(width), whole_axis(height), .height = height, .width = width}};
}

static bool is_size(int height, int width) { return height >= 1 && width >= 1 && height <= MAX_SIDE && width <= MAX_SIDE; }

static bool fits_bytes(const float colour[3])
{
    for (int i = 0; i < 3; i++)
        if (!(colour[i] >= 0 && colour[i] <= 255))
            return false;
    return true;
}

static bool is_inside(const Crop *crop, int height, int width)
{
    return is_within(crop->top, crop->height, height) && is_within(crop->left, crop->width, width);
}

/* Whether a later crop or flip may as well come first. */
static bool is_pointwise(OpKind kind)
{
    return kind == TABLE || kind == BRIGHTNESS || kind == SATURATION || kind == HUE || kind == HSV_GAIN ||
           kind == PERMUTE_CHANNELS || kind == GAMMA || kind == GRAYSCALE || kind == NORMALIZE;
}

static void append(Fusing *self, Op op)
{
    self->latest = op.kind == RESAMPLE ? self->count : is_pointwise(op.kind) ? self->latest : -1;
    self->ops[self->count++] = op;
}

/* The axis that gives only `count` pixels of what `axis` gives, from `first`. */
static Axis crop_axis(Axis axis, int first, int count)
{
    axis.offset += axis.flipped ? axis.count - first - count : first;
    axis.count = count;
    return axis;
}

static bool is_padded(const Resample *r) { return r->y.count < r->height || r->x.count < r->width; }

static void fold_flip(Resample *into, bool is_vertical)
{
    if (is_vertical)
        into->y.flipped ^= 1, into->top = into->height - into->top - into->y.count;
    else
        into->x.flipped ^= 1, into->left = into->width - into->left - into->x.count;
}

static bool fold_resize(Resample *into, const Resize *op, bool is_turned)
{
    const Axis x = into->x, y = into->y;
    /* Nearest and box break ties towards one side, so a mirroring cannot be moved behind them. */
    const bool is_lopsided = (op->filter == NEAREST || op->filter == BOX) && (x.flipped || y.flipped || is_turned);
    if (is_padded(into) || x.size != x.length || y.size != y.length || is_lopsided)
        return false;
    *into = (Resample){{x.start + x.offset, x.count, op->width, 0, op->width, x.flipped},
                       {y.start + y.offset, y.count, op->height, 0, op->height, y.flipped},
                       op->filter, .height = op->height, .width = op->width};
    return true;
}

/* A RESAMPLE has one fill, which goes through all later ops, and it needs at least one pixel of the picture. */
static bool fold_crop(Resample *into, const Crop *op, bool follows_directly)
{
    const bool adds_fill = !is_inside(op, into->height, into->width);
    if (adds_fill && (!follows_directly || (is_padded(into) && memcmp(op->fill, into->fill, sizeof op->fill) != 0)))
        return false;
    const int top = op->top - into->top, left = op->left - into->left; /* from the picture's corner */
    const int first_row = max_int(top, 0), rows = min_int(top + op->height, into->y.count) - first_row;
    const int first_column = max_int(left, 0), columns = min_int(left + op->width, into->x.count) - first_column;
    if (rows < 1 || columns < 1)
        return false;
    into->x = crop_axis(into->x, first_column, columns), into->y = crop_axis(into->y, first_row, rows);
    into->top = first_row - top, into->left = first_column - left, into->height = op->height, into->width = op->width;
    if (adds_fill)
        memcpy(into->fill, op->fill, sizeof op->fill);
    return true;
}

static bool fold(Resample *into, const Op *op, bool follows_directly, bool is_turned)
{
    if (op->kind == FLIP)
        return fold_flip(into, op->is_vertical), true;
    if (op->kind == RESIZE)
        return follows_directly && fold_resize(into, &op->resize, is_turned);
    return fold_crop(into, &op->crop, follows_directly);
}

/* For a crop that shows nothing of the image: a warp that takes each pixel from outside it. */
static Op only_fill(const Crop *crop, const float fill[3])
{
    return (Op){WARP, .warp = {{0, 0, -1, 0, 0, -1}, crop->height, crop->width, NEAREST, {fill[0], fill[1], fill[2]}, true}};
}

/* Takes off the margins that the crop would cut off again. */
static void trim_pad(Fusing *self, Pad *pad, Crop *crop)
{
    const int left = min_int(max_int(crop->left, 0), pad->left), top = min_int(max_int(crop->top, 0), pad->top);
    const int right = min_int(max_int(self->width - crop->left - crop->width, 0), pad->right);
    const int bottom = min_int(max_int(self->height - crop->top - crop->height, 0), pad->bottom);
    *pad = (Pad){pad->left - left, pad->top - top, pad->right - right, pad->bottom - bottom, pad->border};
    crop->top -= top, crop->left -= left;
    self->height -= top + bottom, self->width -= left + right;
}

/* Adds a crop, resize or flip whose result has this size. After NORMALIZE, it goes in before that. */
static void add_move(Fusing *self, Op op, int height, int width)
{
    Op *last = &self->ops[self->count - 1], fresh;
    if (op.kind == CROP && last->kind == PAD)
        trim_pad(self, &last->pad, &op.crop);
    const bool follows_directly = self->latest == self->count - 1, is_turned = self->orientation != 1 && !self->latest;
    if (self->latest < 0 || !fold(&self->ops[self->latest].resample, &op, follows_directly, is_turned)) {
        if (op.kind == CROP && follows_directly && is_inside(&op.crop, self->height, self->width)) {
            Resample *padded = &last->resample; /* the crop lies wholly in its padding, which then need not be made */
            fresh = only_fill(&op.crop, padded->fill);
            *padded = (Resample){crop_axis(padded->x, 0, 1), crop_axis(padded->y, 0, 1), padded->filter, .height = 1, .width = 1};
        } else {
            fresh = identity(self->height, self->width);
            if (!fold(&fresh.resample, &op, true, false))
                fresh = only_fill(&op.crop, op.crop.fill);
        }
        if (self->normalize < 0) {
            append(self, fresh);
        } else {
            const Op normalize = self->ops[--self->count];
            append(self, fresh);
            self->normalize = self->count;
            append(self, normalize);
        }
    }
    self->height = height, self->width = width;
}

/* Applies a second NORMALIZE to the numbers of the first, and of the ERASEs that follow it. */
static void scale_again(Fusing *self, const Normalize *again)
{
    for (int i = 0; i < 3; i++) {
        Normalize *first = &self->ops[self->normalize].normalize;
        first->scale[i] *= again->scale[i], first->bias[i] = first->bias[i] * again->scale[i] + again->bias[i];
        for (Op *op = self->ops + self->normalize + 1; op < self->ops + self->count; op++) {
            op->erase.values[i] = (float)(op->erase.values[i] * again->scale[i] + again->bias[i]);
            op->erase.deviations[i] = (float)(op->erase.deviations[i] * again->scale[i]);
        }
    }
}

Fusing fusing_start(Op *room, int height, int width, int orientation)
{
    room[0] = identity(height, width);
    return (Fusing){room, 1, height, width, 0, -1, orientation, height, width};
}

bool fusing_add(Fusing *self, const Op *op)
{
    const bool is_scaled = self->normalize >= 0, can_move = !is_scaled || self->normalize == self->count - 1;
    int height = self->height, width = self->width;
    switch (op->kind) {
    case NOTHING:
        return true;
    case FLIP:
        return can_move && (add_move(self, *op, height, width), true);
    case CROP: {
        const Crop *c = &op->crop;
        if (!can_move || !is_size(c->height, c->width) || min_int(c->top, c->left) < -MAX_SIDE || max_int(c->top, c->left) > MAX_SIDE)
            return false;
        if (!is_inside(c, height, width) && (is_scaled || !fits_bytes(c->fill)))
            return false;
        return add_move(self, *op, c->height, c->width), true;
    }
    case RESIZE:
        if (op->resize.height == height && op->resize.width == width)
            return true;
        if (is_scaled || !is_size(op->resize.height, op->resize.width))
            return false;
        return add_move(self, *op, op->resize.height, op->resize.width), true;
    case NORMALIZE:
        if (is_scaled)
            return scale_again(self, &op->normalize), true;
        self->normalize = self->count;
        return append(self, *op), true;
    case ERASE:
        return (is_scaled || fits_bytes(op->erase.values)) && (append(self, *op), true);
    case PAD: {
        const Pad *p = &op->pad;
        const unsigned margins = (unsigned)(p->left | p->top | p->right | p->bottom);
        if (!margins || margins > MAX_SIDE)
            return !margins;
        height += p->top + p->bottom, width += p->left + p->right;
        break;
    }
    case WARP:
        if (!fits_bytes(op->warp.fill))
            return false;
        height = op->warp.height, width = op->warp.width;
        break;
    default:
        break;
    }
    if (is_scaled || !is_size(height, width))
        return false;
    self->height = height, self->width = width;
    return append(self, *op), true;
}

/* The axis that gives the same as `axis` from a mirror image, `extent` pixels long. */
static Axis mirror_axis(Axis a, int extent)
{
    return (Axis){extent - a.start - a.length, a.length, a.size, a.size - a.offset - a.count, a.count, !a.flipped};
}

void fusing_finish(Fusing *self)
{
    Resample *first = &self->ops->resample;
    const int turn = self->orientation;
    if (turn == 2 || turn == 3 || turn == 6 || turn == 7)
        first->x = mirror_axis(first->x, self->source_width);
    if (turn == 3 || turn == 4 || turn == 7 || turn == 8)
        first->y = mirror_axis(first->y, self->source_height);
}
