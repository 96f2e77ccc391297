/* Undoes a PNG's filters, a band of rows at a time. */
#pragma once

#include "pass.h"

#define BAND_ROWS 8
#define FILTER_KINDS 5
#define BAND_MARGIN 32 /* spare bytes to either side of each row of `out`, and after the last of `filtered` */

typedef struct {
    const uint8_t *filtered; /* rows that each begin with their filter, which must be below FILTER_KINDS */
    uint8_t *out;            /* the row before its first holds the pixels above, or zeros */
    size_t filtered_step, out_step;
    int rows, width, channels; /* `width` may be less than the image's */
} Band;

void unfilter(const Band *band, Instructions instructions);
