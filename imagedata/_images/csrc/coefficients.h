/* Joins huffman.c to libjpeg, which still makes the pixels from the coefficients.
 *
 * libjpeg is given a stub header in place of the file: the same tables, the size of the wanted region, and no coded data.
 * In buffered-image mode it asks its memory manager for each row of coefficients as it needs it, and the
 * manager's methods are public and replaceable. Ours decodes that row just then. */
#pragma once

#include "huffman.h"
#include "shrink.h"

typedef struct {
    Scan *scan;
    size_t file_columns;             /* of MCUs */
    size_t columns, rows, rows_read; /* of the region's MCUs */
    size_t first_mcu, file_mcus;     /* the number of the region's first, and how many the scan has */
    double detail;                   /* summed over the rows read, when shrinking */
    Losses losses;                   /* when shrinking */
    int array_count;
    JBLOCKARRAY arrays[MAX_COMPS_IN_SCAN]; /* one row of MCUs for each component */
    uint8_t stub_header[64];
} CoefficientSource;

/* Whether the file, whose header `info` has just read, is one sequential Huffman scan. */
bool coefficients_supported(j_decompress_ptr info);

/* In place of jpeg_start_decompress. Moves the region's top left corner back to that of an MCU; then
 * jpeg_read_scanlines gives the region. Flaws in the data, and too much detail for the scale, end in libjpeg's
 * error_exit, then or later. `seeking` may be NULL. */
void coefficients_start(CoefficientSource *self, j_decompress_ptr info, Region *region, Seeking *seeking);
