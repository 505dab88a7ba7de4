#include "ops/detr/matching.h"

#include <inttypes.h>

#include "ops/boxes/match.h"
#include "ops/detr/predictions.h"

enum { COSTS, BOXES, CLASSES, PRESENT, CLASS_COUNT, GREEDY, INPUTS };

static plait_status check_object(const plait_array *inputs, int64_t image, int64_t slot)
{
    const int64_t i = image * inputs[CLASSES].shape.dims[1] + slot;
    if (is_absent(&inputs[PRESENT], i))
        return PLAIT_OK;
    const double class = element(&inputs[CLASSES], i), count = element(&inputs[CLASS_COUNT], 0);
    if (class < 0 || class >= count)
        return plait_fail(PLAIT_E_CLASSES,
                          "box %" PRId64 " of image %" PRId64
                          " has the class %.0f, but must have one from 0 to %.0f",
                          slot, image, class, count - 1);
    const box b = box_at(&inputs[BOXES], i);
    return check_box(&b, "box", image, slot);
}

static plait_status check_truth(const plait_array *inputs)
{
    const int64_t *dims = inputs[CLASSES].shape.dims;
    plait_status status = PLAIT_OK;
    for (int64_t i = 0; i < dims[0] * dims[1] && !status; i++)
        status = check_object(inputs, i / dims[1], i % dims[1]);
    return status;
}

typedef struct {
    matcher matcher;
    int32_t *query_of; /* [G], which the loss has no use for */
} workspace;

static workspace carve_workspace(carver *memory, plait_shape costs)
{
    workspace w = {.matcher = carve_matcher(memory, costs)};
    w.query_of = carve(memory, w.matcher.slots, sizeof *w.query_of);
    return w;
}

static plait_array layer_of(plait_array costs, int64_t layer)
{
    const int64_t *dims = costs.shape.dims;
    const plait_shape shape = PLAIT_SHAPE(dims[IMAGE_AXIS], dims[QUERY_AXIS], dims[VALUE_AXIS]);
    const size_t start = (size_t)(layer * plait_shape_count(shape)) * plait_dtype_size(costs.dtype);
    return (plait_array){(char *)costs.data + start, costs.dtype, shape};
}

static plait_status check_and_match(const plait_host_call *call)
{
    const plait_array *inputs = call->inputs;
    const plait_shape shape = inputs[COSTS].shape;
    workspace w = carve_workspace(&(carver){.memory = call->scratch}, shape);
    w.matcher.greedy = element(&inputs[GREEDY], 0) != 0;

    const int64_t images = shape.dims[IMAGE_AXIS];
    plait_status status = check_truth(inputs);
    for (int64_t i = 0; i < shape.dims[LAYER_AXIS] * images && !status; i++) {
        const plait_array costs = layer_of(inputs[COSTS], i / images);
        int32_t *box_of = (int32_t *)call->result.data + i * shape.dims[QUERY_AXIS];
        status = match_image(&w.matcher, &costs, &inputs[PRESENT], i % images, w.query_of, box_of);
    }
    return status;
}

plait_tensor match_layers(plait_scope scope, plait_tensor costs, const true_objects *truth,
                          int64_t classes, const plait_match_options *options)
{
    plait_match_options o = *PLAIT_MATCH();
    const int64_t entries = plait_dim(costs, QUERY_AXIS) + plait_dim(costs, VALUE_AXIS);
    if (!plait_valid(costs) || !accept_options(scope, &o, options) ||
        !accept_range(scope, PLAIT_E_LIMIT, "the number of queries and boxes", (double)entries, 2,
                      INT32_MAX))
        return poisoned(scope);

    const plait_tensor inputs[INPUTS] = {
        [COSTS] = costs,
        [BOXES] = truth->boxes,
        [CLASSES] = truth->classes,
        [PRESENT] = truth->present,
        [CLASS_COUNT] = plait_scalar(scope.graph, PLAIT_I64, (double)classes),
        [GREEDY] = plait_scalar(scope.graph, PLAIT_I32, o.greedy),
    };
    plait_shape shape = plait_shape_of(costs);
    carver scratch = {0};
    carve_workspace(&scratch, shape);
    shape.rank--;
    return plait_host(scope, inputs, INPUTS, PLAIT_I32, shape,
                      PLAIT_HOST(.function = check_and_match, .scratch = scratch.used));
}
