/* Carries out a pass on rows as a decoder produces them. It holds only the few rows that the filter spans, so
 * the decoded picture never exists as a whole and the work stays in the processor's nearest cache. */
#pragma once

#include "rows.h"

typedef enum { GREY, GREY_ALPHA, RGB, RGBA, RGB_PADDED } Layout;

static inline int bytes_per_pixel(Layout layout) { return layout == RGB_PADDED ? 4 : (int)layout + 1; }

typedef struct {
    Taps x, y; /* the caller pushes rows y.first to y.end, each from column x.first to x.end */
    const Pass *pass;
    const RowFunctions *rows;
    Layout layout;
    int planes;             /* 3 only if source and output both have colour */
    size_t plane_step;      /* bytes in one plane of a row that has been resized across */
    uint8_t *memory;        /* holds the next four */
    uint8_t *ring;          /* the latest y.width such rows */
    uint8_t *blended;       /* one output row as bytes */
    uint8_t *flattened;     /* one source row without alpha, or as grey */
    char *numbers;          /* one plane of an output row, on its way to a strided place */
    const uint8_t **window; /* the ring's rows in order, twice over */
    int pushed, written;
} Resampler;

/* `pass` must fit the source, which comes `shrink` times smaller. Call resampler_free whatever this returns. */
bool resampler_init(Resampler *self, const Pass *pass, Layout layout, int shrink);

/* `pixels` is the next row at column x.first. ROW_SLACK bytes after column x.end must be readable. */
void resampler_push(Resampler *self, const uint8_t *pixels);

/* Also takes a Resampler that is all zeros. */
void resampler_free(Resampler *self);
