#include "ops/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LIST_BYTES = 512, NUMBERED_NAME_BYTES = 64 };

bool accept_status(plait_scope scope, plait_status status)
{
    return status == PLAIT_OK || REFUSE(scope, status, "%s", plait_last_error());
}

bool accept_options(plait_scope scope, void *defaults, const void *given)
{
    return accept_status(scope, plait_read_options(defaults, given));
}

plait_status give_struct(const char *name, void *callers, const void *ours)
{
    if (!callers)
        return plait_fail(PLAIT_E_ARGUMENT, "%s is NULL", name);
    const size_t size = *(size_t *)callers, known = *(const size_t *)ours;
    if (size < sizeof size || size > known)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s: size is %zu, but this library's struct has %zu bytes", name, size,
                          known);
    memcpy((size_t *)callers + 1, (const size_t *)ours + 1, size - sizeof size);
    return PLAIT_OK;
}

bool accept_range(plait_scope scope, plait_status status, const char *name, double value,
                  double low, double high)
{
    return (value >= low && value <= high) ||
           REFUSE(scope, status, "%s is %.15g, but must be within [%.15g, %.15g]", name, value, low,
                  high);
}

bool accept_at_least(plait_scope scope, plait_status status, const char *name, double value,
                     double low)
{
    return (value >= low && isfinite(value)) ||
           REFUSE(scope, status, "%s is %.15g, but must be %sat least %.15g", name, value,
                  isfinite(value) ? "" : "finite and ", low);
}

bool accept_positive(plait_scope scope, plait_status status, const char *name, double value)
{
    return (value > 0 && isfinite(value)) ||
           REFUSE(scope, status, "%s is %.15g, but must be positive and finite", name, value);
}

bool accept_float_type(plait_scope scope, const char *name, plait_dtype dtype)
{
    return is_float(dtype) || REFUSE(scope, PLAIT_E_PRECISION, "%s is %s, but must be f32 or f64",
                                     name, plait_dtype_name(dtype));
}

typedef struct {
    char text[LIST_BYTES];
} listing;

static listing list_dims(plait_tensor x)
{
    const plait_shape shape = plait_shape_of(x);
    listing dims = {""};
    for (int axis = 0; axis < shape.rank; axis++) {
        const size_t used = strlen(dims.text);
        (void)snprintf(dims.text + used, sizeof dims.text - used, "%s%" PRId64, axis ? "," : "",
                       shape.dims[axis]);
    }
    return dims;
}

bool accept_rank(plait_scope scope, const char *name, plait_tensor x, int low, int high)
{
    if (is_given(x) && x.graph != scope.graph) /* which may be gone, so it is not looked at */
        return REFUSE(scope, PLAIT_E_ARGUMENT, "%s belongs to another graph", name);
    if (!plait_valid(x))
        return REFUSE(scope, PLAIT_E_ARGUMENT, "%s is not a valid tensor", name);
    const int rank = rank_of(x);
    if (rank >= low && rank <= high)
        return true;
    const listing dims = list_dims(x);
    const char *bound = rank < low ? "at least " : "at most ";
    return REFUSE(scope, PLAIT_E_SHAPE, "%s is [%s], but must have rank %s%d", name, dims.text,
                  low == high ? "" : bound, rank < low ? low : high);
}

bool accept_floats(plait_scope scope, const char *name, plait_tensor x, int low, int high)
{
    return accept_rank(scope, name, x, low, high) &&
           accept_float_type(scope, name, plait_dtype_of(x));
}

bool accept_same_shape(plait_scope scope, const char *name, plait_tensor x, const char *other_name,
                       plait_tensor other)
{
    const listing dims = list_dims(x), other_dims = list_dims(other);
    return strcmp(dims.text, other_dims.text) == 0 ||
           REFUSE(scope, PLAIT_E_SHAPE, "%s is [%s], but must match %s, [%s]", name, dims.text,
                  other_name, other_dims.text);
}

plait_status find_name(const char *what, const char *name, const char *list(size_t),
                       size_t *position)
{
    listing choices = {""};
    for (size_t i = 0; list(i); i++) {
        if (name && strcmp(name, list(i)) == 0) {
            *position = i;
            return PLAIT_OK;
        }
        const size_t used = strlen(choices.text);
        (void)snprintf(choices.text + used, sizeof choices.text - used, "%s%s", i ? ", " : "",
                       list(i));
    }
    return plait_fail(PLAIT_E_ARGUMENT, "%s is \"%.100s\", but must be one of: %s", what,
                      name ? name : "", choices.text);
}

plait_scope numbered_scope(plait_scope parent, const char *stem, int number)
{
    char name[NUMBERED_NAME_BYTES];
    (void)snprintf(name, sizeof name, "%s%d", stem, number);
    return plait_scope_child(parent, name);
}

plait_tensor new_axis(plait_tensor x, int axis)
{
    plait_shape shape = plait_shape_of(x);
    if (shape.rank == PLAIT_MAX_AXES)
        return plait_refuse(plait_scope_of(x), PLAIT_E_LIMIT, "the rank would be above %d",
                            PLAIT_MAX_AXES);
    int place = shape.rank++;
    for (; place > 0 && place > (axis < 0 ? axis + shape.rank : axis); place--)
        shape.dims[place] = shape.dims[place - 1];
    shape.dims[place] = 1;
    return plait_reshape(x, shape);
}

plait_tensor cast_like(plait_tensor x, plait_tensor like)
{
    return plait_cast(x, plait_dtype_of(like));
}

plait_tensor affine(plait_tensor x, double factor, double offset)
{
    return plait_fma(x, plait_like(x, factor), plait_like(x, offset));
}

plait_tensor lerp(plait_tensor a, plait_tensor b, plait_tensor share)
{
    return plait_fma(plait_sub(b, a), share, a);
}

plait_tensor reciprocal(plait_tensor x)
{
    return plait_div(plait_like(x, 1), x);
}

static void slope_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                           plait_tensor *dxs)
{
    (void)inputs;
    dxs[0] = plait_mul(dy, saved[0]);
}

plait_tensor with_slope(plait_tensor y, plait_tensor x, plait_tensor slope)
{
    return plait_custom_gradient(y, &(plait_gradient_rule){slope_backward, {x}, {slope}});
}
