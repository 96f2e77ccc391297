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
    /* Chroma that is subsampled one way only is further from its interpolated self, so it needs more left to reduce. */
    if (across != 2 || down != 2)
        reduction /= max_int(across, down);
    while (shrink > 1 && reduction < LEAST_REDUCTION * shrink)
        shrink /= 2;
    return shrink;
}

int choose_shrink(Passes passes, j_decompress_ptr info)
{
    const int across = info->max_h_samp_factor, down = info->max_v_samp_factor;
    int shrink = passes.count && across <= 2 && down <= 2 ? 8 : 1;
    for (int i = 0; i < passes.count; i++)
        shrink = min_int(shrink, shrink_for(&passes.items[i], across, down));
    return shrink;
}

void detail_init(Detail *self, j_decompress_ptr info, int shrink, int columns, int strips)
{
    *self = (Detail){.info = info, .columns = columns, .strips = strips};
    double kept[DCTSIZE] = {1}; /* of each frequency's variance, by a mean over `shrink` pixels */
    for (int i = 1; i < DCTSIZE; i++) {
        double angle = i * M_PI / (2 * DCTSIZE), gain = sin(shrink * angle) / (shrink * sin(angle));
        kept[i] = gain * gain;
    }
    /* The DCT is orthonormal, so a block's variance is the mean square of its coefficients. */
    for (int component = 0; component < info->num_components; component++)
        for (int i = 0; i < DCTSIZE2; i++) {
            const double step = info->comp_info[component].quant_table->quantval[i];
            const double lost = 1 - kept[i / DCTSIZE] * kept[i % DCTSIZE];
            const int offset = coefficient_offset(i / DCTSIZE, i % DCTSIZE);
            self->variances[component][offset / SLICE_STEP][offset % SLICE_STEP] = (float)(lost * step * step / DCTSIZE2);
        }
}

static inline float deviation(const JCOEF *block, const float *variances)
{
    float terms[DCTSIZE2]; /* summed by halves, which the compiler can do in vectors */
    for (int slice = 0; slice < BLOCK_SIDE; slice++)
#pragma GCC unroll 1
        for (int x = 0; x < BLOCK_SIDE; x++) {
            const float coefficient = block[slice * SLICE_STEP + x];
            terms[slice * BLOCK_SIDE + x] = variances[slice * BLOCK_SIDE + x] * coefficient * coefficient;
        }
#pragma GCC unroll 6
    for (int half = DCTSIZE2 / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            terms[i] += terms[half + i];
    return sqrtf(terms[0]);
}

/* `means` is YCbCr, from -128 to 127. */
static bool is_nearly_clipped(const float means[3])
{
    const float most = 128 - CLIPPING_MARGIN;
    float red = means[0] + 1.402f * means[2], blue = means[0] + 1.772f * means[1];
    float green = means[0] - 0.344f * means[1] - 0.714f * means[2];
    return fabsf(red) > most || fabsf(green) > most || fabsf(blue) > most;
}

FOR_EACH_PROCESSOR("avx2") static float measure_mcu(const Detail *self, const Chunk *chunk, int mcu)
{
    j_decompress_ptr info = self->info;
    float sum = 0, means[MAX_COMPONENTS_READ] = {0}; /* of each component's first block */
    for (int i = 0, row_start = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        const int columns = component->MCU_width;
        const JCOEF *coefficients = (const JCOEF *)chunk;
        means[i] = (float)coefficients[block_offset(row_start + mcu * columns)] * component->quant_table->quantval[0] / DCTSIZE;
        for (int y = 0; y < component->MCU_height; y++, row_start += CHUNK_MCUS * columns)
            for (int x = mcu * columns; x < (mcu + 1) * columns; x++)
                sum += deviation(coefficients + block_offset(row_start + x), (const float *)self->variances[i]) /
                       (float)component->MCU_blocks;
    }
    const bool knows_colours = info->jpeg_color_space == JCS_YCbCr || info->num_components == 1;
    return !knows_colours || is_nearly_clipped(means) ? CLIPPING_WEIGHT * sum : sum;
}

void detail_measure(Detail *self, const Chunk *chunk, int first, int count)
{
    for (int mcu = 0; mcu < count; mcu++)
        if ((first + mcu) % SAMPLING == (self->strips_done + 1) % SAMPLING)
            self->sum += (double)measure_mcu(self, chunk, mcu) * SAMPLING / self->columns;
}

bool detail_end_strip(Detail *self)
{
    return self->sum <= MOST_DETAIL * min_int(++self->strips_done + self->strips / 8, self->strips);
}
