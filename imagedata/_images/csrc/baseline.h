/* Decodes a JPEG that has one sequential Huffman scan, as nearly all have. libjpeg only reads and checks its headers.
 *
 * It works through the wanted region one strip of MCUs at a time, and hands each row to the resamplers while it is
 * still in the cache. At full size the pixels are libjpeg's. It reads only flawless data: where a function returns
 * false, libjpeg decodes the file alone and says what is wrong. */
#pragma once

#include "huffman.h"
#include "resampler.h"

/* For a file whose headers `info` has just read. */
bool baseline_supported(j_decompress_ptr info);

/* In place of jpeg_start_decompress. Bad tables end in libjpeg's error_exit. `seeking` may be NULL. */
Scan *baseline_start(j_decompress_ptr info, Seeking *seeking);

/* Gives the resamplers their region of the picture made `shrink` times smaller, as GREY or RGB_PADDED. It also
 * returns false if the picture has too much detail for that scale. */
bool baseline_decode(j_decompress_ptr info, Scan *scan, int shrink, Resamplers *resamplers);
