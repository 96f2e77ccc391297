/* The Python face of the kernel; kernel.py is its only caller. Pixels are worked on without the GIL. */
#include "module_tasks.h"

#include <string.h>

#include "checksums.h"
#include "dispatch.h"
#include "huffman.h"
#include "module_random.h"
#include "seek_file.h"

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
    case LEFT_OVER:
        return Py_BuildValue("ss", "left over", "");
    case OUTSIDE:
        return PyErr_Format(PyExc_ValueError, "the ops were planned for another image or output");
    default:
        return PyErr_NoMemory();
    }
}

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *file)
{
    Py_buffer view;
    Header header;
    if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    const bool is_ours = file_probe(bytes_of(&view), &header);
    const uint64_t turn = is_ours ? (uint64_t)exif_orientation(header.exif) - 1 : 0;
    PyBuffer_Release(&view);
    if (!is_ours)
        Py_RETURN_NONE;
    return PyLong_FromUnsignedLongLong((uint64_t)header.height << 35 | (uint64_t)header.width << 6 | turn << 3 | header.kind);
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *file)
{
    Py_buffer view;
    if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    char message[MESSAGE_SIZE] = "";
    PyThreadState *thread = PyEval_SaveThread();
    Status status = file_render(bytes_of(&view), (Passes){NULL, 0}, NULL, message);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return answer(status, message);
}

static bool read_about(PyObject *tuple, int about[ABOUT_SIZE])
{
    if (read_ints(tuple, ABOUT_SIZE, about) && min_int(about[HEIGHT], about[WIDTH]) > 0 &&
        max_int(about[HEIGHT], about[WIDTH]) <= MAX_SIDE && (about[CHANNELS] == 1 || about[CHANNELS] == 3))
        return true;
    PyErr_Format(PyExc_ValueError, "the kernel takes no such image: %R", tuple);
    return false;
}

/* Gives `view` the fused form of the first drawn ops, as many as the kernel can run, and returns their number. */
static Py_ssize_t fuse(PyObject *drawn, const int about[ABOUT_SIZE], Op *room, View *view)
{
    Fusing fusing = fusing_start(room, about[HEIGHT], about[WIDTH], about[ORIENTATION]);
    Py_ssize_t taken = 0;
    for (Op op; taken < PyList_Size(drawn) && fuse_op(&fusing, PyList_GetItem(drawn, taken), &op);)
        taken++;
    fusing_finish(&fusing);
    view->ops = room, view->count = fusing.count;
    return taken;
}

static PyObject *count_ops(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *tuple, *drawn;
    int about[ABOUT_SIZE];
    if (!PyArg_ParseTuple(arguments, "OO!", &tuple, &PyList_Type, &drawn) || !read_about(tuple, about))
        return NULL;
    Task task = {0};
    Op *room = task_make_views(&task, 1, PyList_Size(drawn) + 1);
    PyObject *count = room ? PyLong_FromSsize_t(fuse(drawn, about, room, task.views)) : NULL;
    task_free(&task);
    return count;
}

static bool read_views(Task *task, const int about[ABOUT_SIZE], PyObject *lists, PyObject *arrays)
{
    const Py_ssize_t count = PyList_Size(lists);
    Py_ssize_t ops = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        ops += PyList_Size(PyList_GetItem(lists, i)) + 1;
    if (PyErr_Occurred() || !count || count != PyList_Size(arrays))
        return PyErr_Format(PyExc_ValueError, "an image needs at least one view, each with a list of ops and an array");
    Op *room = task_make_views(task, count, ops);
    for (int i = 0; room && i < count; room += task->views[i++].count) {
        PyObject *drawn = PyList_GetItem(lists, i);
        const Py_ssize_t taken = fuse(drawn, about, room, &task->views[i]);
        if (taken < PyList_Size(drawn))
            return PyErr_Format(PyExc_ValueError, "the kernel cannot run %R there", PyList_GetItem(drawn, taken));
        if (!task_read_output(task, i, PyList_GetItem(arrays, i)))
            return false;
    }
    return room;
}

static PyObject *render(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *image, *tuple, *lists, *arrays, *seek_index;
    int about[ABOUT_SIZE];
    if (!PyArg_ParseTuple(arguments, "OOO!O!O", &image, &tuple, &PyList_Type, &lists, &PyList_Type, &arrays, &seek_index) ||
        !read_about(tuple, about))
        return NULL;
    Task task = {0};
    char message[MESSAGE_SIZE] = "";
    task_describe(&task, about);
    const bool has_run = task_read_image(&task, image) && read_views(&task, about, lists, arrays) &&
                         tasks_run(&task, 1, seek_index, message);
    PyObject *result = has_run ? answer(task.status, message) : NULL;
    task_free(&task);
    return result;
}

static PyObject *add_seek_entries(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *entries;
    int descriptor;
    unsigned long long end, key;
    if (!PyArg_ParseTuple(arguments, "iKO!", &descriptor, &end, &PyList_Type, &entries))
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(entries); i++) {
        const uint8_t *points;
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyList_GetItem(entries, i), "Ky#", &key, &points, &size))
            return NULL;
        PyThreadState *thread = PyEval_SaveThread();
        end = seek_file_add(descriptor, end, key, (Bytes){points, (size_t)size});
        PyEval_RestoreThread(thread);
        if (!end)
            return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"probe", probe, METH_O, "probe(file) -> its header as one number, or None if it is not for us"},
    {"check", check, METH_O, "check(file) -> None if all of it decodes, or else (kind of failure, message)"},
    {"render", render, METH_VARARGS,
     "render(file or HWC bytes, about it, [ops, ...], [CHW out, ...], seek index) -> None or a failure, as from check"},
    {"render_chunk", render_chunk, METH_VARARGS,
     "render_chunk(payloads, seeds, rules, rng, allocate, seek index) -> ([image or None, ...], [seconds of an image, ...])"},
    {"count_ops", count_ops, METH_VARARGS, "count_ops(about an image, ops) -> how many of the first ops render runs"},
    {"add_seek_entries", add_seek_entries, METH_VARARGS, "add_seek_entries(seek file, its size, entries)"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void)
{
    if (!import_op_classes())
        return NULL;
    checksums_init();
    erase_init();
    huffman_init();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddStringConstant(module, "ROWS", rows_for(FASTEST)->name) < 0 ||
                   PyModule_AddObjectRef(module, "Generator", make_generator_type()) < 0 ||
                   PyModule_AddIntConstant(module, "SEEK_ENTRY_BYTES", sizeof(SeekEntry)) < 0))
        Py_CLEAR(module);
    return module;
}
