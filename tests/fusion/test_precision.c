/* Mixed precision: every back end rounds where the reference does, and a GPU's plan keeps narrow
 * tensors narrow. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/ptx.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"
#include "tests/support/random_graph.h"

static const plait_precision narrow[] = {PLAIT_PRECISION_BF16, PLAIT_PRECISION_F16,
                                         PLAIT_PRECISION_TF32};

/* ---- The cases and the random graphs ---- */

typedef struct {
    plait_precision precision;
    const char *device;
} setting;

static bool agrees(trial *t, const void *context)
{
    const setting *s = context;
    t->graph->precision = s->precision; /* its gradients are there already */
    if (!strcmp(s->device, "cuda"))
        simulate(t->seed / 2 % 2 ? 80 : 90)->seed(t->seed);
    return t->dtype == PLAIT_F64 || trial_agrees(t, PLAIT_COMPILE(.device = s->device));
}

static void check_device(const char *device, int stride, int graphs)
{
    for (int i = 0; i < (int)COUNT_OF(narrow); i++) {
        const setting s = {narrow[i], device};
        assert_cases_pass(agrees, &s, PLAIT_F32, i, sample_or_soak(stride, 3));
        assert_random_graphs_pass(agrees, &s, 1000 * i, graphs);
    }
    assert_cases_pass(agrees, &(setting){PLAIT_PRECISION_F64, device}, PLAIT_F32, 0,
                      sample_or_soak(2 * stride, 2));
}

TEST(the_cpu_gives_the_references_results)
{
    check_device("cpu", 24, sample_or_soak(2, 60));
}

TEST(a_gpu_gives_the_references_results)
{
    check_device("cuda", 3, sample_or_soak(20, 600));
}

/* A mask is added like a bias, but f16 cannot hold the sum. */
TEST(a_row_that_is_all_masked_stays_finite_in_f16)
{
    static const float rows[] = {1, 2, 3, 4}, mask[] = {0, -1e9F};
    plait_graph *g = plait_graph_new();
    plait_graph_set_precision(g, PLAIT_PRECISION_F16);
    const plait_tensor x = plait_constant(g, PLAIT_F32, PLAIT_SHAPE(2, 2), rows);
    const plait_tensor scores =
        plait_add(plait_matmul(x, x), plait_constant(g, PLAIT_F32, PLAIT_SHAPE(2, 1), mask));
    plait_output(plait_sum(plait_matmul(plait_softmax(scores), x), PLAIT_ALL_AXES), "y");
    plait_store *store;
    plait_plan *p;
    float y;
    assert_ok(plait_store_new(1, &store));
    assert_ok(plait_compile(g, store, PLAIT_COMPILE(.device = "reference"), &p));
    assert_ok(plait_plan_step(p));
    assert_ok(plait_plan_read(p, "y", &y, sizeof y));
    assert_true(isfinite(y));
    plait_plan_free(p);
    plait_store_free(store);
    plait_graph_free(g);
}

/* ---- A whole step ---- */

enum { BATCH = 8, SIDE = 8 };

typedef struct {
    plait_store *store;
    plait_plan *plan;
    uint8_t images[BATCH * 3 * SIDE * SIDE];
} run;

static plait_graph *step_of(const char *backbone, plait_precision precision, int64_t side,
                            int64_t batch)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults(
        "simclr", backbone,
        PLAIT_TASK(.channels = 3, .height = side, .width = side, .batch = batch), &r));
    r.precision = precision;
    r.optimizer = PLAIT_OPTIMIZER_ADAMW;
    plait_graph *g = plait_graph_new();
    plait_recipe_step(g, &r);
    return g;
}

/* On the same store, if it has one. */
static void compile(run *r, plait_precision precision, const char *device)
{
    plait_graph *g = step_of("tiny-conv", precision, SIDE, BATCH);
    if (!r->store)
        assert_ok(plait_store_new(1, &r->store));
    for (size_t i = 0; i < sizeof r->images; i++)
        r->images[i] = (uint8_t)(i * i * 7 >> 3);
    plait_plan_free(r->plan);
    assert_ok(plait_compile(g, r->store, PLAIT_COMPILE(.device = device), &r->plan));
    assert_ok(plait_plan_bind(r->plan, "images", r->images, sizeof r->images));
    plait_graph_free(g);
}

static double step(const run *r)
{
    double loss;
    assert_ok(plait_plan_step(r->plan));
    assert_ok(plait_plan_read(r->plan, "loss", &loss, sizeof loss));
    return loss;
}

static void finish(run *r)
{
    plait_plan_free(r->plan);
    plait_store_free(r->store);
}

TEST(auto_is_bf16_from_sm_80_on)
{
    const char *const devices[] = {"cpu", "sm_75", "sm_80", "sm_120"};
    plait_graph *g = step_of("mlp", PLAIT_PRECISION_AUTO, SIDE, BATCH);
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        plait_plan *p;
        assert_ok(plait_compile(g, NULL, PLAIT_COMPILE(.device = devices[i]), &p));
        assert_int_equal(plait_plan_precision(p),
                         i < 2 ? PLAIT_PRECISION_F32 : PLAIT_PRECISION_BF16);
        plait_plan_free(p);
    }
    plait_graph_free(g);
}

/* The copy that the optimizer leaves must be what a fresh plan rounds for itself, and must give way
 * to weights that come from elsewhere. */
TEST(rounded_weights_follow_their_masters)
{
    run kept = {0}, fresh = {0};
    plait_store *start;
    simulate(80);
    compile(&kept, PLAIT_PRECISION_BF16, "cuda");
    assert_ok(plait_store_new(1, &start));
    assert_ok(plait_store_update(start, kept.store));
    double first = 0;
    for (int i = 0; i < 3; i++) {
        compile(&fresh, PLAIT_PRECISION_BF16, "cuda");
        const double loss = step(&kept);
        assert_near(loss, step(&fresh), 0);
        first = i ? first : loss;
    }
    assert_ok(plait_store_update(kept.store, start));
    assert_near(step(&kept), first, 0);
    for (size_t i = 0; i < plait_store_count(kept.store); i++) {
        plait_dtype dtype;
        assert_ok(plait_store_describe(kept.store, plait_store_name(kept.store, i), &dtype, NULL));
        assert_false(is_narrow(dtype));
    }
    plait_store_free(start);
    finish(&kept);
    finish(&fresh);
}

/* ---- A GPU's plan ---- */

static const node *held_by(const plan *p, const plan_call *call, uint32_t slot)
{
    return graph_node(p->graph, p->buffers.at[call->buffers[slot]].node);
}

static bool stores_state(const plan *p, const plan_call *call, uint32_t entry)
{
    const kernel *k = &p->kernels.at[call->kernel];
    for (uint32_t slot = 0; slot < k->arguments.count; slot++)
        if (k->arguments.at[slot].stored &&
            p->buffers.at[call->buffers[slot]].kind == BUFFER_STATE &&
            held_by(p, call, slot)->entry == entry)
            return true;
    return false;
}

/* Gives how many there are. */
static int assert_shadows_beside_weights(const plan *p, const plan_call *call)
{
    int count = 0;
    for (uint32_t entry = 0; entry < p->graph->states.count; entry++) {
        const uint32_t weight = p->graph->states.at[entry].shadows;
        if (weight && stores_state(p, call, entry)) {
            assert_true(stores_state(p, call, weight - 1));
            count++;
        }
    }
    return count;
}

static void assert_narrow_loads(const kernel *k)
{
    const value *a = &k->values.at[k->contract.a], *b = &k->values.at[k->contract.b];
    assert_true(a->dtype == PLAIT_BF16 && b->dtype == PLAIT_BF16 && b->kind == VALUE_LOAD);
    assert_true(a->kind == VALUE_LOAD || k->skeleton == SKELETON_ATTENTION);
}

static plan *plan_for_gpu(const char *backbone, plait_precision precision)
{
    plait_graph *g = step_of(backbone, precision, 96, 64), *sealed = graph_seal(g);
    const kernel_target target = ptx_target(90);
    plan *p;
    assert_ok(plan_new(sealed, &target, true, &p));
    plait_graph_free(sealed);
    plait_graph_free(g);
    return p;
}

TEST(products_load_narrow_operands_and_updates_write_them)
{
    const char *const backbones[] = {"resnet50", "vit-tiny"};
    for (size_t i = 0; i < COUNT_OF(backbones); i++) {
        plan *p = plan_for_gpu(backbones[i], PLAIT_PRECISION_BF16);
        plan *full = plan_for_gpu(backbones[i], PLAIT_PRECISION_F32);
        int shadows = 0;
        for (const plan_call *call = p->calls.at; call < p->calls.at + p->calls.count; call++) {
            if (kernel_contracts(&p->kernels.at[call->kernel]))
                assert_narrow_loads(&p->kernels.at[call->kernel]);
            shadows += assert_shadows_beside_weights(p, call);
        }
        assert_true(shadows > 48);
        assert_true((double)p->fused.bytes < 0.75 * (double)full->fused.bytes);
        plan_free(p);
        plan_free(full);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_gives_the_references_results),
        cmocka_unit_test(a_gpu_gives_the_references_results),
        cmocka_unit_test(a_row_that_is_all_masked_stays_finite_in_f16),
        cmocka_unit_test(auto_is_bf16_from_sm_80_on),
        cmocka_unit_test(rounded_weights_follow_their_masters),
        cmocka_unit_test(products_load_narrow_operands_and_updates_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
