/* Which source pixels make each output pixel along one axis, and with what weights. */
#pragma once

#include "pass.h"

#define WEIGHT_BITS 14 /* so that weights fit the 16-bit multiply-add of vector units */
#define TAP_GROUP 4    /* vector code takes this many taps, */
#define PIXEL_GROUP 8  /* and this many output pixels, at a time */

typedef struct {
    int first, end;   /* the source pixels that are needed at all */
    int count;        /* output pixels; the arrays go on with zeros to a whole PIXEL_GROUP */
    int width;        /* taps for each */
    int stride;       /* `width`, filled up with zero weights to a whole TAP_GROUP */
    bool copies;      /* output pixel i is simply source pixel first + i */
    bool mirrors;     /* or that, counted from the other end */
    int *starts;      /* each output pixel's first tap, counted from `first` */
    int16_t *weights; /* `stride` for each output pixel; they add up to 1 << WEIGHT_BITS */
    void *regrouped;  /* the same, if `prepare_across` has arranged them anew */
} Taps;

/* Pillow's antialiasing filter, for a source that the decoder has already made `shrink` times smaller than
 * `axis` says. Returns false without memory. Call taps_free either way. */
bool taps_init(Taps *taps, Axis axis, Filter filter, int shrink);
void taps_free(Taps *taps);

/* Scales weights to whole numbers that add up to 1 << WEIGHT_BITS. */
void quantize_weights(const double *exact, int count, int16_t *weights);
