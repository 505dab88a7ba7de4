#include "ops/boxes/match.h"

#include <inttypes.h>

enum { COSTS, PRESENT, GREEDY, INPUTS };

matcher carve_matcher(carver *memory, plait_shape costs)
{
    matcher m = {.queries = costs.dims[costs.rank - 2], .slots = costs.dims[costs.rank - 1]};
    m.problem = m.slots < m.queries ? carve_assignment(memory, m.slots, m.queries)
                                    : carve_assignment(memory, m.queries, m.slots);
    m.boxes = carve(memory, m.slots, sizeof *m.boxes);
    return m;
}

static plait_status copy_costs(matcher *m, const plait_array *costs, int64_t image, int32_t count)
{
    const bool by_box = count <= m->queries;
    m->problem.rows = by_box ? count : (int32_t)m->queries;
    m->problem.columns = by_box ? (int32_t)m->queries : count;
    for (int64_t query = 0; query < m->queries; query++)
        for (int64_t i = 0; i < count; i++) {
            const double cost =
                element(costs, (image * m->queries + query) * m->slots + m->boxes[i]);
            if (!isfinite(cost))
                return plait_fail(PLAIT_E_NON_FINITE,
                                  "the cost of query %" PRId64 " for box %" PRId32
                                  " of image %" PRId64 " is %g, but must be finite",
                                  query, m->boxes[i], image, cost);
            m->problem.costs[by_box ? i * m->queries + query : query * count + i] = cost;
        }
    return PLAIT_OK;
}

plait_status match_image(matcher *m, const plait_array *costs, const plait_array *present,
                         int64_t image, int32_t *query_of, int32_t *box_of)
{
    int32_t count = 0;
    for (int32_t slot = 0; slot < m->slots; slot++) {
        query_of[slot] = -1;
        if (!is_absent(present, image * m->slots + slot))
            m->boxes[count++] = slot;
    }
    const plait_status status = copy_costs(m, costs, image, count);
    if (status)
        return status;
    (m->greedy ? assign_greedily : assign_exactly)(&m->problem);

    const int32_t *found = count <= m->queries ? m->problem.column_of : m->problem.row_of;
    for (int64_t query = 0; query < m->queries; query++)
        box_of[query] = -1;
    for (int32_t i = 0; i < count; i++)
        if (found[i] >= 0)
            query_of[m->boxes[i]] = found[i], box_of[found[i]] = m->boxes[i];
    return PLAIT_OK;
}

/* The result is [N, G + Q]: each box's query, and then each query's box. */
static plait_status match_all(const plait_host_call *call)
{
    const plait_array *in = call->inputs;
    matcher m = carve_matcher(&(carver){.memory = call->scratch}, in[COSTS].shape);
    m.greedy = element(&in[GREEDY], 0) != 0;
    plait_status status = PLAIT_OK;
    for (int64_t image = 0; image < in[COSTS].shape.dims[0] && !status; image++) {
        int32_t *row = (int32_t *)call->result.data + image * (m.slots + m.queries);
        status = match_image(&m, &in[COSTS], &in[PRESENT], image, row, row + m.slots);
    }
    return status;
}

plait_matches plait_match(plait_tensor costs, plait_tensor present,
                          const plait_match_options *options)
{
    const plait_scope scope = plait_scope_new(costs.graph, "match");
    const int64_t images = plait_dim(costs, 0), slots = plait_dim(costs, 2);
    const int64_t width = slots + plait_dim(costs, 1);
    plait_match_options o = *PLAIT_MATCH();
    if (!accept_floats(scope, "costs", costs, 3, 3) ||
        !accept_present(scope, present, images, slots) || !accept_options(scope, &o, options) ||
        !accept_range(scope, PLAIT_E_LIMIT, "the number of queries and boxes", (double)width, 2,
                      INT32_MAX))
        return (plait_matches){poisoned(scope), poisoned(scope)};

    carver scratch = {0};
    carve_matcher(&scratch, plait_shape_of(costs));
    plait_tensor inputs[INPUTS] = {[COSTS] = costs, [PRESENT] = optional_input(scope, present)};
    inputs[GREEDY] = plait_scalar(scope.graph, PLAIT_I32, o.greedy);
    const plait_tensor both =
        plait_host(scope, inputs, INPUTS, PLAIT_I32, PLAIT_SHAPE(images, width),
                   PLAIT_HOST(.function = match_all, .scratch = scratch.used));
    const plait_tensor queries = plait_slice(both, 1, 0, slots, 1);
    return (plait_matches){queries, plait_slice(both, 1, slots, width, 1)};
}
