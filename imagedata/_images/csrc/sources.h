/* Where passes get their rows from. Nothing here keeps state between calls, so any thread may call at any time.
 *
 * A probe returns false for a file that is not its kind. A render without passes only proves that the whole file
 * decodes. Neither trusts the file's bytes; the caller applies the limit on pixels between the two. */
#pragma once

#include "seek.h"

#define MESSAGE_SIZE 200

bool jpeg_probe(Bytes file, Header *header);
/* With DAMAGED, `message` is libjpeg's. `seeking` may be NULL. */
Status jpeg_render(Bytes file, Passes passes, Seeking *seeking, char message[MESSAGE_SIZE]);

/* From 1 to 8, for the block that a probe has found. exif.py has the reference. */
int exif_orientation(Bytes exif);

bool png_probe(Bytes file, Header *header);
/* `rows` is NULL, or what png_inflate_small has given for this file. */
Status png_render(Bytes file, uint8_t *rows, Passes passes, Seeking *seeking);

/* Bytes in memory, with 1 to 4 channels: L, LA, RGB or RGBA. */
typedef struct {
    const uint8_t *data;
    int width, height, channels;
    ptrdiff_t row_step, pixel_step, channel_step;
} Pixels;

Status pixels_render(Pixels pixels, Passes passes);

static inline bool file_probe(Bytes file, Header *header)
{
    return jpeg_probe(file, header) || png_probe(file, header);
}

static inline Status file_render(Bytes file, Passes passes, Seeking *seeking, char message[MESSAGE_SIZE])
{
    return file.size > 0 && file.data[0] == 0xFF ? jpeg_render(file, passes, seeking, message)
                                                  : png_render(file, NULL, passes, seeking);
}
