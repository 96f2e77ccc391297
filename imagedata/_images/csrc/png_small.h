#pragma once

#include "inflate.h"

/* Gives the filtered rows of each file that is a small and sound PNG, and NULL for any other. The caller frees them. */
void png_inflate_small(const Bytes files[2], Inflating room[2], uint8_t *rows[2]);
