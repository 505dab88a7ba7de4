/* Lane loops: the one way in which every skeleton is vectorised. */
#include <inttypes.h>

#include "cpu/emitter.h"

/* Shorter runs would leave most lanes idle, so their indices are computed in vectors instead. */
enum { SHORTEST_RUN = 4 };

static bool reduces(const sink *s)
{
    return s->kind == SINK_ACCUMULATE || s->kind == SINK_FOLD;
}

static value_id source_of(const emitter *e, const sink *s)
{
    return reduces(s) ? e->k->values.at[s->value].in[0] : s->value;
}

/* ---- Planning ---- */

static bool is_computed(const emitter *e, const lanes *loop, value_id id)
{
    return loop->needed[id] && !e->arrays[id] && e->k->values.at[id].kind != VALUE_REDUCE;
}

static void mark_sources(const emitter *e, const lanes *loop, bool *flags)
{
    for (const sink *s = loop->sinks.at; s < loop->sinks.at + loop->sinks.count; s++) {
        flags[source_of(e, s)] = true;
        if (s->kind == SINK_SCATTER)
            flags[e->k->scatter.position] = true;
    }
}

static void mark_needed(const emitter *e, const lanes *loop)
{
    mark_sources(e, loop, loop->needed);
    for (value_id id = e->k->values.count - 1; id; id--)
        if (is_computed(e, loop, id))
            kernel_mark_operands(e->k, id, loop->needed);
}

static void shorten_run(const emitter *e, lanes *loop, index_id index)
{
    const int64_t run = index_run(e->k->indices, index, loop->variable, loop->run);
    int64_t stride = 0;
    index_run_stride(e->k->indices, index, loop->variable, run, &stride);
    /* Strided elements are fetched one by one anyway, so half-empty vectors would gain nothing. */
    if (run >= (stride == 0 || stride == 1 ? SHORTEST_RUN : e->isa->vector_bytes / 4))
        loop->run = run;
}

/* A test of bounds, as in a concatenation, changes only at multiples of this. */
static int64_t grain_of_test(const emitter *e, const lanes *loop, const value *v)
{
    const index_pool *pool = e->k->indices;
    const index_expr *sum = index_at(pool, v->index);
    int64_t stride = 0, grain = gcd64(v->constant.integer, sum->constant);
    if (v->kind != VALUE_INSIDE || index_is_from_data(e->k, v->index) ||
        !index_stride(pool, v->index, loop->variable, &stride) || stride != 1)
        return 1;
    for (const index_term *t = sum->terms; t < sum->terms + sum->term_count; t++)
        if (!index_uses(pool, (index_id)t->atom, loop->variable))
            grain = gcd64(grain, t->weight);
    return grain;
}

/* Runs that end where a test changes need no masks, and skip what it rules out. */
static void end_runs_at_test(const emitter *e, lanes *loop, const value *v)
{
    const int64_t run = gcd64(loop->run, grain_of_test(e, loop, v));
    if (run % (e->isa->vector_bytes / 2) == 0) /* pairs of vectors */
        loop->run = run;
}

static bool does_vary(const emitter *e, const lanes *loop, value_id id)
{
    const value *v = &e->k->values.at[id];
    int64_t stride = 0;
    if (!is_computed(e, loop, id))
        return loop->needed[id] && e->arrays[id];
    if (v->kind == VALUE_INSIDE && loop->run > 1 && grain_of_test(e, loop, v) % loop->run == 0)
        return false;
    if (value_has_index(v) && (!is_steady(e, loop, v->index, &stride) || stride))
        return true;
    return loop->varies[v->in[0]] || loop->varies[v->in[1]] || loop->varies[v->in[2]];
}

static bool needs_long_lanes(const emitter *e, const lanes *loop, value_id id)
{
    const value *v = &e->k->values.at[id];
    int64_t stride = 0;
    if (plait_dtype_size(v->dtype) == sizeof(int64_t))
        return true;
    return e->wide && value_has_index(v) &&
           (v->kind != VALUE_LOAD || !is_steady(e, loop, v->index, &stride) || stride != 1);
}

lanes plan_lanes(emitter *e, uint32_t variable, int64_t extent, sink_list sinks)
{
    const kernel *k = e->k;
    lanes loop = {variable,
                  extent,
                  extent,
                  sinks,
                  ARENA_NEW(e->memory, bool, k->values.count),
                  .varies = ARENA_NEW(e->memory, bool, k->values.count)};
    mark_needed(e, &loop);
    for (value_id id = 1; id < k->values.count; id++)
        if (is_computed(e, &loop, id) && value_has_index(&k->values.at[id]))
            shorten_run(e, &loop, k->values.at[id].index);
    for (value_id id = 1; id < k->values.count; id++)
        if (is_computed(e, &loop, id) && k->values.at[id].kind == VALUE_INSIDE)
            end_runs_at_test(e, &loop, &k->values.at[id]);

    bool half = false;
    for (value_id id = 1; id < k->values.count; id++) {
        loop.varies[id] = does_vary(e, &loop, id);
        half |= loop.varies[id] && needs_long_lanes(e, &loop, id);
    }
    for (const sink *s = sinks.at; s < sinks.at + sinks.count; s++)
        half |= plait_dtype_size(k->values.at[s->value].dtype) == sizeof(int64_t);
    loop.width = e->isa->vector_bytes / (half ? 8 : 4);
    loop.suffix = half ? "h" : "v";
    return loop;
}

/* Scalars are hoisted, so only vectors are skipped. A condition that is one for the whole kernel
 * guards against something rare, and would only stand in the way. */
static branch **plan_branches(const emitter *e, const lanes *loop)
{
    const uint32_t count = e->k->values.count;
    bool *wanted = ARENA_NEW(e->memory, bool, count), *computed = ARENA_NEW(e->memory, bool, count);
    bool *steady = ARENA_NEW(e->memory, bool, count);
    mark_sources(e, loop, wanted);
    for (value_id id = 1; id < count; id++) {
        computed[id] = loop->varies[id] && is_computed(e, loop, id);
        steady[id] = !loop->varies[id] && e->depends[id];
    }
    return find_branches(e->memory, e->k, (branch_request){wanted, computed, steady});
}

bool has_polynomial(const emitter *e, const lanes *loop)
{
    enum { DEGREE = 6 };
    int *chains = ARENA_NEW(e->memory, int, e->k->values.count); /* of multiply-adds */
    for (value_id id = 1; id < e->k->values.count; id++) {
        const value *v = &e->k->values.at[id];
        if (!loop->varies[id] || !is_computed(e, loop, id) || v->kind != VALUE_OP)
            continue;
        chains[id] = (int)max64(chains[v->in[0]], chains[v->in[1]]) + (v->op == OP_FMA);
        if (chains[id] >= DEGREE)
            return true;
    }
    return false;
}

static int count_vectors(const emitter *e, const lanes *loop)
{
    int count = 0;
    for (value_id id = 1; id < e->k->values.count; id++)
        count += loop->varies[id];
    return count;
}

/* The processor looks too few instructions ahead to overlap one vector's polynomial with the next
 * one's. So a turn takes several vectors, step by step together. That changes no bit, but it slows
 * the compiler, which only a large kernel repays. */
static int count_ways(const emitter *e, const lanes *loop)
{
    enum { WAYS = 4, MOST_VECTORS = 128 };
    const kernel *k = e->k;
    const int64_t row = k->skeleton == SKELETON_ATTENTION ? k->contract.k : k->columns;
    const bool large = k->outer * k->rows > e->isa->small_points / row;
    const bool fits =
        loop->run >= WAYS * (int64_t)loop->width && count_vectors(e, loop) <= MOST_VECTORS;
    return large && fits && has_polynomial(e, loop) ? WAYS : 1;
}

void hoist(emitter *e, const lanes *loop, uint32_t variables)
{
    for (value_id id = 1; id < e->k->values.count; id++)
        if (is_computed(e, loop, id) && !loop->varies[id] && !(e->depends[id] & variables))
            scalar_value(e, id);
}

/* ---- Sinks ---- */

static void write_vector(emitter *e, const char *type, const char *address, const char *x)
{
    if (e->lanes->partial)
        line(e, "store_first_%s%s(%s, %s, rest);", type, e->lanes->suffix, address, x);
    else
        line(e, "store_%s%s(%s, %s);", type, e->lanes->suffix, address, x);
}

static void open_each_lane(emitter *e)
{
    open_loop(e, "l", "0", e->lanes->partial ? "rest" : FORMAT(e, "%d", e->lanes->width));
}

static void emit_store(emitter *e, const kernel_store *store, const char *x)
{
    const plait_dtype dtype = e->k->values.at[store->value].dtype;
    int64_t stride;
    if (dtype == PLAIT_BOOL)
        x = FORMAT(e, "(%s & 1)", x);
    if (is_steady(e, e->lanes, store->index, &stride) && (stride == 1 || e->lanes->extent == 1)) {
        write_vector(e, memory_type(dtype),
                     FORMAT(e, "a%u + %s", store->slot, lane_index(e, store->index, stride)), x);
        return;
    }
    const char *at = vector_index(e, store->index);
    open_each_lane(e);
    line(e, "a%u[%s[l]] = %s[l];", store->slot, at, x);
    close_block(e);
}

static void emit_scatter_add(emitter *e, const char *x)
{
    const kernel *k = e->k;
    const plait_dtype dtype = k->arguments.at[0].dtype;
    const bool whole = !e->lanes->varies[k->scatter.position] && !e->lanes->partial;
    const char *position = whole ? scalar_value(e, k->scatter.position) : "position";
    if (!whole) {
        const bool each = e->lanes->varies[k->scatter.position];
        const char *positions = (each ? vector_value : scalar_value)(e, k->scatter.position);
        open_each_lane(e);
        line(e, "const i64 position = %s%s;", positions, each ? "[l]" : "");
    }
    open_block(e, "if ((u64)%s < %" PRId64 ")", position, k->scatter.size);
    line(e, "%s *const sum = a0 + (outer * %" PRId64 " + %s) * %" PRId64 " + column + %s;",
         memory_type(dtype), k->scatter.size, position, k->columns, lane_offset(e));
    if (whole)
        write_vector(e, memory_type(dtype), "sum",
                     FORMAT(e, "load_%s%s(sum) + %s", memory_type(dtype), e->lanes->suffix, x));
    else
        line(e, "sum[l] += %s[l];", x);
    close_block(e);
    if (!whole)
        close_block(e);
}

/* `total` combined with the live lanes of x. */
static const char *combined(emitter *e, const value *reduction, const char *total, const char *x)
{
    const char *type = FORMAT(e, "%s%s", register_type(reduction->dtype), e->lanes->suffix);
    if (e->lanes->partial)
        x = FORMAT(e, "where_%s(live, %s, splat_%s(%s))", type, x, type, identity_of(e, reduction));
    return FORMAT(e, "%s_%s(%s, %s)", op_table[reduction->op].name, type, total, x);
}

/* A light loop would wait for each addition before the next. So it keeps several totals, which
 * take turns. */
static int count_totals(const emitter *e, const lanes *loop)
{
    enum { TOTALS = 4, FEWEST_VECTORS = 32, MOST_VALUES = 12 };
    const bool light = count_vectors(e, loop) <= MOST_VALUES;
    return light && loop->extent >= FEWEST_VECTORS * loop->width ? TOTALS : 1;
}

static void emit_fold(emitter *e, value_id id, const char *x)
{
    const value *v = &e->k->values.at[id];
    const int last = count_totals(e, e->lanes) - 1;
    const char *next = FORMAT(e, "next%u_%d", id, e->lanes->way);
    line(e, "const %s%s %s = %s;", register_type(v->dtype), e->lanes->suffix, next,
         combined(e, v, FORMAT(e, "r%u_0", id), x));
    for (int i = 0; i < last; i++)
        line(e, "r%u_%d = r%u_%d;", id, i, id, i + 1);
    line(e, "r%u_%d = %s;", id, last, next);
}

static void emit_sink(emitter *e, const sink *s)
{
    const value *v = &e->k->values.at[s->value];
    const char *x = vector_value(e, source_of(e, s));
    switch (s->kind) {
    case SINK_STORE:
        emit_store(e, s->store, x);
        break;
    case SINK_ACCUMULATE:
    case SINK_PUT:
        if (s->kind == SINK_ACCUMULATE)
            x = combined(e, v, array_vector(e, v->dtype, s->target), x);
        write_vector(e, register_type(v->dtype), array_address(e, s->target), x);
        break;
    case SINK_FOLD:
        emit_fold(e, s->value, x);
        break;
    case SINK_SCATTER:
        emit_scatter_add(e, x);
        break;
    }
}

/* ---- The loop ---- */

static void emit_prefetches(emitter *e, const lanes *loop)
{
    for (const prefetch *p = loop->prefetches.at; p < loop->prefetches.at + loop->prefetches.count;
         p++) {
        const int64_t size = (int64_t)plait_dtype_size(e->k->arguments.at[p->slot].dtype);
        if (loop->way * loop->width * size % CACHE_LINE == 0)
            line(e, "__builtin_prefetch(a%u + %s + %" PRId64 ", 0, 2);", p->slot,
                 lane_index(e, p->index, 1), p->ahead);
    }
}

/* Every value comes before any sink, so that loads see a state's old value. */
static void emit_turn(emitter *e, lanes *loop, int ways)
{
    loop->ways = ways;
    for (value_id id = 1; id < e->k->values.count; id++)
        if (loop->varies[id] && !loop->branches[id])
            vector_value(e, id);
    for (; loop->way < ways; loop->way++) {
        for (uint32_t i = 0; i < loop->sinks.count; i++)
            emit_sink(e, &loop->sinks.at[i]);
        emit_prefetches(e, loop);
    }
    loop->way = 0;
}

static void emit_whole_turns(emitter *e, lanes *loop, int ways)
{
    const int step = ways * loop->width;
    if (ways == 1 && loop->run <= 4 * (int64_t)step)
        line(e, "#pragma GCC unroll 4");
    open_block(e, "for (; j <= length - %d; j += %d)", step, step);
    emit_turn(e, loop, ways);
    close_block(e);
}

static void emit_partial_turn(emitter *e, lanes *loop)
{
    open_block(e, "if (length & %d)", loop->width - 1);
    line(e, "const i64 rest = length & %d, j = length - rest;", loop->width - 1);
    line(e, "const i32%s live = LANE_i32%s < (i32)rest;", loop->suffix, loop->suffix);
    loop->partial = true;
    emit_turn(e, loop, 1);
    loop->partial = false;
    close_block(e);
}

/* Opens a block in which the variable starts `length` positions that lie within one run. */
static void open_run(emitter *e, const lanes *loop, const char *count, int64_t grain)
{
    const char *name = variable_name(loop->variable), *first = loop->first;
    if (loop->run == loop->extent) {
        open_block(e, "/* %s */", name);
        line(e, "const i64 %s = %s, length = %s;", name, first, count);
    } else if (grain % loop->run == 0) {
        open_block(e, "for (i64 %s = %s; %s < %s + %s; %s += %" PRId64 ")", name, first, name,
                   first, count, name, loop->run);
        line(e, "const i64 length = %" PRId64 ";", loop->run);
    } else {
        open_block(e, "for (i64 %s = %s, length; %s < %s + %s; %s += length)", name, first, name,
                   first, count, name);
        line(e, "length = least(%s + %s - %s, %" PRId64 " - (u64)%s %% %" PRId64 ");", first, count,
             name, loop->run, name, loop->run);
    }
}

static void emit_runs(emitter *e, lanes *loop, const char *count, int64_t grain)
{
    open_run(e, loop, count, grain);
    hoist(e, loop, 0);
    const int ways = count_ways(e, loop);
    const int64_t unit = gcd64(grain, loop->run); /* of every length */
    line(e, "i64 j = 0;");
    if (loop->run >= loop->width)
        emit_whole_turns(e, loop, ways);
    if (ways > 1 && unit % (ways * loop->width))
        emit_whole_turns(e, loop, 1);
    if (unit % loop->width)
        emit_partial_turn(e, loop);
    close_block(e);
}

void emit_lanes(emitter *e, lanes *loop, const char *first, const char *count, int64_t grain)
{
    const sink *const end = loop->sinks.at + loop->sinks.count;
    const int totals = count_totals(e, loop);
    hoist(e, loop, 1U << loop->variable);
    for (const sink *s = loop->sinks.at; s < end && s->kind == SINK_FOLD; s++) {
        const value *v = &e->k->values.at[s->value];
        const char *type = FORMAT(e, "%s%s", register_type(v->dtype), loop->suffix);
        for (int i = 0; i < totals; i++)
            line(e, "%s r%u_%d = splat_%s(%s);", type, s->value, i, type, identity_of(e, v));
    }
    loop->first = first;
    loop->branches = plan_branches(e, loop);
    e->lanes = loop;
    emit_runs(e, loop, count, grain);
    e->lanes = NULL;
    for (const sink *s = loop->sinks.at; s < end && s->kind == SINK_FOLD; s++) {
        const value *v = &e->k->values.at[s->value];
        const char *type = register_type(v->dtype), *name = op_table[v->op].name;
        const char *total = FORMAT(e, "r%u_0", s->value);
        for (int i = 1; i < totals; i++)
            total = FORMAT(e, "%s_%s%s(%s, r%u_%d)", name, type, loop->suffix, total, s->value, i);
        line(e, "const %s v%u = fold_%s_%s%s(%s);", type, s->value, name, type, loop->suffix,
             total);
        e->value_depths[s->value] = e->depth;
    }
}
