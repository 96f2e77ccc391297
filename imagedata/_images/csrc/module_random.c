#include "module_random.h"

#include <math.h>

PyTypeObject *generator_type;

static double next_fraction(PyObject *self)
{
    uint64_t z = ((Generator *)self)->state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return (double)(z >> 11) * 0x1p-53;
}

static int init(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *seed;
    if (PyArg_ParseTuple(arguments, "O", &seed))
        ((Generator *)self)->state = PyLong_AsUnsignedLongLongMask(seed);
    return PyErr_Occurred() ? -1 : 0;
}

static bool read_bounds(PyObject *const *arguments, Py_ssize_t count, double *least, double *most)
{
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "it takes the least and the most");
    *least = PyFloat_AsDouble(arguments[0]), *most = PyFloat_AsDouble(arguments[1]);
    return !PyErr_Occurred();
}

static PyObject *fraction(PyObject *self, PyObject *Py_UNUSED(nothing)) { return PyFloat_FromDouble(next_fraction(self)); }

static PyObject *uniform(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    double least = 0, most = 0;
    return read_bounds(arguments, count, &least, &most) ? PyFloat_FromDouble(least + (most - least) * next_fraction(self)) : NULL;
}

static PyObject *log_uniform(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    double least = 0, most = 0;
    return read_bounds(arguments, count, &least, &most) ? PyFloat_FromDouble(least * pow(most / least, next_fraction(self))) : NULL;
}

static PyObject *up_to(PyObject *self, PyObject *number)
{
    const double most = PyFloat_AsDouble(number);
    return PyErr_Occurred() ? NULL : PyLong_FromDouble(next_fraction(self) * (most + 1));
}

PyObject *make_generator_type(void)
{
    static PyMethodDef methods[] = {
        {"fraction", fraction, METH_NOARGS, NULL},
        {"uniform", (PyCFunction)(void (*)(void))uniform, METH_FASTCALL, NULL},
        {"log_uniform", (PyCFunction)(void (*)(void))log_uniform, METH_FASTCALL, NULL},
        {"up_to", up_to, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_init, init}, {Py_tp_methods, methods}, {0, NULL}};
    static PyType_Spec spec = {"imagedata._images._kernel.Generator", sizeof(Generator), 0, Py_TPFLAGS_BASETYPE, slots};
    return (PyObject *)(generator_type = (PyTypeObject *)PyType_FromSpec(&spec));
}
