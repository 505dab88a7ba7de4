/* Steps that outlast their call: launches, uploads, posted outputs, and a host's stream and memory.
 */
#include <stdlib.h>

#include "runtime/cuda/driver.h"
#include "tests/ptx/counter.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"

enum { SM = 90, STEPS = 9, UNKNOWN = 999 };

static float collect_sum(plait_plan *plan)
{
    float sum;
    assert_ok(plait_plan_collect(plan, "sum", &sum, sizeof sum));
    return sum;
}

TEST(a_step_is_one_graph_launch_or_a_launch_for_each_kernel)
{
    for (plait_launch launch = PLAIT_LAUNCH_GRAPH; launch <= PLAIT_LAUNCH_STREAMS; launch++) {
        const sim_controls *sim = simulate(SM);
        counter c;
        assert_ok(counter_start(&c, ON("cuda", .launch = launch)));
        const uint64_t objects = sim->totals().live_objects;
        for (int step = 0; step < STEPS; step++)
            assert_ok(plait_plan_step(c.plan));
        assert_ok(plait_plan_wait(c.plan));
        const sim_totals after = sim->totals();
        assert_true(after.kernels_run >= STEPS);
        assert_int_equal(after.graph_launches, launch == PLAIT_LAUNCH_GRAPH ? STEPS : 0);
        assert_int_equal(after.kernel_launches,
                         launch == PLAIT_LAUNCH_GRAPH ? 0 : after.kernels_run);
        assert_int_equal(after.live_objects, objects);
        counter_free(&c);
    }
}

/* The simulator runs only what the host waits for, so its count of kernels shows a stall. */
TEST(uploading_and_posting_wait_for_no_step)
{
    const sim_controls *sim = simulate(SM);
    counter c;
    assert_ok(counter_start(&c, ON("cuda")));
    for (int step = 0; step < 2; step++) {
        assert_ok(plait_plan_step(c.plan));
        assert_ok(plait_plan_post(c.plan, "sum"));
    }
    assert_int_equal(sim->totals().kernels_run, 0);
    assert_near(collect_sum(c.plan), 0, 0);
    assert_near(collect_sum(c.plan), COUNT, 0);
    counter_free(&c);
}

static void check_pipeline(const plait_compile_options *options)
{
    counter c;
    float x, sum;
    assert_ok(counter_start(&c, options));
    assert_ok(plait_plan_bind(c.plan, "x", &x, sizeof x));
    assert_status(plait_plan_post(c.plan, "sum"), PLAIT_E_ARGUMENT, "until a step has run");
    for (int step = 0; step < STEPS + PLAIT_MAX_POSTED; step++) {
        const int oldest = step - PLAIT_MAX_POSTED;
        if (oldest == 0)
            assert_status(plait_plan_post(c.plan, "sum"), PLAIT_E_LIMIT, "collect it first");
        if (oldest >= 0)
            assert_near(collect_sum(c.plan), COUNT * ((1 << oldest) - 1), 0);
        if (step < STEPS) {
            x = (float)(1 << step);
            assert_ok(plait_plan_step(c.plan));
            x = -1;
            assert_ok(plait_plan_post(c.plan, "sum"));
        }
    }
    assert_status(plait_plan_collect(c.plan, "sum", &sum, sizeof sum), PLAIT_E_ARGUMENT,
                  "not posted");
    assert_status(plait_plan_collect(c.plan, "sum", &sum, 1), PLAIT_E_LENGTH, NULL);
    assert_status(plait_plan_post(c.plan, "loss"), PLAIT_E_ARGUMENT, "no output");
    counter_free(&c);
}

TEST(each_step_sees_its_own_input_and_posts_come_back_in_order)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        simulate(SM)->seed(seed);
        check_pipeline(ON("cuda", .launch = seed % 2));
    }
    check_pipeline(ON("reference"));
}

TEST(a_fixed_input_is_uploaded_once)
{
    const sim_controls *sim = simulate(SM);
    const float two = 2, five = 5;
    counter c;
    assert_ok(counter_start(&c, ON("cuda")));
    assert_ok(plait_plan_step(c.plan));
    assert_ok(plait_plan_bind_fixed(c.plan, "x", &two, sizeof two));
    sim->fail_call("cuMemcpyHtoDAsync", 1, UNKNOWN);
    assert_ok(plait_plan_step(c.plan));
    assert_ok(plait_plan_step(c.plan));
    sim->fail_call(NULL, 0, 0);
    assert_ok(plait_plan_bind(c.plan, "x", &five, sizeof five));
    assert_ok(plait_plan_step(c.plan));
    assert_count(c.store, 10);
    counter_free(&c);
}

/* ---- Inside another program ---- */

typedef struct {
    gpu *g;
    cuda_stream stream;
    cuda_address memory; /* two floats */
    counter counter;
} host;

static void *pointer(cuda_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static host host_start(int ordinal)
{
    host h = {0};
    assert_ok(gpu_open(ordinal, NULL, &h.g));
    assert_ok(gpu_enter(h.g));
    assert_int_equal(h.g->cuStreamCreate(&h.stream, CUDA_NON_BLOCKING), 0);
    assert_int_equal(h.g->cuMemAlloc(&h.memory, 2 * sizeof(float)), 0);
    return h;
}

static void host_tidy(const gpu *g, void *holder)
{
    const host *h = holder;
    assert_int_equal(g->cuStreamDestroy(h->stream), 0);
    assert_int_equal(g->cuMemFree(h->memory), 0);
}

static void host_end(host *h)
{
    counter_free(&h->counter);
    assert_ok(gpu_leave(h->g, PLAIT_OK));
    gpu_release(h->g, host_tidy, h);
}

/* Nothing waits until the host's own last copy, and the simulator faults on any race. */
TEST(a_step_takes_its_place_on_the_callers_stream)
{
    for (plait_launch launch = PLAIT_LAUNCH_GRAPH; launch <= PLAIT_LAUNCH_STREAMS; launch++) {
        const sim_controls *sim = simulate(SM);
        host h = host_start(0);
        assert_ok(counter_start(&h.counter, ON("cuda", .launch = launch, .stream = h.stream)));
        plait_plan *plan = h.counter.plan;
        const cuda_address result = h.memory + sizeof(float);
        assert_ok(plait_plan_bind_device(plan, "x", pointer(h.memory), sizeof(float)));
        for (int step = 1; step <= 4; step++) {
            const float x = (float)step;
            assert_int_equal(h.g->cuMemcpyHtoDAsync(h.memory, &x, sizeof x, h.stream), 0);
            assert_ok(plait_plan_step(plan));
        }
        assert_ok(plait_plan_read_device(plan, "sum", pointer(result), sizeof(float)));
        assert_int_equal(sim->totals().host_waits, 0);
        float sum = 0;
        assert_int_equal(h.g->cuMemcpyDtoHAsync(&sum, result, sizeof sum, h.stream), 0);
        assert_near(sum, COUNT * (1 + 2 + 3), 0);
        host_end(&h);
    }
}

TEST(memory_and_streams_of_the_wrong_kind_are_refused)
{
    setenv("PLAIT_SIM_DEVICES", "2", true);
    simulate(SM);
    unsetenv("PLAIT_SIM_DEVICES");
    host h = host_start(1);
    counter other, on_host;
    float x = 0;
    assert_status(counter_start(&other, ON("cuda:0", .stream = h.stream)), PLAIT_E_ARGUMENT,
                  "not of the primary context of cuda:0");
    assert_status(compile_counter(other.store,
                                  ON("cuda:0", .stream = pointer(CUDA_PER_THREAD_STREAM)),
                                  &other.plan),
                  PLAIT_E_ARGUMENT, "per-thread");
    assert_ok(compile_counter(other.store, ON("cuda:0"), &other.plan));
    assert_status(plait_plan_bind_device(other.plan, "x", pointer(h.memory), sizeof x),
                  PLAIT_E_ARGUMENT, "not in the memory of cuda:0");
    assert_status(plait_plan_bind_device(other.plan, "x", &x, sizeof x), PLAIT_E_ARGUMENT,
                  "not in the memory of cuda:0");
    assert_ok(plait_plan_step(other.plan));
    assert_status(plait_plan_read_device(other.plan, "sum", &x, sizeof x), PLAIT_E_ARGUMENT, NULL);
    assert_count(other.store, 1);

    assert_ok(counter_start(&on_host, ON("reference")));
    assert_status(plait_plan_bind_device(on_host.plan, "x", pointer(h.memory), sizeof x),
                  PLAIT_E_ARGUMENT, "cannot use a GPU's memory");
    counter_free(&on_host);
    counter_free(&other);
    host_end(&h);
}

TEST(options_out_of_range_are_refused)
{
    counter c;
    assert_status(counter_start(&c, ON("cuda", .streams = -1)), PLAIT_E_ARGUMENT, "streams");
    assert_status(compile_counter(c.store, ON("cuda", .streams = 17), &c.plan), PLAIT_E_LIMIT,
                  "16");
    assert_status(compile_counter(c.store, ON("cuda", .launch = 2), &c.plan), PLAIT_E_ARGUMENT,
                  "launch");
    assert_status(compile_counter(c.store, ON("cpu", .trace_steps = 1001), &c.plan), PLAIT_E_LIMIT,
                  "trace_steps");
    assert_ok(compile_counter(c.store, ON("reference"), &c.plan));
    assert_status(plait_plan_trace(c.plan, "trace.json"), PLAIT_E_ARGUMENT, "no trace");
    counter_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_one_graph_launch_or_a_launch_for_each_kernel),
        cmocka_unit_test(uploading_and_posting_wait_for_no_step),
        cmocka_unit_test(each_step_sees_its_own_input_and_posts_come_back_in_order),
        cmocka_unit_test(a_fixed_input_is_uploaded_once),
        cmocka_unit_test(a_step_takes_its_place_on_the_callers_stream),
        cmocka_unit_test(memory_and_streams_of_the_wrong_kind_are_refused),
        cmocka_unit_test(options_out_of_range_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
