/* Lookup tables for the Huffman codes of a deflate block. Bits come lowest first. */
#pragma once

#include "pass.h"

#define MAX_CODE_LENGTH 15
#define MAX_LOOKUP_BITS 12
#define MAX_SYMBOLS 288

/* An entry's low 6 bits are the number of bits that it takes, and the next two count its literals. Up to three of those
 * fill the other bytes, since photos are mostly literals with short codes. An entry without any holds its code's length
 * from bit 8, one of the flags or none, and a value from bit 16. The bits that follow the code are added to that. */
typedef uint32_t Entry;
enum { ONE_LITERAL = 1 << 6, LITERALS = 3 << 6, BLOCK_END = 1 << 12, NOT_FOUND = 1 << 13 };

typedef enum { LITERALS_AND_LENGTHS, DISTANCES, CODE_LENGTHS } Alphabet;

typedef struct {
    Entry lookup[1 << MAX_LOOKUP_BITS];
    Alphabet alphabet;
    uint16_t counts[MAX_CODE_LENGTH + 1]; /* of the codes of each length */
    uint16_t symbols[MAX_SYMBOLS];        /* in the order of their codes */
} Code;

/* From the length of each symbol's code. Returns false for lengths that make no code, by zlib's rules. */
bool code_init(Code *self, Alphabet alphabet, const uint8_t *lengths, int count, int lookup_bits);

/* For where the lookup has NOT_FOUND: the entry of a longer code, or NOT_FOUND again. */
Entry code_search(const Code *self, uint64_t bits);

static inline uint32_t value_in(Entry entry, uint64_t bits)
{
    return (entry >> 16) + (uint32_t)((bits & ~(UINT64_MAX << (entry & 63))) >> (entry >> 8 & 15));
}
