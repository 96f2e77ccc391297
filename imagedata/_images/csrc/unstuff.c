#include "unstuff.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Copies 64 bytes at a time without a branch for each 0xFF, until a marker or either end is near. */
AVX512 static const uint8_t *copy_vectors(Unstuffer *self, const uint8_t *from)
{
    uint8_t *to = self->end;
    uint64_t follows_escape = 0;
    for (; self->stop - from > 64 && self->window + WINDOW_BYTES - to >= 64; from += 64) {
        const __m512i bytes = _mm512_loadu_si512(from), following = _mm512_loadu_si512(from + 1);
        const uint64_t escapes = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1)), kept = ~(escapes << 1 | follows_escape);
        if (escapes & _mm512_test_epi8_mask(following, following))
            break;
        _mm512_storeu_si512(to, _mm512_mask_compress_epi8(bytes, kept, bytes));
        to += __builtin_popcountll(kept);
        follows_escape = escapes >> 63;
    }
    self->end = to;
    return from + follows_escape;
}
#endif

static void fill_window(Unstuffer *self)
{
    const uint8_t *from = self->rest.data, *file_end = from + self->rest.size;
#ifdef __x86_64__
    if (has_avx512())
        from = copy_vectors(self, from);
#endif
    /* The vectors may have taken the file's last byte, if that is a stuffed zero. */
    self->at_marker |= from == file_end;
    while (!self->at_marker && from < self->stop && self->end < self->window + WINDOW_BYTES) {
        size_t room = (size_t)(self->window + WINDOW_BYTES - self->end), left = (size_t)(self->stop - from);
        size_t run = room < left ? room : left;
        const uint8_t *escape = memchr(from, 0xFF, run);
        run = escape ? (size_t)(escape - from) : run;
        memcpy(self->end, from, run);
        self->end += run;
        from += run;
        if (escape && file_end - from >= 2 && from[1] == 0) {
            *self->end++ = 0xFF;
            from += 2;
        } else {
            self->at_marker = escape || from == file_end;
        }
    }
    self->rest = (Bytes){from, (size_t)(file_end - from)};
}

void unstuffer_start(Unstuffer *self, Bytes data)
{
    self->reader = (Bits){.next = self->window};
    self->rest = data;
    self->at_marker = false;
    self->end = self->window;
    fill_window(self);
}

bool unstuffer_top_up(Unstuffer *self)
{
    if (self->at_marker || self->rest.data >= self->stop)
        return bits_left(self) >= 0;
    size_t unread = (size_t)(self->end - self->reader.next);
    self->passed += (uint64_t)(self->reader.next - self->window);
    memmove(self->window, self->reader.next, unread);
    self->reader.next = self->window;
    self->end = self->window + unread;
    fill_window(self);
    return true;
}

bool unstuffer_restart(Unstuffer *self, int number)
{
    const uint8_t marker[] = {0xFF, (uint8_t)(0xD0 + number % 8)};
    if (!self->at_marker || bits_left(self) < 0 || bits_left(self) >= 8 || self->rest.size < 2 ||
        memcmp(self->rest.data, marker, 2) != 0)
        return false;
    self->passed += (uint64_t)(self->end - self->window);
    unstuffer_start(self, (Bytes){self->rest.data + 2, self->rest.size - 2});
    return true;
}

bool unstuffer_has_leftovers(Unstuffer *self)
{
    for (int count = 0;;) {
        for (; self->reader.next < self->end; self->reader.next++)
            if (*self->reader.next && ++count > HARMLESS_LEFTOVERS)
                return true;
        if (self->at_marker || self->rest.data >= self->stop)
            return false;
        unstuffer_top_up(self);
    }
}
