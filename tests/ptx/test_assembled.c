/* ptxas accepts every module, for every architecture, and keeps all values in registers. */
#include <stdio.h>

#include "ptx/ptx.h"
#include "tests/ptx/assembler.h"
#include "tests/ptx/shapes.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

static bool assembles_fused(trial *t, const void *sm)
{
    return assembles(t->name, t->graph, *(const int *)sm, true);
}

static bool assembles_unfused(trial *t, const void *sm)
{
    return assembles(t->name, t->graph, *(const int *)sm, false);
}

static void check_method(int sm, const char *method, const char *backbone, plait_dtype dtype,
                         plait_optimizer_kind optimizer)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(method, backbone, NULL, &recipe));
    recipe.precision = dtype == PLAIT_F64 ? PLAIT_PRECISION_F64 : PLAIT_PRECISION_F32;
    recipe.optimizer = optimizer;
    plait_graph *graph = plait_graph_new();
    plait_recipe_step(graph, &recipe);
    assert_true(assembles(method, graph, sm, true));
    plait_graph_free(graph);
}

static void check_variants(int sm, int turn, int stride)
{
    static const char *const methods[] = {"byol", "simclr"}, *const backbones[] = {"mlp",
                                                                                   "tiny-conv"};
    for (int position = turn % stride; position < 4 * (int)COUNT_OF(methods); position += stride)
        check_method(sm, methods[position / 4], backbones[position % 2],
                     position % 4 == 3 ? PLAIT_F64 : PLAIT_F32,
                     position % 4 == 2 ? PLAIT_OPTIMIZER_LARS : PLAIT_OPTIMIZER_ADAMW);
}

/* In a soak each method, with its usual backbone, goes to one of the architectures. */
static void check_methods(int sm, int turn)
{
    for (size_t i = 0; sample_or_soak(false, true) && plait_method_name(i); i++)
        if ((int)i % PTX_ARCHITECTURES == turn)
            check_method(sm, plait_method_name(i), NULL, PLAIT_F32, PLAIT_OPTIMIZER_ADAMW);
}

/* The architectures share everything out, unless this is a soak. */
static void check_architecture(void **state)
{
    const ptx_architecture *architecture = *state;
    const int *sm = &architecture->sm, turn = (int)(architecture - ptx_architectures);
    require_assembler(*sm);
    assert_cases_pass(assembles_fused, sm, PLAIT_F32, turn, sample_or_soak(PTX_ARCHITECTURES, 1));
    assert_cases_pass(assembles_fused, sm, PLAIT_F64, 3 * turn, sample_or_soak(28, 1));
    assert_cases_pass(assembles_unfused, sm, PLAIT_F32, 5 * turn, sample_or_soak(42, 1));
    assert_random_graphs_pass(assembles_fused, sm, 1000 * turn, sample_or_soak(2, 100));
    const int shapes = sample_or_soak(3, 64);
    for (int i = 0; i < shapes; i++) {
        trial *t = random_shape((uint64_t)(turn * shapes + i));
        assert_true(assembles_fused(t, sm));
        trial_free(t);
    }
    for (int i = 0; i < sample_or_soak(0, 16); i++) {
        trial *t = random_attention((uint64_t)(16 * turn + i));
        assert_true(assembles_fused(t, sm));
        trial_free(t);
    }
    if (sample_or_soak(turn % 3 == 0, true))
        check_variants(*sm, turn, sample_or_soak(PTX_ARCHITECTURES + 1, 1));
    check_methods(*sm, turn);
}

TEST(kernels_past_32_bits_assemble)
{
    require_assembler(90);
    plait_graph *graph = plait_graph_new();
    const plait_tensor x = plait_input(graph, "x", PLAIT_F32, PLAIT_SHAPE(1 << 20, 8200));
    plait_output(plait_neg(plait_transpose(x)), "map");
    plait_output(plait_sum(x, PLAIT_AXES(1)), "row");
    plait_output(plait_sum(x, PLAIT_AXES(0)), "column");
    plait_output(plait_matmul(x, plait_input(graph, "w", PLAIT_F32, PLAIT_SHAPE(8200, 4100))), "y");
    assert_true(assembles("a vast graph", graph, 90, true));
    plait_graph_free(graph);
}

int main(void)
{
    char names[PTX_ARCHITECTURES][16];
    struct CMUnitTest tests[PTX_ARCHITECTURES + 1] = {
        [PTX_ARCHITECTURES] = cmocka_unit_test(kernels_past_32_bits_assemble)};
    for (int i = 0; i < PTX_ARCHITECTURES; i++) {
        (void)snprintf(names[i], sizeof names[i], "sm_%d", ptx_architectures[i].sm);
        tests[i] = (struct CMUnitTest){names[i], check_architecture,
                                       .initial_state = (void *)&ptx_architectures[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
