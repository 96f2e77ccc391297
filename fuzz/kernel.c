/* A libFuzzer target for the C kernel; kernel.sh builds and runs it.
 *
 * An input's last bytes choose a pass. The rest is a file, or the rows of a PNG that is put together here with
 * right checksums, or raw pixels. Besides what the sanitizers see, the fast and the portable way must agree. */
#include <assert.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#include "shrink.h"
#include "sources.h"

#define CHOICES 16
#define MAX_PIXELS (1 << 20)

static Axis choose_axis(const uint8_t *choice, int extent)
{
    Axis axis = {.start = extent * choice[0] / 256, .flipped = choice[5] & 1};
    axis.length = extent - axis.start - (extent - axis.start) * choice[1] / 256;
    axis.size = choice[2] ? choice[2] : axis.length;
    axis.offset = axis.size * choice[3] / 256;
    axis.count = axis.size - axis.offset - (axis.size - axis.offset) * choice[4] / 256;
    return axis;
}

static void compare(Bytes file, Pixels pixels, const uint8_t *choice)
{
    Pass pass = {
        .x = choose_axis(choice, pixels.width),
        .y = choose_axis(choice + 6, pixels.height),
        .filter = choice[12] & 1 ? BICUBIC : BILINEAR,
        .drop_alpha = choice[12] & 2,
        .out = {.number = choice[13] % 3, .channels = choice[12] & 4 ? 1 : 3, .scale = {1, 1e-6f, 300}, .bias = {-3}},
    };
    ptrdiff_t number = pass.out.number == FLOAT32 ? 4 : pass.out.number == FLOAT16 ? 2 : 1;
    bool transposed = choice[12] & 8;
    pass.out.pixel_step = transposed ? number * pass.y.count : number;
    pass.out.row_step = transposed ? number : number * pass.x.count;
    pass.out.channel_step = number * pass.x.count * pass.y.count;
    size_t size = (size_t)(pass.out.channel_step * pass.out.channels);

    char message[MESSAGE_SIZE], *results[2];
    bool done[2];
    for (int portable = 0; portable < 2; portable++) {
        pass.portable = portable;
        pass.out.data = results[portable] = memset(malloc(size), portable, size); /* so that a gap differs */
        done[portable] = (pixels.data ? pixels_render(pixels, &pass) : file_render(file, &pass, message)) == DONE;
    }
    assert(done[0] || !done[1]);
    assert(!done[1] || choose_shrink(&pass, 1, 1) > 1 || memcmp(results[0], results[1], size) == 0);
    free(results[0]);
    free(results[1]);
}

static void try_file(Bytes file, const uint8_t *choice)
{
    Header header;
    char message[MESSAGE_SIZE];
    if (!file_probe(file, &header) || (int64_t)header.width * header.height > MAX_PIXELS)
        return;
    const Bytes exif = header.exif;
    assert(!exif.size || (exif.data >= file.data && exif.data + exif.size <= file.data + file.size));
    if (choice[12] & 16)
        file_render(file, NULL, message);
    else
        compare(file, (Pixels){.width = header.width, .height = header.height}, choice);
}

static uint8_t *put_number(uint8_t *at, uint32_t number)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        *at++ = (uint8_t)(number >> shift);
    return at;
}

static uint8_t *put_chunk(uint8_t *at, const char *type, const uint8_t *body, size_t size)
{
    at = put_number(at, (uint32_t)size);
    memcpy(at, type, 4);
    memcpy(at + 4, body, size);
    return put_number(at + 4 + size, libdeflate_crc32(0, at, size + 4));
}

static void try_png(Bytes data, const uint8_t *choice)
{
    static const uint8_t colours[] = {0, 4, 2, 6, 3}, channels[] = {1, 2, 3, 4, 1};
    size_t kind = choice[5] / 2 % 5, width = 1u + choice[14], row = 1 + width * channels[kind];
    size_t height = data.size / row, room = 2 * data.size + 2048;
    uint8_t *rows = memcpy(malloc(data.size + 1), data.data, data.size), *packed = malloc(room), *file = malloc(room);
    for (size_t y = 0; y < height; y++)
        rows[y * row] = rows[y * row] == 255 ? 5 : rows[y * row] % 5; /* a filter that exists, nearly always */
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    size_t size = libdeflate_zlib_compress(compressor, rows, height * row, packed, room), cut = size * choice[11] / 256;

    uint8_t header[13] = {[8] = 8, colours[kind]};
    put_number(put_number(header, (uint32_t)width), (uint32_t)height);
    uint8_t *at = put_chunk((uint8_t *)memcpy(file, "\x89PNG\r\n\x1a\n", 8) + 8, "IHDR", header, sizeof header);
    at = put_chunk(at, "PLTE", data.data, (data.size < 768 ? data.size : 768) / 3 * 3);
    at = put_chunk(put_chunk(at, "IDAT", packed, cut), "IDAT", packed + cut, size - cut);
    size = (size_t)(put_chunk(at, "IEND", packed, 0) - file);
    file = realloc(file, size);
    try_file((Bytes){file, size}, choice);
    libdeflate_free_compressor(compressor);
    free(rows);
    free(packed);
    free(file);
}

static void try_pixels(Bytes data, const uint8_t *choice)
{
    int width = 1 + choice[14], channels = 1 + choice[5] / 2 % 4, height = (int)data.size / (width * channels);
    Pixels interleaved = {data.data, width, height, channels, width * channels, channels, 1};
    Pixels planar = {data.data, width, height, channels, width, 1, width * height};
    if (height)
        compare(data, choice[11] & 2 ? planar : interleaved, choice);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    if (size <= CHOICES)
        return 0;
    size -= CHOICES;
    const uint8_t *choice = input + size;
    uint8_t *data = memcpy(malloc(size), input, size); /* so that reading past its end is seen */
    (choice[15] % 8 == 1 ? try_png : choice[15] % 8 == 2 ? try_pixels : try_file)((Bytes){data, size}, choice);
    free(data);
    return 0;
}
