/* A pass crops, resizes, flips and normalises rows as they are decoded. Only module*.c know about Python. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "pixels and coded data are read as words too");

/* Keeps every byte offset within a row inside an int. */
#define MAX_SIDE (1 << 28)

/* Take `length` pixels from `start`, resize them to `size`, keep `count` of those from `offset`, and reverse
 * them if `flipped`. */
typedef struct {
    int start, length, size, offset, count, flipped;
} Axis;

typedef enum { BILINEAR, BICUBIC, NEAREST, LANCZOS, BOX, HAMMING } Filter;
typedef enum { FLOAT32, FLOAT16, BYTES } Number;

/* One or three planes of y.count rows of x.count numbers. Steps are in bytes. */
typedef struct {
    char *data;
    Number number;
    int channels;
    ptrdiff_t channel_step, row_step, pixel_step;
    float scale[3], bias[3]; /* not applied to BYTES */
    bool streams;            /* it is too large for the caches, and may be written past them; see finish_streaming */
    bool padded;             /* each pixel has a fourth byte, which may be overwritten */
} Output;

/* Only tests ask for other than the fastest. ONLY_LIBJPEG leaves a JPEG to that library, at full scale. */
typedef enum { FASTEST, PORTABLE, NO_AVX512, ONLY_LIBJPEG } Instructions;

/* For the functions that dispatch.h chooses among. */
#define AVX2 __attribute__((target("avx2,f16c")))
#define AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,popcnt")))
#define has_avx512() __builtin_cpu_supports("avx512vbmi2")

/* Compiles plain C a second time, for processors with this extension. The shifts of BMI2 leave the flags alone and take
 * any register, which shortens a Huffman decoder's chain from symbol to symbol. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_PROCESSOR(extension) __attribute__((target_clones(extension, "default")))
#else
#define FOR_EACH_PROCESSOR(extension)
#endif

typedef struct {
    Axis x, y;
    Filter filter;
    bool grey;       /* colour is converted to grey, which goes to every channel of the output */
    bool drop_alpha; /* instead of putting the picture over white */
    bool indexed;    /* a palette image gives its indices as grey, and not its colours */
    Instructions instructions;
    Output out;
} Pass;

/* One for each view of an image. */
typedef struct {
    const Pass *items;
    int count;
} Passes;

typedef struct {
    int left, top, right, bottom;
} Region;

typedef enum {
    DONE,
    DECLINED, /* not a file for the kernel: Pillow reads it, or says what is wrong */
    TRUNCATED,
    DAMAGED,
    LEFT_OVER, /* only from a render without passes: the image decodes, but does not use up its coded data */
    OUTSIDE, /* the pass reaches beyond the image */
    NO_MEMORY,
} Status;

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

/* In the order of KINDS in kernel.py. */
typedef enum { JPEG_L, JPEG_RGB, JPEG_CMYK, PNG_L, PNG_LA, PNG_RGB, PNG_RGBA, PNG_P } FileKind;

typedef struct {
    FileKind kind;
    int channels, width, height;
    Bytes exif; /* within the file; may be empty */
} Header;

static inline bool axis_fits(Axis axis, int extent)
{
    return extent <= MAX_SIDE && axis.start >= 0 && axis.length > 0 && axis.length <= extent - axis.start &&
           axis.size > 0 && axis.size <= MAX_SIDE && axis.offset >= 0 && axis.count > 0 &&
           axis.count <= axis.size - axis.offset;
}

static inline bool passes_fit(Passes passes, int width, int height)
{
    for (int i = 0; i < passes.count; i++)
        if (!axis_fits(passes.items[i].x, width) || !axis_fits(passes.items[i].y, height))
            return false;
    return true;
}

static inline int number_size(Number number) { return number == FLOAT32 ? 4 : number == FLOAT16 ? 2 : 1; }

static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }
