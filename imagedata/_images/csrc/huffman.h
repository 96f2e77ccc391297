/* Huffman decoding of a sequential JPEG's one scan.
 *
 * libjpeg does this too, but it is two thirds of all the time that a photo takes, mostly in mispredicted
 * branches. This decoder has one such branch for each block, and takes two symbols at a time. It reads only
 * flawless data: where a function returns false, libjpeg decodes the file alone and says what is wrong. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "pass.h"

typedef struct Scan Scan;

/* `info` gives sampling factors and tables that libjpeg has validated, and its image pool gives the memory. */
Scan *scan_open(j_decompress_ptr info, Bytes data, unsigned restart_interval);

/* Decodes the next `count` MCUs into zeroed rows of blocks, one array of rows for each component.
 * Without `rows`, passes over them. */
bool scan_read(Scan *scan, size_t count, const JBLOCKARRAY *rows);
