/* Questions about a finished kernel. */
#include "fusion/kernel.h"

typedef struct {
    void (*visit)(value_id operand, void *context);
    void *context;
} value_visitor;

static void visit_if_value(uint32_t variable, void *context)
{
    const value_visitor *visitor = context;
    if (variable >= VAR_VALUE)
        visitor->visit(variable - VAR_VALUE, visitor->context);
}

void value_visit(const kernel *k, const value *v, void visit(value_id operand, void *context),
                 void *context)
{
    for (size_t i = 0; i < COUNT_OF(v->in); i++)
        if (v->in[i])
            visit(v->in[i], context);
    if (value_has_index(v))
        index_visit(k->indices, v->index, visit_if_value, &(value_visitor){visit, context});
}

static void note_data(value_id operand, void *found)
{
    (void)operand;
    *(bool *)found = true;
}

bool index_is_from_data(const kernel *k, index_id index)
{
    bool found = false;
    index_visit(k->indices, index, visit_if_value, &(value_visitor){note_data, &found});
    return found;
}

static void set_flag(value_id operand, void *flags)
{
    ((bool *)flags)[operand] = true;
}

void kernel_mark_operands(const kernel *k, value_id id, bool *flags)
{
    value_visit(k, &k->values.at[id], set_flag, flags);
}

void kernel_mark(const kernel *k, value_id root, bool *needed)
{
    needed[root] = true;
    for (value_id id = root; id; id--)
        if (needed[id] && k->values.at[id].kind != VALUE_REDUCE)
            kernel_mark_operands(k, id, needed);
}

skeleton_values kernel_skeleton_values(kernel *k)
{
    attention_form *a = &k->attention;
    return (skeleton_values){{&k->contract.a, &k->contract.b, &k->scatter.position,
                              &k->scatter.update, &a->logit, &a->weight, &a->decay, &a->share,
                              &a->lse, &a->scores[0].left, &a->scores[0].right, &a->scores[1].left,
                              &a->scores[1].right}};
}

void kernel_mark_live(const kernel *k, bool *live)
{
    kernel copy = *k;
    const skeleton_values named = kernel_skeleton_values(&copy);
    for (size_t i = 0; i < COUNT_OF(named.at); i++)
        live[*named.at[i]] = true;
    for (uint32_t i = 0; i < k->stores.count; i++)
        live[k->stores.at[i].value] = true;
    for (value_id id = k->values.count - 1; id; id--)
        if (live[id])
            kernel_mark_operands(k, id, live);
}

typedef struct {
    const uint32_t *masks;
    uint32_t mask;
} dependence;

static void depend_on(uint32_t variable, void *context)
{
    dependence *d = context;
    d->mask |= variable < VAR_VALUE ? 1U << variable : d->masks[variable - VAR_VALUE];
}

uint32_t *kernel_dependences(const kernel *k, arena *memory)
{
    uint32_t *masks = ARENA_NEW(memory, uint32_t, k->values.count);
    for (value_id id = 1; id < k->values.count; id++) {
        const value *v = &k->values.at[id];
        dependence d = {masks, masks[v->in[0]] | masks[v->in[1]] | masks[v->in[2]]};
        if (value_has_index(v))
            index_visit(k->indices, v->index, depend_on, &d);
        if (v->kind == VALUE_PRODUCT)
            d.mask = 1U << VAR_OUTER | 1U << VAR_ROW | 1U << VAR_COLUMN;
        if (v->kind == VALUE_SCORE || v->kind == VALUE_RUNNING)
            d.mask = 1U << VAR_BATCH | 1U << VAR_M | (unsigned)(v->kind == VALUE_SCORE) << VAR_K;
        masks[id] = v->kind == VALUE_REDUCE ? d.mask & ~(1U << VAR_ROW) : d.mask;
    }
    return masks;
}

#define PUT_WORDS(key, ...)                                                                        \
    text_append(key, (const char *)(const int64_t[]){__VA_ARGS__},                                 \
                sizeof((const int64_t[]){__VA_ARGS__}))

text kernel_identity(arena *memory, const kernel *k)
{
    text key = {.memory = memory};
    PUT_WORDS(&key, k->skeleton, k->outer, k->rows, k->columns, k->contract.batch, k->contract.m,
              k->contract.k, k->contract.a, k->contract.b, k->scatter.size, k->scatter.position,
              k->scatter.update, k->values.count, k->stores.count, k->arguments.count);
    const attention_form *a = &k->attention;
    PUT_WORDS(&key, a->count, a->logit, a->weight, a->decay, a->share, a->lse, a->lse_slot);
    for (const score_product *s = a->scores; s < a->scores + a->count; s++)
        PUT_WORDS(&key, s->depth, s->left, s->right);
    text_append(&key, (const char *)k->values.at, k->values.count * sizeof *k->values.at);
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++)
        PUT_WORDS(&key, s->slot, s->index, s->value, s->reduced);
    for (uint32_t i = 0; i < k->arguments.count; i++)
        PUT_WORDS(&key, k->arguments.at[i].dtype, k->arguments.at[i].elements);
    for (index_id id = 0; id < k->indices->exprs.count; id++) {
        const index_expr *e = index_at(k->indices, id);
        PUT_WORDS(&key, e->kind, e->low, e->high, e->constant, e->variable, e->numerator,
                  e->divisor, e->term_count);
        for (uint32_t i = 0; i < e->term_count; i++)
            PUT_WORDS(&key, e->terms[i].atom, e->terms[i].weight);
    }
    return key;
}

bool kernel_is_wide(const kernel *k)
{
    int64_t most = k->outer * k->rows * k->columns;
    for (uint32_t i = 0; i < k->arguments.count; i++)
        most = max64(most, k->arguments.at[i].elements);
    for (value_id id = 1; id < k->values.count; id++)
        if (value_has_index(&k->values.at[id]))
            most = max64(most, max64(index_magnitude(k->indices, k->values.at[id].index),
                                     k->values.at[id].constant.integer));
    for (uint32_t i = 0; i < k->stores.count; i++)
        most = max64(most, index_magnitude(k->indices, k->stores.at[i].index));
    return max64(most, k->contract.k) > INT32_MAX;
}

const char *skeleton_name(skeleton kind)
{
    static const char *const names[SKELETON_COUNT] = {
        [SKELETON_MAP] = "map",
        [SKELETON_ROW] = "row",
        [SKELETON_COLUMN] = "column",
        [SKELETON_CONTRACT] = "contract",
        [SKELETON_SCATTER] = "scatter",
        [SKELETON_HOST] = "host",
        [SKELETON_COLLECTIVE] = "collective",
        [SKELETON_ATTENTION] = "attention",
    };
    return names[kind];
}
