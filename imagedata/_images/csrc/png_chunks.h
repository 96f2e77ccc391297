/* The chunks of a plain PNG: 8 bits, not interlaced, without tRNS or eXIf. Pillow gets all others, and all that are broken. */
#pragma once

#include "inflate.h"

typedef struct {
    Header header;
    Bytes palette;
    const uint8_t *first_data; /* the body of the first IDAT chunk; the others follow it directly */
    size_t data_size;          /* of all those bodies */
    const uint8_t *latest;     /* the body that png_read_data has come to, */
    size_t latest_offset;      /* and where that begins in the data */
} Png;

bool png_read_chunks(Bytes file, bool check_crc, Png *png);

/* Its stream is a Png. */
ReadStream png_read_data;
