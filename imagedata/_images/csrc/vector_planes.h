/* The inverse DCT and the colour conversion in vectors. plane_functions_portable.c has their references.
 *
 * The including file defines TARGET, BLOCKS (a vector has 16 bytes for each), the types Shorts and Ints, and these
 * functions, which work within each 16 bytes:
 *   multiply_pairs     multiplies shorts, and adds each two neighbouring products
 *   share_of           multiplies shorts by a number of 2^15ths, and rounds
 *   to_shorts          packs the ints of two vectors, with saturation
 *   to_bytes           packs 4 x 4 shorts likewise, and transposes them
 *   zip_low, zip_high  interleave the ints of two vectors' first or second halves
 *   pair_low, pair_high  do that with shorts
 * And these:
 *   load_samples       widens bytes to shorts
 *   store_pixels       saturates three vectors to bytes, and interleaves them as RGB_PADDED
 *   store_two_rows     stores the first eight of each 16 bytes side by side, and the others a row further */

#define INLINE TARGET __attribute__((always_inline)) static inline

INLINE Ints weigh_pairs(Shorts pairs, int first, int second)
{
    return multiply_pairs(pairs, (Shorts)((int32_t)((uint16_t)first | (uint32_t)second << 16) + (Ints){0}));
}

INLINE Ints weigh(Shorts pairs, int sample, int first, int second)
{
    return weigh_pairs(pairs, cosines[sample][first], cosines[sample][second]);
}

/* Four transforms for each block, from the frequencies in pairs to eight samples. */
INLINE void transform(const Shorts pairs[4], int32_t offset, int shift, Ints samples[8])
{
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) {
        const Ints level = weigh(pairs[0], i, 0, 4) + offset, swing = weigh(pairs[1], i, 2, 6);
#pragma GCC unroll 2
        for (int side = 0; side < 2; side++) {
            const int sample = side ? 3 - i : i;
            const Ints even = side ? level - swing : level + swing;
            const Ints odd = weigh(pairs[2], sample, 1, 3) + weigh(pairs[3], sample, 5, 7);
            samples[sample] = (even + odd) >> shift;
            samples[7 - sample] = (even - odd) >> shift;
        }
    }
}

INLINE void transpose(const Ints rows[4], Shorts columns[4])
{
    const Ints a = zip_low(rows[0], rows[2]), b = zip_low(rows[1], rows[3]);
    const Ints c = zip_high(rows[0], rows[2]), d = zip_high(rows[1], rows[3]);
    columns[0] = (Shorts)zip_low(a, b), columns[1] = (Shorts)zip_high(a, b);
    columns[2] = (Shorts)zip_low(c, d), columns[3] = (Shorts)zip_high(c, d);
}

INLINE void transform_blocks(BlockGroup *group, const BlockGroup *steps, int first, uint8_t *out, size_t row_step)
{
    Shorts pairs[4];
    Ints halves[2][8], rows[4], columns[8];
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            Shorts *slice = (Shorts *)group->slices[4 * half + i][first];
            pairs[i] = *slice * *(const Shorts *)steps->slices[4 * half + i][first];
            *slice = (Shorts){0};
        }
        transform(pairs, 1 << (COLUMN_SHIFT - 1), COLUMN_SHIFT, halves[half]);
    }
#pragma GCC unroll 2
    for (int top = 0; top < BLOCK_SIDE; top += 4, out += 4 * row_step) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            rows[i] = (Ints)to_shorts(halves[0][top + i], halves[1][top + i]);
        transpose(rows, pairs);
        transform(pairs, (128 << ROW_SHIFT) + (1 << (ROW_SHIFT - 1)), ROW_SHIFT, columns);
        const Ints left = to_bytes(to_shorts(columns[0], columns[1]), to_shorts(columns[2], columns[3]));
        const Ints right = to_bytes(to_shorts(columns[4], columns[5]), to_shorts(columns[6], columns[7]));
        store_two_rows(zip_low(left, right), out, row_step);
        store_two_rows(zip_high(left, right), out + 2 * row_step, row_step);
    }
}

TARGET static void inverse_dct(BlockGroup *groups, int count, const BlockGroup *steps, uint8_t *out, size_t row_step)
{
    for (int block = 0; block < count * GROUP_BLOCKS; block += BLOCKS)
        transform_blocks(groups + block / GROUP_BLOCKS, steps, block % GROUP_BLOCKS, out + block * BLOCK_SIDE, row_step);
}

/* Whole multiples are taken out of the factors, so that the rest fits a short. Halving red's changes no result. */
TARGET static void ycc_to_rgb(const uint8_t *luma, const uint8_t *blue, const uint8_t *red, int count, uint32_t *out)
{
    enum { ONE = 1 << 16 };
    for (int x = 0; x < count; x += 8 * BLOCKS) {
        const Shorts y = load_samples(luma + x), cb = load_samples(blue + x) - 128, cr = load_samples(red + x) - 128;
        const Ints low = weigh_pairs(pair_low(cb, cr), GREEN_BY_CB, GREEN_BY_CR + ONE) + ONE / 2;
        const Ints high = weigh_pairs(pair_high(cb, cr), GREEN_BY_CB, GREEN_BY_CR + ONE) + ONE / 2;
        store_pixels(y + cr + share_of(cr, (RED_BY_CR - ONE) / 2), y - cr + to_shorts(low >> 16, high >> 16),
                     y + cb + cb + share_of(cb, (BLUE_BY_CB - 2 * ONE) / 2), out + x);
    }
}
