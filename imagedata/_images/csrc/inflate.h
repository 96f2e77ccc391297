/* Decompresses a zlib stream piece by piece, from its start or from a place that an earlier run has noted.
 *
 * No library does all of that at speed: libdeflate takes only whole streams, and zlib is three times as slow. It trusts
 * neither the data nor a place. Where a function returns false, the stream is bad, and Pillow says how. */
#pragma once

#include "deflate_codes.h"

#define HISTORY_BYTES 32768 /* how far back the data may refer */
#define INFLATE_SLACK 320   /* how far beyond its goal `inflate_until` may write */
#define INPUT_BYTES 16384
#define STEP_BYTES 384 /* more input than is touched between two top-ups, as by a block's header */

/* Copies up to `size` bytes from `offset` in the stream, and returns how many there were. */
typedef size_t ReadStream(void *stream, uint64_t offset, uint8_t *to, size_t size);

typedef struct {
    uint64_t block_bit, bit; /* in the stream: of the current block's header, and of what comes next */
    uint64_t stored_left;    /* bytes, if that block is not compressed */
} InflatePlace;

typedef struct {
    uint64_t bits; /* the next bit is the lowest */
    unsigned count; /* only its low 6 bits are right */
    const uint8_t *next;
} LowBits;

typedef struct {
    ReadStream *read;
    void *stream;
    LowBits reader;
    uint64_t offset; /* of `input` in the stream */
    const uint8_t *end, *limit; /* of the data in `input`, and of where a step may begin without a top-up */
    uint64_t block_bit;
    enum { BETWEEN_BLOCKS, IN_STORED_BLOCK, IN_CODED_BLOCK } state;
    bool is_last_block, has_fixed_codes;
    size_t stored_left;
    int lookup_bits;
    Code literals, distances;
    uint8_t input[INPUT_BYTES + STEP_BYTES + sizeof(uint64_t)];
} Inflater;

/* `place` may be NULL. `size` is the stream's, which decides how large a table is worth building. */
bool inflater_start(Inflater *self, ReadStream *read, void *stream, size_t size, const InflatePlace *place);

/* Appends to the data that runs from `history` to `*end`, until that reaches `goal` or the stream ends. */
bool inflate_until(Inflater *self, const uint8_t *history, uint8_t **end, const uint8_t *goal);

/* A stream that has just been started, with the arguments of `inflate_until`. */
typedef struct {
    uint8_t *data, *end;
    const uint8_t *goal;
    bool is_valid;
    Inflater inflater;
} Inflating;

/* As `inflate_until` for each valid one. Each symbol has to wait for the one before it, so the processor takes two
 * streams through their first blocks sooner if they take turns. */
void inflate_pair(Inflating streams[2]);

InflatePlace inflater_place(const Inflater *self);

/* Whether the stream has ended, and with this checksum. */
bool inflater_ends_with(Inflater *self, uint32_t adler);
