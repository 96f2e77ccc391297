#include "module_ops.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

static const struct {
    const char *name;
    OpKind kind;
} known[] = {
    {"Crop", CROP}, {"Resize", RESIZE}, {"Flip", FLIP}, {"Normalize", NORMALIZE}, {"Pad", PAD}, {"Warp", WARP},
    {"Table", TABLE}, {"Brightness", BRIGHTNESS}, {"Contrast", CONTRAST}, {"Gamma", GAMMA}, {"AutoContrast", AUTO_CONTRAST},
    {"Equalize", EQUALIZE}, {"Saturation", SATURATION}, {"Hue", HUE}, {"Jitter", JITTER}, {"HsvGain", HSV_GAIN},
    {"PermuteChannels", PERMUTE_CHANNELS}, {"Grayscale", GRAYSCALE}, {"Sharpness", SHARPNESS}, {"Blur", BLUR},
    {"Erase", ERASE}, {"FilterObjects", NOTHING}, {"Branch", NOTHING},
};
static PyObject *classes[COUNT(known)];

bool import_op_classes(void)
{
    PyObject *module = PyImport_ImportModule("imagedata.transforms._ops");
    bool found = module;
    for (int i = 0; found && i < COUNT(classes); i++)
        found = (classes[i] = PyObject_GetAttrString(module, known[i].name));
    Py_XDECREF(module);
    return found;
}

bool read_ints(PyObject *tuple, int count, int *values)
{
    for (int i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        const long value = item ? PyLong_AsLong(item) : -1;
        if ((value == -1 && PyErr_Occurred()) || (values[i] = (int)value) != value)
            return false;
    }
    return true;
}

/* The converters that follow are for PyArg_ParseTuple's "O&". */

static int index_of(PyObject *name, const char *const *names, int count)
{
    for (int i = 0; PyUnicode_Check(name) && i < count; i++)
        if (PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
            return i;
    return -1;
}

static int read_filter(PyObject *name, void *filter)
{
    static const char *const names[] = {[BILINEAR] = "bilinear", [BICUBIC] = "bicubic", [NEAREST] = "nearest",
                                        [LANCZOS] = "lanczos",   [BOX] = "box",         [HAMMING] = "hamming"};
    int index = index_of(name, names, COUNT(names));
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

/* One number for all channels, or three. */
static int read_channels(PyObject *tuple, double values[3])
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    for (int i = 0; i < 3 && (count == 1 || count == 3); i++)
        if ((values[i] = i < count ? PyFloat_AsDouble(PyTuple_GetItem(tuple, i)) : values[0]) == -1 && PyErr_Occurred())
            return false;
    return count == 1 || count == 3;
}

static int read_colour(PyObject *tuple, void *colour)
{
    double values[3] = {0};
    const bool is_read = read_channels(tuple, values);
    for (int i = 0; i < 3; i++)
        ((float *)colour)[i] = (float)values[i];
    return is_read;
}

/* Bounded, so that whatever is computed from it still fits an integer. */
static int read_number(PyObject *number, void *result)
{
    double value = *(double *)result = PyFloat_AsDouble(number);
    return !PyErr_Occurred() && fabs(value) <= MAX_NUMBER;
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
        return false;
    for (int i = 0; i < count; total += weights[i++])
        if (!read_number(PyTuple_GetItem(tuple, i), &weights[i]) || weights[i] < 0)
            return false;
    if (total < 1e-6)
        return false;
    blur_taps_init(taps, weights, (int)count);
    return true;
}

static bool read_op(PyObject *tuple, Op *op);

static int read_changes(PyObject *tuple, void *result)
{
    Jitter *jitter = result;
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) > COUNT(jitter->kinds))
        return false;
    for (jitter->count = 0; jitter->count < PyTuple_Size(tuple); jitter->count++) {
        Op change;
        if (!read_op(PyTuple_GetItem(tuple, jitter->count), &change))
            return false;
        free_ops(&change, 1);
        if (change.kind != BRIGHTNESS && change.kind != CONTRAST && change.kind != SATURATION && change.kind != HUE)
            return false;
        jitter->kinds[jitter->count] = change.kind;
        jitter->amounts[jitter->count] = (float)change.amount;
    }
    return true;
}

/* The first four are read for nearly every sample, and PyArg_ParseTuple would take three times as long. */
static bool read_fields(PyObject *tuple, Op *op)
{
    int n[4];
    switch (op->kind) {
    case CROP:
        if (!read_ints(tuple, 4, n))
            return false;
        op->crop = (Crop){n[0], n[1], n[2], n[3], {0}};
        return read_colour(PyTuple_GetItem(tuple, 4), op->crop.fill);
    case RESIZE:
        if (!read_ints(tuple, 2, n))
            return false;
        op->resize = (Resize){n[0], n[1], BILINEAR};
        return read_filter(PyTuple_GetItem(tuple, 2), &op->resize.filter);
    case FLIP:
        return (op->is_vertical = PyObject_IsTrue(PyTuple_GetItem(tuple, 0))) >= 0;
    case NORMALIZE:
        return read_channels(PyTuple_GetItem(tuple, 0), op->normalize.scale) &&
               read_channels(PyTuple_GetItem(tuple, 1), op->normalize.bias);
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
        return (op->table = malloc(256)) && PyArg_ParseTuple(tuple, "y#", &values, &size) && size == 256 &&
               memcpy(op->table, values, 256);
    }
    case NOTHING:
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
               order[0] < 3 && order[1] < 3 && order[2] < 3;
    }
    case GRAYSCALE:
        return PyArg_ParseTuple(tuple, "i", &op->channels) && (op->channels == 1 || op->channels == 3);
    case BLUR: {
        Blur *b = op->blur = malloc(sizeof *b);
        return b && PyArg_ParseTuple(tuple, "O&O&O&", read_blur_taps, &b->across, read_blur_taps, &b->down, read_border,
                                     &b->border);
    }
    case ERASE: {
        Erase *e = &op->erase;
        return PyArg_ParseTuple(tuple, "iiiiO&O&I", &e->top, &e->left, &e->height, &e->width, read_colour, e->values,
                                read_colour, e->deviations, &e->seed);
    }
    default:
        return PyArg_ParseTuple(tuple, "O&", read_number, &op->amount);
    }
}

static bool read_op(PyObject *tuple, Op *op)
{
    int i = 0;
    while (i < COUNT(classes) && classes[i] != (PyObject *)Py_TYPE(tuple))
        i++;
    if (i == COUNT(classes))
        return false;
    op->kind = known[i].kind;
    if (read_fields(tuple, op))
        return true;
    free_ops(op, 1);
    PyErr_Clear();
    return false;
}

bool fuse_op(Fusing *fusing, PyObject *tuple, Op *op)
{
    if (!read_op(tuple, op))
        return false;
    if (fusing_add(fusing, op))
        return true;
    free_ops(op, 1);
    return false;
}

void free_ops(const Op *ops, int count)
{
    for (const Op *op = ops; count > 0; count--, op++)
        free(op->kind == BLUR ? (void *)op->blur : op->kind == TABLE ? op->table : NULL);
}
