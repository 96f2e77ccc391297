#include "views.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "resampler.h"

/* Vector code counts pixels in 32-bit integers, and positions in floats. */
#define MAX_CANVAS_PIXELS (1 << 30)
#define MAX_CANVAS_SIDE (1 << 24)

/* A view under way. */
typedef struct {
    const View *view;
    const Source *source;
    int byte_ops; /* how many ops come before NORMALIZE */
    int channels;
    Output out; /* the view's, with the scale and bias of its NORMALIZE */
    Canvas canvas;
} Job;

static Output output_of(Canvas canvas)
{
    return (Output){(char *)canvas.pixels, BYTES, 3, 1, 4 * (ptrdiff_t)canvas.width, 4, {1, 1, 1}, {0}, false, true};
}

static Status allocate(Canvas *canvas, int height, int width)
{
    *canvas = (Canvas){NULL, width, height};
    if (height > MAX_CANVAS_SIDE || width > MAX_CANVAS_SIDE || canvas_size(*canvas) > MAX_CANVAS_PIXELS)
        return DECLINED;
    if (!(canvas->pixels = malloc((canvas_size(*canvas) + CANVAS_SLACK) * sizeof(uint32_t))))
        return NO_MEMORY;
    memset(canvas->pixels + canvas_size(*canvas), 0, CANVAS_SLACK * sizeof(uint32_t));
    return DONE;
}

/* Follows the size and the channels through the ops, so that none can write outside its result. */
static bool ops_fit(const View *view, int channels)
{
    int height = 0, width = 0;
    bool scaled = false;
    for (const Op *op = view->ops; op < view->ops + view->count; op++) {
        if ((op == view->ops && op->kind != RESAMPLE) || (scaled && op->kind != ERASE))
            return false;
        if (op->kind == RESAMPLE) {
            const Resample *r = &op->resample;
            if (op > view->ops && !(axis_fits(r->x, width) && axis_fits(r->y, height)))
                return false;
            height = r->height, width = r->width;
            if (height < 1 || width < 1 || !is_within(r->top, r->y.count, height) || !is_within(r->left, r->x.count, width))
                return false;
        } else if (op->kind == PAD) {
            const Pad *p = &op->pad;
            if ((unsigned)(p->left | p->top | p->right | p->bottom) > MAX_SIDE)
                return false;
            height += p->top + p->bottom, width += p->left + p->right;
        } else if (op->kind == WARP) {
            height = op->warp.height, width = op->warp.width;
        } else if (op->kind == ERASE) {
            const Erase *e = &op->erase;
            if (!is_within(e->top, e->height, height) || !is_within(e->left, e->width, width))
                return false;
        }
        channels = op->kind == GRAYSCALE ? op->channels : channels;
        scaled |= op->kind == NORMALIZE;
        if (height < 1 || width < 1 || height > MAX_SIDE || width > MAX_SIDE)
            return false;
    }
    return view->count && height == view->height && width == view->width && channels == view->out.channels &&
           !(scaled && view->out.number == BYTES);
}

/* Writes the op's padding into `out`, and returns the pass that puts the picture within it. */
static Pass prepare_pass(const Job *job, const Resample *op, Output out)
{
    const int bottom = op->top + op->y.count, right = op->left + op->x.count;
    const int margins[4][4] = {{0, 0, op->top, op->width}, {bottom, 0, op->height - bottom, op->width},
                               {op->top, 0, op->y.count, op->left}, {op->top, right, op->y.count, op->width - right}};
    for (int side = 0; side < 4; side++) {
        Erase margin = {margins[side][0], margins[side][1], margins[side][2], margins[side][3], {0}, {0}, 0};
        for (int channel = 0; channel < out.channels; channel++)
            margin.values[channel] = (float)nearest_byte(op->fill[channel]) * out.scale[channel] + out.bias[channel];
        if (margin.height && margin.width)
            erase(&out, out.channels, &margin);
    }
    out.data += op->top * out.row_step + op->left * out.pixel_step;
    const Source *s = job->source;
    return (Pass){op->x, op->y, op->filter, job->channels == 1, s->drop_alpha, s->indexed, s->instructions, out};
}

static Status resample_canvas(const Job *job, const Resample *op, Output out)
{
    const Pass pass = prepare_pass(job, op, out);
    Resamplers resamplers;
    bool ready = resamplers_init(&resamplers, (Passes){&pass, 1}, job->channels == 1 ? GREY_PADDED : RGB_PADDED, 1);
    for (int y = resamplers.region.top; ready && y < resamplers.region.bottom; y++)
        resamplers_push(&resamplers, y, (uint8_t *)(canvas_row(job->canvas, y) + resamplers.region.left));
    resamplers_free(&resamplers);
    return ready ? DONE : NO_MEMORY;
}

/* Runs an op that cannot work in place, and gives the job a new canvas. */
static Status redraw(Job *job, const Op *op, const PixelFunctions *functions)
{
    const Canvas from = job->canvas;
    int height = from.height, width = from.width;
    if (op->kind == RESAMPLE)
        height = op->resample.height, width = op->resample.width;
    else if (op->kind == WARP)
        height = op->warp.height, width = op->warp.width;
    else if (op->kind == PAD)
        height += op->pad.top + op->pad.bottom, width += op->pad.left + op->pad.right;
    Canvas to;
    Status status = allocate(&to, height, width);
    if (status != DONE)
        return status;
    if (op->kind == RESAMPLE)
        status = resample_canvas(job, &op->resample, output_of(to));
    else if (op->kind == WARP)
        status = warp(from, &op->warp, to, functions) ? DONE : NO_MEMORY;
    else if (op->kind == BLUR)
        status = blur(from, op->blur, to, rows_for(job->source->instructions)) ? DONE : NO_MEMORY;
    else if (op->kind == PAD)
        pad(from, &op->pad, to);
    else
        sharpen(from, (float)op->amount, to, functions);
    free(from.pixels);
    job->canvas = to;
    return status;
}

static Status run_op(Job *job, const Op *op, const PixelFunctions *functions)
{
    switch (op->kind) {
    case SATURATION:
        functions->saturate(job->canvas, (float)op->amount);
        return DONE;
    case HUE:
        functions->shift_hue(job->canvas, (int)(op->amount * 255));
        return DONE;
    case JITTER:
        functions->jitter(job->canvas, &op->jitter);
        return DONE;
    case HSV_GAIN:
        functions->apply_hsv_gain(job->canvas, &op->gain);
        return DONE;
    case PERMUTE_CHANNELS:
        functions->permute_channels(job->canvas, op->order);
        return DONE;
    case GRAYSCALE:
        functions->to_grey(job->canvas);
        job->channels = op->channels;
        return DONE;
    case ERASE: {
        const Output canvas = output_of(job->canvas);
        erase(&canvas, job->channels, &op->erase);
        return DONE;
    }
    default:
        return redraw(job, op, functions);
    }
}

/* Runs the ops between the first and NORMALIZE on the canvas, and writes the result to the output. */
static Status run_byte_ops(Job *job)
{
    const PixelFunctions *functions = pixels_for(job->source->instructions);
    const Op *last = job->view->ops + job->byte_ops - 1;
    Tables tables = {.pending = false};
    for (const Op *op = job->view->ops + 1; op <= last; op++) {
        if (tables_add(&tables, op, job->canvas, functions))
            continue;
        tables_apply(&tables, job->canvas, functions);
        if (op == last && op->kind == RESAMPLE)
            return resample_canvas(job, &op->resample, job->out);
        Status status = run_op(job, op, functions);
        if (status != DONE)
            return status;
    }
    tables_apply(&tables, job->canvas, functions);
    const int height = job->canvas.height, width = job->canvas.width;
    const Resample copy = {.x = {0, width, width, 0, width, false}, .y = {0, height, height, 0, height, false},
                           .height = height, .width = width};
    return resample_canvas(job, &copy, job->out);
}

/* A view of crops, flips and one resize is written straight to its output, and any other to a canvas. */
static Status start(Job *job, const Source *source, const View *view, Pass *pass)
{
    *job = (Job){.view = view, .source = source, .channels = source->channels, .out = view->out};
    if (!ops_fit(view, source->channels))
        return OUTSIDE;
    while (job->byte_ops < view->count && view->ops[job->byte_ops].kind != NORMALIZE)
        job->byte_ops++;
    for (int channel = 0; channel < 3; channel++) {
        const bool scaled = job->byte_ops < view->count;
        job->out.scale[channel] = scaled ? (float)view->ops[job->byte_ops].normalize.scale[channel] : 1;
        job->out.bias[channel] = scaled ? (float)view->ops[job->byte_ops].normalize.bias[channel] : 0;
    }
    const Resample *first = &view->ops->resample;
    Status status = job->byte_ops > 1 ? allocate(&job->canvas, first->height, first->width) : DONE;
    if (status != DONE)
        return status;
    *pass = prepare_pass(job, first, job->canvas.pixels ? output_of(job->canvas) : job->out);
    if (source->transposed) {
        const Pass upright = *pass;
        pass->x = upright.y, pass->y = upright.x;
        pass->out.row_step = upright.out.pixel_step, pass->out.pixel_step = upright.out.row_step;
    }
    return DONE;
}

static Status finish(Job *job)
{
    Status status = job->canvas.pixels ? run_byte_ops(job) : DONE;
    for (int i = job->byte_ops + 1; status == DONE && i < job->view->count; i++)
        erase(&job->out, job->out.channels, &job->view->ops[i].erase);
    return status;
}

Status render_views(const Source *source, const View *views, int count, char message[MESSAGE_SIZE])
{
    Job one_job, *jobs = count == 1 ? &one_job : calloc((size_t)count, sizeof *jobs);
    Pass one_pass, *items = count == 1 ? &one_pass : calloc((size_t)count, sizeof *items);
    Status status = jobs && items ? DONE : NO_MEMORY;
    for (int i = 0; status == DONE && i < count; i++)
        status = start(&jobs[i], source, &views[i], &items[i]);
    const Passes passes = {items, count};
    if (status == DONE)
        status = source->pixels.data ? pixels_render(source->pixels, passes)
                 : source->png_rows  ? png_render(source->file, source->png_rows, passes, NULL)
                                     : file_render(source->file, passes, source->seeking, message);
    for (int i = 0; jobs && i < count; i++) {
        status = status == DONE ? finish(&jobs[i]) : status;
        free(jobs[i].canvas.pixels);
    }
    if (count != 1)
        free(jobs), free(items);
    return status;
}
