/* The twin of the first methods of `Rng` in transforms/_random.py. */
#pragma once

#include "module_ops.h"

typedef struct {
    PyObject_HEAD
    uint64_t state;
} Generator;

/* Once, when the module is imported. NULL means that an exception is set. */
PyObject *make_generator_type(void);
extern PyTypeObject *generator_type;
