#include "checksums.h"

#include <string.h>

#define CRC_STEP 8
#define ADLER_MODULUS 65521

/* What a byte adds to the CRC, by the number of bytes that follow it. */
static uint32_t crc_tables[CRC_STEP][256];

void checksums_init(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int following = 0; following < CRC_STEP; following++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
            crc_tables[following][byte] = crc;
        }
    }
}

static uint32_t add_by_tables(uint32_t crc, const uint8_t *at, const uint8_t *end)
{
    for (; end - at >= CRC_STEP; at += CRC_STEP) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
        for (int i = 0; i < CRC_STEP; i++)
            crc ^= crc_tables[CRC_STEP - 1 - i][word >> 8 * i & 255];
    }
    for (; at < end; at++)
        crc = crc >> 8 ^ crc_tables[0][(crc ^ *at) & 255];
    return crc;
}

#ifdef __x86_64__
#include <immintrin.h>

/* Folds each 64 bytes into the next 64 by carry-less multiplication, which leaves the CRC as it is. */
__attribute__((target("pclmul"))) static uint32_t add_by_folding(uint32_t crc, const uint8_t *at, const uint8_t *end)
{
    const __m128i factors = _mm_set_epi64x(0x1C6E41596, 0x154442BD4); /* x^480 and x^544, modulo the polynomial */
    __m128i folded[4];
    memcpy(folded, at, sizeof folded);
    folded[0] ^= _mm_cvtsi32_si128((int)crc);
    for (at += sizeof folded; (size_t)(end - at) >= sizeof folded; at += sizeof folded)
        for (int i = 0; i < 4; i++)
            folded[i] = _mm_clmulepi64_si128(folded[i], factors, 0x00) ^ _mm_clmulepi64_si128(folded[i], factors, 0x11) ^
                        _mm_loadu_si128((const __m128i_u *)at + i);
    return add_by_tables(add_by_tables(0, (const uint8_t *)folded, (const uint8_t *)(folded + 4)), at, end);
}
#endif

uint32_t crc32_of(Bytes bytes)
{
#ifdef __x86_64__
    if (bytes.size >= 128 && __builtin_cpu_supports("pclmul"))
        return ~add_by_folding(UINT32_MAX, bytes.data, bytes.data + bytes.size);
#endif
    return ~add_by_tables(UINT32_MAX, bytes.data, bytes.data + bytes.size);
}

FOR_EACH_PROCESSOR("avx2") static uint32_t add_in_tiles(uint32_t adler, Bytes bytes)
{
    /* Columns are summed apart, which the compiler turns into vector code. So few rows keep the sums within 15 bits. */
    enum { COLUMNS = 32, ROWS = 16, TILE = ROWS * COLUMNS };
    uint32_t low = adler & 0xFFFF, high = adler >> 16;
    const uint8_t *at = bytes.data, *end = at + bytes.size;
    while (end - at >= COLUMNS) {
        const int rows = end - at >= TILE ? ROWS : (int)(end - at) / COLUMNS;
        int16_t sums[COLUMNS] = {0}, earlier[COLUMNS] = {0};
        for (int row = 0; row < rows; row++, at += COLUMNS)
            for (int i = 0; i < COLUMNS; i++)
                earlier[i] += sums[i], sums[i] += at[i];
        int total = 0, weighted = 0;
        for (int i = 0; i < COLUMNS; i++)
            total += sums[i], weighted += COLUMNS * earlier[i] + (int16_t)(COLUMNS - i) * sums[i];
        high = (high + low * (uint32_t)(rows * COLUMNS) + (uint32_t)weighted) % ADLER_MODULUS;
        low = (low + (uint32_t)total) % ADLER_MODULUS;
    }
    for (; at < end; at++)
        high += low += *at;
    return high % ADLER_MODULUS << 16 | low % ADLER_MODULUS;
}

uint32_t add_to_adler32(uint32_t adler, Bytes bytes) { return add_in_tiles(adler, bytes); }
