#include "module_tasks.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "png_small.h"
#include "seek_file.h"

enum { THUMBNAIL_BYTES = 1 << 14, THUMBNAIL_CHUNK_BYTES = 1 << 19, MORE_THAN_CACHES_HOLD = 2 << 20 };

bool task_read_image(Task *task, PyObject *image)
{
    Source *source = &task->source;
    Py_buffer *buffer = &task->input;
    if (PyObject_GetBuffer(image, buffer, PyBUF_RECORDS_RO) < 0)
        return false;
    const Py_ssize_t *shape = buffer->shape, *steps = buffer->strides;
    if (buffer->ndim == 1 && PyBuffer_IsContiguous(buffer, 'C')) {
        source->file = bytes_of(buffer);
    } else if (buffer->ndim == 3 && strcmp(buffer->format, "B") == 0 && shape[0] <= MAX_SIDE && shape[1] <= MAX_SIDE &&
               shape[2] >= 1 && shape[2] <= 4) {
        source->pixels = (Pixels){buffer->buf, (int)shape[1], (int)shape[0], (int)shape[2], steps[0], steps[1], steps[2]};
    } else {
        PyErr_SetString(PyExc_ValueError, "the source must be a file's bytes, or HWC uint8 with 1 to 4 channels");
        return false;
    }
    return true;
}

void task_describe(Task *task, const int about[ABOUT_SIZE])
{
    Source *source = &task->source;
    source->channels = about[CHANNELS], source->transposed = about[ORIENTATION] > 4;
    source->drop_alpha = about[DROP_ALPHA], source->indexed = about[INDEXED];
    source->instructions = (Instructions)about[INSTRUCTIONS];
}

Op *task_make_views(Task *task, Py_ssize_t views, Py_ssize_t ops)
{
    const size_t zeroed = (size_t)views * (sizeof(Py_buffer) + sizeof(View));
    if (!(task->outs = malloc(zeroed + (size_t)ops * sizeof(Op))))
        return (Op *)PyErr_NoMemory();
    task->views = (View *)((Py_buffer *)memset(task->outs, 0, zeroed) + views);
    task->count = (int)views;
    return (Op *)(task->views + views);
}

bool task_read_output(Task *task, int number, PyObject *array)
{
    static const char formats[] = {[FLOAT32] = 'f', [FLOAT16] = 'e', [BYTES] = 'B'};
    View *view = &task->views[number];
    Py_buffer *buffer = &task->outs[number];
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS) < 0)
        return false;
    const char *format = strlen(buffer->format) == 1 ? memchr(formats, buffer->format[0], sizeof formats) : NULL;
    const Py_ssize_t *shape = buffer->shape, *steps = buffer->strides;
    if (!format || buffer->ndim != 3 || (shape[0] != 1 && shape[0] != 3) || shape[1] > MAX_SIDE || shape[2] > MAX_SIDE) {
        PyErr_SetString(PyExc_ValueError, "an output must be CHW, with 1 or 3 channels of float32, float16 or uint8");
        return false;
    }
    view->height = (int)shape[1], view->width = (int)shape[2];
    view->out = (Output){.data = buffer->buf, .number = (Number)(format - formats), .channels = (int)shape[0],
                         .channel_step = steps[0], .row_step = steps[1], .pixel_step = steps[2]};
    return true;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* `seek_file` is a descriptor, or -1 while there is no file yet. */
static void run(Task *task, bool seeks, int seek_file, bool streams, char *message)
{
    const Bytes file = task->source.file;
    if (seeks && file.size >= SEEK_LEAST_BYTES) {
        task->source.seeking = &task->seeking;
        task->key = checksum_of(file, 0);
        if (seek_file >= 0)
            task->seeking.stored = seek_file_find(seek_file, task->key, file.size);
    }
    for (int i = 0; i < task->count; i++)
        task->views[i].out.streams = streams;
    task->status = render_views(&task->source, task->views, task->count, message);
    free((void *)task->seeking.stored.data);
    free(task->source.png_rows);
}

/* Whether the output is one small piece of memory, of whole vectors. */
static bool is_thumbnail(const Task *task)
{
    const Output *out = &task->views->out;
    const ptrdiff_t size = number_size(out->number), row = out->pixel_step * task->views->width;
    const bool is_planar = out->pixel_step == size && out->channel_step == row * task->views->height;
    const bool is_interleaved = out->pixel_step == size * out->channels && out->channel_step == size;
    return task->count == 1 && task->outs->len <= THUMBNAIL_BYTES && out->row_step == row && (is_planar || is_interleaved) &&
           ((uintptr_t)out->data | (uintptr_t)task->outs->len) % 16 == 0;
}

/* A thumbnail's rows are too short to be written past the caches, and a batch of them would push all else out of those.
 * So each is made in the same memory, and then goes out as a whole. */
static void run_thumbnail(Task *task, bool seeks, int seek_file, char *message)
{
    _Alignas(64) char scratch[THUMBNAIL_BYTES];
    task->views->out.data = scratch;
    run(task, seeks, seek_file, false, message);
    if (task->status == DONE)
        copy_streaming(task->outs->buf, scratch, (size_t)task->outs->len);
}

/* Returns each task's share of the seconds. */
static double inflate_small(Task pair[2], Inflating room[2])
{
    const double started = now();
    uint8_t *rows[2];
    png_inflate_small((Bytes[]){pair[0].source.file, pair[1].source.file}, room, rows);
    pair[0].source.png_rows = rows[0], pair[1].source.png_rows = rows[1];
    return (now() - started) / 2;
}

/* `bytes` is the size of all outputs. */
static void run_all(Task *tasks, Py_ssize_t count, bool seeks, int seek_file, Py_ssize_t bytes, char *message)
{
    Inflating *room = count > 1 ? malloc(2 * sizeof *room) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        Task *task = &tasks[i];
        if (room && i % 2 == 0 && i + 1 < count)
            task[0].seconds = task[1].seconds = inflate_small(task, room);
        if (task->count) {
            const double started = now();
            if (bytes > THUMBNAIL_CHUNK_BYTES && is_thumbnail(task))
                run_thumbnail(task, seeks, seek_file, message);
            else
                run(task, seeks, seek_file, bytes > MORE_THAN_CACHES_HOLD, message);
            task->seconds += now() - started;
        }
    }
    finish_streaming();
    free(room);
}

static bool keep_entries(const Task *tasks, Py_ssize_t count, PyObject *seek_index)
{
    PyObject *entries = PyList_New(0);
    for (const Task *task = tasks; entries && task < tasks + count; task++) {
        if (!task->seeking.made)
            continue;
        PyObject *entry = Py_BuildValue("Ky#", (unsigned long long)task->key, task->seeking.made, (Py_ssize_t)task->seeking.made_size);
        if (!entry || PyList_Append(entries, entry) < 0)
            Py_CLEAR(entries);
        Py_XDECREF(entry);
    }
    PyObject *result = entries ? PyObject_CallMethod(seek_index, "keep", "(N)", entries) : NULL;
    Py_XDECREF(result);
    return result;
}

bool tasks_run(Task *tasks, Py_ssize_t count, PyObject *seek_index, char message[MESSAGE_SIZE])
{
    Py_ssize_t bytes = 0;
    bool seeks = false;
    for (const Task *task = tasks; task < tasks + count; task++) {
        seeks |= seek_index != Py_None && task->source.file.size >= SEEK_LEAST_BYTES;
        for (int i = 0; i < task->count; i++)
            bytes += task->outs[i].len;
    }
    PyObject *descriptor = seeks ? PyObject_CallMethod(seek_index, "open", NULL) : NULL;
    const int seek_file = descriptor ? (int)PyLong_AsLong(descriptor) : -1;
    Py_XDECREF(descriptor);
    if (PyErr_Occurred())
        return false;

    PyThreadState *thread = PyEval_SaveThread();
    run_all(tasks, count, seeks, seek_file, bytes, message);
    if (seek_file >= 0)
        close(seek_file);
    PyEval_RestoreThread(thread);
    return !seeks || keep_entries(tasks, count, seek_index);
}

void task_free(Task *task)
{
    for (int i = 0; i < task->count; i++) {
        free_ops(task->views[i].ops, task->views[i].count);
        PyBuffer_Release(&task->outs[i]);
    }
    free(task->outs);
    seeking_free(&task->seeking);
    PyBuffer_Release(&task->input);
    *task = (Task){0};
}
