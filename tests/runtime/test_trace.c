/* What a trace calls a plan's launches. */
#include <stdlib.h>

#include "runtime/plan.h"
#include "tests/runtime/fixture.h"

/* The plan is only drawn up, so its trace has every launch, with no times. */
static contents trace_of(const plait_graph *g, const char *folder)
{
    plait_plan *drawn;
    assert_ok(plait_compile(g, NULL, PLAIT_COMPILE(.device = "cpu"), &drawn));
    arena memory = {0};
    trace t = trace_start(&memory, drawn->plan, 1);
    t.steps = 2;
    const file_path path = path_in(folder, "trace.json");
    assert_ok(trace_write(&t, "cpu", path.text));
    arena_free(&memory);
    plait_plan_free(drawn);
    return read_whole(path.text);
}

static void collectives_that_leave_together_are_not_maps(void **state)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, 2);
    plait_output(plait_rank_sum(plait_input(g, "a", PLAIT_F32, PLAIT_SHAPE(3))), "sum of a");
    plait_output(plait_rank_sum(plait_input(g, "b", PLAIT_F32, PLAIT_SHAPE(5))), "sum of b");
    const contents written = trace_of(g, *state);
    assert_contains(written.data, "k0 2 maps");
    assert_contains(written.data, "k1 2 all_reduce");
    free(written.data);
    plait_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {folder_test(collectives_that_leave_together_are_not_maps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
