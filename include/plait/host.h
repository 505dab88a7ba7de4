/* Host nodes: a C function inside a step, for work that tensors express badly, such as matching.
 *
 * The function runs on the thread that called plait_plan_step, in host memory on every device. It
 * must not use that plan or its store. It runs once a step, or not at all if nothing needs its
 * result. States change only after every host function has succeeded. On several ranks it must
 * give the same bits for the same inputs on all of them, or their states drift apart unnoticed.
 */
#ifndef PLAIT_HOST_H
#define PLAIT_HOST_H

#include "plait/graph.h"

#define PLAIT_MAX_HOST_INPUTS 8

/* Dense, row-major elements, valid only during the call. */
typedef struct {
    void *data;
    plait_dtype dtype;
    plait_shape shape;
} plait_array;

typedef struct {
    void *context;
    const plait_array *inputs; /* only to be read */
    size_t count;
    plait_array result; /* to be filled, all of it */

    /* Only in a call of the gradient, whose result is the gradient for inputs[input]. */
    size_t input;
    plait_array output, output_gradient; /* what the function gave, and the gradient for that */

    void *scratch; /* as many bytes as were asked for, aligned for any scalar, holding anything */
} plait_host_call;

/* To fail the step, it returns plait_fail(...). */
typedef plait_status plait_host_function(const plait_host_call *call);

typedef struct {
    size_t size;
    plait_host_function *function;
    /* Optional: called for each float input that needs a gradient. Without it, none flows back.
     * Differentiating what it gives is an error. */
    plait_host_function *gradient;
    void *context;  /* must outlive every plan of the graph */
    size_t scratch; /* bytes of working memory for each call, so that a step need not allocate */
} plait_host_options;

#define PLAIT_HOST(...) PLAIT_OPTIONS(plait_host_options, __VA_ARGS__)

/* A tensor of the given type and shape, computed by `function` from inputs[0..count), of which
 * there are from 1 to PLAIT_MAX_HOST_INPUTS. `scope` names it in errors and dumps. */
PLAIT_API plait_tensor plait_host(plait_scope scope, const plait_tensor *inputs, size_t count,
                                  plait_dtype dtype, plait_shape shape,
                                  const plait_host_options *options);

/* `x`, in a step that fails with `status` unless every element of `condition`, a bool, holds on
 * every rank. The error is `message`, and the place of the first that does not. It is a host node,
 * so a GPU waits for it. ARGUMENT if the status is no error, or the message is empty. */
PLAIT_API plait_tensor plait_require(plait_scope scope, plait_tensor x, plait_tensor condition,
                                     plait_status status, const char *message);

#endif
