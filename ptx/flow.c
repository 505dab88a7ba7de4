/* Finds out along which axis a kernel's accesses run through memory, and in how wide vectors. */
#include "ptx/emitter.h"

#include <stdlib.h>

typedef struct {
    index_id index;
    int size;
    int64_t bytes;
} access;

/* Accesses at one index with one element size count as one. */
typedef ARRAY(access) accesses;

static void add_access(emitter *e, accesses *list, uint32_t slot, index_id index)
{
    const kernel_argument *argument = &e->k->arguments.at[slot];
    const int size = (int)plait_dtype_size(argument->dtype);
    uint32_t i = 0;
    while (i < list->count && (list->at[i].index != index || list->at[i].size != size))
        i++;
    if (i == list->count)
        ARRAY_PUSH(e->memory, *list, (access){index, size, 0});
    list->at[i].bytes += argument->elements * size;
}

static accesses list_accesses(emitter *e, value_id operand)
{
    const kernel *k = e->k;
    accesses list = {0};
    bool *needed = ARENA_NEW(e->memory, bool, k->values.count);
    if (operand)
        kernel_mark(k, operand, needed);
    for (uint32_t i = 0; !operand && i < k->stores.count; i++) {
        add_access(e, &list, k->stores.at[i].slot, k->stores.at[i].index);
        kernel_mark(k, k->stores.at[i].value, needed);
    }
    for (value_id id = k->values.count - 1; id; id--) {
        const value *v = &k->values.at[id];
        if (needed[id] && v->kind == VALUE_REDUCE)
            kernel_mark(k, v->in[0], needed);
        if (needed[id] && v->kind == VALUE_LOAD && !ptx_window_serves(e, id))
            add_access(e, &list, v->slot, v->index);
    }
    return list;
}

/* Judged by the first step, which is what most steps are like. */
static bool runs_along(const kernel *k, index_id index, ptx_axis axis, int64_t *origin)
{
    const int64_t start = index_evaluate(k->indices, index, origin);
    origin[axis.variable] = axis.step;
    const int64_t next = index_evaluate(k->indices, index, origin);
    origin[axis.variable] = 0;
    return llabs(next - start) == 1;
}

typedef struct {
    ptx_axis axis;
    int width, lane;
} probe;

/* Puts the axis at a lane of any aligned run. No instruction is made of the result, so its
 * variables need no registers. */
static index_id place_lane(index_pool *to, const index_expr *variable, void *context)
{
    const probe *p = context;
    const int64_t extent = variable->high + 1, step = p->axis.step;
    if (variable->variable != p->axis.variable)
        return index_variable(to, variable->variable, extent);
    const index_id below = index_variable(to, VAR_SPARE, step);
    const index_id run = index_variable(to, VAR_SPARE + 1, extent / (step * p->width));
    return index_offset(to, index_add_scaled(to, below, run, step * p->width), step * p->lane);
}

static index_parts at_lane(emitter *e, index_id index, probe p)
{
    return ptx_index_parts(e, index_substitute(e->indices, e->k->indices, index, place_lane, &p));
}

static bool fills_vectors(emitter *e, const access *a, ptx_axis axis, int width)
{
    if (a->size * width > PTX_VECTOR_BYTES || axis.count % width)
        return false;
    const index_parts first = at_lane(e, a->index, (probe){axis, width, 0});
    const index_parts last = at_lane(e, a->index, (probe){axis, width, width - 1});
    return first.terms == last.terms && first.step % width == 0 &&
           llabs(last.constant - first.constant) == width - 1 &&
           min64(first.constant, last.constant) % width == 0;
}

typedef struct {
    const uint32_t *dependences;
    uint32_t mask;
} lookup;

static void note_value(uint32_t variable, void *context)
{
    lookup *l = context;
    if (variable >= VAR_VALUE)
        l->mask |= l->dependences[variable - VAR_VALUE];
}

bool ptx_gathers_along(const emitter *e, index_id index, uint32_t variable)
{
    lookup l = {e->dependences, 0};
    index_visit(e->k->indices, index, note_value, &l);
    return l.mask >> variable & 1;
}

/* Wide threads put a warp's lanes far apart, which wastes sectors unless each lane takes a whole
 * vector. So every access that runs along the axis must fill one, and none may gather along it. */
ptx_flow ptx_flow_along(emitter *e, value_id operand, ptx_axis axis)
{
    if (axis.count == 1)
        return (ptx_flow){0, 1};
    const accesses list = list_accesses(e, operand);
    int64_t *origin = ARENA_NEW(e->memory, int64_t, VAR_VALUE + e->k->values.count);
    ptx_flow flow = {0, PTX_MAX_VECTOR};
    for (const access *a = list.at; a < list.at + list.count; a++) {
        if (runs_along(e->k, a->index, axis, origin)) {
            flow.bytes += a->bytes;
            while (flow.width > 1 && !fills_vectors(e, a, axis, flow.width))
                flow.width /= 2;
        } else if (ptx_gathers_along(e, a->index, axis.variable)) {
            flow.width = 1;
        }
    }
    return flow.bytes ? flow : (ptx_flow){0, 1};
}

static void note_data(uint32_t variable, void *found)
{
    *(bool *)found |= variable >= VAR_VALUE;
}

ptx_stream ptx_main_stream(emitter *e, value_id operand)
{
    const accesses list = list_accesses(e, operand);
    ptx_stream best = {0};
    int64_t most = 0, stride;
    for (const access *a = list.at; a < list.at + list.count; a++) {
        bool from_data = false;
        index_visit(e->k->indices, a->index, note_data, &from_data);
        if (a->bytes > most && !from_data &&
            index_stride(e->k->indices, a->index, VAR_ROW, &stride) && stride == 1) {
            best = (ptx_stream){a->index, PTX_SECTOR_BYTES / a->size};
            most = a->bytes;
        }
    }
    return best;
}
