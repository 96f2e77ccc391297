#include "module_ops.h"

#include <math.h>
#include <string.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const char *const class_names[] = {
    [RESAMPLE] = "Resample", [PAD] = "Pad", [WARP] = "Warp", [TABLE] = "Table", [BRIGHTNESS] = "Brightness",
    [CONTRAST] = "Contrast", [GAMMA] = "Gamma", [AUTO_CONTRAST] = "AutoContrast", [EQUALIZE] = "Equalize",
    [SATURATION] = "Saturation", [HUE] = "Hue", [JITTER] = "Jitter", [HSV_GAIN] = "HsvGain",
    [PERMUTE_CHANNELS] = "PermuteChannels", [GRAYSCALE] = "Grayscale",
    [SHARPNESS] = "Sharpness", [BLUR] = "Blur", [ERASE] = "Erase", [NORMALIZE] = "Normalize",
};
static PyObject *classes[COUNT(class_names)];

bool import_op_classes(void)
{
    PyObject *module = PyImport_ImportModule("imagedata.transforms._ops");
    bool found = module;
    for (int kind = 0; found && kind < COUNT(classes); kind++)
        found = (classes[kind] = PyObject_GetAttrString(module, class_names[kind]));
    Py_XDECREF(module);
    return found;
}

static bool refuse(PyObject *object)
{
    PyErr_Format(PyExc_ValueError, "the kernel does not take %R", object);
    return false;
}

/* The converters that follow are for PyArg_ParseTuple's "O&". */

static int index_of(PyObject *name, const char *const *names, int count)
{
    for (int i = 0; PyUnicode_Check(name) && i < count; i++)
        if (PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
            return i;
    refuse(name);
    return -1;
}

static int read_filter(PyObject *name, void *filter)
{
    static const char *const names[] = {[BILINEAR] = "bilinear", [BICUBIC] = "bicubic", [NEAREST] = "nearest",
                                        [LANCZOS] = "lanczos",   [BOX] = "box",         [HAMMING] = "hamming"};
    int index = name == Py_None ? BILINEAR : index_of(name, names, COUNT(names));
    *(Filter *)filter = (Filter)index;
    return index >= 0;
}

static int read_border(PyObject *name, void *border)
{
    static const char *const names[] = {[EDGE] = "edge", [REFLECT] = "reflect", [SYMMETRIC] = "symmetric"};
    int index = index_of(name, names, COUNT(names));
    *(Border *)border = (Border)index;
    return index >= 0;
}

/* These two are read for every sample, with the GIL held, and PyArg_ParseTuple would take three times as long. */

/* One number for all channels, or three. */
static int read_colour(PyObject *tuple, void *colour)
{
    const Py_ssize_t count = PyTuple_Check(tuple) ? PyTuple_Size(tuple) : 0;
    if (count != 1 && count != 3)
        return refuse(tuple);
    float *values = colour;
    for (int i = 0; i < 3; i++)
        if ((values[i] = i < count ? (float)PyFloat_AsDouble(PyTuple_GetItem(tuple, i)) : values[0]) == -1 && PyErr_Occurred())
            return false;
    return true;
}

static int read_axis(PyObject *tuple, void *result)
{
    Axis *a = result;
    int *const fields[] = {&a->start, &a->length, &a->size, &a->offset, &a->count};
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != COUNT(fields) + 1)
        return refuse(tuple);
    for (int i = 0; i < COUNT(fields); i++) {
        const long value = PyLong_AsLong(PyTuple_GetItem(tuple, i));
        if ((value == -1 && PyErr_Occurred()) || ((*fields[i] = (int)value) != value && !refuse(tuple)))
            return false;
    }
    return (a->flipped = PyObject_IsTrue(PyTuple_GetItem(tuple, COUNT(fields)))) >= 0;
}

/* Bounded, so that whatever is computed from it still fits an integer. */
static int read_number(PyObject *number, void *result)
{
    double value = *(double *)result = PyFloat_AsDouble(number);
    return !PyErr_Occurred() && (fabs(value) <= MAX_NUMBER || refuse(number));
}

static int read_matrix(PyObject *tuple, void *matrix)
{
    double *m = matrix;
    return PyArg_ParseTuple(tuple, "O&O&O&O&O&O&", read_number, m, read_number, m + 1, read_number, m + 2, read_number,
                            m + 3, read_number, m + 4, read_number, m + 5);
}

static int read_blur_taps(PyObject *tuple, void *taps)
{
    double weights[MAX_BLUR_TAPS], total = 0;
    const Py_ssize_t count = PyTuple_Check(tuple) ? PyTuple_Size(tuple) : 0;
    if (count % 2 == 0 || count > MAX_BLUR_TAPS)
        return refuse(tuple);
    for (int i = 0; i < count; total += weights[i++])
        if (!read_number(PyTuple_GetItem(tuple, i), &weights[i]) || (weights[i] < 0 && !refuse(tuple)))
            return false;
    if (total < 1e-6)
        return refuse(tuple);
    blur_taps_init(taps, weights, (int)count);
    return true;
}

static int read_changes(PyObject *tuple, void *result)
{
    Jitter *jitter = result;
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) > COUNT(jitter->kinds))
        return refuse(tuple);
    for (jitter->count = 0; jitter->count < PyTuple_Size(tuple); jitter->count++) {
        Op change;
        if (!read_op(PyTuple_GetItem(tuple, jitter->count), &change))
            return false;
        if (change.kind != BRIGHTNESS && change.kind != CONTRAST && change.kind != SATURATION && change.kind != HUE)
            return refuse(tuple);
        jitter->kinds[jitter->count] = change.kind;
        jitter->amounts[jitter->count] = (float)change.amount;
    }
    return true;
}

bool read_op(PyObject *tuple, Op *op)
{
    int kind = 0;
    while (kind < COUNT(classes) && classes[kind] != (PyObject *)Py_TYPE(tuple))
        kind++;
    if (kind == COUNT(classes))
        return refuse(tuple);
    switch (op->kind = (OpKind)kind) {
    case RESAMPLE: {
        Resample *r = &op->resample;
        return PyArg_ParseTuple(tuple, "O&O&O&iiiiO&", read_axis, &r->x, read_axis, &r->y, read_filter, &r->filter,
                                &r->top, &r->left, &r->height, &r->width, read_colour, r->fill);
    }
    case PAD: {
        Pad *p = &op->pad;
        return PyArg_ParseTuple(tuple, "iiiiO&", &p->left, &p->top, &p->right, &p->bottom, read_border, &p->border);
    }
    case WARP: {
        Warp *w = &op->warp;
        return PyArg_ParseTuple(tuple, "O&iiO&O&p", read_matrix, w->matrix, &w->height, &w->width, read_filter,
                                &w->filter, read_colour, w->fill, &w->truncates);
    }
    case TABLE: {
        const char *values;
        Py_ssize_t size;
        if (!PyArg_ParseTuple(tuple, "y#", &values, &size) || (size != sizeof op->table && !refuse(tuple)))
            return false;
        return memcpy(op->table, values, sizeof op->table);
    }
    case AUTO_CONTRAST:
    case EQUALIZE:
        return true;
    case JITTER:
        return PyArg_ParseTuple(tuple, "O&", read_changes, &op->jitter);
    case HSV_GAIN: {
        HsvGain *g = &op->gain;
        return PyArg_ParseTuple(tuple, "O&O&O&", read_number, &g->shift, read_number, &g->saturation, read_number, &g->value);
    }
    case PERMUTE_CHANNELS: {
        uint8_t *order = op->order;
        return PyArg_ParseTuple(tuple, "bbb", order, order + 1, order + 2) &&
               ((order[0] < 3 && order[1] < 3 && order[2] < 3) || refuse(tuple));
    }
    case GRAYSCALE:
        return PyArg_ParseTuple(tuple, "i", &op->channels) && (op->channels == 1 || op->channels == 3 || refuse(tuple));
    case BLUR: {
        Blur *b = &op->blur;
        return PyArg_ParseTuple(tuple, "O&O&O&", read_blur_taps, &b->across, read_blur_taps, &b->down, read_border,
                                &b->border);
    }
    case ERASE: {
        Erase *e = &op->erase;
        return PyArg_ParseTuple(tuple, "iiiiO&O&I", &e->top, &e->left, &e->height, &e->width, read_colour, e->values,
                                read_colour, e->deviations, &e->seed);
    }
    case NORMALIZE:
        return PyArg_ParseTuple(tuple, "O&O&", read_colour, op->normalize.scale, read_colour, op->normalize.bias);
    default:
        return PyArg_ParseTuple(tuple, "O&", read_number, &op->amount);
    }
}
