/* The inner loops that turn a JPEG's coefficients into pixels, with libjpeg's default arithmetic. Every version of them
 * gives the same bits. Those over rows work on whole PLANE_RUNs, so they read and write that far beyond `count`. */
#pragma once

#include "pass.h"

#define BLOCK_SIDE 8
#define GROUP_BLOCKS 4
#define PLANE_RUN 64

/* The coefficients of blocks that lie side by side, arranged so that vector code takes them as they are. Each block
 * has eight slices, and each slice holds two rows of four columns. */
typedef struct {
    _Alignas(64) int16_t slices[BLOCK_SIDE][GROUP_BLOCKS][BLOCK_SIDE];
} BlockGroup;

#define SLICE_STEP (GROUP_BLOCKS * BLOCK_SIDE)

/* How far a coefficient lies from its block's first. Rows and columns go in the order 0 4 2 6 1 3 5 7. */
static inline int coefficient_offset(int row, int column)
{
    static const uint8_t rank[BLOCK_SIDE] = {0, 4, 2, 5, 1, 6, 3, 7};
    return (rank[column] / 4 * 4 + rank[row] / 2) * SLICE_STEP + rank[column] % 4 * 2 + rank[row] % 2;
}

/* How far the first coefficient of a row's block lies from that of the row's first block. */
static inline int block_offset(int block)
{
    return block / GROUP_BLOCKS * BLOCK_SIDE * SLICE_STEP + block % GROUP_BLOCKS * BLOCK_SIDE;
}

/* What each frequency adds to the first four samples, times 2^13. The others mirror these, with the odd frequencies
 * negated. The last digits are those that libjpeg's "islow" factorisation comes to. */
static const int16_t cosines[4][BLOCK_SIDE] = {
    {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
    {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
    {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
    {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
};
/* The bits that are rounded off after going down the columns, and then along the rows. */
enum { COLUMN_SHIFT = 11, ROW_SHIFT = 18 };

/* JFIF's colour factors, times 2^16. */
enum { RED_BY_CR = 91881, GREEN_BY_CB = -22554, GREEN_BY_CR = -46802, BLUE_BY_CB = 116130 };

typedef struct {
    /* Multiplies by the quantization's `steps`, writes eight rows of samples, and leaves the groups zeroed. */
    void (*inverse_dct)(BlockGroup *groups, int count, const BlockGroup *steps, uint8_t *out, size_t row_step);
    /* Three parts of `near` and one of `far`, plus `bias` quarters. */
    void (*blend)(const uint8_t *near, const uint8_t *far, int bias, int count, uint8_t *out);
    /* As `blend`, and likewise across, so that each sample gives two. The biases are in sixteenths. It also reads the
     * sample before the first. */
    void (*blend_and_widen)(const uint8_t *near, const uint8_t *far, int left_bias, int right_bias, int count, uint8_t *out);
    /* The means of `count` boxes, whose sides are 1, 2, 4 or 8. */
    void (*average)(const uint8_t *samples, size_t row_step, int across, int down, int count, uint8_t *out);
    void (*ycc_to_rgb)(const uint8_t *luma, const uint8_t *blue, const uint8_t *red, int count, uint32_t *out);
} PlaneFunctions;

extern const PlaneFunctions portable_planes, avx2_planes, avx512_planes, neon_planes;
