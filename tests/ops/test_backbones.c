/* Every backbone: its sizes, a small instance on each back end, and the full one as PTX. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/text.h"
#include "ptx/ptx.h"
#include "runtime/plan.h"
#include "tests/ops/agreement.h"
#include "tests/ptx/assembler.h"

enum { MAX_BACKBONES = 64 };

static plait_tensor images(example *e, int64_t count, int64_t channels, int64_t side)
{
    return plait_input(e->graph, "images", e->dtype, PLAIT_SHAPE(count, channels, side, side));
}

static int64_t count_parameters(const example *e)
{
    int64_t count = 0;
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(e->net, &cursor, &state);)
        count += state.parameter ? plait_shape_count(plait_shape_of(state.tensor)) : 0;
    return count;
}

/* ---- Sizes ---- */

TEST(published_sizes_are_timms)
{
    static const struct {
        const char *name;
        int64_t parameters, width;
        int stages;
    } published[] = {
        {"resnet18", 11176512, 512, 4},          {"resnet34", 21284672, 512, 4},
        {"resnet50", 23508032, 2048, 4},         {"convnext-tiny", 27820128, 768, 4},
        {"efficientnetv2-s", 20177488, 1280, 6}, {"mobilenet", 3206976, 1024, 5},
    };
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        example *e = example_new(PLAIT_F32);
        plait_features f = {.size = sizeof f};
        plait_backbone_features(e->net, published[i].name, images(e, 2, 3, 224), NULL, &f);
        assert_int_equal(count_parameters(e), published[i].parameters);
        assert_int_equal(plait_dim(f.pooled, 1), published[i].width);
        assert_int_equal(f.stage_count, published[i].stages);
        assert_true(f.rows == 7 && f.columns == 7);
        example_free(e);
    }
}

TEST(so_are_clips)
{
    static const struct {
        const char *name;
        int64_t parameters;
    } published[] = {
        {"clip-vit-b32", 87456000}, {"clip-vit-b16", 85799424}, {"clip-vit-l14", 303179776}};
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        example *e = example_new(PLAIT_F32);
        plait_backbone(e->net, published[i].name, images(e, 2, 3, 224), NULL);
        assert_int_equal(count_parameters(e), published[i].parameters);
        example_free(e);
    }
}

TEST(every_backbone_takes_small_grey_images)
{
    for (size_t i = 0; plait_backbone_name(i); i++) {
        example *e = example_new(PLAIT_F32);
        plait_features f = {.size = sizeof f};
        plait_backbone_features(e->net, plait_backbone_name(i), images(e, 2, 1, 28), NULL, &f);
        assert_ok(plait_graph_status(e->graph));
        assert_int_equal(plait_shape_of(f.pooled).rank, 2);
        assert_int_equal(plait_dim(f.tokens, 1), f.rows * f.columns);
        assert_true(f.stage_count > 0);
        example_free(e);
    }
}

static int64_t stem_kernel(int64_t side, const plait_backbone_options *options)
{
    example *e = example_new(PLAIT_F32);
    plait_backbone(e->net, "resnet18", images(e, 2, 3, side), options);
    plait_state_info first = {.size = sizeof first};
    assert_true(plait_scope_next_state(e->net, &(size_t){0}, &first));
    const int64_t taps = plait_dim(first.tensor, -1);
    example_free(e);
    return taps;
}

TEST(the_stem_follows_the_image_size)
{
    assert_int_equal(stem_kernel(64, NULL), 3);
    assert_int_equal(stem_kernel(65, NULL), 7);
    assert_int_equal(stem_kernel(32, PLAIT_BACKBONE(.image_size = 224)), 7);
    assert_int_equal(stem_kernel(96, PLAIT_BACKBONE(.stem = PLAIT_STEM_SMALL)), 3);
}

TEST(crops_share_the_weights_and_the_width)
{
    for (size_t i = 0; plait_backbone_name(i); i++) {
        const char *name = plait_backbone_name(i);
        if (strcmp(name, "mlp") == 0) /* it has a weight for each pixel */
            continue;
        example *e = example_new(PLAIT_F32);
        const plait_backbone_options *options = PLAIT_BACKBONE(.image_size = 224);
        const plait_tensor whole = images(e, 2, 3, 224);
        const plait_tensor a = plait_backbone(e->net, name, whole, options);
        const int64_t parameters = count_parameters(e);
        const int64_t side = strcmp(name, "clip-vit-l14") == 0 ? 98 : 96; /* whole patches */
        const plait_tensor b =
            plait_backbone(e->net, name, plait_resize(whole, side, side, NULL), options);
        assert_ok(plait_graph_status(e->graph));
        assert_int_equal(plait_dim(a, 1), plait_dim(b, 1));
        assert_int_equal(count_parameters(e), parameters);
        example_free(e);
    }
}

TEST(without_norms_there_are_no_statistics)
{
    for (size_t i = 0; plait_backbone_name(i); i++) {
        example *e = example_new(PLAIT_F32);
        plait_backbone(e->net, plait_backbone_name(i), images(e, 1, 1, 28),
                       PLAIT_BACKBONE(.no_norm = true));
        assert_ok(plait_graph_status(e->graph));
        plait_state_info state = {.size = sizeof state};
        for (size_t cursor = 0; plait_scope_next_state(e->net, &cursor, &state);)
            assert_true(state.parameter);
        example_free(e);
    }
}

static void check_refused(const char *name, int64_t side, const plait_backbone_options *options,
                          plait_status status, const char *words)
{
    example *e = example_new(PLAIT_F32);
    plait_backbone_options o = *options;
    o.kept = o.kept.id ? plait_iota(e->graph, PLAIT_I32, 2) : o.kept;
    plait_features f = {.size = sizeof f};
    plait_backbone_features(e->net, name, images(e, 2, 1, side), &o, &f);
    assert_status(plait_graph_status(e->graph), status, words);
    assert_true(!plait_valid(f.pooled) && f.pooled.graph == e->graph && f.stage_count == 0);
    example_free(e);
}

#define REFUSED(status, words, name, side, ...)                                                    \
    check_refused(name, side, PLAIT_BACKBONE(__VA_ARGS__), PLAIT_E_##status, words)

TEST(bad_settings_are_refused)
{
    REFUSED(FEATURE_DIM, "width is -1", "resnet18", 28, .width = -1);
    REFUSED(ARGUMENT, "depth is 65", "resnet18", 28, .depth = 65);
    REFUSED(ARGUMENT, "drop_path is 1, but must be within [0, 1)", "resnet18", 28, .drop_path = 1);
    REFUSED(ARGUMENT, "layer_scale is nan", "convnext-tiny", 28, .layer_scale = NAN);
    REFUSED(ARGUMENT, "stem is 3", "mobilenet", 28, .stem = 3);
    REFUSED(ARGUMENT, "resnet18 has no patches", "resnet18", 28, .kept.id = 1);
    REFUSED(IMAGE_SIZE, "at least 32", "convnext-tiny", 28, .stem = PLAIT_STEM_LARGE);
    REFUSED(IMAGE_SIZE, "image_size is -1", "tiny-conv", 28, .image_size = -1);
    REFUSED(LIMIT, "elements", "tiny-conv", 28, .depth = 64);
}

/* ---- Layouts ---- */

/* The sizes tell the axes apart: only stored maps hold a multiple of 13 elements, and channels come
 * in eights where the sides of the early maps do not. */
static void assert_channels_last(const char *name)
{
    enum { BATCH = 13, CHANNELS = 8, SIDE = 70 };
    example *e = example_new(PLAIT_F32);
    const plait_tensor y = plait_backbone(e->net, name, images(e, BATCH, CHANNELS, SIDE),
                                          PLAIT_BACKBONE(.depth = 1, .drop_path = 0.1));
    plait_minimize(plait_mean(plait_mul(y, y), PLAIT_ALL_AXES), PLAIT_SGD(.lr = 0.1));
    assert_ok(plait_compile(e->graph, NULL, PLAIT_COMPILE(.device = "cpu"), &e->plan));
    const plan *p = e->plan->plan;
    int maps = 0;
    for (const plan_buffer *b = p->buffers.at; b < p->buffers.at + p->buffers.count; b++) {
        const node *n = graph_node(p->graph, b->node);
        if (b->kind != BUFFER_TEMPORARY || n->rank < 4 || node_elements(n) % BATCH ||
            node_elements(n) < BATCH * SIDE)
            continue;
        int last = n->rank - 1;
        while (n->dims[last] == 1)
            last--;
        if (n->dims[last] % CHANNELS)
            fail_with("%s stores %s", name, shape_format(node_shape(n)).text);
        maps++;
    }
    assert_true(maps > 0);
    example_free(e);
}

TEST(maps_are_stored_with_their_channels_last)
{
    assert_channels_last("resnet50");
    assert_channels_last("convnext-tiny");
    assert_channels_last("efficientnetv2-s");
}

/* ---- Back ends ---- */

static void small_instance(example *e, const void *name)
{
    const plait_backbone_options *small =
        PLAIT_BACKBONE(.stem = PLAIT_STEM_LARGE, .width = 4, .depth = 1, .heads = 1, .patch = 2,
                       .drop_path = 0.2);
    keep_gradients(e, plait_backbone(e->net, name, given(e, PLAIT_SHAPE(8, 1, 16, 16)), small));
}

static void check_simulated(void **name)
{
    assert_agrees("cuda", PLAIT_F32, small_instance, *name);
    if (sample_or_soak(false, true))
        assert_agrees("cuda", PLAIT_F64, small_instance, *name);
}

static void check_cpu(void **name)
{
    assert_agrees("cpu", PLAIT_F32, small_instance, *name);
    if (sample_or_soak(false, true))
        assert_agrees("cpu", PLAIT_F64, small_instance, *name);
}

static void assert_assembles(const plait_graph *graph, int sm)
{
    require_assembler(sm);
    char device[16];
    (void)snprintf(device, sizeof device, "sm_%d", sm);
    plait_plan *compiled;
    assert_ok(plait_compile(graph, NULL, PLAIT_COMPILE(.device = device), &compiled));
    const assembly a = assemble(compiled, sm);
    plait_plan_free(compiled);
    print_message("%s: %d entries, at most %d registers, %d local bytes\n", device, a.entries,
                  a.most_registers, (int)a.local_bytes);
    assert_true(a.accepted && a.entries > 0 && a.local_bytes == 0);
}

/* A whole training step at the published size. PLAIT_TEST_SM picks one architecture. */
static void check_assembled(void **name)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor features =
        plait_backbone(e->net, *name, images(e, 32, 3, 224), PLAIT_BACKBONE(.drop_path = 0.1));
    const plait_tensor logits =
        plait_linear(plait_scope_child(e->net, "classes"), features, 1000, NULL);
    const plait_tensor labels = plait_input(e->graph, "labels", PLAIT_I32, PLAIT_SHAPE(32));
    plait_minimize(plait_cross_entropy(logits, labels), PLAIT_ADAMW(.weight_decay = 0.05));
    const char *only = getenv("PLAIT_TEST_SM");
    for (int i = 0; i < PTX_ARCHITECTURES; i++)
        if (!only || strtol(only, NULL, 10) == ptx_architectures[i].sm)
            assert_assembles(e->graph, ptx_architectures[i].sm);
    example_free(e);
}

/* Each takes seconds to compile, so the rest wait for a soak. */
static const char *sampled_name(size_t position)
{
    return position == 0 ? "resnet18" : NULL;
}

/* Runs `check` as a test for each of the backbones list(0), list(1), ... */
static int for_each(const char *list(size_t), const char *what, CMUnitTestFunction check)
{
    char names[MAX_BACKBONES][64];
    struct CMUnitTest tests[MAX_BACKBONES];
    size_t count = 0;
    for (const char *name; count < MAX_BACKBONES && (name = list(count)); count++) {
        (void)snprintf(names[count], sizeof names[count], "%s %s", name, what);
        tests[count] = (struct CMUnitTest){names[count], check, .initial_state = (void *)name};
    }
    return _cmocka_run_group_tests(what, tests, count, NULL, NULL);
}

/* An argument picks tests by a pattern, such as "resnet50 *". */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_sizes_are_timms),
        cmocka_unit_test(so_are_clips),
        cmocka_unit_test(every_backbone_takes_small_grey_images),
        cmocka_unit_test(the_stem_follows_the_image_size),
        cmocka_unit_test(crops_share_the_weights_and_the_width),
        cmocka_unit_test(without_norms_there_are_no_statistics),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(maps_are_stored_with_their_channels_last),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    const bool soak = sample_or_soak(false, true);
    failed += for_each(plait_backbone_name, "simulated", check_simulated);
    failed += for_each(soak ? plait_backbone_name : sampled_name, "on the CPU", check_cpu);
    if (soak)
        failed += for_each(plait_backbone_name, "assembled", check_assembled);
    return failed;
}
