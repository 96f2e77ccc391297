#include "shrink.h"

#include <math.h>

/* The filter must be left this much to reduce, which hides the blur of the boxes. */
#define LEAST_REDUCTION 3
/* Smaller crops gain little, and are mostly too detailed. */
#define LEAST_SIDE 512
/* On text, noise and photos, the mean error is at most about an eighth of the detail. */
#define MOST_DETAIL 7.0
/* Odd, so that the blocks that are measured follow no pattern in the picture that is a power of two wide. */
#define SAMPLING 3

int choose_shrink(const Pass *pass, int across, int down)
{
    if (pass->x.length < LEAST_SIDE || pass->y.length < LEAST_SIDE)
        return 1;
    int reduction = min_int(pass->x.length / pass->x.size, pass->y.length / pass->y.size), shrink = 8;
    /* libjpeg shrinks the chroma of 4:2:0 less than its luma. Other subsampled chroma gets coarser still. */
    if (across != 2 || down != 2)
        reduction /= max_int(across, down);
    while (shrink > 1 && reduction < LEAST_REDUCTION * shrink)
        shrink /= 2;
    return shrink;
}

/* The DCT is orthonormal, so the pixels' variance is the mean square of all coefficients but the first. */
static float deviation(const JCOEF *block, const UINT16 *quantizers)
{
    uint32_t squares = 0;
    for (int i = 0; i < DCTSIZE2; i++) {
        int16_t coefficient = (int16_t)(block[i] * quantizers[i]);
        squares += (uint32_t)(coefficient * coefficient);
    }
    int16_t mean = (int16_t)(block[0] * quantizers[0]);
    return sqrtf((float)(squares - (uint32_t)(mean * mean)) / DCTSIZE2);
}

double measure_detail(j_decompress_ptr info, const JBLOCKARRAY *rows, size_t mcus, size_t row)
{
    double detail = 0;
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        size_t columns = mcus * (size_t)component->h_samp_factor;
        float sum = 0;
        for (int y = 0; y < component->v_samp_factor; y++)
            for (size_t x = (row + (size_t)y) % SAMPLING; x < columns; x += SAMPLING)
                sum += deviation(rows[i][y][x], component->quant_table->quantval);
        detail += sum * SAMPLING / (double)(columns * (size_t)component->v_samp_factor);
    }
    return detail;
}

bool is_too_detailed(double sum, size_t rows_done, size_t rows)
{
    size_t allowed = rows_done + rows / 8;
    return sum > MOST_DETAIL * (double)(allowed < rows ? allowed : rows);
}
