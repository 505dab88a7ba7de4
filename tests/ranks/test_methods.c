/* Every method gives on several ranks what it gives in one process. */
#include <math.h>

#include "graph/graph.h"
#include "tests/ranks/recipes.h"

/* ---- On every rank ---- */

/* Outside the soak, two ranks and four each take one turn in a `period`. */
static bool is_sampled(size_t turn, size_t period)
{
    return sample_or_soak(turn % period == (plait_group_ranks(launched_group()) == 4), true);
}

TEST(every_method_matches_one_process)
{
    for (size_t i = 0; plait_method_name(i); i++)
        if (is_sampled(i, 5))
            check_variant(&(variant){.method = plait_method_name(i)},
                          PLAIT_COMPILE(.device = "reference"));
}

#define SINKHORN                                                                                   \
    {                                                                                              \
        "balance", .choice = "sinkhorn"                                                            \
    }

TEST(so_do_their_options)
{
    static const variant variants[] = {
        {"simclr", .batch = 4, .augmentation = "simclr", .mixed_sizes = true},
        {"simclr", .temperature = 0.01, .accumulate = 2},
        {"byol", .backbone = "vit-tiny", .joint_statistics = true, .drop_path = 0.4},
        {"barlow", .batch = 4, .joint_statistics = true},
        {"moco",
         .settings = {{"local_shuffle", .value = 1},
                      {"empty_queue", .value = 1},
                      {"queue", .value = 12}},
         .adamw = true},
        {"densecl", .settings = {{"local_shuffle", .value = 1}, {"queue", .value = 12}}},
        {"moco", .backbone = "vit-tiny", .batch = 16,
         .settings = {{"bn_groups", .value = 4}, {"queue", .value = 20}}, .drop_path = 0.4},
        {"swav", .settings = {{"queue", .value = 9}}, .local_views = 2},
        {"swav", .settings = {{"sinkhorn_tolerance", .value = 0.01},
                              {"sinkhorn_rounds", .value = 9999},
                              {"epsilon", .value = 0.5}}},
        {"dino", .settings = {{"clip_each", .value = 0.01}}, .local_views = 2, .drop_path = 0.4},
        {"dino", .settings = {SINKHORN}, .local_views = 2, .drop_path = 0.4,
         .joint_statistics = true},
        {"ibot", .batch = 4, .settings = {SINKHORN, {"mask_probability", .value = 0.2}}},
        {"dinov2", .local_views = 2, .augmentation = "dino"},
        {"msn", .local_views = 2, .drop_path = 0.4},
        {"esvit", .local_views = 1},
        {"ijepa", .drop_path = 0.4},
        {"deepcluster", .settings = {{"balance", .choice = "sinkhorn"}}, .mixed_sizes = true},
        {"supervised", .settings = {{"mixup", .value = 0.8}, {"cutmix", .value = 1}}},
        {"supervised", .batch = 4, .settings = {{"mixup", .value = 0.8}},
         .augmentation = "randaugment"},
        {"clip", .backbone = "clip-vit-tiny", .batch = 4, .temperature = 0.01, .accumulate = 2},
    };
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (is_sampled(i, 2))
            check_variant(&variants[i], PLAIT_COMPILE(.device = "reference"));
}

TEST(so_does_generated_code)
{
    static const variant variants[] = {
        {"simclr", .backbone = "mlp"},
        {.method = "moco"},
        {"dinov2", .local_views = 1},
        {"swav", .settings = {{"queue", .value = 9}}},
        {"supervised", .settings = {{"mixup", .value = 0.8}}, .accumulate = 2},
        {.method = "clip"},
    };
    const int count = plait_group_ranks(launched_group()) == 2
                          ? sample_or_soak(1, COUNT_OF(variants))
                          : sample_or_soak(0, 2);
    for (int i = 0; i < count; i++)
        check_variant(&variants[i], PLAIT_COMPILE(.device = "cpu"));
}

/* BEiT's images are read by the first rank only, and DeepCluster's by all. */
TEST(an_epoch_that_fails_on_one_rank_fails_on_all)
{
    static const struct {
        const char *method;
        int rank;
    } failures[] = {{"beit", 0}, {"deepcluster", 0}, {"deepcluster", 1}};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        run *r = run_start(&(variant){.method = failures[i].method},
                           PLAIT_COMPILE(.device = "reference"), launched_group());
        const bool fails = plait_group_rank(launched_group()) == failures[i].rank;
        const plait_image_source *images =
            PLAIT_IMAGE_SOURCE(.count = IMAGES, .read = read_images, .context = fails ? r : NULL);
        assert_status(
            plait_recipe_start_epoch(&r->recipe, r->store, images, 0, &r->options, r->order),
            PLAIT_E_IO, "the disk is gone");
        run_free(r);
    }
}

/* ---- In one process ---- */

TEST(on_two_ranks)
{
    assert_passes_on(2);
}

TEST(on_four_ranks)
{
    assert_passes_on(4);
}

static plait_status build(const variant *v, int ranks)
{
    const plait_recipe recipe = recipe_of(v);
    plait_graph *graph = step_on_ranks(&recipe, ranks);
    const plait_status status = plait_graph_status(graph);
    plait_graph_free(graph);
    return status;
}

TEST(a_batch_that_cannot_be_shared_is_refused)
{
    assert_status(build(&(variant){.method = "byol"}, 3), PLAIT_E_BATCH,
                  "batch is 8, but must be a multiple of the number of ranks, 3");
    assert_status(build(&(variant){.method = "moco"}, 8), PLAIT_E_BATCH, "lower bn_groups");
}

/* The most values that a rank sends to one gather, for each of its 16 samples. */
static int64_t gathered_per_sample(variant v)
{
    enum { RANKS = 2, SHARE = 16 };
    v.batch = RANKS * SHARE;
    const plait_recipe recipe = recipe_of(&v);
    plait_graph *graph = step_on_ranks(&recipe, RANKS);
    assert_ok(plait_graph_status(graph));
    int64_t most = 0;
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        if (n->kind == NODE_COLLECTIVE && n->op == COLLECTIVE_GATHER)
            most = max64(most, node_elements(n));
    }
    plait_graph_free(graph);
    return most / v.batch;
}

TEST(images_and_patches_stay_on_their_ranks)
{
    const variant frugal[] = {
        {"supervised", .settings = {{"mixup", .value = 1}, {"cutmix", .value = 1}}},
        {"moco", .settings = {{"local_shuffle", .value = 1}}},
        {"densecl", .settings = {{"local_shuffle", .value = 1}}},
        {"ibot", .settings = {SINKHORN}},
    };
    for (size_t i = 0; i < COUNT_OF(frugal); i++)
        assert_in_range(gathered_per_sample(frugal[i]), 1, 16);
    assert_int_equal(gathered_per_sample((variant){.method = "moco"}), CHANNELS * SIDE * SIDE);
}

static double first_moco_loss(const char *backbone, int groups, bool local_shuffle)
{
    const variant v = {
        "moco", backbone,
        .settings = {{"bn_groups", .value = groups}, {"local_shuffle", .value = local_shuffle}}};
    run *r = run_start(&v, PLAIT_COMPILE(.device = "reference"), NULL);
    double loss;
    take_step(r, 0);
    assert_ok(plait_plan_read(r->plan, "loss", &loss, sizeof loss));
    if (local_shuffle) {
        int32_t order[BATCH], moved = 0;
        assert_ok(plait_plan_read(r->plan, "shuffle", order, sizeof order));
        for (int i = 0; i < BATCH; i++) {
            assert_int_equal(order[i] / groups, i / groups);
            moved += order[i] != i;
        }
        assert_true(moved > 0);
    }
    run_free(r);
    return loss;
}

/* Without BatchNorm, a shuffle that is undone leaves no trace. */
TEST(a_local_shuffle_changes_only_the_statistics)
{
    assert_near(first_moco_loss("vit-tiny", 4, true), first_moco_loss("vit-tiny", 1, false), 1e-12);
    assert_true(fabs(first_moco_loss(NULL, 4, true) - first_moco_loss(NULL, 4, false)) > 1e-6);
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest on_ranks[] = {
        cmocka_unit_test(every_method_matches_one_process),
        cmocka_unit_test(so_do_their_options),
        cmocka_unit_test(so_does_generated_code),
        cmocka_unit_test(an_epoch_that_fails_on_one_rank_fails_on_all),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_two_ranks),
        cmocka_unit_test(on_four_ranks),
        cmocka_unit_test(a_batch_that_cannot_be_shared_is_refused),
        cmocka_unit_test(images_and_patches_stay_on_their_ranks),
        cmocka_unit_test(a_local_shuffle_changes_only_the_statistics),
    };
    return launched_group() ? run_as_rank(on_ranks, COUNT_OF(on_ranks))
                            : cmocka_run_group_tests(tests, NULL, NULL);
}
