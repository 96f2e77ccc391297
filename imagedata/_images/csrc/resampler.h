/* Carries out passes on rows as a decoder produces them. It holds only the few rows that the filter spans, so
 * the decoded picture never exists as a whole and the work stays in the processor's nearest cache. */
#pragma once

#include "rows.h"

typedef enum { GREY, GREY_ALPHA, RGB, RGBA, RGB_PADDED, GREY_PADDED } Layout;

static inline int bytes_per_pixel(Layout layout) { return layout >= RGB_PADDED ? 4 : (int)layout + 1; }
static inline bool has_colour(Layout layout) { return layout >= RGB && layout <= RGB_PADDED; }

typedef struct {
    Taps x, y; /* it takes rows y.first to y.end, each from column x.first to x.end */
    const Pass *pass;
    const RowFunctions *rows;
    Layout layout;
    int planes;             /* 3 only if source and output both have colour */
    size_t plane_step;      /* bytes in one plane of a row that has been resized across */
    Scaling scalings[3];    /* for each plane, or the first for all where the output is interleaved */
    bool flattens;          /* source rows lose their alpha or their colour first */
    bool interleaves;       /* the output holds whole pixels side by side */
    size_t row_size;        /* of such a row */
    const uint8_t **window; /* the ring's rows in order, twice over. Its memory also holds the next four */
    uint8_t *ring;          /* the latest y.width such rows */
    uint8_t *blended;       /* one output row as bytes */
    uint8_t *flattened;     /* one source row without alpha, or as grey */
    char *numbers;          /* an output row on its way to a strided or interleaved place */
    int pushed, written;
    int oldest; /* of the ring's rows */
} Resampler;

/* One for each pass, all fed from the same rows. */
typedef struct {
    Resampler *items;
    int count;
    Region region; /* what any of them needs of the source */
} Resamplers;

/* `passes` must fit the source, which comes `shrink` times smaller. Call resamplers_free whatever this returns. */
bool resamplers_init(Resamplers *self, Passes passes, Layout layout, int shrink);

/* `pixels` is row `y` from the region's left edge. ROW_SLACK bytes after its right edge must be readable. */
void resamplers_push(Resamplers *self, int y, const uint8_t *pixels);

/* Also takes Resamplers that are all zeros. */
void resamplers_free(Resamplers *self);
