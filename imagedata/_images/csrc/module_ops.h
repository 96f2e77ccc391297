/* Reads the named tuples of transforms/_ops.py into the structs of ops.h. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ops.h"

/* Once, when the module is imported. False means that an exception is set. */
bool import_op_classes(void);

/* A tuple's first items. Where this returns false, an exception may be set. */
bool read_ints(PyObject *tuple, int count, int *values);

/* Returns false for an op that the kernel does not know, or that is beyond its bounds. The op may point into the tuple. */
bool read_op(PyObject *tuple, Op *op);
void free_op(const Op *op);
