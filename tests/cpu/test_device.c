/* The CPU device, through the public API. */
#include <sys/mman.h>

#include "tests/support/check.h"
#include "tests/support/random_graph.h"

static bool same_on_any_threads(trial *t, const void *context)
{
    (void)context;
    const outcome expected = outcome_of_reference(t);
    const outcome one = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 1));
    const outcome two = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 2));
    const outcome five = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 5));
    return outcomes_close(t, &one, &expected) && outcomes_identical(t, &two, &one) &&
           outcomes_identical(t, &five, &one);
}

TEST(the_number_of_threads_changes_no_bit)
{
    assert_cases_pass(same_on_any_threads, NULL, PLAIT_F32, 0, sample_or_soak(11, 1));
    assert_random_graphs_pass(same_on_any_threads, NULL, 0, sample_or_soak(4, 300));
    for (int seed = 0; seed < seeds_chosen(sample_or_soak(3, 200)); seed++) {
        trial *t = random_product(seed_chosen(seed));
        assert_true(same_on_any_threads(t, NULL));
        trial_free(t);
    }
}

/* gcc 12 is easily crashed by this. */
TEST(a_tail_of_one_widened_element_is_stored)
{
    trial *t = trial_new("a widened tail", PLAIT_F32, 0);
    const plait_tensor x = trial_integers(t, PLAIT_I32, PLAIT_SHAPE(30, 17), -9, 9);
    trial_keep(t, plait_cast(plait_sum(plait_cast(x, PLAIT_F32), PLAIT_AXES(0)), PLAIT_F64));
    assert_true(trial_agrees(t, PLAIT_COMPILE(.device = "cpu")));
    trial_free(t);
}

TEST(unfused_plans_give_the_references_results)
{
    const plait_compile_options *unfused = PLAIT_COMPILE(.device = "cpu", .fuse = false);
    assert_cases_agree(unfused, PLAIT_F64, 5, sample_or_soak(19, 1));
}

/* ---- Indices past 32 bits, into a tensor of which only a few pages exist ---- */

enum { FAR_ROWS = 11, NEAR_COLUMNS = 19 };
#define FAR_PITCH ((INT64_C(1) << 29) + 3)

static float mark(int64_t row, int64_t column)
{
    return (float)(100 * row + column);
}

static plait_graph *far_readers(void)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(FAR_ROWS, FAR_PITCH));
    const plait_tensor near = plait_slice(x, 1, 0, NEAR_COLUMNS, 1);
    const plait_tensor starts = plait_scale(plait_iota(g, PLAIT_I64, FAR_ROWS), FAR_PITCH);
    const plait_tensor ones = plait_broadcast(plait_like(x, 1), PLAIT_SHAPE(NEAR_COLUMNS, 1));
    plait_output(plait_pad(plait_transpose(near), 1, 1, 0), "turned");
    plait_output(plait_gather(plait_reshape(x, PLAIT_SHAPE(-1)), 0, starts), "gathered");
    plait_output(plait_sum(near, PLAIT_AXES(1)), "sums");
    plait_output(plait_matmul(near, ones), "products");
    return g;
}

static void assert_far_results(plait_plan *compiled)
{
    float turned[NEAR_COLUMNS][1 + FAR_ROWS], gathered[FAR_ROWS], sums[FAR_ROWS],
        products[FAR_ROWS];
    assert_ok(plait_plan_read(compiled, "turned", turned, sizeof turned));
    assert_ok(plait_plan_read(compiled, "gathered", gathered, sizeof gathered));
    assert_ok(plait_plan_read(compiled, "sums", sums, sizeof sums));
    assert_ok(plait_plan_read(compiled, "products", products, sizeof products));
    for (int row = 0; row < FAR_ROWS; row++) {
        double sum = 0;
        for (int column = 0; column < NEAR_COLUMNS; column++) {
            assert_near(turned[column][0], 0, 0);
            assert_near(turned[column][1 + row], mark(row, column), 0);
            sum += mark(row, column);
        }
        assert_near(gathered[row], mark(row, 0), 0);
        assert_near(sums[row], sum, 0);
        assert_near(products[row], sum, 0);
    }
}

TEST(far_elements_are_reached)
{
    const size_t bytes = FAR_ROWS * FAR_PITCH * sizeof(float);
    float *x = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (x == MAP_FAILED)
        skip_or_fail("22 GiB of address space");
    for (int row = 0; row < FAR_ROWS; row++)
        for (int column = 0; column < NEAR_COLUMNS; column++)
            x[row * FAR_PITCH + column] = mark(row, column);

    plait_graph *g = far_readers();
    plait_store *store;
    plait_plan *compiled;
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_compile(g, store, PLAIT_COMPILE(.device = "cpu"), &compiled));
    assert_ok(plait_plan_bind(compiled, "x", x, bytes));
    assert_ok(plait_plan_step(compiled));
    assert_far_results(compiled);
    plait_plan_free(compiled);
    plait_store_free(store);
    plait_graph_free(g);
    munmap(x, bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_number_of_threads_changes_no_bit),
        cmocka_unit_test(a_tail_of_one_widened_element_is_stored),
        cmocka_unit_test(unfused_plans_give_the_references_results),
        cmocka_unit_test(far_elements_are_reached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
