#include "ops.h"

#define LANES 4
#define TARGET

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

static inline Floats smaller(Floats a, Floats b) { return (Floats)(((a < b) & (Ints)a) | (~(a < b) & (Ints)b)); }
static inline Floats larger(Floats a, Floats b) { return (Floats)(((a > b) & (Ints)a) | (~(a > b) & (Ints)b)); }
static inline Floats to_floats(Ints v) { return (Floats){(float)v[0], (float)v[1], (float)v[2], (float)v[3]}; }
static inline Ints truncated(Floats v) { return (Ints){(int32_t)v[0], (int32_t)v[1], (int32_t)v[2], (int32_t)v[3]}; }

static inline Ints gather(const uint32_t *values, Ints at)
{
    return (Ints){(int32_t)values[at[0]], (int32_t)values[at[1]], (int32_t)values[at[2]], (int32_t)values[at[3]]};
}

#include "pixel_functions.h"

const PixelFunctions portable_pixels = PIXEL_FUNCTIONS;
