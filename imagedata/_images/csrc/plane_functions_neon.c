#include "planes.h"

#ifdef __aarch64__

#include <arm_neon.h>

#define TARGET
#define BLOCKS 1

typedef int16_t Shorts __attribute__((vector_size(16), may_alias));
typedef int32_t Ints __attribute__((vector_size(16)));

static inline Ints multiply_pairs(Shorts a, Shorts b)
{
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}

static inline Shorts to_shorts(Ints a, Ints b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
static inline Ints zip_low(Ints a, Ints b) { return vzip1q_s32(a, b); }
static inline Ints zip_high(Ints a, Ints b) { return vzip2q_s32(a, b); }
static inline Shorts pair_low(Shorts a, Shorts b) { return vzip1q_s16(a, b); }
static inline Shorts pair_high(Shorts a, Shorts b) { return vzip2q_s16(a, b); }
static inline Shorts share_of(Shorts a, int16_t share) { return vqrdmulhq_n_s16(a, share); }
static inline Shorts load_samples(const uint8_t *at) { return (Shorts)vmovl_u8(vld1_u8(at)); }

static inline void store_pixels(Shorts red, Shorts green, Shorts blue, uint32_t *out)
{
    vst4_u8((uint8_t *)out, ((uint8x8x4_t){{vqmovun_s16(red), vqmovun_s16(green), vqmovun_s16(blue), vdup_n_u8(0)}}));
}

static inline Ints to_bytes(Shorts a, Shorts b)
{
    const uint8x16_t transposed = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (Ints)vqtbl1q_u8(vqmovun_high_s16(vqmovun_s16(a), b), transposed);
}

static inline void store_two_rows(Ints bytes, uint8_t *out, size_t row_step)
{
    vst1_u8(out, vget_low_u8((uint8x16_t)bytes));
    vst1_u8(out + row_step, vget_high_u8((uint8x16_t)bytes));
}

#include "vector_planes.h"

#include "plane_functions.h"

const PlaneFunctions neon_planes = PLANE_FUNCTIONS;

#endif
