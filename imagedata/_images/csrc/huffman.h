/* Huffman decoding of a sequential JPEG's one scan.
 *
 * libjpeg does this too, but it is two thirds of all the time that a photo takes, mostly in mispredicted
 * branches. This decoder has one such branch for each block, and takes two symbols at a time. It reads only
 * flawless data: where a function returns false, libjpeg decodes the file alone and says what is wrong. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "seek.h"

typedef struct Scan Scan;

/* Once, before any scan is opened. */
void huffman_init(void);

/* `info` gives sampling factors and tables that libjpeg has validated, and its image pool gives the memory.
 * `seeking` may be NULL. */
Scan *scan_open(j_decompress_ptr info, Bytes data, unsigned restart_interval, Seeking *seeking);

/* Decodes `count` MCUs from number `first` into zeroed rows of blocks, one array of rows for each component. Calls
 * must go forwards. The MCUs between are passed over, or with a seek index mostly not read at all. */
bool scan_read(Scan *scan, size_t first, size_t count, const JBLOCKARRAY *rows);

/* Returns whether the scan is flawless up to its last MCU, which a seek index vouches for. */
bool scan_finish(Scan *scan, size_t mcus);

/* After scan_finish without a seek index: whether data follows the last MCU. */
bool scan_has_leftovers(Scan *scan);
