/* Reads the named tuples of transforms/_ops.py into the structs of ops.h. False means that an exception is set. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ops.h"

/* Once, when the module is imported. */
bool import_op_classes(void);

bool read_op(PyObject *tuple, Op *op);
