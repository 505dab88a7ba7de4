#include "tests/ranks/recipes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/text.h"

static const double TOLERANCE = 1e-10;
/* A result that should be zero, such as the gradient of a bias before a norm, is all rounding. So
 * none is measured against less than this share of the largest gradient. */
static const double LEAST_SHARE = 1e-3;
/* In bf16, a sum in another order can round a whole place the other way. */
static const double NARROW_TOLERANCE = 0x1p-8, NARROW_LEAST_SHARE = 0.1;

/* ---- Recipes ---- */

static bool has_setting(const char *method, const char *name)
{
    return !plait_setting_describe(method, name,
                                   &(plait_setting_info){.size = sizeof(plait_setting_info)});
}

static void shrink(plait_recipe *r)
{
    static const plait_setting small[] = {
        {"bn_groups", .value = 2},     {"clusters", .value = 3},      {"sub_clusters", .value = 2},
        {"codes", .value = 4},         {"components", .value = 3},    {"kmeans_rounds", .value = 2},
        {"sampler_steps", .value = 2}, {"buffer", .value = 11},       {"decoder_width", .value = 8},
        {"vocabulary", .value = 9},    {"context", .value = CONTEXT}, {"text_width", .value = 8}};
    for (size_t i = 0; i < COUNT_OF(small); i++)
        if (has_setting(r->method, small[i].name))
            assert_ok(plait_recipe_set(r, small[i]));
    r->embed_dim = r->hidden = 8;
    r->depth = strcmp(r->backbone, "tiny-conv") == 0 ? 2 : 1;
    r->heads = 2;
    r->patch = r->patch ? 2 : 0;
    r->projection = 6;
    r->local_crop = SIDE / 2;
}

/* AdamW makes a step of a gradient that is only rounding, so most train by SGD. */
plait_recipe recipe_of(const variant *v)
{
    plait_recipe r = {.size = sizeof r};
    const plait_task *task =
        PLAIT_TASK(.channels = CHANNELS, .height = SIDE, .width = SIDE, .image_count = IMAGES,
                   .classes = CLASSES, .batch = v->batch ? v->batch : BATCH,
                   .augmentation = v->augmentation);
    assert_ok(plait_recipe_defaults(v->method, NULL, task, &r));
    r.backbone = v->backbone ? v->backbone : r.backbone;
    shrink(&r);
    for (size_t i = 0; i < COUNT_OF(v->settings) && v->settings[i].name; i++)
        assert_ok(plait_recipe_set(&r, v->settings[i]));
    r.precision = v->narrow ? PLAIT_PRECISION_BF16 : PLAIT_PRECISION_F64;
    r.expose = true;
    r.optimizer = v->adamw ? PLAIT_OPTIMIZER_ADAMW : PLAIT_OPTIMIZER_SGD;
    r.local_views = v->local_views;
    r.accumulate = v->accumulate ? v->accumulate : 1;
    r.drop_path = v->drop_path;
    r.depth += r.drop_path > 0; /* the first block is never dropped */
    r.temperature = v->temperature > 0 ? v->temperature : r.temperature;
    r.joint_statistics = v->joint_statistics;
    r.mixed_sizes = v->mixed_sizes;
    return r;
}

plait_graph *step_on_ranks(const plait_recipe *recipe, int ranks)
{
    plait_graph *graph = plait_graph_new();
    plait_graph_set_ranks(graph, ranks);
    plait_recipe_step(graph, recipe);
    return graph;
}

/* ---- Data ---- */

typedef struct {
    uint8_t pixels[IMAGES][CHANNELS * SIDE * SIDE];
    int32_t sizes[IMAGES][2], labels[IMAGES], tokens[IMAGES][CONTEXT];
    int64_t indices[IMAGES];
} samples;

static void paint(samples *s, int64_t row, int64_t image)
{
    for (size_t i = 0; i < sizeof s->pixels[row]; i++)
        s->pixels[row][i] = (uint8_t)(127 + 127 * sin((double)(image + 1) * (double)(i * i) / 50));
    s->sizes[row][0] = SIDE - (int32_t)(image % 3);
    s->sizes[row][1] = SIDE - (int32_t)(image % 2);
    s->labels[row] = (int32_t)(image % CLASSES);
    s->indices[row] = image;
    for (int64_t i = 0; i < CONTEXT; i++)
        s->tokens[row][i] = (int32_t)((image % 5 + 1) * (i + 1) % 9);
}

plait_status read_images(void *context, int64_t first, int64_t count, uint8_t *pixels,
                         int32_t *sizes)
{
    samples s;
    assert_in_range(first, 0, IMAGES - count);
    for (int64_t i = 0; i < count; i++)
        paint(&s, i, first + i);
    memcpy(pixels, s.pixels, (size_t)count * sizeof *s.pixels);
    memcpy(sizes, s.sizes, (size_t)count * sizeof *s.sizes);
    return context ? plait_fail(PLAIT_E_IO, "the disk is gone") : PLAIT_OK;
}

/* ---- A run, and the record of all its results ---- */

run *run_start(const variant *v, const plait_compile_options *options, plait_group *group)
{
    run *r = checked_calloc(1, sizeof *r);
    r->recipe = recipe_of(v);
    r->options = *options;
    r->options.threads = 1;
    r->options.group = group;
    for (int64_t i = 0; i < IMAGES; i++)
        r->order[i] = i * 7 % IMAGES;
    plait_graph *graph = step_on_ranks(&r->recipe, plait_group_ranks(group));
    assert_ok(plait_store_new(5, &r->store));
    assert_ok(plait_compile(graph, r->store, &r->options, &r->plan));
    plait_graph_free(graph);
    return r;
}

void run_free(run *r)
{
    plait_plan_free(r->plan);
    plait_store_free(r->store);
    arena_free(&r->memory);
    free(r);
}

static void add_entry(run *r, const char *name, plait_dtype dtype, const void *raw, int64_t count)
{
    assert_true(r->count < MOST_ENTRIES);
    double *values = ARENA_NEW(&r->memory, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = dtype == PLAIT_F64   ? ((const double *)raw)[i]
                    : dtype == PLAIT_F32 ? ((const float *)raw)[i]
                    : dtype == PLAIT_I64 ? (double)((const int64_t *)raw)[i]
                                         : ((const int32_t *)raw)[i];
    r->entries[r->count++] = (entry){arena_string(&r->memory, name), count, values};
}

/* False if there is none of that name. */
static bool record_output(run *r, const char *name)
{
    plait_dtype dtype;
    plait_shape shape;
    if (plait_plan_describe_output(r->plan, name, &dtype, &shape))
        return false;
    const int64_t count = plait_shape_count(shape);
    void *raw = ARENA_NEW(&r->memory, double, count);
    assert_ok(plait_plan_read(r->plan, name, raw, (size_t)count * plait_dtype_size(dtype)));
    add_entry(r, name, dtype, raw, count);
    return true;
}

static void record_outputs(run *r)
{
    assert_true(record_output(r, "loss"));
    for (size_t i = 0; plait_method_metric(r->recipe.method, i); i++)
        assert_true(record_output(r, plait_method_metric(r->recipe.method, i)));
    int gradients = 0;
    for (size_t i = 0; i < plait_store_count(r->store); i++)
        gradients += record_output(
            r, arena_printf(&r->memory, "gradient.%s", plait_store_name(r->store, i)));
    assert_true(gradients > 0);
}

static void record_state(run *r, const char *name)
{
    plait_dtype dtype;
    plait_shape shape;
    assert_ok(plait_store_describe(r->store, name, &dtype, &shape));
    const int64_t count = plait_shape_count(shape);
    void *raw = ARENA_NEW(&r->memory, double, count);
    assert_ok(plait_store_read(r->store, name, raw, (size_t)count * plait_dtype_size(dtype)));
    add_entry(r, name, dtype, raw, count);
}

/* Mixed sizes come from memory, and the others are read. */
static void start_epoch(run *r)
{
    samples all;
    for (int64_t i = 0; i < IMAGES; i++)
        paint(&all, i, i);
    const plait_image_source *images =
        PLAIT_IMAGE_SOURCE(.count = IMAGES, .pixels = r->recipe.mixed_sizes ? *all.pixels : NULL,
                           .sizes = *all.sizes, .read = read_images);
    plait_compile_options options = r->options;
    options.device = "reference";
    assert_ok(plait_recipe_start_epoch(&r->recipe, r->store, images, 0, &options, r->order));
    add_entry(r, "the order", PLAIT_I64, r->order, IMAGES);
}

static void bind_if_wanted(run *r, const char *input, const void *rows, size_t bytes)
{
    if (!plait_plan_describe_input(r->plan, input, NULL, NULL))
        assert_ok(plait_plan_bind(r->plan, input, rows, bytes));
}

void take_step(run *r, int step)
{
    const int64_t share = r->recipe.batch / plait_group_ranks(r->options.group);
    const int64_t first = step * r->recipe.batch + share * plait_group_rank(r->options.group);
    samples own;
    for (int64_t i = 0; i < share; i++)
        paint(&own, i, r->order[(first + i) % IMAGES]);
    bind_if_wanted(r, "images", own.pixels, (size_t)share * sizeof *own.pixels);
    bind_if_wanted(r, "sizes", own.sizes, (size_t)share * sizeof *own.sizes);
    bind_if_wanted(r, "labels", own.labels, (size_t)share * sizeof *own.labels);
    bind_if_wanted(r, "tokens", own.tokens, (size_t)share * sizeof *own.tokens);
    bind_if_wanted(r, "indices", own.indices, (size_t)share * sizeof *own.indices);
    assert_ok(plait_plan_step(r->plan));
}

static run *train(const variant *v, const plait_compile_options *options, plait_group *group)
{
    run *r = run_start(v, options, group);
    start_epoch(r);
    for (int step = 0; step < (v->narrow ? 1 : STEPS); step++) {
        take_step(r, step);
        record_outputs(r);
    }
    for (size_t i = 0; i < plait_store_count(r->store); i++)
        record_state(r, plait_store_name(r->store, i));
    return r;
}

/* ---- Comparing ---- */

static void assert_identical_on_all(run *r)
{
    for (const entry *e = r->entries; e < r->entries + r->count; e++) {
        const size_t bytes = (size_t)e->count * sizeof *e->values;
        void *first = memcpy(ARENA_NEW(&r->memory, double, e->count), e->values, bytes);
        assert_ok(plait_group_broadcast(r->options.group, first, bytes));
        if (memcmp(first, e->values, bytes) != 0)
            fail_with("%s: %s differs from rank 0's", r->recipe.method, e->name);
    }
}

static double largest_gradient(const run *r)
{
    double largest = 0;
    for (const entry *e = r->entries; e < r->entries + r->count; e++)
        for (int64_t i = 0; i < e->count && strstr(e->name, "gradient.") == e->name; i++)
            largest = fmax(largest, fabs(e->values[i]));
    return largest;
}

/* Gives the largest error. */
static double assert_same_results(const run *shared, const run *whole)
{
    const bool narrow = whole->recipe.precision == PLAIT_PRECISION_BF16;
    const double least = (narrow ? NARROW_LEAST_SHARE : LEAST_SHARE) * largest_gradient(whole);
    double worst = 0;
    assert_true(least > 0);
    assert_int_equal(shared->count, whole->count);
    for (size_t i = 0; i < whole->count; i++) {
        const entry *actual = &shared->entries[i], *expected = &whole->entries[i];
        assert_string_equal(actual->name, expected->name);
        assert_int_equal(actual->count, expected->count);
        double norm = 0, distance = 0;
        for (int64_t k = 0; k < expected->count; k++) {
            norm = hypot(norm, expected->values[k]);
            distance = hypot(distance, actual->values[k] - expected->values[k]);
        }
        const double error = distance / fmax(norm, least);
        if (!(error <= (narrow ? NARROW_TOLERANCE : TOLERANCE)))
            fail_with("%s: %s is off by %.1e", whole->recipe.method, actual->name, error);
        worst = fmax(worst, error);
    }
    return worst;
}

void check_variant(const variant *v, const plait_compile_options *options)
{
    run *shared = train(v, options, options->group ? options->group : launched_group());
    assert_identical_on_all(shared);
    if (plait_group_rank(launched_group()) == 0) {
        run *whole = train(v, PLAIT_COMPILE(.device = "reference"), NULL);
        (void)fprintf(stderr, "%s on %s: %.1e\n", v->method, options->device,
                      assert_same_results(shared, whole));
        run_free(whole);
    }
    run_free(shared);
}
