/* The PlaneFunctions over rows. They are plain loops of a fixed length, which the compiler turns into the vector code
 * of each instruction set. The including file defines TARGET and `inverse_dct`. */
#include <string.h>

TARGET static void blend(const uint8_t *restrict near, const uint8_t *restrict far, int bias, int count, uint8_t *restrict out)
{
    for (; count > 0; count -= PLANE_RUN, near += PLANE_RUN, far += PLANE_RUN, out += PLANE_RUN)
        for (int i = 0; i < PLANE_RUN; i++)
            out[i] = (uint8_t)((uint16_t)(3 * near[i] + far[i] + bias) >> 2);
}

TARGET static void blend_and_widen(const uint8_t *restrict near, const uint8_t *restrict far, int left_bias, int right_bias,
                                   int count, uint8_t *restrict out)
{
    for (; count > 0; count -= PLANE_RUN, near += PLANE_RUN, far += PLANE_RUN, out += 2 * PLANE_RUN)
        for (int i = 0; i < PLANE_RUN; i++) {
            const uint16_t own = (uint16_t)(3 * (3 * near[i] + far[i]));
            const uint16_t left = (uint16_t)(own + 3 * near[i - 1] + far[i - 1] + left_bias) >> 4;
            const uint16_t right = (uint16_t)(own + 3 * near[i + 1] + far[i + 1] + right_bias) >> 4;
            memcpy(out + 2 * i, &(uint16_t){(uint16_t)(left | right << 8)}, 2);
        }
}

/* `across` is a constant at each call. */
TARGET __attribute__((always_inline)) static inline void
average_by(const uint8_t *restrict samples, size_t row_step, int across, int down, int count, uint8_t *restrict out)
{
    const int shift = __builtin_ctz((unsigned)(across * down)), half = (across * down) / 2;
    for (; count > 0; count -= PLANE_RUN, samples += across * PLANE_RUN, out += PLANE_RUN) {
        uint16_t columns[BLOCK_SIDE * PLANE_RUN];
        for (int i = 0; i < across * PLANE_RUN; i++)
            columns[i] = samples[i];
        for (size_t y = 1; y < (size_t)down; y++)
            for (int i = 0; i < across * PLANE_RUN; i++)
                columns[i] += samples[y * row_step + (size_t)i];
        for (int i = 0; i < PLANE_RUN; i++) {
            /* Ties go up and down in turn, so that the picture gets no brighter. */
            uint16_t sum = (uint16_t)(half - (i & 1));
            for (int x = 0; x < across; x++)
                sum += columns[across * i + x];
            out[i] = (uint8_t)(sum >> shift);
        }
    }
}

TARGET static void average(const uint8_t *samples, size_t row_step, int across, int down, int count, uint8_t *out)
{
    if (across == 1)
        average_by(samples, row_step, 1, down, count, out);
    else if (across == 2)
        average_by(samples, row_step, 2, down, count, out);
    else if (across == 4)
        average_by(samples, row_step, 4, down, count, out);
    else
        average_by(samples, row_step, 8, down, count, out);
}

TARGET static inline uint16_t clamped_sample(int16_t value)
{
    value = value < 0 ? 0 : value;
    return (uint16_t)(value > 255 ? 255 : value);
}

/* value * factor / 2^16, rounded, in steps that each fit 16 bits. */
TARGET static inline int16_t share_of(int16_t value, int16_t factor)
{
    return (int16_t)((int16_t)((int16_t)((int16_t)(2 * value) * factor >> 16) + 1) >> 1);
}

/* JFIF's factors of 1.402, -0.344, -0.714 and 1.772, each as a whole number and a share of at most a half. */
TARGET static void ycc_to_rgb(const uint8_t *restrict luma, const uint8_t *restrict blue, const uint8_t *restrict red,
                              int count, uint32_t *restrict out)
{
    for (; count > 0; count -= PLANE_RUN, luma += PLANE_RUN, blue += PLANE_RUN, red += PLANE_RUN, out += PLANE_RUN)
        for (int i = 0; i < PLANE_RUN; i++) {
            const int16_t y = luma[i], cb = (int16_t)(blue[i] - 128), cr = (int16_t)(red[i] - 128);
            const uint16_t r = clamped_sample((int16_t)(y + cr + share_of(cr, 26345)));
            const uint16_t g = clamped_sample((int16_t)(y - cr + (int16_t)((18734 * cr - 22554 * cb + 32768) >> 16)));
            const uint16_t b = clamped_sample((int16_t)(y + 2 * cb + share_of(cb, -14942)));
            out[i] = (uint16_t)(r | g << 8) | (uint32_t)b << 16;
        }
}

#define PLANE_FUNCTIONS {inverse_dct, blend, blend_and_widen, average, ycc_to_rgb}
