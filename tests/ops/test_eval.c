/* kNN, the linear probe, and the scores that need no labels. */
#include <math.h>

#include "tests/ops/example.h"

/* Both sets span several tiles, and no tile divides them. */
enum { ROWS = 3200, TRAIN = 2101, WIDTH = 6, CLASSES = 4 };

static float features[ROWS][WIDTH];
static int32_t labels[ROWS];

static const plait_labelled train = {*features, labels, TRAIN, WIDTH};
static const plait_labelled test = {features[TRAIN], labels + TRAIN, ROWS - TRAIN, WIDTH};

/* A row's class is the largest of its first features, after noise. */
static example *noisy_classes(void)
{
    example *e = example_new(PLAIT_F64);
    const double *x = pattern(e, "features", ROWS * WIDTH);
    const double *noise = pattern(e, "noise", ROWS * CLASSES);
    for (int row = 0; row < ROWS; row++, x += WIDTH, noise += CLASSES) {
        labels[row] = 0;
        for (int i = 0; i < WIDTH; i++)
            features[row][i] = (float)x[i];
        for (int c = 1; c < CLASSES; c++)
            if (x[c] + noise[c] > x[labels[row]] + noise[labels[row]])
                labels[row] = c;
    }
    return e;
}

static double knn(plait_labelled bank, plait_labelled queries, const plait_knn_options *options)
{
    double accuracy = NAN;
    assert_ok(plait_knn(bank, queries, options, &accuracy));
    return accuracy;
}

TEST(knn_matches_pytorch)
{
    example *e = noisy_classes();
    const double accuracies[] = {
        knn(train, test, NULL),
        knn(train, test, PLAIT_KNN(.k = 4, .equal_votes = true)),
        knn(train, train, PLAIT_KNN(.k = 7, .temperature = 0.01)),
    };
    assert_result(e, "knn", accuracies, PLAIT_SHAPE(COUNT_OF(accuracies)));
    example_free(e);
}

TEST(the_nearest_wins_when_cold_and_the_lowest_class_at_a_tie)
{
    const plait_labelled bank = {(float[]){1, 1, 2, 0, 0, 0, 1, -1}, (int32_t[]){1, 7, 0, 1}, 4, 2};
    const plait_labelled query = {(float[]){1, 0}, (int32_t[]){7}, 1, 2};
    assert_near(knn(bank, query, PLAIT_KNN(.k = 4, .temperature = 1e-300)), 100, 0);
    assert_near(knn(bank, query, PLAIT_KNN(.k = 4, .temperature = 1)), 0, 0);
    assert_near(knn(bank, query, PLAIT_KNN(.k = 2, .equal_votes = true)), 0, 0);
}

/* Standardising must undo any scale and offset, and survive a feature that is constant. */
typedef struct {
    size_t held, most;
} usage;

static void *take(void *context, size_t bytes, size_t alignment)
{
    usage *u = context;
    u->held += bytes;
    u->most = u->held > u->most ? u->held : u->most;
    return plait_allocate(NULL, bytes, alignment);
}

static void give_back(void *context, void *memory, size_t bytes)
{
    ((usage *)context)->held -= bytes;
    plait_release(NULL, memory, bytes);
}

static size_t knn_memory(int64_t rows)
{
    usage u = {0};
    const plait_labelled set = {*features, labels, rows, WIDTH};
    knn(set, set, PLAIT_KNN(.allocator = &(plait_allocator){&u, take, give_back}));
    return u.most;
}

TEST(knn_never_holds_all_the_cosines)
{
    example_free(noisy_classes());
    const size_t one_tile = knn_memory(1024);
    assert_in_range(knn_memory(3072), one_tile / 2, one_tile + one_tile / 4);
}

TEST(the_probe_reaches_pytorchs_optimum)
{
    example *e = noisy_classes();
    for (int row = 0; row < ROWS; row++) {
        features[row][0] = features[row][0] * 1000 + 5000;
        features[row][1] /= 100;
    }
    double accuracy = NAN;
    const plait_probe_options *exact = PLAIT_PROBE(.epochs = 400, .batch = ROWS, .lr = 0.1);
    assert_ok(plait_linear_probe(train, test, exact, &accuracy));
    assert_result(e, "probe", &accuracy, PLAIT_SCALAR);

    for (int row = 0; row < ROWS; row++)
        features[row][WIDTH - 1] = 3;
    double rough = NAN;
    assert_ok(plait_linear_probe(train, test, NULL, &rough));
    assert_near(rough, accuracy, 1.5);
    example_free(e);
}

#define ON_REFERENCE .compile = PLAIT_COMPILE(.device = "reference")

/* The labels are sorted, so that folds which were not stratified would each lack a class. The one
 * row that lies with the other class is the only miss, in the last fold. */
TEST(folds_are_stratified_and_in_order)
{
    const float x[] = {1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, 1};
    const plait_labelled set = {x, (int32_t[]){1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0}, 12, 1};
    const plait_probe_options *options = PLAIT_PROBE(.lr = 0.5, ON_REFERENCE);
    double mean = NAN, deviation = NAN;
    assert_ok(plait_probe_folds(set, 2, options, &mean, &deviation));
    assert_near(mean, 100 * 11.0 / 12, 1e-9);
    assert_near(deviation, 100 / 12.0, 1e-9);
    assert_ok(plait_probe_folds(set, 12, options, &mean, &deviation));
    assert_near(mean, 100 * 11.0 / 12, 1e-9);

    assert_status(plait_probe_folds(set, 13, NULL, &mean, &deviation), PLAIT_E_ARGUMENT,
                  "folds is 13, but must be within [2, 12]");
    assert_status(plait_probe_folds(set, 1, NULL, &mean, &deviation), PLAIT_E_ARGUMENT,
                  "folds is 1");
    assert_status(plait_probe_folds(set, 2, PLAIT_PROBE(.l2 = NAN), &mean, &deviation),
                  PLAIT_E_LOSS_WEIGHT, "l2 is nan");
}

/* Rows on three axes in turn, one of which is longer: all three scores have closed forms. */
TEST(geometry_counts_each_row_once_across_tiles)
{
    enum { EACH = 343, COUNT = 3 * EACH }; /* two tiles, which overlap */
    for (int row = 0; row <= COUNT; row++)
        for (int i = 0; i < WIDTH; i++)
            features[row][i] = i != row % 3 ? 0 : i ? 1 : 2;
    const plait_labelled set = {*features, NULL, COUNT, WIDTH};
    const plait_labelled next = {features[1], NULL, COUNT, WIDTH};
    double score = NAN;
    assert_ok(plait_alignment(set, next, NULL, &score));
    assert_near(score, 2, 1e-12);
    assert_ok(plait_uniformity(set, NULL, &score));
    assert_near(score, log((EACH - 1 + 2 * EACH * exp(-4)) / (COUNT - 1)), 1e-5);
    assert_ok(plait_effective_rank(set, NULL, &score));
    assert_near(score, exp(1.5 * log(2)), 1e-12);
}

TEST(collapsed_and_empty_features_have_plain_scores)
{
    const plait_labelled same = {(float[]){1, 2, 3, 1, 2, 3}, NULL, 2, 3};
    const plait_labelled zeros = {(float[6]){0}, NULL, 3, 2}, one = {same.features, NULL, 1, 3};
    const plait_score_options *options = PLAIT_SCORE(ON_REFERENCE);
    double score = NAN;
    assert_ok(plait_uniformity(same, options, &score));
    assert_near(score, 0, 1e-6);
    assert_ok(plait_uniformity(zeros, options, &score));
    assert_near(score, 0, 0);
    assert_ok(plait_effective_rank(same, options, &score));
    assert_near(score, 1, 1e-12);
    assert_ok(plait_effective_rank(zeros, options, &score));
    assert_near(score, 0, 0);

    assert_status(plait_uniformity(one, NULL, &score), PLAIT_E_BATCH, "count is 1");
    assert_status(plait_alignment(same, one, NULL, &score), PLAIT_E_SHAPE, "has 2 rows");
    const plait_labelled spoiled = {(float[]){1, NAN, 3}, NULL, 1, 3};
    assert_status(plait_alignment(one, spoiled, NULL, &score), PLAIT_E_NON_FINITE, "feature 1");
    assert_status(plait_effective_rank(spoiled, NULL, &score), PLAIT_E_NON_FINITE, "feature 1");
    assert_status(plait_effective_rank(one, NULL, NULL), PLAIT_E_ARGUMENT, "NULL");
}

/* With no weights to speak of, the bias picks the larger class for every row. */
TEST(a_heavy_penalty_leaves_the_probe_only_its_bias)
{
    const plait_labelled set = {(float[]){1, 1, 1, -1}, (int32_t[]){1, 1, 1, 0}, 4, 1};
    for (int heavy = 0; heavy < 2; heavy++) {
        double accuracy = NAN;
        assert_ok(plait_linear_probe(
            set, set, PLAIT_PROBE(.epochs = 100, .lr = 0.1, .l2 = 100 * heavy, ON_REFERENCE),
            &accuracy));
        assert_near(accuracy, heavy ? 75 : 100, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knn_matches_pytorch),
        cmocka_unit_test(the_nearest_wins_when_cold_and_the_lowest_class_at_a_tie),
        cmocka_unit_test(knn_never_holds_all_the_cosines),
        cmocka_unit_test(the_probe_reaches_pytorchs_optimum),
        cmocka_unit_test(folds_are_stratified_and_in_order),
        cmocka_unit_test(geometry_counts_each_row_once_across_tiles),
        cmocka_unit_test(collapsed_and_empty_features_have_plain_scores),
        cmocka_unit_test(a_heavy_penalty_leaves_the_probe_only_its_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
