/* Convolutions of any geometry, as products: their results, and the work that they are spared. */
#include <math.h>

#include "cpu/cpu.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/plans.h"

static kernel_target with_launch_flops(int64_t flops)
{
    kernel_target target = cpu_target();
    target.launch_flops = flops;
    return target;
}

static int64_t multiplications(const plan *p)
{
    int64_t total = 0;
    for (uint32_t i = 0; i < p->calls.count; i++) {
        const kernel *k = &p->kernels.at[p->calls.at[i].kernel];
        total += k->contract.batch * k->contract.m * k->contract.k * k->columns;
    }
    return total;
}

static trial *random_convolution(uint64_t seed)
{
    trial *t = trial_new("a convolution", PLAIT_F64, seed);
    const int stride = (int)rng_between(&t->rng, 1, 4), padding = (int)rng_between(&t->rng, 0, 3);
    const int groups = rng_chance(&t->rng, 0.3) ? (int)rng_between(&t->rng, 2, 3) : 1;
    const int dilation = rng_chance(&t->rng, 0.2) ? (int)rng_between(&t->rng, 2, 3) : 1;
    const int64_t inputs = rng_between(&t->rng, 1, 3), outputs = rng_between(&t->rng, 1, 3);
    plait_shape images = PLAIT_SHAPE(2, groups * inputs, 0, 0);
    plait_shape filters = PLAIT_SHAPE(groups * outputs, inputs, 0, 0);
    for (int axis = 2; axis < 4; axis++) {
        images.dims[axis] = rng_between(&t->rng, 1, 8);
        const int64_t padded = images.dims[axis] + 2 * (int64_t)padding;
        filters.dims[axis] = rng_between(&t->rng, 1, min64(5, ceil_div(padded, dilation)));
    }
    const plait_tensor x = trial_input(t, images), w = trial_input(t, filters);
    trial_keep(t, plait_conv2d(x, w,
                               PLAIT_CONV(.stride = stride, .padding = padding,
                                          .dilation = dilation, .groups = groups)));
    trial_keep_gradients(t);
    return t;
}

TEST(any_geometry_is_right_whole_and_in_regions)
{
    const kernel_target targets[] = {with_launch_flops(INT64_MAX), with_launch_flops(0)};
    const int count = sample_or_soak(250, 5000);
    int in_regions = 0;
    for (int seed = 0; seed < count; seed++) {
        trial *t = random_convolution((uint64_t)seed);
        const outcome expected = outcome_of_reference(t);
        int64_t work[COUNT_OF(targets)];
        for (size_t i = 0; i < COUNT_OF(targets); i++) {
            plan *p = trial_plan(t, &targets[i], true);
            const outcome actual = outcome_of_interpreter(t, p);
            if (!outcomes_close(t, &actual, &expected))
                fail_with("seed %d, target %zu", seed, i);
            work[i] = multiplications(p);
            plan_free(p);
        }
        in_regions += work[1] < work[0];
        trial_free(t);
    }
    assert_true(in_regions > count / 40);
}

TEST(winograd_is_right_at_any_size_and_padding)
{
    kernel_target target = cpu_target();
    target.winograd = INFINITY;
    for (int seed = 0; seed < sample_or_soak(20, 500); seed++) {
        trial *t = trial_new("Winograd", PLAIT_F64, (uint64_t)seed);
        const int64_t height = rng_between(&t->rng, 3, 13), width = rng_between(&t->rng, 3, 13);
        const plait_tensor x = trial_input(t, PLAIT_SHAPE(2, 3, height, width));
        const plait_tensor w = trial_input(t, PLAIT_SHAPE(4, 3, 3, 3));
        trial_keep(t, plait_conv2d(x, w, PLAIT_CONV(.padding = seed % 4)));
        trial_keep_gradients(t);
        const outcome expected = outcome_of_reference(t);
        plan *p = trial_plan(t, &target, true);
        const outcome actual = outcome_of_interpreter(t, p);
        assert_true(p->graph->tables.count > 0 && outcomes_close(t, &actual, &expected));
        plan_free(p);
        trial_free(t);
    }
}

static double relative_error(const trial_tensor *actual, const trial_tensor *expected)
{
    double error = 0, norm = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        const double truth = scalar_load(expected->dtype, expected->data, i).real;
        error += pow(scalar_load(actual->dtype, actual->data, i).real - truth, 2);
        norm += truth * truth;
    }
    return sqrt(error / norm);
}

TEST(winograd_rounds_a_little_more_and_can_be_turned_off)
{
    trial *t = trial_new("a large convolution", PLAIT_F32, 0);
    const plait_tensor x = trial_between(t, PLAIT_SHAPE(4, 128, 16, 16), 0, 1);
    trial_keep(
        t, plait_conv2d(x, trial_input(t, PLAIT_SHAPE(128, 128, 3, 3)), PLAIT_CONV(.padding = 1)));
    trial_keep_gradients(t);
    const outcome quick = outcome_of(t, PLAIT_COMPILE(.device = "cpu"));
    const outcome direct = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .winograd = false));
    for (uint32_t i = 0; i < t->outputs.count; i++) {
        const double error = relative_error(&quick.after[0].at[i], &direct.after[0].at[i]);
        if (error == 0 || !(error < 1e-5))
            fail_with("output %u differs by %g", i, error);
    }
    trial_free(t);
}

static int64_t planned_work(const trial *t, int64_t launch_flops)
{
    const kernel_target target = with_launch_flops(launch_flops);
    plan *p = trial_plan(t, &target, true);
    const int64_t work = multiplications(p);
    plan_free(p);
    return work;
}

static void regions_multiply_no_padding(void **state)
{
    trial *t = *state;
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(2, 1, 4, 4));
    trial_keep(t,
               plait_conv2d(x, trial_input(t, PLAIT_SHAPE(1, 1, 3, 3)), PLAIT_CONV(.padding = 1)));
    assert_int_equal(planned_work(t, 0), 2 * (2 + 3 + 3 + 2) * (2 + 3 + 3 + 2));
    assert_int_equal(planned_work(t, 1000), 2 * 4 * 3 * 4 * 3);
}

static void a_strided_gradient_multiplies_no_gaps(void **state)
{
    trial *t = *state;
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(1, 1, 14, 14));
    const plait_tensor y = plait_conv2d(x, trial_input(t, PLAIT_SHAPE(1, 1, 3, 3)),
                                        PLAIT_CONV(.stride = 2, .padding = 1));
    plait_tensor dx;
    plait_grad(plait_sum(y, PLAIT_ALL_AXES), &x, 1, &dx);
    trial_keep(t, dx);
    assert_int_equal(planned_work(t, 0), 7 * 3 * 7 * 3);
}

static int64_t arena_bytes(const trial *t)
{
    const kernel_target target = cpu_target();
    plan *p = trial_plan(t, &target, true);
    const int64_t bytes = p->arena_bytes;
    plan_free(p);
    return bytes;
}

TEST(patches_are_not_stored_after_any_number_of_shuffles)
{
    for (int shuffles = 0; shuffles < 8; shuffles++) {
        trial *t = trial_new("shuffled channels", PLAIT_F32, 0);
        const plait_shape shape = PLAIT_SHAPE(2, 12, 30, 30);
        plait_tensor x = trial_input(t, shape);
        for (int i = 0; i < shuffles; i++) {
            x = plait_reshape(x, PLAIT_SHAPE(2, 3, 4, 30, 30));
            x = plait_reshape(plait_permute(x, PLAIT_AXES(0, 2, 1, 3, 4)), shape);
        }
        trial_keep(t, plait_conv2d(x, trial_input(t, PLAIT_SHAPE(8, 12, 7, 7)), NULL));
        assert_in_range(arena_bytes(t), 1, 4 * plait_shape_count(shape) * sizeof(float));
        trial_free(t);
    }
}

static void a_stride_beyond_the_image_costs_nothing(void **state)
{
    trial *t = *state;
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(2, 3, 4, 4));
    const plait_tensor w = trial_input(t, PLAIT_SHAPE(2, 3, 3, 3));
    trial_keep(t, plait_conv2d(x, w, PLAIT_CONV(.stride = 1000000, .padding = 1)));
    trial_keep_gradients(t);
    assert_in_range(arena_bytes(t), 1, 1 << 14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_geometry_is_right_whole_and_in_regions),
        cmocka_unit_test(winograd_is_right_at_any_size_and_padding),
        cmocka_unit_test(winograd_rounds_a_little_more_and_can_be_turned_off),
        cmocka_unit_test(patches_are_not_stored_after_any_number_of_shuffles),
        trial_test(a_stride_beyond_the_image_costs_nothing),
        trial_test(regions_multiply_no_padding),
        trial_test(a_strided_gradient_multiplies_no_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
