/* Chooses among the versions of the inner loops: the best that this processor runs, within `instructions`. */
#pragma once

#include "ops.h"
#include "planes.h"

#ifdef __x86_64__
static inline const void *choose_version(Instructions instructions, const void *portable, const void *avx2, const void *avx512)
{
    /* Every processor with AVX2 has F16C, for which not every compiler has a test. */
    if (instructions == PORTABLE || !__builtin_cpu_supports("avx2"))
        return portable;
    return instructions == FASTEST && has_avx512() ? avx512 : avx2;
}
#define VERSION_OF(name, instructions) choose_version(instructions, &portable_##name, &avx2_##name, &avx512_##name)
#elif defined(__aarch64__)
#define neon_pixels portable_pixels /* whose vector types are NEON's there */
#define VERSION_OF(name, instructions) ((instructions) == PORTABLE ? &portable_##name : &neon_##name)
#else
#define VERSION_OF(name, instructions) ((void)(instructions), &portable_##name)
#endif

static inline const RowFunctions *rows_for(Instructions instructions) { return VERSION_OF(rows, instructions); }
static inline const PlaneFunctions *planes_for(Instructions instructions) { return VERSION_OF(planes, instructions); }
static inline const PixelFunctions *pixels_for(Instructions instructions) { return VERSION_OF(pixels, instructions); }
