/* Where the planner puts collectives. No other process is needed to see that. */
#include "cpu/cpu.h"
#include "fusion/dump.h"
#include "ptx/ptx.h"
#include "tests/support/check.h"

#include "plait/plait.h"

typedef struct {
    int launches, buckets, hidden_buckets;
    int64_t bytes;
} census;

static plan *plan_on_ranks(const char *backbone, kernel_target target)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, 8);
    const plait_tensor images = plait_input(g, "images", PLAIT_F32, PLAIT_SHAPE(16, 3, 64, 64));
    const plait_tensor z = plait_backbone(plait_scope_new(g, "net"), backbone, images, NULL);
    plait_minimize(plait_ntxent_loss(z, 0.1), PLAIT_ADAMW(.lr = 1e-3));
    assert_ok(plait_graph_status(g));
    plait_graph *sealed = graph_seal(g);
    plan *p;
    assert_ok(plan_new(sealed, &target, true, &p));
    plait_graph_free(sealed);
    plait_graph_free(g);
    return p;
}

static census count_collectives(const plan *p)
{
    arena memory = {0};
    const dump d = dump_start(p, &memory);
    census c = {0};
    for (uint32_t i = 0; i < p->launches.count; i++) {
        if (launch_skeleton(p, i) != SKELETON_COLLECTIVE)
            continue;
        const journey j = dump_journey(&d, i);
        const bool bucket = j.bytes > p->target.bucket_bytes;
        c.launches++;
        c.buckets += bucket;
        c.hidden_buckets += bucket && j.hidden.flops > 1 << 24;
        c.bytes += j.bytes;
    }
    arena_free(&memory);
    return c;
}

/* ResNet-18 has 20 BatchNorms and 43 MiB of weights. */
TEST(gradients_travel_in_buckets_behind_the_backward_pass)
{
    const kernel_target targets[] = {cpu_target(), ptx_target(90)};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        plan *p = plan_on_ranks("resnet18", targets[i]);
        const census c = count_collectives(p);
        assert_in_range(c.bytes >> 20, 42, 44);
        assert_in_range(c.buckets, 2, 8);
        assert_int_equal(c.hidden_buckets, c.buckets);
        assert_in_range(c.launches - c.buckets, 30, 2 * 20 + 5);
        plan_free(p);
    }
}

TEST(the_checker_sees_a_collective_in_the_setup)
{
    plan *p = plan_on_ranks("mlp", cpu_target());
    while (launch_skeleton(p, p->setup_launches++) != SKELETON_COLLECTIVE)
        continue;
    assert_status(plan_check(p), PLAIT_E_INTERNAL, "a collective is in the setup");
    plan_free(p);
}

TEST(the_dumps_say_what_is_sent)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, 3);
    plait_output(plait_rank_sum(plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(100))), "y");
    plait_plan *drawn;
    const char *written;
    assert_ok(plait_compile(g, NULL, PLAIT_COMPILE(.device = "sm_90"), &drawn));
    assert_ok(plait_plan_dump(drawn, PLAIT_FORMAT_JSON, &written));
    assert_contains(written, "\"sent_bytes\": 400,");
    assert_ok(plait_plan_dump(drawn, PLAIT_FORMAT_DOT, &written));
    assert_contains(written, "400 B between 3 ranks");
    plait_plan_free(drawn);
    plait_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_travel_in_buckets_behind_the_backward_pass),
        cmocka_unit_test(the_checker_sees_a_collective_in_the_setup),
        cmocka_unit_test(the_dumps_say_what_is_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
