/* When libjpeg may scale a photo down while it decodes, which saves about half the time.
 *
 * That averages boxes of pixels before they are clipped, where a true resize filters after. On camera photos the
 * two differ by a fraction of a level, but on small print or fine stripes by ten or more. So the detail within the
 * boxes is watched while decoding, and a picture with too much of it is decoded again, halved or at full size. */
#pragma once

#include "huffman.h"

/* 1, 2, 4 or 8, given the largest sampling factors. */
int choose_shrink(Passes passes, int across, int down);

/* What a coefficient of 1 adds to the variance within boxes, for each component. */
typedef struct {
    float variances[MAX_COMPS_IN_SCAN][DCTSIZE2];
} Losses;

/* For a decoder that has started. */
void find_losses(j_decompress_ptr info, Losses *losses);

/* The mean standard deviation within the boxes of a row of MCUs, summed over the components. */
double measure_detail(j_decompress_ptr info, const Losses *losses, const JBLOCKARRAY *rows, size_t mcus, size_t row);

/* Given the sum of those measures so far. Gives up early where that is likely to happen in the end. */
bool is_too_detailed(double sum, size_t rows_done, size_t rows);
