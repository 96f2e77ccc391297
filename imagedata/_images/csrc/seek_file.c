#include "seek_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_DEPTH 16 /* where the key's bits run out */

static inline uint64_t fold(uint64_t a, uint64_t b)
{
    /* Adding the factors back keeps either from being lost when the other is zero. */
    unsigned __int128 product = (unsigned __int128)a * b;
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) + a + (b << 29 | b >> 35);
}

/* By hand, because it must run without the GIL and the kernel may need no library but libjpeg. A CRC of 32 bits
 * would be too short to tell a million images apart. */
uint64_t checksum_of(Bytes bytes, uint64_t seed)
{
    enum { LANES = 8 };
    uint64_t lanes[LANES], words[2 * LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = seed + 0x9E3779B97F4A7C15u * (uint64_t)(i + 1);
    for (size_t at = 0; at < bytes.size; at += sizeof words) {
        const uint8_t *block = bytes.data + at;
        if (bytes.size - at < sizeof words)
            block = memcpy(memset(words, 0, sizeof words), block, bytes.size - at);
#pragma GCC unroll 8
        for (int i = 0; i < LANES; i++) {
            uint64_t pair[2];
            memcpy(pair, block + (size_t)i * sizeof pair, sizeof pair);
            lanes[i] = fold(pair[0] ^ lanes[i], pair[1] ^ 0xBF58476D1CE4E5B9u);
        }
    }
    uint64_t sum = bytes.size;
    for (int i = 0; i < LANES; i++)
        sum = fold(sum ^ lanes[i], 0x94D049BB133111EBu);
    return sum;
}

/* Walks from the root, which is the file's first entry. Returns the offset of the link where the entry with this key
 * hangs or would hang, or 0 for nowhere. `points` gets that entry's data if it is sound. */
static uint64_t walk(int descriptor, uint64_t key, size_t most, Bytes *points, SeekEntry *entry)
{
    uint64_t offset = 0, link = 0;
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        if (pread(descriptor, entry, sizeof *entry, (off_t)offset) != sizeof *entry)
            break;
        if (depth && entry->key == key) {
            uint8_t *data = entry->size <= most ? malloc(entry->size) : NULL;
            const Bytes found = {data, entry->size};
            if (data && pread(descriptor, data, found.size, (off_t)(offset + sizeof *entry)) == (ssize_t)found.size &&
                checksum_of(found, key) == entry->checksum)
                *points = found;
            else
                free(data);
            return link;
        }
        const size_t branch = (key >> 4 * depth) % SEEK_FILE_BRANCHES;
        const uint64_t child = 8 * (uint64_t)entry->children[branch];
        link = offset + offsetof(SeekEntry, children) + branch * sizeof(uint32_t);
        if (!(offset = child))
            break;
    }
    *entry = (SeekEntry){0};
    return link;
}

Bytes seek_file_find(int descriptor, uint64_t key, size_t image_size)
{
    Bytes points = {NULL, 0};
    walk(descriptor, key, image_size, &points, &(SeekEntry){0});
    return points;
}

static bool write_at(int descriptor, const void *data, size_t size, uint64_t offset)
{
    errno = ENOSPC; /* which a short write means */
    return pwrite(descriptor, data, size, (off_t)offset) == (ssize_t)size;
}

uint64_t seek_file_add(int descriptor, uint64_t end, uint64_t key, Bytes points)
{
    SeekEntry entry = {0};
    if (end < sizeof entry && !write_at(descriptor, &entry, end = sizeof entry, 0))
        return 0;
    Bytes found = {NULL, 0};
    /* A damaged entry is replaced, and hands its children on. */
    const uint64_t link = walk(descriptor, key, points.size, &found, &entry), offset = (end + 7) / 8 * 8;
    free((void *)found.data);
    if (found.data || !link || offset / 8 > UINT32_MAX)
        return end;
    entry.key = key, entry.checksum = checksum_of(points, key), entry.size = points.size;
    uint8_t *whole = malloc(sizeof entry + points.size);
    if (!whole)
        return 0;
    memcpy((uint8_t *)memcpy(whole, &entry, sizeof entry) + sizeof entry, points.data, points.size);
    const uint32_t word = (uint32_t)(offset / 8);
    const bool written = write_at(descriptor, whole, sizeof entry + points.size, offset) &&
                         write_at(descriptor, &word, sizeof word, link);
    free(whole);
    return written ? offset + sizeof entry + points.size : 0;
}
