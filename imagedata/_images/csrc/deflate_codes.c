#include "deflate_codes.h"

#include <string.h>

static inline Entry entry_of(Alphabet alphabet, unsigned symbol, unsigned length)
{
    unsigned value = symbol, extra = 0;
    if (alphabet == LITERALS_AND_LENGTHS) {
        if (symbol < 256)
            return length | ONE_LITERAL | symbol << 8;
        if (symbol == 256 || symbol > 285)
            return symbol == 256 ? length | BLOCK_END : NOT_FOUND;
        const unsigned rank = symbol - 257;
        extra = rank < 4 || rank == 28 ? 0 : rank / 4 - 1;
        value = rank == 28 ? 258 : 3 + (rank < 4 ? rank : (4 + rank % 4) << extra);
    } else if (alphabet == DISTANCES) {
        if (symbol > 29)
            return NOT_FOUND;
        extra = symbol < 2 ? 0 : symbol / 2 - 1;
        value = 1 + (symbol < 2 ? symbol : (2 + symbol % 2) << extra);
    }
    return (length + extra) | length << 8 | value << 16;
}

/* Neighbours often have codes of one length, and counting them in one place would make each wait for the one before.
 * So the symbols are taken in PARTS that advance together. */
static bool sort_symbols(Code *self, const uint8_t *given, int count)
{
    enum { PARTS = 4 };
    const int part_size = (count + PARTS - 1) / PARTS;
    uint8_t lengths[MAX_SYMBOLS + PARTS];
    memset((uint8_t *)memcpy(lengths, given, (size_t)count) + count, 0, PARTS);
    int counts[MAX_CODE_LENGTH + 1][PARTS] = {{0}}, starts[MAX_CODE_LENGTH + 1][PARTS], used = 0, unused_codes = 1;
    for (int i = 0; i < part_size; i++)
        for (int part = 0; part < PARTS; part++)
            counts[lengths[part * part_size + i]][part]++;
    for (int length = 1; length <= MAX_CODE_LENGTH; length++) {
        for (int part = 0; part < PARTS; used += counts[length][part++])
            starts[length][part] = used;
        self->counts[length] = (uint16_t)(used - starts[length][0]);
        unused_codes = 2 * unused_codes - self->counts[length];
    }
    for (int part = 0, start = used; part < PARTS; start += counts[0][part++])
        starts[0][part] = start;
    for (int i = 0; i < part_size; i++)
        for (int part = 0; part < PARTS; part++)
            self->symbols[starts[lengths[part * part_size + i]][part]++] = (uint16_t)(part * part_size + i);
    return unused_codes == 0 || (self->alphabet != CODE_LENGTHS && used <= 1 && used == self->counts[1]);
}

/* Sequences of equally many literals, listed by the total length of their codes. */
typedef struct {
    uint16_t codes[1 << MAX_LOOKUP_BITS];
    Entry entries[1 << MAX_LOOKUP_BITS];
    int starts[MAX_LOOKUP_BITS + 2];
} Sequences;

/* Enters each of `heads` followed by a literal, where they come to `length` bits, and lists them in `joined`. */
__attribute__((always_inline)) static inline void
join(Entry *lookup, const Sequences *heads, int head_size, const Sequences *singles, int length, Sequences *joined)
{
    int count = joined ? joined->starts[length] : 0;
    for (int head_length = 1; head_length < length; head_length++) {
        const int start = singles->starts[length - head_length], end = singles->starts[length - head_length + 1];
        for (int i = heads->starts[head_length], last = heads->starts[head_length + 1]; start < end && i < last; i++) {
            const unsigned head_code = heads->codes[i];
            const Entry head = heads->entries[i] + ONE_LITERAL + (Entry)(length - head_length);
            for (int j = start; j < end; j++) {
                const unsigned code = head_code | (unsigned)singles->codes[j] << head_length;
                const Entry entry = lookup[code] = head | (singles->entries[j] & 0xFF00) << 8 * head_size;
                if (joined)
                    joined->codes[count] = (uint16_t)code, joined->entries[count++] = entry;
            }
        }
    }
    if (joined)
        joined->starts[length + 1] = count;
}

/* A code that fills MAX_LOOKUP_BITS from the top, as it comes in the data. */
static inline unsigned reversed(unsigned code)
{
    static const uint8_t nibbles[] = {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15};
    _Static_assert(MAX_LOOKUP_BITS == 12, "a code has three nibbles");
    return (unsigned)(nibbles[code & 15] << 8 | nibbles[code >> 4 & 15] << 4 | nibbles[code >> 8]);
}

/* The table grows by a bit at a time. Each step repeats what is there, and adds the codes of just that length. */
bool code_init(Code *self, Alphabet alphabet, const uint8_t *lengths, int count, int lookup_bits)
{
    self->alphabet = alphabet;
    if (!sort_symbols(self, lengths, count))
        return false;
    Sequences singles, pairs;
    singles.starts[1] = pairs.starts[1] = 0;
    Entry *lookup = self->lookup;
    const uint16_t *symbol = self->symbols;
    unsigned next = 0;
    int literals = 0;
    lookup[0] = NOT_FOUND;
    for (int length = 1; length <= lookup_bits; length++) {
        memcpy(lookup + (1 << (length - 1)), lookup, sizeof(Entry) << (length - 1));
        for (int left = self->counts[length]; left > 0; left--, next += 1u << (MAX_LOOKUP_BITS - length)) {
            const unsigned code = reversed(next);
            const Entry entry = lookup[code] = entry_of(alphabet, *symbol++, (unsigned)length);
            if (entry & LITERALS)
                singles.codes[literals] = (uint16_t)code, singles.entries[literals++] = entry;
        }
        singles.starts[length + 1] = literals;
        if (alphabet == LITERALS_AND_LENGTHS && lookup_bits == MAX_LOOKUP_BITS) {
            join(lookup, &singles, 1, &singles, length, &pairs);
            join(lookup, &pairs, 2, &singles, length, NULL);
        } else if (alphabet == LITERALS_AND_LENGTHS) { /* a short stream would not earn the time for triples back */
            join(lookup, &singles, 1, &singles, length, NULL);
        }
    }
    return true;
}

Entry code_search(const Code *self, uint64_t bits)
{
    unsigned rank = 0, start = 0; /* among the codes of this length, and of those among all */
    for (unsigned length = 1; length <= MAX_CODE_LENGTH; length++, bits >>= 1) {
        rank = 2 * rank + (bits & 1);
        if (rank < self->counts[length])
            return entry_of(self->alphabet, self->symbols[start + rank], length);
        rank -= self->counts[length], start += self->counts[length];
    }
    return NOT_FOUND;
}
