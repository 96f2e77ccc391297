/* The Python face of the kernel; kernel.py is its only caller. Pixels are worked on without the GIL. */
#include "module_ops.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "checksums.h"
#include "dispatch.h"
#include "huffman.h"
#include "seek_file.h"
#include "views.h"

static PyObject *answer(Status status, const char *message)
{
    switch (status) {
    case DONE:
        Py_RETURN_NONE;
    case DECLINED:
        return Py_BuildValue("ss", "declined", "");
    case TRUNCATED:
        return Py_BuildValue("ss", "truncated", "");
    case DAMAGED:
        return Py_BuildValue("ss", "damaged", message);
    case LEFT_OVER:
        return Py_BuildValue("ss", "left over", "");
    case OUTSIDE:
        return PyErr_Format(PyExc_ValueError, "the ops were planned for another image or output");
    default:
        return PyErr_NoMemory();
    }
}

static Bytes bytes_of(const Py_buffer *view) { return (Bytes){view->buf, (size_t)view->len}; }

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *file)
{
    Py_buffer view;
    if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    Header header;
    PyObject *result;
    if (file_probe(bytes_of(&view), &header)) {
        const Py_ssize_t exif = header.exif.size ? header.exif.data - (const uint8_t *)view.buf : 0;
        const uint64_t packed = (uint64_t)header.height << 33 | (uint64_t)header.width << 4 | header.kind;
        result = Py_BuildValue("Knn", (unsigned long long)packed, exif, exif + (Py_ssize_t)header.exif.size);
    } else {
        result = Py_NewRef(Py_None);
    }
    PyBuffer_Release(&view);
    return result;
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *file)
{
    Py_buffer view;
    if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    char message[MESSAGE_SIZE] = "";
    PyThreadState *thread = PyEval_SaveThread();
    Status status = file_render(bytes_of(&view), (Passes){NULL, 0}, NULL, message);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return answer(status, message);
}

static bool read_output(const Py_buffer *buffer, View *view)
{
    static const char formats[] = {[FLOAT32] = 'f', [FLOAT16] = 'e', [BYTES] = 'B'};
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

static bool read_source(const Py_buffer *buffer, Source *source)
{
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

/* `pair` is (ops, out). The caller frees view->ops and releases `out`, whatever this returns. */
static bool read_view(PyObject *pair, View *view, Py_buffer *out)
{
    PyObject *list, *array;
    if (!PyArg_ParseTuple(pair, "O!O", &PyList_Type, &list, &array))
        return false;
    view->count = (int)PyList_Size(list);
    Op *ops = malloc((size_t)view->count * sizeof *ops);
    if (!(view->ops = ops))
        return PyErr_NoMemory();
    for (int i = 0; i < view->count; i++)
        if (!read_op(PyList_GetItem(list, i), &ops[i]))
            return false;
    return PyObject_GetBuffer(array, out, PyBUF_RECORDS) == 0 && read_output(out, view);
}

/* One image of a call. All zeros is a task that can be freed. */
typedef struct {
    Py_buffer input, *outs;
    Source source;
    View *views;
    int count;
    Status status;
    char message[MESSAGE_SIZE];
    Seeking seeking;
    uint64_t key;
    double seconds;
} Task;

static bool read_task(PyObject *tuple, Task *task)
{
    PyObject *image, *pairs;
    Source *source = &task->source;
    if (!PyArg_ParseTuple(tuple, "OO!ippp|i", &image, &PyList_Type, &pairs, &source->channels, &source->transposed,
                          &source->drop_alpha, &source->indexed, &source->instructions) ||
        PyObject_GetBuffer(image, &task->input, PyBUF_RECORDS_RO) < 0 || !read_source(&task->input, source))
        return false;
    const size_t count = (size_t)PyList_Size(pairs);
    if (!count || !(task->views = calloc(count, sizeof(View))) || !(task->outs = calloc(count, sizeof(Py_buffer))))
        return count ? PyErr_NoMemory() : PyErr_Format(PyExc_ValueError, "an image needs at least one view");
    while ((size_t)task->count < count) {
        const int i = task->count++;
        if (!read_view(PyList_GetItem(pairs, i), &task->views[i], &task->outs[i]))
            return false;
    }
    return true;
}

static void free_task(Task *task)
{
    for (int i = 0; i < task->count; i++) {
        free((void *)task->views[i].ops);
        PyBuffer_Release(&task->outs[i]);
    }
    free(task->views);
    free(task->outs);
    free((void *)task->seeking.stored.data);
    seeking_free(&task->seeking);
    PyBuffer_Release(&task->input);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* `seek_file` is a descriptor, -1 while there is no file yet, or NO_SEEKING. */
enum { NO_SEEKING = -2 };
static void run_task(Task *task, int seek_file)
{
    const double started = now();
    const Bytes file = task->source.file;
    if (seek_file != NO_SEEKING && file.size >= SEEK_LEAST_BYTES) {
        task->source.seeking = &task->seeking;
        task->key = checksum_of(file, 0);
        if (seek_file >= 0)
            task->seeking.stored = seek_file_find(seek_file, task->key, file.size);
    }
    task->status = render_views(&task->source, task->views, task->count, task->message);
    task->seconds = now() - started;
}

static PyObject *result_of(const Task *task)
{
    const Seeking *seeking = &task->seeking;
    PyObject *failure = answer(task->status, task->message);
    if (!failure || !seeking->made)
        return failure ? Py_BuildValue("NdO", failure, task->seconds, Py_None) : NULL;
    return Py_BuildValue("Nd(Ky#)", failure, task->seconds, (unsigned long long)task->key, seeking->made,
                         (Py_ssize_t)seeking->made_size);
}

static void choose_streaming(Task *tasks, Py_ssize_t count)
{
    enum { MORE_THAN_CACHES_HOLD = 4 << 20 };
    Py_ssize_t bytes = 0;
    for (Task *task = tasks; task < tasks + count; task++)
        for (int i = 0; i < task->count; i++)
            bytes += task->outs[i].len;
    for (Task *task = tasks; task < tasks + count; task++)
        for (int i = 0; i < task->count; i++)
            task->views[i].out.streams = bytes > MORE_THAN_CACHES_HOLD;
}

static PyObject *render(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *list, *results = NULL;
    int seek_file = NO_SEEKING;
    if (!PyArg_ParseTuple(arguments, "O!|i", &PyList_Type, &list, &seek_file))
        return NULL;
    const Py_ssize_t count = PyList_Size(list);
    Task *tasks = calloc((size_t)count + 1, sizeof *tasks);
    if (!tasks)
        return PyErr_NoMemory();
    bool ready = true;
    for (Py_ssize_t i = 0; ready && i < count; i++)
        ready = read_task(PyList_GetItem(list, i), &tasks[i]);
    if (ready) {
        choose_streaming(tasks, count);
        PyThreadState *thread = PyEval_SaveThread();
        for (Py_ssize_t i = 0; i < count; i++)
            run_task(&tasks[i], seek_file);
        PyEval_RestoreThread(thread);
        results = PyList_New(count);
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *result = results ? result_of(&tasks[i]) : NULL;
        if (result)
            PyList_SetItem(results, i, result);
        else
            Py_CLEAR(results);
        free_task(&tasks[i]);
    }
    free(tasks);
    return results;
}

static PyObject *add_seek_entries(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *entries;
    int descriptor;
    unsigned long long end, key;
    if (!PyArg_ParseTuple(arguments, "iKO!", &descriptor, &end, &PyList_Type, &entries))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(entries); i++) {
        const uint8_t *points;
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyList_GetItem(entries, i), "Ky#", &key, &points, &size))
            return NULL;
        PyThreadState *thread = PyEval_SaveThread();
        end = seek_file_add(descriptor, end, key, (Bytes){points, (size_t)size});
        PyEval_RestoreThread(thread);
        if (!end)
            return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

/* The twin of make_generator in transforms/_random.py. `state` is a bytearray. */
static PyObject *next_fraction(PyObject *state, PyObject *Py_UNUSED(nothing))
{
    uint64_t z;
    char *bytes = PyByteArray_AsString(state);
    memcpy(&z, bytes, sizeof z);
    z += 0x9E3779B97F4A7C15;
    memcpy(bytes, &z, sizeof z);
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return PyFloat_FromDouble((double)(z >> 11) * 0x1p-53);
}

static PyObject *make_generator(PyObject *Py_UNUSED(module), PyObject *number)
{
    static PyMethodDef fraction = {"fraction", next_fraction, METH_NOARGS, NULL};
    const uint64_t seed = PyLong_AsUnsignedLongLongMask(number);
    PyObject *state = PyErr_Occurred() ? NULL : PyByteArray_FromStringAndSize((const char *)&seed, sizeof seed);
    PyObject *generator = state ? PyCFunction_New(&fraction, state) : NULL;
    Py_XDECREF(state);
    return generator;
}

static PyMethodDef methods[] = {
    {"probe", probe, METH_O,
     "probe(file) -> (packed header, start and end of its EXIF block or zeros), or None if it is not for us"},
    {"check", check, METH_O, "check(file) -> None if all of it decodes, or else (kind of failure, message)"},
    {"render", render, METH_VARARGS,
     "render([(file or HWC bytes, [(ops, CHW out), ...], channels, transposed, drop_alpha, indexed[, instructions]), ...]"
     "[, seek file]) -> for each, (failure as from check, seconds, a new seek entry or None)"},
    {"add_seek_entries", add_seek_entries, METH_VARARGS, "add_seek_entries(seek file, its size, entries)"},
    {"make_generator", make_generator, METH_O, "make_generator(seed) -> a function that gives fractions"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void)
{
    if (!import_op_classes())
        return NULL;
    checksums_init();
    erase_init();
    huffman_init();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "ROWS", rows_for(FASTEST)->name) < 0 ||
                   PyModule_AddIntConstant(module, "SEEK_LEAST_BYTES", SEEK_LEAST_BYTES) < 0 ||
                   PyModule_AddIntConstant(module, "SEEK_ENTRY_BYTES", sizeof(SeekEntry)) < 0))
        Py_CLEAR(module);
    return module;
}
