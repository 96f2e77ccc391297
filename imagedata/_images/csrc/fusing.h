/* Merges the ops that were drawn for a view into those that views.c runs, and finds where the kernel has to stop.
 *
 * Each crop, resize and flip is folded into the latest RESAMPLE where that gives the same pixels as running them one by
 * one. The kernel works on bytes until it normalises, and after that can only erase. */
#pragma once

#include "ops.h"

typedef struct {
    Op *ops; /* with room for one more than are added */
    int count;
    int height, width; /* of the result so far */
    int latest;        /* where the RESAMPLE stands that only pointwise ops follow, or -1 */
    int normalize;     /* where the NORMALIZE stands, or -1 */
    int orientation;   /* the EXIF turn that the first RESAMPLE also undoes */
    int source_height, source_width;
} Fusing;

/* The size is the upright image's, from 1 to MAX_SIDE. */
Fusing fusing_start(Op *room, int height, int width, int orientation);

/* Returns false, and changes nothing, for an op that the kernel cannot run at this place. */
bool fusing_add(Fusing *self, const Op *op);

/* Makes the first RESAMPLE read the image as it is stored, but for the swap of its axes. */
void fusing_finish(Fusing *self);
