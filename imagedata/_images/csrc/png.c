/* Plain PNGs: 8 bits, not interlaced, without tRNS or eXIf. Pillow gets all others, and all that are broken.
 *
 * libpng would do this, but its set-up and its row-by-row zlib take several times as long on the tiny images
 * that PNG sets mostly hold. */
#include <stdlib.h>
#include <string.h>

#include "resampler.h"
#include "sources.h"

#ifdef WITHOUT_LIBDEFLATE /* then Pillow gets them all */

bool png_probe(Bytes file, Header *header) { return (void)file, (void)header, false; }
Status png_render(Bytes file, Passes passes) { return (void)file, (void)passes, DECLINED; }

#else

#include <libdeflate.h>

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define CHUNK_OVERHEAD 12 /* length and type before the body, CRC after it */
#define MAX_DEFLATE_RATIO 1032

enum { COLOUR_GREY = 0, COLOUR_RGB = 2, COLOUR_PALETTE = 3, COLOUR_GREY_ALPHA = 4, COLOUR_RGBA = 6 };

typedef struct {
    Header header;
    int colour;
    Bytes palette;
    const uint8_t *first_data; /* the body of the first IDAT chunk; the others follow it directly */
    size_t data_size;          /* of all those bodies */
} Png;

static uint32_t big_endian(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static bool is_chunk(Bytes body, const char *type) { return memcmp(body.data - 4, type, 4) == 0; }

static bool read_header(Bytes body, Png *png)
{
    static const struct {
        FileKind kind;
        int channels;
    } colours[] = {
        [COLOUR_GREY] = {PNG_L, 1},        [COLOUR_RGB] = {PNG_RGB, 3},   [COLOUR_PALETTE] = {PNG_P, 1},
        [COLOUR_GREY_ALPHA] = {PNG_LA, 2}, [COLOUR_RGBA] = {PNG_RGBA, 4},
    };
    if (png->header.width || body.size != 13 || body.data[8] != 8 || memcmp(body.data + 10, "\0\0\0", 3) != 0)
        return false;
    uint32_t width = big_endian(body.data), height = big_endian(body.data + 4);
    png->colour = body.data[9];
    if (png->colour > COLOUR_RGBA || !colours[png->colour].channels || !width || width > MAX_SIDE || !height ||
        height > MAX_SIDE)
        return false;
    png->header = (Header){colours[png->colour].kind, colours[png->colour].channels, (int)width, (int)height, {NULL, 0}};
    return true;
}

static bool read_chunks(Bytes file, bool check_crc, Png *png)
{
    *png = (Png){0};
    if (file.size < 8 || memcmp(file.data, SIGNATURE, 8) != 0)
        return false;
    size_t at = 8, data_end = 0;
    while (file.size - at >= CHUNK_OVERHEAD) {
        Bytes body = {file.data + at + 8, big_endian(file.data + at)};
        if (body.size > file.size - at - CHUNK_OVERHEAD || is_chunk(body, "tRNS") || is_chunk(body, "eXIf"))
            return false;
        bool follows_data = at == data_end;
        at += body.size + CHUNK_OVERHEAD;

        if (is_chunk(body, "IEND")) {
            return png->first_data && (png->colour != COLOUR_PALETTE || png->palette.size);
        } else if (is_chunk(body, "IHDR")) {
            if (!read_header(body, png))
                return false;
        } else if (is_chunk(body, "PLTE")) {
            if (png->first_data || body.size > 3 * 256 || body.size % 3)
                return false;
            png->palette = body;
        } else if (is_chunk(body, "IDAT")) {
            if (!png->header.width || (png->first_data && !follows_data))
                return false;
            png->first_data = png->first_data ? png->first_data : body.data;
            png->data_size += body.size;
            data_end = at;
        } else {
            continue; /* metadata, which may be broken without harm */
        }
        if (check_crc && libdeflate_crc32(0, body.data - 4, body.size + 4) != big_endian(body.data + body.size))
            return false;
    }
    return false;
}

bool png_probe(Bytes file, Header *header)
{
    Png png;
    bool plain = read_chunks(file, false, &png);
    *header = png.header;
    return plain;
}

static Status inflate_data(const Png *png, uint8_t *out, size_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    uint8_t *joined = malloc(png->data_size); /* libdeflate takes its input in one piece */
    Status status = NO_MEMORY;
    if (inflater && joined) {
        const uint8_t *body = png->first_data;
        for (size_t done = 0, length; done < png->data_size; done += length, body += length + CHUNK_OVERHEAD) {
            length = big_endian(body - 8);
            memcpy(joined + done, body, length);
        }
        enum libdeflate_result result = libdeflate_zlib_decompress(inflater, joined, png->data_size, out, size, NULL);
        status = result == LIBDEFLATE_SUCCESS ? DONE : DECLINED;
    }
    free(joined);
    libdeflate_free_decompressor(inflater);
    return status;
}

/* The specification's predictor, rearranged to need no branch. */
static inline int paeth(int left, int above, int corner)
{
    int threshold = 3 * corner - left - above, low = min_int(left, above), high = max_int(left, above);
    int nearer = high <= threshold ? low : corner;
    return threshold <= low ? high : nearer;
}

/* `row` follows its filter byte. `step` is a constant at each call, so `left` and `corner` stay in registers. */
__attribute__((always_inline)) static inline bool
unfilter(uint8_t *restrict row, const uint8_t *restrict above, int size, int step)
{
    uint8_t left[4] = {0}, corner[4] = {0};
    switch (row[-1]) {
    case 0:
        return true;
    case 1:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++)
                left[i] = row[x + i] += left[i];
        return true;
    case 2:
        for (int x = 0; x < size; x++)
            row[x] += above[x];
        return true;
    case 3:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++)
                left[i] = row[x + i] += (uint8_t)((left[i] + above[x + i]) >> 1);
        return true;
    case 4:
        for (int x = 0; x < size; x += step)
            for (int i = 0; i < step; i++) {
                left[i] = row[x + i] += (uint8_t)paeth(left[i], above[x + i], corner[i]);
                corner[i] = above[x + i];
            }
        return true;
    default:
        return false;
    }
}

/* `rows` begins with a row of zeros, which stands above the first. */
static bool unfilter_all(uint8_t *rows, const Header *header)
{
    int step = header->channels, size = header->width * step;
    bool valid = true;
    for (int y = 0; valid && y < header->height; y++, rows += size + 1) {
        uint8_t *above = rows + 1, *row = above + size + 1;
        valid = step == 1   ? unfilter(row, above, size, 1)
                : step == 2 ? unfilter(row, above, size, 2)
                : step == 3 ? unfilter(row, above, size, 3)
                            : unfilter(row, above, size, 4);
    }
    return valid;
}

static Status resample(const Png *png, const uint8_t *pixels, size_t row_step, Passes passes)
{
    bool has_palette = png->colour == COLOUR_PALETTE && !passes.items->indexed;
    uint8_t palette[256][3] = {{0}}; /* an index past its end is black, as in Pillow */
    if (has_palette)
        memcpy(palette, png->palette.data, png->palette.size);

    Resamplers resamplers;
    bool ready = resamplers_init(&resamplers, passes, has_palette ? RGB : (Layout)(png->header.channels - 1), 1);
    const Region region = resamplers.region;
    size_t count = (size_t)(region.right - region.left);
    uint8_t *colours = ready && has_palette ? calloc(3 * count + ROW_SLACK, 1) : NULL;
    ready = ready && (colours || !has_palette);
    for (int y = region.top; ready && y < region.bottom; y++) {
        const uint8_t *row = pixels + (size_t)y * row_step + region.left * png->header.channels;
        for (size_t x = 0; has_palette && x < count; x++)
            memcpy(colours + 3 * x, palette[row[x]], 3);
        resamplers_push(&resamplers, y, has_palette ? colours : row);
    }
    free(colours);
    resamplers_free(&resamplers);
    return ready ? DONE : NO_MEMORY;
}

Status png_render(Bytes file, Passes passes)
{
    Png png;
    if (!read_chunks(file, true, &png))
        return DECLINED;
    if (!passes_fit(passes, png.header.width, png.header.height))
        return OUTSIDE;
    size_t row_step = 1 + (size_t)(png.header.width * png.header.channels);
    uint64_t size = (uint64_t)row_step * (uint64_t)png.header.height;
    if (size / MAX_DEFLATE_RATIO >= png.data_size || size > SIZE_MAX / 4)
        return DECLINED;

    uint8_t *rows = malloc(row_step + size + ROW_SLACK);
    if (!rows)
        return NO_MEMORY;
    memset(rows, 0, row_step);
    memset(rows + row_step + size, 0, ROW_SLACK);
    Status status = inflate_data(&png, rows + row_step, size);
    if (status == DONE && !unfilter_all(rows, &png.header))
        status = DECLINED;
    if (status == DONE && passes.count)
        status = resample(&png, rows + row_step + 1, row_step, passes);
    free(rows);
    return status;
}

#endif
