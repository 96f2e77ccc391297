/* The Python face of the kernel; kernel.py is its only caller. Pixels are worked on without the GIL. */
#include "module_ops.h"

#include <stdlib.h>
#include <string.h>

#include "self_test.h"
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
    PyObject *result = file_probe(bytes_of(&view), &header)
                           ? Py_BuildValue("(ssiii)y#", header.format, header.mode, header.channels, header.width,
                                           header.height, header.exif.data, (Py_ssize_t)header.exif.size)
                           : Py_NewRef(Py_None);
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
    Status status = file_render(bytes_of(&view), (Passes){NULL, 0}, message);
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

static PyObject *render(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *image, *pairs, *result = NULL;
    Source source = {0};
    Py_buffer input;
    if (!PyArg_ParseTuple(arguments, "OO!ippp|p", &image, &PyList_Type, &pairs, &source.channels, &source.transposed,
                          &source.drop_alpha, &source.indexed, &source.portable) ||
        PyObject_GetBuffer(image, &input, PyBUF_RECORDS_RO) < 0)
        return NULL;
    const int count = (int)PyList_Size(pairs);
    View *views = calloc((size_t)count, sizeof *views);
    Py_buffer *outs = calloc((size_t)count, sizeof *outs);
    bool ready = (views && outs) ? read_source(&input, &source) : (bool)PyErr_NoMemory();
    for (int i = 0; ready && i < count; i++)
        ready = read_view(PyList_GetItem(pairs, i), &views[i], &outs[i]);
    if (ready) {
        char message[MESSAGE_SIZE] = "";
        PyThreadState *thread = PyEval_SaveThread();
        Status status = render_views(&source, views, count, message);
        PyEval_RestoreThread(thread);
        result = answer(status, message);
    }
    for (int i = 0; views && outs && i < count; i++) {
        free((void *)views[i].ops);
        PyBuffer_Release(&outs[i]);
    }
    free(views);
    free(outs);
    PyBuffer_Release(&input);
    return result;
}

static PyMethodDef methods[] = {
    {"probe", probe, METH_O,
     "probe(file) -> ((format, mode, channels, width, height), EXIF block or None), or None if it is not for us"},
    {"check", check, METH_O, "check(file) -> None if all of it decodes, or else (kind of failure, message)"},
    {"render", render, METH_VARARGS,
     "render(file or HWC bytes, [(ops, CHW out), ...], channels, transposed, drop_alpha, indexed, portable=False)"
     " -> as check"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void)
{
    if (!import_op_classes())
        return NULL;
    erase_init();
    const bool own_huffman = own_huffman_works();
    if (!own_huffman)
        jpeg_first_method = LIBJPEG;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "ROWS", fastest_rows()->name) < 0 ||
                   PyModule_AddStringConstant(module, "HUFFMAN", own_huffman ? "own" : "libjpeg") < 0))
        Py_CLEAR(module);
    return module;
}
