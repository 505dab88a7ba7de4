/* One-to-one matching, against trying every way. make parity holds it to SciPy's. */
#include "tests/ops/boxes.h"
#include "tests/support/rng.h"

enum { IMAGES = 60, MOST = 6 };

static const plait_tensor NONE;

typedef struct {
    int queries, slots;
    const double *costs;
    const uint8_t *present;
} problem;

/* The cheapest `pairs` pairs among the slots from `slot` on and the queries not in `used`. */
static double least_cost(const problem *p, int slot, unsigned used, int pairs)
{
    if (!pairs || slot == p->slots)
        return pairs ? INFINITY : 0;
    double least = least_cost(p, slot + 1, used, pairs);
    for (int q = 0; q < p->queries && p->present[slot]; q++)
        if (!(used >> q & 1))
            least = fmin(least, p->costs[q * p->slots + slot] +
                                    least_cost(p, slot + 1, used | 1u << q, pairs - 1));
    return least;
}

/* How much more the matching costs than the best. It must be complete, and the same both ways. */
static double excess(const problem *p, const double *query_of, const double *box_of)
{
    int boxes = 0, pairs = 0, taken = 0;
    double cost = 0;
    for (int slot = 0; slot < p->slots; slot++) {
        const int query = (int)query_of[slot];
        boxes += p->present[slot];
        if (query == -1)
            continue;
        assert_true(p->present[slot] && box_of[query] == slot);
        cost += p->costs[query * p->slots + slot], pairs++;
    }
    for (int query = 0; query < p->queries; query++)
        taken += box_of[query] != -1;
    assert_int_equal(taken, pairs);
    assert_int_equal(pairs, boxes < p->queries ? boxes : p->queries);
    return cost - least_cost(p, 0, 0, pairs);
}

/* Of IMAGES random problems, how many are not solved at the least cost. */
static int missed(rng *r, int queries, int slots, bool greedy)
{
    double costs[IMAGES * MOST * MOST];
    uint8_t present[IMAGES * MOST];
    for (int image = 0; image < IMAGES; image++)
        for (int slot = 0; slot < slots; slot++) {
            const bool there = image && rng_chance(r, 0.8);
            present[image * slots + slot] = there;
            for (int q = 0; q < queries; q++) /* half the images are full of ties */
                costs[(image * queries + q) * slots + slot] =
                    there ? (double)rng_between(r, -1, image % 2 ? 1 : 1000) : NAN;
        }
    example *e = example_new(queries % 2 ? PLAIT_F32 : PLAIT_F64);
    const plait_tensor given_costs = reals(e, PLAIT_SHAPE(IMAGES, queries, slots), costs);
    const plait_matches m = plait_match(
        given_costs, plait_constant(e->graph, PLAIT_BOOL, PLAIT_SHAPE(IMAGES, slots), present),
        PLAIT_MATCH(.greedy = greedy));
    plait_output(m.queries, "queries");
    plait_output(m.boxes, "boxes");
    example_step(e, 1);
    const double *query_of = example_read(e, "queries"), *box_of = example_read(e, "boxes");
    int count = 0;
    for (int i = 0; i < IMAGES; i++) {
        const problem p = {queries, slots, costs + i * queries * slots, present + i * slots};
        count += excess(&p, query_of + i * slots, box_of + i * queries) != 0;
    }
    example_free(e);
    return count;
}

TEST(the_exact_method_finds_the_least_cost_and_the_greedy_one_mostly)
{
    rng r = {1};
    int greedy_misses = 0;
    for (int queries = 1; queries <= MOST; queries++)
        for (int slots = 1; slots <= MOST; slots++) {
            assert_int_equal(missed(&r, queries, slots, false), 0);
            greedy_misses += missed(&r, queries, slots, true);
        }
    assert_in_range(greedy_misses, 1, IMAGES * MOST * MOST / 10);
}

#define SQUARE(...) reals(e, PLAIT_SHAPE(1, 2, 2), LIST(double, __VA_ARGS__))

TEST(a_swap_mends_a_greedy_start_and_huge_costs_do_not_overflow)
{
    example *e = example_new(PLAIT_F64);
    const double huge = 1.7e308;
    plait_output(plait_match(SQUARE(0, 1, 1, 9), NONE, PLAIT_MATCH(.greedy = true)).boxes, "swap");
    plait_output(plait_match(SQUARE(-huge, -huge, -huge / 2, huge), NONE, NULL).boxes, "huge");
    example_step(e, 1);
    assert_values(e, "swap", 0, 1, 0);
    assert_values(e, "huge", 0, 1, 0);
    example_free(e);
}

static void build_matched(example *e, const void *context)
{
    (void)context;
    const plait_tensor costs = given(e, PLAIT_SHAPE(2, 7, 4));
    const plait_tensor query_of = plait_match(costs, NONE, NULL).queries;
    keep_gradients(e, plait_gather(costs, 1, plait_reshape(query_of, PLAIT_SHAPE(2, 1, 4))));
}

TEST(the_back_ends_agree_with_the_reference)
{
    assert_agrees("cpu", PLAIT_F32, build_matched, NULL);
    assert_agrees("cuda", PLAIT_F64, build_matched, NULL);
}

TEST(bad_costs_are_named)
{
    FAILS(NON_FINITE, "query 1 for box 0 of image 0 is nan",
          plait_match(SQUARE(0, 0, NAN, 0), NONE, NULL).boxes);
    FAILS(NON_FINITE, "query 0 for box 1",
          plait_match(SQUARE(NAN, INFINITY, 0, 0), FLAGS(0, 1), NULL).boxes);
    REFUSED(SHAPE, "costs", plait_match(X(3, 3), NONE, NULL));
    REFUSED(SHAPE, "present", plait_match(X(1, 3, 2), FLAGS(1, 1, 1), NULL));
    REFUSED(LIMIT, "queries", plait_match(ZEROS(PLAIT_F32, 1, INT32_MAX, 1), NONE, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_exact_method_finds_the_least_cost_and_the_greedy_one_mostly),
        cmocka_unit_test(a_swap_mends_a_greedy_start_and_huge_costs_do_not_overflow),
        cmocka_unit_test(the_back_ends_agree_with_the_reference),
        cmocka_unit_test(bad_costs_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
