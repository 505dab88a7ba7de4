/* What the two-view methods promise beyond one step's values, and the settings that they refuse. */
#include <math.h>

#include "ops/methods/siamese.h"
#include "tests/ops/example.h"

static plait_recipe recipe_with(const char *name, const char *setting, double value)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults(name, NULL, NULL, &r));
    r.settings[0] = (plait_setting){setting, value, NULL};
    r.settings[1].name = NULL;
    return r;
}

/* ---- MoCo's BatchNorm ---- */

enum { BATCH = 12, SIDE = 2 };

/* How many samples' features depend on the first sample's image, as queries and as keys. */
static void assert_group_size(int most_groups, int expected)
{
    example *e = example_new(PLAIT_F64);
    plait_recipe r = recipe_with("moco", "bn_groups", most_groups);
    r.batch = BATCH, r.height = r.width = SIDE, r.depth = 1;
    const plait_tensor x = given(e, PLAIT_SHAPE(BATCH, 1, SIDE, SIDE));
    const plait_scope online = moco_online(&r, e->graph);
    const plait_tensor sides[] = {moco_queries(&r, online, x).pooled,
                                  moco_keys(&r, online, x).pooled};
    const char *const names[] = {"queries", "keys"};
    for (int i = 0; i < 2; i++) {
        plait_tensor gradient;
        plait_grad(plait_slice(sides[i], 0, 0, 1, 1), &x, 1, &gradient);
        plait_output(plait_reduce_max(plait_abs(plait_flatten(gradient)), PLAIT_AXES(1)), names[i]);
    }
    example_set(e, "x", pattern(e, "x", (int64_t)BATCH * SIDE * SIDE));
    bool differed = false;
    for (int step = 0; step < 3; step++) {
        example_step(e, 1);
        const double *queries = example_read(e, "queries"), *keys = example_read(e, "keys");
        int members = 0;
        for (int i = 0; i < BATCH; i++) {
            assert_int_equal(queries[i] > 0, i % (BATCH / expected) == 0);
            members += keys[i] > 0;
            differed |= (queries[i] > 0) != (keys[i] > 0);
        }
        assert_true(keys[0] > 0);
        assert_int_equal(members, expected);
    }
    assert_int_equal(differed, expected < BATCH);
    example_free(e);
}

TEST(a_key_shares_its_statistics_with_other_samples_than_its_query)
{
    assert_group_size(3, 4);
    assert_group_size(5, 3); /* the most groups that divide the batch */
    assert_group_size(1, BATCH);
}

/* ---- Refusals ---- */

static example *e;

static void check_refused(plait_status status, const char *words, int line)
{
    check_status(plait_graph_status(e->graph), status, words, __FILE__, line);
    example_free(e);
}

#define REFUSED(status, words, call)                                                               \
    (e = example_new(PLAIT_F32), (void)(call), check_refused(PLAIT_E_##status, words, __LINE__))
#define FULL(dtype, ...) plait_broadcast(plait_scalar(e->graph, dtype, 1), PLAIT_SHAPE(__VA_ARGS__))
#define X(...) FULL(PLAIT_F32, __VA_ARGS__)
#define MASK(...) FULL(PLAIT_BOOL, __VA_ARGS__)

TEST(losses_refuse_bad_settings)
{
    const double bad[] = {-1, INFINITY, NAN};
    for (const double *v = bad; v < bad + COUNT_OF(bad); v++) {
        REFUSED(TEMPERATURE, "temperature is", plait_infonce_loss(X(2, 3), X(2, 3), *v));
        REFUSED(TEMPERATURE, "temperature is", plait_mocov3_loss(X(4, 3), X(4, 3), *v));
        REFUSED(TEMPERATURE, "temperature is",
                plait_moco_loss(X(2, 3), X(2, 3), X(5, 3), PLAIT_MOCO_LOSS(.temperature = *v)));
        REFUSED(LOSS_WEIGHT, "redundancy is", plait_barlow_loss(X(2, 3), X(2, 3), *v));
        REFUSED(LOSS_WEIGHT, "invariance is",
                plait_vicreg_loss(X(2, 3), X(2, 3), PLAIT_VICREG_LOSS(.invariance = *v)));
        REFUSED(LOSS_WEIGHT, ": variance is",
                plait_vicreg_loss(X(2, 3), X(2, 3), PLAIT_VICREG_LOSS(.variance = *v)));
        REFUSED(LOSS_WEIGHT, "covariance is",
                plait_vicreg_loss(X(2, 3), X(2, 3), PLAIT_VICREG_LOSS(.covariance = *v)));
        REFUSED(ARGUMENT, "smoothing is", plait_smoothed_cross_entropy(X(2, 3), X(2, 3), *v));
        REFUSED(ARGUMENT, "reach is", plait_cell_pairs(X(2, 4), MASK(2), 2, 2, *v));
    }
    REFUSED(BATCH, "negatives is 1", plait_infonce_loss(X(1, 3), X(1, 3), 0.1));
    REFUSED(BATCH, "negatives is 1", plait_infonce_top1(X(1, 3), X(1, 3)));
    REFUSED(BATCH, "negatives is 1", plait_mocov3_loss(X(2, 3), X(2, 3), 0.1));
    REFUSED(BATCH, "statistics is 1", plait_barlow_loss(X(1, 3), X(1, 3), 0));
    REFUSED(BATCH, "statistics is 1", plait_vicreg_loss(X(1, 3), X(1, 3), NULL));
    REFUSED(QUEUE_EMPTY, "0 keys", plait_moco_loss(X(2, 3), X(2, 3), (plait_tensor){0}, NULL));
    REFUSED(IMAGE_SIZE, "columns is 0", plait_cell_pairs(X(2, 4), MASK(2), 2, 0, 0.7));
}

TEST(losses_refuse_misfits)
{
    REFUSED(CROP_COUNT, "3 rows", plait_simsiam_loss(X(3, 3), X(3, 3)));
    REFUSED(CROP_COUNT, "3 rows", plait_pixpro_loss(X(3, 2, 5), X(3, 2, 5), MASK(1, 2, 2)));
    REFUSED(SHAPE, "targets is [1,3]", plait_negative_cosine(X(2, 3), X(1, 3)));
    REFUSED(SHAPE, "b is [2,4]", plait_barlow_loss(X(2, 3), X(2, 4), 0));
    REFUSED(SHAPE, "width is 4", plait_moco_loss(X(2, 3), X(2, 3), X(5, 4), NULL));
    REFUSED(SHAPE, "filled is [1]",
            plait_moco_loss(X(2, 3), X(2, 3), X(5, 3), PLAIT_MOCO_LOSS(.filled = MASK(1))));
    REFUSED(SHAPE, "axis 1 of values", plait_most_similar(X(2, 3, 4), X(2, 5, 4), X(2, 3, 4)));
    REFUSED(SHAPE, "axis 0 of values", plait_propagate(X(2, 3, 4), X(1, 3, 4)));
    REFUSED(SHAPE, "axis 1 of boxes", plait_cell_pairs(X(2, 5), MASK(2), 2, 2, 0.7));
    REFUSED(SHAPE, "axis 2 of pairs", plait_pixpro_loss(X(2, 2, 5), X(2, 2, 5), MASK(1, 2, 1)));
    REFUSED(PRECISION, "f32", plait_pixpro_loss(X(2, 2, 5), X(2, 2, 5), X(1, 2, 2)));
}

TEST(parts_refuse_bad_settings)
{
    REFUSED(QUEUE_CAPACITY, "is 3, but must be at least 4", plait_queue(e->net, X(4, 2), 3, NULL));
    REFUSED(QUEUE_CAPACITY, "is 0", plait_queue_filled(e->net, 0));
    REFUSED(LIMIT, "elements", plait_queue(e->net, X(4, 2), INT64_MAX, NULL));
    REFUSED(ARGUMENT, "only once",
            plait_queue(e->net, plait_queue(e->net, X(4, 2), 4, NULL), 4, NULL));
    REFUSED(ARGUMENT, "ending is 4",
            plait_head(e->net, X(2, 3), 1, 1, PLAIT_HEAD(.ending = (plait_head_ending)4)));
    REFUSED(PRECISION, "i32", plait_lcg_uniform(e->net, PLAIT_I32, PLAIT_SHAPE(2), 0));
    REFUSED(EMPTY, "no elements", plait_lcg_uniform(e->net, PLAIT_F32, PLAIT_SHAPE(0), 0));
}

static void build(plait_recipe r)
{
    plait_recipe_step(e->graph, &r);
}

TEST(methods_refuse_bad_settings)
{
    REFUSED(QUEUE_CAPACITY, "is 0", build(recipe_with("moco", "queue", 0)));
    REFUSED(QUEUE_CAPACITY, "is 255", build(recipe_with("densecl", "queue", 255)));
    REFUSED(ARGUMENT, "bn_groups is 0", build(recipe_with("moco", "bn_groups", 0)));
    REFUSED(LOSS_WEIGHT, "dense_weight is 2", build(recipe_with("densecl", "dense_weight", 2)));
    REFUSED(ARGUMENT, "reach is 0", build(recipe_with("pixpro", "reach", 0)));
    REFUSED(PROJECTION_DIM, "bottleneck is 0", build(recipe_with("simsiam", "bottleneck", 0)));
    REFUSED(LOSS_WEIGHT, "redundancy is -1", build(recipe_with("barlow", "redundancy", -1)));
    REFUSED(LOSS_WEIGHT, "covariance is nan", build(recipe_with("vicreg", "covariance", NAN)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_shares_its_statistics_with_other_samples_than_its_query),
        cmocka_unit_test(losses_refuse_bad_settings),
        cmocka_unit_test(losses_refuse_misfits),
        cmocka_unit_test(parts_refuse_bad_settings),
        cmocka_unit_test(methods_refuse_bad_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
