/* Large and awkward shapes on the simulated driver: right results, and good use of memory. */
#include <math.h>
#include <stdlib.h>

#include "tests/ptx/shapes.h"
#include "tests/ptx/simulator.h"
#include "tests/ptx/traffic.h"
#include "tests/support/check.h"
#include "tests/support/outcome.h"
#include "tests/support/random_graph.h"

TEST(random_shapes_give_the_references_results)
{
    for (int i = 0; i < seeds_chosen(sample_or_soak(32, 1600)); i++)
        assert_int_equal(simulate_trial(random_shape(seed_chosen(i))).multiplying.bank_conflicts,
                         0);
}

TEST(every_tile_is_right_and_free_of_bank_conflicts)
{
    static const struct {
        int64_t m, n;
        const char *tile;
    } shapes[] = {
        {18428, 60, "128 x 64"}, {60, 18428, "64 x 128"}, {9212, 60, "64 x 64"},
        {18428, 28, "128 x 32"}, {28, 18428, "32 x 128"}, {4604, 28, "64 x 32"},
        {28, 4604, "32 x 64"},   {18428, 12, "128 x 16"}, {12, 9212, "16 x 128"},
        {2300, 28, "32 x 32"},   {9212, 12, "64 x 16"},   {1148, 12, "32 x 16"},
        {12, 2300, "16 x 32"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        for (int turn = 0; turn < sample_or_soak(1, 4); turn++) {
            const size_t layout = i + (size_t)turn;
            trial *t = trial_new(shapes[i].tile, PLAIT_F32, layout);
            const plait_tensor a = trial_matrix(t, shapes[i].m, 36, layout & 1);
            trial_keep(t, plait_matmul(a, trial_matrix(t, 36, shapes[i].n, layout & 2)));
            assert_emits(t, shapes[i].tile);
            const traffic counted = simulate_trial(t);
            assert_true(counted.multiplying.shared_requests > 0);
            assert_int_equal(counted.multiplying.bank_conflicts, 0);
        }
    }
}

static void assert_streams_in_vectors(trial *t)
{
    const sim_traffic counted = simulate_trial(t).streaming;
    assert_true(sector_use(counted) >= 0.95);
    /* A warp asks for 128 bytes with scalars, and for 512 with vectors. */
    assert_true(counted.bytes_used > 384 * counted.global_requests);
}

TEST(maps_rows_and_columns_move_whole_vectors)
{
    for (int kind = 0; kind < 8; kind++) {
        trial *t = trial_new("a stream", kind % 2 ? PLAIT_F64 : PLAIT_F32, 1);
        const plait_tensor x = trial_matrix(t, 256, 2048, kind / 2 == 1);
        if (kind / 2 < 2)
            trial_keep(t, plait_neg(x));
        else
            trial_keep(t, plait_add(x, plait_reshape(plait_mean(x, PLAIT_AXES(kind / 2 - 2)),
                                                     kind / 2 == 2 ? PLAIT_SHAPE(1, -1)
                                                                   : PLAIT_SHAPE(-1, 1))));
        assert_streams_in_vectors(t);
    }
}

TEST(a_ragged_map_stays_coalesced)
{
    trial *t = trial_new("a ragged map", PLAIT_F32, 1);
    trial_keep(t, plait_neg(trial_input(t, PLAIT_SHAPE(10007))));
    assert_true(sector_use(simulate_trial(t).streaming) >= 0.99);
}

TEST(rows_that_start_inside_a_sector_are_read_in_whole_sectors)
{
    static const int64_t lengths[] = {1001, 9001}; /* resident, and streamed */
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        trial *t = trial_new("ragged rows", i % 2 ? PLAIT_F64 : PLAIT_F32, 1);
        const plait_tensor x = trial_input(t, PLAIT_SHAPE(9, lengths[i / 2]));
        const plait_tensor mean = plait_mean(x, PLAIT_AXES(1));
        trial_keep(t, plait_sub(x, plait_reshape(mean, PLAIT_SHAPE(-1, 1))));
        assert_true(sector_use(simulate_trial(t).streaming) >= 0.98);
    }
}

TEST(filters_are_transposed_in_whole_sectors)
{
    for (int64_t side = 3; side <= 5; side += 2) {
        trial *t = trial_new("filters", PLAIT_F32, 1);
        const plait_tensor filters = trial_input(t, PLAIT_SHAPE(64, 24, side, side));
        trial_keep(t, plait_permute(filters, PLAIT_AXES(2, 3, 1, 0)));
        assert_true(sector_use(simulate_trial(t).streaming) >= 0.99);
    }
}

/* Some positions are out of range, and give zeros. */
TEST(a_row_gathers_from_a_copy_of_its_source)
{
    static const struct {
        int64_t outer, source, length;
    } shapes[] = {{9, 784, 784}, {9, 333, 1001}, {3, 4096, 4096}, {37, 8, 8}, {5, 3, 5}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t outer = shapes[i / 2].outer, source = shapes[i / 2].source;
        const plait_shape shape = PLAIT_SHAPE(outer, shapes[i / 2].length);
        trial *t = trial_new("a gathered row", i % 2 ? PLAIT_F64 : PLAIT_F32, 1);
        t->floor = 1;
        const plait_tensor x = trial_input(t, PLAIT_SHAPE(outer, source));
        const plait_tensor y = plait_gather(x, 1, trial_integers(t, PLAIT_I32, shape, -1, source));
        trial_keep(t, plait_sum(y, PLAIT_AXES(1)));
        assert_emits(t, "gathers from shared memory");
        const double use = sector_use(simulate_trial(t).streaming);
        if (source > 100) /* shorter rows share their sectors */
            assert_true(use >= 0.9);
    }
}

/* The rows are too long to keep, so the last sweep reads the state again. */
TEST(a_state_is_replaced_only_after_every_warp_has_read_it)
{
    trial *t = trial_new("a running mean", PLAIT_F32, 1);
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(3, 9001));
    const plait_tensor running = trial_state(t, PLAIT_SHAPE(3, 1));
    const plait_tensor mean = plait_reshape(plait_mean(x, PLAIT_AXES(1)), PLAIT_SHAPE(3, 1));
    const plait_tensor next = plait_add(running, mean);
    trial_keep(t, plait_sub(x, next));
    plait_assign(running, next);
    assert_emits(t, "streamed");
    simulate_trial(t);
}

/* The last is the gradient of Swin's table of biases. */
TEST(many_rows_are_scattered_into_few_elements_by_warps)
{
    static const int64_t shapes[][4] = {{1, 256, 5, 1}, {2, 1001, 3, 7}, {3, 2401, 1, 169}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const int64_t *n = shapes[i / 2], size = n[3];
        trial *t = trial_new("a crowded scatter", i % 2 ? PLAIT_F64 : PLAIT_F32, 1);
        t->floor = 1;
        const plait_shape shape = PLAIT_SHAPE(n[0], n[1], n[2]);
        const plait_tensor positions = trial_integers(t, PLAIT_I32, shape, -1, size);
        trial_keep(t, plait_scatter_add(plait_shift(trial_input(t, shape), 1), 1, positions, size));
        assert_emits(t, "a warp for each element");
        simulate_trial(t);
    }
}

TEST(whole_rows_are_sifted_by_warps)
{
    static const int64_t shapes[][4] = {{1, 256, 32, 1}, {2, 333, 45, 7}, {1, 300, 33, 9001}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const int64_t *n = shapes[i], size = n[3];
        trial *t = trial_new("a scatter of rows", i % 2 ? PLAIT_F64 : PLAIT_F32, 1);
        t->floor = 1;
        const plait_tensor positions =
            trial_integers(t, PLAIT_I32, PLAIT_SHAPE(n[0], n[1], 1), -1, size);
        const plait_tensor rows = plait_shift(trial_input(t, PLAIT_SHAPE(n[0], n[1], n[2])), 1);
        trial_keep(t, plait_scatter_add(rows, 1, positions, size));
        assert_emits(t, "a warp sifts the rows");
        simulate_trial(t);
    }
}

TEST(computed_operands_are_zero_past_the_end_of_k)
{
    trial *t = trial_new("shifted operands", PLAIT_F32, 1);
    const plait_tensor a = plait_shift(trial_input(t, PLAIT_SHAPE(8, 37)), 1);
    trial_keep(t, plait_matmul(a, plait_shift(trial_input(t, PLAIT_SHAPE(37, 8)), 1)));
    assert_emits(t, "entry contract_0");
    simulate_trial(t);
}

TEST(an_extreme_against_a_constant_passes_nan_on)
{
    const double corners[] = {NAN, -0.0, 0, 1, -1, INFINITY, -INFINITY};
    trial *t = trial_new("extremes", PLAIT_F32, 1);
    const plait_tensor x = trial_reals(t, PLAIT_SHAPE(COUNT_OF(corners)), corners);
    for (size_t i = 0; i < COUNT_OF(corners); i++) {
        const plait_tensor constant = plait_like(x, corners[i]);
        trial_keep_exact(t, plait_max(x, constant));
        trial_keep_exact(t, plait_max(constant, x));
        trial_keep_exact(t, plait_min(x, constant));
        trial_keep_exact(t, plait_min(constant, x));
    }
    simulate_trial(t);
}

/* A view of a vast iota needs wide arithmetic, and no memory. */
TEST(indices_past_32_bits_are_exact)
{
    trial *t = trial_new("a vast view", PLAIT_F32, 1);
    const int64_t side = 999983, stride = 999999937;
    const plait_tensor square =
        plait_reshape(plait_iota(t->graph, PLAIT_I64, side * side), PLAIT_SHAPE(side, side));
    const plait_tensor turned = plait_reshape(plait_transpose(square), PLAIT_SHAPE(-1));
    trial_keep(t, plait_slice(turned, 0, 5, side * side, stride));
    assert_emits(t, "mul.hi.u64");

    simulate(SMALLEST_CARD);
    const outcome o = outcome_of(t, PLAIT_COMPILE(.device = "cuda"));
    const trial_tensor *y = &o.after[0].at[0];
    assert_int_equal(y->count, 1000);
    for (int64_t i = 0, at = 5; i < y->count; i++, at += stride)
        assert_int_equal(((const int64_t *)y->data)[i], at % side * side + at / side);
    trial_free(t);
}

TEST(addresses_past_31_bits_are_exact)
{
    const int64_t stride = 1000003, count = 2200, bytes = stride * count;
    uint8_t *x = checked_calloc((size_t)bytes, 1), y[2200];
    for (int64_t i = 0; i < count; i++)
        x[7 + i * stride] = (uint8_t)(1 + i % 251);
    trial *t = trial_new("a vast input", PLAIT_F32, 1);
    const plait_tensor input = plait_input(t->graph, "x", PLAIT_U8, PLAIT_SHAPE(bytes));
    plait_output(plait_slice(input, 0, 7, bytes, stride), "y");

    simulate(SMALLEST_CARD);
    plait_store *store = trial_store(t);
    plait_plan *compiled = trial_compile(t, store, PLAIT_COMPILE(.device = "cuda"));
    assert_ok(plait_plan_bind(compiled, "x", x, (size_t)bytes));
    assert_ok(plait_plan_step(compiled));
    assert_ok(plait_plan_read(compiled, "y", y, sizeof y));
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(y[i], 1 + i % 251);
    plait_plan_free(compiled);
    plait_store_free(store);
    trial_free(t);
    free(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_shapes_give_the_references_results),
        cmocka_unit_test(every_tile_is_right_and_free_of_bank_conflicts),
        cmocka_unit_test(maps_rows_and_columns_move_whole_vectors),
        cmocka_unit_test(a_ragged_map_stays_coalesced),
        cmocka_unit_test(rows_that_start_inside_a_sector_are_read_in_whole_sectors),
        cmocka_unit_test(filters_are_transposed_in_whole_sectors),
        cmocka_unit_test(a_row_gathers_from_a_copy_of_its_source),
        cmocka_unit_test(a_state_is_replaced_only_after_every_warp_has_read_it),
        cmocka_unit_test(many_rows_are_scattered_into_few_elements_by_warps),
        cmocka_unit_test(whole_rows_are_sifted_by_warps),
        cmocka_unit_test(computed_operands_are_zero_past_the_end_of_k),
        cmocka_unit_test(an_extreme_against_a_constant_passes_nan_on),
        cmocka_unit_test(indices_past_32_bits_are_exact),
    };
    /* It takes gigabytes. */
    const struct CMUnitTest vast[] = {cmocka_unit_test(addresses_past_31_bits_are_exact)};
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + (sample_or_soak(false, true) ? cmocka_run_group_tests(vast, NULL, NULL) : 0);
}
