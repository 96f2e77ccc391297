/* Ops that look at a pixel's neighbours, and so need a rule for the border. */
#include <stdlib.h>
#include <string.h>

#include "ops.h"

/* The pixel that stands for `place`, which may lie any distance outside the image. */
static int mirror(int place, int extent, Border border)
{
    if (place >= 0 && place < extent)
        return place;
    if (border == EDGE || extent == 1)
        return place < 0 ? 0 : extent - 1;
    const int repeats_edge = border == SYMMETRIC, period = 2 * (extent - 1 + repeats_edge);
    place = (place % period + period) % period;
    return place < extent ? place : period - repeats_edge - place;
}

static void pad_row(const uint32_t *row, int width, int left, int right, Border border, uint32_t *out)
{
    for (int x = 0; x < left; x++)
        out[x] = row[mirror(x - left, width, border)];
    memcpy(out + left, row, (size_t)width * sizeof *row);
    for (int x = width; x < width + right; x++)
        out[left + x] = row[mirror(x, width, border)];
}

void pad(Canvas source, const Pad *op, Canvas out)
{
    for (int y = 0; y < out.height; y++) {
        const uint32_t *row = canvas_row(source, mirror(y - op->top, source.height, op->border));
        pad_row(row, source.width, op->left, op->right, op->border, canvas_row(out, y));
    }
}

void blur_taps_init(BlurTaps *taps, const double *weights, int count)
{
    int16_t all[MAX_BLUR_TAPS];
    quantize_weights(weights, count, all);
    int dropped = 0;
    while (dropped < count / 2 && !all[dropped] && !all[count - 1 - dropped])
        dropped++;
    *taps = (BlurTaps){.count = count - 2 * dropped};
    memcpy(taps->weights, all + dropped, (size_t)taps->count * sizeof *all);
}

/* Both directions blend whole rows: across, those are one padded row at successive offsets. */
bool blur(Canvas source, const Blur *op, Canvas out, const RowFunctions *rows)
{
    const int reach = op->across.count / 2, width = source.width;
    const size_t row_bytes = (size_t)width * sizeof(uint32_t);
    uint32_t *blurred = calloc(2 * (size_t)(width + reach + CANVAS_SLACK), sizeof *blurred);
    if (!blurred)
        return false;
    uint32_t *padded = blurred + width + CANVAS_SLACK;
    const uint8_t *above_to_below[MAX_BLUR_TAPS + 1], *left_to_right[MAX_BLUR_TAPS + 1];
    for (int tap = 0; tap <= op->across.count; tap++)
        left_to_right[tap] = (uint8_t *)(padded + tap);
    for (int y = 0; y < out.height; y++) {
        for (int tap = 0; tap <= op->down.count; tap++)
            above_to_below[tap] =
                (uint8_t *)canvas_row(source, mirror(y + tap - op->down.count / 2, source.height, op->border));
        rows->down(above_to_below, op->down.weights, op->down.count, row_bytes, (uint8_t *)blurred);
        pad_row(blurred, width, reach, reach, op->border, padded);
        rows->down(left_to_right, op->across.weights, op->across.count, row_bytes, (uint8_t *)canvas_row(out, y));
    }
    free(blurred);
    return true;
}

/* As in Pillow, the outermost pixels stay as they are. */
void sharpen(Canvas source, float factor, Canvas out, const PixelFunctions *functions)
{
    memcpy(out.pixels, source.pixels, canvas_size(source) * sizeof(uint32_t));
    for (int y = 1; y < source.height - 1 && source.width > 2; y++)
        functions->sharpen_row((uint8_t *)(canvas_row(source, y) + 1), 4 * source.width, 4 * (source.width - 2), factor,
                               (uint8_t *)(canvas_row(out, y) + 1));
}
