#include "taps.h"

#include <math.h>
#include <stdlib.h>

static inline double filter_at(Filter filter, double x)
{
    x = fabs(x);
    if (filter == BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/* Rounds the running sum instead of each weight, so that the errors of many small ones cannot add up. */
static void quantize(const double *exact, int count, int16_t *weights)
{
    double total = 0, sum = 0;
    for (int i = 0; i < count; i++)
        total += exact[i];
    double unit = (1 << WEIGHT_BITS) / total;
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
    taps->starts = calloc(pixels, sizeof *taps->starts);
    taps->weights = calloc(pixels * (size_t)taps->stride, sizeof *taps->weights);
    return taps->starts && taps->weights;
}

static bool init_unresized(Taps *taps, Axis axis)
{
    taps->first = axis.start + axis.offset;
    taps->end = taps->first + axis.count;
    taps->copies = !axis.flipped;
    if (!allocate(taps, 1))
        return false;
    for (int i = 0; i < axis.count; i++) {
        taps->starts[i] = axis.flipped ? axis.count - 1 - i : i;
        taps->weights[i * taps->stride] = 1 << WEIGHT_BITS;
    }
    return true;
}

bool taps_init(Taps *taps, Axis axis, Filter filter, int shrink)
{
    *taps = (Taps){.count = axis.count};
    if (axis.size == axis.length && shrink == 1)
        return init_unresized(taps, axis);

    double low = (double)axis.start / shrink, high = (double)(axis.start + axis.length) / shrink;
    double scale = (high - low) / axis.size, stretch = scale > 1 ? scale : 1;
    double reach = (filter == BILINEAR ? 1 : 2) * stretch;
    int lowest = (int)low, highest = (int)ceil(high) - 1;
    taps->first = max_int(lowest, (int)(low + (axis.offset + 0.5) * scale - reach + 0.5));
    taps->end = min_int(highest + 1, (int)(low + (axis.offset + axis.count - 0.5) * scale + reach + 0.5));

    int width = min_int((int)ceil(2 * reach), taps->end - taps->first);
    double *exact = malloc((size_t)width * sizeof *exact), per_pixel = 1 / stretch;
    bool allocated = allocate(taps, width) && exact;
    for (int i = 0; allocated && i < axis.count; i++) {
        double centre = low + (axis.offset + i + 0.5) * scale;
        int start = min_int(max_int((int)(centre - reach + 0.5), taps->first), taps->end - width);
        for (int tap = 0; tap < width; tap++)
            exact[tap] = filter_at(filter, (start + tap + 0.5 - centre) * per_pixel);
        /* After shrinking, the crop's edge may run through a pixel. */
        if (start == lowest)
            exact[0] *= lowest + 1 - low;
        if (start + width - 1 == highest)
            exact[width - 1] *= high - highest;
        int place = axis.flipped ? axis.count - 1 - i : i;
        taps->starts[place] = start - taps->first;
        quantize(exact, width, taps->weights + (size_t)place * (size_t)taps->stride);
    }
    free(exact);
    return allocated;
}

void taps_free(Taps *taps)
{
    free(taps->starts);
    free(taps->weights);
}
