#include <math.h>

#include "tests/ops/example.h"

/* ---- Against PyTorch ---- */

EXAMPLE(relu)
{
    keep_gradients(e, plait_relu(given(e, PLAIT_SHAPE(37))));
}

EXAMPLE(gelu)
{
    keep_gradients(e, plait_gelu(plait_scale(given(e, PLAIT_SHAPE(37)), 5)));
}

EXAMPLE(silu)
{
    keep_gradients(e, plait_silu(plait_scale(given(e, PLAIT_SHAPE(37)), 8)));
}

EXAMPLE(sigmoid)
{
    keep_gradients(e, plait_sigmoid(plait_scale(given(e, PLAIT_SHAPE(37)), 8)));
}

EXAMPLE(l2_normalize)
{
    keep_gradients(e, plait_l2_normalize(given(e, PLAIT_SHAPE(2, 3, 19))));
}

EXAMPLE(log_softmax)
{
    keep_gradients(e, plait_log_softmax(plait_scale(given(e, PLAIT_SHAPE(2, 3, 19)), 30)));
}

EXAMPLE(linear)
{
    keep_gradients(e, plait_linear(e->net, given(e, PLAIT_SHAPE(2, 3, 7)), 5, NULL));
}

EXAMPLE(convolution)
{
    keep_gradients(e, plait_convolution(e->net, given(e, PLAIT_SHAPE(2, 3, 6, 7)), 5, NULL));
}

EXAMPLE(strided_convolution)
{
    const plait_convolution_options *options =
        PLAIT_CONVOLUTION(.kernel = 4, .stride = 3, .padding = 2, .bias = false);
    keep_gradients(e, plait_convolution(e->net, given(e, PLAIT_SHAPE(2, 3, 8, 10)), 5, options));
}

EXAMPLE(batch_norm)
{
    keep_gradients(e, plait_batch_norm(e->net, given(e, PLAIT_SHAPE(6, 5)), NULL));
}

EXAMPLE(batch_norm_views)
{
    plait_scope_set(e->net, PLAIT_SCOPE_VIEWS, 3);
    keep_gradients(e, plait_batch_norm(e->net, given(e, PLAIT_SHAPE(6, 5, 2, 3)), NULL));
}

EXAMPLE(batch_norm_plain)
{
    const plait_batch_norm_options *options =
        PLAIT_BATCH_NORM(.epsilon = 0.01, .momentum = 0.3, .affine = false);
    keep_gradients(e, plait_batch_norm(e->net, given(e, PLAIT_SHAPE(4, 5, 3)), options));
}

EXAMPLE(batch_norm_eval)
{
    const plait_tensor x = given(e, PLAIT_SHAPE(6, 5, 2, 3));
    plait_batch_norm(e->net, x, NULL);
    plait_scope_set(e->net, PLAIT_SCOPE_TRAINING, false);
    keep_gradients(e, plait_batch_norm(e->net, x, NULL));
}

EXAMPLE(head)
{
    plait_scope_set(e->net, PLAIT_SCOPE_VIEWS, 2);
    keep_gradients(e,
                   plait_head(e->net, given(e, PLAIT_SHAPE(10, 7)), 9, 4, PLAIT_HEAD(.layers = 3)));
}

EXAMPLE(head_plain)
{
    const plait_tensor x = given(e, PLAIT_SHAPE(10, 7));
    keep_gradients(e, plait_head(e->net, x, 9, 4, PLAIT_HEAD(.batch_norm = false)));
}

/* ---- Corners ---- */

TEST(saturated_activations_have_finite_gradients)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = given(e, PLAIT_SHAPE(2));
    const plait_tensor y = plait_add(plait_add(plait_silu(x), plait_gelu(x)), plait_sigmoid(x));
    plait_tensor gradient;
    plait_grad(y, &x, 1, &gradient);
    plait_output(y, "y");
    plait_output(gradient, "gradient");
    example_set(e, "x", (double[]){-1e4, 1e4});
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_values(e, "y", 1e-30, 0, 20001);
    assert_values(e, "gradient", 1e-30, 0, 2);
    example_free(e);
}

TEST(a_large_mean_does_not_spoil_the_variance)
{
    example *e = example_new(PLAIT_F32);
    plait_output(plait_batch_norm(e->net, given(e, PLAIT_SHAPE(4, 1)), NULL), "y");
    example_set(e, "x", (double[]){99999, 100001, 100001, 99999});
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_values(e, "y", 1e-4, -1, 1, 1, -1);
    example_free(e);
}

static double largest(const double *values, int64_t count)
{
    double most = 0;
    while (count--)
        most = fmax(most, fabs(values[count]));
    return most;
}

TEST(weights_start_as_pytorchs_do)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = given(e, PLAIT_SHAPE(2, 4, 5, 5));
    plait_linear(plait_scope_child(e->net, "fc"), plait_flatten(x), 900, NULL);
    plait_convolution(plait_scope_child(e->net, "conv"), x, 900, NULL);
    plait_batch_norm(e->net, x, NULL);
    example_step(e, 0);
    assert_near(largest(example_read(e, "net.fc.weight"), 900 * 100), 1.0 / 10, 1e-3);
    assert_near(largest(example_read(e, "net.fc.bias"), 900), 1.0 / 10, 2e-3);
    assert_near(largest(example_read(e, "net.conv.weight"), 900 * 36), 1.0 / 6, 1e-3);
    assert_near(largest(example_read(e, "net.conv.bias"), 900), 1.0 / 6, 2e-3);
    assert_values(e, "net.weight", 0, 1, 1, 1, 1);
    assert_values(e, "net.bias", 0, 0, 0, 0, 0);
    example_free(e);
}

TEST(gelu_by_tanh_is_near_the_exact_one)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = reals(e, PLAIT_SHAPE(5), (double[]){-30, -2.7, 0, 1, 30});
    const double *y = computed(e, plait_gelu_tanh(x));
    check_values(y, (double[]){0, -2.7 * erfc(2.7 / M_SQRT2) / 2, 0, erfc(-M_SQRT1_2) / 2, 30}, 5,
                 5e-4, __FILE__, __LINE__);
    assert_near(y[3], (1 + tanh(sqrt(2 / M_PI) * 1.044715)) / 2, 1e-15);
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(relu),
        cmocka_unit_test(gelu),
        cmocka_unit_test(silu),
        cmocka_unit_test(sigmoid),
        cmocka_unit_test(l2_normalize),
        cmocka_unit_test(log_softmax),
        cmocka_unit_test(linear),
        cmocka_unit_test(convolution),
        cmocka_unit_test(strided_convolution),
        cmocka_unit_test(batch_norm),
        cmocka_unit_test(batch_norm_views),
        cmocka_unit_test(batch_norm_plain),
        cmocka_unit_test(batch_norm_eval),
        cmocka_unit_test(head),
        cmocka_unit_test(head_plain),
        cmocka_unit_test(saturated_activations_have_finite_gradients),
        cmocka_unit_test(a_large_mean_does_not_spoil_the_variance),
        cmocka_unit_test(weights_start_as_pytorchs_do),
        cmocka_unit_test(gelu_by_tanh_is_near_the_exact_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
