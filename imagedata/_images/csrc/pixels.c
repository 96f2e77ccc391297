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

Status pixels_render(Pixels pixels, const Pass *pass)
{
    if (!axis_fits(pass->x, pixels.width) || !axis_fits(pass->y, pixels.height))
        return OUTSIDE;
    Resampler resampler;
    bool ready = resampler_init(&resampler, pass, (Layout)(pixels.channels - 1), 1);
    int count = resampler.x.end - resampler.x.first;
    /* Rows are copied because the caller's memory has no slack after them. */
    uint8_t *row = ready ? calloc((size_t)(count * pixels.channels) + ROW_SLACK, 1) : NULL;
    Status status = row ? DONE : NO_MEMORY;
    for (int y = resampler.y.first; row && y < resampler.y.end; y++) {
        copy_row(pixels, y, resampler.x.first, count, row);
        resampler_push(&resampler, row);
    }
    free(row);
    resampler_free(&resampler);
    return status;
}
