/* Importing and exporting: the refusals, and what else a caller relies on. That the features agree
 * with other libraries' is checked by make parity. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/ops/example.h"

#define VIT(...) PLAIT_BACKBONE(.width = 8, .depth = 1, .heads = 2, .patch = 2, __VA_ARGS__)
#define IMAGE PLAIT_SHAPE(3, 4, 4)
#define QKV "blocks.0.attn.qkv.weight"

enum { MOST_VALUES = 256 };

typedef struct {
    plait_graph *graph;
    plait_scope encoder;
    plait_store *store;
} network;

/* A student, "online.encoder", and its teacher. Nothing is in the store yet. */
static network declare(const char *name, plait_shape image, const plait_backbone_options *options)
{
    network n = {.graph = plait_graph_new()};
    const plait_scope online = plait_scope_new(n.graph, "online");
    const plait_tensor images = plait_input(
        n.graph, "images", PLAIT_F32, PLAIT_SHAPE(2, image.dims[0], image.dims[1], image.dims[2]));
    n.encoder = plait_scope_child(online, "encoder");
    plait_backbone(n.encoder, name, images, options);
    plait_backbone(plait_scope_child(plait_scope_copy(online, "target"), "encoder"), name, images,
                   options);
    return n;
}

/* With the first weights of `seed`. */
static network start_named(const char *name, uint64_t seed, plait_shape image,
                           const plait_backbone_options *options)
{
    network n = declare(name, image, options);
    plait_plan *plan;
    assert_ok(plait_store_new(seed, &n.store));
    assert_ok(plait_compile(n.graph, n.store, PLAIT_COMPILE(.device = "reference"), &plan));
    plait_plan_free(plan);
    return n;
}

static network start(uint64_t seed, plait_shape image, const plait_backbone_options *options)
{
    return start_named("vit-tiny", seed, image, options);
}

static void finish(network n)
{
    plait_store_free(n.store);
    plait_graph_free(n.graph);
}

static bool same_tensor(plait_store *a, const char *name, plait_store *b, const char *other)
{
    float first[MOST_VALUES], second[MOST_VALUES];
    plait_dtype dtype;
    plait_shape shape;
    assert_ok(plait_store_describe(a, name, &dtype, &shape));
    const size_t bytes = (size_t)plait_shape_count(shape) * plait_dtype_size(dtype);
    assert_in_range(bytes, 0, sizeof first);
    assert_ok(plait_store_read(a, name, first, bytes));
    assert_ok(plait_store_read(b, other, second, bytes));
    return memcmp(first, second, bytes) == 0;
}

static bool same_stores(plait_store *a, plait_store *b)
{
    bool same = plait_store_count(a) == plait_store_count(b);
    for (size_t i = 0; same && plait_store_name(a, i); i++)
        same = same_tensor(a, plait_store_name(a, i), b, plait_store_name(a, i));
    return same;
}

/* ---- Files ---- */

typedef struct {
    const char *name;
    plait_dtype dtype;
    plait_shape shape; /* a scalar's leaves the tensor out */
    double first;
} change;

/* The student of seed 1 under each prefix, with one change. The list ends with NULL. */
static file_path put_file(const char *folder, const char *const *prefixes, change c)
{
    network source = start(1, IMAGE, VIT());
    plait_store *file;
    assert_ok(plait_store_new(0, &file));
    char name[256];
    plait_state_info state = {.size = sizeof state};
    for (; *prefixes; prefixes++)
        for (size_t cursor = 0; plait_scope_next_state(source.encoder, &cursor, &state);) {
            const char *own = state.name + strlen("online.encoder.");
            const plait_shape shape = plait_shape_of(state.tensor);
            const size_t bytes = (size_t)plait_shape_count(shape) * sizeof(float);
            float data[MOST_VALUES];
            assert_ok(plait_store_read(source.store, state.name, data, bytes));
            (void)snprintf(name, sizeof name, "%s%s", *prefixes, own);
            if (!c.name || strcmp(name, c.name) != 0)
                assert_ok(plait_store_write(file, name, PLAIT_F32, shape, data, bytes));
        }
    if (c.shape.rank)
        assert_ok(
            plait_store_write(file, c.name, c.dtype, c.shape, (double[MOST_VALUES]){c.first},
                              (size_t)plait_shape_count(c.shape) * plait_dtype_size(c.dtype)));
    const file_path path = path_in(folder, "weights.safetensors");
    assert_ok(plait_store_save(file, path.text));
    plait_store_free(file);
    finish(source);
    return path;
}

#define UNDER(...) ((const char *const[]){__VA_ARGS__, NULL})

static char heard[4096];

static void overhear(void *context, plait_weight_fate fate, const char *name, const char *detail)
{
    static const char *const fates[] = {"", "adapted", "missing", "unexpected", "outside"};
    const size_t used = strlen(context);
    if (fate != PLAIT_WEIGHT_LOADED)
        (void)snprintf(heard + used, sizeof heard - used, "%s %s %s;", fates[fate], name, detail);
}

#define LISTENING(...)                                                                             \
    (*heard = 0, PLAIT_IMPORT_WEIGHTS(.context = heard, .report = overhear, __VA_ARGS__))

/* ---- Importing ---- */

static void student_and_teacher_both_take_the_file(void **state)
{
    const file_path path = put_file(*state, UNDER("module.backbone."),
                                    (change){"head.bias", PLAIT_F64, PLAIT_SHAPE(2), 0});
    network source = start(1, IMAGE, VIT()), n = start(2, IMAGE, VIT());
    assert_false(same_tensor(n.store, "target.encoder." QKV, source.store, "online.encoder." QKV));
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING()));
    assert_string_equal(heard, "outside head.bias ;");
    assert_false(same_tensor(n.store, "seed", source.store, "seed"));
    assert_ok(plait_store_write(n.store, "seed", PLAIT_I64, PLAIT_SCALAR, &(int64_t){1}, 8));
    assert_true(same_stores(n.store, source.store));
    finish(n);
    finish(source);
}

static void assert_refused(const char *path, plait_status status, const char *words)
{
    network n = start(2, IMAGE, VIT()), before = start(2, IMAGE, VIT());
    assert_status(plait_import_weights(n.encoder, n.store, path, NULL), status, words);
    assert_contains(plait_last_error(), path);
    assert_true(same_stores(n.store, before.store));
    finish(before);
    finish(n);
}

static void one_bad_tensor_is_named_and_nothing_is_loaded(void **state)
{
    const struct {
        change change;
        plait_status status;
        const char *words;
    } cases[] = {
        {{.name = "norm.bias"},
         PLAIT_E_FORMAT,
         "1 of the backbone's tensors is missing: norm.bias"},
        {{"norm.bias", PLAIT_F64, PLAIT_SHAPE(9), 0},
         PLAIT_E_WEIGHT_SHAPE,
         "norm.bias is [9], but"},
        {{"norm.bias", PLAIT_F64, PLAIT_SHAPE(0), 0},
         PLAIT_E_WEIGHT_SHAPE,
         "norm.bias is [0], but"},
        {{QKV, PLAIT_F64, PLAIT_SHAPE(8, 24), 0}, PLAIT_E_WEIGHT_SHAPE, QKV " is [24,8]"},
        {{"pos_embed", PLAIT_F64, PLAIT_SHAPE(1, 7, 8), 0}, PLAIT_E_WEIGHT_SHAPE, "[1,7,8]"},
        {{"patch_embed.proj.weight", PLAIT_F64, PLAIT_SHAPE(8, 1, 4, 4), 0},
         PLAIT_E_WEIGHT_SHAPE,
         "is [8,1,4,4], but"},
        {{"norm.bias", PLAIT_I64, PLAIT_SHAPE(8), 0}, PLAIT_E_PRECISION, "norm.bias is i64"},
        {{"norm.bias", PLAIT_F64, PLAIT_SHAPE(8), NAN},
         PLAIT_E_NON_FINITE,
         "0 of norm.bias is nan"},
        {{"norm.bias", PLAIT_F64, PLAIT_SHAPE(8), 1e39}, PLAIT_E_NON_FINITE, "finite in f32"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(put_file(*state, UNDER(""), cases[i].change).text, cases[i].status,
                       cases[i].words);
}

static void damaged_and_foreign_files_are_refused(void **state)
{
    const change stranger = {"wte.weight", PLAIT_F64, PLAIT_SHAPE(2), 0};
    assert_refused(put_file(*state, UNDER(NULL), stranger).text, PLAIT_E_FORMAT,
                   "not this backbone's; the first is wte.weight");
    assert_refused(put_file(*state, UNDER(NULL), (change){0}).text, PLAIT_E_FORMAT,
                   "there are none");
    assert_refused(put_file(*state, UNDER("my_"), (change){0}).text, PLAIT_E_FORMAT, "not this");
    const file_path path = put_file(*state, UNDER(""), (change){0});
    assert_int_equal(truncate(path.text, 3000), 0);
    assert_refused(path.text, PLAIT_E_FORMAT, "is cut off");
    assert_refused(path_in(*state, "absent").text, PLAIT_E_IO, "absent");
}

static void a_prefix_chooses_among_several_backbones(void **state)
{
    const change marked = {"teacher.norm.bias", PLAIT_F64, PLAIT_SHAPE(8), 7};
    const file_path path = put_file(*state, UNDER("student.", "teacher."), marked);
    assert_refused(path.text, PLAIT_E_ARGUMENT, "choose a prefix");
    network n = start(2, IMAGE, VIT());
    assert_status(
        plait_import_weights(n.encoder, n.store, path.text, PLAIT_IMPORT_WEIGHTS(.prefix = "ema")),
        PLAIT_E_FORMAT, "under ema");
    assert_ok(plait_import_weights(n.encoder, n.store, path.text,
                                   PLAIT_IMPORT_WEIGHTS(.prefix = "teacher")));
    float bias[8];
    assert_ok(plait_store_read(n.store, "online.encoder.norm.bias", bias, sizeof bias));
    assert_near(bias[0], 7, 0);

    put_file(*state, UNDER("target.encoder.", "online.encoder."), (change){0});
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING()));
    assert_contains(heard, "outside target.encoder.norm.bias");
    finish(n);
}

static void what_is_missing_left_over_or_adapted_is_reported(void **state)
{
    const change extra = {"fc.bias", PLAIT_F64, PLAIT_SHAPE(2), 0};
    const file_path path = put_file(*state, UNDER(""), extra);
    network n = start(2, PLAIT_SHAPE(1, 6, 6), VIT(.layer_scale = 0.5));
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING(.partial = true)));
    assert_contains(heard, "missing blocks.0.ls1.gamma ;");
    assert_contains(heard, "unexpected fc.bias ;");
    assert_contains(heard, "adapted patch_embed.proj.weight colour filters summed");
    assert_contains(heard, "adapted pos_embed resampled from 2 to 3 patches a side;");
    assert_true(
        same_tensor(n.store, "online.encoder.pos_embed", n.store, "target.encoder.pos_embed"));
    float gains[8];
    assert_ok(plait_store_read(n.store, "online.encoder.blocks.0.ls1.gamma", gains, sizeof gains));
    assert_near(gains[7], 0.5, 0);
    finish(n);
}

static void a_partial_import_leaves_out_other_rows_but_not_other_columns(void **state)
{
    network n = start(2, IMAGE, VIT()), before = start(2, IMAGE, VIT());
    const file_path path =
        put_file(*state, UNDER(""), (change){QKV, PLAIT_F64, PLAIT_SHAPE(5, 8), 1});
    assert_refused(path.text, PLAIT_E_WEIGHT_SHAPE, QKV);
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING(.partial = true)));
    assert_contains(heard, "missing " QKV " the file's has another number of rows;");
    assert_true(same_tensor(n.store, "online.encoder." QKV, before.store, "online.encoder." QKV));

    put_file(*state, UNDER(""), (change){QKV, PLAIT_F64, PLAIT_SHAPE(24, 5), 1});
    assert_status(plait_import_weights(n.encoder, n.store, path.text, LISTENING(.partial = true)),
                  PLAIT_E_WEIGHT_SHAPE, QKV);
    finish(before);
    finish(n);
}

static void a_mask_token_need_not_be_in_the_file(void **state)
{
    network n = start(2, IMAGE, VIT());
    plait_state(n.encoder, "mask_token", PLAIT_F32, PLAIT_SHAPE(1, 1, 8), NULL);
    const file_path path = put_file(*state, UNDER(""), (change){0});
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING()));
    assert_string_equal(heard, "missing mask_token ;");

    assert_status(plait_import_weights(plait_scope_new(n.graph, "empty"), n.store, path.text, NULL),
                  PLAIT_E_ARGUMENT, "nothing has been built");
    assert_status(plait_import_weights(n.encoder, NULL, path.text, NULL), PLAIT_E_ARGUMENT,
                  "store");
    assert_status(plait_import_weights(n.encoder, n.store, NULL, NULL), PLAIT_E_ARGUMENT, "path");
    finish(n);
}

static void *allocate_until(void *context, size_t bytes, size_t alignment)
{
    void *memory = NULL;
    const bool allowed = (*(long *)context)-- > 0;
    return allowed && !posix_memalign(&memory, alignment < 8 ? 8 : alignment, bytes) ? memory
                                                                                     : NULL;
}

static void release(void *context, void *memory, size_t bytes)
{
    (void)context, (void)bytes;
    free(memory);
}

static void running_out_of_memory_loads_nothing(void **state)
{
    const file_path path = put_file(*state, UNDER(""), (change){0});
    network n = declare("vit-tiny", PLAIT_SHAPE(1, 4, 4), VIT());
    long left = 100;
    assert_ok(
        plait_store_new_with(0, &(plait_allocator){&left, allocate_until, release}, &n.store));
    plait_status status = PLAIT_E_MEMORY;
    for (long allowed = 0; status; allowed++) {
        assert_int_equal(status, PLAIT_E_MEMORY);
        assert_int_equal(plait_store_count(n.store), 1);
        left = allowed;
        status = plait_import_weights(n.encoder, n.store, path.text, NULL);
    }
    assert_int_equal(plait_store_count(n.store), 1 + 2 * 18);
    finish(n);
}

/* ---- Exporting ---- */

static void an_export_comes_back_and_describes_itself(void **state)
{
    const plait_backbone_options *options = VIT(.registers = 3, .layer_scale = 0.5);
    const file_path path = path_in(*state, "out");
    network source = start(1, IMAGE, options), n = start(2, IMAGE, options);
    assert_ok(plait_export_backbone(source.store, "target.encoder", "vit-tiny", IMAGE, path.text,
                                    options));
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING()));
    assert_string_equal(heard, "");
    assert_true(same_tensor(n.store, "online.encoder." QKV, source.store, "target.encoder." QKV));

    plait_weights_info info = {.size = sizeof info};
    assert_ok(plait_weights_describe(path.text, &info));
    assert_true(info.patch == 2 && info.registers == 3 && info.layer_scale && !info.stem);
    finish(n);
    finish(source);
}

static void a_refused_export_writes_nothing(void **state)
{
    const file_path path = path_in(*state, "out");
    network n = start(1, IMAGE, VIT());
#define EXPORT(scope, name, image)                                                                 \
    plait_export_backbone(n.store, scope, name, image, path.text, VIT())
    assert_status(EXPORT("encoder", "vit-tiny", IMAGE), PLAIT_E_ARGUMENT, "no tensor \"encoder.");
    assert_status(EXPORT("online.encoder", "vat", IMAGE), PLAIT_E_ARGUMENT, "vit-tiny");
    assert_status(EXPORT(NULL, "vit-tiny", IMAGE), PLAIT_E_ARGUMENT, "scope");
    assert_status(EXPORT("online.encoder", "vit-tiny", PLAIT_SHAPE(4, 4)), PLAIT_E_SHAPE, "rank");
    assert_status(EXPORT("online.encoder", "vit-tiny", PLAIT_SHAPE(3, 6, 6)), PLAIT_E_WEIGHT_SHAPE,
                  "online.encoder.pos_embed is [1,5,8]");
    assert_ok(plait_store_write(n.store, "online.encoder.norm.bias", PLAIT_F32, PLAIT_SHAPE(8),
                                (float[8]){0, INFINITY}, 8 * sizeof(float)));
    assert_status(EXPORT("online.encoder", "vit-tiny", IMAGE), PLAIT_E_NON_FINITE, "norm.bias");
    assert_status(plait_recipe_export(NULL, n.store, NULL, path.text), PLAIT_E_ARGUMENT, "recipe");
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults("byol", NULL, NULL, &recipe));
    assert_status(plait_recipe_export(&recipe, n.store, "ema", path.text), PLAIT_E_ARGUMENT,
                  "online, target");
    assert_status(plait_recipe_export(&recipe, NULL, NULL, path.text), PLAIT_E_ARGUMENT, "store");
    assert_int_equal(access(path.text, F_OK), -1);
    finish(n);
}

static void assert_described(const char *folder, const char *name,
                             const plait_backbone_options *options, const char *key,
                             const char *words)
{
    const plait_shape image = PLAIT_SHAPE(1, 32, 32);
    const file_path path = path_in(folder, "out");
    network n = start_named(name, 1, image, options);
    plait_store *file;
    assert_ok(plait_export_backbone(n.store, "online.encoder", name, image, path.text, options));
    assert_ok(plait_store_new(0, &file));
    assert_ok(plait_store_load(file, path.text));
    if (words)
        assert_contains(plait_store_metadata(file, key), words);
    else
        assert_null(plait_store_metadata(file, key));
    plait_store_free(file);
    finish(n);
}

#define SMALL(...) PLAIT_BACKBONE(.width = 8, .depth = 1, __VA_ARGS__)

static void timm_is_told_how_each_family_differs_from_its_own(void **state)
{
    assert_described(*state, "resnet18", PLAIT_BACKBONE(.depth = 1), "timm.changes",
                     "Conv2d(1, 64, 3,");
    assert_described(*state, "resnet18", SMALL(), "timm.model", NULL);
    assert_described(*state, "mobilenet", SMALL(), "timm.model", NULL);
    assert_described(*state, "convnext-tiny", SMALL(), "timm.arguments",
                     "\"dims\": [8, 16, 32, 64], \"depths\": [1, 1, 1, 1]}");
    assert_described(*state, "swin-tiny", SMALL(.heads = 2, .window = 4), "timm.arguments",
                     "\"window_size\": 4, \"num_heads\": [2, 4, 8, 16]");
    assert_described(*state, "clip-vit-tiny", VIT(), "timm.arguments", "\"quick_gelu\"");
    assert_described(*state, "vit-tiny", VIT(.epsilon = 0.25), "timm.changes", "eps = 0.25\n");
}

static void a_smaller_window_takes_the_middle_of_the_offsets(void **state)
{
#define OFFSETS "online.encoder.layers.0.blocks.0.attn.relative_position_bias_table"
    const plait_shape image = PLAIT_SHAPE(1, 32, 32);
    const plait_backbone_options *large = SMALL(.heads = 1, .window = 4);
    const file_path path = path_in(*state, "out");
    network source = start_named("swin-tiny", 1, image, large);
    network n = start_named("swin-tiny", 2, image, SMALL(.heads = 1, .window = 2));
    assert_ok(plait_export_backbone(source.store, "online.encoder", "swin-tiny", image, path.text,
                                    large));
    assert_ok(plait_import_weights(n.encoder, n.store, path.text, LISTENING()));
    assert_contains(heard, "cut from a window of 4 to one of 2");
    float whole[7][7], middle[3][3];
    assert_ok(plait_store_read(source.store, OFFSETS, whole, sizeof whole));
    assert_ok(plait_store_read(n.store, OFFSETS, middle, sizeof middle));
    for (int row = 0; row < 3; row++)
        assert_memory_equal(middle[row], &whole[2 + row][2], sizeof *middle);
    finish(n);
    finish(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(student_and_teacher_both_take_the_file),
        folder_test(one_bad_tensor_is_named_and_nothing_is_loaded),
        folder_test(damaged_and_foreign_files_are_refused),
        folder_test(a_prefix_chooses_among_several_backbones),
        folder_test(what_is_missing_left_over_or_adapted_is_reported),
        folder_test(a_partial_import_leaves_out_other_rows_but_not_other_columns),
        folder_test(a_mask_token_need_not_be_in_the_file),
        folder_test(running_out_of_memory_loads_nothing),
        folder_test(an_export_comes_back_and_describes_itself),
        folder_test(a_refused_export_writes_nothing),
        folder_test(timm_is_told_how_each_family_differs_from_its_own),
        folder_test(a_smaller_window_takes_the_middle_of_the_offsets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
