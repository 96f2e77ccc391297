#pragma once

#include <stdbool.h>

/* Whether the loaded libjpeg gives the same pixels through coefficients.c as it does alone. */
bool own_huffman_works(void);
