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
static int64_t first_stride(const kernel *k, index_id index, ptx_axis axis, int64_t *origin)
{
    const int64_t start = index_evaluate(k->indices, index, origin);
    origin[axis.variable] = axis.step;
    const int64_t next = index_evaluate(k->indices, index, origin);
    origin[axis.variable] = 0;
    return llabs(next - start);
}

static bool runs_along(const kernel *k, index_id index, ptx_axis axis, int64_t *origin)
{
    return first_stride(k, index, axis, origin) == 1;
}

bool ptx_repeats_along(emitter *e, ptx_axis axis)
{
    const accesses list = list_accesses(e, 0);
    int64_t *origin = ARENA_NEW(e->memory, int64_t, VAR_VALUE + e->k->values.count);
    bool repeats = false;
    for (const access *a = list.at; a < list.at + list.count; a++)
        repeats |= runs_along(e->k, a->index, (ptx_axis){axis.variable, 1, axis.step}, origin) &&
                   !first_stride(e->k, a->index, axis, origin);
    return repeats;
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
    const index_id run = index_variable(to, VAR_SPARE + 1, ceil_div(extent, step * p->width));
    return index_offset(to, index_add_scaled(to, below, run, step * p->width), step * p->lane);
}

static index_parts at_lane(emitter *e, index_id index, probe p)
{
    return ptx_index_parts(e, index_substitute(e->indices, e->k->indices, index, place_lane, &p));
}

static bool fills_vectors(emitter *e, const access *a, ptx_axis axis, int width)
{
    if (axis.count % width)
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

/* The width at which the accesses that matter fill one vector at most. Beside 16-bit ones, a small
 * f32 access such as a bias can take two. */
static int widest_run(const accesses *list)
{
    ptx_flow of_size[sizeof(double) + 1] = {0};
    for (const access *a = list->at; a < list->at + list->count; a++)
        of_size[a->size].bytes += a->bytes;
    if (of_size[8].bytes)
        return vector_length(PLAIT_F64);
    const ptx_flow others = {of_size[1].bytes + of_size[4].bytes, 0};
    return vector_length(ptx_matters(others, of_size[2]) ? PLAIT_F32 : PLAIT_F16);
}

/* Wide threads put a warp's lanes far apart, which wastes sectors unless each lane takes a whole
 * vector. So every access that runs along the axis must fill one, and none may gather along it. */
ptx_flow ptx_flow_along(emitter *e, value_id operand, ptx_axis axis)
{
    if (axis.count == 1)
        return (ptx_flow){0, 1};
    const accesses list = list_accesses(e, operand);
    int64_t *origin = ARENA_NEW(e->memory, int64_t, VAR_VALUE + e->k->values.count);
    accesses running = {0};
    bool gathers = false;
    for (const access *a = list.at; a < list.at + list.count; a++) {
        if (runs_along(e->k, a->index, axis, origin))
            ARRAY_PUSH(e->memory, running, *a);
        else
            gathers |= ptx_gathers_along(e, a->index, axis.variable);
    }
    ptx_flow flow = {0, gathers || !running.count ? 1 : widest_run(&running)};
    for (const access *a = running.at; a < running.at + running.count; a++) {
        flow.bytes += a->bytes;
        while (flow.width > 1 && !fills_vectors(e, a, axis, flow.width))
            flow.width /= 2;
    }
    return flow;
}

/* ---- Copies ---- */

/* Whether a value that a guard is made from is the same at a lane as at the first. */
static bool is_steady(emitter *e, const value *v, probe p)
{
    if (!value_has_index(v))
        return true;
    const index_parts first = at_lane(e, v->index, (probe){p.axis, p.width, 0});
    const index_parts other = at_lane(e, v->index, p);
    if (first.terms != other.terms || ptx_gathers_along(e, v->index, p.axis.variable))
        return false;
    if (v->kind != VALUE_INSIDE || !first.step)
        return first.constant == other.constant;
    const index_range x = ptx_range_of_terms(first, v->constant.integer);
    const index_range y = ptx_range_of_terms(other, v->constant.integer);
    return x.low == y.low && x.high == y.high;
}

static bool is_one_run(emitter *e, const value *load, const bool *guarding, probe p)
{
    const index_parts first = at_lane(e, load->index, p);
    bool holds = first.step % p.width == 0 && first.constant % p.width == 0;
    while (holds && ++p.lane < p.width) {
        const index_parts next = at_lane(e, load->index, p);
        holds = next.terms == first.terms && next.constant == first.constant + p.lane;
        for (value_id id = 1; holds && id <= load->in[0]; id++)
            holds = !guarding[id] || is_steady(e, &e->k->values.at[id], p);
    }
    return holds;
}

int ptx_copy_width(emitter *e, value_id id, ptx_axis axis)
{
    const value *load = &e->k->values.at[id];
    if (load->kind != VALUE_LOAD)
        return 0;
    bool *guarding = ARENA_NEW(e->memory, bool, e->k->values.count);
    if (load->in[0])
        kernel_mark(e->k, load->in[0], guarding);
    int width = ptx_gathers_along(e, load->index, axis.variable) ? 1 : vector_length(load->dtype);
    while (width > 1 && !is_one_run(e, load, guarding, (probe){axis, width, 0}))
        width /= 2;
    return width;
}

/* ---- Streams ---- */

ptx_stream ptx_main_stream(emitter *e, value_id operand)
{
    const accesses list = list_accesses(e, operand);
    ptx_stream best = {0};
    int64_t most = 0, stride;
    for (const access *a = list.at; a < list.at + list.count; a++) {
        if (a->bytes > most && !index_is_from_data(e->k, a->index) &&
            index_stride(e->k->indices, a->index, VAR_ROW, &stride) && stride == 1) {
            best = (ptx_stream){a->index, PTX_SECTOR_BYTES / a->size};
            most = a->bytes;
        }
    }
    return best;
}
