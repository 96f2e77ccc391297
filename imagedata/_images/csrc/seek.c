#include "seek.h"

#include <stdlib.h>
#include <string.h>

#include "seek_file.h"

/* A packed point holds, from its lowest bit up, its distance from the one before in bits and in MCUs, and then the
 * predictions, each raised by half its range. */
enum { BIT_BITS = 17, MCU_BITS = 11, DC_BITS = 12, DC_OFFSET = 1 << (DC_BITS - 1) };
_Static_assert(BIT_BITS + MCU_BITS + SEEK_COMPONENTS * DC_BITS == 64, "a point is one word");

static uint64_t take(uint64_t *word, int bits)
{
    uint64_t value = *word & ((1u << bits) - 1);
    *word >>= bits;
    return value;
}

bool seeking_start(Seeking *self, Bytes scan)
{
    SeekIndex *index = &self->index;
    const size_t stored = self->stored.size / sizeof(uint64_t);
    if (scan.size < SEEK_LEAST_BYTES)
        return false;
    const size_t allowed = seek_entry_room(scan.size) / sizeof(uint64_t);
    index->spacing = 8 * scan.size / allowed;
    index->room = 1 + (stored ? stored : allowed);
    if (!index->points && !(index->points = malloc(index->room * sizeof(SeekPoint))))
        return false;
    index->points[0] = (SeekPoint){0};
    for (index->count = 1; index->count <= stored; index->count++) {
        uint64_t word;
        memcpy(&word, self->stored.data + (index->count - 1) * sizeof word, sizeof word);
        SeekPoint *point = &index->points[index->count];
        point->bit = point[-1].bit + take(&word, BIT_BITS);
        point->mcu = point[-1].mcu + (uint32_t)take(&word, MCU_BITS);
        for (int i = 0; i < SEEK_COMPONENTS; i++)
            point->dc[i] = (int16_t)((int)take(&word, DC_BITS) - DC_OFFSET);
    }
    return index->points[stored].bit / 8 < scan.size;
}

/* Moves each point's bit from the plain data to the file's, where a zero follows each 0xFF and markers lie between. */
static void count_stuffing(SeekIndex *index, Bytes scan)
{
    const uint8_t *end = scan.data + scan.size, *escape = memchr(scan.data, 0xFF, scan.size);
    size_t added = 0;
    for (SeekPoint *point = index->points + 1; point < index->points + index->count; point++) {
        /* A marker at the point's own byte comes before it, and a stuffed 0xFF there is the point's own data. */
        while (escape && escape + 1 < end && (size_t)(escape - scan.data) + !escape[1] <= point->bit / 8 + added) {
            added += escape[1] ? 2 : 1;
            escape = memchr(escape + 2, 0xFF, (size_t)(end - escape - 2));
        }
        point->bit += 8 * added;
    }
}

void seeking_pack(Seeking *self, Bytes scan)
{
    SeekIndex *index = &self->index;
    uint64_t *words = index->count > 1 ? malloc((index->count - 1) * sizeof *words) : NULL, overflow = 0;
    if (!words)
        return;
    count_stuffing(index, scan);
    for (size_t n = 1; n < index->count; n++) {
        const SeekPoint *point = &index->points[n];
        uint64_t bits = point->bit - point[-1].bit, mcus = point->mcu - point[-1].mcu, predictions = 0;
        for (int i = SEEK_COMPONENTS - 1; i >= 0; i--) {
            uint64_t raised = (uint64_t)(point->dc[i] + DC_OFFSET);
            predictions = predictions << DC_BITS | raised;
            overflow |= raised >> DC_BITS;
        }
        overflow |= bits >> BIT_BITS | mcus >> MCU_BITS;
        words[n - 1] = (predictions << MCU_BITS | mcus) << BIT_BITS | bits;
    }
    if (overflow) { /* no encoder writes such predictions */
        free(words);
        return;
    }
    self->made = (uint8_t *)words;
    self->made_size = (index->count - 1) * sizeof *words;
}

void seeking_free(Seeking *self)
{
    free(self->index.points);
    free(self->made);
}
