/* Huffman decoding of a sequential JPEG's one scan.
 *
 * libjpeg does this too, but it is two thirds of all the time that a photo takes, mostly in mispredicted
 * branches. This decoder has one such branch for each block, and takes two symbols at a time. It reads only
 * flawless data: where a function returns false, libjpeg decodes the file alone and says what is wrong. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "planes.h"
#include "seek.h"

#define MAX_COMPONENTS_READ SEEK_COMPONENTS
#define CHUNK_MCUS 8 /* few enough that their coefficients stay in the nearest cache */

/* The blocks of neighbouring MCUs: for each component in turn, each of its rows of blocks. */
typedef struct {
    BlockGroup groups[CHUNK_MCUS * D_MAX_BLOCKS_IN_MCU / GROUP_BLOCKS];
} Chunk;

typedef struct Scan Scan;

/* Once, before any scan is opened. */
void huffman_init(void);

/* `info` has started, so libjpeg has validated its MCUs and tables. Its image pool gives the memory. `seeking` may be
 * NULL. */
Scan *scan_open(j_decompress_ptr info, Bytes data, Seeking *seeking);

/* Prepares for reading `count` MCUs from number `first`. Calls must go forwards. The MCUs between are passed over, or
 * with a seek index mostly not read at all. */
bool scan_go_to(Scan *scan, size_t first, size_t count);

/* Decodes the next MCUs, up to CHUNK_MCUS of them, into a chunk of zeros. */
bool scan_read(Scan *scan, int count, Chunk *chunk);

/* Returns whether the scan is flawless up to its last MCU, which a seek index vouches for. */
bool scan_finish(Scan *scan);

/* After scan_finish without a seek index: whether data follows the last MCU. */
bool scan_has_leftovers(Scan *scan);
