/* The ops of transforms/_ops.py, and the functions that carry them out. reference.py defines their results. */
#pragma once

#include "rows.h"

/* Ops beyond these bounds are left to NumPy. */
#define MAX_BLUR_TAPS 255
#define MAX_NUMBER 1e6 /* of a factor, or in a matrix */

/* An image between two ops: rows without gaps, of pixels that hold red in their lowest byte, then green and blue.
 * Grey has three equal values. CANVAS_SLACK more pixels follow, so vector code may run past the end. */
#define CANVAS_SLACK (ROW_SLACK / 4)
typedef struct {
    uint32_t *pixels;
    int width, height;
} Canvas;

typedef enum {
    RESAMPLE, PAD, WARP, TABLE, BRIGHTNESS, CONTRAST, GAMMA, AUTO_CONTRAST, EQUALIZE, SATURATION, HUE, JITTER,
    HSV_GAIN, PERMUTE_CHANNELS, GRAYSCALE, SHARPNESS, BLUR, ERASE, NORMALIZE,
    CROP, RESIZE, FLIP, /* which fusing.c turns into RESAMPLEs */
    NOTHING,            /* for the ops that change no pixel */
} OpKind;

typedef enum { EDGE, REFLECT, SYMMETRIC } Border;

typedef struct {
    int top, left, height, width;
    float fill[3];
} Crop;

typedef struct {
    int height, width;
    Filter filter;
} Resize;

/* Crops, flips and at most one resize, fused. */
typedef struct {
    Axis x, y;
    Filter filter;
    int top, left, height, width; /* the picture lies at (top, left) in a result of this size */
    float fill[3];
} Resample;

typedef struct {
    int left, top, right, bottom;
    Border border;
} Pad;

typedef struct {
    double matrix[6]; /* from the result's coordinates to the source's */
    int height, width;
    Filter filter;
    float fill[3];
    int truncates;
} Warp;

typedef struct {
    int count;
    OpKind kinds[4]; /* of BRIGHTNESS, CONTRAST, SATURATION and HUE, each once at most */
    float amounts[4];
} Jitter;

typedef struct {
    double shift, saturation, value;
} HsvGain;

/* Adds up to 1 << WEIGHT_BITS. A zero follows the last weight. */
typedef struct {
    int count;
    int16_t weights[MAX_BLUR_TAPS + 1];
} BlurTaps;

typedef struct {
    BlurTaps across, down;
    Border border;
} Blur;

typedef struct {
    int top, left, height, width;
    float values[3], deviations[3];
    uint32_t seed;
} Erase;

typedef struct {
    double scale[3], bias[3];
} Normalize;

/* The few large ones lie elsewhere, since each sample has several of these. */
typedef struct {
    OpKind kind;
    union {
        Crop crop;
        Resize resize;
        int is_vertical; /* of FLIP */
        Resample resample;
        Pad pad;
        Warp warp;
        uint8_t *table; /* 256 values */
        double amount;
        Jitter jitter;
        HsvGain gain;
        uint8_t order[3]; /* of PERMUTE_CHANNELS */
        int channels; /* of GRAYSCALE */
        Blur *blur;
        Erase erase;
        Normalize normalize;
    };
} Op;

static inline bool is_within(int start, int count, int extent) { return start >= 0 && count >= 0 && count <= extent - start; }

static inline size_t canvas_size(Canvas canvas) { return (size_t)canvas.width * (size_t)canvas.height; }
static inline uint32_t *canvas_row(Canvas canvas, int y) { return canvas.pixels + (size_t)y * (size_t)canvas.width; }

static inline uint32_t nearest_byte(float value) { return value > 0 ? value < 255 ? (uint32_t)(value + 0.5f) : 255 : 0; }

static inline uint32_t pixel_of(const float colour[3])
{
    return nearest_byte(colour[0]) | nearest_byte(colour[1]) << 8 | nearest_byte(colour[2]) << 16;
}

/* Where a row of a blending warp lies in the source, and how many taps each direction needs: 1, 2 or 4. */
typedef struct {
    float x, y, x_step, y_step; /* of the first pixel, with the centres of source pixels at whole numbers */
    int x_taps, y_taps;
    float rounding; /* added before the fraction is cut off */
} WarpRow;

/* The inner loops of the ops. As with RowFunctions, every version gives the same bits. */
typedef struct {
    void (*look_up)(Canvas canvas, const uint8_t tables[3][256]);
    uint64_t (*sum_grey)(Canvas canvas);
    void (*to_grey)(Canvas canvas);
    void (*saturate)(Canvas canvas, float factor);
    void (*shift_hue)(Canvas canvas, int steps);
    void (*jitter)(Canvas canvas, const Jitter *jitter);
    void (*apply_hsv_gain)(Canvas canvas, const HsvGain *gain);
    void (*permute_channels)(Canvas canvas, const uint8_t order[3]);
    /* `count` bytes of a row that has a pixel to either side, and a row above and below at `row_step` bytes. */
    void (*sharpen_row)(const uint8_t *row, ptrdiff_t row_step, int count, float factor, uint8_t *out);
    /* May write up to CANVAS_SLACK pixels beyond `count`. */
    void (*warp_row)(Canvas source, const WarpRow *row, int count, uint32_t *out);
} PixelFunctions;

extern const PixelFunctions portable_pixels, avx2_pixels, avx512_pixels;

/* tables.c: neighbouring ops that are lookup tables are merged, and applied together. */
typedef struct {
    bool pending;
    uint8_t values[3][256];
} Tables;

/* Returns false, and does nothing, for an op that is no table. */
bool tables_add(Tables *tables, const Op *op, Canvas canvas, const PixelFunctions *functions);
void tables_apply(Tables *tables, Canvas canvas, const PixelFunctions *functions);

/* warp.c and filters.c. Each fills `out`, which has the size of the result. False means no memory. */
bool warp(Canvas source, const Warp *op, Canvas out, const PixelFunctions *functions);
void pad(Canvas source, const Pad *op, Canvas out);
bool blur(Canvas source, const Blur *op, Canvas out, const RowFunctions *rows);
void sharpen(Canvas source, float factor, Canvas out, const PixelFunctions *functions);

/* Quantizes `count` symmetric weights, and drops those at the ends that become zero. */
void blur_taps_init(BlurTaps *taps, const double *weights, int count);

/* erase.c. `channels` is 1 where all channels of `out` must get the same values. */
void erase_init(void);
void erase(const Output *out, int channels, const Erase *op);
