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

/* Data can be folded into later data by carry-less multiplication, which leaves the CRC as it is. For a distance of n
 * bits, the factors are x^(n - 32) and x^(n + 32), modulo the polynomial. */
#define FACTORS_FOR_16_BYTES _mm_set_epi64x(0x0CCAA009E, 0x1751997D0)
#define FACTORS_FOR_64_BYTES _mm_set_epi64x(0x1C6E41596, 0x154442BD4)
#define FACTORS_FOR_256_BYTES _mm_set_epi64x(0x1322D1430, 0x11542778A)
#define PCLMUL __attribute__((target("pclmul")))
#define WIDE_PCLMUL __attribute__((target("pclmul,avx512f,vpclmulqdq")))

PCLMUL static inline __m128i fold(__m128i data, __m128i factors, __m128i into)
{
    return _mm_clmulepi64_si128(data, factors, 0x00) ^ _mm_clmulepi64_si128(data, factors, 0x11) ^ into;
}

/* `folded` holds the 64 bytes before `at`. */
PCLMUL static inline uint32_t finish_folding(__m128i folded[4], const uint8_t *at, const uint8_t *end)
{
    for (; end - at >= 64; at += 64)
        for (int i = 0; i < 4; i++)
            folded[i] = fold(folded[i], FACTORS_FOR_64_BYTES, _mm_loadu_si128((const __m128i_u *)at + i));
    __m128i last = folded[0];
    for (int i = 1; i < 4; i++)
        last = fold(last, FACTORS_FOR_16_BYTES, folded[i]);
    for (; end - at >= 16; at += 16)
        last = fold(last, FACTORS_FOR_16_BYTES, _mm_loadu_si128((const __m128i_u *)at));
    return add_by_tables(add_by_tables(0, (const uint8_t *)&last, (const uint8_t *)(&last + 1)), at, end);
}

PCLMUL static uint32_t add_by_folding(uint32_t crc, const uint8_t *at, const uint8_t *end)
{
    __m128i folded[4];
    memcpy(folded, at, sizeof folded);
    folded[0] ^= _mm_cvtsi32_si128((int)crc);
    return finish_folding(folded, at + sizeof folded, end);
}

WIDE_PCLMUL static inline __m512i fold_wide(__m512i data, __m128i factors, __m512i into)
{
    const __m512i all = _mm512_broadcast_i32x4(factors);
    return _mm512_clmulepi64_epi128(data, all, 0x00) ^ _mm512_clmulepi64_epi128(data, all, 0x11) ^ into;
}

WIDE_PCLMUL static uint32_t add_by_wide_folding(uint32_t crc, const uint8_t *at, const uint8_t *end)
{
    __m512i wide[4];
    memcpy(wide, at, sizeof wide);
    wide[0] ^= _mm512_maskz_set1_epi32(1, (int)crc);
    for (at += sizeof wide; (size_t)(end - at) >= sizeof wide; at += sizeof wide)
        for (int i = 0; i < 4; i++)
            wide[i] = fold_wide(wide[i], FACTORS_FOR_256_BYTES, _mm512_loadu_si512(at + 64 * i));
    for (int i = 1; i < 4; i++)
        wide[0] = fold_wide(wide[0], FACTORS_FOR_64_BYTES, wide[i]);
    __m128i folded[4];
    memcpy(folded, wide, sizeof folded);
    return finish_folding(folded, at, end);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

/* In assembly, since GCC and Clang name this extension and its functions differently. */
static uint32_t add_by_instruction(uint32_t crc, const uint8_t *at, const uint8_t *end)
{
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        __asm__(".arch_extension crc\n\tcrc32x %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    }
    return add_by_tables(crc, at, end);
}
#endif

uint32_t crc32_of(Bytes bytes)
{
    const uint8_t *end = bytes.data + bytes.size;
#ifdef __x86_64__
    if (bytes.size >= 512 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
        return ~add_by_wide_folding(UINT32_MAX, bytes.data, end);
    if (bytes.size >= 64 && __builtin_cpu_supports("pclmul"))
        return ~add_by_folding(UINT32_MAX, bytes.data, end);
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_CRC32)
        return ~add_by_instruction(UINT32_MAX, bytes.data, end);
#endif
    return ~add_by_tables(UINT32_MAX, bytes.data, end);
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
