/* The Python face of the kernel; kernel.py is its only caller. Pixels are worked on without the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "rows.h"
#include "sources.h"
#include "trial.h"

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
        return PyErr_Format(PyExc_ValueError, "the pass was planned for another image");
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
    Status status = file_render(bytes_of(&view), NULL, message);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return answer(status, message);
}

static bool read_output(const Py_buffer *view, const char *affine, Py_ssize_t affine_size, Pass *pass)
{
    static const char formats[] = {[FLOAT32] = 'f', [FLOAT16] = 'e', [BYTES] = 'B'};
    const char *format = strlen(view->format) == 1 ? memchr(formats, view->format[0], sizeof formats) : NULL;
    if (!format || view->ndim != 3 || (view->shape[0] != 1 && view->shape[0] != 3) ||
        view->shape[1] != pass->y.count || view->shape[2] != pass->x.count)
        return false;
    Output *out = &pass->out;
    *out = (Output){
        .data = view->buf,
        .number = (Number)(format - formats),
        .channels = (int)view->shape[0],
        .channel_step = view->strides[0],
        .row_step = view->strides[1],
        .pixel_step = view->strides[2],
    };

    float pair[2] = {1, 0};
    const Py_ssize_t pair_size = sizeof pair;
    if (affine_size && (out->number == BYTES || (affine_size != pair_size && affine_size != out->channels * pair_size)))
        return false;
    for (int channel = 0; channel < out->channels; channel++) {
        if (channel * pair_size < affine_size)
            memcpy(pair, affine + channel * pair_size, sizeof pair);
        out->scale[channel] = pair[0];
        out->bias[channel] = pair[1];
    }
    return true;
}

static bool is_source(const Py_buffer *view)
{
    if (view->ndim == 1)
        return PyBuffer_IsContiguous(view, 'C');
    return view->ndim == 3 && strcmp(view->format, "B") == 0 && view->shape[0] <= MAX_SIDE &&
           view->shape[1] <= MAX_SIDE && view->shape[2] >= 1 && view->shape[2] <= 4;
}

static PyObject *render_views(const Py_buffer *source, const Pass *pass)
{
    char message[MESSAGE_SIZE] = "";
    Status status;
    PyThreadState *thread = PyEval_SaveThread();
    if (source->ndim == 1) {
        status = file_render(bytes_of(source), pass, message);
    } else {
        const Py_ssize_t *shape = source->shape, *steps = source->strides;
        Pixels pixels = {source->buf, (int)shape[1], (int)shape[0], (int)shape[2], steps[0], steps[1], steps[2]};
        status = pixels_render(pixels, pass);
    }
    PyEval_RestoreThread(thread);
    return answer(status, message);
}

static PyObject *render(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *source_object, *out_object, *result = NULL;
    Axis x, y;
    int bicubic, drop_alpha, portable = 0;
    const char *affine;
    Py_ssize_t affine_size;
    if (!PyArg_ParseTuple(arguments, "OO(iiiiip)(iiiiip)py#p|p", &source_object, &out_object, &x.start, &x.length,
                          &x.size, &x.offset, &x.count, &x.flipped, &y.start, &y.length, &y.size, &y.offset, &y.count,
                          &y.flipped, &bicubic, &affine, &affine_size, &drop_alpha, &portable))
        return NULL;
    Filter filter = bicubic ? BICUBIC : BILINEAR;
    Pass pass = {.x = x, .y = y, .filter = filter, .drop_alpha = drop_alpha, .portable = portable};

    Py_buffer source, out;
    if (PyObject_GetBuffer(source_object, &source, PyBUF_RECORDS_RO) < 0)
        return NULL;
    if (PyObject_GetBuffer(out_object, &out, PyBUF_RECORDS) == 0) {
        if (is_source(&source) && read_output(&out, affine, affine_size, &pass))
            result = render_views(&source, &pass);
        else
            PyErr_SetString(PyExc_ValueError, "the source or the output does not suit the pass");
        PyBuffer_Release(&out);
    }
    PyBuffer_Release(&source);
    return result;
}

static PyMethodDef methods[] = {
    {"probe", probe, METH_O,
     "probe(file) -> ((format, mode, channels, width, height), EXIF block or None), or None if it is not for us"},
    {"check", check, METH_O, "check(file) -> None if all of it decodes, or else (kind of failure, message)"},
    {"render", render, METH_VARARGS,
     "render(file or HWC bytes, CHW out, x, y, bicubic, affine, drop_alpha, portable=False) -> as check"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void)
{
    const bool feeds = feeder_passes_trial();
    if (!feeds)
        jpeg_first_method = PLAIN;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "ROWS", fastest_rows()->name) < 0 ||
                   PyModule_AddStringConstant(module, "HUFFMAN", feeds ? "own" : "libjpeg") < 0))
        Py_CLEAR(module);
    return module;
}
