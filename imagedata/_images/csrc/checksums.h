/* The two checksums of a PNG, of which a zip has the first. By hand, because we may need no library but libjpeg. */
#pragma once

#include "pass.h"

/* Once, before any is computed. */
void checksums_init(void);

uint32_t crc32_of(Bytes bytes);

/* Goes on from `adler`, which is 1 at the start. */
uint32_t add_to_adler32(uint32_t adler, Bytes bytes);
