/* A JPEG scan's coded data as plain bits: a window of it at a time, without the zero that follows each 0xFF. */
#pragma once

#include <string.h>

#include "pass.h"

/* What one MCU can take: 10 blocks of 64 symbols of up to 32 bits, and what `refill` reads ahead. */
#define MCU_BYTES (10 * 64 * 4 + 16)
#define WINDOW_BYTES 8192
/* Some encoders flush their bit buffer after the last block. */
#define HARMLESS_LEFTOVERS 8

/* Small enough to be copied into registers for an inner loop. */
typedef struct {
    uint64_t bits; /* the next bit is the highest */
    unsigned count;
    const uint8_t *next;
} Bits;

typedef struct {
    Bits reader;
    Bytes rest;     /* of the file, not yet in the window */
    bool at_marker; /* `rest` begins with a marker, so the window holds all there is */
    const uint8_t *stop; /* in the file: what lies beyond is not needed for now, and is not copied */
    uint64_t passed;     /* bytes of plain data that have gone through the window before those now in it */
    uint8_t *end;   /* of the data in the window; reading past it gives leftovers, and is noticed afterwards */
    uint8_t window[WINDOW_BYTES + 2 * MCU_BYTES];
} Unstuffer;

/* Leaves at least 56 bits, without a branch. */
static inline void refill(Bits *reader)
{
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->bits |= __builtin_bswap64(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
}

static inline void consume(Bits *reader, unsigned count)
{
    reader->bits <<= count;
    reader->count -= count;
}

/* Negative once more has been consumed than there was. */
static inline ptrdiff_t bits_left(const Unstuffer *self)
{
    return 8 * (self->end - self->reader.next) + (ptrdiff_t)self->reader.count;
}

/* Of `reader`, in bits of plain data. */
static inline uint64_t position(const Unstuffer *self, Bits reader)
{
    return 8 * (self->passed + (uint64_t)(reader.next - self->window)) - reader.count;
}

/* `stop` must have been set. */
void unstuffer_start(Unstuffer *self, Bytes data);

/* Call before each MCU that may reach past `end`. False if the one before it ran out of data. */
bool unstuffer_top_up(Unstuffer *self);

/* Goes on behind restart marker `number`. False unless the data has ended exactly there. */
bool unstuffer_restart(Unstuffer *self, int number);

/* Whether more than a few bytes other than zeros follow what has been read, before the next marker. */
bool unstuffer_has_leftovers(Unstuffer *self);
