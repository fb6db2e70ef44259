/* What the two halves of drydock.install's launch share. */
#ifndef NATIVE_JIT_LAUNCH_H
#define NATIVE_JIT_LAUNCH_H

#include "../native.h"

/* A call of JITFunction.run, less the function. */
typedef struct {
  PyObject *const *args;
  Py_ssize_t count;
  PyObject *keywords, *grid; /* the keywords may be NULL */
  uint64_t own;              /* a bit for each keyword that is not the kernel's */
} jit_call;

/* Returns None after a launch. If nothing was launched it returns a miss, which is (error, meta, axes): the last two
 * are None unless the grid function has run. An error of the grid function, or one after the launch, is raised. */
PyObject *launch_as_jit(KernelObject *kernel, const jit_call *call, bool is_strict);
/* Whether a tl.constexpr is given for an argument that is not declared as one. */
bool has_undeclared_constant(const KernelObject *kernel, const jit_call *call, PyTypeObject *constexpr_type);
PyObject *apply_jit_rules(PyObject *unused, PyObject *args);
/* False too for an object that is no Snapshot. It sets no error. */
bool snapshot_holds(PyObject *snapshot);

#endif
