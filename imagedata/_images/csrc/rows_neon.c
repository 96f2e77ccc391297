#include "rows.h"

#ifdef __aarch64__

#include <arm_neon.h>
#include <string.h>

#define NONE 255 /* in a table lookup, gives zero */

static void split(const uint8_t *pixels, int step, int count, int planes, uint8_t *out, size_t plane_step)
{
    const uint8x16_t firsts = vmulq_u8((uint8x16_t){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, vdupq_n_u8((uint8_t)step));
    for (int x = 0; x < count; x += 16, pixels += 16 * step) {
        const uint8x16x4_t sixteen = {{vld1q_u8(pixels), vld1q_u8(pixels + 16), vld1q_u8(pixels + 32), vld1q_u8(pixels + 48)}};
        for (int plane = 0; plane < planes; plane++)
            vst1q_u8(out + (size_t)plane * plane_step + x, vqtbl4q_u8(sixteen, vaddq_u8(firsts, vdupq_n_u8((uint8_t)plane))));
    }
}

/* One output pixel's three planes. `widen` takes two pixels to four 16-bit numbers each. */
static inline int16x4_t weigh(const uint8_t *pixel, int step, const int16_t *weights, int taps, const uint8x16_t widen[2])
{
    int32x4_t even = vdupq_n_s32(0), odd = even;
    for (int tap = 0; tap < taps; tap += TAP_GROUP) {
        const uint8x16_t bytes = vld1q_u8(pixel + tap * step);
        const int16x8_t first = (int16x8_t)vqtbl1q_u8(bytes, widen[0]), second = (int16x8_t)vqtbl1q_u8(bytes, widen[1]);
        const int16x4_t four = vld1_s16(weights + tap);
        even = vmlal_lane_s16(vmlal_lane_s16(even, vget_low_s16(first), four, 0), vget_low_s16(second), four, 2);
        odd = vmlal_high_lane_s16(vmlal_high_lane_s16(odd, first, four, 1), second, four, 3);
    }
    return vqrshrn_n_s32(vaddq_s32(even, odd), WEIGHT_BITS);
}

static void across(const uint8_t *pixels, int step, const Taps *taps, int planes, uint8_t *out, size_t plane_step)
{
    if (taps->copies)
        return split(pixels, step, taps->count, planes, out, plane_step);
    const uint16_t s = (uint16_t)step;
    const uint16x8_t pair = vorrq_u16((uint16x8_t){0, 1, 2, 3, s, s + 1, s + 2, s + 3}, vdupq_n_u16(NONE << 8));
    const uint8x16_t widen[2] = {(uint8x16_t)pair, (uint8x16_t)vaddq_u16(pair, vdupq_n_u16(2 * s))};
    const int count = taps->count, stride = taps->stride, *starts = taps->starts;
    const int16_t *weights = taps->weights;
    for (int x = 0; x < count; x += PIXEL_GROUP) {
        int16_t sums[PIXEL_GROUP][4];
        for (int i = 0; i < PIXEL_GROUP; i++, weights += stride)
            vst1_s16(sums[i], weigh(pixels + starts[x + i] * step, step, weights, stride, widen));
        const int16x8x4_t by_plane = vld4q_s16((const int16_t *)sums);
        for (int plane = 0; plane < 3; plane++)
            if (plane < planes)
                vst1_u8(out + (size_t)plane * plane_step + x, vqmovun_s16(by_plane.val[plane]));
    }
}

static inline uint8x8_t to_bytes(int32x4_t low, int32x4_t high)
{
    return vqmovun_s16(vqrshrn_high_n_s32(vqrshrn_n_s32(low, WEIGHT_BITS), high, WEIGHT_BITS));
}

static void down(const uint8_t *const *rows, const int16_t *weights, int count, size_t size, uint8_t *out)
{
    for (size_t x = 0; x < size; x += 16) {
        int32x4_t a = vdupq_n_s32(0), b = a, c = a, d = a;
        for (int row = 0; row < count; row++) {
            const uint8x16_t bytes = vld1q_u8(rows[row] + x);
            const int16x8_t left = (int16x8_t)vmovl_u8(vget_low_u8(bytes)), right = (int16x8_t)vmovl_high_u8(bytes);
            a = vmlal_n_s16(a, vget_low_s16(left), weights[row]), b = vmlal_high_n_s16(b, left, weights[row]);
            c = vmlal_n_s16(c, vget_low_s16(right), weights[row]), d = vmlal_high_n_s16(d, right, weights[row]);
        }
        vst1q_u8(out + x, vcombine_u8(to_bytes(a, b), to_bytes(c, d)));
    }
}

static void interleave(const uint8_t *planes, size_t plane_step, int count, int step, uint8_t *out)
{
    int x = 0;
    for (; x + 16 <= count; x += 16, out += 16 * step) {
        const uint8x16_t red = vld1q_u8(planes + x), green = vld1q_u8(planes + plane_step + x);
        const uint8x16_t blue = vld1q_u8(planes + 2 * plane_step + x);
        if (step == 3)
            vst3q_u8(out, ((uint8x16x3_t){{red, green, blue}}));
        else
            vst4q_u8(out, ((uint8x16x4_t){{red, green, blue, vdupq_n_u8(0)}}));
    }
    portable_rows.interleave(planes + x, plane_step, count - x, step, out);
}

/* Eight values. Not by a fused multiply-add, which would round differently from NumPy and the portable version. */
static inline float32x4x2_t scaled(const uint8_t *values, int x, const Scaling *scaling)
{
    const uint16x8_t eight = vmovl_u8(vld1_u8(values + x));
    const float *scale = scaling->scale + x % SCALING_PERIOD, *bias = scaling->bias + x % SCALING_PERIOD;
    return (float32x4x2_t){{vcvtq_f32_u32(vmovl_u16(vget_low_u16(eight))) * vld1q_f32(scale) + vld1q_f32(bias),
                            vcvtq_f32_u32(vmovl_high_u16(eight)) * vld1q_f32(scale + 4) + vld1q_f32(bias + 4)}};
}

static void to_float32(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    for (int x = 0; x < count; x += 8, out += 32) {
        const float32x4x2_t floats = scaled(values, x, scaling);
        if (x + 8 <= count)
            memcpy(out, &floats, sizeof floats);
        else
            memcpy(out, &floats, (size_t)(count - x) * 4);
    }
}

static void to_float16(const uint8_t *values, int count, const Scaling *scaling, char *out)
{
    for (int x = 0; x < count; x += 8, out += 16) {
        const float32x4x2_t floats = scaled(values, x, scaling);
        const float16x8_t halves = vcvt_high_f16_f32(vcvt_f16_f32(floats.val[0]), floats.val[1]);
        if (x + 8 <= count)
            memcpy(out, &halves, sizeof halves);
        else
            memcpy(out, &halves, (size_t)(count - x) * 2);
    }
}

const RowFunctions neon_rows = {"neon", NULL, across, down, interleave, to_float32, to_float16};

#endif
