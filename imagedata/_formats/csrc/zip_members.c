/* Takes many uncompressed members of a zip out of their bytes, and checks their CRCs while it lets go of the GIL once.
 * Any other member, and any with a flaw, is left to `extract` in zip/member.py. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include "checksums.h"

enum { HEADER_BYTES = 30, NAME_LENGTH_AT = 26, EXTRA_LENGTH_AT = 28 };
enum { WORTH_THE_GIL = 1 << 18 }; /* fewer bytes take less time than handing it over */

typedef struct {
    Py_buffer view;
    Bytes content; /* without data if the member is left alone */
    long long crc;
} Member;

static size_t read_length(const uint8_t *at) { return at[0] | (size_t)at[1] << 8; }

static bool find_content(Member *member, PyObject *data, PyObject *size, PyObject *crc, PyObject *method)
{
    if (!data || !size || !crc || !method)
        return false;
    const size_t wanted = (size_t)PyLong_AsLongLong(size);
    member->crc = PyLong_AsLongLong(crc);
    if (!PyObject_CheckBuffer(data) || PyObject_IsTrue(method) || PyErr_Occurred())
        return !PyErr_Occurred();
    if (PyObject_GetBuffer(data, &member->view, PyBUF_SIMPLE) < 0)
        return false;
    const uint8_t *header = member->view.buf;
    const size_t length = (size_t)member->view.len;
    if (length < HEADER_BYTES || memcmp(header, "PK\3\4", 4) != 0)
        return true;
    const size_t start = HEADER_BYTES + read_length(header + NAME_LENGTH_AT) + read_length(header + EXTRA_LENGTH_AT);
    if (start <= length && wanted <= length - start)
        member->content = (Bytes){header + start, wanted};
    return true;
}

static PyObject *cut_out(const Member *member)
{
    if (!member->content.data)
        Py_RETURN_NONE;
    PyObject *data = member->view.obj, *view = PyMemoryView_Check(data) ? Py_NewRef(data) : PyMemoryView_FromObject(data);
    const Py_ssize_t start = member->content.data - (const uint8_t *)member->view.buf;
    PyObject *content = view ? PySequence_GetSlice(view, start, start + (Py_ssize_t)member->content.size) : NULL;
    Py_XDECREF(view);
    return content;
}

static PyObject *extract_stored(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *fetched, *sizes, *crcs, *methods;
    if (!PyArg_ParseTuple(arguments, "O!OOO", &PyTuple_Type, &fetched, &sizes, &crcs, &methods))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(fetched);
    Member *members = calloc((size_t)count + 1, sizeof *members);
    if (!members)
        return PyErr_NoMemory();
    bool is_read = true;
    size_t bytes = 0;
    for (Py_ssize_t i = 0; is_read && i < count; bytes += members[i++].content.size)
        is_read = find_content(&members[i], PyTuple_GetItem(fetched, i), PyList_GetItem(sizes, i), PyList_GetItem(crcs, i),
                               PyList_GetItem(methods, i));

    PyThreadState *thread = bytes >= WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
    for (Member *member = members; member < members + count; member++)
        if (member->content.data && crc32_of(member->content) != member->crc)
            member->content.data = NULL;
    if (thread)
        PyEval_RestoreThread(thread);

    PyObject *contents = is_read ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *content = contents ? cut_out(&members[i]) : NULL;
        if (!content || PyList_SetItem(contents, i, content) < 0)
            Py_CLEAR(contents);
        PyBuffer_Release(&members[i].view);
    }
    free(members);
    return contents;
}

static PyMethodDef methods[] = {
    {"extract_stored", extract_stored, METH_VARARGS,
     "extract_stored((bytes of a member, ...), [size, ...], [CRC, ...], [method, ...]) -> [content or None, ...]"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_zip_members", .m_methods = methods};

PyMODINIT_FUNC PyInit__zip_members(void)
{
    checksums_init();
    return PyModule_Create(&definition);
}
