/* What an ONNX export accepts and refuses. `make parity` runs its models in ONNX Runtime. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/runtime/fixture.h"
#include "tests/support/cases.h"

typedef plait_tensor model(plait_tensor x);

static plait_graph *built(model *build, int64_t batch, const plait_allocator *allocator)
{
    plait_graph *graph = plait_graph_new_with(allocator);
    plait_output(build(plait_input(graph, "x", PLAIT_F32, PLAIT_SHAPE(batch, 2, 3, 3))), "y");
    return graph;
}

/* The file is there only after a success. With `other_batch` 0, the batch is fixed. */
static plait_status export_with(const char *folder, plait_store *store, model *build,
                                int64_t other_batch)
{
    const file_path path = path_in(folder, "model.onnx");
    plait_graph *graph = built(build, 11, NULL);
    plait_graph *other = other_batch ? built(build, other_batch, NULL) : NULL;
    const plait_status status =
        plait_export_onnx(graph, store, path.text, PLAIT_EXPORT_ONNX(.other_batch = other));
    assert_int_equal(remove(path.text), status == PLAIT_OK ? 0 : -1);
    plait_graph_free(graph);
    plait_graph_free(other);
    return status;
}

static plait_status export_model(const char *folder, model *build, int64_t other_batch)
{
    plait_store *store;
    assert_ok(plait_store_new(0, &store));
    const plait_status status = export_with(folder, store, build, other_batch);
    plait_store_free(store);
    return status;
}

static plait_status leave_alone(const plait_host_call *call)
{
    (void)call;
    return PLAIT_OK;
}

static plait_tensor on_host(plait_tensor x)
{
    return plait_host(plait_scope_new(x.graph, "nms"), &x, 1, PLAIT_F32, plait_shape_of(x),
                      PLAIT_HOST(.function = leave_alone));
}

static plait_tensor dropped(plait_tensor x)
{
    return plait_drop_path(plait_scope_new(x.graph, "drop"), x, 0.5);
}

static plait_tensor filter_gradient(plait_tensor x)
{
    const plait_tensor filters = plait_exp(x);
    plait_tensor gradient;
    plait_grad(plait_sum(plait_conv2d(x, filters, NULL), PLAIT_ALL_AXES), &filters, 1, &gradient);
    return gradient;
}

static plait_tensor rounded(plait_tensor x)
{
    return plait_cast(plait_cast(x, PLAIT_BF16), PLAIT_F32);
}

static plait_tensor misshapen(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(7));
}

static void what_onnx_cannot_express_is_named(void **state)
{
    assert_status(export_model(*state, on_host, 13), PLAIT_E_ARGUMENT,
                  "nms: host of [11,2,3,3]: ONNX");
    assert_status(export_model(*state, dropped, 0), PLAIT_E_ARGUMENT, "drop: philox");
    assert_status(export_model(*state, filter_gradient, 0), PLAIT_E_ARGUMENT, "conv_grad_filter");
    assert_status(export_model(*state, rounded, 0), PLAIT_E_PRECISION, "narrow");
    assert_status(export_model(*state, misshapen, 0), PLAIT_E_SHAPE, "reshape");
}

static plait_tensor batch_mean(plait_tensor x)
{
    return plait_mean(x, PLAIT_AXES(0));
}

static plait_tensor first_three(plait_tensor x)
{
    return plait_slice(x, 0, 0, 3, 1);
}

static plait_tensor all_pairs(plait_tensor x)
{
    const plait_tensor rows = plait_flatten(x);
    return plait_reshape(plait_matmul(rows, plait_transpose(rows)), PLAIT_SHAPE(-1));
}

static plait_tensor by_size(plait_tensor x)
{
    return plait_dim(x, 0) > 12 ? plait_exp(x) : plait_log(x);
}

static plait_tensor tabled(plait_tensor x)
{
    const float table[3] = {(float)plait_dim(x, 0)};
    return plait_mul(x, plait_constant(x.graph, PLAIT_F32, PLAIT_SHAPE(3), table));
}

static void a_batch_that_cannot_be_free_may_still_be_fixed(void **state)
{
    model *const models[] = {batch_mean, first_three, all_pairs, by_size, tabled};
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        assert_status(export_model(*state, models[i], 13), PLAIT_E_SHAPE, "cannot be free");
        assert_ok(export_model(*state, models[i], 0));
    }
    assert_ok(export_model(*state, plait_exp, 13));
    assert_status(export_model(*state, plait_exp, 11), PLAIT_E_ARGUMENT, "must differ");
}

static plait_tensor weighted(plait_tensor x)
{
    return plait_mul(x, plait_state(plait_scope_root(x.graph), "w", PLAIT_F32, PLAIT_SHAPE(3),
                                    PLAIT_STATE(.parameter = true)));
}

static void the_store_must_hold_each_weight(void **state)
{
    const float values[4] = {1, 2, NAN};
    for (int count = 3; count <= 4; count++) {
        plait_store *store;
        assert_ok(plait_store_new(0, &store));
        assert_status(export_with(*state, store, weighted, 13), PLAIT_E_ARGUMENT, "w");
        assert_int_equal(plait_store_count(store), 1);
        assert_ok(plait_store_write(store, "w", PLAIT_F32, PLAIT_SHAPE(count), values,
                                    count * sizeof *values));
        assert_status(export_with(*state, store, weighted, 13),
                      count == 3 ? PLAIT_E_NON_FINITE : PLAIT_E_WEIGHT_SHAPE, "w");
        plait_store_free(store);
    }
    assert_status(export_with(*state, NULL, plait_exp, 13), PLAIT_E_ARGUMENT, "store");
}

static void ports_need_names_of_their_own(void **state)
{
    plait_store *store;
    plait_graph *graph = plait_graph_new();
    const file_path path = path_in(*state, "model.onnx");
    assert_ok(plait_store_new(0, &store));
    const plait_tensor x = plait_input(graph, "x", PLAIT_F32, PLAIT_SHAPE(2));
    assert_status(plait_export_onnx(graph, store, path.text, NULL), PLAIT_E_ARGUMENT, "no output");
    plait_output(plait_exp(x), "x");
    assert_status(plait_export_onnx(graph, store, path.text, NULL), PLAIT_E_ARGUMENT, "x is both");
    assert_status(plait_export_onnx(graph, store, NULL, NULL), PLAIT_E_ARGUMENT, "path");
    plait_graph_free(graph);
    plait_store_free(store);
}

/* The weights' zero pages are never touched, so this takes no memory. */
static void two_gibibytes_are_too_many(void **state)
{
    plait_store *store;
    plait_plan *plan;
    plait_graph *graph = plait_graph_new(), *declaring = plait_graph_new();
    const plait_shape shape = PLAIT_SHAPE(INT64_C(1) << 31);
    const file_path path = path_in(*state, "model.onnx");
    assert_ok(plait_store_new(0, &store));
    plait_state(plait_scope_root(declaring), "w", PLAIT_U8, shape, NULL);
    assert_ok(plait_compile(declaring, store, PLAIT_COMPILE(.device = "reference"), &plan));
    plait_output(plait_state(plait_scope_root(graph), "w", PLAIT_U8, shape, NULL), "y");
    assert_status(plait_export_onnx(graph, store, path.text, NULL), PLAIT_E_LIMIT, "under 2 GiB");
    assert_int_equal(stat(path.text, &(struct stat){0}), -1);
    plait_plan_free(plan);
    plait_graph_free(graph);
    plait_graph_free(declaring);
    plait_store_free(store);
}

typedef struct {
    int64_t left, held;
} budget;

static void *allocate(void *context, size_t bytes, size_t alignment)
{
    budget *b = context;
    void *memory = NULL;
    if (b->left-- == 0 || posix_memalign(&memory, alignment < 8 ? 8 : alignment, bytes))
        return NULL;
    b->held++;
    return memory;
}

static void release(void *context, void *memory, size_t bytes)
{
    (void)bytes;
    ((budget *)context)->held--;
    free(memory);
}

static void any_allocation_may_fail(void **state)
{
    budget b = {.left = -1};
    const plait_allocator allocator = {&b, allocate, release};
    plait_recipe recipe = {.size = sizeof recipe};
    plait_store *store;
    assert_ok(
        plait_recipe_defaults("byol", "tiny-conv", PLAIT_TASK(.height = 4, .width = 4), &recipe));
    recipe.embed_dim = recipe.depth = 1;
    assert_ok(plait_store_new_with(0, &allocator, &store));
    plait_graph *graph = plait_graph_new();
    plait_plan *plan;
    plait_recipe_encoder(plait_input(graph, "x", PLAIT_U8, PLAIT_SHAPE(1, 1, 4, 4)), &recipe);
    assert_ok(plait_compile(graph, store, PLAIT_COMPILE(.device = "reference"), &plan));
    const int64_t held = b.held;
    const file_path path = path_in(*state, "model.onnx");
    for (int64_t granted = 0; granted == 0 || b.left < 0; granted++) {
        b.left = granted;
        const plait_status status = plait_recipe_export_onnx(&recipe, store, NULL, path.text);
        assert_status(status, b.left < 0 ? PLAIT_E_MEMORY : PLAIT_OK, NULL);
        assert_int_equal(b.held, held);
    }
    plait_plan_free(plan);
    plait_graph_free(graph);
    plait_store_free(store);
}

static bool is_exported_or_refused(trial *t, const char *path)
{
    plait_store *store = trial_store(t);
    const plait_status status = plait_export_onnx(t->graph, store, path, NULL);
    plait_store_free(store);
    if (status && status != PLAIT_E_ARGUMENT && status != PLAIT_E_PRECISION)
        fail_with("%s: %s", t->name, plait_last_error());
    return !status;
}

static void most_cases_are_exported_and_none_is_an_internal_error(void **state)
{
    int exported = 0;
    for (int i = 0; i < test_case_count; i++) {
        trial *t = case_forward(&test_cases[i], PLAIT_F32);
        exported += is_exported_or_refused(t, path_in(*state, "model.onnx").text);
        trial_free(t);
    }
    assert_in_range(exported, test_case_count * 3 / 4, test_case_count);
}

/* The list ends with NULL. An operator's type is field 4 of its node. */
static void assert_operators(const char *folder, const char *backbone, const char *const *types)
{
    const file_path path = path_in(folder, "model.onnx");
    plait_graph *graphs[2];
    for (int i = 0; i < 2; i++) {
        plait_graph *g = graphs[i] = plait_graph_new();
        const plait_scope net = plait_scope_new(g, "net");
        plait_scope_set(net, PLAIT_SCOPE_TRAINING, false);
        const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(11 + 2 * i, 1, 96, 96));
        plait_output(
            plait_backbone(net, backbone, x, PLAIT_BACKBONE(.width = 8, .depth = 1, .heads = 2)),
            "y");
    }
    plait_store *store = new_store(0);
    plait_plan *plan;
    assert_ok(plait_compile(graphs[0], store, PLAIT_COMPILE(.device = "reference"), &plan));
    assert_ok(plait_export_onnx(graphs[0], store, path.text,
                                PLAIT_EXPORT_ONNX(.other_batch = graphs[1])));
    const contents file = read_whole(path.text);
    for (; *types; types++) {
        char field[32];
        const int bytes = snprintf(field, sizeof field, "\x22%c%s", (int)strlen(*types), *types);
        if (!memmem(file.data, file.bytes, field, (size_t)bytes))
            fail_with("%s has no %s", backbone, *types);
    }
    free(file.data);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(graphs[0]);
    plait_graph_free(graphs[1]);
}

#define TYPES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void layers_become_the_operators_that_runtimes_fuse(void **state)
{
    assert_operators(*state, "resnet18", TYPES("Conv", "Relu", "MaxPool"));
    assert_operators(*state, "mobilenet", TYPES("Clip"));
    assert_operators(*state, "efficientnetv2-s", TYPES("Sigmoid"));
    assert_operators(*state, "vit-tiny", TYPES("LayerNormalization", "Erf", "Softmax"));
    assert_operators(*state, "swin-tiny", TYPES("LayerNormalization", "Softmax"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(what_onnx_cannot_express_is_named),
        folder_test(a_batch_that_cannot_be_free_may_still_be_fixed),
        folder_test(the_store_must_hold_each_weight),
        folder_test(ports_need_names_of_their_own),
        folder_test(two_gibibytes_are_too_many),
        folder_test(any_allocation_may_fail),
        folder_test(most_cases_are_exported_and_none_is_an_internal_error),
        folder_test(layers_become_the_operators_that_runtimes_fuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
