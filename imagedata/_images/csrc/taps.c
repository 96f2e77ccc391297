#include "taps.h"

#include <math.h>
#include <stdlib.h>

/* How far each filter reaches to either side, where nothing is reduced. */
static const double supports[] = {[BILINEAR] = 1, [BICUBIC] = 2, [LANCZOS] = 3, [BOX] = 0.5, [HAMMING] = 1};

/* sin(pi x) / (pi x) for x within 1 of zero, by its series. That is several times as fast as the library's sine, and
 * gives the same bits on every machine. */
static inline double sinc(double x)
{
    const double square = M_PI * M_PI * x * x;
    double sum = 1;
#pragma GCC unroll 8
    for (int n = 16; n > 0; n -= 2)
        sum = 1 - square * (1.0 / (n * (n + 1))) * sum;
    return sum;
}

static inline double filter_at(Filter filter, double signed_x)
{
    const double x = fabs(signed_x);
    switch (filter) {
    case BILINEAR:
        return (1 - x + fabs(1 - x)) / 2; /* without a branch, which would be hard to predict */
    case BICUBIC:
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
    case LANCZOS: { /* sinc(x) sinc(x / 3), by the formula for the sine of a triple angle */
        const double third = sinc(x / 3), sine = third * x * (M_PI / 3);
        return x < 3 ? third * third * (1 - 4.0 / 3 * sine * sine) : 0;
    }
    case HAMMING: { /* sinc(x) (0.54 + 0.46 cos(pi x)) */
        const double sine = sinc(x / 2) * x * (M_PI / 2);
        return x < 1 ? sinc(x) * (1 - 0.92 * sine * sine) : 0;
    }
    default:
        return signed_x > -0.5 && signed_x <= 0.5;
    }
}

/* Rounds the running sum instead of each weight, so that the errors of many small ones cannot add up. */
void quantize_weights(const double *exact, int count, int16_t *weights)
{
    double total = 0, sum = 0;
    for (int i = 0; i < count; i++)
        total += exact[i];
    double unit = total ? (1 << WEIGHT_BITS) / total : 0;
    for (int i = 0, given = 0; i < count; i++) {
        sum += exact[i];
        weights[i] = (int16_t)((int)lrint(sum * unit) - given);
        given += weights[i];
    }
}

static bool allocate(Taps *taps, int width)
{
    size_t pixels = (size_t)round_up(taps->count, PIXEL_GROUP);
    taps->width = width;
    taps->stride = round_up(width, TAP_GROUP);
    if (!(taps->starts = calloc(pixels, sizeof *taps->starts + (size_t)taps->stride * sizeof *taps->weights)))
        return false;
    taps->weights = (int16_t *)(taps->starts + pixels);
    return true;
}

static bool init_unresized(Taps *taps, Axis axis)
{
    taps->first = axis.start + axis.offset;
    taps->end = taps->first + axis.count;
    taps->copies = !axis.flipped, taps->mirrors = axis.flipped;
    if (!allocate(taps, 1))
        return false;
    for (int i = 0; i < axis.count; i++) {
        taps->starts[i] = axis.flipped ? axis.count - 1 - i : i;
        taps->weights[i * taps->stride] = 1 << WEIGHT_BITS;
    }
    return true;
}

/* Adds up the positions as Pillow does, since its rounding decides which pixel is taken at a tie. */
static bool init_nearest(Taps *taps, Axis axis)
{
    if (!allocate(taps, 1))
        return false;
    double scale = (double)axis.length / axis.size, position = scale / 2;
    for (int i = -axis.offset; i < axis.count; i++, position += scale) {
        if (i < 0)
            continue;
        int pixel = axis.start + min_int((int)position, axis.length - 1);
        taps->first = i ? taps->first : pixel;
        taps->end = pixel + 1;
        taps->starts[axis.flipped ? axis.count - 1 - i : i] = pixel - taps->first;
        taps->weights[(size_t)i * (size_t)taps->stride] = 1 << WEIGHT_BITS;
    }
    return true;
}

__attribute__((always_inline)) static inline bool init_filtered(Taps *taps, Axis axis, Filter filter, int shrink)
{
    /* In stored pixels, of which `shrink` make one that arrives. That one gets the sum of their weights. */
    double scale = (double)axis.length / axis.size, stretch = scale > 1 ? scale : 1;
    double reach = supports[filter] * stretch;
    /* Positions count from the axis's start, as in Pillow, since their rounding decides a box's ties. */
    int first = axis.start + max_int(0, (int)((axis.offset + 0.5) * scale - reach + 0.5));
    int end = axis.start + min_int(axis.length, (int)((axis.offset + axis.count - 0.5) * scale + reach + 0.5));
    const int shift = __builtin_ctz((unsigned)shrink);
    taps->first = first >> shift;
    taps->end = round_up(end, shrink) >> shift;

    /* Rounding can put a tie at both ends of a box inside it. */
    int width = min_int(round_up((int)ceil(2 * reach + (filter == BOX ? 1e-6 : 0)) + shrink - 1, shrink) >> shift, taps->end - taps->first);
    double *exact = malloc((size_t)width * sizeof *exact), per_pixel = 1 / stretch;
    bool allocated = allocate(taps, width) && exact;
    for (int i = 0; allocated && i < axis.count; i++) {
        const double centre = (axis.offset + i + 0.5) * scale;
        const int low = max_int(axis.start + (int)(centre - reach + 0.5), first);
        const int high = min_int(axis.start + (int)(centre + reach + 0.5), end);
        const int start = min_int(low >> shift, taps->end - width);
        for (int tap = 0; tap < width; tap++) {
            double sum = 0;
            for (int pixel = (start + tap) << shift, part = 0; part < shrink; part++, pixel++)
                sum += pixel >= low && pixel < high ? filter_at(filter, (pixel - axis.start - centre + 0.5) * per_pixel) : 0;
            exact[tap] = sum;
        }
        int place = axis.flipped ? axis.count - 1 - i : i;
        taps->starts[place] = start - taps->first;
        quantize_weights(exact, width, taps->weights + (size_t)place * (size_t)taps->stride);
    }
    free(exact);
    return allocated;
}

bool taps_init(Taps *taps, Axis axis, Filter filter, int shrink)
{
    *taps = (Taps){.count = axis.count};
    if (axis.size == axis.length && shrink == 1)
        return init_unresized(taps, axis);
    if (filter == NEAREST)
        return init_nearest(taps, axis);
    /* Constant arguments make the usual case twice as fast. */
    return filter == BILINEAR && shrink == 1 ? init_filtered(taps, axis, BILINEAR, 1) : init_filtered(taps, axis, filter, shrink);
}

void taps_free(Taps *taps)
{
    free(taps->starts);
    free(taps->regrouped);
}
