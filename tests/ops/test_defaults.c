/* The published settings, which a comparison with a peer cannot check: it gives both sides the
 * same. And what holds for the settings of every method. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/ops/example.h"

#define ADAMW PLAIT_OPTIMIZER_ADAMW
#define LARS PLAIT_OPTIMIZER_LARS
#define SGD PLAIT_OPTIMIZER_SGD

/* Twice the papers' unit of 256, so that a rate that is scaled shows it. */
static plait_recipe published(const char *method)
{
    plait_recipe r = {.size = sizeof r};
    const plait_task *imagenet = PLAIT_TASK(.channels = 3, .height = 256, .width = 256,
                                            .image_count = 1281167, .batch = 512);
    assert_ok(plait_recipe_defaults(method, NULL, imagenet, &r));
    return r;
}

/* An expected 0 means that the method has no such value, or that its paper has several. */
static void expect(const char *subject, const char *name, double actual, double expected)
{
    if (expected != 0 && !(fabs(actual - expected) <= 1e-12 * expected))
        fail_with("%s's %s is %g, not %g", subject, name, actual, expected);
}

TEST(heads_temperatures_and_averages_are_the_papers)
{
    static const struct {
        const char *method, *policy;
        double hidden, projection, temperature, momentum;
    } papers[] = {
        {"simclr", "simclr", 2048, 128, 0.1, 0},
        {"infonce", "simclr", 0, 0, 0.1, 0},
        {"moco", "moco", 2048, 128, 0.2, 0.999},
        {"mocov3", "byol", 4096, 256, 0.2, 0.99},
        {"densecl", "moco", 2048, 128, 0.2, 0.999},
        {"pixpro", "byol", 4096, 256, 0, 0.99},
        {"byol", "byol", 4096, 256, 0, 0.996},
        {"simsiam", "simsiam", 2048, 2048, 0, 0},
        {"barlow", "byol", 8192, 8192, 0, 0},
        {"vicreg", "byol", 8192, 8192, 0, 0},
        {"msn", "dino", 2048, 256, 0.1, 0.996},
        {"swav", "swav", 2048, 128, 0.1, 0},
        {"dino", "dino", 2048, 256, 0.1, 0.996},
        {"ibot", "dino", 2048, 256, 0.1, 0.996},
        {"dinov2", "dino", 2048, 256, 0.1, 0.992},
        {"esvit", "dino", 2048, 256, 0.1, 0.996},
        {"mae", "mae", 0, 0, 0, 0},
        {"data2vec", "mae", 0, 0, 0, 0.9998},
        {"ijepa", "mae", 0, 0, 0, 0.996},
    };
    for (size_t i = 0; i < COUNT_OF(papers); i++) {
        const plait_recipe r = published(papers[i].method);
        assert_string_equal(r.augmentation, papers[i].policy);
        expect(r.method, "hidden", (double)r.hidden, papers[i].hidden);
        expect(r.method, "projection", (double)r.projection, papers[i].projection);
        expect(r.method, "temperature", r.temperature, papers[i].temperature);
        expect(r.method, "momentum", r.momentum, papers[i].momentum);
        assert_true(r.crop == 224 && r.mean[0] == 0.485 && r.std[2] == 0.225);
    }
    const plait_recipe clip = published("clip");
    assert_true(clip.projection == 512 && clip.temperature == 0.07 && clip.mean[0] == 0.48145466);
    assert_true(published("dinov2").layer_scale == 1e-5 && published("dinov2").registers == 0);
    assert_int_equal(published("mae").positions, PLAIT_POSITIONS_SINCOS);
    assert_string_equal(published("esvit").backbone, "swin-tiny");
}

TEST(optimizers_are_the_papers)
{
    static const struct {
        const char *method;
        plait_optimizer_kind kind;
        double lr, weight_decay;
    } papers[] = {
        {"simclr", LARS, 2 * 0.3, 1e-6},        {"moco", SGD, 0.03, 1e-4},
        {"byol", LARS, 2 * 0.2, 1.5e-6},        {"simsiam", SGD, 2 * 0.05, 1e-4},
        {"dino", ADAMW, 2 * 5e-4, 0.04},        {"mae", ADAMW, 2 * 1.5e-4, 0.05},
        {"jem", PLAIT_OPTIMIZER_ADAM, 1e-4, 0}, {"clip", ADAMW, 5e-4, 0.2},
    };
    for (size_t i = 0; i < COUNT_OF(papers); i++) {
        const plait_recipe r = published(papers[i].method);
        assert_int_equal(r.optimizer, papers[i].kind);
        expect(r.method, "lr", r.lr, papers[i].lr);
        assert_true(r.weight_decay == papers[i].weight_decay);
    }
}

static plait_setting own(const plait_recipe *r, const char *name)
{
    for (const plait_setting *s = r->settings; s->name; s++)
        if (strcmp(s->name, name) == 0)
            return *s;
    fail_with("%s has no %s", r->method, name);
}

TEST(each_methods_own_settings_are_the_papers)
{
    /* clang-format off */
    static const struct {
        const char *method;
        plait_setting settings[8];
    } papers[] = {
#define IS(name, number) {#name, .value = (number)}
        {"moco", {IS(queue, 65536), IS(empty_queue, 0), IS(linear_head, 0)}},
        {"densecl", {IS(queue, 65536), IS(dense_weight, 0.5)}},
        {"clip", {IS(vocabulary, 49408), IS(context, 77), IS(text_width, 512), IS(text_depth, 12),
                  {"activation", .choice = "quick-gelu"}}},
        {"pixpro", {IS(reach, 0.7)}},
        {"simsiam", {IS(bottleneck, 512)}},
        {"barlow", {IS(redundancy, 0.005), IS(decayed_norm, 1)}},
        {"vicreg", {IS(invariance, 25), IS(variance, 25), IS(covariance, 1), IS(decayed_norm, 1)}},
        {"msn", {IS(prototypes, 1024), IS(teacher_temperature, 0.025), IS(sinkhorn_rounds, 3),
                 IS(mask_ratio, 0.15), IS(entropy_weight, 1)}},
        {"swav", {IS(prototypes, 3000), IS(epsilon, 0.05), IS(sinkhorn_rounds, 3),
                  IS(frozen_epochs, 1), IS(global_views, 2), IS(queue, 0)}},
        {"dino", {IS(prototypes, 65536), IS(teacher_temperature, 0.04), IS(centre_momentum, 0.9),
                  IS(decay_growth, 10), IS(clip_each, 3), IS(frozen_epochs, 1), IS(head_norm, 0),
                  {"balance", .choice = "centre"}}},
        {"ibot", {IS(prototypes, 8192), IS(shared_head, 1), IS(mask_probability, 0.5),
                  IS(min_mask_ratio, 0.1), IS(max_mask_ratio, 0.5)}},
        {"dinov2", {IS(koleo_weight, 0.1), IS(shared_head, 0), {"balance", .choice = "sinkhorn"}}},
        {"deepcluster", {IS(clusters, 10000), IS(components, 256), IS(kmeans_rounds, 20),
                         IS(cluster_every, 1), {"balance", .choice = "none"}}},
        {"deepercluster", {IS(cluster_every, 3)}},
        {"mae", {IS(mask_ratio, 0.75), IS(decoder_width, 512), IS(decoder_depth, 8),
                 IS(decoder_heads, 16), IS(raw_pixels, 0), {"mask", .choice = "exact"}}},
        {"simmim", {IS(mask_ratio, 0.6), IS(mask_cell, 32)}},
        {"beit", {IS(codes, 8192), IS(mask_ratio, 75.0 / 196), IS(min_block, 16.0 / 196)}},
        {"data2vec", {IS(top_blocks, 6), IS(beta, 2), IS(mask_ratio, 120.0 / 196)}},
        {"ijepa", {IS(targets, 4), IS(min_target, 0.15), IS(max_target, 0.2), IS(min_context, 0.85),
                   IS(decoder_width, 384), {"distance", .choice = "smooth-l1"}}},
        {"jem", {IS(buffer, 10000), IS(restart, 0.05), IS(sampler_steps, 20), IS(sampler_rate, 1),
                 IS(sampler_noise, 0.01), IS(data_noise, 0.03), IS(energy_penalty, 0)}},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(papers); i++) {
        const plait_recipe r = published(papers[i].method);
        for (size_t j = 0; j < COUNT_OF(papers[i].settings) && papers[i].settings[j].name; j++) {
            const plait_setting expected = papers[i].settings[j], actual = own(&r, expected.name);
            if (expected.choice ? strcmp(actual.choice, expected.choice) != 0
                                : actual.value != expected.value)
                fail_with("%s's %s is not the paper's", r.method, expected.name);
        }
    }
}

TEST(local_crops_are_the_papers)
{
    const plait_recipe dino = published("dino"), swav = published("swav");
    assert_true(dino.local_views == 6 && swav.local_views == 6);
    assert_true(dino.local_crop == 96 && swav.local_crop == 96);
    assert_true(dino.local_area == 0.05 && dino.min_area == 0.4);
    assert_true(swav.local_area == 0.05 && swav.min_area == 0.14);
    assert_int_equal(published("msn").local_views, 10);
}

TEST(policies_are_the_papers)
{
    static const struct {
        const char *name;
        double min_area, jitter, strength, saturation, hue, grey, blur, second_blur,
            second_solarize;
    } papers[] = {
        {"simclr", 0.08, 0.8, 0.8, 0.8, 0.2, 0.2, 0.5, 0, 0},
        {"swav", 0.14, 0.8, 0.8, 0.8, 0.2, 0.2, 0.5, 0, 0},
        {"moco", 0.2, 0.8, 0.4, 0.4, 0.1, 0.2, 0.5, 0, 0},
        {"simsiam", 0.2, 0.8, 0.4, 0.4, 0.1, 0.2, 0.5, 0, 0},
        {"byol", 0.08, 0.8, 0.4, 0.2, 0.1, 0.2, 1, 0.1, 0.2},
        {"dino", 0.4, 0.8, 0.4, 0.2, 0.1, 0.2, 1, 0.1, 0.2},
        {"mae", 0.2, 0, 0, 0, 0, 0, 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(papers); i++) {
        plait_augment_options o = *PLAIT_AUGMENT();
        assert_ok(plait_augment_policy(papers[i].name, 224, 224, &o));
        assert_true(o.crop == PLAIT_CROP_RESIZED && o.min_area == papers[i].min_area);
        assert_true(o.max_area == 1 && o.max_ratio == 4.0 / 3 && o.flip == 0.5);
        assert_true(o.jitter == papers[i].jitter && o.random_order == (o.jitter > 0));
        expect(papers[i].name, "brightness", o.brightness, papers[i].strength);
        expect(papers[i].name, "contrast", o.contrast, papers[i].strength);
        assert_true(o.saturation == papers[i].saturation && o.hue == papers[i].hue);
        assert_true(o.grey == papers[i].grey && o.blur == papers[i].blur && o.solarize == 0);
        assert_true(o.asymmetric == (papers[i].second_blur > 0));
        assert_true(o.second_blur == papers[i].second_blur &&
                    o.second_solarize == papers[i].second_solarize);
    }
}

/* ---- Initial weights ---- */

static plait_recipe small(const char *method)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults(method, NULL, PLAIT_TASK(.batch = 4), &r));
    r.local_views = strcmp(method, "msn") == 0; /* so that their settings count */
    return r;
}

static double initial_deviation(plait_recipe r, const char *name)
{
    example *e = example_new(PLAIT_F32);
    plait_shape shape;
    r.embed_dim = 2, r.depth = 1, r.hidden = 96;
    plait_recipe_step(e->graph, &r);
    example_compile(e, "reference");
    assert_ok(plait_store_describe(e->store, name, NULL, &shape));
    const double *weights = example_read(e, name);
    double squares = 0;
    for (int64_t i = 0; i < plait_shape_count(shape); i++)
        squares += weights[i] * weights[i];
    example_free(e);
    return sqrt(squares / (double)plait_shape_count(shape));
}

TEST(heads_start_as_published)
{
    plait_recipe plain = small("simclr");
    assert_near(initial_deviation(plain, "online.projector.fc2.weight"), sqrt(1.0 / 3 / 96), 2e-3);
    assert_ok(plait_recipe_set(&plain, (plait_setting){"plain_heads", .value = 1}));
    assert_near(initial_deviation(plain, "online.projector.fc2.weight"), sqrt(2.0 / 96), 4e-3);
    assert_near(initial_deviation(small("dino"), "online.projector.fc2.weight"), 0.02, 1e-3);
}

/* ---- Every method ---- */

static plait_status build(plait_recipe r)
{
    plait_graph *graph = plait_graph_new();
    plait_recipe_step(graph, &r);
    const plait_status status = plait_graph_status(graph);
    plait_graph_free(graph);
    return status;
}

static void assert_refused(plait_status status, const plait_recipe *r, const char *name,
                           double value)
{
    char words[96];
    (void)snprintf(words, sizeof words, "%s is %g, but must be ", name, value);
    if (status == PLAIT_OK || !strstr(plait_last_error(), words))
        fail_with("%s should say \"%s\", not: %s", r->method, words,
                  status == PLAIT_OK ? "nothing" : plait_last_error());
}

static const double NEVER_VALID[] = {-1, INFINITY, NAN};

TEST(every_own_setting_is_refused_with_its_name_value_and_range)
{
    for (size_t m = 0; plait_method_name(m); m++) {
        const plait_recipe usual = small(plait_method_name(m));
        for (size_t i = 0; usual.settings[i].name; i++) {
            plait_recipe r = usual;
            plait_setting *s = &r.settings[i];
            for (size_t v = 0; !s->choice && v < COUNT_OF(NEVER_VALID); v++) {
                s->value = NEVER_VALID[v];
                assert_refused(build(r), &r, s->name, s->value);
                assert_contains(plait_last_error(), "within ");
            }
            s->choice = "other";
            assert_status(build(r), PLAIT_E_ARGUMENT, s->name);
        }
    }
}

#define REFUSES(method, field, value, error)                                                       \
    do {                                                                                           \
        plait_recipe r = small(method);                                                            \
        r.field = (value);                                                                         \
        const plait_status status = build(r);                                                      \
        assert_refused(status, &r, #field, (double)r.field);                                       \
        assert_int_equal(status, PLAIT_E_##error);                                                 \
    } while (0)

TEST(every_method_refuses_the_shared_settings_that_it_uses)
{
    static const char *const tempered[] = {"simclr",  "infonce", "moco",  "mocov3",
                                           "densecl", "msn",     "swav",  "dino",
                                           "dinov2",  "ibot",    "esvit", "clip"};
    static const char *const averaged[] = {"moco", "mocov3", "densecl",  "pixpro",
                                           "byol", "msn",    "dino",     "dinov2",
                                           "ibot", "esvit",  "data2vec", "ijepa"};
    for (const double *bad = NEVER_VALID; bad < NEVER_VALID + COUNT_OF(NEVER_VALID); bad++) {
        for (size_t m = 0; m < COUNT_OF(tempered); m++)
            REFUSES(tempered[m], temperature, *bad, TEMPERATURE);
        for (size_t m = 0; m < COUNT_OF(averaged); m++)
            REFUSES(averaged[m], momentum, *bad, MOMENTUM);
    }
    for (size_t m = 0; plait_method_name(m); m++) {
        const char *method = plait_method_name(m);
        REFUSES(method, batch, 1, BATCH);
        REFUSES(method, height, 0, IMAGE_SIZE);
        REFUSES(method, channels, 0, EMPTY);
        REFUSES(method, lr, NAN, ARGUMENT);
        REFUSES(method, weight_decay, -1, ARGUMENT);
        REFUSES(method, accumulate, 0, ARGUMENT);
        REFUSES(method, flip, 1.5, ARGUMENT);
        REFUSES(method, min_area, 0, IMAGE_SIZE);
    }
    REFUSES("dino", local_views, -1, CROP_COUNT);
    REFUSES("msn", local_crop, -1, IMAGE_SIZE);
    REFUSES("msn", local_area, NAN, IMAGE_SIZE);
    REFUSES("msn", local_area, 0.9, IMAGE_SIZE);
}

TEST(every_method_can_accumulate)
{
    for (size_t m = 0; plait_method_name(m); m++) {
        plait_graph *graph = plait_graph_new();
        plait_recipe r = small(plait_method_name(m));
        r.accumulate = 2;
        plait_recipe_step(graph, &r);
        assert_ok(plait_graph_status(graph));
        bool counts = false;
        plait_state_info state = {.size = sizeof state};
        for (size_t at = 0; plait_scope_next_state(plait_scope_root(graph), &at, &state);)
            counts |= strcmp(state.name, "optimizer.accumulated_steps") == 0;
        if (!counts)
            fail_with("%s ignores accumulate", r.method);
        plait_graph_free(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heads_temperatures_and_averages_are_the_papers),
        cmocka_unit_test(optimizers_are_the_papers),
        cmocka_unit_test(each_methods_own_settings_are_the_papers),
        cmocka_unit_test(local_crops_are_the_papers),
        cmocka_unit_test(policies_are_the_papers),
        cmocka_unit_test(heads_start_as_published),
        cmocka_unit_test(every_own_setting_is_refused_with_its_name_value_and_range),
        cmocka_unit_test(every_method_refuses_the_shared_settings_that_it_uses),
        cmocka_unit_test(every_method_can_accumulate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
