/* What the parts of ops/ share: checking settings, and a few shorthands. */
#ifndef OPS_SUPPORT_H
#define OPS_SUPPORT_H

#include <math.h>

#include "plait/plait.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

/* Each check gives false if it fails, having stuck an error to the graph of `scope`. */

#define REFUSE(scope, status, ...) (plait_refuse(scope, status, __VA_ARGS__), false)

/* Passes on a status whose cause is in plait_last_error(). */
bool accept_status(plait_scope scope, plait_status status);
/* Reads the caller's options over `defaults`. */
bool accept_options(plait_scope scope, void *defaults, const void *given);
/* Within [low, high], so not NaN. The other two also ask for a finite value. */
bool accept_range(plait_scope scope, plait_status status, const char *name, double value,
                  double low, double high);
bool accept_at_least(plait_scope scope, plait_status status, const char *name, double value,
                     double low);
bool accept_positive(plait_scope scope, plait_status status, const char *name, double value);
bool accept_float_type(plait_scope scope, const char *name, plait_dtype dtype);
/* A valid tensor with a rank in [low, high]; accept_floats also asks for floating point. */
bool accept_rank(plait_scope scope, const char *name, plait_tensor x, int low, int high);
bool accept_floats(plait_scope scope, const char *name, plait_tensor x, int low, int high);
bool accept_same_shape(plait_scope scope, const char *name, plait_tensor x, const char *other_name,
                       plait_tensor other);

/* Writes as much of `ours` as the caller's struct, which starts with its size, has room for. */
plait_status give_struct(const char *name, void *callers, const void *ours);

/* Finds `name` among list(0), list(1), ..., or fails with ARGUMENT, giving the choices. */
plait_status find_name(const char *what, const char *name, const char *list(size_t),
                       size_t *position);

/* The result of a call that has refused. */
static inline plait_tensor poisoned(plait_scope scope)
{
    return (plait_tensor){.graph = scope.graph};
}

/* Whether an optional tensor was given, even a poisoned one. */
static inline bool is_given(plait_tensor x)
{
    return x.graph != NULL;
}

static inline int rank_of(plait_tensor x)
{
    return plait_shape_of(x).rank;
}

static inline bool is_float(plait_dtype dtype)
{
    return dtype == PLAIT_F32 || dtype == PLAIT_F64;
}

/* The size of an axis of samples, over all ranks. */
static inline int64_t whole_dim(plait_tensor x, int axis)
{
    return plait_dim(x, axis) * plait_graph_ranks(x.graph);
}

/* [..., D] as [all the rows, D]. */
static inline plait_tensor as_matrix(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(-1, plait_dim(x, -1)));
}

/* The child "<stem><number>", such as "fc1". */
plait_scope numbered_scope(plait_scope parent, const char *stem, int number);

/* Adds an axis of size 1, which becomes number `axis`. */
plait_tensor new_axis(plait_tensor x, int axis);
/* `x` in the type of `like`. */
plait_tensor cast_like(plait_tensor x, plait_tensor like);
/* x * factor + offset, with one rounding. */
plait_tensor affine(plait_tensor x, double factor, double offset);
/* a + (b - a) * share */
plait_tensor lerp(plait_tensor a, plait_tensor b, plait_tensor share);
plait_tensor reciprocal(plait_tensor x);
/* `y`, an elementwise function of `x` whose derivative is `slope`. */
plait_tensor with_slope(plait_tensor y, plait_tensor x, plait_tensor slope);

#endif
