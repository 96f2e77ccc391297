/* Writes a colour, or normal noise, into a rectangle of an output. */
#include <math.h>
#include <string.h>

#include "ops.h"

#define NOISE_BITS 12
#define RUN 256 /* values that are made at a time, in a loop that the compiler turns into vector code */

/* Evenly spaced quantiles of the normal distribution: drawing one is many times faster than computing a value. */
static float quantiles[1 << NOISE_BITS];

void erase_init(void)
{
    const int count = 1 << NOISE_BITS;
    double x = 0;
    for (int i = count / 2; i < count; i++) {
        for (int step = 0; step < (i < count - 64 ? 2 : 8); step++) /* Newton's method, from the quantile before */
            x -= (erfc(-x / M_SQRT2) / 2 - (i + 0.5) / count) * sqrt(2 * M_PI) * exp(x * x / 2);
        quantiles[i] = (float)x;
        quantiles[count - 1 - i] = (float)-x;
    }
}

/* The finalizer of MurmurHash3, on a counter. reference.py has its twin. */
static inline uint32_t noise_index(uint32_t seed, uint32_t counter)
{
    uint32_t bits = seed + counter * 0x9E3779B9u;
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    return (bits ^ bits >> 13) * 0xC2B2AE35u >> (32 - NOISE_BITS);
}

/* As torch's cast does, bytes drop the fraction and wrap round. */
static void write_values(const float *values, int count, Number number, char *out, ptrdiff_t step)
{
    if (number == FLOAT32)
        for (int x = 0; x < count; x++)
            memcpy(out + x * step, &values[x], sizeof *values);
    else if (number == FLOAT16)
        for (int x = 0; x < count; x++)
            memcpy(out + x * step, &(uint16_t){half_of(values[x])}, sizeof(uint16_t));
    else
        for (int x = 0; x < count; x++)
            *(uint8_t *)(out + x * step) = (uint8_t)(int)values[x];
}

/* `size` is a constant at each call. A narrow margin is filled down its columns, in few and long loops. */
__attribute__((always_inline)) static inline void
fill(const Output *out, char *corner, int height, int width, const char *number, size_t size)
{
    const ptrdiff_t row_step = out->row_step, pixel_step = out->pixel_step;
    char value[sizeof(float)];
    memcpy(value, number, size);
    for (int x = 0; width < 8 && x < width; x++)
        for (int y = 0; y < height; y++)
            memcpy(corner + y * row_step + x * pixel_step, value, size);
    for (int y = 0; width >= 8 && y < height; y++, corner += row_step)
        if (pixel_step == (ptrdiff_t)size)
            for (size_t x = 0; x < (size_t)width; x++)
                memcpy(corner + x * size, value, size);
        else
            for (int x = 0; x < width; x++)
                memcpy(corner + x * pixel_step, value, size);
}

static void write_colour(const Output *out, char *corner, const Erase *op, float value)
{
    char number[sizeof(float)];
    write_values(&value, 1, out->number, number, 0);
    if (out->number == FLOAT32)
        fill(out, corner, op->height, op->width, number, 4);
    else if (out->number == FLOAT16)
        fill(out, corner, op->height, op->width, number, 2);
    else
        fill(out, corner, op->height, op->width, number, 1);
}

static void write_noise(const Output *out, char *corner, const Erase *op, int channel)
{
    const float value = op->values[channel], deviation = op->deviations[channel];
    float values[RUN];
    for (int y = 0; y < op->height; y++)
        for (int x = 0; x < op->width; x += RUN) {
            const int count = min_int(op->width - x, RUN);
            const uint32_t counter = ((uint32_t)channel * (uint32_t)op->height + (uint32_t)y) * (uint32_t)op->width + (uint32_t)x;
            for (int i = 0; i < count; i++)
                values[i] = value + deviation * quantiles[noise_index(op->seed, counter + (uint32_t)i)];
            write_values(values, count, out->number, corner + y * out->row_step + x * out->pixel_step, out->pixel_step);
        }
}

void erase(const Output *out, int channels, const Erase *op)
{
    for (int channel = 0; channel < out->channels; channel++) {
        char *corner = out->data + channel * out->channel_step + op->top * out->row_step + op->left * out->pixel_step;
        if (op->deviations[channel % channels] != 0)
            write_noise(out, corner, op, channel % channels);
        else
            write_colour(out, corner, op, op->values[channel % channels]);
    }
}
