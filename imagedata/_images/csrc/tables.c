/* Ops that map each value of a channel to another, with Pillow's arithmetic. */
#include <math.h>
#include <string.h>

#include "ops.h"

static uint8_t truncated_byte(double value) { return value > 0 ? value < 255 ? (uint8_t)value : 255 : 0; }

static void blend_with(int other, float factor, uint8_t *table)
{
    for (int value = 0; value < 256; value++)
        table[value] = truncated_byte((float)other + factor * (float)(value - other));
}

static void count_values(Canvas canvas, uint32_t histograms[3][256])
{
    /* Neighbours are often equal, and counting them in one place would make each wait for the one before. */
    uint32_t halves[2][3][256] = {{{0}}};
    for (size_t i = 0; i < canvas_size(canvas); i++)
        for (int channel = 0; channel < 3; channel++)
            halves[i % 2][channel][canvas.pixels[i] >> 8 * channel & 255]++;
    for (int channel = 0; channel < 3; channel++)
        for (int value = 0; value < 256; value++)
            histograms[channel][value] = halves[0][channel][value] + halves[1][channel][value];
}

/* AUTO_CONTRAST stretches the values that occur over the whole range, and EQUALIZE spreads them evenly. */
static void spread(OpKind kind, const uint32_t *histogram, size_t pixels, uint8_t *table)
{
    int lowest = 0, highest = 255;
    while (!histogram[lowest])
        lowest++;
    while (!histogram[highest])
        highest--;
    const size_t step = (pixels - histogram[highest]) / 255;
    size_t below = step / 2;
    for (int value = 0; value < 256; below += histogram[value++]) {
        if (kind == AUTO_CONTRAST && lowest < highest) {
            double scale = 255.0 / (highest - lowest);
            table[value] = truncated_byte(value * scale + -lowest * scale);
        } else {
            table[value] = kind == EQUALIZE && step ? truncated_byte((double)(below / step)) : (uint8_t)value;
        }
    }
}

static void merge(Tables *tables, int channel, const uint8_t *table)
{
    uint8_t *merged = tables->values[channel];
    for (int value = 0; value < 256; value++)
        merged[value] = table[tables->pending ? merged[value] : value];
}

bool tables_add(Tables *tables, const Op *op, Canvas canvas, const PixelFunctions *functions)
{
    uint8_t table[256];
    uint32_t histograms[3][256];
    const bool per_channel = op->kind == AUTO_CONTRAST || op->kind == EQUALIZE;
    if (per_channel || op->kind == CONTRAST)
        tables_apply(tables, canvas, functions); /* these depend on the pixels as they are by now */

    if (per_channel) {
        count_values(canvas, histograms);
    } else if (op->kind == TABLE) {
        memcpy(table, op->table, sizeof table);
    } else if (op->kind == BRIGHTNESS) {
        blend_with(0, (float)op->amount, table);
    } else if (op->kind == CONTRAST) {
        double mean = (double)functions->sum_grey(canvas) / (double)canvas_size(canvas);
        blend_with((int)(mean + 0.5), (float)op->amount, table);
    } else if (op->kind == GAMMA) {
        for (int value = 0; value < 256; value++)
            table[value] = (uint8_t)nearest_byte(255 * powf((float)value / 255, (float)op->amount));
    } else {
        return false;
    }
    for (int channel = 0; channel < 3; channel++) {
        if (per_channel)
            spread(op->kind, histograms[channel], canvas_size(canvas), table);
        merge(tables, channel, table);
    }
    return tables->pending = true;
}

void tables_apply(Tables *tables, Canvas canvas, const PixelFunctions *functions)
{
    if (tables->pending)
        functions->look_up(canvas, tables->values);
    tables->pending = false;
}
