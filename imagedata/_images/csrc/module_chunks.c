/* Takes a chunk of files from their headers to finished images. The only Python that runs for a sample is its steps'
 * `_draw`, which is called as `Planner.plan_steps` calls it.
 *
 * Whatever is out of the ordinary is left to the caller: other payloads, ops that the kernel cannot run, and every error.
 * The caller draws again from the same seed, and finds the same. */
#include "module_tasks.h"

#include <stdlib.h>
#include <string.h>

#include "module_random.h"

#define MAX_OPS 64
#define MAX_NESTING 32

/* As `ChunkRules` in kernel.py. */
typedef struct {
    PyObject *steps;
    int channels[PNG_P + 1]; /* by FileKind */
    int turns, drop_alpha;
    long long most_pixels;
} ChunkRules;

/* The drawing for one sample after another. */
typedef struct {
    ChunkRules rules;
    PyObject *draw_name, *rng;
    Fusing fusing;
    int channels;
    PyObject *shape; /* the latest, as a tuple */
    int shape_values[3];
} Drawing;

/* A borrowed reference, or NULL with an exception. */
static PyObject *current_shape(Drawing *self)
{
    const int now[3] = {self->channels, self->fusing.height, self->fusing.width};
    if (self->shape && memcmp(now, self->shape_values, sizeof now) == 0)
        return self->shape;
    Py_XDECREF(self->shape);
    memcpy(self->shape_values, now, sizeof now);
    return self->shape = Py_BuildValue("iii", now[0], now[1], now[2]);
}

/* Whether it has a value for each of three channels, which Python may refuse for a grey image. */
static bool has_colour(const Op *op)
{
    if (op->kind == NORMALIZE)
        return memcmp(op->normalize.scale, op->normalize.scale + 1, 2 * sizeof(double)) != 0 ||
               memcmp(op->normalize.bias, op->normalize.bias + 1, 2 * sizeof(double)) != 0;
    const float *c = op->kind == CROP ? op->crop.fill : op->kind == WARP ? op->warp.fill : op->kind == ERASE ? op->erase.values : NULL;
    return c && (c[0] != c[1] || c[1] != c[2]);
}

static bool add_op(Drawing *self, PyObject *tuple)
{
    Op op;
    Fusing *fusing = &self->fusing;
    const int before = fusing->height;
    if (fusing->count == MAX_OPS || !fuse_op(fusing, tuple, &op) || (self->channels == 1 && has_colour(&op)))
        return false;
    self->channels = op.kind == GRAYSCALE ? op.channels : self->channels;
    return (long long)max_int(before, fusing->height) * fusing->width <= self->rules.most_pixels;
}

/* `items` is a list or tuple of ops, or of steps that draw in turn. Where this returns false, an exception may be set. */
static bool add_all(Drawing *self, PyObject *items, int depth)
{
    const bool is_list = PyList_Check(items);
    bool is_added = depth < MAX_NESTING && (is_list || PyTuple_Check(items));
    for (Py_ssize_t i = 0; is_added && i < (is_list ? PyList_Size(items) : PyTuple_Size(items)); i++) {
        PyObject *item = is_list ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i);
        if (PyTuple_Check(item)) {
            is_added = add_op(self, item);
            continue;
        }
        PyObject *shape = current_shape(self);
        PyObject *made = shape ? PyObject_CallMethodObjArgs(item, self->draw_name, shape, self->rng, NULL) : NULL;
        is_added = made && add_all(self, made, depth + 1);
        Py_XDECREF(made);
    }
    return is_added;
}

/* Gives the task its image and one view, and returns a borrowed reference to the result's shape. Where this returns NULL,
 * an exception may be set. */
static PyObject *plan(Drawing *self, Task *task, PyObject *payload, PyObject *seed)
{
    const ChunkRules *rules = &self->rules;
    Header header;
    if (!(PyMemoryView_Check(payload) || PyBytes_Check(payload)) || !task_read_image(task, payload) ||
        !file_probe(task->source.file, &header) || !(self->channels = rules->channels[header.kind]) ||
        (long long)header.height * header.width > rules->most_pixels)
        return NULL;
    const int turn = rules->turns ? exif_orientation(header.exif) : 1;
    const int height = turn > 4 ? header.width : header.height, width = turn > 4 ? header.height : header.width;
    task_describe(task, (int[ABOUT_SIZE]){self->channels, height, width, turn, rules->drop_alpha});

    ((Generator *)self->rng)->state = PyLong_AsUnsignedLongLongMask(seed);
    Op ops[MAX_OPS], *room;
    self->fusing = fusing_start(ops, height, width, turn);
    if (PyErr_Occurred() || !add_all(self, rules->steps, 0) || !(room = task_make_views(task, 1, self->fusing.count))) {
        free_ops(ops, self->fusing.count);
        return NULL;
    }
    fusing_finish(&self->fusing);
    task->views->count = self->fusing.count;
    task->views->ops = memcpy(room, ops, (size_t)self->fusing.count * sizeof *ops);
    return current_shape(self);
}

/* A list with the shape of each result, or None for a sample that is left to the caller. */
static PyObject *plan_all(Drawing *self, Task *tasks, PyObject *payloads, PyObject *seeds)
{
    const Py_ssize_t count = PyTuple_Size(payloads);
    PyObject *shapes = PyList_New(0);
    for (Py_ssize_t i = 0; shapes && i < count; i++) {
        PyObject *shape = plan(self, &tasks[i], PyTuple_GetItem(payloads, i), PyTuple_GetItem(seeds, i));
        if (!shape && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
        if ((!shape && PyErr_Occurred()) || PyList_Append(shapes, shape ? shape : Py_None) < 0)
            Py_CLEAR(shapes);
        else if (!shape)
            task_free(&tasks[i]);
    }
    return shapes;
}

/* Puts None in place of the images that were not made, and returns the seconds that the others took, of which
 * `planning` have passed already for each. */
static PyObject *run_all(Task *tasks, Py_ssize_t count, double planning, PyObject *images, PyObject *seek_index)
{
    char message[MESSAGE_SIZE];
    if (PyList_Size(images) != count)
        return PyErr_Format(PyExc_ValueError, "allocate must give a list with an item for each shape");
    for (Py_ssize_t i = 0; i < count; i++)
        if (tasks[i].count && !task_read_output(&tasks[i], 0, PyList_GetItem(images, i)))
            return NULL;
    PyObject *durations = tasks_run(tasks, count, seek_index, message) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; durations && i < count; i++) {
        if (!tasks[i].count || tasks[i].status != DONE) {
            PyList_SetItem(images, i, Py_NewRef(Py_None));
            continue;
        }
        PyObject *seconds = PyFloat_FromDouble(planning + tasks[i].seconds);
        if (!seconds || PyList_Append(durations, seconds) < 0)
            Py_CLEAR(durations);
        Py_XDECREF(seconds);
    }
    return durations;
}

PyObject *render_chunk(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static PyObject *draw_name;
    Drawing drawing = {.draw_name = draw_name = draw_name ? draw_name : PyUnicode_InternFromString("_draw")};
    ChunkRules *r = &drawing.rules;
    PyObject *payloads, *seeds, *channels, *allocate, *seek_index;
    if (!draw_name || !PyArg_ParseTuple(arguments, "O!O!(OO!ppL)O!OO", &PyTuple_Type, &payloads, &PyTuple_Type, &seeds, &r->steps,
                                        &PyTuple_Type, &channels, &r->turns, &r->drop_alpha, &r->most_pixels,
                                        generator_type, &drawing.rng, &allocate, &seek_index))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(payloads);
    if (!read_ints(channels, PNG_P + 1, r->channels) || PyTuple_Size(seeds) != count)
        return PyErr_Format(PyExc_ValueError, "each kind of file needs its channels, and each payload a seed");
    const double started = now();
    Task *tasks = calloc((size_t)count + 1, sizeof *tasks);
    PyObject *shapes = tasks ? plan_all(&drawing, tasks, payloads, seeds) : PyErr_NoMemory();
    PyObject *images = shapes ? PyObject_CallFunctionObjArgs(allocate, shapes, NULL) : NULL;
    PyObject *durations = images ? run_all(tasks, count, (now() - started) / (double)(count + !count), images, seek_index) : NULL;
    PyObject *result = durations ? PyTuple_Pack(2, images, durations) : NULL;
    for (Py_ssize_t i = 0; tasks && i < count; i++)
        task_free(&tasks[i]);
    free(tasks);
    Py_XDECREF(drawing.shape);
    Py_XDECREF(shapes);
    Py_XDECREF(images);
    Py_XDECREF(durations);
    return result;
}
