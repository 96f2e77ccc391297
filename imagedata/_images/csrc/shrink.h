/* When a photo may be scaled down while it is decoded, which saves most of the colour conversion and resizing.
 *
 * That averages boxes of pixels before their colours are clipped, where a true resize filters after. On camera photos the
 * two differ by a fraction of a level, but on small print or fine stripes by ten or more. So the detail within the
 * boxes is watched while decoding, and a picture with too much of it is decoded again, halved or at full size. */
#pragma once

#include "huffman.h"

/* 1, 2, 4 or 8, for a file whose headers `info` has read. */
int choose_shrink(Passes passes, j_decompress_ptr info);

typedef struct {
    j_decompress_ptr info;
    /* What a coefficient of 1 adds to the variance within boxes, for each component and in a block's slices. */
    float variances[MAX_COMPONENTS_READ][BLOCK_SIDE][BLOCK_SIDE];
    int columns, strips, strips_done; /* of MCUs */
    double sum; /* over the strips so far, of the mean standard deviation within boxes, summed over the components */
} Detail;

/* For a decoder that has started. */
void detail_init(Detail *self, j_decompress_ptr info, int shrink, int columns, int strips);

/* Adds a chunk that holds `count` MCUs of the current strip, from number `first`. */
void detail_measure(Detail *self, const Chunk *chunk, int first, int count);

/* Returns false if there is too much detail, and does so early where that is likely in the end. */
bool detail_end_strip(Detail *self);
