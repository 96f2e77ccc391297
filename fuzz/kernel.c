/* A libFuzzer target for the C kernel; kernel.sh builds and runs it.
 *
 * An input's last bytes choose views and their ops. The rest is a file, or the rows of a PNG that is put together here
 * with right checksums, or a zlib stream, or raw pixels. Besides what the sanitizers see, the fast and the portable way
 * must agree, libjpeg must take no more than they do, a stream must inflate as in zlib, and a file's own seek entry must
 * change nothing, nor must inflating a small PNG beside another. Wrong entries and damaged seek files need only do no harm. */
#define _GNU_SOURCE /* memfd_create */
#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "checksums.h"
#include "choices.h"
#include "huffman.h"
#include "inflate.h"
#include "png_small.h"
#include "seek_file.h"

#define CHOICES 128
#define FIXED_CHOICES 16 /* which say what kind of input it is; the others are for the views */
#define MAX_PIXELS (1 << 20)

typedef struct {
    bool done;
    int count;
    char *data[MAX_VIEWS];
    size_t sizes[MAX_VIEWS];
} Result;

static Bytes partner; /* a small and sound PNG */

static Result render(Source source, const uint8_t *choice)
{
    static Room rooms[MAX_VIEWS];
    static uint8_t background; /* differs between calls, so that a gap in an output shows */
    Bytes choices = {choice + FIXED_CHOICES, CHOICES - FIXED_CHOICES};
    Result result = {.count = 1 + choice[13] % MAX_VIEWS};
    View views[MAX_VIEWS];
    background++;
    for (int i = 0; i < result.count; i++) {
        views[i] = take_view(&choices, &source, source.pixels.width, source.pixels.height, &rooms[i], &result.sizes[i]);
        views[i].out.data = result.data[i] = memset(malloc(result.sizes[i]), background, result.sizes[i]);
    }
    char message[MESSAGE_SIZE];
    Status status = render_views(&source, views, result.count, message);
    assert(status != OUTSIDE);
    result.done = status == DONE;
    return result;
}

static void free_result(Result result)
{
    for (int i = 0; i < result.count; i++)
        free(result.data[i]);
}

static void assert_same(Result a, Result b)
{
    for (int i = 0; i < a.count; i++)
        assert(a.done && b.done && memcmp(a.data[i], b.data[i], a.sizes[i]) == 0);
}

static void damage(uint8_t *data, size_t size, const uint8_t *choice)
{
    for (int i = 0; i < 9 && size; i += 3)
        data[(size_t)(choice[i] << 8 | choice[i + 1]) % size] ^= choice[i + 2];
}

static void try_seek_file(Bytes points, const uint8_t *choice)
{
    const int file = memfd_create("seek", 0);
    uint64_t end = 0;
    for (uint64_t key = 0; key < 3; key++)
        end = seek_file_add(file, end, key << 8, points);
    uint8_t *content = mmap(NULL, end, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    damage(content, end, choice);
    munmap(content, end);
    seek_file_add(file, end, 3 << 8, points);
    for (uint64_t key = 0; key < 4; key++) {
        const Bytes found = seek_file_find(file, key << 8, MAX_PIXELS);
        assert(!found.data || (found.size == points.size && memcmp(found.data, points.data, points.size) == 0));
        free((void *)found.data);
    }
    close(file);
}

static void try_entries(Source source, const Seeking *first, Result expected, const uint8_t *choice)
{
    for (int wrong = 0; wrong < 2; wrong++) {
        const size_t size = first->made_size - (wrong ? choice[9] % first->made_size : 0);
        uint8_t *points = memcpy(malloc(size), first->made, size);
        if (wrong && choice[10] & 1) /* any bytes at all */
            memcpy(points, source.file.data + source.file.size / 2, size < source.file.size / 2 ? size : source.file.size / 2);
        if (wrong)
            damage(points, size, choice);
        Seeking seeking = {.stored = {points, size}};
        source.seeking = &seeking;
        const Result result = render(source, choice);
        if (!wrong)
            assert_same(result, expected);
        free_result(result);
        seeking_free(&seeking);
        free(points);
    }
    try_seek_file((Bytes){first->made, first->made_size}, choice);
}

/* Its partner is itself, and then a fixed file. A sound one gives the same rows beside both. */
static void try_pairs(Source source, Result expected, const uint8_t *choice)
{
    static Inflating room[2];
    uint8_t *rows[2];
    for (int place = 0; place < 2; place++) {
        const Bytes files[] = {place ? partner : source.file, source.file};
        png_inflate_small(files, room, rows);
        assert(place ? !!rows[0] : !rows[0] == !rows[1]);
        if ((source.png_rows = rows[place])) {
            const Result result = render(source, choice);
            if (result.done || expected.done)
                assert_same(result, expected);
            free_result(result);
        }
        free(rows[0]), free(rows[1]);
    }
}

static void compare(Bytes file, Pixels pixels, const uint8_t *choice)
{
    Seeking seeking = {0};
    Source source = {file, pixels, &seeking, choice[12] & 4 ? 1 : 3, choice[12] & 8, choice[12] & 2, choice[12] & 1,
                     choice[12] & 32 ? NO_AVX512 : FASTEST};
    const Result fast = render(source, choice);
    if (fast.done && seeking.made)
        try_entries(source, &seeking, fast, choice);
    if (!pixels.data)
        try_pairs(source, fast, choice);
    source.instructions = PORTABLE, source.seeking = NULL;
    const Result portable = render(source, choice);
    if (fast.done || portable.done)
        assert_same(fast, portable);
    /* Its pixels may differ, since it overflows in other ways where the coefficients are beyond any picture's. */
    source.instructions = ONLY_LIBJPEG;
    const Result by_libjpeg = render(source, choice);
    assert(fast.done || !by_libjpeg.done);
    free_result(by_libjpeg);
    free_result(fast);
    free_result(portable);
    seeking_free(&seeking);
}

static void try_file(Bytes file, const uint8_t *choice)
{
    Header header;
    char message[MESSAGE_SIZE];
    if (!file_probe(file, &header) || (int64_t)header.width * header.height > MAX_PIXELS)
        return;
    const Bytes exif = header.exif;
    assert(!exif.size || (exif.data >= file.data && exif.data + exif.size <= file.data + file.size));
    assert((unsigned)exif_orientation(exif) - 1 < 8);
    if (choice[12] & 16)
        file_render(file, (Passes){NULL, 0}, NULL, message);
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
    return put_number(at + 4 + size, (uint32_t)crc32(0, at, (uInt)size + 4));
}

/* The caller frees it. */
static Bytes make_png(Bytes data, const uint8_t *choice)
{
    static const uint8_t colours[] = {0, 4, 2, 6, 3}, channels[] = {1, 2, 3, 4, 1};
    size_t kind = choice[5] / 2 % 5, width = 1u + choice[14], row = 1 + width * channels[kind];
    size_t height = data.size / row, room = 2 * data.size + 2048;
    uint8_t *rows = memcpy(malloc(data.size + 1), data.data, data.size), *packed = malloc(room), *file = malloc(room);
    for (size_t y = 0; y < height; y++)
        rows[y * row] = rows[y * row] == 255 ? 5 : rows[y * row] % 5; /* a filter that exists, nearly always */
    uLongf size = room;
    compress2(packed, &size, rows, height * row, choice[10] % 3);
    const size_t cut = size * choice[11] / 256;

    uint8_t header[13] = {[8] = 8, colours[kind]};
    put_number(put_number(header, (uint32_t)width), (uint32_t)height);
    uint8_t *at = put_chunk((uint8_t *)memcpy(file, "\x89PNG\r\n\x1a\n", 8) + 8, "IHDR", header, sizeof header);
    at = put_chunk(at, "PLTE", data.data, (data.size < 768 ? data.size : 768) / 3 * 3);
    at = put_chunk(put_chunk(at, "IDAT", packed, cut), "IDAT", packed + cut, size - cut);
    size = (size_t)(put_chunk(at, "IEND", packed, 0) - file);
    file = realloc(file, size);
    free(rows);
    free(packed);
    return (Bytes){file, size};
}

static void try_png(Bytes data, const uint8_t *choice)
{
    const Bytes file = make_png(data, choice);
    try_file(file, choice);
    free((void *)file.data);
}

static size_t read_bytes(void *stream, uint64_t offset, uint8_t *to, size_t size)
{
    const Bytes *bytes = stream;
    size = offset >= bytes->size ? 0 : size < bytes->size - offset ? size : (size_t)(bytes->size - offset);
    return size ? memcpy(to, bytes->data + offset, size), size : 0;
}

/* In pieces, and each from a new start at the place that the one before has reached. */
static void try_stream(Bytes data, const uint8_t *choice)
{
    static uint8_t ours[MAX_PIXELS + INFLATE_SLACK], theirs[MAX_PIXELS];
    Inflater inflater;
    uint8_t *end = ours, *goal = ours;
    bool valid = inflater_start(&inflater, read_bytes, &data, choice[0] * 64u, NULL);
    for (size_t piece = 1 + choice[1]; valid && end >= goal && end + piece < ours + MAX_PIXELS; piece *= 2) {
        const InflatePlace place = inflater_place(&inflater);
        if (inflater.state != BETWEEN_BLOCKS)
            assert(inflater_start(&inflater, read_bytes, &data, choice[2] * 64u, &place));
        valid = inflate_until(&inflater, ours, &end, goal = end + piece);
    }
    if (valid && end >= goal) /* it is too large */
        return;
    const size_t size = (size_t)(end - ours);
    valid = valid && inflater_ends_with(&inflater, add_to_adler32(1, (Bytes){ours, size}));
    uLongf their_size = MAX_PIXELS;
    assert(valid == (uncompress(theirs, &their_size, data.data, data.size) == Z_OK));
    assert(!valid || (size == their_size && memcmp(ours, theirs, size) == 0));
    assert(crc32_of(data) == crc32(0, data.data, (uInt)data.size));
}

static void try_pixels(Bytes data, const uint8_t *choice)
{
    int width = 1 + choice[14], channels = 1 + choice[5] / 2 % 4, height = (int)data.size / (width * channels);
    Pixels interleaved = {data.data, width, height, channels, width * channels, channels, 1};
    Pixels planar = {data.data, width, height, channels, width, 1, width * height};
    if (height)
        compare(data, choice[11] & 2 ? planar : interleaved, choice);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    checksums_init();
    erase_init();
    huffman_init();
    uint8_t values[3000];
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = (uint8_t)(rand() % 16);
    partner = make_png((Bytes){values, sizeof values}, (uint8_t[FIXED_CHOICES]){[10] = 2, [14] = 40});
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    if (size <= CHOICES)
        return 0;
    size -= CHOICES;
    const uint8_t *choice = input + size;
    uint8_t *data = memcpy(malloc(size), input, size); /* so that reading past its end is seen */
    const int kind = choice[15] % 8;
    (kind == 1 ? try_png : kind == 2 ? try_pixels : kind == 3 ? try_stream : try_file)((Bytes){data, size}, choice);
    free(data);
    return 0;
}
