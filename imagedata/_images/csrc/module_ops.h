/* Reads the named tuples of transforms/_ops.py into the structs of ops.h. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "fusing.h"

/* Once, when the module is imported. False means that an exception is set. */
bool import_op_classes(void);

/* A tuple's first items. Where this returns false, an exception may be set. */
bool read_ints(PyObject *tuple, int count, int *values);

/* Reads an op into `op`, and adds it. Returns false, without an exception, for one that the kernel does not know, that
 * is beyond its bounds, or that it cannot run at this place. */
bool fuse_op(Fusing *fusing, PyObject *tuple, Op *op);

/* Frees what the fused ops point to. */
void free_ops(const Op *ops, int count);
