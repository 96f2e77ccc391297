#include "png_chunks.h"

#include <string.h>

#include "checksums.h"

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define CHUNK_OVERHEAD 12 /* length and type before the body, CRC after it */

enum { COLOUR_GREY = 0, COLOUR_RGB = 2, COLOUR_PALETTE = 3, COLOUR_GREY_ALPHA = 4, COLOUR_RGBA = 6 };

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
    const int colour = body.data[9];
    if (colour > COLOUR_RGBA || !colours[colour].channels || !width || width > MAX_SIDE || !height || height > MAX_SIDE)
        return false;
    png->header = (Header){colours[colour].kind, colours[colour].channels, (int)width, (int)height, {NULL, 0}};
    return true;
}

bool png_read_chunks(Bytes file, bool check_crc, Png *png)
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
            return png->first_data && (png->header.kind != PNG_P || png->palette.size);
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
        if (check_crc && crc32_of((Bytes){body.data - 4, body.size + 4}) != big_endian(body.data + body.size))
            return false;
    }
    return false;
}

size_t png_read_data(void *stream, uint64_t offset, uint8_t *to, size_t size)
{
    Png *png = stream;
    if (offset >= png->data_size)
        return 0;
    if (!png->latest || offset < png->latest_offset)
        png->latest = png->first_data, png->latest_offset = 0;
    for (size_t length; offset - png->latest_offset >= (length = big_endian(png->latest - 8));)
        png->latest += length + CHUNK_OVERHEAD, png->latest_offset += length;
    size = size < png->data_size - offset ? size : (size_t)(png->data_size - offset);
    const uint8_t *body = png->latest;
    for (size_t done = 0, skipped = (size_t)(offset - png->latest_offset); done < size; skipped = 0) {
        const size_t length = big_endian(body - 8), piece = length - skipped < size - done ? length - skipped : size - done;
        memcpy(to + done, body + skipped, piece);
        done += piece, body += length + CHUNK_OVERHEAD;
    }
    return size;
}
