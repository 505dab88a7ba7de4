/* What only the wgmma form has: views for TMA, roles that run at their own pace, and registers that
 * change hands. test_forms.c has its tiles and shapes, and test_forms_planted.c its faults. */
#include <string.h>

#include "runtime/cuda/code.h"
#include "tests/ptx/assembler.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

enum { SM = 90 };

#define SIMULATED PLAIT_COMPILE(.device = "cuda", .separate_buffers = true, .trust_forms = true)

static trial *new_trial(const char *name, plait_precision precision)
{
    trial *t = trial_new(name, PLAIT_F32, 1);
    t->floor = 1;
    plait_graph_set_precision(t->graph, precision);
    return t;
}

static plait_tensor integers(trial *t, plait_shape shape)
{
    return plait_cast(trial_integers(t, PLAIT_I32, shape, -3, 3), PLAIT_F32);
}

/* A product's result is stored as it is, so the next product reads a real view of it. */
static plait_tensor stored(trial *t, plait_shape shape)
{
    const int64_t columns = shape.dims[shape.rank - 1], rows = plait_shape_count(shape) / columns;
    const plait_tensor left = integers(t, PLAIT_SHAPE(rows, 8));
    return plait_reshape(plait_matmul(left, integers(t, PLAIT_SHAPE(8, columns))), shape);
}

/* ---- Views ---- */

static plait_tensor by_weights(trial *t, plait_tensor x)
{
    return plait_matmul(x, integers(t, PLAIT_SHAPE(plait_dim(x, -1), 24)));
}

static plait_tensor ragged(trial *t)
{
    return by_weights(t, stored(t, PLAIT_SHAPE(70, 200)));
}

static plait_tensor turned(trial *t)
{
    return by_weights(t, plait_transpose(stored(t, PLAIT_SHAPE(70, 72))));
}

/* What lies beside the slice must not be summed. */
static plait_tensor sliced(trial *t, int64_t first)
{
    const plait_tensor x = plait_slice(stored(t, PLAIT_SHAPE(40, 128)), 0, 3, 36, 2);
    return by_weights(t, plait_slice(x, 1, first, first + 72, 1));
}

static plait_tensor sliced_at_a_vector(trial *t)
{
    return sliced(t, 8);
}

static plait_tensor sliced_inside_a_vector(trial *t)
{
    return sliced(t, 4);
}

static plait_tensor heads(trial *t, int which)
{
    const plait_tensor both = stored(t, PLAIT_SHAPE(2, 19, 2 * 3 * 24));
    const plait_tensor one =
        plait_slice(plait_reshape(both, PLAIT_SHAPE(2, 19, 6, 24)), 2, 3 * which, 3 * which + 3, 1);
    return plait_permute(one, PLAIT_AXES(0, 2, 1, 3));
}

static plait_tensor batch_of_images_and_heads(trial *t)
{
    return plait_matmul(heads(t, 0), plait_transpose(heads(t, 1)));
}

static plait_tensor one_left_for_all(trial *t)
{
    return plait_matmul(stored(t, PLAIT_SHAPE(20, 40)), stored(t, PLAIT_SHAPE(3, 40, 16)));
}

static plait_tensor joined_heads(trial *t, int64_t width)
{
    const plait_tensor x = plait_permute(stored(t, PLAIT_SHAPE(3, 20, width)), PLAIT_AXES(1, 0, 2));
    return by_weights(t, plait_reshape(x, PLAIT_SHAPE(20, 3 * width)));
}

static plait_tensor k_in_whole_strips(trial *t)
{
    return joined_heads(t, 128);
}

static plait_tensor k_in_broken_strips(trial *t)
{
    return joined_heads(t, 40);
}

static plait_tensor without_class_token(trial *t, int64_t patches)
{
    const plait_tensor tokens = stored(t, PLAIT_SHAPE(3, 1 + patches, 16));
    return by_weights(
        t, plait_reshape(plait_slice(tokens, 1, 1, 1 + patches, 1), PLAIT_SHAPE(-1, 16)));
}

static plait_tensor rows_in_whole_tiles(trial *t)
{
    return without_class_token(t, 256);
}

static plait_tensor rows_in_broken_tiles(trial *t)
{
    return without_class_token(t, 49);
}

static plait_tensor flipped(trial *t)
{
    return by_weights(t, plait_flip(stored(t, PLAIT_SHAPE(20, 40)), 0));
}

static plait_tensor padded(trial *t)
{
    return by_weights(t, plait_pad(stored(t, PLAIT_SHAPE(20, 40)), 0, 3, 5));
}

/* What follows the last place that has the words; nothing if there is none. */
static const char *after_last(const char *string, const char *words)
{
    const char *rest = "";
    while ((string = strstr(string, words)))
        rest = string += strlen(words);
    return rest;
}

/* How the last product's operands arrive. */
static void assert_fed(const trial *t, const char *ways)
{
    arena memory = {0};
    const kernel_target target = ptx_target(SM);
    plan *p = trial_plan(t, &target, true);
    const cuda_code code = cuda_generate(&memory, p, NULL);
    const char *note = after_last(text_string(&code.module.source), "producer, by ");
    const char *found = arena_printf(&memory, "%.*s", (int)strcspn(note, "\n"), note);
    if (strcmp(found, ways) != 0)
        fail_with("%s: the operands come by %s, not by %s", t->name, found, ways);
    plan_free(p);
    arena_free(&memory);
}

TEST(strided_views_come_by_tma_and_others_by_copies)
{
#define VIEW(declare, ways)                                                                        \
    {                                                                                              \
#declare, declare, ways                                                                    \
    }
    static const struct {
        const char *name;
        plait_tensor (*declare)(trial *t);
        const char *ways;
    } views[] = {
        VIEW(ragged, "TMA, TMA"),
        VIEW(turned, "TMA, TMA"),
        VIEW(sliced_at_a_vector, "TMA, TMA"),
        VIEW(sliced_inside_a_vector, "cp.async, TMA"),
        VIEW(batch_of_images_and_heads, "TMA, TMA"),
        VIEW(one_left_for_all, "TMA, TMA"),
        VIEW(k_in_whole_strips, "TMA, TMA"),
        VIEW(k_in_broken_strips, "cp.async, TMA"),
        VIEW(rows_in_whole_tiles, "TMA, TMA"),
        VIEW(rows_in_broken_tiles, "cp.async, TMA"),
        VIEW(flipped, "cp.async, TMA"),
        VIEW(padded, "cp.async, TMA"),
    };
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        trial *t = new_trial(views[i].name, PLAIT_PRECISION_BF16);
        trial_keep_exact(t, views[i].declare(t));
        assert_fed(t, views[i].ways);
        simulate(SM);
        assert_true(trial_agrees(t, SIMULATED));
        trial_free(t);
    }
}

TEST(keys_that_are_the_values_come_once)
{
    trial *t = new_trial("shared keys", PLAIT_PRECISION_F16);
    const plait_tensor keys = trial_input(t, PLAIT_SHAPE(2, 150, 64));
    trial_keep(t, plait_attention(trial_input(t, PLAIT_SHAPE(2, 40, 64)), keys, keys, NULL));
    assert_fed(t, "TMA, TMA, reuse");
    simulate(SM);
    assert_true(trial_agrees(t, SIMULATED));
    trial_free(t);
}

/* wgmma cannot transpose it, so mma.sync takes the other layouts. */
TEST(tf32_is_taken_if_both_operands_run_along_k)
{
    trial *t = new_trial("tf32", PLAIT_PRECISION_TF32);
    const plait_tensor right = plait_transpose(integers(t, PLAIT_SHAPE(24, 200)));
    trial_keep_exact(t, plait_matmul(integers(t, PLAIT_SHAPE(70, 200)), right));
    assert_fed(t, "TMA, TMA");
    simulate(SM);
    assert_true(trial_agrees(t, SIMULATED));
    trial_free(t);
}

/* ---- Schedules ---- */

/* Each goes round its stages more than twice. */
static void keep_long_products(trial *t)
{
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(40, 1000));
    trial_keep(t, plait_matmul(x, trial_input(t, PLAIT_SHAPE(1000, 16))));
    trial_keep(t,
               plait_conv2d(trial_input(t, PLAIT_SHAPE(1, 104, 6, 6)),
                            trial_input(t, PLAIT_SHAPE(16, 104, 3, 3)), PLAIT_CONV(.padding = 1)));
    const plait_tensor keys = trial_input(t, PLAIT_SHAPE(900, 16));
    trial_keep(t,
               plait_attention(trial_input(t, PLAIT_SHAPE(20, 16)), keys, plait_neg(keys), NULL));
}

TEST(no_schedule_changes_a_bit)
{
    trial *t = new_trial("long products", PLAIT_PRECISION_BF16);
    keep_long_products(t);
    const sim_controls *sim = simulate(SM);
    const outcome expected = outcome_of_reference(t), first = outcome_of(t, SIMULATED);
    assert_true(outcomes_close(t, &first, &expected));
    for (int seed = 1; seed <= sample_or_soak(4, 50); seed++) {
        sim->seed((uint64_t)seed);
        const outcome again = outcome_of(t, SIMULATED);
        assert_true(outcomes_identical(t, &again, &first));
    }
    trial_free(t);
}

/* ---- Registers ---- */

/* The consumers wait for registers that the producer gives up. If the assembler gave the block
 * fewer than its even share, they would wait for ever. */
TEST(a_block_starts_with_the_registers_that_it_trades)
{
    static const struct {
        int64_t m, n, k;
        int even;
    } shapes[] = {{8192, 8192, 8192, 168}, {1 << 20, 64, 256, 80}};
    require_assembler(SM);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        plait_graph *g = plait_graph_new();
        plait_graph_set_precision(g, PLAIT_PRECISION_BF16);
        const plait_tensor a =
            plait_input(g, "a", PLAIT_F32, PLAIT_SHAPE(shapes[i].m, shapes[i].k));
        const plait_tensor b =
            plait_input(g, "b", PLAIT_F32, PLAIT_SHAPE(shapes[i].k, shapes[i].n));
        plait_output(plait_matmul(a, b), "y");
        plait_plan *compiled;
        assert_ok(plait_compile(g, NULL, PLAIT_COMPILE(.device = "sm_90"), &compiled));
        const assembly made = assemble(compiled, SM);
        assert_true(made.accepted);
        assert_int_equal(made.local_bytes, 0);
        assert_int_equal(made.most_registers, shapes[i].even);
        plait_plan_free(compiled);
        plait_graph_free(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strided_views_come_by_tma_and_others_by_copies),
        cmocka_unit_test(keys_that_are_the_values_come_once),
        cmocka_unit_test(tf32_is_taken_if_both_operands_run_along_k),
        cmocka_unit_test(no_schedule_changes_a_bit),
        cmocka_unit_test(a_block_starts_with_the_registers_that_it_trades),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
