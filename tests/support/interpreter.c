#include "tests/support/interpreter.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "tests/support/check.h"

typedef struct {
    uint64_t point;
    int64_t is;
} known_index;

/* One call of a kernel, at one point of its range. */
typedef struct {
    const char *name;
    const kernel *k;
    const plan_call *call;
    void *const *addresses; /* of the plan's buffers */
    uint8_t **written;      /* for each argument, a flag for each element */
    int64_t variables[VAR_VALUE];
    int sweeps; /* finished so far */
    scalar *values;
    uint64_t point, *known_until; /* the last point at which each of the values holds */
    known_index *indices;
    double *products;
    bool in_operand;
    double scores[KERNEL_MAX_SCORES], running[RUNNING_TOTAL + 1];
} machine;

static _Noreturn void broken(const machine *m, const char *promise)
{
    fail_with("%s: in kernel %u (%s), it is not so that %s", m->name, m->call->kernel,
              skeleton_name(m->k->skeleton), promise);
}

#define require(m, holds, promise) ((holds) ? (void)0 : broken(m, promise))

static void move_to(machine *m, int variable, int64_t position)
{
    m->variables[variable] = position;
    m->point++;
}

static scalar rounded(plait_dtype dtype, scalar x)
{
    return dtype == PLAIT_F32 ? (scalar){.real = (float)x.real} : x;
}

/* ---- Values ---- */

static scalar find_value(machine *m, value_id id);

static inline scalar value_of(machine *m, value_id id)
{
    return m->known_until[id] >= m->point ? m->values[id] : find_value(m, id);
}

static int64_t index_of(machine *m, index_id id)
{
    if (m->indices[id].point == m->point)
        return m->indices[id].is;
    const index_expr *e = index_at(m->k->indices, id);
    int64_t result;
    if (e->kind == INDEX_VARIABLE) {
        result = e->variable < VAR_VALUE ? m->variables[e->variable]
                                         : value_of(m, e->variable - VAR_VALUE).integer;
    } else if (e->kind == INDEX_QUOTIENT) {
        const int64_t numerator = index_of(m, e->numerator);
        require(m, numerator >= 0, "a numerator is never negative");
        result = numerator / e->divisor;
    } else {
        result = e->constant;
        for (uint32_t i = 0; i < e->term_count; i++)
            result += e->terms[i].weight * index_of(m, (index_id)e->terms[i].atom);
    }
    require(m, e->low <= result && result <= e->high, "an index is within its bounds");
    m->indices[id] = (known_index){m->point, result};
    return result;
}

static void *address_of(const machine *m, uint32_t slot)
{
    return m->addresses[m->call->buffers[slot]];
}

static scalar load(machine *m, const value *v)
{
    if (v->in[0] && !value_of(m, v->in[0]).integer)
        return (scalar){.integer = 0};
    const kernel_argument *argument = &m->k->arguments.at[v->slot];
    const int64_t position = index_of(m, v->index);
    require(m, argument->loaded && argument->dtype == v->dtype, "a load is declared");
    require(m, 0 <= position && position < argument->elements, "a load is in range");
    require(m, !argument->stored || (!m->in_operand && !m->written[v->slot][position]),
            "every load sees the old value");
    return scalar_load(v->dtype, address_of(m, v->slot), position);
}

static scalar operate(machine *m, const value *v)
{
    scalar in[3] = {0};
    const int arity = op_table[v->op].arity;
    for (int i = 0; i < arity; i++)
        in[i] = value_of(m, v->in[i]);
    const plait_dtype from = m->k->values.at[v->in[arity - 1]].dtype;
    const int bits = 8 * (int)plait_dtype_size(v->dtype);
    const double limit = bits == 32 ? 0x1p31 : 0x1p63;
    require(m, v->op < OP_EXP || v->op > OP_PHILOX || (v->op == OP_EXP && m->in_operand),
            "functions are spelled out");
    if (v->op == OP_SHIFT_LEFT || v->op == OP_SHIFT_RIGHT)
        require(m, 0 <= in[1].integer && in[1].integer < bits, "a shift count is in range");
    if (v->op == OP_CAST && is_float(from) && !is_float(widened(v->dtype)))
        require(m, -limit <= trunc(in[0].real) && in[0].real < limit, "a cast is in range");
    if (v->op == OP_DIV && !is_float(from)) {
        require(m, in[1].integer != 0, "nothing is divided by zero");
        require(m, in[1].integer != -1 || in[0].integer != (int64_t)-limit, "a quotient fits");
        return (scalar){.integer = in[0].integer / in[1].integer};
    }
    return rounded(v->dtype, op_evaluate(v->op, from, v->dtype, in));
}

static scalar compute(machine *m, const value *v)
{
    const int64_t *at = m->variables;
    switch (v->kind) {
    case VALUE_CONSTANT:
        return v->constant;
    case VALUE_PARAMETER:
        return (scalar){.real = m->call->parameters[v->slot]};
    case VALUE_INDEX:
        return (scalar){.integer = index_of(m, v->index)};
    case VALUE_INSIDE:
        return (scalar){.integer = (uint64_t)index_of(m, v->index) < (uint64_t)v->constant.integer};
    case VALUE_LOAD:
        return load(m, v);
    case VALUE_PRODUCT: {
        const int64_t row = at[VAR_OUTER] * m->k->rows + at[VAR_ROW];
        require(m, m->products, "only a contraction has a product");
        return scalar_of(v->dtype, m->products[row * m->k->columns + at[VAR_COLUMN]]);
    }
    case VALUE_SCORE:
        return scalar_of(v->dtype, m->scores[v->slot]);
    case VALUE_RUNNING:
        return scalar_of(v->dtype, m->running[v->slot]);
    default:
        require(m, v->kind == VALUE_OP, "a value has a kind");
        return operate(m, v);
    }
}

static scalar find_value(machine *m, value_id id)
{
    const value *v = &m->k->values.at[id];
    require(m, v->pass <= m->sweeps, "a value is used only after its pass");
    if (v->kind == VALUE_REDUCE)
        return rounded(v->dtype, m->values[id]);
    const bool fixed = v->kind == VALUE_CONSTANT || v->kind == VALUE_PARAMETER;
    m->known_until[id] = fixed ? UINT64_MAX : m->point;
    return m->values[id] = compute(m, v);
}

/* ---- Skeletons ---- */

/* A product's operand, which may be narrow. */
static double factor_of(machine *m, value_id id)
{
    const scalar x = value_of(m, id);
    return op_evaluate(OP_CAST, m->k->values.at[id].dtype, PLAIT_F64, &x).real;
}

/* One batch's right operand, as a run of k for each column. */
static double *right_matrix(machine *m)
{
    const int64_t depth = m->k->contract.k, count = m->k->columns;
    double *matrix = checked_calloc((size_t)(count * depth), sizeof *matrix);
    for (int64_t i = 0; i < count * depth; i++) {
        move_to(m, VAR_COLUMN, i / depth);
        move_to(m, VAR_K, i % depth);
        matrix[i] = factor_of(m, m->k->contract.b);
    }
    return matrix;
}

/* Moves to a k, and works out the scores there. */
static void move_to_key(machine *m, int64_t key)
{
    const attention_form *a = &m->k->attention;
    move_to(m, VAR_K, key);
    for (int i = 0; i < a->count; i++) {
        m->scores[i] = 0;
        for (int64_t d = 0; d < a->scores[i].depth; d++) {
            move_to(m, VAR_DEPTH + i, d);
            m->scores[i] += factor_of(m, a->scores[i].left) * factor_of(m, a->scores[i].right);
        }
    }
    m->point++;
}

static double with_running(machine *m, running_slot slot, double x, value_id id)
{
    m->running[slot] = x;
    m->point++;
    return value_of(m, id).real;
}

/* The weights of the current m, through tiles of one key each. */
static void soften(machine *m, double *weights)
{
    const kernel *k = m->k;
    const attention_form *a = &k->attention;
    const plait_dtype dtype = k->values.at[a->logit].dtype;
    double total = 0, *decays = checked_calloc((size_t)k->contract.k, sizeof *decays);
    m->running[RUNNING_PEAK] = dtype == PLAIT_F32 ? -FLT_MAX : -DBL_MAX;
    for (int64_t key = 0; key < k->contract.k; key++) {
        move_to_key(m, key);
        m->running[RUNNING_OLD_PEAK] = m->running[RUNNING_PEAK];
        const double peak = fmax(m->running[RUNNING_PEAK], value_of(m, a->logit).real);
        const double weight = with_running(m, RUNNING_PEAK, peak, a->weight);
        weights[key] = factor_of(m, k->contract.a);
        decays[key] = value_of(m, a->decay).real;
        total = total * decays[key] + weight;
    }
    double factor = with_running(m, RUNNING_TOTAL, total, a->share);
    for (int64_t key = k->contract.k; key--;) {
        weights[key] *= factor;
        factor *= decays[key];
    }
    if (a->lse)
        scalar_store(dtype, address_of(m, a->lse_slot),
                     m->variables[VAR_BATCH] * k->contract.m + m->variables[VAR_M],
                     value_of(m, a->lse));
    free(decays);
}

static double *weight_matrix(machine *m)
{
    const kernel *k = m->k;
    double *matrix = checked_calloc((size_t)(k->contract.m * k->contract.k), sizeof *matrix);
    for (int64_t row = 0; row < k->contract.m; row++) {
        double *weights = matrix + row * k->contract.k;
        move_to(m, VAR_M, row);
        if (k->attention.logit)
            soften(m, weights);
        for (int64_t key = 0; !k->attention.logit && key < k->contract.k; key++) {
            move_to_key(m, key);
            weights[key] = factor_of(m, k->contract.a);
        }
    }
    return matrix;
}

static void multiply(machine *m)
{
    const kernel *k = m->k;
    const int64_t rows = k->contract.m, depth = k->contract.k;
    require(m, k->contract.batch * rows == k->outer * k->rows, "the body covers the product");
    require(m, k->passes ? rows % k->rows == 0 : k->outer == 1, "the rows divide m");
    m->products = checked_calloc((size_t)(k->outer * k->rows * k->columns), sizeof(double));
    m->in_operand = true;
    for (int64_t batch = 0; batch < k->contract.batch; batch++) {
        move_to(m, VAR_BATCH, batch);
        double *a = weight_matrix(m);
        double *b = right_matrix(m);
        for (int64_t i = 0; i < rows * k->columns; i++) {
            const double *row = a + i / k->columns * depth, *column = b + i % k->columns * depth;
            double sum = 0;
            for (int64_t j = 0; j < depth; j++)
                sum += row[j] * column[j];
            m->products[batch * rows * k->columns + i] = sum;
        }
        free(a);
        free(b);
    }
    m->in_operand = false;
}

static void reduce_rows(machine *m)
{
    for (int64_t row = 0; row < m->k->rows; row++) {
        move_to(m, VAR_ROW, row);
        for (value_id id = 1; id < m->k->values.count; id++) {
            const value *v = &m->k->values.at[id];
            if (v->kind != VALUE_REDUCE || v->pass != m->sweeps + 1)
                continue;
            const scalar in[] = {m->values[id], value_of(m, v->in[0])};
            m->values[id] = row ? op_evaluate(v->op, v->dtype, v->dtype, in) : in[1];
        }
    }
}

static void store(machine *m, const kernel_store *s)
{
    const kernel_argument *argument = &m->k->arguments.at[s->slot];
    const int64_t position = index_of(m, s->index);
    require(m, argument->stored && argument->dtype == m->k->values.at[s->value].dtype,
            "a store is declared");
    require(m, 0 <= position && position < argument->elements, "a store is in range");
    require(m, !m->written[s->slot][position]++, "no two points store to one element");
    scalar_store(argument->dtype, address_of(m, s->slot), position, value_of(m, s->value));
}

/* All of a point's loads come before its stores. */
static void store_point(machine *m, int64_t row, bool reduced)
{
    const kernel_store *first = m->k->stores.at;
    move_to(m, VAR_ROW, row);
    for (uint32_t i = 0; i < m->k->stores.count; i++)
        if (first[i].reduced == reduced)
            value_of(m, first[i].value);
    for (uint32_t i = 0; i < m->k->stores.count; i++)
        if (first[i].reduced == reduced)
            store(m, &first[i]);
}

static void sweep_rows(machine *m)
{
    for (m->sweeps = 0; m->sweeps < m->k->passes; m->sweeps++)
        reduce_rows(m);
    for (int64_t row = 0; row < m->k->rows; row++)
        store_point(m, row, false);
    /* A row that does not exist, so that using it is caught. */
    store_point(m, -1, true);
}

static void scatter_rows(machine *m)
{
    const kernel *k = m->k;
    const plait_dtype dtype = k->arguments.at[0].dtype;
    const int64_t first =
        m->variables[VAR_OUTER] * k->scatter.size * k->columns + m->variables[VAR_COLUMN];
    void *result = address_of(m, 0);
    for (int64_t i = 0; i < k->scatter.size; i++)
        scalar_store(dtype, result, first + i * k->columns, (scalar){.integer = 0});
    for (int64_t row = 0; row < k->rows; row++) {
        move_to(m, VAR_ROW, row);
        const int64_t position = value_of(m, k->scatter.position).integer;
        if (position < 0 || position >= k->scatter.size)
            continue;
        const int64_t at = first + position * k->columns;
        const scalar in[] = {scalar_load(dtype, result, at), value_of(m, k->scatter.update)};
        scalar_store(dtype, result, at, op_evaluate(OP_ADD, dtype, dtype, in));
    }
}

static void run_call(const void *name, const plan *p, const plan_call *call, void *const *addresses)
{
    const kernel *k = &p->kernels.at[call->kernel];
    machine m = {.name = name, .k = k, .call = call, .addresses = addresses};
    m.values = checked_calloc(k->values.count, sizeof *m.values);
    m.known_until = checked_calloc(k->values.count, sizeof *m.known_until);
    m.indices = checked_calloc(k->indices->exprs.count, sizeof *m.indices);
    m.written = checked_calloc(k->arguments.count, sizeof *m.written);
    for (uint32_t i = 0; i < k->arguments.count; i++)
        m.written[i] = checked_calloc((size_t)k->arguments.at[i].elements, 1);

    if (kernel_contracts(k)) {
        require(&m, !k->passes || k->rows <= p->target.tile_rows, "a reduction fits in a tile");
        multiply(&m);
    }
    for (int64_t i = 0; i < k->outer * k->columns; i++) {
        move_to(&m, VAR_OUTER, i / k->columns);
        move_to(&m, VAR_COLUMN, i % k->columns);
        (k->skeleton == SKELETON_SCATTER ? scatter_rows : sweep_rows)(&m);
    }

    for (uint32_t i = 0; i < k->arguments.count; i++)
        free(m.written[i]);
    free(m.written);
    free(m.known_until);
    free(m.indices);
    free(m.values);
    free(m.products);
}

outcome outcome_of_interpreter(trial *t, const plan *p)
{
    return outcome_of_calls(t, p, run_call, t->name);
}
