/* The two checksums of a PNG. By hand, because the kernel may need no library but libjpeg. */
#pragma once

#include "pass.h"

/* Once, before any is computed. */
void checksums_init(void);

uint32_t crc32_of(Bytes bytes);

/* Goes on from `adler`, which is 1 at the start. */
uint32_t add_to_adler32(uint32_t adler, Bytes bytes);
