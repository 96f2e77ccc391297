/* The Python face of the kernel; kernel.py is its only caller. Pixels are worked on without the GIL. */
#include "module_ops.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "checksums.h"
#include "dispatch.h"
#include "fusing.h"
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
    Header header;
    if (!PyBytes_Check(file) && !PyMemoryView_Check(file))
        Py_RETURN_NONE;
    if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    const bool is_ours = file_probe(bytes_of(&view), &header);
    const uint64_t turn = is_ours ? (uint64_t)exif_orientation(header.exif) - 1 : 0;
    PyBuffer_Release(&view);
    if (!is_ours)
        Py_RETURN_NONE;
    return PyLong_FromUnsignedLongLong((uint64_t)header.height << 35 | (uint64_t)header.width << 6 | turn << 3 | header.kind);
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

/* `Source.for_kernel` in source.py: what the first op sees, and how that comes from the stored image. */
enum { CHANNELS, HEIGHT, WIDTH, ORIENTATION, DROP_ALPHA, INDEXED, INSTRUCTIONS, ABOUT_SIZE };

static bool read_about(PyObject *tuple, int about[ABOUT_SIZE])
{
    if (read_ints(tuple, ABOUT_SIZE, about) && min_int(about[HEIGHT], about[WIDTH]) > 0 &&
        max_int(about[HEIGHT], about[WIDTH]) <= MAX_SIDE && (about[CHANNELS] == 1 || about[CHANNELS] == 3))
        return true;
    PyErr_Format(PyExc_ValueError, "the kernel takes no such image: %R", tuple);
    return false;
}

/* Gives `view` the fused form of the first drawn ops, as many as the kernel can run, and returns their number. */
static Py_ssize_t fuse(PyObject *drawn, const int about[ABOUT_SIZE], Op *room, View *view)
{
    Fusing fusing = fusing_start(room, about[HEIGHT], about[WIDTH], about[ORIENTATION]);
    Py_ssize_t taken = 0;
    for (Op op; taken < PyList_Size(drawn) && read_op(PyList_GetItem(drawn, taken), &op); taken++)
        if (!fusing_add(&fusing, &op)) {
            free_op(&op);
            break;
        }
    fusing_finish(&fusing);
    view->ops = room, view->count = fusing.count;
    return taken;
}

static void free_ops(const View *view)
{
    for (int i = 0; i < view->count; i++)
        free_op(&view->ops[i]);
}

static PyObject *count_ops(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple, *drawn;
    int about[ABOUT_SIZE];
    if (!PyArg_ParseTuple(arguments, "OO!", &tuple, &PyList_Type, &drawn) || !read_about(tuple, about))
        return NULL;
    Op *room = malloc((size_t)(PyList_Size(drawn) + 1) * sizeof *room);
    if (!room)
        return PyErr_NoMemory();
    View view;
    const Py_ssize_t taken = fuse(drawn, about, room, &view);
    free_ops(&view);
    free(room);
    return PyLong_FromSsize_t(taken);
}

/* One image of a call. All zeros is a task that can be freed. */
typedef struct {
    Py_buffer input, *outs; /* the memory of `outs` also holds the views and their ops */
    Source source;
    View *views;
    int count;
    Status status;
    char message[MESSAGE_SIZE];
    Seeking seeking;
    uint64_t key;
    double seconds;
} Task;

static bool read_views(PyObject *drawn_lists, PyObject *arrays, const int about[ABOUT_SIZE], Task *task)
{
    const Py_ssize_t count = PyList_Size(drawn_lists);
    bool is_valid = count > 0 && count == PyList_Size(arrays);
    size_t size = 0;
    for (Py_ssize_t i = 0; is_valid && i < count; i++) {
        const Py_ssize_t drawn = PyList_Size(PyList_GetItem(drawn_lists, i));
        is_valid = drawn >= 0;
        size += sizeof(Py_buffer) + sizeof(View) + (size_t)(drawn + 1) * sizeof(Op);
    }
    if (!is_valid)
        return PyErr_Format(PyExc_ValueError, "an image needs at least one view, each with a list of ops and an array");
    if (!(task->outs = calloc(size, 1)))
        return PyErr_NoMemory();
    task->views = (View *)(task->outs + count);
    for (Op *room = (Op *)(task->views + count); task->count < count;) {
        const int i = task->count++;
        PyObject *drawn = PyList_GetItem(drawn_lists, i);
        if (fuse(drawn, about, room, &task->views[i]) < PyList_Size(drawn))
            task->status = DECLINED;
        room += task->views[i].count;
        if (task->status == DECLINED)
            return true;
        if (PyObject_GetBuffer(PyList_GetItem(arrays, i), &task->outs[i], PyBUF_RECORDS) < 0 ||
            !read_output(&task->outs[i], &task->views[i]))
            return false;
    }
    return true;
}

static bool read_task(PyObject *tuple, Task *task)
{
    int about[ABOUT_SIZE];
    if (PyTuple_Size(tuple) < 4)
        return PyErr_Format(PyExc_ValueError, "a task starts with an image, its description, ops and arrays");
    if (!read_about(PyTuple_GetItem(tuple, 1), about))
        return false;
    task->source = (Source){.channels = about[CHANNELS], .transposed = about[ORIENTATION] > 4, .drop_alpha = about[DROP_ALPHA],
                            .indexed = about[INDEXED], .instructions = (Instructions)about[INSTRUCTIONS]};
    return PyObject_GetBuffer(PyTuple_GetItem(tuple, 0), &task->input, PyBUF_RECORDS_RO) == 0 &&
           read_source(&task->input, &task->source) &&
           read_views(PyTuple_GetItem(tuple, 2), PyTuple_GetItem(tuple, 3), about, task);
}

static void free_task(Task *task)
{
    for (int i = 0; i < task->count; i++) {
        free_ops(&task->views[i]);
        PyBuffer_Release(&task->outs[i]);
    }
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
    const Bytes file = task->source.file;
    if (seek_file != NO_SEEKING && file.size >= SEEK_LEAST_BYTES) {
        task->source.seeking = &task->seeking;
        task->key = checksum_of(file, 0);
        if (seek_file >= 0)
            task->seeking.stored = seek_file_find(seek_file, task->key, file.size);
    }
    task->status = render_views(&task->source, task->views, task->count, task->message);
}

static void run_tasks(Task *tasks, Py_ssize_t count, int seek_file)
{
    PyThreadState *thread = PyEval_SaveThread();
    double started = now();
    for (Task *task = tasks; task < tasks + count; started += task++->seconds)
        if (task->status != DECLINED) {
            run_task(task, seek_file);
            task->seconds = now() - started;
        }
    PyEval_RestoreThread(thread);
}

/* Takes over the reference to `item`, which may be NULL. */
static bool append(PyObject *list, PyObject *item)
{
    const bool is_appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_appended;
}

static PyObject *report(const Task *tasks, Py_ssize_t count)
{
    PyObject *result = Py_BuildValue("[][][]");
    for (Py_ssize_t i = 0; result && i < count; i++) {
        const Task *task = &tasks[i];
        const Seeking *seeking = &task->seeking;
        if (!append(PyTuple_GetItem(result, 0), answer(task->status, task->message)) ||
            !append(PyTuple_GetItem(result, 1), PyFloat_FromDouble(task->seconds)) ||
            (seeking->made && !append(PyTuple_GetItem(result, 2), Py_BuildValue("Ky#", (unsigned long long)task->key, seeking->made,
                                                                                (Py_ssize_t)seeking->made_size))))
            Py_CLEAR(result);
    }
    return result;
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
        run_tasks(tasks, count, seek_file);
        results = report(tasks, count);
    }
    for (Py_ssize_t i = 0; i < count; i++)
        free_task(&tasks[i]);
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
    {"probe", probe, METH_O, "probe(payload) -> its header as one number, or None if it is no file for us"},
    {"check", check, METH_O, "check(file) -> None if all of it decodes, or else (kind of failure, message)"},
    {"render", render, METH_VARARGS,
     "render([(file or HWC bytes, about it, [ops, ...], [CHW out, ...]), ...][, seek file]) -> ([failure as from check, ...], "
     "[seconds, ...], [new seek entry, ...]). It declines an image for which it cannot run all ops"},
    {"count_ops", count_ops, METH_VARARGS, "count_ops(about an image, ops) -> how many of the first ops render runs"},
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
