/* The PixelFunctions, written once with the compiler's vector types and compiled for each instruction set.
 *
 * The including file defines LANES, TARGET (the attribute that selects the instruction set), the types Floats and
 * Ints, and the functions `smaller`, `larger`, `to_floats`, `truncated` and `gather`. With OWN_LOOK_UP, it also
 * brings its own `look_up`. */
#include <math.h>
#include <string.h>

#define INLINE TARGET __attribute__((always_inline)) static inline
#define EACH_VECTOR(at, canvas) \
    for (uint32_t *at = (canvas).pixels, *end = at + canvas_size(canvas); at < end; at += LANES)

typedef struct {
    Floats red, green, blue;
} Colours;

INLINE Floats floats(float value) { return value - (Floats){0}; }
INLINE Floats clamped(Floats values, float most) { return smaller(larger(values, floats(0)), floats(most)); }
INLINE Floats where(Ints mask, Floats yes, Floats no) { return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no)); }
INLINE Floats absolute(Floats values) { return (Floats)((Ints)values & INT32_MAX); }

INLINE Ints load(const uint32_t *at)
{
    Ints pixels;
    memcpy(&pixels, at, sizeof pixels);
    return pixels;
}

INLINE void store(uint32_t *at, Ints pixels) { memcpy(at, &pixels, sizeof pixels); }

INLINE Colours unpack(Ints pixels)
{
    return (Colours){to_floats(pixels & 255), to_floats(pixels >> 8 & 255), to_floats(pixels >> 16 & 255)};
}

INLINE Ints pack_in_range(Colours c) { return truncated(c.red) | truncated(c.green) << 8 | truncated(c.blue) << 16; }

INLINE Ints pack(Colours c, float rounding)
{
    return pack_in_range(
        (Colours){clamped(c.red + rounding, 255), clamped(c.green + rounding, 255), clamped(c.blue + rounding, 255)});
}

INLINE uint64_t sum_lanes(Ints values)
{
    uint64_t sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += (uint32_t)values[lane];
    return sum;
}

/* As Pillow rounds it. */
INLINE Ints grey_of(Ints pixels)
{
    return (19595 * (pixels & 255) + 38470 * (pixels >> 8 & 255) + 7471 * (pixels >> 16 & 255) + 0x8000) >> 16;
}

#ifndef OWN_LOOK_UP
TARGET static void look_up(Canvas canvas, const uint8_t tables[3][256])
{
    uint32_t shifted[3][256];
    for (int channel = 0; channel < 3; channel++)
        for (int value = 0; value < 256; value++)
            shifted[channel][value] = (uint32_t)tables[channel][value] << 8 * channel;
    EACH_VECTOR(at, canvas) {
        Ints pixels = load(at);
        store(at, gather(shifted[0], pixels & 255) | gather(shifted[1], pixels >> 8 & 255) |
                      gather(shifted[2], pixels >> 16 & 255));
    }
}
#endif

TARGET static void permute_channels(Canvas canvas, const uint8_t order[3])
{
    const int red = 8 * order[0], green = 8 * order[1], blue = 8 * order[2];
    EACH_VECTOR(at, canvas) {
        Ints pixels = load(at);
        store(at, (pixels >> red & 255) | (pixels >> green & 255) << 8 | (pixels >> blue & 255) << 16);
    }
}

TARGET static void to_grey(Canvas canvas)
{
    EACH_VECTOR(at, canvas)
        store(at, grey_of(load(at)) * 0x010101);
}

TARGET static void saturate(Canvas canvas, float factor)
{
    EACH_VECTOR(at, canvas) {
        Floats grey = to_floats(grey_of(load(at)));
        Colours c = unpack(load(at));
        c = (Colours){grey + factor * (c.red - grey), grey + factor * (c.green - grey), grey + factor * (c.blue - grey)};
        store(at, pack(c, 0));
    }
}

/* HSV, with the hue in sixths of the circle and still multiplied by the chroma. */
typedef struct {
    Floats hue, chroma, value;
} Hsv;

INLINE Hsv to_hsv(Colours c)
{
    Floats value = larger(c.red, larger(c.green, c.blue)), chroma = value - smaller(c.red, smaller(c.green, c.blue));
    Floats hue = where(c.green == value, c.blue - c.red + 2 * chroma, c.red - c.green + 4 * chroma);
    hue = where(c.red == value, c.green - c.blue, hue);
    return (Hsv){where(hue < 0, hue + 6 * chroma, hue), chroma, value};
}

/* A channel has the full value within a sixth of its own hue, and loses the chroma over the next sixth. */
INLINE Floats channel_of(Floats sixths, Floats chroma, Floats value, float own_hue)
{
    Floats distance = absolute(sixths - own_hue);
    return value - chroma * clamped(smaller(distance, 6 - distance) - 1, 1);
}

INLINE Colours from_hsv(Floats sixths, Floats chroma, Floats value)
{
    return (Colours){channel_of(sixths, chroma, value, 0), channel_of(sixths, chroma, value, 2),
                     channel_of(sixths, chroma, value, 4)};
}

/* Through hue and saturation as bytes, as Pillow's HSV holds them. */
TARGET static void shift_hue(Canvas canvas, int steps)
{
    EACH_VECTOR(at, canvas) {
        Hsv hsv = to_hsv(unpack(load(at)));
        Ints hue = (truncated(hsv.hue * 42.5f / larger(hsv.chroma, floats(1))) + steps) & 255;
        Ints saturation = truncated(hsv.chroma * 255 / larger(hsv.value, floats(1)));
        Floats chroma = hsv.value * to_floats(saturation) * (1.0f / 255);
        store(at, pack(from_hsv(to_floats(hue) * (6.0f / 255), chroma, hsv.value), 0.5f));
    }
}

/* In sixths of the circle, from 0 to 6. `turn` is in that range too. */
INLINE Floats turned_hue(Hsv hsv, float turn)
{
    const Floats sixths = hsv.hue / larger(hsv.chroma, floats(1e-12f)) + turn;
    return where(sixths >= 6, sixths - 6, sixths);
}

TARGET static void apply_hsv_gain(Canvas canvas, const HsvGain *gain)
{
    const float turn = (float)(6 * (gain->shift - floor(gain->shift)));
    const float saturation_gain = (float)fmax(gain->saturation, 0), value_gain = (float)fmax(gain->value, 0);
    EACH_VECTOR(at, canvas) {
        const Hsv hsv = to_hsv(unpack(load(at)));
        const Floats saturation = smaller(hsv.chroma * saturation_gain / larger(hsv.value, floats(1)), floats(1));
        const Floats value = smaller(hsv.value * value_gain, floats(255));
        store(at, pack_in_range(from_hsv(turned_hue(hsv, turn), value * saturation, value + 0.5f)));
    }
}

INLINE Floats luma_of(Colours c) { return 0.299f * c.red + 0.587f * c.green + 0.114f * c.blue; }

/* A jitter makes one change to this many vectors before the next, so that the processor can overlap them. */
#define BLOCK 32

/* Reads up to BLOCK vectors from `at`, and makes the first `count` changes. Returns how many vectors there are. */
INLINE int jitter_block(const uint32_t *at, const uint32_t *end, const Jitter *jitter, int count, float mean, Colours *block)
{
    const int size = end - at < BLOCK * LANES ? (int)(end - at + LANES - 1) / LANES : BLOCK;
    for (int i = 0; i < size; i++)
        block[i] = unpack(load(at + i * LANES));
    for (int change = 0; change < count; change++) {
        const float amount = jitter->amounts[change], turn = 6 * (amount < 0 ? amount + 1 : amount);
        const OpKind kind = jitter->kinds[change];
        const Floats level = floats(kind == CONTRAST ? mean : 0);
        for (int i = 0; kind == HUE && i < size; i++) {
            Hsv hsv = to_hsv(block[i]);
            block[i] = from_hsv(turned_hue(hsv, turn), hsv.chroma, hsv.value);
        }
        for (int i = 0; kind != HUE && i < size; i++) {
            const Colours c = block[i];
            const Floats rest = (kind == SATURATION ? luma_of(c) : level) * (1 - amount);
            block[i] = (Colours){clamped(c.red * amount + rest, 255), clamped(c.green * amount + rest, 255),
                                 clamped(c.blue * amount + rest, 255)};
        }
    }
    return size;
}

/* Sums the grey after `count` changes in 256ths, or Pillow's grey without `jitter`. In whole numbers, so that the
 * number of lanes does not show. */
INLINE uint64_t sum_of_greys(Canvas canvas, const Jitter *jitter, int count)
{
    uint32_t *end = canvas.pixels + canvas_size(canvas);
    memset(end, 0, LANES * sizeof *end);
    uint64_t total = 0;
    for (const uint32_t *at = canvas.pixels; at < end; at += BLOCK * LANES) {
        Colours block[BLOCK];
        Ints sums = {0};
        for (int i = 0, size = jitter ? jitter_block(at, end, jitter, count, 0, block) : 0; i < size; i++)
            sums += truncated(clamped(luma_of(block[i]), 255) * 256 + 0.5f);
        for (int i = 0; !jitter && i < BLOCK * LANES && i < end - at; i += LANES)
            sums += grey_of(load(at + i));
        total += sum_lanes(sums);
    }
    return total;
}

TARGET static uint64_t sum_grey(Canvas canvas) { return sum_of_greys(canvas, NULL, 0); }

TARGET static void jitter(Canvas canvas, const Jitter *op)
{
    float mean = 0;
    for (int i = 0; i < op->count; i++)
        if (op->kinds[i] == CONTRAST)
            mean = (float)((double)sum_of_greys(canvas, op, i) / 256 / (double)canvas_size(canvas));
    for (uint32_t *at = canvas.pixels, *end = at + canvas_size(canvas); at < end; at += BLOCK * LANES) {
        Colours block[BLOCK];
        for (int i = 0, size = jitter_block(at, end, op, op->count, mean, block); i < size; i++)
            store(at + i * LANES, pack(block[i], 0.5f));
    }
}

/* A plain loop, which the compiler turns into vector code. */
TARGET static void sharpen_row(const uint8_t *restrict row, ptrdiff_t row_step, int count, float factor,
                               uint8_t *restrict out)
{
    const uint8_t *above = row - row_step, *below = row + row_step;
    for (int i = 0; i < count; i++) {
        uint16_t sum = (uint16_t)(above[i - 4] + above[i] + above[i + 4] + row[i - 4] + 5 * row[i] + row[i + 4] +
                                  below[i - 4] + below[i] + below[i + 4] + 6);
        int smooth = (uint16_t)(sum / 13);
        out[i] = (uint8_t)min_int(max_int((int)((float)smooth + factor * (float)(row[i] - smooth)), 0), 255);
    }
}

/* The source positions of the taps along one axis, and their weights. Four taps are the cubic that Pillow warps
 * with, which is sharper than the one that it resizes with. */
INLINE void find_taps(Floats position, int taps, int extent, Ints *places, Floats *weights)
{
    position = smaller(larger(position, floats(-1)), floats((float)extent));
    Floats whole = to_floats(truncated(position + 1) - 1), d = position - whole, dd = d * d, ddd = dd * d;
    for (int tap = 0; tap < taps; tap++)
        places[tap] = truncated(clamped(whole + (float)(tap - taps / 4), (float)(extent - 1)));
    if (taps == 4) {
        weights[0] = 2 * dd - d - ddd, weights[1] = 1 - 2 * dd + ddd;
        weights[2] = d + dd - ddd, weights[3] = ddd - dd;
    } else {
        weights[0] = taps == 2 ? 1 - d : floats(1), weights[1] = d;
    }
}

INLINE Colours add_weighted(Colours sum, Colours c, Floats weight)
{
    return (Colours){sum.red + c.red * weight, sum.green + c.green * weight, sum.blue + c.blue * weight};
}

INLINE void warp_with(Canvas source, const WarpRow row, int count, uint32_t *out, int x_taps, int y_taps)
{
    Floats index;
    for (int lane = 0; lane < LANES; lane++)
        index[lane] = (float)lane;
    for (int x = 0; x < count; x += LANES, index += (float)LANES) {
        Ints columns[4], rows[4];
        Floats across[4], down[4];
        find_taps(row.x + index * row.x_step, x_taps, source.width, columns, across);
        find_taps(row.y + index * row.y_step, y_taps, source.height, rows, down);
        Colours sum = {{0}, {0}, {0}};
#pragma GCC unroll 4
        for (int j = 0; j < y_taps; j++) {
            Colours line = {{0}, {0}, {0}};
            Ints start = rows[j] * source.width;
#pragma GCC unroll 4
            for (int i = 0; i < x_taps; i++)
                line = add_weighted(line, unpack(gather(source.pixels, start + columns[i])), across[i]);
            sum = add_weighted(sum, line, down[j]);
        }
        store(out + x, pack(sum, row.rounding));
    }
}

TARGET static void warp_row(Canvas source, const WarpRow *row, int count, uint32_t *out)
{
#define CASE(x, y)                                \
    if (row->x_taps == x && row->y_taps == y)     \
        warp_with(source, *row, count, out, x, y)
    CASE(2, 1);
    CASE(1, 2);
    CASE(2, 2);
    CASE(4, 1);
    CASE(1, 4);
    CASE(4, 4);
}

#define PIXEL_FUNCTIONS \
    {look_up, sum_grey, to_grey, saturate, shift_hue, jitter, apply_hsv_gain, permute_channels, sharpen_row, warp_row}
