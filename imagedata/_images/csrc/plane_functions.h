/* The PlaneFunctions that scale rows. They are plain loops of a fixed length, which the compiler turns into the vector code
 * of each instruction set. The including file defines TARGET and the other functions. */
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

#define PLANE_FUNCTIONS {inverse_dct, blend, blend_and_widen, average, ycc_to_rgb}
