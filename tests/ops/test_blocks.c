/* Pooling, resizing, DropPath and the blocks: their corners, their plans and their refusals. */
#include <math.h>
#include <string.h>

#include "runtime/plan.h"
#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

#define ONES(...) plait_broadcast(plait_scalar(e->graph, e->dtype, 1), PLAIT_SHAPE(__VA_ARGS__))

static const char *const TARGETS[] = {"cpu", "sm_90"};

/* Draws the plan up without running it. It lasts as long as the example, or until the next. */
static const plan *planned(example *e, const char *target)
{
    plait_plan_free(e->plan);
    assert_ok(plait_compile(e->graph, NULL, PLAIT_COMPILE(.device = target), &e->plan));
    return e->plan->plan;
}

/* ---- Pooling and resizing ---- */

static void build_resampling(example *e, const void *unused)
{
    (void)unused;
    plait_tensor x = plait_resize(X(2, 5, 9, 7), 13, 6,
                                  PLAIT_RESIZE(.mode = PLAIT_RESIZE_BICUBIC, .antialias = true));
    x = plait_max_pool(x, PLAIT_POOL(.kernel = 3, .stride = 1, .padding = 1));
    x = plait_average_pool(x, PLAIT_POOL(.kernel = 3, .stride = 2, .padding = 1));
    keep_gradients(e, plait_adaptive_pool(x, 3, 1));
}

TEST(resampling_agrees_on_each_back_end)
{
    assert_agrees("cpu", PLAIT_F32, build_resampling, NULL);
    assert_agrees("cuda", PLAIT_F32, build_resampling, NULL);
}

TEST(max_pool_ignores_padding_and_rewards_the_first_maximum)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = X(1, 1, 2, 3);
    const plait_tensor y = plait_max_pool(x, PLAIT_POOL(.kernel = 3, .stride = 2, .padding = 1));
    plait_tensor gradient;
    plait_grad(y, &x, 1, &gradient);
    plait_output(y, "y");
    plait_output(gradient, "gradient");
    example_set(e, "x", (double[]){-3, -1, -1, -1, -2, -1});
    example_step(e, 1);
    assert_values(e, "y", 0, -1, -1);
    assert_values(e, "gradient", 0, 0, 2, 0, 0, 0, 0);
    example_set(e, "x", (double[]){-3, -1, -1, -1, -2, NAN});
    example_step(e, 1);
    assert_true(example_read(e, "y")[0] == -1 && isnan(example_read(e, "y")[1]));
    example_free(e);
}

/* There are more taps than a byte can number. */
TEST(a_wide_max_pool_finds_its_last_tap)
{
    enum { SIDE = 17, TAPS = SIDE * SIDE };
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = X(1, 1, SIDE, SIDE);
    plait_tensor gradient;
    plait_grad(plait_max_pool(x, PLAIT_POOL(.kernel = SIDE)), &x, 1, &gradient);
    plait_output(gradient, "gradient");
    const double values[TAPS] = {[TAPS - 1] = 1};
    example_set(e, "x", values);
    example_step(e, 1);
    assert_memory_equal(example_read(e, "gradient"), values, sizeof values);
    example_free(e);
}

TEST(max_pool_keeps_a_byte_for_each_result_and_never_scatters)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x =
        plait_convolution(e->net, X(4, 3, 32, 32), 16, PLAIT_CONVOLUTION(.padding = 1));
    const plait_tensor y = plait_max_pool(x, PLAIT_POOL(.kernel = 3, .stride = 2, .padding = 1));
    plait_minimize(plait_sum(plait_mul(y, y), PLAIT_ALL_AXES), PLAIT_SGD(.lr = 0.1));
    const plan *p = planned(e, "cpu");
    for (uint32_t i = 0; i < p->kernels.count; i++)
        assert_int_not_equal(p->kernels.at[i].skeleton, SKELETON_SCATTER);
    int winners = 0;
    for (const plan_buffer *b = p->buffers.at; b < p->buffers.at + p->buffers.count; b++)
        winners += b->bytes == plait_shape_count(plait_shape_of(y));
    assert_int_equal(winners, 1);
    example_free(e);
}

TEST(antialiasing_evens_out_a_checkerboard)
{
    enum { FROM = 256, TO = 37 };
    example *e = example_new(PLAIT_F64);
    const plait_tensor column = plait_iota(e->graph, PLAIT_F64, FROM);
    const plait_tensor sum = plait_add(column, plait_reshape(column, PLAIT_SHAPE(1, 1, FROM, 1)));
    const plait_tensor board = plait_scale(plait_mod(sum, plait_like(sum, 2)), 255);
    plait_output(plait_resize(board, TO, TO, PLAIT_RESIZE(.antialias = true)), "y");
    example_step(e, 1);
    const double *y = example_read(e, "y");
    for (int i = 0; i < TO * TO; i++)
        assert_near(y[i], 127.5, 2);
    example_free(e);
}

TEST(resampling_keeps_a_constant_at_any_size)
{
    static const int64_t sides[] = {1, 2, 3, 7, 12, 50};
    for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(sides); i++) {
        const int64_t a = sides[i / COUNT_OF(sides)], b = sides[i % COUNT_OF(sides)];
        example *e = example_new(PLAIT_F64);
        plait_tensor y = plait_adaptive_pool(ONES(1, 1, a, b), b, a);
        for (int kind = 0; kind < 5; kind++) {
            const plait_resize_options *o = PLAIT_RESIZE(.mode = kind / 2, .antialias = kind % 2);
            y = plait_mul(y, plait_resize(ONES(1, 1, a, b), b, a, o));
        }
        plait_output(plait_reduce_max(plait_abs(plait_shift(y, -1)), PLAIT_ALL_AXES), "error");
        example_step(e, 1);
        assert_values(e, "error", 1e-14, 0);
        example_free(e);
    }
}

/* ---- DropPath ---- */

enum { SAMPLES = 1000 };

static int count_differences(const double *a, const double *b, int count)
{
    int differences = 0;
    while (count--)
        differences += a[count] != b[count];
    return differences;
}

static example *dropping(int64_t samples)
{
    example *e = example_new(PLAIT_F64);
    plait_scope_set(e->net, PLAIT_SCOPE_VIEWS, 2);
    const plait_tensor x = X(2 * samples), y = plait_drop_path(e->net, plait_shift(x, 1), 0.2);
    plait_tensor gradient;
    plait_grad(y, &x, 1, &gradient);
    plait_output(y, "y");
    plait_output(gradient, "gradient");
    example_step(e, 1);
    return e;
}

TEST(drop_path_draws_for_each_sample_view_and_step)
{
    example *e = dropping(SAMPLES);
    const double *y = example_read(e, "y");
    int dropped = 0;
    for (int i = 0; i < 2 * SAMPLES; i++) {
        assert_true(y[i] == 0 || y[i] == 1.25);
        dropped += y[i] == 0;
    }
    assert_in_range(dropped, 340, 460);
    assert_int_equal(count_differences(y, example_read(e, "gradient"), 2 * SAMPLES), 0);
    assert_in_range(count_differences(y, y + SAMPLES, SAMPLES), 260, 380);
    example_step(e, 1);
    assert_in_range(count_differences(y, example_read(e, "y"), SAMPLES), 260, 380);
    example_free(e);
}

TEST(a_samples_draw_does_not_depend_on_the_batch_size)
{
    example *all = dropping(SAMPLES), *half = dropping(SAMPLES / 2);
    const double *a = example_read(all, "y"), *b = example_read(half, "y");
    assert_int_equal(count_differences(a + SAMPLES, b + SAMPLES / 2, SAMPLES / 2), 0);
    example_free(all);
    example_free(half);
}

TEST(drop_path_does_nothing_at_inference)
{
    example *e = example_new(PLAIT_F32);
    plait_scope_set(e->net, PLAIT_SCOPE_TRAINING, false);
    assert_int_equal(plait_drop_path(e->net, X(4), 0.5).id, X(4).id);
    example_free(e);
}

/* ---- Depthwise-separable convolution ---- */

static int results_of_size(const plan *p, int64_t bytes)
{
    int count = 0;
    for (const plan_buffer *b = p->buffers.at; b < p->buffers.at + p->buffers.count; b++)
        count += b->kind != BUFFER_INPUT && b->bytes == bytes;
    return count;
}

/* With its channels last, as between two other convolutions. A cheap depthwise stage may even be
 * computed as the pointwise one loads it. */
static void assert_a_kernel_for_each_stage(plait_dtype dtype, plait_activation activation)
{
    example *e = example_new(dtype);
    plait_scope_set(e->net, PLAIT_SCOPE_TRAINING, false);
    const plait_shape shape = PLAIT_SHAPE(4, 28, 28, 32);
    const plait_tensor x = plait_input(e->graph, "x", dtype, shape);
    const plait_tensor y = plait_separable(
        e->net, plait_permute(x, PLAIT_AXES(0, 3, 1, 2)), 32,
        PLAIT_SEPARABLE(.depthwise_activation = activation, .pointwise_activation = activation));
    plait_output(plait_permute(y, PLAIT_AXES(0, 2, 3, 1)), "y");
    const int64_t bytes = plait_shape_count(shape) * (int64_t)plait_dtype_size(dtype);
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        assert_in_range(results_of_size(planned(e, TARGETS[i]), bytes), 1, 2);
    example_free(e);
}

TEST(each_separable_stage_is_one_kernel_at_inference)
{
    static const plait_activation activations[] = {PLAIT_ACTIVATION_RELU, PLAIT_ACTIVATION_RELU6,
                                                   PLAIT_ACTIVATION_SILU,
                                                   PLAIT_ACTIVATION_HARDSWISH};
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        assert_a_kernel_for_each_stage(PLAIT_F32, activations[i]);
        assert_a_kernel_for_each_stage(PLAIT_F64, activations[i]);
    }
}

/* ---- Variable selection ---- */

enum { ROWS = 300, WIDTH = 40, STRIDE = 56 };

/* Its gradient is "grad.x". */
static void build_selection(example *e, const void *hidden)
{
    const plait_tensor column = plait_iota(e->graph, PLAIT_I32, STRIDE);
    const plait_tensor gaps =
        plait_where(plait_less(column, plait_like(column, WIDTH)),
                    plait_scalar(e->graph, e->dtype, 0), plait_scalar(e->graph, e->dtype, NAN));
    const plait_selected s =
        plait_variable_selection(e->net, plait_add(X(8, STRIDE), gaps), WIDTH,
                                 PLAIT_VARIABLE_SELECTION(.hidden = *(const int *)hidden));
    plait_output(s.weights, "weights");
    keep_gradients(e, s.selected);
}

TEST(selection_agrees_on_the_simulated_driver)
{
    assert_agrees("cuda", PLAIT_F32, build_selection, &(int){0});
    assert_agrees("cuda", PLAIT_F32, build_selection, &(int){3});
}

static example *selection_over_gaps(int threads)
{
    example *e = example_new(PLAIT_F32);
    keep_gradients(e, plait_variable_selection(e->net, X(ROWS, STRIDE), WIDTH, NULL).selected);
    double *x = pattern(e, "x", ROWS * STRIDE);
    for (int i = 0; i < ROWS * STRIDE; i++)
        x[i] = i % STRIDE < WIDTH ? x[i] : NAN;
    example_set(e, "x", x);
    assert_ok(plait_compile(e->graph, e->store, PLAIT_COMPILE(.device = "cpu", .threads = threads),
                            &e->plan));
    example_step(e, threads);
    return e;
}

TEST(selection_skips_the_gaps_and_repeats_to_the_bit)
{
    static const struct {
        const char *name;
        int count;
    } results[] = {{"y", ROWS * WIDTH},
                   {"grad.x", ROWS * STRIDE},
                   {"grad.net.weight", WIDTH * WIDTH},
                   {"grad.net.bias", WIDTH}};
    example *first = selection_over_gaps(1), *again = selection_over_gaps(3);
    for (size_t i = 0; i < COUNT_OF(results); i++) /* NaN differs from itself */
        assert_int_equal(count_differences(example_read(first, results[i].name),
                                           example_read(again, results[i].name), results[i].count),
                         0);
    const double *gradient = example_read(first, "grad.x");
    for (int i = 0; i < ROWS * STRIDE; i++)
        assert_int_equal(gradient[i] == 0, i % STRIDE >= WIDTH);
    example_free(first);
    example_free(again);
}

TEST(selection_is_at_most_two_kernels)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor rows = plait_input(e->graph, "rows", e->dtype, PLAIT_SHAPE(ROWS, STRIDE));
    const plait_selected s = plait_variable_selection(e->net, rows, WIDTH, NULL);
    plait_output(s.selected, "y");
    plait_output(s.weights, "weights");
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        assert_in_range(planned(e, TARGETS[i])->calls.count, 1, 2);
    example_free(e);
}

/* ---- Refusals ---- */

#define IMAGES X(2, 4, 5, 5)
#define NONE ((plait_tensor){0})

TEST(layers_refuse_bad_settings)
{
    REFUSED(ARGUMENT, "rate is nan", plait_drop_path(e->net, X(2), NAN));
    REFUSED(ARGUMENT, "activation is 99", plait_activate(X(2), 99));
    REFUSED(ARGUMENT, "alpha is inf",
            plait_gemm(X(2, 2), X(2, 2), NONE, PLAIT_GEMM(.alpha = INFINITY)));
    REFUSED(ARGUMENT, "c is not a valid", plait_gemm(X(2, 2), X(2, 2), NONE, NULL));
    REFUSED(SHAPE, "broadcast", plait_gemm(X(2, 2), X(2, 2), ONES(3), NULL));
    REFUSED(ARGUMENT, "fill is 9", plait_linear(e->net, X(2), 1, PLAIT_LINEAR(.fill = 9)));
    REFUSED(ARGUMENT, "std is 0",
            plait_linear(e->net, X(2), 1, PLAIT_LINEAR(.fill = PLAIT_FILL_NORMAL, .std = 0)));
    REFUSED(SHAPE, "groups is 2, but must divide the 4 channels in and the 3 out",
            plait_transposed_convolution(e->net, IMAGES, 3, PLAIT_CONVOLUTION(.groups = 2)));
    REFUSED(ARGUMENT, "gain is nan",
            plait_batch_norm(e->net, IMAGES, PLAIT_BATCH_NORM(.gain = NAN)));
}

TEST(resampling_refuses_bad_settings)
{
    REFUSED(ARGUMENT, "kernel is 0", plait_max_pool(IMAGES, PLAIT_POOL(.kernel = 0)));
    REFUSED(ARGUMENT, "stride is -1", plait_max_pool(IMAGES, PLAIT_POOL(.stride = -1)));
    REFUSED(ARGUMENT, "padding is 2, but must be within [0, 1]",
            plait_average_pool(IMAGES, PLAIT_POOL(.kernel = 3, .padding = 2)));
    REFUSED(IMAGE_SIZE, "at least 6 by 6", plait_max_pool(IMAGES, PLAIT_POOL(.kernel = 6)));
    REFUSED(IMAGE_SIZE, "height is 0", plait_adaptive_pool(IMAGES, 0, 1));
    REFUSED(IMAGE_SIZE, "width is 65537", plait_resize(IMAGES, 1, 65537, NULL));
    REFUSED(ARGUMENT, "mode is 3", plait_resize(IMAGES, 1, 1, PLAIT_RESIZE(.mode = 3)));
    REFUSED(
        ARGUMENT, "antialias",
        plait_resize(IMAGES, 1, 1, PLAIT_RESIZE(.mode = PLAIT_RESIZE_NEAREST, .antialias = true)));
}

TEST(blocks_refuse_bad_settings)
{
    REFUSED(ARGUMENT, "multiplier is 0",
            plait_separable(e->net, IMAGES, 4, PLAIT_SEPARABLE(.multiplier = 0)));
    REFUSED(ARGUMENT, "dilation is 0",
            plait_separable(e->net, IMAGES, 4, PLAIT_SEPARABLE(.dilation = 0)));
    REFUSED(FEATURE_DIM, "channels is 0", plait_separable(e->net, IMAGES, 0, NULL));
    REFUSED(ARGUMENT, "kernel is 2", plait_mbconv(e->net, IMAGES, 4, PLAIT_MBCONV(.kernel = 2)));
    REFUSED(ARGUMENT, "squeeze is nan",
            plait_mbconv(e->net, IMAGES, 4, PLAIT_MBCONV(.squeeze = NAN)));
    REFUSED(ARGUMENT, "expansion is 0",
            plait_fused_mbconv(e->net, IMAGES, 4, PLAIT_MBCONV(.expansion = 0)));
    REFUSED(ROW_STRIDE, "stride is 39, but must be at least the width, 40",
            plait_variable_selection(e->net, X(2, 39), 40, NULL));
    REFUSED(FEATURE_DIM, "width is 0", plait_variable_selection(e->net, X(2, 39), 0, NULL));
}

TEST(a_requirement_needs_a_condition_an_error_and_a_message)
{
#define REQUIRE(type, status, message) plait_require(e->net, X(2), ZEROS(type, 2), status, message)
    REFUSED(PRECISION, "is f32, but must be bool", REQUIRE(PLAIT_F32, PLAIT_E_SHAPE, "no"));
    REFUSED(ARGUMENT, "needs an error", REQUIRE(PLAIT_BOOL, PLAIT_OK, "no"));
    REFUSED(ARGUMENT, "and a message", REQUIRE(PLAIT_BOOL, PLAIT_E_SHAPE, ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resampling_agrees_on_each_back_end),
        cmocka_unit_test(max_pool_ignores_padding_and_rewards_the_first_maximum),
        cmocka_unit_test(a_wide_max_pool_finds_its_last_tap),
        cmocka_unit_test(max_pool_keeps_a_byte_for_each_result_and_never_scatters),
        cmocka_unit_test(antialiasing_evens_out_a_checkerboard),
        cmocka_unit_test(resampling_keeps_a_constant_at_any_size),
        cmocka_unit_test(drop_path_draws_for_each_sample_view_and_step),
        cmocka_unit_test(a_samples_draw_does_not_depend_on_the_batch_size),
        cmocka_unit_test(drop_path_does_nothing_at_inference),
        cmocka_unit_test(each_separable_stage_is_one_kernel_at_inference),
        cmocka_unit_test(selection_agrees_on_the_simulated_driver),
        cmocka_unit_test(selection_skips_the_gaps_and_repeats_to_the_bit),
        cmocka_unit_test(selection_is_at_most_two_kernels),
        cmocka_unit_test(layers_refuse_bad_settings),
        cmocka_unit_test(resampling_refuses_bad_settings),
        cmocka_unit_test(blocks_refuse_bad_settings),
        cmocka_unit_test(a_requirement_needs_a_condition_an_error_and_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
