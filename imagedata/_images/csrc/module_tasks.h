/* A task is one image with its views, on the way from Python's objects to pixels. Where a function returns false or
 * NULL, an exception is set. */
#pragma once

#include "module_ops.h"

#include "fusing.h"
#include "views.h"

/* What the first op sees, and how that comes from the stored image. It is `Source.for_kernel` in source.py. */
enum { CHANNELS, HEIGHT, WIDTH, ORIENTATION, DROP_ALPHA, INDEXED, INSTRUCTIONS, ABOUT_SIZE };

/* All zeros is a task without views, which is not run and can be freed. */
typedef struct {
    Py_buffer input, *outs; /* the memory of `outs` also holds the views and their ops */
    Source source;
    View *views;
    int count;
    Status status;
    Seeking seeking;
    uint64_t key;
    double seconds;
} Task;

static inline Bytes bytes_of(const Py_buffer *view) { return (Bytes){view->buf, (size_t)view->len}; }

/* `image` is a file's bytes, or HWC bytes. */
bool task_read_image(Task *task, PyObject *image);
void task_describe(Task *task, const int about[ABOUT_SIZE]);

/* Returns the room for so many fused ops, of all views together. */
Op *task_make_views(Task *task, Py_ssize_t views, Py_ssize_t ops);
bool task_read_output(Task *task, int view, PyObject *array);

/* Without the GIL. `seek_index` is None or a SeekIndex. `message` gets that of the last task that was DAMAGED. */
bool tasks_run(Task *tasks, Py_ssize_t count, PyObject *seek_index, char message[MESSAGE_SIZE]);

/* In seconds. */
double now(void);

/* Leaves all zeros. */
void task_free(Task *task);

/* module_chunks.c */
PyObject *render_chunk(PyObject *module, PyObject *arguments);
