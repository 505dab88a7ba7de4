/* What the clustering and distillation methods refuse, and DeepCluster's work between epochs. */
#include <math.h>
#include <string.h>

#include "tests/ops/example.h"

enum { IMAGES = 24, SIDE = 16, BATCH = 4, PIXELS = SIDE * SIDE };

static plait_recipe tiny(const char *method, const char *backbone)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(
        method, backbone,
        PLAIT_TASK(.height = SIDE, .width = SIDE, .image_count = IMAGES, .batch = BATCH), &recipe));
    return recipe;
}

static plait_status build(plait_recipe recipe, const char *setting, double value)
{
    plait_status status =
        setting ? plait_recipe_set(&recipe, (plait_setting){setting, .value = value}) : PLAIT_OK;
    plait_graph *graph = plait_graph_new();
    if (status == PLAIT_OK) {
        plait_recipe_step(graph, &recipe);
        status = plait_graph_status(graph);
    }
    plait_graph_free(graph);
    return status;
}

TEST(bad_settings_are_refused_by_name)
{
    static const struct {
        const char *method, *setting;
        double value;
        plait_status status;
    } cases[] = {
        {"dino", "global_views", 0, PLAIT_E_CROP_COUNT},
        {"dino", "global_views", 1, PLAIT_E_CROP_COUNT},
        {"swav", "global_views", 1, PLAIT_E_CROP_COUNT},
        {"esvit", "global_views", 1, PLAIT_E_CROP_COUNT},
        {"dino", "prototypes", 1, PLAIT_E_PROTOTYPES},
        {"dino", "teacher_temperature", 0, PLAIT_E_TEMPERATURE},
        {"dino", "centre_momentum", NAN, PLAIT_E_MOMENTUM},
        {"swav", "epsilon", INFINITY, PLAIT_E_TEMPERATURE},
        {"msn", "mask_ratio", 1, PLAIT_E_MASK_RATIO},
        {"msn", "entropy_weight", -1, PLAIT_E_LOSS_WEIGHT},
        {"ibot", "min_mask_ratio", 0.6, PLAIT_E_MASK_RATIO},
        {"ibot", "patch_weight", INFINITY, PLAIT_E_LOSS_WEIGHT},
        {"dinov2", "koleo_weight", -0.1, PLAIT_E_LOSS_WEIGHT},
        {"deepcluster", "clusters", IMAGES + 1, PLAIT_E_PROTOTYPES},
        {"deepercluster", "sub_clusters", IMAGES + 1, PLAIT_E_PROTOTYPES},
        {"jem", "buffer", BATCH - 1, PLAIT_E_QUEUE_CAPACITY},
        {"jem", "energy_weight", NAN, PLAIT_E_LOSS_WEIGHT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plait_recipe recipe = tiny(cases[i].method, NULL);
        recipe.local_views = 0;
        assert_status(build(recipe, cases[i].setting, cases[i].value), cases[i].status,
                      cases[i].setting);
    }
    assert_status(build(tiny("swav", NULL), "queue", BATCH - 1), PLAIT_E_QUEUE_CAPACITY, "is 3");
    assert_status(build(tiny("ibot", "tiny-conv"), NULL, 0), PLAIT_E_ARGUMENT,
                  "a token for each patch");
    assert_status(build(tiny("msn", "tiny-conv"), "mask_ratio", 0.1), PLAIT_E_MASK_RATIO,
                  "must be 0");
    assert_ok(build(tiny("msn", "tiny-conv"), "mask_ratio", 0));

    plait_recipe recipe = tiny("msn", NULL);
    recipe.temperature = -1;
    assert_status(build(recipe, NULL, 0), PLAIT_E_TEMPERATURE, "temperature is -1");
}

/* ---- Between epochs ---- */

typedef struct {
    example *e;
    plait_recipe recipe;
    uint8_t images[IMAGES][PIXELS];
    int64_t order[IMAGES];
} run;

/* The first half of the images are alike, and the rest form three more kinds, of four each. */
static int kind_of(int64_t image)
{
    return image < 12 ? 0 : (int)(image - 8) / 4;
}

static void start_run(run *r, plait_recipe recipe)
{
    *r = (run){.e = example_new(PLAIT_F32), .recipe = recipe};
    r->recipe.embed_dim = 2;
    for (int i = 0; i < IMAGES; i++)
        for (int p = 0; p < PIXELS; p++)
            r->images[i][p] = p / (PIXELS / 4) == kind_of(i) ? 250 : 0;
    plait_recipe_step(r->e->graph, &r->recipe);
    example_compile(r->e, "reference");
}

static void start_epoch(run *r, int64_t epoch)
{
    assert_ok(plait_recipe_start_epoch(&r->recipe, r->e->store,
                                       PLAIT_IMAGE_SOURCE(.count = IMAGES, .pixels = r->images[0]),
                                       epoch, PLAIT_COMPILE(.device = "reference"), r->order));
}

static double step_on(run *r, const int64_t indices[BATCH])
{
    assert_ok(plait_plan_bind(r->e->plan, "images", r->images, BATCH * sizeof *r->images));
    assert_ok(plait_plan_bind(r->e->plan, "indices", indices, BATCH * sizeof *indices));
    assert_ok(plait_plan_step(r->e->plan));
    return *example_read(r->e, "loss");
}

static void assert_kinds_are_clusters(run *r)
{
    const double *labels = example_read(r->e, "clusters.labels");
    int visits[4] = {0};
    for (int i = 0; i < IMAGES; i++) {
        for (int other = 0; other < i; other++)
            assert_int_equal(labels[i] == labels[other], kind_of(i) == kind_of(other));
        visits[kind_of(r->order[i])]++;
    }
    for (int kind = 0; kind < 4; kind++)
        assert_int_equal(visits[kind], IMAGES / 4);
}

TEST(deepcluster_labels_samples_evenly_and_resets_its_classifier)
{
    static const char BIAS[] = "online.classifier.cluster.bias";
    static const char MOMENT[] = "optimizer.online.classifier.cluster.bias.exp_avg";
    const int64_t first[BATCH] = {0, 1, 2, 3};
    run r;
    plait_recipe recipe = tiny("deepcluster", NULL);
    assert_ok(plait_recipe_set(&recipe, (plait_setting){"cluster_every", .value = 2}));
    start_run(&r, recipe);
    assert_true(isnan(step_on(&r, first)));
    start_epoch(&r, 0);
    assert_kinds_are_clusters(&r);
    assert_true(isnan(step_on(&r, (int64_t[]){0, 1, 2, IMAGES})));
    assert_near(step_on(&r, first), log(4), 1e-6);

    /* Starting the same epoch again, as a resumed run does, changes nothing. */
    int64_t order[IMAGES];
    memcpy(order, r.order, sizeof order);
    start_epoch(&r, 0);
    assert_memory_equal(r.order, order, sizeof order);
    start_epoch(&r, 1);
    assert_memory_not_equal(r.order, order, sizeof order);
    assert_true(*example_read(r.e, BIAS) != 0 && *example_read(r.e, MOMENT) != 0);
    start_epoch(&r, 2);
    assert_true(*example_read(r.e, BIAS) == 0 && *example_read(r.e, MOMENT) == 0);
    example_free(r.e);
}

/* The largest cluster, when the images of a kind differ a little. */
static int largest_cluster(bool balanced)
{
    run r;
    plait_recipe recipe = tiny("deepcluster", NULL);
    const plait_setting balance = {"balance", .choice = balanced ? "sinkhorn" : "none"};
    assert_ok(plait_recipe_set(&recipe, balance));
    assert_ok(plait_recipe_set(&recipe, (plait_setting){"components", .value = 4}));
    start_run(&r, recipe);
    for (int i = 0; i < IMAGES; i++)
        memset(r.images[i], 10 * i * i / IMAGES, (size_t)i * i / 4);
    start_epoch(&r, 0);
    const double *labels = example_read(r.e, "clusters.labels");
    int sizes[4] = {0}, largest = 0;
    for (int i = 0; i < IMAGES; i++)
        largest = (int)fmax(largest, ++sizes[(int)labels[i]]);
    example_free(r.e);
    return largest;
}

TEST(balanced_labels_even_the_clusters_out)
{
    assert_in_range(largest_cluster(true), IMAGES / 4, largest_cluster(false) - 1);
}

TEST(deepercluster_splits_each_coarse_cluster)
{
    run r;
    plait_recipe recipe = tiny("deepercluster", NULL);
    assert_ok(plait_recipe_set(&recipe, (plait_setting){"coarse_clusters", .value = 2}));
    start_run(&r, recipe);
    start_epoch(&r, 0);
    assert_kinds_are_clusters(&r);
    assert_near(step_on(&r, r.order), log(2 * 4) + log(4), 1e-6);
    example_free(r.e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_settings_are_refused_by_name),
        cmocka_unit_test(deepcluster_labels_samples_evenly_and_resets_its_classifier),
        cmocka_unit_test(balanced_labels_even_the_clusters_out),
        cmocka_unit_test(deepercluster_splits_each_coarse_cluster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
