/* The file that holds the seek indexes of many images, each under a checksum of its image's bytes.
 *
 * Entries are only appended. They form a tree in which four more bits of the checksum choose the child at each
 * level, so a million entries are five or six deep, and nothing is ever rebuilt. Readers take no lock and trust
 * nothing: an entry that is missing, half written or damaged is simply not found. */
#pragma once

#include "pass.h"

#define SEEK_FILE_BRANCHES 16

typedef struct {
    uint64_t key;       /* the checksum of the image */
    uint64_t checksum;  /* of the packed points that follow, seeded with the key */
    uint64_t size;      /* of those */
    uint32_t children[SEEK_FILE_BRANCHES]; /* offsets in the file, in words of 8 bytes; 0 for none */
} SeekEntry;

/* How many bytes of points keep an entry, with its header, just under 3% of `size`, which is SEEK_LEAST_BYTES or more. */
static inline size_t seek_entry_room(size_t size) { return size / 34 - 2 * sizeof(SeekEntry); }

uint64_t checksum_of(Bytes bytes, uint64_t seed);

/* The packed points of the image with this key, or no data. The caller frees the data. */
Bytes seek_file_find(int descriptor, uint64_t key, size_t image_size);

/* Appends an entry at `end`, unless a sound one is there, and returns the new end. Writers must take turns.
 * Returns 0 with errno set if the file cannot be written. */
uint64_t seek_file_add(int descriptor, uint64_t end, uint64_t key, Bytes points);
