/* coefficients.c relies on how libjpeg uses its memory manager, which no manual promises. So before the first image,
 * a small JPEG is decoded both ways with the library that is really loaded. */
#include "self_test.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "sources.h"

/* Several MCUs each way, and a crop that skips some on every side. */
#define SIDE 96
#define START 37
#define LENGTH 35

typedef struct {
    struct jpeg_compress_struct info; /* first, so that on_error can find the rest */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    unsigned char *data;
    unsigned long size;
} Encoder;

static void on_error(j_common_ptr info) { longjmp(((Encoder *)info)->escape, 1); }

static bool encode_noise(Encoder *encoder)
{
    struct jpeg_compress_struct *info = &encoder->info;
    info->err = jpeg_std_error(&encoder->errors);
    encoder->errors.error_exit = on_error;
    if (setjmp(encoder->escape))
        return false;
    jpeg_create_compress(info);
    jpeg_mem_dest(info, &encoder->data, &encoder->size);
    info->image_width = info->image_height = SIDE;
    info->input_components = 3;
    info->in_color_space = JCS_RGB;
    jpeg_set_defaults(info);
    jpeg_set_quality(info, 90, TRUE);
    jpeg_start_compress(info, TRUE);
    for (uint32_t state = 1; info->next_scanline < SIDE;) {
        JSAMPLE row[3 * SIDE];
        for (size_t i = 0; i < sizeof row; i++)
            row[i] = (JSAMPLE)((state = state * 1664525 + 1013904223) >> 24);
        jpeg_write_scanlines(info, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(info);
    return true;
}

static bool decodes_by(Method method, Bytes file, char *pixels)
{
    const Axis axis = {.start = START, .length = LENGTH, .size = LENGTH, .count = LENGTH};
    const Pass pass = {.x = axis, .y = axis, .out = {pixels, BYTES, 3, LENGTH * LENGTH, LENGTH, 1, {0}, {0}, false, false}};
    char message[MESSAGE_SIZE];
    Method used = method;
    return jpeg_render_by(&used, file, (Passes){&pass, 1}, NULL, message) == DONE && used == method;
}

bool own_huffman_works(void)
{
    unsigned char room[3 * SIDE * SIDE];
    char own[3 * LENGTH * LENGTH], plain[sizeof own];
    Encoder encoder = {.data = room, .size = sizeof room};
    bool encoded = encode_noise(&encoder);
    jpeg_destroy_compress(&encoder.info);
    Bytes file = {encoder.data, encoder.size};
    return encoded && decodes_by(OWN_HUFFMAN, file, own) && decodes_by(LIBJPEG, file, plain) &&
           memcmp(own, plain, sizeof own) == 0;
}
