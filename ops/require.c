/* Conditions on a step's data, whose breach is a named error. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/support.h"

enum { CONDITION, STATUS, MESSAGE, INPUTS };

/* Names element `position` of [ranks, ...] after the message. */
static plait_status fail_at(const plait_host_call *call, int64_t position)
{
    const plait_shape shape = call->inputs[CONDITION].shape;
    char place[PLAIT_MAX_AXES * 24 + 32] = "", *end = place;
    int64_t stride = plait_shape_count(shape) / shape.dims[0];
    const int64_t rank = position / stride;
    for (int axis = 1; axis < shape.rank; axis++) {
        position %= stride;
        stride /= shape.dims[axis];
        end += sprintf(end, "%s%" PRId64 "%s", axis == 1 ? ", at [" : ", ", position / stride,
                       axis == shape.rank - 1 ? "]" : "");
    }
    if (shape.dims[0] > 1)
        sprintf(end, ", on rank %" PRId64, rank);
    return plait_fail((plait_status)(*(const int32_t *)call->inputs[STATUS].data), "%s%s",
                      (const char *)call->inputs[MESSAGE].data, place);
}

static plait_status check(const plait_host_call *call)
{
    const plait_array condition = call->inputs[CONDITION];
    const bool *breach = memchr(condition.data, false, (size_t)plait_shape_count(condition.shape));
    *(bool *)call->result.data = !breach;
    return breach ? fail_at(call, breach - (const bool *)condition.data) : PLAIT_OK;
}

static plait_tensor on_every_rank(plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
    shape.dims[0] = 1;
    return plait_batch_gather(plait_reshape(x, shape), 0);
}

plait_tensor plait_require(plait_scope scope, plait_tensor x, plait_tensor condition,
                           plait_status status, const char *message)
{
    if (!accept_rank(scope, "x", x, 0, PLAIT_MAX_AXES) ||
        !accept_rank(scope, "the condition", condition, 0, PLAIT_MAX_AXES - 1))
        return poisoned(scope);
    if (plait_dtype_of(condition) != PLAIT_BOOL)
        return plait_refuse(scope, PLAIT_E_PRECISION, "the condition is %s, but must be bool",
                            plait_dtype_name(plait_dtype_of(condition)));
    if (!status || !message || !*message)
        return plait_refuse(scope, PLAIT_E_ARGUMENT, "a requirement needs an error and a message");
    const plait_tensor inputs[INPUTS] = {
        [CONDITION] = on_every_rank(condition),
        [STATUS] = plait_scalar(scope.graph, PLAIT_I32, status),
        [MESSAGE] = plait_constant(scope.graph, PLAIT_U8, PLAIT_SHAPE((int64_t)strlen(message) + 1),
                                   message),
    };
    const plait_tensor passed =
        plait_host(scope, inputs, INPUTS, PLAIT_BOOL, PLAIT_SCALAR, PLAIT_HOST(.function = check));
    return plait_where(passed, x, plait_like(x, 0));
}
