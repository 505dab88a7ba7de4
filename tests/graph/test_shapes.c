/* The shapes that operations give, what they refuse, and how an error sticks. */
#include <math.h>

#include "plait/plan.h"
#include "tests/graph/building.h"

#define HUGE_SIZE (INT64_C(1) << 21) /* two of them pass the limit on elements */

TEST(operations_give_the_documented_shapes)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = F32(2, 3, 10);
    assert_shape(plait_add(F32(4, 1, 5), F32(3, 1)), "[4,3,5]");
    assert_shape(plait_where(TYPED(PLAIT_BOOL, 7, 1, 1, 1), x, plait_like(x, 0)), "[7,2,3,10]");
    assert_shape(plait_reshape(x, PLAIT_SHAPE(5, -1, 2)), "[5,6,2]");
    assert_shape(plait_permute(x, PLAIT_AXES(-1, 0, 1)), "[10,2,3]");
    assert_shape(plait_transpose(x), "[2,10,3]");
    assert_shape(plait_slice(x, -1, 1, 8, 3), "[2,3,3]");
    assert_shape(plait_slice(x, -1, 1, 8, INT64_MAX), "[2,3,1]");
    assert_shape(plait_pad(x, 1, 2, 4), "[2,9,10]");
    assert_shape(plait_window(x, 2, 4, 3), "[2,3,3,4]");
    assert_shape(plait_window(x, 0, 2, INT64_MAX), "[1,2,3,10]");
    assert_shape(plait_concat(x, F32(2, 1, 10), -2), "[2,4,10]");
    assert_shape(plait_roll(x, 2, INT64_MIN), "[2,3,10]");
    assert_shape(plait_sum(x, PLAIT_AXES(0, -1)), "[1,3,1]");
    assert_shape(plait_variance(x, PLAIT_ALL_AXES), "[]");
    assert_shape(plait_argmax(x, 1), "[2,1,10]");
    assert_shape(plait_matmul(x, F32(10, 7)), "[2,3,7]");
    assert_shape(plait_matmul(x, F32(4, 1, 10, 7)), "[4,2,3,7]");
    assert_shape(plait_matmul(x, F32(1, 1, 10, 7)), "[1,2,3,7]");
    assert_shape(plait_gather(x, 2, I32(1, 3, 25)), "[2,3,25]");
    assert_shape(plait_scatter_add(x, 0, I32(2, 1, 1), 9), "[9,3,10]");
    const plait_conv_options *strided = PLAIT_CONV(.stride = 2, .padding = 1);
    assert_shape(plait_conv2d(F32(2, 3, 28, 9), F32(8, 3, 3, 2), strided), "[2,8,14,5]");
    assert_shape(plait_conv2d(F32(2, 3, 28, 9), F32(8, 3, 3, 2), NULL), "[2,8,26,8]");
    assert_int_equal(plait_dtype_of(plait_less(x, x)), PLAIT_BOOL);
    assert_int_equal(plait_dtype_of(plait_argmax(x, 0)), PLAIT_I32);
    assert_int_equal(plait_dim(x, -1), 10);
    assert_int_equal(plait_dim(x, 3), 1);
    assert_ok(plait_graph_status(g));
    plait_graph_free(g);
}

TEST(equal_nodes_are_shared_and_views_merge)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = F32(4, 6), y = F32(4, 6), flat = plait_reshape(x, PLAIT_SHAPE(24));
    assert_int_equal(plait_sub(x, y).id, plait_sub(x, y).id);
    assert_int_not_equal(plait_sub(x, y).id, plait_sub(y, x).id);
    assert_int_not_equal(plait_like(x, 0.0).id, plait_like(x, -0.0).id);
    assert_int_equal(plait_transpose(plait_transpose(x)).id, x.id);
    assert_int_equal(plait_reshape(flat, PLAIT_SHAPE(4, 6)).id, x.id);
    assert_int_equal(plait_slice(plait_pad(x, 0, 0, 0), 1, 0, 6, 1).id, x.id);
    assert_int_equal(plait_roll(plait_cast(x, PLAIT_F32), 1, -12).id, x.id);
    plait_graph_free(g);
}

TEST(shapes_that_do_not_fit_are_refused)
{
    assert_refused(SHAPE, "add of [2,3] and [4]", plait_add(F32(2, 3), F32(4)));
    assert_refused(SHAPE, "reshape of [2,3] to [4]", plait_reshape(F32(2, 3), PLAIT_SHAPE(4)));
    assert_refused(SHAPE, "reshape", plait_reshape(F32(2, 3), PLAIT_SHAPE(-1, 4)));
    assert_refused(SHAPE, "reshape", plait_reshape(F32(2, 3), PLAIT_SHAPE(-1, -1)));
    assert_refused(SHAPE, "reshape", plait_reshape(F32(2, 3), PLAIT_SHAPE(-2, -3)));
    assert_refused(SHAPE, "reshape", plait_reshape(F32(2, 3), PLAIT_SHAPE(0, -1)));
    assert_refused(SHAPE, "appear once", plait_permute(F32(2, 3), PLAIT_AXES(1, -1)));
    assert_refused(SHAPE, "appear once", plait_permute(F32(2, 3), PLAIT_AXES(0, 1, 2)));
    assert_refused(SHAPE, "[5] has no axis -2", plait_transpose(F32(5)));
    assert_refused(SHAPE, "[2,3] does not broadcast", plait_broadcast(F32(2, 3), PLAIT_SHAPE(3)));
    assert_refused(SHAPE, "slice 2:6:1", plait_slice(F32(5), 0, 2, 6, 1));
    assert_refused(SHAPE, "must fit", plait_window(F32(5), 0, 6, 1));
    assert_refused(SHAPE, "only on axis 0", plait_concat(F32(2, 3), F32(2, 4), 0));
    assert_refused(SHAPE, "only on axis 1", plait_concat(F32(2, 3), F32(2), 1));
    assert_refused(SHAPE, "sum of [2,3] over axes [2]", plait_sum(F32(2, 3), PLAIT_AXES(2)));
    assert_refused(SHAPE, "appear once", plait_mean(F32(2, 3), PLAIT_AXES(1, -1)));
    assert_refused(SHAPE, "no axis", plait_argmax(F32(2, 3), INT32_MIN));
    assert_refused(SHAPE, "matmul of [2,3] by [4,5]", plait_matmul(F32(2, 3), F32(4, 5)));
    assert_refused(SHAPE, "two axes", plait_matmul(F32(3), F32(3, 5)));
    assert_refused(SHAPE, "leading axes", plait_matmul(F32(2, 2, 3), F32(3, 3, 5)));
    assert_refused(SHAPE, "four axes", plait_conv2d(F32(3, 8, 8), F32(4, 3, 3, 3), NULL));
    assert_refused(SHAPE, "channels", plait_conv2d(F32(1, 2, 8, 8), F32(4, 3, 3, 3), NULL));
    assert_refused(IMAGE_SIZE, "larger", plait_conv2d(F32(1, 3, 8, 2), F32(4, 3, 3, 3), NULL));
    assert_refused(SHAPE, "one rank", plait_gather(F32(2, 3), 0, I32(2)));
    assert_refused(SHAPE, "scatter_add of [2,3]", plait_scatter_add(F32(2, 3), 0, I32(2, 4), 5));
    assert_refused(SHAPE, "[2,3]", plait_scatter_add(F32(2, 3), 0, I32(4, 3), 5));
    assert_refused(SHAPE, "negative", F32(2, -3));
}

TEST(types_that_do_not_fit_are_refused)
{
    assert_refused(PRECISION, "add of f32 and i32", plait_add(F32(2), I32(2)));
    assert_refused(PRECISION, "exp is not defined for i32", plait_exp(I32(2)));
    assert_refused(PRECISION, "not defined for u8", plait_scale(TYPED(PLAIT_U8, 2), 2));
    assert_refused(PRECISION, "not defined for f32", plait_not(F32(2)));
    assert_refused(PRECISION, "condition is i32", plait_where(I32(2), F32(2), F32(2)));
    assert_refused(PRECISION, "mean is not defined", plait_mean(I32(2), PLAIT_ALL_AXES));
    assert_refused(PRECISION, "concat of f32 and i32", plait_concat(F32(2), I32(2), 0));
    assert_refused(PRECISION, "matmul of i32", plait_matmul(I32(2, 2), I32(2, 2)));
    assert_refused(PRECISION, "indices are f32", plait_gather(F32(2), 0, F32(2)));
    assert_refused(PRECISION, "for u8", plait_scatter_add(TYPED(PLAIT_U8, 2), 0, I32(2), 2));
    assert_refused(PRECISION, "no element type 99", plait_cast(F32(2), (plait_dtype)99));
    assert_refused(PRECISION, "no element type 99", TYPED((plait_dtype)99, 2));
    assert_refused(PRECISION, "not i64", plait_random_bits(plait_scope_root(g), I32(2)));
}

TEST(bad_arguments_are_refused)
{
    assert_refused(EMPTY, "[4,0] has no elements", F32(4, 0));
    assert_refused(EMPTY, "slice 2:2:1", plait_slice(F32(5), 0, 2, 2, 1));
    assert_refused(EMPTY, "iota", plait_iota(g, PLAIT_I32, 0));
    assert_refused(EMPTY, "scatter_add", plait_scatter_add(F32(2), 0, I32(2), 0));
    assert_refused(ARGUMENT, "forwards", plait_slice(F32(5), 0, 0, 5, 0));
    assert_refused(ARGUMENT, "pad by -1", plait_pad(F32(5), 0, -1, 0));
    assert_refused(ARGUMENT, "positive", plait_window(F32(5), 0, 2, 0));
    assert_refused(ARGUMENT, "clamp", plait_clamp(F32(5), NAN, 1));
    assert_refused(ARGUMENT, "NULL", plait_constant(g, PLAIT_F32, PLAIT_SHAPE(2), NULL));
    assert_refused(ARGUMENT, "operand 2 is not a tensor", plait_add(F32(5), (plait_tensor){0}));
    assert_refused(ARGUMENT, "operand 1 is not a tensor", plait_add((plait_tensor){0}, F32(5)));
    assert_refused(ARGUMENT, "not a tensor", plait_exp((plait_tensor){g, 12345}));
    assert_refused(ARGUMENT, "no function", plait_custom_gradient(F32(5), NULL));
    assert_refused(ARGUMENT, "NULL", plait_grad(F32(5), NULL, 1, NULL));
    assert_refused(ARGUMENT, "stride is 0",
                   plait_conv2d(F32(1, 1, 3, 3), F32(1, 1, 1, 1), PLAIT_CONV(.stride = 0)));
    assert_refused(ARGUMENT, "PLAIT_ macro",
                   plait_conv2d(F32(1, 1, 3, 3), F32(1, 1, 1, 1), &(plait_conv_options){0}));

    plait_graph *other = plait_graph_new();
    const plait_tensor foreign = plait_scalar(other, PLAIT_F32, 1);
    assert_refused(ARGUMENT, "belongs to another graph", plait_add(F32(5), foreign));
    assert_ok(plait_graph_status(other));
    plait_graph_free(other);
}

TEST(limits_on_rank_and_size_hold)
{
    assert_refused(LIMIT, "rank", new_input(g, PLAIT_F32, (plait_shape){.rank = 9}));
    assert_refused(LIMIT, "rank", plait_reshape(F32(1), (plait_shape){.rank = 200}));
    assert_refused(LIMIT, "rank", plait_window(F32(1, 1, 1, 1, 1, 1, 1, 4), -1, 2, 1));
    assert_refused(LIMIT, "elements", F32(PLAIT_MAX_ELEMENTS + 1));
    assert_refused(LIMIT, "elements", F32(INT64_MAX, INT64_MAX));
    assert_refused(LIMIT, "elements", plait_add(F32(HUGE_SIZE, 1), F32(HUGE_SIZE)));
    assert_refused(LIMIT, "elements", plait_matmul(F32(HUGE_SIZE, 1), F32(1, HUGE_SIZE)));
    assert_refused(LIMIT, "elements", plait_window(F32(2 * HUGE_SIZE), 0, HUGE_SIZE, 1));
    assert_refused(LIMIT, "elements", plait_concat(F32(PLAIT_MAX_ELEMENTS), F32(1), 0));
    assert_refused(LIMIT, "elements", plait_scatter_add(F32(2, 2), 0, I32(2, 2), INT64_MAX));
    assert_refused(LIMIT, "pad by", plait_pad(F32(5), 0, INT64_MAX, INT64_MAX));
    assert_refused(LIMIT, "too long", plait_argmax(F32(PLAIT_MAX_ELEMENTS), 0));
    assert_refused(
        LIMIT, "elements",
        plait_conv2d(F32(1, 1, 3, 3), F32(1, 1, 1, 1), PLAIT_CONV(.padding = INT32_MAX)));
}

TEST(the_limit_on_nodes_holds)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = F32(2);
    g->nodes.count = PLAIT_MAX_NODES; /* building them would take a gigabyte */
    assert_false(plait_valid(plait_exp(x)));
    assert_status(plait_graph_status(g), PLAIT_E_LIMIT, "at most 4194304 nodes");
    plait_graph_free(g);
}

/* Returns whether any result is valid. */
static bool call_everything(plait_tensor x)
{
    const plait_scope scope = plait_scope_copy(plait_scope_new(x.graph, "a"), "b");
    plait_tensor dx;
    plait_grad(x, &x, 1, &dx);
    plait_assign_if(x, x, x);
    plait_commit_if(x);
    plait_output(x, "x");
    const plait_tensor results[] = {
        dx,
        plait_label(plait_mod(plait_is_finite(x), plait_not(x)), scope),
        plait_clamp(plait_fma(x, x, x), 0, 1),
        plait_cast(x, PLAIT_F32),
        plait_random_uniform(scope, PLAIT_F32, plait_batch_index(x.graph, 2)),
        plait_reshape(x, PLAIT_SCALAR),
        plait_broadcast(x, PLAIT_SCALAR),
        plait_transpose(plait_permute(x, PLAIT_SCALAR)),
        plait_window(plait_pad(plait_slice(x, 0, 0, 1, 1), 0, 0, 0), 0, 1, 1),
        plait_roll(plait_flip(plait_concat(x, x, 0), 0), 0, 0),
        plait_variance(plait_sum(plait_argmax(x, 0), PLAIT_ALL_AXES), PLAIT_ALL_AXES),
        plait_conv2d(plait_matmul(x, x), x, NULL),
        plait_scatter_add(plait_gather(x, 0, x), 0, plait_batch_gather(x, 0), 1),
        plait_next(plait_state(scope, "w", PLAIT_F32, PLAIT_SCALAR, NULL)),
        plait_stop_gradient(plait_step_count(x.graph)),
        plait_input(x.graph, "late", PLAIT_F32, PLAIT_SCALAR),
        plait_constant(x.graph, PLAIT_U8, PLAIT_SHAPE(2), "ab"),
    };
    bool valid = false;
    for (size_t i = 0; i < COUNT_OF(results); i++)
        valid |= plait_valid(results[i]);
    return valid;
}

TEST(the_first_error_sticks_and_names_its_layer)
{
    plait_graph *g = plait_graph_new();
    const plait_scope layer = plait_scope_child(plait_scope_new(g, "online"), "fc1");
    const plait_tensor x = F32(256, 512);
    const plait_tensor w = plait_state(layer, "weight", PLAIT_F32, PLAIT_SHAPE(256, 1024), NULL);
    const plait_tensor poison = plait_matmul(x, w);
    const uint32_t nodes = g->nodes.count;
    assert_false(call_everything(poison));
    assert_false(call_everything(x));
    assert_shape(x, "[]");
    plait_refuse(layer, PLAIT_E_BATCH, "a later error");
    assert_int_equal(g->nodes.count, nodes);

    plait_plan *compiled;
    assert_int_equal(plait_compile(g, NULL, NULL, &compiled), PLAIT_E_SHAPE);
    assert_string_equal(plait_last_error(),
                        "online.fc1: matmul of [256,512] by [256,1024]: the inner sizes differ");
    assert_null(compiled);
    plait_graph_free(g);
}

TEST(building_on_no_graph_is_harmless)
{
    assert_false(call_everything((plait_tensor){0}));
    assert_status(plait_graph_status(NULL), PLAIT_E_MEMORY, "NULL");
    plait_graph_free(NULL);
}

TEST(convolutions_refuse_options_that_do_not_fit)
{
#define IMAGES F32(1, 4, 2, 2)
#define TRANSPOSED(filters, ...) plait_conv_transpose2d(IMAGES, filters, PLAIT_CONV(__VA_ARGS__))
    assert_refused(SHAPE, "groups do not divide",
                   plait_conv2d(IMAGES, F32(3, 2, 1, 1), PLAIT_CONV(.groups = 2)));
    assert_refused(ARGUMENT, "only for conv_transpose2d",
                   plait_conv2d(IMAGES, F32(3, 4, 1, 1), PLAIT_CONV(.output_padding = 1)));
    assert_refused(ARGUMENT, "output_padding is 2, but must be from 0 to 1",
                   TRANSPOSED(F32(4, 3, 1, 1), .stride = 2, .output_padding = 2));
    assert_refused(SHAPE, "channels differ", TRANSPOSED(F32(3, 4, 1, 1), .stride = 1));
    assert_refused(IMAGE_SIZE, "no pixel", TRANSPOSED(F32(4, 3, 1, 1), .padding = 1));
}

TEST(the_ranks_are_set_first_and_within_their_limit)
{
    assert_refused(ARGUMENT, "ranks is 0", plait_graph_set_ranks(g, 0));
    assert_refused(LIMIT, "must be from 1 to", plait_graph_set_ranks(g, PLAIT_MAX_RANKS + 1));
    assert_refused(ARGUMENT, "before any tensor", F32(2); plait_graph_set_ranks(g, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_give_the_documented_shapes),
        cmocka_unit_test(equal_nodes_are_shared_and_views_merge),
        cmocka_unit_test(shapes_that_do_not_fit_are_refused),
        cmocka_unit_test(types_that_do_not_fit_are_refused),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(limits_on_rank_and_size_hold),
        cmocka_unit_test(the_limit_on_nodes_holds),
        cmocka_unit_test(the_first_error_sticks_and_names_its_layer),
        cmocka_unit_test(building_on_no_graph_is_harmless),
        cmocka_unit_test(convolutions_refuse_options_that_do_not_fit),
        cmocka_unit_test(the_ranks_are_set_first_and_within_their_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
