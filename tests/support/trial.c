#include "tests/support/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "graph/graph.h"
#include "tests/support/check.h"

trial *trial_new(const char *name, plait_dtype dtype, uint64_t seed)
{
    arena memory = {0};
    trial *t = ARENA_NEW(&memory, trial, 1);
    if (!t)
        fail_with("out of memory");
    *t = (trial){.dtype = dtype, .seed = seed, .rng = {seed}, .memory = memory};
    snprintf(t->name, sizeof t->name, "%s in %s", name, plait_dtype_name(dtype));
    t->graph = plait_graph_new();
    t->scope = plait_scope_root(t->graph);
    return t;
}

void trial_free(trial *t)
{
    for (uint32_t i = 0; i < t->inputs.count; i++)
        fenced_free(t->inputs.at[i].data, t->inputs.at[i].bytes);
    for (uint32_t i = 0; i < t->states.count; i++)
        fenced_free(t->states.at[i].data, t->states.at[i].bytes);
    plait_graph_free(t->graph);
    arena memory = t->memory;
    arena_free(&memory);
}

int trial_setup(void **state)
{
    *state = trial_new("the graph", PLAIT_F64, 1);
    return 0;
}

int trial_teardown(void **state)
{
    trial_free(*state);
    return 0;
}

static trial_tensor describe(trial *t, char letter, uint32_t number, plait_dtype dtype,
                             plait_shape shape)
{
    char name[16];
    snprintf(name, sizeof name, "%c%" PRIu32, letter, number);
    const int64_t count = plait_shape_count(shape);
    return (trial_tensor){.name = arena_string(&t->memory, name),
                          .dtype = dtype,
                          .shape = shape,
                          .count = count,
                          .bytes = (size_t)count * plait_dtype_size(dtype)};
}

static trial_tensor add_input(trial *t, plait_dtype dtype, plait_shape shape)
{
    trial_tensor x = describe(t, 'x', t->inputs.count, dtype, shape);
    x.tensor = plait_input(t->graph, x.name, dtype, shape);
    x.data = fenced_alloc(x.bytes);
    assert_true(ARRAY_PUSH(&t->memory, t->inputs, x));
    return x;
}

static plait_tensor fill_between(trial *t, trial_tensor x, double low, double high)
{
    for (int64_t i = 0; i < x.count; i++)
        scalar_store(x.dtype, x.data, i, scalar_of(x.dtype, rng_uniform(&t->rng, low, high)));
    return x.tensor;
}

plait_tensor trial_input(trial *t, plait_shape shape)
{
    return trial_between(t, shape, -1, 1);
}

plait_tensor trial_between(trial *t, plait_shape shape, double low, double high)
{
    return fill_between(t, add_input(t, t->dtype, shape), low, high);
}

plait_tensor trial_integers(trial *t, plait_dtype dtype, plait_shape shape, int64_t low,
                            int64_t high)
{
    const trial_tensor x = add_input(t, dtype, shape);
    for (int64_t i = 0; i < x.count; i++)
        scalar_store(dtype, x.data, i, (scalar){.integer = rng_between(&t->rng, low, high)});
    return x.tensor;
}

plait_tensor trial_data(trial *t, plait_dtype dtype, plait_shape shape, const void *data)
{
    const trial_tensor x = add_input(t, dtype, shape);
    memcpy(x.data, data, x.bytes);
    return x.tensor;
}

plait_tensor trial_reals(trial *t, plait_shape shape, const double *values)
{
    const trial_tensor x = add_input(t, t->dtype, shape);
    for (int64_t i = 0; i < x.count; i++)
        scalar_store(x.dtype, x.data, i, scalar_of(x.dtype, values[i]));
    return x.tensor;
}

plait_tensor trial_state(trial *t, plait_shape shape)
{
    trial_tensor w = describe(t, 'w', t->states.count, t->dtype, shape);
    w.tensor = plait_state(t->scope, w.name, w.dtype, shape, PLAIT_STATE(.parameter = true));
    w.data = fenced_alloc(w.bytes);
    assert_true(ARRAY_PUSH(&t->memory, t->states, w));
    return fill_between(t, w, -1, 1);
}

plait_tensor trial_keep(trial *t, plait_tensor x)
{
    trial_tensor y = describe(t, 'y', t->outputs.count, plait_dtype_of(x), plait_shape_of(x));
    y.tensor = x;
    plait_output(x, y.name);
    assert_true(ARRAY_PUSH(&t->memory, t->outputs, y));
    return x;
}

plait_tensor trial_keep_exact(trial *t, plait_tensor x)
{
    trial_keep(t, x);
    t->outputs.at[t->outputs.count - 1].exact = true;
    return x;
}

plait_tensor trial_loss(trial *t)
{
    plait_tensor loss = plait_scalar(t->graph, t->dtype, 0);
    for (uint32_t i = 0; i < t->outputs.count; i++) {
        const trial_tensor *y = &t->outputs.at[i];
        if (y->dtype != t->dtype)
            continue;
        const plait_tensor weighted = plait_mul(y->tensor, trial_input(t, y->shape));
        loss = plait_add(loss, plait_sum(weighted, PLAIT_ALL_AXES));
    }
    return loss;
}

void trial_keep_gradients(trial *t)
{
    enum { MOST_INPUTS = 64 };
    plait_tensor xs[MOST_INPUTS] = {0}, gradients[MOST_INPUTS];
    size_t count = 0;
    assert_in_range(t->inputs.count, 1, MOST_INPUTS);
    for (uint32_t i = 0; i < t->inputs.count; i++)
        if (is_float(t->inputs.at[i].dtype))
            xs[count++] = t->inputs.at[i].tensor;
    plait_grad(trial_loss(t), xs, count, gradients);
    for (size_t i = 0; i < count; i++)
        if (plait_valid(gradients[i]))
            trial_keep(t, gradients[i]);
}

plait_store *trial_store(const trial *t)
{
    plait_store *store;
    assert_ok(plait_store_new(t->seed, &store));
    for (uint32_t i = 0; i < t->states.count; i++) {
        const trial_tensor *w = &t->states.at[i];
        assert_ok(plait_store_write(store, w->name, w->dtype, w->shape, w->data, w->bytes));
    }
    return store;
}

plait_plan *trial_compile(const trial *t, plait_store *store, const plait_compile_options *options)
{
    plait_plan *compiled;
    if (plait_compile(t->graph, store, options, &compiled) != PLAIT_OK)
        fail_with("%s: %s", t->name, plait_last_error());
    for (uint32_t i = 0; i < t->inputs.count; i++) {
        const trial_tensor *x = &t->inputs.at[i];
        assert_ok(plait_plan_bind(compiled, x->name, x->data, x->bytes));
    }
    return compiled;
}

static void print_attributes(const plait_graph *graph, const node *n)
{
    switch (n->kind) {
    case NODE_INPUT:
        printf(" %s", graph->inputs.at[n->entry].name);
        break;
    case NODE_OUTPUT:
        printf(" %s", graph->outputs.at[n->entry].name);
        break;
    case NODE_STATE:
    case NODE_ASSIGN:
        printf(" %s", graph->states.at[n->entry].name);
        break;
    case NODE_CONSTANT:
        printf(" %g", is_float(n->dtype) ? n->value.real : (double)n->value.integer);
        break;
    case NODE_PERMUTE:
        for (int axis = 0; axis < n->rank; axis++)
            printf(" %d", n->order[axis]);
        break;
    case NODE_CONV:
    case NODE_CONV_GRAD_IMAGES:
    case NODE_CONV_GRAD_FILTER:
        printf(" stride %d padding %d dilation %d groups %d", n->conv.stride, n->conv.padding,
               n->conv.dilation, n->conv.groups);
        break;
    case NODE_SLICE:
    case NODE_PAD:
    case NODE_WINDOW:
        printf(" start %" PRId64 " step %" PRId64, n->start, n->step);
        /* fall through */
    case NODE_CONCAT:
    case NODE_GATHER:
    case NODE_SCATTER:
        printf(" axis %" PRId64, n->axis);
        break;
    default:
        break;
    }
}

void print_graph(const plait_graph *graph)
{
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        printf("%%%" PRIu32 " %s%s = %s", id, plait_dtype_name(n->dtype),
               shape_format(node_shape(n)).text, node_name(n));
        for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++)
            printf(" %%%" PRIu32, n->in[i]);
        print_attributes(graph, n);
        printf("\n");
    }
}
