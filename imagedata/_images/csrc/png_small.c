/* Inflates thumbnails two at a time, which is the larger part of decoding them. */
#include "png_small.h"

#include <stdlib.h>

#include "checksums.h"
#include "png_chunks.h"
#include "unfilter.h"

#define SMALL_BYTES (1 << 14) /* once inflated */

static size_t row_step(const Png *png) { return 1 + (size_t)png->header.width * (size_t)png->header.channels; }

static bool start(Inflating *stream, Png *png, Bytes file)
{
    if (file.size > SMALL_BYTES || !png_read_chunks(file, true, png) || (uint64_t)row_step(png) * (uint64_t)png->header.height > SMALL_BYTES)
        return false;
    const size_t size = row_step(png) * (size_t)png->header.height;
    if (!(stream->data = stream->end = malloc(size + 1 + INFLATE_SLACK)))
        return false;
    stream->goal = stream->data + size + 1; /* so that any data beyond the last row shows */
    return inflater_start(&stream->inflater, png_read_data, png, png->data_size, NULL);
}

static bool is_sound(Inflating *stream, const Png *png)
{
    if (!stream->is_valid || stream->end + 1 != stream->goal)
        return false;
    for (const uint8_t *row = stream->data; row < stream->end; row += row_step(png))
        if (*row >= FILTER_KINDS)
            return false;
    return inflater_ends_with(&stream->inflater, add_to_adler32(1, (Bytes){stream->data, (size_t)(stream->end - stream->data)}));
}

void png_inflate_small(const Bytes files[2], Inflating room[2], uint8_t *rows[2])
{
    Png pngs[2];
    for (int i = 0; i < 2; i++) {
        room[i].data = NULL;
        room[i].is_valid = start(&room[i], &pngs[i], files[i]);
    }
    inflate_pair(room);
    for (int i = 0; i < 2; i++)
        if (!(rows[i] = is_sound(&room[i], &pngs[i]) ? room[i].data : NULL))
            free(room[i].data);
}
