/* Plain PNGs, a band of rows at a time, so that the picture never exists as a whole. libpng would do this, but its
 * set-up and its row-by-row zlib take several times as long on the tiny images that PNG sets mostly hold.
 *
 * Damage shows only at the end of the data, so the first decode reads all of it. Its seek entry says that the file is
 * sound, and holds as many points as fit. Later decodes go from the last point above the region to the region's end. */
#include <stdlib.h>
#include <string.h>

#include "checksums.h"
#include "png_chunks.h"
#include "resampler.h"
#include "seek_file.h"
#include "sources.h"
#include "unfilter.h"

#define MAX_DEFLATE_RATIO 1032
#define LEAST_ROOM (4 * HISTORY_BYTES) /* for new data, between two moves of the history to the window's start */

/* What it takes to start at a row. The pixels of the row above follow it. An entry is one word, which is the number of
 * rows from one point to the next, and then the points. */
typedef struct {
    InflatePlace place;
    uint64_t ahead; /* how many of the history's bytes belong to this row and later ones */
    uint8_t history[HISTORY_BYTES];
} Point;

typedef struct {
    Png png;
    size_t row_size; /* without the filter byte */
    Instructions instructions;
    Resamplers resamplers;
    uint8_t *memory, *window_end; /* it starts with the window of inflated data */
    uint8_t *next, *end;          /* in the window: the next row, and the end of the data */
    Band band;
    uint8_t *colours; /* one row, if the palette is applied */
    uint8_t palette[256][3];
    Inflater inflater;
} Decoder;

bool png_probe(Bytes file, Header *header)
{
    Png png;
    bool plain = png_read_chunks(file, false, &png);
    *header = png.header;
    return plain;
}

static uint8_t *row_above(const Decoder *self) { return self->band.out - self->band.out_step; }
static size_t point_size(const Decoder *self) { return sizeof(Point) + self->row_size; }

static bool prepare(Decoder *self, Passes passes)
{
    const Header *header = &self->png.header;
    const bool has_palette = header->kind == PNG_P && passes.count && !passes.items->indexed;
    if (has_palette) /* an index past its end is black, as in Pillow */
        memcpy(memset(self->palette, 0, sizeof self->palette), self->png.palette.data, self->png.palette.size);
    if (passes.count && !resamplers_init(&self->resamplers, passes, has_palette ? RGB : (Layout)(header->channels - 1), 1))
        return false;
    const size_t rows = (size_t)min_int(header->height, BAND_ROWS), out_step = self->row_size + 2 * BAND_MARGIN;
    const size_t band = rows * (self->row_size + 1), whole = (size_t)header->height * (self->row_size + 1);
    const size_t window = HISTORY_BYTES + 1 + (whole < band + LEAST_ROOM ? whole : band + LEAST_ROOM);
    const size_t pixels = (rows + 1) * out_step + ROW_SLACK, colours = has_palette ? 3 * self->row_size + ROW_SLACK : 0;
    if (!(self->next = self->end = self->memory = malloc(window + INFLATE_SLACK + pixels + colours)))
        return false;
    self->window_end = self->memory + window;
    uint8_t *above = (uint8_t *)memset(self->window_end + INFLATE_SLACK, 0, pixels + colours) + BAND_MARGIN;
    self->band = (Band){.out = above + out_step, .filtered_step = self->row_size + 1, .out_step = out_step, .channels = header->channels};
    self->colours = has_palette ? above - BAND_MARGIN + pixels : NULL;
    return true;
}

/* Inflates until `size` bytes follow `next`, or the stream ends. */
static bool inflate_next(Decoder *self, size_t size)
{
    if (size > (size_t)(self->window_end - self->next)) {
        const size_t dropped = (size_t)(self->next - self->memory) - HISTORY_BYTES;
        memmove(self->memory, self->memory + dropped, (size_t)(self->end - self->memory) - dropped);
        self->next -= dropped, self->end -= dropped;
    }
    return inflate_until(&self->inflater, self->memory, &self->end, self->next + size);
}

static bool read_band(Decoder *self, int rows)
{
    const size_t step = self->band.filtered_step, size = (size_t)rows * step;
    if (!inflate_next(self, size) || (size_t)(self->end - self->next) < size)
        return false;
    self->band.filtered = self->next, self->band.rows = rows;
    for (; rows > 0; rows--, self->next += step)
        if (*self->next >= FILTER_KINDS)
            return false;
    return true;
}

static void deliver_band(Decoder *self, int top)
{
    const Band *band = &self->band;
    const Region region = self->resamplers.region;
    unfilter(band, self->instructions);
    for (int y = max_int(top, region.top); y < min_int(top + band->rows, region.bottom); y++) {
        const uint8_t *row = band->out + (size_t)(y - top) * band->out_step + region.left * band->channels;
        for (int x = 0; self->colours && x < region.right - region.left; x++)
            memcpy(self->colours + 3 * x, self->palette[row[x]], 3);
        resamplers_push(&self->resamplers, y, self->colours ? self->colours : row);
    }
    memcpy(row_above(self), band->out + (size_t)(band->rows - 1) * band->out_step, (size_t)(band->width * band->channels));
}

static void note_point(const Decoder *self, uint8_t *to)
{
    const InflatePlace place = inflater_place(&self->inflater);
    const uint64_t ahead = (uint64_t)(self->end - self->next);
    const size_t held = (size_t)(self->end - self->memory), kept = held < HISTORY_BYTES ? held : HISTORY_BYTES;
    memcpy(to + offsetof(Point, place), &place, sizeof place);
    memcpy(to + offsetof(Point, ahead), &ahead, sizeof ahead);
    memcpy(to + sizeof(Point) - kept, self->end - kept, kept);
    memcpy(to + sizeof(Point), row_above(self), self->row_size);
}

static bool start_at(Decoder *self, const uint8_t *point)
{
    InflatePlace place;
    uint64_t ahead;
    memcpy(&place, point + offsetof(Point, place), sizeof place);
    memcpy(&ahead, point + offsetof(Point, ahead), sizeof ahead);
    if (ahead > HISTORY_BYTES)
        return false;
    self->end = (uint8_t *)memcpy(self->memory, point + offsetof(Point, history), HISTORY_BYTES) + HISTORY_BYTES;
    self->next = self->end - ahead;
    memcpy(row_above(self), point + sizeof(Point), self->row_size);
    return inflater_start(&self->inflater, png_read_data, &self->png, self->png.data_size, &place);
}

static bool decode_region(Decoder *self, Bytes entry)
{
    const Region region = self->resamplers.region;
    uint64_t spacing;
    memcpy(&spacing, entry.data, sizeof spacing);
    const uint64_t count = (entry.size - sizeof spacing) / point_size(self), above = spacing ? (uint64_t)region.top / spacing : 0;
    const uint64_t passed = above < count ? above : count;
    if (!(passed ? start_at(self, entry.data + sizeof spacing + (passed - 1) * point_size(self))
                 : inflater_start(&self->inflater, png_read_data, &self->png, self->png.data_size, NULL)))
        return false;
    self->band.width = region.right;
    for (int y = (int)(passed * spacing); y < region.bottom; y += BAND_ROWS) {
        if (!read_band(self, min_int(self->png.header.height - y, BAND_ROWS)))
            return false;
        deliver_band(self, y);
    }
    return true;
}

static bool decode_inflated(Decoder *self, uint8_t *rows)
{
    const Region region = self->resamplers.region;
    self->band.width = region.right;
    for (int y = 0; y < region.bottom; y += BAND_ROWS) {
        self->band.filtered = rows + (size_t)y * self->band.filtered_step;
        self->band.rows = min_int(self->png.header.height - y, BAND_ROWS);
        deliver_band(self, y);
    }
    return true;
}

/* Notes `count` points, `spacing` rows apart. */
static bool decode_whole(Decoder *self, uint8_t *points, int count, int spacing)
{
    const Header *header = &self->png.header;
    if (!inflater_start(&self->inflater, png_read_data, &self->png, self->png.data_size, NULL))
        return false;
    uint32_t adler = 1;
    for (int y = 0; y < header->height; y += BAND_ROWS) {
        if (y && y <= count * spacing && y % spacing == 0)
            note_point(self, points + (size_t)(y / spacing - 1) * point_size(self));
        if (!read_band(self, min_int(header->height - y, BAND_ROWS)))
            return false;
        adler = add_to_adler32(adler, (Bytes){self->band.filtered, (size_t)(self->next - self->band.filtered)});
        self->band.width = y < count * spacing ? header->width : self->resamplers.region.right;
        if (y < count * spacing || y < self->resamplers.region.bottom)
            deliver_band(self, y);
    }
    return inflate_next(self, 1) && self->end == self->next && inflater_ends_with(&self->inflater, adler);
}

static bool decode_and_note(Decoder *self, Bytes file, Seeking *seeking)
{
    const int height = self->png.header.height;
#ifdef FUZZING /* whose files are too small for any point */
    file.size *= 256;
#endif
    const int wanted = min_int((int)((seek_entry_room(file.size) - sizeof(uint64_t)) / point_size(self)), height);
    const int spacing = round_up(height / (wanted + 1) + 1, BAND_ROWS), count = min_int(wanted, (height - 1) / spacing);
    const size_t size = sizeof(uint64_t) + (size_t)count * point_size(self);
    uint8_t *entry = calloc(size, 1);
    if (!entry || !decode_whole(self, entry + sizeof(uint64_t), count, spacing)) {
        free(entry);
        return false;
    }
    seeking->made = memcpy(entry, &(uint64_t){(uint64_t)spacing}, sizeof(uint64_t)), seeking->made_size = size;
    return true;
}

Status png_render(Bytes file, uint8_t *rows, Passes passes, Seeking *seeking)
{
    const bool is_sound = seeking && seeking->stored.size >= sizeof(uint64_t);
    Decoder self; /* too large to be zeroed for a tiny image */
    if (!png_read_chunks(file, !is_sound && !rows, &self.png))
        return DECLINED;
    const Header *header = &self.png.header;
    if (!passes_fit(passes, header->width, header->height))
        return OUTSIDE;
    self.row_size = (size_t)(header->width * header->channels);
    const uint64_t size = ((uint64_t)self.row_size + 1) * (uint64_t)header->height;
    if (size / MAX_DEFLATE_RATIO >= self.png.data_size || size > SIZE_MAX / 8)
        return DECLINED;

    self.instructions = passes.count ? passes.items->instructions : FASTEST;
    self.resamplers = (Resamplers){0}, self.memory = NULL;
    Status status = NO_MEMORY;
    if (prepare(&self, passes)) {
        const bool decoded = rows                                       ? decode_inflated(&self, rows)
                             : is_sound                                 ? decode_region(&self, seeking->stored)
                             : seeking && file.size >= SEEK_LEAST_BYTES ? decode_and_note(&self, file, seeking)
                                                                        : decode_whole(&self, NULL, 0, 0);
        status = decoded ? DONE : DECLINED;
    }
    resamplers_free(&self.resamplers);
    free(self.memory);
    return status;
}
