/* Products of narrow types in every form: each choice of tile, every transposition, ragged shapes,
 * convolutions and attention. They are simulated against the reference, and assembled. */
#include "tests/ptx/assembler.h"
#include "tests/ptx/forms/forcing.h"
#include "tests/ptx/forms/trials.h"
#include "tests/support/random_graph.h"

static const setting settings[] = {
    {PTX_MMA, 80, PLAIT_PRECISION_BF16, false},
    {PTX_MMA, 75, PLAIT_PRECISION_F16, false},
    {PTX_MMA, 86, PLAIT_PRECISION_TF32, false},
    {PTX_MMA, 120, PLAIT_PRECISION_F16, false},
    {PTX_WGMMA, 90, PLAIT_PRECISION_BF16, false},
    {PTX_WGMMA, 90, PLAIT_PRECISION_F16, false},
    {PTX_WGMMA, 90, PLAIT_PRECISION_TF32, true},
    {PTX_PORTABLE, 75, PLAIT_PRECISION_BF16, false},
    {PTX_PORTABLE, 75, PLAIT_PRECISION_TF32, false},
};

static const setting *const end_of_settings = settings + COUNT_OF(settings);

/* Unless this is a soak, the settings share out a list. */
static bool is_taken(const setting *s, size_t item, size_t one_in)
{
    return sample_or_soak((item + (size_t)(s - settings)) % one_in == 0, true);
}

/* ---- Contractions ---- */

/* Each product nearly fills one tile, and is deep enough to come round its stages again. */
TEST(every_choice_is_exact)
{
    arena memory = {0};
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned turned = 0; turned < 4; turned++) {
            const ptx_choices all =
                choices_for(&memory, s, product_trial((sizes){1, 256, 256, 512}, turned, true));
            for (uint32_t i = 0; i < all.count; i++) {
                const ptx_choice c = all.at[i];
                if (!is_taken(s, i + 7 * turned, 29))
                    continue;
                const sizes n = {1, c.rows - 8, c.columns - 8,
                                 max64(c.depth, 32) * (c.stages + 1) - 8};
                force(s, c, 0);
                assert_right(s, product_trial(n, turned, true), ROUNDED_BEFORE);
                assert_true(choice_was_taken());
            }
        }
    }
    arena_free(&memory);
}

TEST(ragged_shapes_are_exact_and_random_data_close)
{
    static const sizes shapes[] = {
        {1, 1, 1, 1},      {1, 1, 70, 130},  {1, 70, 1, 130}, {3, 37, 37, 1},
        {2, 17, 33, 15},   {1, 130, 70, 9},  {2, 37, 64, 37}, {1, 66, 34, 66},
        {1, 68, 132, 100}, {1, 33, 9, 2100}, {1, 64, 64, 64}, {1, 257, 129, 129},
    };
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < 8 * COUNT_OF(shapes); i++) {
            force(s, (ptx_choice){0}, (int)i % 3 * (int)i);
            if (is_taken(s, i, 13))
                assert_right(s, product_trial(shapes[i / 8], i % 4, i / 4 % 2), ROUNDED_BEFORE);
        }
    }
}

/* One of several ways to make a matrix that is not a plain load. */
static plait_tensor awkward(trial *t, unsigned way, int64_t rows, int64_t columns)
{
    const plait_shape shape = PLAIT_SHAPE(rows, columns);
    switch (way) {
    case 0:
        return plait_broadcast(plait_like(trial_input(t, PLAIT_SHAPE(1)), 2), shape);
    case 1:
        return plait_broadcast(elements(t, PLAIT_SHAPE(rows, 1), true), shape);
    case 2:
        return plait_flip(elements(t, shape, true), 1);
    case 3:
        return plait_slice(elements(t, PLAIT_SHAPE(rows, 2 * columns), true), 1, 1, 2 * columns, 2);
    case 4:
        return plait_pad(elements(t, PLAIT_SHAPE(rows, columns - 16), true), 1, 8, 8);
    case 5:
        return plait_pad(elements(t, PLAIT_SHAPE(rows, columns - 8), true), 1, 3, 5);
    case 6:
        return plait_pad(elements(t, PLAIT_SHAPE(rows - 3, columns), true), 0, 1, 2);
    default:
        return plait_concat(awkward(t, 2, rows, 8), awkward(t, 2, rows, columns - 8), 1);
    }
}

TEST(awkward_operands_are_exact)
{
    enum { WAYS = 8, M = 40, N = 56, K = 168 };
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < WAYS * WAYS; i++) {
            if (!is_taken(s, i, 19))
                continue;
            trial *t = new_trial("an awkward product", (sizes){1, M, N, K}, i);
            const plait_tensor a = awkward(t, i / WAYS, M, K);
            trial_keep_exact(t, plait_matmul(a, awkward(t, i % WAYS, K, N)));
            force(s, (ptx_choice){0}, (int)(i % 3 * i));
            assert_right(s, t, ROUNDED_BEFORE);
        }
    }
}

static void add_layer(trial *t, plait_tensor y)
{
    y = plait_add(y, trial_input(t, PLAIT_SHAPE(plait_dim(y, -1))));
    y = plait_max(y, plait_like(y, 0));
    trial_keep(t, plait_matmul(y, trial_input(t, PLAIT_SHAPE(plait_dim(y, -1), 8))));
}

/* A rounded result, and the statistics of groups of its rows. */
static void add_statistics(trial *t, plait_tensor y)
{
    y = plait_reshape(y, PLAIT_SHAPE(-1, 49, plait_dim(y, -1)));
    const plait_tensor mean = plait_mean(y, PLAIT_AXES(1));
    const plait_tensor centred =
        plait_sub(y, plait_reshape(mean, PLAIT_SHAPE(-1, 1, plait_dim(y, -1))));
    trial_keep(t, plait_sum(plait_mul(centred, centred), PLAIT_AXES(1)));
    trial_keep(t, plait_matmul(y, trial_input(t, PLAIT_SHAPE(plait_dim(y, -1), 8))));
}

static void add_update(trial *t, plait_tensor y)
{
    y = trial_keep(t, plait_transpose(y));
    const plait_tensor weight = trial_state(t, plait_shape_of(y));
    plait_assign(weight, plait_sub(weight, plait_scale(y, 0.125)));
}

TEST(epilogues_are_kept)
{
    static void (*const epilogues[])(trial *, plait_tensor) = {add_layer, add_statistics,
                                                               add_update};
    static const sizes shapes[] = {{1, 294, 264, 40}, {2, 98, 70, 24}};
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < 8 * COUNT_OF(epilogues); i++) {
            if (!is_taken(s, i, 11))
                continue;
            trial *t = new_trial("an epilogue", shapes[i % 2], i);
            epilogues[i % COUNT_OF(epilogues)](t, multiplied(t, shapes[i % 2], i, false));
            force(s, (ptx_choice){0}, (int)(i * i));
            assert_right(s, t, ROUNDED_AFTER);
        }
    }
}

/* With few channels the copies are of 8 or 4 bytes, or pass through registers. */
TEST(convolutions_and_their_gradients_are_exact)
{
    static const struct {
        int inputs, outputs, side, filter, stride, padding;
    } shapes[] = {
        {16, 24, 9, 3, 1, 1}, {3, 16, 18, 7, 2, 3}, {1, 8, 13, 3, 1, 1},  {2, 6, 10, 3, 2, 1},
        {64, 32, 6, 3, 2, 1}, {5, 7, 8, 2, 1, 0},   {24, 40, 8, 1, 2, 0}, {3, 24, 16, 8, 8, 0},
    };
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < 2 * COUNT_OF(shapes); i++) {
            if (!is_taken(s, i, 7))
                continue;
            const __typeof__(*shapes) c = shapes[i / 2];
            trial *t =
                new_trial("a convolution", (sizes){c.inputs, c.outputs, c.side, c.filter}, 0);
            const plait_tensor x[] = {
                elements(t, PLAIT_SHAPE(3, c.inputs, c.side, c.side), true),
                elements(t, PLAIT_SHAPE(c.outputs, c.inputs, c.filter, c.filter), true)};
            const plait_tensor y = trial_keep_exact(
                t, plait_conv2d(x[0], x[1], PLAIT_CONV(.stride = c.stride, .padding = c.padding)));
            plait_tensor gradients[2];
            plait_grad(plait_mul(y, elements(t, plait_shape_of(y), true)), x, 2, gradients);
            trial_keep_exact(t, gradients[0]);
            trial_keep_exact(t, gradients[1]);
            force(s, (ptx_choice){0}, (int)(i % 2 * 5 * i));
            assert_right(s, t, ROUNDED_BEFORE);
        }
    }
}

TEST(random_products_are_right)
{
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (int i = 0; i < sample_or_soak(1, 30); i++) {
            force(s, (ptx_choice){0}, i % 2 * i);
            assert_right(s, random_product(2 * (uint64_t)(30 * (s - settings) + i)), ROUNDED_AFTER);
        }
    }
}

/* ---- Attention ---- */

TEST(every_choice_of_attention_is_right)
{
    arena memory = {0};
    for (const setting *s = settings; s < end_of_settings; s++) {
        const ptx_choices all =
            choices_for(&memory, s, attention_trial((sizes){1, 200, 64, 300}, 0, NULL));
        for (uint32_t i = 0; i < all.count; i++) {
            const ptx_choice c = all.at[i];
            if (!is_taken(s, i, 17))
                continue;
            force(s, c, 0);
            const sizes n = {1, c.rows + 3, 64, c.depth * (c.stages + 1) - 3};
            assert_right(s, attention_trial(n, i % 16, NULL), ROUNDED_AFTER);
        }
    }
    arena_free(&memory);
}

/* The scores are large beside their operands, so that the gradients do not store them. */
TEST(attentions_gradients_are_right)
{
    static const sizes shapes[] = {
        {2, 70, 16, 90}, {1, 197, 64, 197}, {1, 60, 5, 33}, {1, 130, 40, 150}};
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < 3 * COUNT_OF(shapes); i++) {
            if (!is_taken(s, i, 11))
                continue;
            trial *t = attention_trial(shapes[i / 3], i % 3 * i, PLAIT_ATTENTION(.causal = i % 2));
            trial_keep_gradients(t);
            force(s, (ptx_choice){0}, (int)(i % 3 * i));
            assert_right(s, t, ROUNDED_AFTER);
        }
    }
}

/* One panel serves as keys and values, in one block of columns or in several. */
TEST(keys_may_be_the_values_at_any_width)
{
    static const int64_t widths[] = {24, 128, 100, 320, PLAIT_MAX_TILED_WIDTH};
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (unsigned i = 0; i < 3 * COUNT_OF(widths); i++) {
            if (!is_taken(s, i, 11))
                continue;
            force(s, (ptx_choice){0}, (int)(i % 3 * i));
            assert_right(s, attention_trial((sizes){1, 40, widths[i / 3], 70}, 8 + i % 3, NULL),
                         ROUNDED_AFTER);
        }
    }
}

/* One direction of InfoNCE in tiles, which plait_infonce_loss uses only on large batches. */
static plait_tensor pick_in_tiles(plait_tensor queries, plait_tensor keys)
{
    const plait_tensor q = plait_scale(plait_l2_normalize(queries), 2),
                       k = plait_l2_normalize(keys);
    const plait_tensor lse = plait_attention_lse(q, k, PLAIT_ATTENTION(.scale = 1));
    return plait_mean(plait_sub(lse, plait_sum(plait_mul(q, k), PLAIT_AXES(-1))), PLAIT_ALL_AXES);
}

/* The batch is large beside the width, so that the gradient does not store the logits. */
TEST(a_contrastive_loss_is_right)
{
    for (const setting *s = settings; s < end_of_settings; s++) {
        const sizes n = {1, sample_or_soak(70, 270), sample_or_soak(24, 128), 0};
        trial *t = new_trial("a loss", n, 0);
        t->floor = 0;
        const plait_tensor a = trial_input(t, PLAIT_SHAPE(n.m, n.n));
        const plait_tensor b = trial_input(t, PLAIT_SHAPE(n.m, n.n));
        trial_keep(t, plait_scale(plait_add(pick_in_tiles(a, b), pick_in_tiles(b, a)), 0.5));
        trial_keep_gradients(t);
        force(s, (ptx_choice){0}, 0);
        assert_right(s, t, ROUNDED_AFTER);
    }
}

/* Some are portable: a bias's gradient is summed in f32, and deep scores may not fit. */
TEST(random_attentions_are_right)
{
    for (const setting *s = settings; s < end_of_settings; s++) {
        for (int i = 0; i < sample_or_soak(1, 15); i++) {
            force(s, (ptx_choice){0}, i % 2 * i);
            setting lenient = *s;
            lenient.partial = true;
            trial *t = random_attention(2 * (uint64_t)(15 * (s - settings) + i));
            /* The gradient of one bias for all scores is 0, plus every query's rounding error. */
            for (uint32_t j = 0; j < t->outputs.count; j++)
                t->floor = t->outputs.at[j].count == 1 ? 4 : t->floor;
            assert_right(&lenient, t, ROUNDED_AFTER);
        }
    }
}

/* ---- Assembled ---- */

/* A layer and an attention of real sizes, with their gradients. */
static plait_graph *large_step(plait_precision precision, bool attends)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_precision(g, precision);
    const plait_shape shapes[][2] = {{PLAIT_SHAPE(64, 128, 27, 27), PLAIT_SHAPE(250, 128, 3, 3)},
                                     {PLAIT_SHAPE(96, 1001, 128), PLAIT_SHAPE(96, 1001, 128)}};
    const plait_tensor x[] = {plait_input(g, "a", PLAIT_F32, shapes[attends][0]),
                              plait_input(g, "b", PLAIT_F32, shapes[attends][1])};
    const plait_tensor y =
        attends ? plait_attention(x[0], x[1], plait_neg(x[1]), PLAIT_ATTENTION(.causal = true))
                : plait_conv2d(x[0], x[1], PLAIT_CONV(.padding = 1));
    plait_tensor gradients[2];
    plait_grad(plait_mul(y, y), x, 2, gradients);
    plait_output(gradients[0], "da");
    plait_output(gradients[1], "db");
    return g;
}

/* Each architecture takes its best choices in one precision, and in a soak other choices too. */
TEST(large_products_assemble_without_spills)
{
    static const plait_precision precisions[] = {PLAIT_PRECISION_F16, PLAIT_PRECISION_BF16,
                                                 PLAIT_PRECISION_TF32};
    for (int i = 0; i < sample_or_soak(2, 6 * PTX_ARCHITECTURES); i++) {
        const int sm = ptx_architectures[i % PTX_ARCHITECTURES].sm;
        require_assembler(sm);
        for (ptx_form form = PTX_MMA; form <= (sm == 90 ? PTX_WGMMA : PTX_MMA); form++) {
            force(&(setting){.form = form}, (ptx_choice){0}, i / (2 * PTX_ARCHITECTURES) * i);
            plait_graph *g = large_step(precisions[sm < 80 ? 0 : i % 3], i % 2);
            if (!assembles("a large step", g, sm, true))
                fail_with("by %s, in round %d", ptx_form_name(form), i);
            plait_graph_free(g);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_choice_is_exact),
        cmocka_unit_test(ragged_shapes_are_exact_and_random_data_close),
        cmocka_unit_test(awkward_operands_are_exact),
        cmocka_unit_test(epilogues_are_kept),
        cmocka_unit_test(convolutions_and_their_gradients_are_exact),
        cmocka_unit_test(random_products_are_right),
        cmocka_unit_test(every_choice_of_attention_is_right),
        cmocka_unit_test(attentions_gradients_are_right),
        cmocka_unit_test(keys_may_be_the_values_at_any_width),
        cmocka_unit_test(a_contrastive_loss_is_right),
        cmocka_unit_test(random_attentions_are_right),
        cmocka_unit_test(large_products_assemble_without_spills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
