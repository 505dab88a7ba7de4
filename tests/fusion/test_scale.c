/* Very large graphs of many forms are planned, on a small stack. The times are printed for people,
 * and not asserted: PLAIT_SOAK=1 build/tests/fusion/test_scale */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cpu/cpu.h"
#include "fusion/plan.h"
#include "plait/plait.h"
#include "tests/support/check.h"

enum { SIDE = 64, STACK_BYTES = 512 << 10, MOST_CODES = 100 };

/* Gives what follows x, adding a few nodes under a scope of its own. */
typedef plait_tensor growth(plait_scope scope, plait_tensor input, plait_tensor x, int i);

#define GROWTH(name)                                                                               \
    static plait_tensor name(plait_scope scope __attribute__((unused)),                            \
                             plait_tensor input __attribute__((unused)), plait_tensor x,           \
                             int i __attribute__((unused)))

GROWTH(maps)
{
    return plait_shift(plait_tanh(x), i);
}

GROWTH(views)
{
    const plait_tensor turned = plait_transpose(plait_reshape(x, PLAIT_SHAPE(SIDE / 2, -1)));
    return plait_roll(plait_reshape(turned, PLAIT_SHAPE(SIDE, SIDE)), 0, 1);
}

GROWTH(diamonds)
{
    return plait_add(plait_mul(x, x), x);
}

GROWTH(products)
{
    return plait_matmul(x, x);
}

GROWTH(siblings)
{
    return plait_add(x, plait_sum(plait_scale(input, i + 2), PLAIT_AXES(i % 2)));
}

GROWTH(outputs)
{
    plait_output(plait_scale(input, i + 2), plait_scope_path(scope));
    return x;
}

GROWTH(training)
{
    return plait_add(x, plait_head(scope, x, SIDE, SIDE, NULL));
}

typedef struct {
    const char *name;
    growth *grow;
    uint32_t nodes;
    double seconds;
    uint32_t codes; /* 0 if planning failed */
} run;

static plait_graph *grown(run *r)
{
    enum { NODES_FOR_EACH_FORWARD_ONE = 3 }; /* with its gradient and its update, and a few more */
    plait_graph *g = plait_graph_new();
    const plait_tensor input = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(SIDE, SIDE));
    const bool trains = r->grow == training;
    plait_tensor x = input;
    for (int i = 0; g->nodes.count < r->nodes / (trains ? NODES_FOR_EACH_FORWARD_ONE : 1); i++) {
        char name[16];
        snprintf(name, sizeof name, "part%d", i);
        x = r->grow(plait_scope_new(g, name), input, x, i);
    }
    plait_output(x, "y");
    if (trains)
        plait_minimize(plait_mean(x, PLAIT_ALL_AXES), PLAIT_ADAMW(.lr = 1e-3));
    r->nodes = g->nodes.count;
    return g;
}

static void *plan_one(void *argument)
{
    run *r = argument;
    plait_graph *g = grown(r);
    const kernel_target target = cpu_target();
    const clock_t start = clock();
    plait_graph *sealed = graph_seal(g);
    plan *p = NULL;
    if (plan_new(sealed, &target, true, &p) == PLAIT_OK)
        r->codes = p->kernels.count;
    r->seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    plan_free(p);
    plait_graph_free(sealed);
    plait_graph_free(g);
    return NULL;
}

static void assert_planned(run *r)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    assert_int_equal(pthread_create(&thread, &attributes, plan_one, r), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_in_range(r->codes, 1, MOST_CODES);
    print_message("%-9s %6u nodes  %.3f s\n", r->name, r->nodes, r->seconds);
}

TEST(large_graphs_need_little_stack_and_little_code)
{
#define FORM(grow) ((run){#grow, grow, .nodes = nodes})
    for (uint32_t nodes = 10000; nodes <= (uint32_t)sample_or_soak(10000, 100000); nodes *= 10) {
        run runs[] = {FORM(maps),     FORM(views),   FORM(diamonds), FORM(products),
                      FORM(siblings), FORM(outputs), FORM(training)};
        for (size_t i = 0; i < COUNT_OF(runs); i++)
            assert_planned(&runs[i]);
    }
}

/* Each level divides the index by another number, so unless some are stored it doubles in size. */
TEST(repeated_broadcasts_make_short_code)
{
    plait_graph *g = plait_graph_new();
    plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(15));
    for (int level = 0; level < 12; level++) {
        const int64_t inner = level % 2 ? 3 : 5;
        x = plait_reshape(x, PLAIT_SHAPE(-1, 1, inner));
        x = plait_broadcast(x, PLAIT_SHAPE(plait_dim(x, 0), 2, inner));
    }
    plait_output(x, "y");
    const kernel_target target = cpu_target();
    plait_graph *sealed = graph_seal(g);
    plan *p;
    assert_ok(plan_new(sealed, &target, true, &p));
    for (uint32_t i = 0; i < p->kernels.count; i++) {
        const cpu_code code = cpu_emit(&p->memory, cpu_host_isa(), 1, &p->kernels.at[i], "k");
        assert_in_range(strlen(code.source), 1, 100000);
    }
    plan_free(p);
    plait_graph_free(sealed);
    plait_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_graphs_need_little_stack_and_little_code),
        cmocka_unit_test(repeated_broadcasts_make_short_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
