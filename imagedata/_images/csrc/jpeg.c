/* JPEGs: only the rows and columns that the passes need, at the scale that they need. baseline.c decodes most of them,
 * and libjpeg-turbo the others and all that have a flaw. */
#define _GNU_SOURCE /* memmem */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "baseline.h"
#include "shrink.h"
#include "sources.h"
#include "unstuff.h"

#include <jerror.h> /* after jpeglib.h, whose configuration it needs */

/* Encoders write about ten scans. Each takes a walk over the whole image, for as little as a dozen bytes. */
#define MAX_SCANS 200
enum { HUFFMAN_TABLES = 0xC4, ARITHMETIC_TABLES = 0xCC, START_OF_IMAGE = 0xD8, START_OF_SCAN = 0xDA };
/* With less coded data than this, building huffman.c's tables takes longer than they save. */
#define LEAST_OWN_HUFFMAN_BYTES 3000

/* From the fastest to the most general. Where one does not apply or fails, the next is tried. */
typedef enum {
    SHRUNK,    /* by baseline.c, and scaled down: see shrink.h */
    HALVED,    /* as SHRUNK, by no more than two, which loses the least detail */
    FULL_SIZE, /* by baseline.c */
    LIBJPEG,
} Method;

typedef struct {
    struct jpeg_decompress_struct info; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Bytes file;
    Status failure;
    char *message;
    bool may_run_out, ran_out; /* of bytes, in a file without an end marker */
    bool left_over;            /* libjpeg has skipped data after a stretch of coded blocks */
    Method method;
    Seeking *seeking;
    Resamplers resamplers;
    uint8_t *row_memory, *row;
} Jpeg;

_Static_assert(MESSAGE_SIZE >= JMSG_LENGTH_MAX, "libjpeg's messages must fit");

static _Noreturn void fail(Jpeg *jpeg, Status status)
{
    jpeg->failure = status;
    longjmp(jpeg->escape, 1);
}

static void on_error(j_common_ptr info)
{
    Jpeg *jpeg = (Jpeg *)info;
    info->err->format_message(info, jpeg->message);
    switch (info->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
        fail(jpeg, NO_MEMORY);
    case JERR_BAD_PRECISION:
    case JERR_CCIR601_NOTIMPL:
    case JERR_CONVERSION_NOTIMPL:
    case JERR_FRACT_SAMPLE_NOTIMPL:
    case JERR_NOTIMPL:
    case JERR_NOT_COMPILED:
        fail(jpeg, DECLINED); /* the file may be sound, and Pillow's libjpeg may read it */
    default:
        fail(jpeg, DAMAGED);
    }
}

/* libjpeg has just skipped `count` bytes to reach a marker. Zeros are padding, and junk among the headers is harmless. */
static bool skipped_coded_data(const Jpeg *jpeg, int count)
{
    const uint8_t *marker = jpeg->info.src->next_input_byte;
    int nonzero = 0;
    for (int i = 1; jpeg->info.input_scan_number && i <= count && marker - i >= jpeg->file.data; i++)
        nonzero += marker[-i] != 0;
    return nonzero > HARMLESS_LEFTOVERS;
}

/* libjpeg only warns of damaged data, and goes on with made-up pixels. */
static void on_message(j_common_ptr info, int level)
{
    Jpeg *jpeg = (Jpeg *)info;
    if (level >= 0)
        return;
    switch (info->err->msg_code) {
    case JWRN_EXTRANEOUS_DATA:
        jpeg->left_over |= !jpeg->ran_out && skipped_coded_data(jpeg, info->err->msg_parm.i[0]);
        return;
    case JWRN_ADOBE_XFORM:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
        return; /* quirks of real cameras and programs, which leave the pixels right */
    case JWRN_JPEG_EOF:
        jpeg->ran_out = true;
        if (jpeg->may_run_out)
            return;
        fail(jpeg, TRUNCATED);
    default:
        if (jpeg->ran_out || jpeg->info.unread_marker == JPEG_EOI)
            fail(jpeg, TRUNCATED);
        on_error(info);
    }
}

static void on_progress(j_common_ptr info)
{
    Jpeg *jpeg = (Jpeg *)info;
    if (jpeg->info.input_scan_number > MAX_SCANS) {
        snprintf(jpeg->message, MESSAGE_SIZE, "it has more than %d scans", MAX_SCANS);
        fail(jpeg, DAMAGED);
    }
}

static void read_header(Jpeg *jpeg, Bytes file)
{
    jpeg->info.err = jpeg_std_error(&jpeg->errors);
    jpeg->errors.error_exit = on_error;
    jpeg->errors.emit_message = on_message;
    jpeg->file = file;
    jpeg_create_decompress(&jpeg->info);
    jpeg_mem_src(&jpeg->info, file.data, file.size);
    jpeg_read_header(&jpeg->info, TRUE);
}

/* Walks the segments by hand, since setting libjpeg up would take longer than planning the image does. Whatever else
 * is wrong with the headers shows when the file is decoded. */
bool jpeg_probe(Bytes file, Header *header)
{
    if (file.size < 3 || memcmp(file.data, "\xFF\xD8\xFF", 3) != 0)
        return false;
    *header = (Header){0};
    for (size_t at = 2; at + 4 <= file.size;) {
        const uint8_t *segment = file.data + at, marker = segment[1];
        if (segment[0] != 0xFF || marker < 0xC0 || marker == 0xFF || (marker & 0xF8) == JPEG_RST0) {
            at++; /* fill, junk, or a marker without a body */
            continue;
        }
        const size_t length = (size_t)segment[2] << 8 | segment[3];
        if (marker == START_OF_IMAGE || marker == JPEG_EOI || length > file.size - at - 2)
            return false;
        if (marker == START_OF_SCAN)
            return header->width && header->height;
        if (marker == JPEG_APP0 + 1 && !header->exif.size && length >= 8 && memcmp(segment + 4, "Exif\0\0", 6) == 0)
            header->exif = (Bytes){segment + 4, length - 2};
        if (marker < 0xD0 && marker != HUFFMAN_TABLES && marker != ARITHMETIC_TABLES) {
            /* Sequential or progressive frames, in Huffman or arithmetic code. Lossless ones cannot be cropped. */
            const bool is_known = marker <= 0xC2 || marker == 0xC9 || marker == 0xCA;
            const int channels = length >= 8 ? segment[9] : 0;
            if (!is_known || header->channels || (channels != 1 && channels != 3 && channels != 4) || segment[4] != 8)
                return false;
            header->kind = channels == 1 ? JPEG_L : channels == 3 ? JPEG_RGB : JPEG_CMYK;
            header->channels = channels;
            header->height = segment[5] << 8 | segment[6], header->width = segment[7] << 8 | segment[8];
        }
        at += 2 + length;
    }
    return false;
}

/* Looks only behind the scan's header, because thumbnails have end markers of their own. */
static bool has_end_marker(const struct jpeg_source_mgr *source)
{
    const uint8_t *scan = source->next_input_byte;
    size_t size = source->bytes_in_buffer;
    return size >= 2 && (memcmp(scan + size - 2, "\xFF\xD9", 2) == 0 || memmem(scan, size, "\xFF\xD9", 2));
}

/* In place. Like Pillow, this takes the inks to be stored inverted, as Adobe's programs do. */
static void cmyk_to_rgb(uint8_t *pixel, int count)
{
    for (; count > 0; count--, pixel += 4)
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)((pixel[i] * pixel[3] + 127) / 255);
}

/* The row is misaligned on purpose. libjpeg-turbo writes an aligned one past the caches, and it is read at once. */
static void allocate_row(Jpeg *jpeg)
{
    enum { MISALIGNMENT = 8 };
    size_t size = (size_t)jpeg->info.output_width * (size_t)jpeg->info.output_components;
    if (!(jpeg->row_memory = calloc(MISALIGNMENT + size + ROW_SLACK, 1)))
        fail(jpeg, NO_MEMORY);
    jpeg->row = jpeg->row_memory + MISALIGNMENT;
}

static void start_resamplers(Jpeg *jpeg, Passes passes, int shrink)
{
    if (!resamplers_init(&jpeg->resamplers, passes, jpeg->info.num_components == 1 ? GREY : RGB_PADDED, shrink))
        fail(jpeg, NO_MEMORY);
}

/* A truncated or corrupt scan is only detectable at its end, so both ways of decoding go on to there. Repeated bytes
 * in the coded data garble the picture, and show only in that the blocks end before the data does. */
static void decode_baseline(Jpeg *jpeg, Passes passes, int shrink)
{
    Scan *scan = baseline_start(&jpeg->info, jpeg->seeking);
    if (passes.count)
        start_resamplers(jpeg, passes, shrink);
    if ((passes.count && !baseline_decode(&jpeg->info, scan, shrink, &jpeg->resamplers)) || !scan_finish(scan))
        fail(jpeg, DAMAGED);
    if (!passes.count && scan_has_leftovers(scan))
        fail(jpeg, LEFT_OVER);
}

static void read_region(Jpeg *jpeg)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    const Region wanted = jpeg->resamplers.region;
    /* Chroma is interpolated from its neighbours, which the outermost pixels would otherwise lack. */
    const int margin = info->max_h_samp_factor > 1 ? 2 * info->max_h_samp_factor : 0;
    JDIMENSION left = (JDIMENSION)max_int(wanted.left - margin, 0);
    JDIMENSION width = (JDIMENSION)min_int(wanted.right + margin, (int)info->image_width) - left;
    jpeg_crop_scanline(info, &left, &width);
    if (wanted.top)
        jpeg_skip_scanlines(info, (JDIMENSION)wanted.top);
    uint8_t *pixels = jpeg->row + (wanted.left - (int)left) * info->output_components;
    for (int y = wanted.top; y < wanted.bottom; y++) {
        if (jpeg_read_scanlines(info, &jpeg->row, 1) != 1)
            fail(jpeg, TRUNCATED);
        if (info->out_color_space == JCS_CMYK)
            cmyk_to_rgb(pixels, wanted.right - wanted.left);
        resamplers_push(&jpeg->resamplers, y, pixels);
    }
}

static bool has_leftovers(Jpeg *jpeg)
{
    if (jpeg->left_over || jpeg->may_run_out || jpeg->info.unread_marker || jpeg_input_complete(&jpeg->info))
        return jpeg->left_over;
    const Bytes rest = {jpeg->info.src->next_input_byte, jpeg->info.src->bytes_in_buffer};
    Unstuffer data = {.stop = rest.data + rest.size};
    unstuffer_start(&data, rest);
    return unstuffer_has_leftovers(&data);
}

static void decode_in_libjpeg(Jpeg *jpeg, Passes passes)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    info->scale_denom = passes.count ? 1 : 8; /* a check makes as few pixels as possible */
    if (info->out_color_space == JCS_RGB)
        info->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(info);
    allocate_row(jpeg);
    if (passes.count) {
        start_resamplers(jpeg, passes, 1);
        read_region(jpeg);
    }
    while (!jpeg_input_complete(info) && info->output_scanline < info->output_height)
        jpeg_read_scanlines(info, &jpeg->row, 1);
    if (jpeg->may_run_out && !jpeg->ran_out && info->src->bytes_in_buffer > 1)
        fail(jpeg, TRUNCATED);
    if (!passes.count && has_leftovers(jpeg))
        fail(jpeg, LEFT_OVER);
}

static void render(Jpeg *jpeg, Bytes file, Passes passes)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    read_header(jpeg, file);
    if (!passes_fit(passes, (int)info->image_width, (int)info->image_height))
        fail(jpeg, OUTSIDE);
    if (info->out_color_space == JCS_UNKNOWN || info->data_precision != 8)
        fail(jpeg, DECLINED);
    jpeg->progress.progress_monitor = on_progress;
    info->progress = &jpeg->progress;

    /* Without an end marker, only a single Huffman scan can prove that it is whole: by giving every row, with
     * no byte left over. */
    jpeg->may_run_out = !has_end_marker(info->src);
    if (jpeg->may_run_out && (jpeg_has_multiple_scans(info) || info->arith_code))
        fail(jpeg, TRUNCATED);

    const int shrink = choose_shrink(passes, info);
    if (jpeg->may_run_out || info->src->bytes_in_buffer < LEAST_OWN_HUFFMAN_BYTES || !baseline_supported(info))
        jpeg->method = LIBJPEG;
    else if (jpeg->method < FULL_SIZE && shrink <= 2)
        jpeg->method = shrink == 2 ? HALVED : FULL_SIZE;
    if (jpeg->method == LIBJPEG)
        decode_in_libjpeg(jpeg, passes);
    else
        decode_baseline(jpeg, passes, jpeg->method == SHRUNK ? shrink : jpeg->method == HALVED ? 2 : 1);
}

/* One try, which may leave through fail(). Where the method does not apply, it is changed to the one that is used. */
static Status try_to_render(Jpeg *jpeg, Bytes file, Passes passes)
{
    if (!setjmp(jpeg->escape))
        render(jpeg, file, passes);
    jpeg_destroy_decompress(&jpeg->info);
    resamplers_free(&jpeg->resamplers);
    free(jpeg->row_memory);
    return jpeg->failure;
}

static Status render_by_any(Bytes file, Passes passes, Seeking *seeking, char message[MESSAGE_SIZE])
{
    for (Method method = passes.count && passes.items->instructions == ONLY_LIBJPEG ? LIBJPEG : SHRUNK;; method++) {
        Jpeg jpeg = {.message = message, .method = method, .seeking = seeking};
        const Status status = try_to_render(&jpeg, file, passes);
        method = jpeg.method;
        if (status == DONE || status == LEFT_OVER || status == OUTSIDE || method == LIBJPEG)
            return status;
    }
}

/* Zeros after a whole scan are padding, and zeros after a cut one decode to garbage. Without them, only the whole one
 * gives every row. One zero stays, since it may belong to a last byte of 0xFF. */
Status jpeg_render(Bytes file, Passes passes, Seeking *seeking, char message[MESSAGE_SIZE])
{
    const Status status = render_by_any(file, passes, seeking, message);
    Bytes unpadded = file;
    while (status == TRUNCATED && unpadded.size > 2 && !file.data[unpadded.size - 1] && !file.data[unpadded.size - 2])
        unpadded.size--;
    return unpadded.size < file.size ? render_by_any(unpadded, passes, NULL, message) : status;
}
