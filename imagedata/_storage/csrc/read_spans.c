/* Reads many spans of local files while it lets go of the GIL once. local_reads.py has the reference. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { URL, SIZE, STAMP, OFFSET, LENGTH, TAG, SPAN_FIELDS }; /* of a Span in spans.py */
enum { TO_END = -1 };

/* Owns what was read. A file's size is learnt without the GIL, when no `bytes` can be made for it. */
typedef struct {
    PyObject_HEAD
    char *data;
    Py_ssize_t size;
} Block;

static PyTypeObject *block_type;

static int block_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, self, ((Block *)self)->data, ((Block *)self)->size, true, flags);
}

static void block_free(PyObject *self)
{
    free(((Block *)self)->data);
    PyObject_Free(self);
    Py_DECREF(block_type);
}

typedef struct {
    PyObject *path; /* as bytes. NULL where the span is of the same version of a file as the one before */
    const char *name;
    long long offset, length;
    char *data;
    Py_ssize_t size;
    struct stat info; /* with a path: of the file, after all its spans were read */
} Read;

static bool is_same_file(PyObject *span, PyObject *other)
{
    static const int fields[] = {URL, SIZE, STAMP, TAG};
    for (int i = 0; i < 4; i++)
        if (PyTuple_GetItem(span, fields[i]) != PyTuple_GetItem(other, fields[i]))
            return false;
    return true;
}

static bool parse_span(PyObject *span, PyObject *before, Read *read)
{
    if (PyTuple_Size(span) != SPAN_FIELDS)
        return PyErr_Format(PyExc_TypeError, "%R is no span", span);
    read->offset = PyLong_AsLongLong(PyTuple_GetItem(span, OFFSET));
    read->length = PyErr_Occurred() ? 0 : PyLong_AsLongLong(PyTuple_GetItem(span, LENGTH));
    if (PyErr_Occurred() || (before && is_same_file(span, before)))
        return !PyErr_Occurred();
    return PyUnicode_FSConverter(PyTuple_GetItem(span, URL), &read->path) && (read->name = PyBytes_AsString(read->path));
}

/* These two leave the cause of a failure in errno. */

static bool read_span(int file, Read *read, long long most)
{
    struct stat info;
    if (read->offset < 0 || read->length < TO_END)
        return errno = EINVAL, false;
    if (read->length == TO_END) {
        if (fstat(file, &info) < 0)
            return false;
        const long long rest = info.st_size > read->offset ? info.st_size - read->offset : 0;
        read->length = rest < most ? rest : most;
    }
    if (!(read->data = malloc((size_t)read->length + 1)))
        return false;
    for (;;) { /* at least once, so that a folder or a pipe is refused */
        const ssize_t count = pread(file, read->data + read->size, (size_t)(read->length - read->size), read->offset + read->size);
        if (count < 0 && errno != EINTR)
            return false;
        if (count >= 0 && ((read->size += count) == read->length || !count))
            return true;
    }
}

static bool read_file(Read *first, const Read *end, long long most)
{
    int file;
    do /* without O_NONBLOCK, a named pipe among the images would hang here */
        file = open(first->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (file < 0 && errno == EINTR);
    bool is_read = file >= 0;
    for (Read *read = first; is_read && read < end && (read == first || !read->path); read++)
        is_read = read_span(file, read, most);
    is_read = is_read && fstat(file, &first->info) == 0;
    const int cause = errno;
    if (file >= 0)
        close(file);
    return errno = cause, is_read;
}

static PyObject *as_memoryview(Read *read)
{
    Block *block = PyObject_New(Block, block_type);
    if (!block)
        return NULL;
    block->data = read->data, block->size = read->size, read->data = NULL;
    PyObject *view = PyMemoryView_FromObject((PyObject *)block);
    Py_DECREF(block);
    return view;
}

static long long nanoseconds(struct timespec time) { return (long long)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec); }

static bool add_status(PyObject *statuses, PyObject *span, const struct stat *s)
{
    typedef unsigned long long Unsigned;
    PyObject *pair = Py_BuildValue("O(LLKLKKKK)", span, (long long)s->st_size, nanoseconds(s->st_mtim), (Unsigned)s->st_ino,
                                   nanoseconds(s->st_ctim), (Unsigned)s->st_mode, (Unsigned)s->st_uid, (Unsigned)s->st_gid,
                                   (Unsigned)s->st_nlink);
    const bool is_added = pair && PyList_Append(statuses, pair) == 0;
    Py_XDECREF(pair);
    return is_added;
}

static PyObject *report(PyObject *spans, Read *reads, Py_ssize_t count)
{
    PyObject *result = Py_BuildValue("N[]", PyList_New(count));
    for (Py_ssize_t i = 0; result && i < count; i++) {
        PyObject *view = as_memoryview(&reads[i]);
        if (!view || PyList_SetItem(PyTuple_GetItem(result, 0), i, view) < 0 ||
            (reads[i].path && !add_status(PyTuple_GetItem(result, 1), PyTuple_GetItem(spans, i), &reads[i].info)))
            Py_CLEAR(result);
    }
    return result;
}

static PyObject *read_spans(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *spans, *result = NULL;
    long long most;
    if (!PyArg_ParseTuple(arguments, "O!L", &PyTuple_Type, &spans, &most))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(spans);
    Read *reads = calloc((size_t)count + 1, sizeof *reads);
    bool is_parsed = reads || PyErr_NoMemory();
    for (Py_ssize_t i = 0; is_parsed && i < count; i++)
        is_parsed = parse_span(PyTuple_GetItem(spans, i), i ? PyTuple_GetItem(spans, i - 1) : NULL, &reads[i]);
    if (is_parsed) {
        Py_ssize_t done = 0;
        PyThreadState *thread = PyEval_SaveThread();
        while (done < count && (!reads[done].path || read_file(&reads[done], reads + count, most)))
            done++;
        PyEval_RestoreThread(thread); /* which keeps errno */
        if (done == count)
            result = report(spans, reads, count);
        else
            PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, PyTuple_GetItem(PyTuple_GetItem(spans, done), URL));
    }
    for (Py_ssize_t i = 0; reads && i < count; i++) {
        Py_XDECREF(reads[i].path);
        free(reads[i].data);
    }
    free(reads);
    return result;
}

static PyMethodDef methods[] = {
    {"read_spans", read_spans, METH_VARARGS, "read_spans(spans, most) -> ([bytes of a span, ...], [(span, status), ...])"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_read_spans", .m_methods = methods};

PyMODINIT_FUNC PyInit__read_spans(void)
{
    static PyType_Slot slots[] = {{Py_bf_getbuffer, block_get_buffer}, {Py_tp_dealloc, block_free}, {0, NULL}};
    static PyType_Spec block = {"imagedata._storage._read_spans.Block", sizeof(Block), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (block_type = (PyTypeObject *)PyType_FromSpec(&block)) ? PyModule_Create(&definition) : NULL;
}
