#include "shrink.h"

#include <math.h>

/* The filter must be left this much to reduce, which hides the blur of the boxes. */
#define LEAST_REDUCTION 3
/* Smaller crops gain little, and are mostly too detailed. */
#define LEAST_SIDE 512
/* On text, stripes, noise and photos, this much leaves the mean error under one level. */
#define MOST_DETAIL 5.0
/* Detail counts more where a colour comes this close to 0 or 255, since a full decode would clip half of it. */
#define CLIPPING_MARGIN 6
#define CLIPPING_WEIGHT 2.5f
/* Odd, so that the blocks that are measured follow no pattern in the picture that is a power of two wide. */
#define SAMPLING 3

static int shrink_for(const Pass *pass, int across, int down)
{
    if (pass->filter == NEAREST || pass->filter == BOX || pass->x.length < LEAST_SIDE || pass->y.length < LEAST_SIDE)
        return 1;
    int reduction = min_int(pass->x.length / pass->x.size, pass->y.length / pass->y.size), shrink = 8;
    /* libjpeg shrinks the chroma of 4:2:0 less than its luma. Other subsampled chroma gets coarser still. */
    if (across != 2 || down != 2)
        reduction /= max_int(across, down);
    while (shrink > 1 && reduction < LEAST_REDUCTION * shrink)
        shrink /= 2;
    return shrink;
}

int choose_shrink(Passes passes, int across, int down)
{
    int shrink = passes.count ? 8 : 1;
    for (int i = 0; i < passes.count; i++)
        shrink = min_int(shrink, shrink_for(&passes.items[i], across, down));
    return shrink;
}

void find_losses(j_decompress_ptr info, Losses *losses)
{
    const int shrink = (int)info->scale_denom;
    double kept[DCTSIZE] = {1}; /* of each frequency's variance, by a mean over `shrink` pixels */
    for (int i = 1; i < DCTSIZE; i++) {
        double angle = i * M_PI / (2 * DCTSIZE), gain = sin(shrink * angle) / (shrink * sin(angle));
        kept[i] = gain * gain;
    }
    /* The DCT is orthonormal, so a block's variance is the mean square of its coefficients. */
    for (int component = 0; component < info->num_components; component++)
        for (int i = 0; i < DCTSIZE2; i++) {
            double step = info->comp_info[component].quant_table->quantval[i];
            double lost = 1 - kept[i / DCTSIZE] * kept[i % DCTSIZE];
            losses->variances[component][i] = (float)(lost * step * step / DCTSIZE2);
        }
}

static float deviation(const JCOEF *block, const float *variances)
{
    float columns[DCTSIZE] = {0}, sum = 0; /* apart, or the compiler may not use vectors */
    for (int row = 0; row < DCTSIZE2; row += DCTSIZE)
        for (int x = 0; x < DCTSIZE; x++)
            columns[x] += variances[row + x] * block[row + x] * block[row + x];
    for (int x = 0; x < DCTSIZE; x++)
        sum += columns[x];
    return sqrtf(sum);
}

/* Whether the first block of each component, as YCbCr, has a mean colour near the edge of RGB. */
static bool is_nearly_clipped(j_decompress_ptr info, const JBLOCKARRAY *rows, size_t mcu)
{
    float means[MAX_COMPS_IN_SCAN] = {0}; /* from -128 to 127 */
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        const JCOEF *block = rows[i][0][mcu * (size_t)component->h_samp_factor];
        means[i] = (float)block[0] * component->quant_table->quantval[0] / DCTSIZE;
    }
    float red = means[0] + 1.402f * means[2], blue = means[0] + 1.772f * means[1];
    float green = means[0] - 0.344f * means[1] - 0.714f * means[2];
    return fmaxf(fmaxf(fabsf(red), fabsf(green)), fabsf(blue)) > 128 - CLIPPING_MARGIN;
}

double measure_detail(j_decompress_ptr info, const Losses *losses, const JBLOCKARRAY *rows, size_t mcus, size_t row)
{
    const bool knows_colours = info->jpeg_color_space == JCS_YCbCr || info->num_components == 1;
    float sum = 0;
    for (size_t mcu = row % SAMPLING; mcu < mcus; mcu += SAMPLING) {
        float weight = !knows_colours || is_nearly_clipped(info, rows, mcu) ? CLIPPING_WEIGHT : 1;
        for (int i = 0; i < info->num_components; i++) {
            size_t across = (size_t)info->comp_info[i].h_samp_factor, down = (size_t)info->comp_info[i].v_samp_factor;
            for (size_t y = 0; y < down; y++)
                for (size_t x = mcu * across; x < (mcu + 1) * across; x++)
                    sum += weight * deviation(rows[i][y][x], losses->variances[i]) / (float)(across * down);
        }
    }
    return sum * SAMPLING / (double)mcus;
}

bool is_too_detailed(double sum, size_t rows_done, size_t rows)
{
    size_t allowed = rows_done + rows / 8;
    return sum > MOST_DETAIL * (double)(allowed < rows ? allowed : rows);
}
