/* A JPEG's seek index: the Huffman decoder's state at points along its scan, so that a later decode can start at the
 * points that a crop needs. An index is only ever made from a scan that was flawless from its start to its end. */
#pragma once

#include "pass.h"

#define SEEK_COMPONENTS 3
/* With less coded data, there is room for too few points. Such a file is quickly decoded anyway. */
#define SEEK_LEAST_BYTES 12000

typedef struct {
    uint64_t bit; /* where an MCU starts in the scan's data */
    uint32_t mcu;
    int16_t dc[SEEK_COMPONENTS]; /* the predictions at that place */
} SeekPoint;

typedef struct {
    SeekPoint *points; /* the first is at the start of the scan */
    size_t count, room;
    size_t spacing; /* in bits of coded data, at least, between the points that are noted */
} SeekIndex;

/* One decode's use of a seek entry. A PNG's has points of its own kind, and no `index`. The caller zeroes it and frees it. */
typedef struct {
    Bytes stored;    /* the packed points of this very file, if there are any */
    SeekIndex index; /* those unpacked, or the points that are being noted */
    uint8_t *made;   /* without `stored`: the packed points, after a decode that could note them */
    size_t made_size;
} Seeking;

/* Prepares `index` from `stored`, or else for noting points. False means that there is to be no index. */
bool seeking_start(Seeking *self, Bytes scan);

/* Packs the points that were noted. Their bits count the scan's data without its stuffing and restart markers. */
void seeking_pack(Seeking *self, Bytes scan);

void seeking_free(Seeking *self);

/* The last point at or before `mcu`, looking on from `from`. */
static inline const SeekPoint *seek_point_before(const SeekIndex *index, const SeekPoint *from, size_t mcu)
{
    while (from + 1 < index->points + index->count && from[1].mcu <= mcu)
        from++;
    return from;
}
