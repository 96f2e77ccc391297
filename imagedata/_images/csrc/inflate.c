#include "inflate.h"

#include <string.h>

#define DISTANCE_BITS 8
#define CODE_LENGTH_BITS 7

/* Leaves at least 56 bits to consume, and 64 to look at. */
static inline void refill(LowBits *reader)
{
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->bits |= word << (reader->count & 63);
    reader->next += 7 - (reader->count >> 3 & 7);
    reader->count |= 56;
}

static inline void consume(LowBits *reader, Entry entry)
{
    reader->bits >>= entry & 63;
    reader->count -= entry;
}

static inline unsigned take_bits(LowBits *reader, unsigned count)
{
    refill(reader);
    const unsigned value = (unsigned)reader->bits & ((1u << count) - 1);
    consume(reader, count);
    return value;
}

static unsigned take(Inflater *self, unsigned count) { return take_bits(&self->reader, count); }

static uint64_t position(const Inflater *self)
{
    return 8 * (self->offset + (uint64_t)(self->reader.next - self->input)) - (self->reader.count & 63);
}

static bool has_run_out(const Inflater *self) { return position(self) > 8 * (self->offset + (uint64_t)(self->end - self->input)); }

static void point_at(Inflater *self, uint64_t bit)
{
    self->reader = (LowBits){.next = self->input + (bit / 8 - self->offset)};
    take(self, bit % 8);
}

/* Zeros follow the stream's end, so that a step may read past it. That is noticed at the next top-up. */
static void go_to(Inflater *self, uint64_t bit)
{
    self->offset = bit / 8;
    const size_t size = self->read(self->stream, self->offset, self->input, INPUT_BYTES);
    memset(self->input + size, 0, STEP_BYTES + sizeof(uint64_t));
    self->end = self->input + size;
    self->limit = size == INPUT_BYTES ? self->end - STEP_BYTES : self->end + sizeof(uint64_t);
    point_at(self, bit);
}

static inline bool top_up(Inflater *self)
{
    if (self->reader.next < self->limit)
        return true;
    if (has_run_out(self))
        return false;
    go_to(self, position(self));
    return true;
}

static bool init_codes(Inflater *self, const uint8_t *lengths, int literal_count, int distance_count)
{
    return lengths[256] && code_init(&self->literals, LITERALS_AND_LENGTHS, lengths, literal_count, self->lookup_bits) &&
           code_init(&self->distances, DISTANCES, lengths + literal_count, distance_count, DISTANCE_BITS);
}

static bool use_fixed_codes(Inflater *self)
{
    uint8_t lengths[MAX_SYMBOLS + 32];
    for (int i = 0; !self->has_fixed_codes && i < (int)sizeof lengths; i++)
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < MAX_SYMBOLS ? 8 : 5;
    return self->has_fixed_codes = self->has_fixed_codes || init_codes(self, lengths, MAX_SYMBOLS, 32);
}

static bool read_codes(Inflater *self)
{
    static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    const int literal_count = 257 + (int)take(self, 5), distance_count = 1 + (int)take(self, 5);
    uint8_t short_lengths[sizeof order] = {0}, lengths[MAX_SYMBOLS + 32];
    for (unsigned i = 0, count = 4 + take(self, 4); i < count; i++)
        short_lengths[order[i]] = (uint8_t)take(self, 3);
    self->has_fixed_codes = false;
    Code *code = &self->distances; /* which is free for now */
    if (literal_count > 286 || distance_count > 30 || !code_init(code, CODE_LENGTHS, short_lengths, sizeof order, CODE_LENGTH_BITS))
        return false;
    LowBits reader = self->reader;
    for (int i = 0, count = literal_count + distance_count; i < count;) {
        const Entry entry = code->lookup[reader.bits % (1 << CODE_LENGTH_BITS)], symbol = entry >> 16;
        refill(&reader);
        consume(&reader, entry);
        if (symbol < 16) {
            lengths[i++] = (uint8_t)symbol;
            continue;
        }
        const int repeats = (symbol == 18 ? 11 : 3) + (int)take_bits(&reader, symbol == 18 ? 7 : symbol - 14);
        if (repeats > count - i || (symbol == 16 && !i))
            return false;
        memset(lengths + i, symbol == 16 ? lengths[i - 1] : 0, (size_t)repeats);
        i += repeats;
    }
    self->reader = reader;
    return init_codes(self, lengths, literal_count, distance_count);
}

static bool start_block(Inflater *self)
{
    self->block_bit = position(self);
    self->is_last_block = take(self, 1);
    const unsigned kind = take(self, 2);
    self->state = kind ? IN_CODED_BLOCK : IN_STORED_BLOCK;
    if (kind)
        return kind == 1 ? use_fixed_codes(self) : kind == 2 && read_codes(self);
    take(self, self->reader.count % 8);
    self->stored_left = take(self, 16);
    return (self->stored_left ^ take(self, 16)) == 0xFFFF;
}

static bool copy_stored(Inflater *self, uint8_t **end, const uint8_t *goal)
{
    const size_t size = self->stored_left < (size_t)(goal - *end) ? self->stored_left : (size_t)(goal - *end);
    const uint64_t bit = position(self);
    if (size && self->read(self->stream, bit / 8, *end, size) != size)
        return false;
    const bool is_held = bit / 8 + size < self->offset + (uint64_t)(self->limit - self->input);
    (is_held ? point_at : go_to)(self, bit + 8 * size);
    *end += size;
    if (!(self->stored_left -= size))
        self->state = BETWEEN_BLOCKS;
    return true;
}

/* Writes up to 31 bytes too many. */
static inline void copy_match(uint8_t *out, size_t distance, size_t length)
{
    enum { WIDE = 16 };
    const uint8_t *from = out - distance, *end = out + length;
    if (distance >= WIDE) {
        do {
            memcpy(out, from, WIDE);
            memcpy(out + WIDE, from + WIDE, WIDE);
            from += 2 * WIDE;
        } while ((out += 2 * WIDE) < end);
        return;
    }
    uint8_t pattern[WIDE];
    size_t step = WIDE;
    if (distance == 1) {
        memset(pattern, *from, WIDE);
    } else {
        for (int i = 0; i < WIDE; i++)
            ((volatile uint8_t *)out)[i] = from[i];
        if (length <= WIDE)
            return;
        memcpy(pattern, out, WIDE);
        step -= WIDE % distance;
    }
    do
        memcpy(out, pattern, WIDE);
    while ((out += step) < end);
}

/* A place within a coded block. Each entry is looked up before the refill, so that it need not wait for that. */
typedef struct {
    LowBits reader;
    Entry entry;
    uint8_t *out;
} Cursor;

typedef enum { GOES_ON, BLOCK_HAS_ENDED, IS_BAD } Progress;

static inline Cursor cursor_at(const Inflater *self, uint8_t *out)
{
    Cursor cursor = {self->reader, 0, out};
    refill(&cursor.reader);
    cursor.entry = self->literals.lookup[cursor.reader.bits & ((1u << self->lookup_bits) - 1)];
    return cursor;
}

static inline void take_literals(const Inflater *self, uint64_t mask, Cursor *at)
{
    consume(&at->reader, at->entry);
    memcpy(at->out, &(uint32_t){at->entry >> 8}, sizeof(uint32_t));
    at->out += at->entry >> 6 & 3;
    at->entry = self->literals.lookup[at->reader.bits & mask];
}

/* After a refill, for any entry that holds no literals. Most are matches. */
__attribute__((always_inline)) static inline Progress take_match(const Inflater *self, uint64_t mask, const uint8_t *history, Cursor *at)
{
    LowBits *reader = &at->reader;
    if (__builtin_expect(at->entry & (NOT_FOUND | BLOCK_END), 0)) {
        at->entry = at->entry & NOT_FOUND ? code_search(&self->literals, reader->bits) : at->entry;
        if (at->entry & LITERALS)
            return GOES_ON; /* with MAX_CODE_LENGTH bits in place of MAX_LOOKUP_BITS, which a refill still covers */
        if (at->entry & NOT_FOUND)
            return IS_BAD;
        if (at->entry & BLOCK_END)
            return consume(reader, at->entry), BLOCK_HAS_ENDED;
    }
    const size_t length = value_in(at->entry, reader->bits);
    consume(reader, at->entry);
    Entry entry = self->distances.lookup[reader->bits % (1 << DISTANCE_BITS)];
    if (__builtin_expect(entry & NOT_FOUND, 0) && (entry = code_search(&self->distances, reader->bits)) & NOT_FOUND)
        return IS_BAD;
    const size_t distance = value_in(entry, reader->bits);
    consume(reader, entry);
    at->entry = self->literals.lookup[reader->bits & mask];
    refill(reader);
    if (distance > (size_t)(at->out - history))
        return IS_BAD;
    copy_match(at->out, distance, length);
    at->out += length;
    return GOES_ON;
}

static inline bool stop_at(Inflater *self, const Cursor *cursor, Progress progress, uint8_t **end)
{
    self->reader = cursor->reader, *end = cursor->out;
    self->state = progress == BLOCK_HAS_ENDED ? BETWEEN_BLOCKS : IN_CODED_BLOCK;
    return progress != IS_BAD;
}

/* Up to the goal, the block's end or the input's limit. */
FOR_EACH_PROCESSOR("bmi2") static bool inflate_symbols(Inflater *self, const uint8_t *history, uint8_t **end, const uint8_t *goal)
{
    const uint64_t mask = (1u << self->lookup_bits) - 1;
    const uint8_t *limit = self->limit;
    Cursor cursor = cursor_at(self, *end);
    Progress progress;
    do {
#pragma GCC unroll 4
        for (int i = 0; i < 56 / MAX_LOOKUP_BITS; i++) {
            if (!(cursor.entry & LITERALS))
                break;
            take_literals(self, mask, &cursor);
        }
        refill(&cursor.reader);
        progress = cursor.entry & LITERALS ? GOES_ON : take_match(self, mask, history, &cursor);
    } while (progress == GOES_ON && cursor.out < goal && cursor.reader.next < limit);
    return stop_at(self, &cursor, progress, end);
}

/* As that, for two streams whose literals take turns, until either stops. */
FOR_EACH_PROCESSOR("bmi2") static void inflate_symbols_of_both(Inflating *first, Inflating *second)
{
    Inflater *one = &first->inflater, *other = &second->inflater;
    const uint64_t mask = (1u << one->lookup_bits) - 1;
    Cursor a = cursor_at(one, first->end), b = cursor_at(other, second->end);
    Progress of_a = GOES_ON, of_b = GOES_ON;
    do {
#pragma GCC unroll 4
        for (int i = 0; i < 56 / MAX_LOOKUP_BITS; i++) {
            if (!(a.entry & LITERALS) || !(b.entry & LITERALS))
                break;
            take_literals(one, mask, &a), take_literals(other, mask, &b);
        }
        refill(&a.reader), refill(&b.reader);
        if (__builtin_expect(!(a.entry & LITERALS), 0))
            of_a = take_match(one, mask, first->data, &a);
        if (__builtin_expect(!(b.entry & LITERALS), 0))
            of_b = take_match(other, mask, second->data, &b);
    } while (of_a == GOES_ON && of_b == GOES_ON && a.out < first->goal && b.out < second->goal &&
             a.reader.next < one->limit && b.reader.next < other->limit);
    first->is_valid = stop_at(one, &a, of_a, &first->end);
    second->is_valid = stop_at(other, &b, of_b, &second->end);
}

bool inflater_start(Inflater *self, ReadStream *read, void *stream, size_t size, const InflatePlace *place)
{
    self->read = read, self->stream = stream;
    self->state = BETWEEN_BLOCKS, self->is_last_block = self->has_fixed_codes = false, self->stored_left = 0;
    self->lookup_bits = size < 1000 ? 10 : size < 10000 ? 11 : MAX_LOOKUP_BITS;
    if (!place) {
        go_to(self, 0);
        const unsigned method = take(self, 8), flags = take(self, 8);
        return method % 16 == 8 && method < 0x80 && !(flags & 0x20) && (method << 8 | flags) % 31 == 0;
    }
    go_to(self, place->block_bit);
    if (place->bit == place->block_bit)
        return true;
    if (!start_block(self))
        return false;
    go_to(self, place->bit);
    self->stored_left = (size_t)place->stored_left;
    return true;
}

static bool has_ended(const Inflater *self) { return self->state == BETWEEN_BLOCKS && self->is_last_block; }

bool inflate_until(Inflater *self, const uint8_t *history, uint8_t **end, const uint8_t *goal)
{
    bool valid = true;
    while (valid && *end < goal && !has_ended(self))
        valid = top_up(self) && (self->state == BETWEEN_BLOCKS    ? start_block(self)
                                 : self->state == IN_STORED_BLOCK ? copy_stored(self, end, goal)
                                                                  : inflate_symbols(self, history, end, goal));
    return valid;
}

void inflate_pair(Inflating streams[2])
{
    bool are_coded = true;
    for (Inflating *each = streams; each < streams + 2; each++) {
        Inflater *self = &each->inflater;
        each->is_valid = each->is_valid && top_up(self) && start_block(self) && top_up(self);
        are_coded &= each->is_valid && self->state == IN_CODED_BLOCK && self->lookup_bits == streams->inflater.lookup_bits;
    }
    if (are_coded)
        inflate_symbols_of_both(streams, streams + 1);
    for (Inflating *each = streams; each < streams + 2; each++)
        each->is_valid = each->is_valid && inflate_until(&each->inflater, each->data, &each->end, each->goal);
}

InflatePlace inflater_place(const Inflater *self)
{
    return (InflatePlace){self->state == BETWEEN_BLOCKS ? position(self) : self->block_bit, position(self), self->stored_left};
}

bool inflater_ends_with(Inflater *self, uint32_t adler)
{
    if (!has_ended(self) || !top_up(self))
        return false;
    take(self, self->reader.count % 8);
    uint32_t stated = 0;
    for (int i = 0; i < 4; i++)
        stated = stated << 8 | take(self, 8);
    return stated == adler && !has_run_out(self);
}
