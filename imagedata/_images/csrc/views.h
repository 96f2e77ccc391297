/* Decodes an image once, and runs the ops of each of its views. */
#pragma once

#include "ops.h"
#include "sources.h"

/* The ops are as fusing.c leaves them: the first is a RESAMPLE, and only ERASE may follow a NORMALIZE. */
typedef struct {
    const Op *ops;
    int count;
    Output out;
    int height, width; /* of `out` */
} View;

typedef struct {
    Bytes file; /* if `pixels` has no data */
    Pixels pixels;
    Seeking *seeking; /* may be NULL */
    int channels;   /* 1 or 3: what the first op gets */
    int transposed; /* the first op's x is the source's y, as four of EXIF's turns need */
    int drop_alpha, indexed; /* as in a Pass */
    Instructions instructions;
    uint8_t *png_rows; /* may be NULL; see png_small.h */
} Source;

/* OUTSIDE means that the ops do not fit the source, each other or the output. Call finish_streaming afterwards. */
Status render_views(const Source *source, const View *views, int count, char message[MESSAGE_SIZE]);
