/* kNN and the linear probe. */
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
    assert_ok(plait_linear_probe(train, test, PLAIT_PROBE(.batch = 100), &rough));
    assert_near(rough, accuracy, 1.5);
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knn_matches_pytorch),
        cmocka_unit_test(the_nearest_wins_when_cold_and_the_lowest_class_at_a_tie),
        cmocka_unit_test(the_probe_reaches_pytorchs_optimum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
