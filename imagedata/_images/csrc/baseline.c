#include "baseline.h"

#include <string.h>

#include "dispatch.h"
#include "shrink.h"

/* Room before a row for the sample left of its first, which keeps the row aligned. */
#define LEFT_MARGIN 64

/* The latest rows of one component's samples, from the first column of MCUs that is decoded. */
typedef struct {
    BlockGroup steps;
    uint8_t *samples, *scaled; /* a ring of rows, and one row at the picture's scale */
    size_t row_step;
    int columns, rows; /* of blocks in an MCU */
    int ring_rows;
    int across, down;  /* pixels for each sample */
    int last_x, last_y; /* of the samples that lie within the picture */
    bool blends;       /* it is upsampled by interpolating, and not by repeating samples */
} Plane;

typedef struct {
    Plane planes[MAX_COMPONENTS_READ];
    int plane_count, shrink;
    const PlaneFunctions *functions;
    bool is_ycc;
    int first_column, columns; /* of the MCUs that are decoded */
    int left, width;           /* of the pixels that are made, from the first of those MCUs */
    uint32_t *pixels;
} Decoder;

bool baseline_supported(j_decompress_ptr info)
{
    if (jpeg_has_multiple_scans(info) || info->arith_code || info->comps_in_scan != info->num_components ||
        (info->num_components != 1 && info->num_components != 3))
        return false;
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        if (info->cur_comp_info[i] != component || info->max_h_samp_factor % component->h_samp_factor ||
            info->max_v_samp_factor % component->v_samp_factor)
            return false;
    }
    /* Anything else is lossless JPEG, which newer versions of libjpeg-turbo read, or a quirk. */
    return info->Ss == 0 && info->Se == DCTSIZE2 - 1;
}

Scan *baseline_start(j_decompress_ptr info, Seeking *seeking)
{
    /* This checks the tables and lays out the MCUs, and reads no coded data. Raw output needs the least set up. */
    const Bytes data = {info->src->next_input_byte, info->src->bytes_in_buffer};
    info->raw_data_out = TRUE;
    jpeg_start_decompress(info);
    return scan_open(info, data, seeking);
}

static void *allocate(j_decompress_ptr info, size_t size)
{
    char *memory = memset(info->mem->alloc_large((j_common_ptr)info, JPOOL_IMAGE, size + 64), 0, size + 64);
    return memory + -(uintptr_t)memory % 64;
}

static void init_plane(Plane *plane, const Decoder *self, j_decompress_ptr info, const jpeg_component_info *component)
{
    plane->columns = component->MCU_width, plane->rows = component->MCU_height;
    plane->across = info->max_h_samp_factor / component->h_samp_factor;
    plane->down = info->max_v_samp_factor / component->v_samp_factor;
    plane->last_x = ((int)info->image_width - 1) / plane->across - self->first_column * plane->columns * BLOCK_SIDE;
    plane->last_y = ((int)info->image_height - 1) / plane->down;
    /* As libjpeg chooses. */
    plane->blends = plane->down <= 2 && (plane->across == 2 ? info->image_width > 4 : plane->across == 1 && plane->down == 2);
    /* A strip's last row is blended with the next strip's first, so then two are held. */
    plane->ring_rows = plane->rows * BLOCK_SIDE * (info->max_v_samp_factor > 1 ? 2 : 1);
    plane->row_step = LEFT_MARGIN + (size_t)round_up(self->columns * plane->columns * BLOCK_SIDE + 1, 64);
    const size_t ring = plane->row_step * (size_t)plane->ring_rows;
    plane->samples = (uint8_t *)allocate(info, LEFT_MARGIN + ring + BLOCK_SIDE * PLANE_RUN + ROW_SLACK) + LEFT_MARGIN;
    plane->scaled = allocate(info, (size_t)self->width + 2 * PLANE_RUN + ROW_SLACK);
    for (int i = 0; i < DCTSIZE2; i++)
        for (int block = 0; block < GROUP_BLOCKS; block++)
            ((int16_t *)&plane->steps)[block_offset(block) + coefficient_offset(i / DCTSIZE, i % DCTSIZE)] =
                (int16_t)component->quant_table->quantval[i];
}

static uint8_t *row_of(const Plane *plane, int y) { return plane->samples + (size_t)(y % plane->ring_rows) * plane->row_step; }

static void transform_chunk(const Decoder *self, Chunk *chunk, int strip, int first, int count)
{
    BlockGroup *groups = chunk->groups;
    for (const Plane *plane = self->planes; plane < self->planes + self->plane_count; plane++)
        for (int row = 0; row < plane->rows; row++, groups += CHUNK_MCUS / GROUP_BLOCKS * plane->columns) {
            uint8_t *out = row_of(plane, (strip * plane->rows + row) * BLOCK_SIDE) + first * plane->columns * BLOCK_SIDE;
            const int used = round_up(count * plane->columns, GROUP_BLOCKS) / GROUP_BLOCKS;
            self->functions->inverse_dct(groups, used, &plane->steps, out, plane->row_step);
        }
}

/* Blending takes a sample at the picture's edge for its own neighbour. */
static void repeat_edges(const Decoder *self, const Plane *plane, int strip)
{
    const bool has_right_edge = plane->last_x < self->columns * plane->columns * BLOCK_SIDE;
    uint8_t *row = row_of(plane, strip * plane->rows * BLOCK_SIDE);
    for (int y = 0; y < plane->rows * BLOCK_SIDE; y++, row += plane->row_step) {
        row[-1] = row[0];
        if (has_right_edge)
            row[plane->last_x + 1] = row[plane->last_x];
    }
}

/* One component of the pixels in row `y`. */
static const uint8_t *scale_row(const Decoder *self, const Plane *plane, int y)
{
    const int left = self->left, width = self->width;
    if (plane->across == self->shrink && plane->down == self->shrink)
        return row_of(plane, y) + left;
    if (self->shrink > 1) {
        const int across = self->shrink / plane->across, down = self->shrink / plane->down;
        self->functions->average(row_of(plane, y * down) + left * across, plane->row_step, across, down, width, plane->scaled);
        return plane->scaled;
    }
    const uint8_t *near = row_of(plane, y / plane->down);
    if (!plane->blends) {
        for (int x = 0; x < width; x++)
            plane->scaled[x] = near[(left + x) / plane->across];
        return plane->scaled;
    }
    const uint8_t *far = plane->down == 1 ? near : row_of(plane, min_int(max_int(y / 2 + (y % 2 ? 1 : -1), 0), plane->last_y));
    if (plane->across == 1) {
        self->functions->blend(near + left, far + left, 1 + y % 2, width, plane->scaled);
        return plane->scaled;
    }
    const int left_bias = plane->down == 1 ? 4 : 8, right_bias = plane->down == 1 ? 8 : 7;
    self->functions->blend_and_widen(near + left / 2, far + left / 2, left_bias, right_bias, width / 2 + 1, plane->scaled);
    return plane->scaled + left % 2;
}

static const uint8_t *make_row(const Decoder *self, int y)
{
    const uint8_t *first = scale_row(self, &self->planes[0], y);
    if (self->plane_count == 1)
        return first;
    const uint8_t *second = scale_row(self, &self->planes[1], y), *third = scale_row(self, &self->planes[2], y);
    if (self->is_ycc)
        self->functions->ycc_to_rgb(first, second, third, self->width, self->pixels);
    for (int x = 0; !self->is_ycc && x < self->width; x++)
        self->pixels[x] = (uint32_t)(first[x] | second[x] << 8 | third[x] << 16);
    return (const uint8_t *)self->pixels;
}

bool baseline_decode(j_decompress_ptr info, Scan *scan, int shrink, Resamplers *resamplers)
{
    /* In the pixels that are made. The MCU of a lone component is one block, whatever its sampling factors say. */
    const int mcu_width = BLOCK_SIDE * (info->num_components == 1 ? 1 : info->max_h_samp_factor) / shrink;
    const int mcu_height = BLOCK_SIDE * (info->num_components == 1 ? 1 : info->max_v_samp_factor) / shrink;
    /* Subsampled colour is blended with that of the next pixel, which may lie in another MCU. */
    const int beside = shrink == 1 && mcu_width > BLOCK_SIDE, below = shrink == 1 && mcu_height > BLOCK_SIDE;
    const Region region = resamplers->region;
    const int first_strip = max_int(region.top - below, 0) / mcu_height;
    const int last_strip = min_int((region.bottom - 1 + below) / mcu_height, (int)info->MCU_rows_in_scan - 1);

    Decoder self = {.plane_count = info->num_components, .shrink = shrink, .is_ycc = info->jpeg_color_space == JCS_YCbCr};
    self.functions = planes_for(resamplers->items->pass->instructions);
    self.first_column = max_int(region.left - beside, 0) / mcu_width;
    self.columns = min_int((region.right - 1 + beside) / mcu_width + 1, (int)info->MCUs_per_row) - self.first_column;
    self.left = region.left - self.first_column * mcu_width, self.width = region.right - region.left;
    self.pixels = allocate(info, sizeof(uint32_t) * (size_t)(self.width + PLANE_RUN) + ROW_SLACK);
    for (int i = 0; i < self.plane_count; i++)
        init_plane(&self.planes[i], &self, info, &info->comp_info[i]);
    Chunk *chunk = allocate(info, sizeof *chunk);
    Detail detail;
    if (shrink > 1)
        detail_init(&detail, info, shrink, self.columns, last_strip + 1 - first_strip);

    for (int strip = first_strip, y = region.top; strip <= last_strip; strip++) {
        if (!scan_go_to(scan, (size_t)strip * info->MCUs_per_row + (size_t)self.first_column, (size_t)self.columns))
            return false;
        for (int first = 0; first < self.columns; first += CHUNK_MCUS) {
            const int count = min_int(self.columns - first, CHUNK_MCUS);
            if (!scan_read(scan, count, chunk))
                return false;
            if (shrink > 1)
                detail_measure(&detail, chunk, first, count);
            transform_chunk(&self, chunk, strip, first, count);
        }
        if (shrink > 1 && !detail_end_strip(&detail))
            return false;
        for (int i = 0; i < self.plane_count; i++)
            if (self.planes[i].blends)
                repeat_edges(&self, &self.planes[i], strip);
        for (const int end = strip == last_strip ? region.bottom : (strip + 1) * mcu_height - below; y < end; y++)
            resamplers_push(resamplers, y, make_row(&self, y));
    }
    return true;
}
