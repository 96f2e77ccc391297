/* Raw samples, and what Pillow has decoded. */
#include <stdlib.h>
#include <string.h>

#include "resampler.h"
#include "sources.h"

static void copy_row(Pixels pixels, int y, int first, int count, uint8_t *row)
{
    const uint8_t *pixel = pixels.data + y * pixels.row_step + first * pixels.pixel_step;
    if (pixels.pixel_step == pixels.channels && (pixels.channel_step == 1 || pixels.channels == 1)) {
        memcpy(row, pixel, (size_t)(count * pixels.channels));
        return;
    }
    for (int channel = 0; channel < pixels.channels; channel++)
        for (int x = 0; x < count; x++)
            row[x * pixels.channels + channel] = pixel[x * pixels.pixel_step + channel * pixels.channel_step];
}

Status pixels_render(Pixels pixels, Passes passes)
{
    if (!passes_fit(passes, pixels.width, pixels.height))
        return OUTSIDE;
    Resamplers resamplers;
    bool ready = resamplers_init(&resamplers, passes, (Layout)(pixels.channels - 1), 1);
    const Region region = resamplers.region;
    int count = region.right - region.left;
    /* Rows are copied because the caller's memory has no slack after them. */
    uint8_t *row = ready ? calloc((size_t)(count * pixels.channels) + ROW_SLACK, 1) : NULL;
    Status status = row ? DONE : NO_MEMORY;
    for (int y = region.top; row && y < region.bottom; y++) {
        copy_row(pixels, y, region.left, count, row);
        resamplers_push(&resamplers, y, row);
    }
    free(row);
    resamplers_free(&resamplers);
    return status;
}
