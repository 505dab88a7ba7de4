#include <math.h>
#include <string.h>

#include "tests/ops/example.h"

enum { SIDE = 14, PATCHES = SIDE * SIDE, IMAGES = 128 };

static const plait_patch_grid grid = {2, IMAGES / 2, SIDE, SIDE};

static int total(const double *values, int count, int stride)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i * stride];
    return (int)sum;
}

/* The share of the hidden patches whose right neighbour is hidden too. */
static double cohesion(const double *masks, int images)
{
    double pairs = 0, hidden = 0;
    for (int i = 0; i < images * PATCHES; i++) {
        hidden += i % SIDE < SIDE - 1 && masks[i];
        pairs += i % SIDE < SIDE - 1 && masks[i] && masks[i + 1];
    }
    return pairs / hidden;
}

TEST(bernoulli_hides_each_patch_by_itself)
{
    example *e = example_new(PLAIT_F32);
    const double *mask = computed(e, plait_mask_bernoulli(e->net, grid, 0.3));
    assert_near(total(mask, IMAGES * PATCHES, 1), 0.3 * IMAGES * PATCHES, 250);
    assert_near(cohesion(mask, IMAGES), 0.3, 0.02);
    example_free(e);
}

TEST(an_exact_mask_agrees_with_its_lists)
{
    enum { KEPT = 49, FEW = 32 };
    example *e = example_new(PLAIT_F32);
    const plait_shuffled_mask m =
        plait_mask_exact(e->net, (plait_patch_grid){2, FEW / 2, SIDE, SIDE}, 0.75);
    assert_int_equal(plait_dim(m.kept, 1), KEPT);
    plait_output(m.kept, "kept");
    plait_output(m.restore, "restore");
    const double *mask = computed(e, m.mask);
    const double *kept = example_read(e, "kept"), *restore = example_read(e, "restore");
    for (int image = 0; image < FEW; image++) {
        assert_int_equal(total(mask + image * PATCHES, PATCHES, 1), PATCHES - KEPT);
        assert_int_equal(total(restore + image * PATCHES, PATCHES, 1), PATCHES * (PATCHES - 1) / 2);
        for (int i = 0; i < KEPT; i++) {
            const int patch = image * PATCHES + (int)kept[image * KEPT + i];
            assert_true(!mask[patch] && restore[patch] == i);
        }
    }
    assert_near(cohesion(mask, FEW), 0.75, 0.02);
    example_free(e);
}

TEST(a_count_is_not_lost_to_rounding)
{
    example *e = example_new(PLAIT_F32);
    const plait_patch_grid ten = {1, 1, 1, 10}, hundred = {1, 1, 10, 10};
    assert_int_equal(plait_dim(plait_mask_exact(e->net, ten, 0.9).kept, 1), 1);
    assert_int_equal(total(computed(e, plait_mask_cells(e->net, hundred, 1, 0.07)), 100, 1), 7);
    example_free(e);
}

TEST(cells_are_hidden_whole_and_rounded_up)
{
    example *e = example_new(PLAIT_F32);
    const double *mask = computed(e, plait_mask_cells(e->net, grid, 2, 0.6));
    for (int image = 0; image < IMAGES; image++, mask += PATCHES) {
        assert_int_equal(total(mask, PATCHES, 1), 30 * 4);
        for (int i = 0; i < PATCHES; i++)
            assert_true(mask[i] == mask[i / SIDE / 2 * 2 * SIDE + i % SIDE / 2 * 2]);
    }
    example_free(e);
}

TEST(blocks_meet_their_count_and_hang_together)
{
    enum { FEW = 24 };
    static const int counts[] = {75, 120};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        example *e = example_new(PLAIT_F32);
        const double *mask =
            computed(e, plait_mask_blocks(e->net, (plait_patch_grid){1, FEW, SIDE, SIDE},
                                          PLAIT_MASK_BLOCKS(.ratio = (double)counts[i] / PATCHES)));
        for (int image = 0; image < FEW; image++)
            assert_int_equal(total(mask + image * PATCHES, PATCHES, 1), counts[i]);
        assert_true(cohesion(mask, FEW) > 0.82);
        assert_memory_not_equal(mask, mask + PATCHES, sizeof(double[PATCHES]));
        example_free(e);
    }
}

TEST(each_image_may_have_its_own_ratio_or_no_mask)
{
    enum { MANY = 400, LENGTH = 40 };
    example *e = example_new(PLAIT_F32);
    const plait_mask_blocks_options *ibot =
        PLAIT_MASK_BLOCKS(.ratio = 0.1, .max_ratio = 0.5, .probability = 0.5);
    const double *mask =
        computed(e, plait_mask_blocks(e->net, (plait_patch_grid){1, MANY, 1, LENGTH}, ibot));
    int masked = 0;
    for (int image = 0; image < MANY; image++) {
        const int count = total(mask + image * LENGTH, LENGTH, 1);
        assert_true(count == 0 || (count >= 4 && count <= 20));
        masked += count > 0;
    }
    assert_in_range(masked, 170, 230);
    assert_near((double)total(mask, MANY * LENGTH, 1) / masked, 12, 1);
    example_free(e);
}

/* Marks the patches of a list, which must rise until its padding. Gives their number. */
static int mark(const double *list, int64_t length, bool *patches)
{
    int count = 0;
    for (; count < length && list[count] >= 0; count++) {
        assert_true(count == 0 || list[count] > list[count - 1]);
        patches[(int)list[count]] = true;
    }
    for (int64_t i = count; i < length; i++)
        assert_true(list[i] == -1);
    return count;
}

static void check_jepa(int64_t samples, int steps)
{
    enum { EDGE = 8, AREA = EDGE * EDGE, TARGETS = 4 };
    example *e = example_new(PLAIT_F32);
    const plait_jepa_masks m =
        plait_mask_jepa(e->net, (plait_patch_grid){1, samples, EDGE, EDGE}, NULL);
    const int64_t longest = plait_dim(m.context, 1), length = plait_dim(m.targets, 2);
    plait_output(m.context, "context");
    plait_output(m.targets, "targets");
    bool ever[AREA] = {0};
    for (int step = 0; step < steps; step++) {
        example_step(e, 1);
        const double *contexts = example_read(e, "context"), *list = example_read(e, "targets");
        for (int64_t image = 0; image < samples; image++) {
            bool context[AREA] = {0}, target[AREA] = {0};
            assert_true(mark(contexts + image * longest, longest, context) > 0);
            for (int i = 0; i < TARGETS; i++, list += length) {
                const int count = mark(list, length, target), span = (int)(list[count - 1] - *list);
                assert_in_range(count, 8, 16);
                assert_int_equal(count, (span / EDGE + 1) * (span % EDGE + 1));
            }
            for (int patch = 0; patch < AREA; patch++) {
                assert_false(context[patch] && target[patch]);
                ever[patch] |= target[patch];
            }
        }
    }
    assert_null(memchr(ever, false, sizeof ever));
    example_free(e);
}

TEST(jepa_targets_are_rectangles_that_reach_every_patch_and_never_the_context)
{
    check_jepa(1, 128);
    check_jepa(128, 1);
}

/* On 14 x 14 patches, less what rounding a side to whole patches can change. */
TEST(jepa_blocks_have_their_areas_and_shapes)
{
    enum { FEW = 64 };
    example *e = example_new(PLAIT_F32);
    const plait_jepa_masks m = plait_mask_jepa(e->net, (plait_patch_grid){1, FEW, SIDE, SIDE},
                                               PLAIT_MASK_JEPA(.targets = 1));
    const int64_t longest = plait_dim(m.context, 1), length = plait_dim(m.targets, 2);
    plait_output(m.context, "context");
    const double *targets = computed(e, m.targets), *contexts = example_read(e, "context");
    double area = 0;
    int tall = 0, wide = 0, whole = 0;
    for (int image = 0; image < FEW; image++, targets += length, contexts += longest) {
        bool covered[PATCHES] = {0};
        const int count = mark(targets, length, covered),
                  span = (int)(targets[count - 1] - *targets);
        const int rows = span / SIDE + 1, columns = span % SIDE + 1;
        assert_true(rows + 0.5 >= 0.75 * (columns - 0.5) && rows - 0.5 <= 1.5 * (columns + 0.5));
        area += (double)count / PATCHES / FEW;
        tall += rows > columns;
        wide += rows < columns;
        const int seen = count + mark(contexts, longest, covered);
        assert_in_range(seen, (SIDE - 1) * (SIDE - 1), PATCHES);
        whole += seen == PATCHES;
    }
    assert_near(area, 0.175, 0.01);
    assert_true(tall > wide && wide > 0);
    assert_in_range(whole, FEW / 4, 3 * FEW / 4);
    example_free(e);
}

TEST(a_samples_masks_do_not_depend_on_the_batch)
{
    enum { AREA = 25, VIEWS = 2 };
    const double *masks[2];
    example *batches[2];
    for (int i = 0; i < 2; i++) {
        example *e = batches[i] = example_new(PLAIT_F32);
        masks[i] =
            computed(e, plait_mask_blocks(e->net, (plait_patch_grid){VIEWS, 3 + i, 5, 5}, NULL));
    }
    for (int view = 0; view < VIEWS; view++)
        assert_memory_equal(masks[0] + view * 3 * AREA, masks[1] + view * 4 * AREA,
                            sizeof(double[3][AREA]));
    example_free(batches[0]);
    example_free(batches[1]);
}

/* ---- Order ---- */

TEST(sorting_is_stable_and_puts_nan_last)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = reals(e, PLAIT_SHAPE(7), (double[]){2, NAN, -1, 2, INFINITY, NAN, -1});
    plait_output(plait_argsort(x, 0), "order");
    plait_output(plait_cumsum(reals(e, PLAIT_SHAPE(4), (double[]){1, 2, NAN, 3}), -1), "sums");
    plait_output(plait_mask_list(plait_less(plait_like(x, 0), x), 5), "list");
    example_step(e, 1);
    assert_values(e, "order", 0, 2, 6, 0, 3, 4, 1, 5);
    assert_values(e, "list", 0, 0, 3, 4, -1, -1);
    const double *sums = example_read(e, "sums");
    assert_true(sums[0] == 1 && sums[1] == 3 && isnan(sums[2]) && isnan(sums[3]));
    example_free(e);
}

TEST(every_shuffle_is_as_likely)
{
    enum { STEPS = 600 };
    int seen[3][3] = {0};
    example *e = example_new(PLAIT_F32);
    plait_output(plait_batch_shuffle(e->net, 3), "y");
    for (int step = 0; step < STEPS; step++) {
        example_step(e, 1);
        seen[(int)example_read(e, "y")[0]][(int)example_read(e, "y")[1]]++;
    }
    for (int first = 0; first < 3; first++) {
        assert_int_equal(seen[first][first], 0);
        assert_near(seen[first][(first + 1) % 3], STEPS / 6.0, 30);
        assert_near(seen[first][(first + 2) % 3], STEPS / 6.0, 30);
    }
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bernoulli_hides_each_patch_by_itself),
        cmocka_unit_test(an_exact_mask_agrees_with_its_lists),
        cmocka_unit_test(a_count_is_not_lost_to_rounding),
        cmocka_unit_test(cells_are_hidden_whole_and_rounded_up),
        cmocka_unit_test(blocks_meet_their_count_and_hang_together),
        cmocka_unit_test(each_image_may_have_its_own_ratio_or_no_mask),
        cmocka_unit_test(jepa_targets_are_rectangles_that_reach_every_patch_and_never_the_context),
        cmocka_unit_test(jepa_blocks_have_their_areas_and_shapes),
        cmocka_unit_test(a_samples_masks_do_not_depend_on_the_batch),
        cmocka_unit_test(sorting_is_stable_and_puts_nan_last),
        cmocka_unit_test(every_shuffle_is_as_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
