/* The inner loops, each over one row. Every version of them gives the same bits. */
#pragma once

#include "taps.h"

/* Every row that these functions read, or write bytes to, is followed by this many spare bytes. */
#define ROW_SLACK 64

typedef struct {
    const char *name;
    /* Resize pixels that lie `step` bytes apart (1 to 4), putting the first 1 or 3 bytes of each into planes. */
    void (*across)(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step);
    /* Blend `count` rows. `rows` and `weights` go on to an even count, with a weight of zero. */
    void (*down)(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out);
    /* Write value * scale + bias, and nothing beyond `count` of them. */
    void (*to_float32)(const uint8_t *values, int count, float scale, float bias, char *out);
    void (*to_float16)(const uint8_t *values, int count, float scale, float bias, char *out);
} RowFunctions;

extern const RowFunctions portable_rows;

/* The best version that this processor runs. */
const RowFunctions *fastest_rows(void);
