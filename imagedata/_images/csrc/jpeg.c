/* JPEGs, through libjpeg-turbo: only the rows and columns that the pass needs, at the scale that it needs. */
#define _GNU_SOURCE /* memmem */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "resampler.h"
#include "sources.h"

/* Encoders write about ten scans. Each takes a walk over the whole image, for as little as a dozen bytes. */
#define MAX_SCANS 200
/* The DCT shrinks only so far that the filter still has this much to reduce, which hides the DCT's own blur. */
#define LEAST_REDUCTION 2.0
#define ROWS_PER_READ 4

typedef struct {
    struct jpeg_decompress_struct info; /* first, so that callbacks can find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    Status failure;
    char *message;
    bool may_run_out, ran_out; /* of bytes, in a file without an end marker */
    Resampler resampler;
    uint8_t *rows;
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
    fail(jpeg, info->err->msg_code == JERR_OUT_OF_MEMORY ? NO_MEMORY : DAMAGED);
}

/* libjpeg only warns of damaged data, and goes on with made-up pixels. */
static void on_message(j_common_ptr info, int level)
{
    Jpeg *jpeg = (Jpeg *)info;
    if (level >= 0)
        return;
    switch (info->err->msg_code) {
    case JWRN_ADOBE_XFORM:
    case JWRN_EXTRANEOUS_DATA:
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
    jpeg_create_decompress(&jpeg->info);
    jpeg_mem_src(&jpeg->info, file.data, file.size);
    jpeg_read_header(&jpeg->info, TRUE);
}

/* Runs `job`, which may leave through fail(), and frees all that it has allocated. */
static Status guarded(Jpeg *jpeg, void (*job)(Jpeg *, Bytes, void *), Bytes file, void *argument)
{
    if (!setjmp(jpeg->escape))
        job(jpeg, file, argument);
    jpeg_destroy_decompress(&jpeg->info);
    resampler_free(&jpeg->resampler);
    free(jpeg->rows);
    return jpeg->failure;
}

/* Found in place, because jpeg_save_markers would copy every APP1 segment with its thumbnail. */
static Bytes find_exif(Bytes headers)
{
    for (size_t at = 2; at + 10 <= headers.size;) {
        const uint8_t *segment = headers.data + at;
        if (segment[0] != 0xFF || segment[1] < 0xC0 || segment[1] == 0xFF || (segment[1] & 0xF8) == JPEG_RST0) {
            at++; /* fill, junk, or a marker without a body */
            continue;
        }
        size_t length = (size_t)segment[2] << 8 | segment[3];
        if (segment[1] == JPEG_APP0 + 1 && length >= 8 && length <= headers.size - at - 2 &&
            memcmp(segment + 4, "Exif\0\0", 6) == 0)
            return (Bytes){segment + 4, length - 2};
        at += 2 + length;
    }
    return (Bytes){NULL, 0};
}

static void probe(Jpeg *jpeg, Bytes file, void *header)
{
    static const char *const modes[] = {[1] = "L", [3] = "RGB", [4] = "CMYK"};
    read_header(jpeg, file);
    struct jpeg_decompress_struct *info = &jpeg->info;
    if (info->num_components > 4 || !modes[info->num_components] || info->data_precision != 8)
        fail(jpeg, DECLINED);
    Bytes exif = find_exif((Bytes){file.data, file.size - info->src->bytes_in_buffer});
    *(Header *)header = (Header){
        "JPEG", modes[info->num_components], info->num_components, (int)info->image_width, (int)info->image_height, exif};
}

bool jpeg_probe(Bytes file, Header *header)
{
    if (file.size < 3 || memcmp(file.data, "\xFF\xD8\xFF", 3) != 0)
        return false;
    char message[MESSAGE_SIZE];
    Jpeg jpeg = {.message = message};
    return guarded(&jpeg, probe, file, header) == DONE;
}

/* Looks only behind the scan's header, because thumbnails have end markers of their own. */
static bool has_end_marker(const struct jpeg_source_mgr *source)
{
    const uint8_t *scan = source->next_input_byte;
    size_t size = source->bytes_in_buffer;
    return size >= 2 && (memcmp(scan + size - 2, "\xFF\xD9", 2) == 0 || memmem(scan, size, "\xFF\xD9", 2));
}

static int choose_shrink(const struct jpeg_decompress_struct *info, const Pass *pass)
{
    /* Before version 3, libjpeg-turbo reads uninitialised memory in scaled crops of rarer samplings. */
    if (info->max_h_samp_factor > 2 || info->max_v_samp_factor > 2)
        return 1;
    int shrink = 8;
    while (shrink > 1 && (pass->x.length < LEAST_REDUCTION * shrink * pass->x.size ||
                          pass->y.length < LEAST_REDUCTION * shrink * pass->y.size))
        shrink /= 2;
    return shrink;
}

/* In place. Like Pillow, this takes the inks to be stored inverted, as Adobe's programs do. */
static void cmyk_to_rgb(uint8_t *pixel, int count)
{
    for (; count > 0; count--, pixel += 4)
        for (int i = 0; i < 3; i++)
            pixel[i] = (uint8_t)((pixel[i] * pixel[3] + 127) / 255);
}

/* Narrows the decoder's rows to the columns from `first` to `end`, or a few more. Returns where they begin. */
static int crop_columns(struct jpeg_decompress_struct *info, int first, int end)
{
    /* Chroma is interpolated from its neighbours, which the crop's outermost pixels would lack. */
    int margin = info->max_h_samp_factor > 1 ? 2 * info->max_h_samp_factor : 0;
    JDIMENSION left = (JDIMENSION)max_int(first - margin, 0);
    JDIMENSION width = (JDIMENSION)min_int(end + margin, (int)info->output_width) - left;
    jpeg_crop_scanline(info, &left, &width);
    return (int)left;
}

static size_t allocate_rows(Jpeg *jpeg)
{
    size_t size = (size_t)jpeg->info.output_width * (size_t)jpeg->info.output_components;
    size = (size + 2 * ROW_SLACK - 1) / ROW_SLACK * ROW_SLACK;
    if (!(jpeg->rows = calloc(ROWS_PER_READ, size)))
        fail(jpeg, NO_MEMORY);
    return size;
}

static void run_pass(Jpeg *jpeg, const Pass *pass)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    Resampler *resampler = &jpeg->resampler;
    int shrink = choose_shrink(info, pass);
    info->scale_denom = (unsigned)shrink;
    if (info->out_color_space == JCS_RGB)
        info->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(info);
    if (!resampler_init(resampler, pass, info->output_components == 1 ? GREY : RGB_PADDED, shrink))
        fail(jpeg, NO_MEMORY);

    int indent = resampler->x.first - crop_columns(info, resampler->x.first, resampler->x.end);
    size_t row_step = allocate_rows(jpeg);
    JSAMPROW rows[ROWS_PER_READ];
    for (size_t i = 0; i < ROWS_PER_READ; i++)
        rows[i] = jpeg->rows + i * row_step;
    if (resampler->y.first)
        jpeg_skip_scanlines(info, (JDIMENSION)resampler->y.first);
    for (int missing; (missing = resampler->y.end - (int)info->output_scanline) > 0;) {
        JDIMENSION count = jpeg_read_scanlines(info, rows, (JDIMENSION)min_int(missing, ROWS_PER_READ));
        for (JDIMENSION i = 0; i < count; i++) {
            uint8_t *pixels = rows[i] + indent * info->output_components;
            if (info->out_color_space == JCS_CMYK)
                cmyk_to_rgb(pixels, resampler->x.end - resampler->x.first);
            resampler_push(resampler, pixels);
        }
    }
}

/* Sets the decoder to walk all the coded data, while making as few pixels of it as possible. */
static void start_checking(Jpeg *jpeg)
{
    jpeg->info.scale_denom = 8;
    jpeg_start_decompress(&jpeg->info);
    allocate_rows(jpeg);
}

static void render(Jpeg *jpeg, Bytes file, void *argument)
{
    const Pass *pass = argument;
    struct jpeg_decompress_struct *info = &jpeg->info;
    read_header(jpeg, file);
    if (pass && !(axis_fits(pass->x, (int)info->image_width) && axis_fits(pass->y, (int)info->image_height)))
        fail(jpeg, OUTSIDE);
    if (info->out_color_space == JCS_UNKNOWN || info->data_precision != 8)
        fail(jpeg, DECLINED);
    jpeg->progress.progress_monitor = on_progress;
    info->progress = &jpeg->progress;

    /* A pass stops after its last row, and would not notice a cut below that. Without an end marker, only a
     * single Huffman scan can prove that it is whole: by giving every row, with no byte left over. */
    jpeg->may_run_out = !has_end_marker(info->src);
    if (jpeg->may_run_out && (jpeg_has_multiple_scans(info) || info->arith_code))
        fail(jpeg, TRUNCATED);

    if (pass)
        run_pass(jpeg, pass);
    else
        start_checking(jpeg);
    while ((!pass || jpeg->may_run_out) && info->output_scanline < info->output_height)
        jpeg_read_scanlines(info, &jpeg->rows, 1);
    if (jpeg->may_run_out && !jpeg->ran_out && info->src->bytes_in_buffer > 1)
        fail(jpeg, TRUNCATED);
}

Status jpeg_render(Bytes file, const Pass *pass, char message[MESSAGE_SIZE])
{
    Jpeg jpeg = {.message = message};
    return guarded(&jpeg, render, file, (void *)pass);
}
