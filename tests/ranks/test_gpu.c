/* Several ranks on simulated GPUs, joined by the stand-in for NCCL. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/nccl.h"
#include "runtime/cuda/tuning.h"
#include "runtime/plan.h"
#include "tests/ptx/simulator.h"
#include "tests/ranks/recipes.h"

enum { SM = 90, ROWS = 2, WIDTH = 3, INVALID_PTX = 218, UNKNOWN = 999 };

#define ON(...) PLAIT_COMPILE(.device = __VA_ARGS__)
#define ON_STREAMS(...) ON("cuda", .launch = PLAIT_LAUNCH_STREAMS, __VA_ARGS__)

/* ---- A machine, and a group on it ---- */

static const sim_controls *sim;
static plait_group *group;
static gpu *holder; /* of the context, so that no leak is swept away with it */
static int rank, ranks;
static int64_t allocations;

static void *count_allocation(void *context, size_t bytes, size_t alignment)
{
    ++*(int64_t *)context;
    return plait_allocate(NULL, bytes, alignment);
}

static void count_release(void *context, void *memory, size_t bytes)
{
    --*(int64_t *)context;
    plait_release(NULL, memory, bytes);
}

static const plait_allocator counting = {
    .context = &allocations, .allocate = count_allocation, .release = count_release};

static void set_number(const char *name, int number)
{
    char digits[16];
    (void)snprintf(digits, sizeof digits, "%d", number);
    setenv(name, digits, true);
}

/* No rank's simulator starts afresh while another's may be waiting for it. */
static void start_machine(int devices, int first_device)
{
    assert_ok(plait_group_agree(launched_group(), PLAIT_OK));
    rank = plait_group_rank(launched_group());
    ranks = plait_group_ranks(launched_group());
    set_number("PLAIT_SIM_DEVICES", devices);
    set_number("PLAIT_SIM_FIRST_DEVICE", first_device);
    sim = simulate(SM);
    assert_non_null(dlopen(built_file("sim/libnccl.so.2").text, RTLD_NOW));
    assert_ok(gpu_open(GPU_OF_RANK(rank), NULL, &holder));
}

static void open_group(void *nccl)
{
    assert_ok(plait_group_new(PLAIT_GROUP(.nccl = nccl, .allocator = &counting), &group));
}

static void start(void)
{
    start_machine(plait_group_ranks(launched_group()), 0);
    open_group(NULL);
}

static void stop(void)
{
    plait_group_free(group);
    assert_int_equal(sim->totals().live_objects, 1); /* the context */
    gpu_release(holder, NULL, NULL);
    assert_int_equal(allocations, 0);
    assert_int_equal(sim->totals().faults, 0);
    assert_int_equal(sim->totals().live_objects, 0);
}

/* ---- Methods ---- */

static void check_on_gpus(const variant *v, const plait_compile_options *options, int seed)
{
    start();
    sim->seed((uint64_t)seed * 16 + (uint64_t)rank);
    plait_compile_options o = *options;
    o.group = group;
    check_variant(v, &o);
    stop();
}

/* The soak takes every method both ways under three schedules. */
TEST(methods_match_one_process)
{
    static const variant methods[] = {
        {.method = "simclr"}, {"dino", .local_views = 1}, {.method = "moco"}};
    const int count = COUNT_OF(methods), two = plait_group_ranks(launched_group()) == 2;
    for (int turn = 0; turn < sample_or_soak(count, 6 * count); turn++)
        check_on_gpus(&methods[turn % count], (turn + two) % 2 ? ON("cuda") : ON_STREAMS(), turn);
}

TEST(so_does_a_step_in_bf16)
{
    check_on_gpus(&(variant){"simclr", .narrow = true}, ON("cuda"), 0);
}

/* ---- A small step with every kind of collective ---- */

typedef struct {
    plait_store *store;
    plait_plan *plan;
    double rows[ROWS][WIDTH];
} tally;

static plait_status pass_on(const plait_host_call *call)
{
    memcpy(call->result.data, call->inputs->data, sizeof(double[WIDTH]));
    return PLAIT_OK;
}

/* Each step adds the sum of all ranks' rows to "total" twice: as it is, and from the gathered rows.
 * The gradient through those is summed and scattered. */
static plait_graph *tally_graph(bool through_host)
{
    plait_graph *g = plait_graph_new_with(&counting);
    plait_graph_set_ranks(g, ranks);
    const plait_tensor x = plait_input(g, "x", PLAIT_F64, PLAIT_SHAPE(ROWS, WIDTH));
    const plait_tensor all = plait_batch_gather(x, 0), own = plait_sum(x, PLAIT_AXES(0));
    plait_tensor sum = plait_rank_sum(own), gradient;
    if (through_host)
        sum = plait_host(plait_scope_root(g), &sum, 1, PLAIT_F64, plait_shape_of(sum),
                         PLAIT_HOST(.function = pass_on));
    const plait_tensor places =
        plait_reshape(plait_iota(g, PLAIT_F64, plait_dim(all, 0)), PLAIT_SHAPE(-1, 1));
    plait_grad(plait_mul(plait_mul(all, places), plait_sin(own)), &x, 1, &gradient);
    sum = plait_add(sum, plait_sum(all, PLAIT_AXES(0)));
    plait_output(gradient, "gradient");
    const plait_tensor total =
        plait_state(plait_scope_root(g), "total", PLAIT_F64, plait_shape_of(sum), NULL);
    plait_assign(total, plait_add(total, sum));
    return g;
}

static plait_status compile_graph(plait_graph *g, plait_store *store,
                                  const plait_compile_options *options, plait_plan **result)
{
    plait_compile_options o = *options;
    o.group = group;
    const plait_status status = plait_compile(g, store, &o, result);
    plait_graph_free(g);
    return status;
}

static plait_status tally_start(tally *t, const plait_compile_options *options, bool through_host)
{
    for (int i = 0; i < ROWS * WIDTH; i++)
        t->rows[i / WIDTH][i % WIDTH] = rank + 1;
    assert_ok(plait_store_new(0, &t->store));
    return compile_graph(tally_graph(through_host), t->store, options, &t->plan);
}

static plait_status tally_step(tally *t)
{
    const plait_status status = plait_plan_bind(t->plan, "x", t->rows, sizeof t->rows);
    return status ? status : plait_plan_step(t->plan);
}

static plait_status read_steps(tally *t, double *steps)
{
    double total[WIDTH] = {0};
    const plait_status status = plait_store_read(t->store, "total", total, sizeof total);
    *steps = total[WIDTH - 1] / (ROWS * ranks * (ranks + 1));
    return status;
}

static void assert_steps(tally *t, int expected)
{
    double steps;
    assert_ok(read_steps(t, &steps));
    assert_near(steps, expected, 0);
}

static void assert_gradient(tally *t)
{
    double gradient[ROWS][WIDTH], expected = 0;
    for (int other = 0; other < ranks; other++) {
        expected += sin(ROWS * (other + 1)) * (ROWS * rank);
        for (int row = 0; row < ROWS; row++)
            expected += cos(ROWS * (rank + 1)) * (other + 1) * (ROWS * other + row);
    }
    assert_ok(plait_plan_read(t->plan, "gradient", gradient, sizeof gradient));
    assert_near(gradient[0][WIDTH - 1], expected, 1e-12);
}

static void tally_free(tally *t)
{
    plait_plan_free(t->plan);
    plait_store_free(t->store);
}

static void check_tally(const plait_compile_options *options, bool through_host, const char *device)
{
    tally t;
    assert_ok(tally_start(&t, options, through_host));
    assert_string_equal(plait_plan_device(t.plan), device);
    for (int step = 0; step < 4; step++)
        assert_ok(tally_step(&t));
    assert_steps(&t, 4);
    assert_gradient(&t);
    tally_free(&t);
}

static void assert_refused(const plait_compile_options *options, const char *words)
{
    tally t;
    assert_status(tally_start(&t, options, false), PLAIT_E_GROUP, words);
    tally_free(&t);
}

static const char *own_device(void)
{
    return rank ? "cuda:1" : "cuda:0";
}

/* ---- Running ---- */

TEST(every_way_of_launching_takes_host_nodes)
{
    start();
    for (int through_host = 0; through_host < 2; through_host++) {
        check_tally(ON("auto"), through_host, own_device());
        check_tally(ON("cuda", .trace_steps = 1), through_host, own_device());
        check_tally(ON_STREAMS(.streams = 1), through_host, own_device());
    }
    stop();
}

TEST(a_step_is_one_graph)
{
    tally t;
    start();
    assert_ok(tally_start(&t, ON("cuda"), false));
    assert_ok(tally_step(&t));
    assert_int_equal(sim->totals().graph_launches, 1);
    assert_int_equal(sim->totals().kernel_launches, 0);
    tally_free(&t);
    stop();
}

/* They share no state, so only their group orders them. They also keep it alive. */
TEST(plans_take_turns_on_one_communicator)
{
    tally t[2];
    start();
    assert_ok(tally_start(&t[0], ON("cuda"), false));
    sim->fail_call("ncclCommInitRank", 1, UNKNOWN);
    assert_ok(tally_start(&t[1], ON_STREAMS(), false));
    plait_group_free(group);
    group = NULL;
    for (int step = 0; step < 5; step++)
        assert_ok(tally_step(&t[step % 2]));
    tally_free(&t[1]);
    assert_ok(tally_step(&t[0]));
    assert_steps(&t[0], 4);
    tally_free(&t[0]);
    stop();
}

/* As when it alone writes a checkpoint, while the others wait for it on their hosts. */
TEST(one_rank_may_wait_alone)
{
    tally t;
    start();
    assert_ok(tally_start(&t, ON("cuda"), false));
    assert_ok(tally_step(&t));
    if (!rank)
        assert_steps(&t, 1);
    assert_ok(plait_group_agree(group, PLAIT_OK));
    tally_free(&t);
    stop();
}

/* ---- Which GPU ---- */

TEST(each_rank_needs_a_gpu_of_its_own)
{
    start_machine(1, plait_group_rank(launched_group()));
    open_group(NULL);
    check_tally(ON("cuda"), false, "cuda:0");
    stop();

    start_machine(1, 0);
    open_group(NULL);
    assert_refused(ON("auto"), "rank 1: it would share cuda:0 (simulated sm_90) with rank 0");
    stop();

    start();
    assert_refused(ON("cuda:1"), "it would share cuda:1");
    check_tally(ON("cuda"), false, own_device());
    assert_refused(ON(rank ? "cuda:0" : "cuda:1"), "connected through cuda:0, not cuda:1");
    stop();
}

TEST(a_plan_for_one_rank_stays_on_that_ranks_gpu)
{
    tally t;
    start();
    ranks = 1;
    assert_ok(tally_start(&t, ON("cuda"), false));
    assert_string_equal(plait_plan_device(t.plan), own_device());
    tally_free(&t);
    stop();
}

/* ---- The program's communicator ---- */

static nccl_communicator connect_as(const nccl_library *nccl, int own)
{
    nccl_id id;
    nccl_communicator made;
    assert_ok(gpu_enter(holder));
    assert_int_equal(rank ? 0 : nccl->GetUniqueId(&id), 0);
    assert_ok(plait_group_broadcast(launched_group(), &id, sizeof id));
    assert_int_equal(nccl->CommInitRank(&made, ranks, id, own), 0);
    assert_ok(gpu_leave(holder, PLAIT_OK));
    return made;
}

TEST(the_programs_communicator_is_checked_used_and_left_to_it)
{
    nccl_library nccl;
    start_machine(2, 0);
    assert_ok(nccl_open(&nccl));
    nccl_communicator right = connect_as(&nccl, rank), turned = connect_as(&nccl, 1 - rank);
    sim->fail_call("ncclCommInitRank", 1, UNKNOWN);
    open_group(turned);
    assert_refused(ON("cuda"), "is rank 1 of 2 on cuda:0, but the plan is rank 0 of 2 on cuda:0");
    plait_group_free(group);
    open_group(rank ? right : NULL);
    assert_refused(ON("cuda"), "rank 1: all ranks must bring an NCCL communicator, or none");
    plait_group_free(group);
    open_group(right);
    assert_refused(ON(rank ? "cuda:0" : "cuda:1"), "but the plan is rank 0 of 2 on cuda:1");
    check_tally(ON("cuda"), false, own_device());
    plait_group_free(group);
    group = NULL;
    assert_int_equal(nccl.CommDestroy(right), 0);
    assert_int_equal(nccl.CommDestroy(turned), 0);
    stop();
}

/* ---- Ranks that would drift apart ---- */

TEST(ranks_must_launch_alike)
{
    start();
    assert_refused(rank ? ON_STREAMS() : ON("cuda"), "rank 1: it differs from rank 0 in how it");
    assert_refused(ON("cuda", .trace_steps = !rank), "launches or traces its step");
    stop();
}

static plait_graph *product_graph(void)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, ranks);
    plait_graph_set_precision(g, PLAIT_PRECISION_BF16);
    const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(64, 64));
    plait_output(plait_rank_sum(plait_matmul(x, x)), "y");
    return g;
}

static plait_status compile_product(const plait_compile_options *options, tally *t)
{
    assert_ok(plait_store_new(0, &t->store));
    return compile_graph(product_graph(), t->store, options, &t->plan);
}

/* With an empty cache both forms are checked, beside the group. */
TEST(a_form_that_fails_on_one_rank_is_given_up_by_all)
{
    tally t;
    const file_path folder = temporary_folder();
    setenv("PLAIT_CACHE_DIR", folder.text, true);
    start();
    if (rank)
        sim->fail_call("cuModuleLoadDataEx", 2, INVALID_PTX);
    assert_ok(compile_product(ON("cuda"), &t));
    assert_int_equal(plait_plan_form(t.plan), PLAIT_FORM_MMA);
    assert_contains(plait_plan_warning(t.plan),
                    rank ? "THE wgmma FORM FAILED" : "another rank does without a form");
    tally_free(&t);
    stop();
    remove_folder(folder.text);
}

static void choose_portable(const char *path)
{
    arena memory = {0};
    tuning file;
    assert_ok(tuning_read(&memory, path, &file));
    plait_plan *drawn;
    assert_ok(
        compile_graph(product_graph(), NULL, ON("sm_90", .form = PLAIT_FORM_PORTABLE), &drawn));
    for (uint32_t i = 0; i < drawn->plan->kernels.count; i++)
        if (kernel_contracts(&drawn->plan->kernels.at[i]))
            file.entries.at->choice = drawn->selection.choices[i];
    assert_ok(tuning_write(&file, path));
    plait_plan_free(drawn);
    arena_free(&memory);
}

TEST(one_rank_tunes_and_all_must_use_its_file)
{
    tally t;
    file_path folder = rank ? (file_path){""} : temporary_folder();
    assert_ok(plait_group_broadcast(launched_group(), &folder, sizeof folder));
    const file_path file = path_in(folder.text, "tuning.json");
    setenv("PLAIT_SIM_CLOCK", "1", true);
    start();
    unsetenv("PLAIT_SIM_CLOCK");
    plait_compile_options o = *ON("cuda", .group = group, .tuning = file.text, .trust_forms = true);
    plait_graph *g = product_graph();
    assert_ok(plait_tune(g, &o));
    plait_graph_free(g);
    assert_int_equal(sim->totals().kernels_run > 0, rank == 0);
    assert_ok(compile_product(&o, &t));
    assert_contains(plait_plan_device_detail(t.plan), "tuned for 1 of 1");
    tally_free(&t);

    if (!rank)
        choose_portable(file.text);
    o.tuning = rank ? NULL : file.text;
    assert_status(compile_product(&o, &t), PLAIT_E_GROUP, "the tuning files must be the same");
    tally_free(&t);
    stop();
    if (!rank)
        remove_folder(folder.text);
}

/* ---- Failing ---- */

static plait_status wait_somehow(tally *t, int how)
{
    double steps, gradient[ROWS][WIDTH];
    plait_status status = PLAIT_OK;
    if (how == 0)
        return plait_plan_wait(t->plan);
    if (how == 1)
        return plait_plan_read(t->plan, "gradient", gradient, sizeof gradient);
    if (how == 2)
        return (status = plait_plan_post(t->plan, "gradient"))
                   ? status
                   : plait_plan_collect(t->plan, "gradient", gradient, sizeof gradient);
    if (how == 3)
        return read_steps(t, &steps);
    for (int step = 0; step < 4 && !status; step++)
        status = tally_step(t);
    return status;
}

/* Rank 1's second step fails, and rank 0 is left in a collective that will never end. */
TEST(a_lost_rank_is_a_named_error_wherever_a_step_is_waited_for)
{
    for (int how = 0; how < 5; how++) {
        tally t;
        double steps;
        start();
        assert_ok(tally_start(&t, ON("cuda"), false));
        assert_ok(tally_step(&t));
        assert_steps(&t, 1);
        assert_ok(plait_group_agree(group, PLAIT_OK));
        sim->fail_call("cuGraphLaunch", (uint64_t)rank, UNKNOWN);
        assert_status(tally_step(&t), rank ? PLAIT_E_DEVICE : PLAIT_OK, NULL);
        if (!rank)
            assert_status(wait_somehow(&t, how), PLAIT_E_GROUP,
                          "NCCL failed while running a step: remote error: ");
        assert_status(tally_step(&t), PLAIT_E_GROUP, "the GPUs have lost their connection");
        assert_refused(ON("cuda"), "the GPUs have lost their connection");
        plait_plan_free(t.plan);
        assert_status(read_steps(&t, &steps), PLAIT_E_DEVICE, "total was lost");
        plait_store_free(t.store);
        stop();
    }
}

static plait_status live(tally *t, const plait_compile_options *options, bool through_host)
{
    plait_status status = tally_start(t, options, through_host);
    for (int step = 0; step < 2 && !status; step++)
        if (!(status =
                  plait_group_agree(group, plait_plan_bind(t->plan, "x", t->rows, sizeof t->rows))))
            status = plait_group_agree(group, plait_plan_step(t->plan));
    return status ? status : plait_group_agree(group, plait_plan_wait(t->plan));
}

static void fail_each_call(const plait_compile_options *options, bool through_host, int victim)
{
    for (uint64_t nth = 1;; nth++) {
        tally t;
        start();
        const uint64_t before = sim->totals().calls;
        sim->fail_call(NULL, rank == victim ? nth : 0, nth % 2 ? UNKNOWN : CUDA_OUT_OF_MEMORY);
        const plait_status status = live(&t, options, through_host);
        if (rank == victim && !status && sim->totals().calls - before >= nth)
            fail_with("the failure of call %d was passed over: %s", (int)nth, sim->last_fault());
        sim->fail_call(NULL, 0, 0);
        tally_free(&t);
        stop();
        if (!status)
            return;
    }
}

TEST(any_call_may_fail_and_nothing_leaks_or_hangs)
{
    for (int turn = 0; turn < sample_or_soak(2, 8); turn++) {
        const int victim = (turn + turn / 2) % 2, through_host = turn / 4, streams = turn % 2;
        fail_each_call(streams ? ON_STREAMS(.trace_steps = 1) : ON("cuda"), through_host, victim);
    }
}

/* ---- In one process ---- */

TEST(on_two_ranks)
{
    assert_passes_on(2);
}

TEST(on_four_ranks)
{
    assert_passes_on(4);
}

/* It must run before the stand-in is opened. */
TEST(one_rank_needs_no_nccl)
{
    tally t;
    sim = simulate(SM);
    ranks = 1;
    assert_ok(tally_start(&t, ON("cuda"), false));
    assert_ok(tally_step(&t));
    assert_steps(&t, 1);
    tally_free(&t);
    assert_null(dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD));
}

/* The linker puts this in the place of the product's dlopen, and of this file's. */
void *__real_dlopen(const char *name, int flags); /* NOLINT(bugprone-reserved-identifier,cert-*) */
void *__wrap_dlopen(const char *name, int flags); /* NOLINT(bugprone-reserved-identifier,cert-*) */
static bool nccl_is_hidden;

void *__wrap_dlopen(const char *name, int flags)
{
    return __real_dlopen(nccl_is_hidden && strstr(name, "nccl") ? "/no/libnccl.so.2" : name, flags);
}

TEST(a_rank_without_nccl_is_a_named_error_on_all)
{
    start();
    nccl_is_hidden = rank == 1;
    assert_refused(ON("auto"), "rank 1: several GPUs need NCCL");
    nccl_is_hidden = false;
    stop();
}

int main(void)
{
    const struct CMUnitTest on_ranks[] = {
        cmocka_unit_test(methods_match_one_process), /* the only one for four */
        cmocka_unit_test(so_does_a_step_in_bf16),
        cmocka_unit_test(every_way_of_launching_takes_host_nodes),
        cmocka_unit_test(a_step_is_one_graph),
        cmocka_unit_test(plans_take_turns_on_one_communicator),
        cmocka_unit_test(one_rank_may_wait_alone),
        cmocka_unit_test(each_rank_needs_a_gpu_of_its_own),
        cmocka_unit_test(a_plan_for_one_rank_stays_on_that_ranks_gpu),
        cmocka_unit_test(the_programs_communicator_is_checked_used_and_left_to_it),
        cmocka_unit_test(ranks_must_launch_alike),
        cmocka_unit_test(one_rank_tunes_and_all_must_use_its_file),
        cmocka_unit_test(a_rank_without_nccl_is_a_named_error_on_all),
        cmocka_unit_test(a_lost_rank_is_a_named_error_wherever_a_step_is_waited_for),
        cmocka_unit_test(any_call_may_fail_and_nothing_leaks_or_hangs),
        cmocka_unit_test(a_form_that_fails_on_one_rank_is_given_up_by_all),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_two_ranks),
        cmocka_unit_test(on_four_ranks),
        cmocka_unit_test(one_rank_needs_no_nccl),
    };
    if (!launched_group())
        return cmocka_run_group_tests(tests, NULL, NULL);
    return run_as_rank(on_ranks, plait_group_ranks(launched_group()) == 2 ? COUNT_OF(on_ranks) : 1);
}
