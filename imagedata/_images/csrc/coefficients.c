#include "coefficients.h"

#include <jerror.h>
#include <string.h>

bool coefficients_supported(j_decompress_ptr info)
{
    if (jpeg_has_multiple_scans(info) || info->arith_code || info->comps_in_scan != info->num_components)
        return false;
    for (int i = 0; i < info->num_components; i++)
        if (info->cur_comp_info[i] != &info->comp_info[i])
            return false;
    /* Anything else is lossless JPEG, which newer versions of libjpeg-turbo read, or a quirk. */
    return info->Ss == 0 && info->Se == DCTSIZE2 - 1;
}

/* libjpeg asks for one array for each component, in order; coefficients_start checks that. */
static jvirt_barray_ptr request_array(j_common_ptr info, int pool, boolean zeroed, JDIMENSION columns,
                                      JDIMENSION rows, JDIMENSION rows_at_once)
{
    (void)zeroed, (void)rows;
    CoefficientSource *self = info->client_data;
    if (self->array_count == MAX_COMPS_IN_SCAN)
        ERREXIT(info, JERR_BAD_VIRTUAL_ACCESS);
    self->arrays[self->array_count] = info->mem->alloc_barray(info, pool, columns, rows_at_once);
    return (jvirt_barray_ptr)&self->arrays[self->array_count++];
}

static bool read_row(CoefficientSource *self, j_decompress_ptr info)
{
    for (int i = 0; i < info->num_components; i++)
        for (int y = 0; y < info->comp_info[i].v_samp_factor; y++)
            memset(self->arrays[i][y], 0, self->columns * (size_t)info->comp_info[i].h_samp_factor * sizeof(JBLOCK));
    const size_t first = self->first_mcu + self->rows_read * self->file_columns;
    bool flawless = scan_read(self->scan, first, self->columns, self->arrays);
    self->rows_read++;
    if (!flawless || info->scale_denom == 1)
        return flawless;
    self->detail += measure_detail(info, &self->losses, self->arrays, self->columns, self->rows_read);
    return !is_too_detailed(self->detail, self->rows_read, self->rows);
}

static JBLOCKARRAY access_array(j_common_ptr info, jvirt_barray_ptr array, JDIMENSION first, JDIMENSION count,
                                boolean writable)
{
    CoefficientSource *self = info->client_data;
    if (!writable) { /* libjpeg writes only while it reads the stub header's empty scan */
        bool usable = first / count != self->rows_read || read_row(self, (j_decompress_ptr)info);
        if (!usable || first / count + 1 != self->rows_read)
            ERREXIT(info, JERR_BAD_VIRTUAL_ACCESS);
    }
    return *(JBLOCKARRAY *)array;
}

static uint8_t *put(uint8_t *at, const int *values, size_t count)
{
    while (count--)
        *at++ = (uint8_t)*values++;
    return at;
}
#define PUT(...) (at = put(at, (int[]){__VA_ARGS__}, sizeof(int[]){__VA_ARGS__} / sizeof(int)))

/* An "abbreviated" JPEG, which takes the tables from the one before it. Returns its size. */
static size_t write_stub_header(j_decompress_ptr info, int width, int height, uint8_t *out)
{
    uint8_t *at = out;
    const int count = info->num_components;
    PUT(0xFF, 0xD8, 0xFF, 0xC1, 0, 8 + 3 * count, 8, height >> 8, height, width >> 8, width, count);
    for (int i = 0; i < count; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        int sampling = count == 1 ? 0x11 : component->h_samp_factor << 4 | component->v_samp_factor;
        PUT(i + 1, sampling, component->quant_tbl_no);
    }
    PUT(0xFF, 0xDA, 0, 6 + 2 * count, count);
    for (int i = 0; i < count; i++)
        PUT(i + 1, info->comp_info[i].dc_tbl_no << 4 | info->comp_info[i].ac_tbl_no);
    PUT(0, DCTSIZE2 - 1, 0, 0xFF, JPEG_EOI);
    return (size_t)(at - out);
}

static void ignore_message(j_common_ptr info, int level) { (void)info, (void)level; }

static void start_stub_header(CoefficientSource *self, j_decompress_ptr info, int width, int height)
{
    J_COLOR_SPACE stored = info->jpeg_color_space, wanted = info->out_color_space;
    unsigned shrink = info->scale_denom;
    size_t size = write_stub_header(info, width, height, self->stub_header);
    jpeg_abort_decompress(info);
    info->client_data = self;
    info->mem->request_virt_barray = request_array;
    info->mem->access_virt_barray = access_array;
    info->err->emit_message = ignore_message; /* it will warn that the scan is empty */
    jpeg_mem_src(info, self->stub_header, size);
    jpeg_read_header(info, TRUE);
    info->jpeg_color_space = stored;
    info->out_color_space = wanted;
    info->scale_denom = shrink;
    info->do_fancy_upsampling = shrink == 1; /* between shrunk pixels, it would smear the colours too far */
    info->buffered_image = TRUE;
    jpeg_start_decompress(info);
    while (!jpeg_input_complete(info))
        jpeg_consume_input(info);
}

void coefficients_start(CoefficientSource *self, j_decompress_ptr info, Region *region, Seeking *seeking)
{
    /* The MCU of a lone component is one block, whatever its sampling factors say. */
    int mcu_width = DCTSIZE * (info->num_components == 1 ? 1 : info->max_h_samp_factor);
    int mcu_height = DCTSIZE * (info->num_components == 1 ? 1 : info->max_v_samp_factor);
    region->left -= region->left % mcu_width;
    region->top -= region->top % mcu_height;
    *self = (CoefficientSource){
        .file_columns = (size_t)(round_up((int)info->image_width, mcu_width) / mcu_width),
        .rows = (size_t)(round_up(region->bottom - region->top, mcu_height) / mcu_height),
        .columns = (size_t)(round_up(region->right - region->left, mcu_width) / mcu_width),
    };
    self->file_mcus = self->file_columns * (size_t)(round_up((int)info->image_height, mcu_height) / mcu_height);
    self->first_mcu = (size_t)(region->top / mcu_height) * self->file_columns + (size_t)(region->left / mcu_width);

    Bytes data = {info->src->next_input_byte, info->src->bytes_in_buffer};
    unsigned restart_interval = info->restart_interval;
    start_stub_header(self, info, region->right - region->left, region->bottom - region->top);
    jvirt_barray_ptr *arrays = jpeg_read_coefficients(info);
    for (int i = 0; i < info->num_components; i++)
        if (arrays[i] != (jvirt_barray_ptr)&self->arrays[i])
            ERREXIT(info, JERR_BAD_VIRTUAL_ACCESS);
    self->scan = scan_open(info, data, restart_interval, seeking);
    if (info->scale_denom > 1)
        find_losses(info, &self->losses);
    jpeg_start_output(info, info->input_scan_number);
}
