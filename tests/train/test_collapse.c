/* What counts as collapse, and the map of features. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/check.h"
#include "train/monitor/collapse.h"
#include "train/random.h"
#include "train/report/map.h"
#include "train/support.h"

enum { ROWS = 256, WIDTH = 128, STEPS = 1000 };

static float features[ROWS][WIDTH];
static const plait_labelled all_rows = {*features, NULL, ROWS, WIDTH};

/* In [-0.5, 0.5). */
static float noise(void)
{
    static uint64_t state;
    return (float)(random_next(&state) >> 40) / 0x1p24F - 0.5F;
}

static void fill(float shared, float own)
{
    for (int i = 0; i < ROWS; i++)
        for (int d = 0; d < WIDTH; d++)
            features[i][d] = shared * (float)(d % 3) + own * noise();
}

static plait_recipe recipe_of(const char *method)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults(method, NULL, NULL, &r));
    r.steps = STEPS;
    return r;
}

static findings findings_at(int64_t step)
{
    findings f = {step, WIDTH, WIDTH, .finite = true};
    const plait_compile_options *slowly = PLAIT_COMPILE(.device = "reference");
    assert_ok(geometry_spread(all_rows, &f.spread));
    assert_ok(plait_effective_rank(all_rows, PLAIT_SCORE(.compile = slowly), &f.rank));
    return f;
}

static diagnosis diagnose(const char *method, findings f, const history *past)
{
    const plait_recipe r = recipe_of(method);
    return collapse_diagnose(&r, &f, past ? past : &(history){0});
}

static void assert_kind(diagnosis d, const char *kind)
{
    assert_string_equal(d.kind ? d.kind : "none", kind);
    assert_true(!d.kind || (*d.finding && d.cause_count));
}

TEST(random_unit_vectors_give_no_warning)
{
    fill(0, 1);
    const findings f = findings_at(STEPS);
    assert_near(f.spread, 0.088, 0.001);
    for (size_t i = 0; plait_method_name(i); i++)
        assert_kind(diagnose(plait_method_name(i), f, NULL), "none");
}

TEST(constant_features_are_a_collapse_at_once)
{
    fill(1, 0);
    const diagnosis d = diagnose("byol", findings_at(1), NULL);
    assert_kind(d, "constant");
    assert_contains(d.causes[1], "momentum, 0.99, is too low");
    fill(0, 0);
    assert_kind(diagnose("byol", findings_at(1), NULL), "constant");
}

TEST(a_new_network_may_have_features_that_are_much_alike)
{
    fill(1, 0.01F);
    assert_kind(diagnose("dino", findings_at(50), NULL), "none");
    assert_kind(diagnose("dino", findings_at(STEPS), NULL), "constant");
}

TEST(features_on_a_line_are_a_collapse)
{
    fill(1, 0.01F);
    for (int i = 0; i < ROWS; i += 2)
        for (int d = 0; d < WIDTH; d++)
            features[i][d] *= -1;
    assert_kind(diagnose("vicreg", findings_at(STEPS), NULL), "low_rank");
    assert_kind(diagnose("vicreg", (findings){STEPS, WIDTH, .finite = false}, NULL), "non_finite");
}

/* The loss is `level` from step `since` on, and 1 before. */
static diagnosis diagnose_loss(const char *method, double level, int64_t since, const char *extra)
{
    history past = {0};
    for (int64_t step = 50; step <= STEPS; step += 50) {
        const double loss = (step < since ? 1 : level + 1e-3 * noise()) + (extra ? 2 : 0);
        assert_ok(history_add(&past, "loss", (reading){step, loss}));
        assert_ok(extra ? history_add(&past, extra, (reading){step, 2}) : PLAIT_OK);
    }
    const diagnosis d =
        diagnose(method, (findings){STEPS, WIDTH, WIDTH, true, .spread = 0.05, .rank = 50}, &past);
    history_free(&past);
    return d;
}

TEST(a_loss_that_stays_at_ln_k_is_a_collapse)
{
    const plait_recipe dino = recipe_of("dino"), ibot = recipe_of("ibot");
    assert_kind(diagnose_loss("simclr", log(511), 500, NULL), "stuck");
    assert_contains(diagnose_loss("simclr", log(511), 500, NULL).finding, "among 511 choices");
    assert_kind(diagnose_loss("dino", collapsed_loss(&dino), 0, NULL), "stuck");
    assert_kind(diagnose_loss("ibot", collapsed_loss(&ibot), 0, "patch_loss"), "stuck");
    assert_kind(diagnose_loss("simsiam", -1, 0, NULL), "stuck");
    assert_kind(diagnose_loss("simclr", log(511), STEPS, NULL), "none");
    assert_kind(diagnose_loss("simclr", 0.98 * log(511), 0, NULL), "none");
    assert_kind(diagnose_loss("mae", 0, 0, NULL), "none");
}

/* Blank images give every network one output, and a high temperature evens out the rest. */
static double loss_on_blank_images(plait_recipe *r)
{
    static const uint8_t blank[4 * 4 * 4];
    plait_graph *graph = plait_graph_new();
    plait_store *store;
    plait_plan *plan;
    double loss;
    plait_recipe_step(graph, r);
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_compile(graph, store, PLAIT_COMPILE(.device = "reference"), &plan));
    assert_ok(plait_plan_bind(plan, "images", blank, sizeof blank));
    assert_ok(plait_plan_step(plan));
    assert_ok(plait_plan_read(plan, "loss", &loss, sizeof loss));
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(graph);
    return loss;
}

TEST(the_collapsed_loss_is_what_the_step_gives)
{
    static const char *const methods[] = {"simclr", "infonce", "moco", "mocov3", "densecl",
                                          "swav",   "msn",     "dino", "esvit"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        plait_recipe r = {.size = sizeof r};
        const plait_task *task = PLAIT_TASK(.height = 4, .width = 4, .batch = 4, .image_count = 64);
        assert_ok(plait_recipe_defaults(methods[i], "vit-tiny", task, &r));
        r.embed_dim = r.hidden = r.projection = 4;
        r.depth = r.heads = 1;
        r.patch = 2;
        r.temperature = 1e4;
        assert_near(loss_on_blank_images(&r) / collapsed_loss(&r), 1, 1e-3);
    }
}

static int nearest_place(const feature_map *map, int row)
{
    int nearest = !row;
    const pair *p = map->places;
    for (int i = 0; i < map->count; i++)
        if (i != row && hypotf(p[i].x - p[row].x, p[i].y - p[row].y) <
                            hypotf(p[nearest].x - p[row].x, p[nearest].y - p[row].y))
            nearest = i;
    return nearest;
}

TEST(groups_stay_together_on_the_map)
{
    enum { GROUPS = 5, MAPPED = 101 };
    feature_map map = {0};
    for (int epoch = 0; epoch < 2; epoch++) {
        fill(0, 1);
        for (int i = 0; i < MAPPED; i++)
            features[i][i % GROUPS] += 4;
        assert_ok(map_update(&map, (plait_labelled){*features, NULL, MAPPED, WIDTH}));
        for (int i = 0; i < MAPPED; i++) {
            assert_int_equal(map.neighbours[i][0].row % GROUPS, i % GROUPS);
            assert_int_equal(nearest_place(&map, i) % GROUPS, i % GROUPS);
        }
    }
    fill(0, 0);
    for (int count = 2; count < 60; count += 19) {
        assert_ok(map_update(&map, (plait_labelled){*features, NULL, count, WIDTH}));
        for (const pair *p = map.places; p < map.places + count; p++)
            assert_true(p->x >= 0 && p->x <= 1 && p->y >= 0 && p->y <= 1);
    }
    map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_unit_vectors_give_no_warning),
        cmocka_unit_test(constant_features_are_a_collapse_at_once),
        cmocka_unit_test(a_new_network_may_have_features_that_are_much_alike),
        cmocka_unit_test(features_on_a_line_are_a_collapse),
        cmocka_unit_test(a_loss_that_stays_at_ln_k_is_a_collapse),
        cmocka_unit_test(the_collapsed_loss_is_what_the_step_gives),
        cmocka_unit_test(groups_stay_together_on_the_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
