/* Bad settings. Each gets its own status, and a message with the setting and its value. */
#include <math.h>

#include "tests/ops/example.h"

static example *e;

static int start(void **state)
{
    (void)state;
    e = example_new(PLAIT_F32);
    return 0;
}

static int finish(void **state)
{
    (void)state;
    example_free(e);
    return 0;
}

static void check_refused(plait_status status, const char *words, int line)
{
    plait_plan *plan;
    check_status(plait_compile(e->graph, e->store, NULL, &plan), status, words, __FILE__, line);
    assert_int_equal(plait_store_count(e->store), 1);
    finish(NULL);
    start(NULL);
}

/* Building `call` on a new graph makes it fail to compile, and leaves the store alone. */
#define REFUSED(status, words, call)                                                               \
    ((void)(call), check_refused(PLAIT_E_##status, words, __LINE__))

#define X(...) given(e, PLAIT_SHAPE(__VA_ARGS__))
#define ZEROS(dtype, ...)                                                                          \
    plait_broadcast(plait_scalar(e->graph, dtype, 0), PLAIT_SHAPE(__VA_ARGS__))

static plait_scope with_views(int views)
{
    plait_scope_set(e->net, PLAIT_SCOPE_VIEWS, views);
    return e->net;
}

TEST(layers)
{
    REFUSED(FEATURE_DIM, "net: width is 0, but must be at least 1",
            plait_linear(e->net, X(2, 3), 0, NULL));
    REFUSED(LIMIT, "elements", plait_linear(e->net, X(2, 3), INT64_MAX, NULL));
    REFUSED(EMPTY, "no elements", plait_linear(e->net, X(0, 3), 1, NULL));
    REFUSED(PRECISION, "u8", plait_linear(e->net, ZEROS(PLAIT_U8, 2, 3), 1, NULL));
    REFUSED(ARGUMENT, "not a valid tensor", plait_linear(e->net, (plait_tensor){0}, 1, NULL));
    REFUSED(ARGUMENT, "size is 0", plait_linear(e->net, X(2, 3), 1, &(plait_linear_options){0}));
    REFUSED(WEIGHT_SHAPE, "net.weight",
            plait_linear(e->net, plait_linear(e->net, X(2, 3), 4, NULL), 4, NULL));
    REFUSED(PROJECTION_DIM, "hidden width is 0", plait_head(e->net, X(2, 3), 0, 1, NULL));
    REFUSED(PROJECTION_DIM, "output width is -1", plait_head(e->net, X(2, 3), 1, -1, NULL));
    REFUSED(ARGUMENT, "layers is 0", plait_head(e->net, X(2, 3), 1, 1, PLAIT_HEAD(.layers = 0)));
    REFUSED(ARGUMENT, "one of: mlp, tiny-conv", plait_backbone(e->net, "vit", X(2, 1, 4, 4), NULL));
    REFUSED(SHAPE, "[2,16], but must have rank 4", plait_backbone(e->net, "mlp", X(2, 16), NULL));
    REFUSED(SHAPE, "rank at least 1", plait_l2_normalize(given(e, PLAIT_SCALAR)));
    REFUSED(PRECISION, "i32", plait_log_softmax(ZEROS(PLAIT_I32, 3)));
    REFUSED(PRECISION, "i32", plait_gelu(ZEROS(PLAIT_I32, 3)));
}

#define CONVOLVE(channels, ...)                                                                    \
    plait_convolution(e->net, X(1, 1, 4, 4), channels, PLAIT_CONVOLUTION(__VA_ARGS__))

TEST(convolutions)
{
    REFUSED(FEATURE_DIM, "channels is 0", CONVOLVE(0, .kernel = 3));
    REFUSED(ARGUMENT, "kernel is 0", CONVOLVE(1, .kernel = 0));
    REFUSED(ARGUMENT, "stride", CONVOLVE(1, .stride = 0));
    REFUSED(ARGUMENT, "padding", CONVOLVE(1, .padding = -1));
    REFUSED(IMAGE_SIZE, "net", CONVOLVE(1, .kernel = 5));
}

#define NORMALISE(...) plait_batch_norm(e->net, X(4, 3), PLAIT_BATCH_NORM(__VA_ARGS__))

TEST(batch_statistics)
{
    REFUSED(BATCH, "is 1, but must be at least 2", plait_batch_norm(e->net, X(1, 3), NULL));
    REFUSED(BATCH, "net.bn1", plait_head(with_views(2), X(2, 3), 4, 4, NULL));
    REFUSED(SHAPE, "5 rows do not divide into 2 views",
            plait_batch_norm(with_views(2), X(5, 3), NULL));
    REFUSED(CROP_COUNT, "views is 0", with_views(0));
    REFUSED(MOMENTUM, "momentum is 1.5, but must be within [0, 1]", NORMALISE(.momentum = 1.5));
    REFUSED(ARGUMENT, "epsilon is 0", NORMALISE(.epsilon = 0));
}

TEST(losses)
{
    const double temperatures[] = {0, -1, INFINITY, NAN};
    for (size_t i = 0; i < COUNT_OF(temperatures); i++)
        REFUSED(TEMPERATURE, "temperature is", plait_ntxent_loss(X(4, 3), temperatures[i]));
    REFUSED(BATCH, "negatives is 1", plait_ntxent_loss(X(2, 3), 0.1));
    REFUSED(CROP_COUNT, "5 rows", plait_ntxent_loss(X(5, 3), 0.1));
    REFUSED(SHAPE, "targets is [4,2]", plait_byol_loss(X(4, 3), ZEROS(PLAIT_F32, 4, 2)));
    REFUSED(PRECISION, "f64", plait_byol_loss(X(4, 3), ZEROS(PLAIT_F64, 4, 3)));
    REFUSED(SHAPE, "targets is [3]", plait_cross_entropy(X(4, 3), ZEROS(PLAIT_I32, 3)));
    REFUSED(SHAPE, "targets is [4]", plait_cross_entropy(X(4, 3), ZEROS(PLAIT_F32, 4)));
}

#define SCHEDULE(...) plait_schedule(e->graph, PLAIT_SCHEDULE(__VA_ARGS__))

static void apply(plait_tensor parameter, plait_tensor gradient)
{
    plait_apply_gradients(&parameter, &gradient, 1, NULL);
}

TEST(optimizers)
{
    REFUSED(ARGUMENT, "lr is -1", plait_minimize(X(1), PLAIT_ADAMW(.lr = -1)));
    REFUSED(ARGUMENT, "lr is nan", plait_minimize(X(1), PLAIT_SGD(.lr = NAN)));
    REFUSED(ARGUMENT, "weight_decay is inf",
            plait_minimize(X(1), PLAIT_LARS(.weight_decay = INFINITY)));
    REFUSED(MOMENTUM, "beta2 is 1", plait_minimize(X(1), PLAIT_ADAMW(.beta2 = 1)));
    REFUSED(MOMENTUM, "momentum is 2", plait_minimize(X(1), PLAIT_SGD(.momentum = 2)));
    REFUSED(ARGUMENT, "epsilon is 0", plait_minimize(X(1), PLAIT_ADAMW(.epsilon = 0)));
    REFUSED(ARGUMENT, "trust is 0", plait_minimize(X(1), PLAIT_LARS(.trust = 0)));
    REFUSED(ARGUMENT, "kind is 9", plait_minimize(X(1), PLAIT_OPTIMIZER(.kind = 9)));
    REFUSED(SHAPE, "schedule is [1]", plait_minimize(X(1), PLAIT_ADAMW(.schedule = X(1))));
    REFUSED(SHAPE, "the loss is [2]", plait_minimize(X(2), NULL));
    REFUSED(ARGUMENT, "no trainable state", plait_minimize(plait_stop_gradient(X(1)), NULL));
    REFUSED(SHAPE, "the gradient is [3]", apply(X(2), ZEROS(PLAIT_F32, 3)));
    REFUSED(PRECISION, "f64", apply(X(2), ZEROS(PLAIT_F64, 2)));
    REFUSED(ARGUMENT, "not a state", apply(plait_neg(X(2)), X(2)));
    REFUSED(ARGUMENT, "steps is -1", SCHEDULE(.steps = -1));
    REFUSED(ARGUMENT, "warmup is 5", SCHEDULE(.steps = 5, .warmup = 5));
    REFUSED(ARGUMENT, "to is nan", SCHEDULE(.to = NAN));
    REFUSED(MOMENTUM, "momentum is nan", plait_ema(e->net, PLAIT_EMA(.momentum = NAN)));
    REFUSED(ARGUMENT, "no parameters", plait_ema(e->net, NULL));
    REFUSED(ARGUMENT, "no source for x", (X(1), plait_ema(e->root, NULL)));
}

static plait_recipe usual(const char *method)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(method, NULL, NULL, &recipe));
    return recipe;
}

#define RECIPE(method, setting) (r = usual(method), r.setting, plait_recipe_step(e->graph, &r))

TEST(recipes)
{
    plait_recipe r;
    REFUSED(BATCH, "batch is 1", RECIPE("byol", batch = 1));
    REFUSED(LIMIT, "elements", RECIPE("byol", batch = INT64_MAX));
    REFUSED(EMPTY, "channels is 0", RECIPE("byol", channels = 0));
    REFUSED(IMAGE_SIZE, "width is 0", RECIPE("byol", width = 0));
    REFUSED(PROJECTION_DIM, "hidden is 0", RECIPE("byol", hidden = 0));
    REFUSED(PROJECTION_DIM, "projection is 0", RECIPE("simclr", projection = 0));
    REFUSED(MOMENTUM, "momentum is 1.01", RECIPE("byol", momentum = 1.01));
    REFUSED(TEMPERATURE, "temperature is 0", RECIPE("simclr", temperature = 0));
    REFUSED(PRECISION, "no precision 9", RECIPE("byol", precision = 9));
    REFUSED(ARGUMENT, "jitter is -1", RECIPE("byol", jitter = -1));
    REFUSED(ARGUMENT, "one of: simclr, ", RECIPE("byol", method = NULL));
    REFUSED(ARGUMENT, "warmup is nan", RECIPE("byol", warmup = NAN));
    REFUSED(ARGUMENT, "is \"bold\"", RECIPE("byol", augmentation = "bold"));
    REFUSED(EMBED_DIM, "embed_dim is -1", RECIPE("byol", embed_dim = -1));
    REFUSED(CLASSES, "classes is 0", RECIPE("supervised", classes = 0));
    REFUSED(ARGUMENT, "no setting \"queue\"", RECIPE("supervised", settings[0].name = "queue"));
    REFUSED(ARGUMENT, "label_smoothing is nan, but must be within [0, 1]",
            RECIPE("supervised", settings[0].value = NAN));
    REFUSED(ARGUMENT, "the recipe is NULL", plait_recipe_step(e->graph, NULL));
    assert_status(plait_recipe_defaults("BYOL", NULL, NULL, &r), PLAIT_E_ARGUMENT,
                  "method is \"BYOL\"");
    assert_status(plait_recipe_defaults("byol", "", NULL, &r), PLAIT_E_ARGUMENT,
                  "backbone is \"\"");

    static const uint8_t image[28 * 28];
    r = usual("byol");
    r.backbone = "mlp";
    assert_status(
        plait_recipe_calibrate(&r, e->store, PLAIT_IMAGE_SOURCE(.count = 1, .pixels = image), NULL),
        PLAIT_E_BATCH, "is 1");
    assert_status(
        plait_recipe_calibrate(&r, e->store, PLAIT_IMAGE_SOURCE(.count = 0, .pixels = image), NULL),
        PLAIT_E_EMPTY, "is 0");
    assert_status(plait_recipe_embed(&r, e->store, PLAIT_IMAGE_SOURCE(.count = 1, .pixels = image),
                                     NULL, NULL),
                  PLAIT_E_ARGUMENT, "features");
    assert_int_equal(plait_store_count(e->store), 1);
}

TEST(scores)
{
    const float x[] = {1, 2, 3, 4}, infinite[] = {1, 2, 3, INFINITY};
    const int32_t y[] = {0, 1}, negative[] = {0, -1};
    const plait_labelled good = {x, y, 2, 2};
    const struct {
        plait_labelled set;
        plait_status status;
        const char *words;
    } cases[] = {
        {{x, y, 0, 2}, PLAIT_E_EMPTY, "test: count is 0"},
        {{x, y, 2, 0}, PLAIT_E_FEATURE_DIM, "width is 0"},
        {{x, y, INT64_MAX, 2}, PLAIT_E_LIMIT, "count * width"},
        {{x, y, 2, 1}, PLAIT_E_SHAPE, "has width 2, but the other 1"},
        {{x, NULL, 2, 2}, PLAIT_E_ARGUMENT, "labels"},
        {{x, negative, 2, 2}, PLAIT_E_CLASSES, "row 1 is -1"},
        {{infinite, y, 2, 2}, PLAIT_E_NON_FINITE, "feature 1 of row 1 is inf"},
    };
    double score = -1;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(plait_knn(good, cases[i].set, NULL, &score), cases[i].status, cases[i].words);
        assert_status(plait_linear_probe(good, cases[i].set, NULL, &score), cases[i].status,
                      cases[i].words);
    }
    assert_status(plait_knn(good, good, PLAIT_KNN(.k = 2), &score), PLAIT_E_ARGUMENT, "k is 2");
    assert_status(plait_knn(good, good, PLAIT_KNN(.k = 1, .temperature = 0), &score),
                  PLAIT_E_TEMPERATURE, "is 0");
    assert_status(plait_linear_probe(good, good, PLAIT_PROBE(.epochs = -1), &score),
                  PLAIT_E_ARGUMENT, "epochs is -1");
    assert_status(plait_linear_probe(good, good, PLAIT_PROBE(.lr = -1), &score), PLAIT_E_ARGUMENT,
                  "lr is -1");
    assert_true(score == -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers),           cmocka_unit_test(convolutions),
        cmocka_unit_test(batch_statistics), cmocka_unit_test(losses),
        cmocka_unit_test(optimizers),       cmocka_unit_test(recipes),
        cmocka_unit_test(scores),
    };
    return cmocka_run_group_tests(tests, start, finish);
}
