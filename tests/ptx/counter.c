#include "tests/ptx/counter.h"

#include "tests/support/check.h"

plait_status compile_counter(plait_store *store, const plait_compile_options *options,
                             plait_plan **plan)
{
    static const float one = 1;
    plait_graph *graph = plait_graph_new();
    const plait_tensor w =
        plait_state(plait_scope_root(graph), "w", PLAIT_F32, PLAIT_SHAPE(COUNT), NULL);
    plait_assign(w, plait_add(w, plait_input(graph, "x", PLAIT_F32, PLAIT_SCALAR)));
    plait_output(plait_sum(w, PLAIT_ALL_AXES), "sum");
    const plait_status status = plait_compile(graph, store, options, plan);
    plait_graph_free(graph);
    return status ? status : plait_plan_bind(*plan, "x", &one, sizeof one);
}

plait_status counter_start(counter *c, const plait_compile_options *options)
{
    assert_ok(plait_store_new(0, &c->store));
    return compile_counter(c->store, options, &c->plan);
}

void counter_free(const counter *c)
{
    plait_plan_free(c->plan);
    plait_store_free(c->store);
}

plait_status read_count(plait_store *store, float *count)
{
    float w[COUNT] = {0};
    const plait_status status = plait_store_read(store, "w", w, sizeof w);
    *count = w[COUNT - 1];
    return status;
}

void assert_count(plait_store *store, float expected)
{
    float count;
    assert_ok(read_count(store, &count));
    assert_near(count, expected, 0);
}
