/* Several ranks give what one process gives for their joint batch. */
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/arena.h"
#include "tests/ranks/launch.h"

enum { BATCH = 12, WIDTH = 5, STEPS = 3, MOST_VALUES = 4096 };

typedef struct {
    plait_group *group; /* NULL for the process that has the whole batch */
    plait_graph *graph;
    plait_store *store;
    plait_plan *plan;
    plait_tensor x;
    double rows[BATCH][WIDTH];
} party;

static plait_scope scope(const party *p, const char *name)
{
    return plait_scope_new(p->graph, name);
}

static void begin(party *p, plait_group *group, uint64_t seed)
{
    *p = (party){group, .graph = plait_graph_new()};
    plait_graph_set_ranks(p->graph, plait_group_ranks(group));
    p->x =
        plait_input(p->graph, "x", PLAIT_F64, PLAIT_SHAPE(BATCH / plait_group_ranks(group), WIDTH));
    assert_ok(plait_store_new(seed, &p->store));
}

static plait_status compile(party *p, const plait_compile_options *options)
{
    plait_compile_options o = *options;
    o.group = p->group;
    return plait_compile(p->graph, p->store, &o, &p->plan);
}

static void draw_rows(party *p, int step)
{
    for (int i = 0; i < BATCH * WIDTH; i++)
        p->rows[i / WIDTH][i % WIDTH] = sin(i * i + 100.0 * step) + i / (4.0 * WIDTH);
}

static void step(party *p)
{
    const size_t share = BATCH / (size_t)plait_group_ranks(p->group);
    assert_ok(plait_plan_bind(p->plan, "x", p->rows[share * (size_t)plait_group_rank(p->group)],
                              share * sizeof p->rows[0]));
    assert_ok(plait_plan_step(p->plan));
}

static void end(party *p)
{
    plait_plan_free(p->plan);
    plait_store_free(p->store);
    plait_graph_free(p->graph);
}

/* ---- Steps ---- */

static plait_tensor network(const party *p)
{
    plait_tensor y = plait_linear(scope(p, "first"), p->x, 6, PLAIT_LINEAR(.bias = false));
    y = plait_tanh(plait_batch_norm(scope(p, "norm"), y, NULL));
    return plait_linear(scope(p, "second"), y, 4, NULL);
}

/* Each rank's loss is its own mean, as under PyTorch's DistributedDataParallel. */
static plait_tensor own_mean(const party *p)
{
    return plait_mean(plait_sin(network(p)), PLAIT_ALL_AXES);
}

/* Every rank's gradient for a key is different, so they are summed and scattered. */
static plait_tensor negatives(const party *p)
{
    const plait_tensor z = network(p);
    return plait_infonce_loss(z, plait_cos(z), 0.5);
}

/* Every rank computes the same loss, so its gradient needs no exchange. */
static plait_tensor correlations(const party *p)
{
    const plait_tensor z = network(p);
    return plait_barlow_loss(z, plait_cos(z), 0.1);
}

static plait_tensor statistics(const party *p)
{
    const plait_tensor place =
        plait_cast(plait_batch_index(p->graph, plait_dim(p->x, 0)), PLAIT_F64);
    const plait_tensor z =
        plait_mul(network(p), plait_reshape(plait_cos(place), PLAIT_SHAPE(-1, 1)));
    const plait_tensor turned = plait_batch_gather(plait_transpose(z), 1);
    const plait_tensor spread = plait_batch_variance(z, PLAIT_AXES(0));
    const plait_tensor total = plait_batch_sum(plait_mul(z, spread), PLAIT_ALL_AXES);
    return plait_add(
        plait_sin(total),
        plait_mean(plait_mul(turned, plait_iota(p->graph, PLAIT_F64, BATCH)), PLAIT_ALL_AXES));
}

/* The ranks have different numbers of boxes, the last has none, and dropout draws for all. */
static plait_tensor set_prediction(const party *p)
{
    const int64_t count = plait_dim(p->x, 0);
    const plait_tensor map = plait_reshape(p->x, PLAIT_SHAPE(count, 1, 1, WIDTH));
    const plait_detr_predictions predictions =
        plait_detr(scope(p, "detr"), map, map, 2,
                   PLAIT_DETR(.width = 4, .heads = 1, .hidden = 4, .encoder_depth = 0,
                              .decoder_depth = 2, .queries = 3));
    const plait_tensor place =
        plait_reshape(plait_batch_index(p->graph, count), PLAIT_SHAPE(-1, 1));
    const plait_tensor box = plait_iota(p->graph, PLAIT_F64, 4);
    return plait_detr_loss(predictions, plait_broadcast(box, PLAIT_SHAPE(count, 1, 4)),
                           plait_mod(place, plait_like(place, 2)),
                           plait_less(place, plait_like(place, 5)), NULL);
}

/* The images, and so the ranks, have different numbers of boxes. */
static plait_tensor detection(const party *p)
{
    const int64_t images = plait_dim(p->x, 0);
    const plait_tensor map = plait_reshape(network(p), PLAIT_SHAPE(images, 1, 2, 2));
    const plait_tensor corner = plait_reshape(plait_slice(p->x, 1, 0, 4, 1), PLAIT_SHAPE(-1, 2, 2));
    const plait_tensor boxes = plait_concat(corner, plait_shift(corner, 1.5), 2);
    const plait_tensor signs = plait_slice(p->x, 1, 3, 5, 1);
    const plait_tensor present = plait_less(signs, plait_like(signs, 1.5));
    const plait_tensor classes = plait_cast(plait_less(signs, plait_like(signs, 1)), PLAIT_I32);
    const plait_retina_predictions found = plait_retina(
        scope(p, "head"), map, &map, 1, 2, PLAIT_RETINA(.depth = 0, .anchor_size = 2, .scales = 1));

    const plait_tensor features =
        plait_roi_align(map, boxes, PLAIT_ROI_ALIGN(.height = 1, .width = 1));
    const plait_tensor logits =
        plait_roi_mask(scope(p, "masks"), features, 2, PLAIT_ROI_MASK(.channels = 3, .depth = 0));
    const plait_roi_targets targets = {
        plait_broadcast(plait_like(logits, 0.25), PLAIT_SHAPE(images, 2, 2, 2)),
        plait_where(present, classes, plait_like(classes, -1))};
    return plait_add(plait_retina_loss(found, boxes, classes, present, NULL),
                     plait_roi_mask_loss(logits, targets));
}

/* Only the first rows have a class, so the last rank has no positive. */
static plait_tensor focal(const party *p)
{
    const plait_tensor place = plait_batch_index(p->graph, plait_dim(p->x, 0));
    const plait_tensor labels =
        plait_max(plait_sub(plait_like(place, 3), place), plait_like(place, PLAIT_BACKGROUND));
    return plait_focal_loss(network(p), labels, NULL);
}

typedef plait_tensor objective(const party *p);

static size_t read_state(const party *p, const char *name, double *values)
{
    plait_shape shape;
    assert_ok(plait_store_describe(p->store, name, NULL, &shape));
    const size_t count = (size_t)plait_shape_count(shape);
    assert_ok(plait_store_read(p->store, name, values, count * sizeof *values));
    return count;
}

static void assert_same_states(const party *shared, const party *whole)
{
    for (size_t i = 0; i < plait_store_count(whole->store); i++) {
        const char *name = plait_store_name(whole->store, i);
        double own[MOST_VALUES], first[MOST_VALUES], expected[MOST_VALUES];
        const size_t count = read_state(shared, name, own);
        read_state(whole, name, expected);
        memcpy(first, own, count * sizeof *own);
        assert_ok(plait_group_broadcast(shared->group, first, count * sizeof *own));
        assert_memory_equal(own, first, count * sizeof *own);
        assert_near(relative_l2(PLAIT_F64, own, expected, (int64_t)count), 0, 1e-11);
    }
}

static void check_training(objective *loss, const plait_compile_options *options)
{
    party both[2];
    for (int i = 0; i < 2; i++) {
        party *p = &both[i];
        begin(p, i ? NULL : launched_group(), 7);
        plait_minimize(loss(p), PLAIT_SGD(.lr = 0.1, .weight_decay = 0.1));
        assert_ok(compile(p, i ? PLAIT_COMPILE(.device = "reference") : options));
        for (int s = 0; s < STEPS; s++) {
            draw_rows(p, s);
            step(p);
        }
    }
    assert_same_states(&both[0], &both[1]);
    end(&both[0]);
    end(&both[1]);
}

TEST(training_matches_one_process)
{
    objective *const losses[] = {own_mean, negatives, correlations, statistics, set_prediction};
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        check_training(losses[i], PLAIT_COMPILE(.device = "reference"));
        if (plait_group_ranks(launched_group()) == 2 && (i % 2 || sample_or_soak(0, 1)))
            check_training(losses[i], PLAIT_COMPILE(.device = "cpu"));
    }
    check_training(detection, PLAIT_COMPILE(.device = "reference"));
    check_training(focal, PLAIT_COMPILE(.device = "reference"));
}

/* Only the last rank sees the infinity, and only its own loss is not finite. */
TEST(all_ranks_skip_a_step_together)
{
    party p;
    double before[MOST_VALUES], after[MOST_VALUES];
    begin(&p, launched_group(), 7);
    const plait_tensor y = plait_linear(scope(&p, "first"), plait_tanh(p.x), 6, NULL);
    plait_minimize(plait_add(plait_mean(y, PLAIT_ALL_AXES), plait_mean(p.x, PLAIT_ALL_AXES)),
                   PLAIT_SGD(.lr = 1));
    assert_ok(compile(&p, PLAIT_COMPILE(.device = "reference")));
    for (int bad = 1; bad >= 0; bad--) {
        const size_t count = read_state(&p, "first.weight", before);
        draw_rows(&p, 0);
        p.rows[BATCH - 1][0] = bad ? INFINITY : 0;
        step(&p);
        read_state(&p, "first.weight", after);
        assert_int_equal(memcmp(before, after, count * sizeof *before) == 0, bad);
    }
    end(&p);
}

/* The NaN is the last rank's alone, and reaches no collective. */
TEST(every_rank_learns_of_the_first_nan)
{
    party p;
    begin(&p, launched_group(), 7);
    plait_output(plait_sqrt(p.x), "y");
    assert_ok(compile(&p, PLAIT_COMPILE(.device = "reference", .find_nan = true)));
    const int ranks = plait_group_ranks(p.group);
    p.rows[0][0] = plait_group_rank(p.group) == ranks - 1 ? -1 : 1;
    assert_ok(plait_plan_bind(p.plan, "x", p.rows, sizeof p.rows / (size_t)ranks));
    assert_status(plait_plan_step(p.plan), PLAIT_E_NON_FINITE, "sqrt");
    end(&p);
}

/* ---- Refusals ---- */

static void assert_refused(uint64_t seed, double lr, plait_status status, const char *words)
{
    party p;
    begin(&p, launched_group(), seed);
    plait_minimize(own_mean(&p), PLAIT_SGD(.lr = lr));
    assert_status(compile(&p, PLAIT_COMPILE(.device = "reference")), status, words);
    assert_int_equal(plait_store_count(p.store), 1);
    end(&p);
}

TEST(every_rank_learns_that_one_differs)
{
    const bool odd = plait_group_rank(launched_group()) == 1;
    assert_refused(odd, 0.1, PLAIT_E_GROUP, "rank 1: it differs from rank 0 in its states");
    assert_refused(0, odd ? 0.2 : 0.1, PLAIT_E_GROUP, "rank 1: it differs from rank 0 in its step");
    assert_refused(0, odd ? -1 : 0.1, PLAIT_E_ARGUMENT, "rank 1: optimizer: lr is -1");
}

TEST(the_first_failure_reaches_all)
{
    plait_group *group = launched_group();
    const int rank = plait_group_rank(group);
    int ranks[BATCH];
    assert_ok(plait_group_agree(group, PLAIT_OK));
    for (int first = 0; first < plait_group_ranks(group); first++) {
        const plait_status own =
            rank < first ? PLAIT_OK : plait_fail(PLAIT_E_IO, "%c%%s", 'a' + rank);
        assert_status(plait_group_agree(group, own), PLAIT_E_IO,
                      ((char[]){(char)('a' + first), '%', 's', 0}));
    }
    assert_ok(plait_group_gather(group, &rank, sizeof rank, ranks));
    for (int i = 0; i < plait_group_ranks(group); i++)
        assert_int_equal(ranks[i], i);
}

/* The tests end by freeing the first group, which finalises MPI. */
static int run_beside_a_second_group(const struct CMUnitTest *tests, size_t count)
{
    plait_group *second;
    assert_ok(plait_group_new(NULL, &second));
    const int result = run_as_rank(tests, count);
    assert_status(plait_group_broadcast(second, &count, sizeof count), PLAIT_E_GROUP, "finalised");
    assert_status(plait_group_agree(second, PLAIT_OK), PLAIT_E_GROUP, "finalised");
    plait_group_free(second);
    return result;
}

/* ---- In one process ---- */

TEST(on_two_ranks)
{
    assert_passes_on(2);
}

TEST(on_three_ranks)
{
    assert_passes_on(3);
}

TEST(a_state_cannot_take_one_ranks_value)
{
    plait_graph *g = plait_graph_new();
    plait_graph_set_ranks(g, 2);
    const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(3));
    const plait_tensor centre =
        plait_state(plait_scope_root(g), "centre", PLAIT_F32, PLAIT_SCALAR, NULL);
    plait_assign(centre, plait_batch_mean(x, PLAIT_ALL_AXES));
    plait_store *store;
    plait_plan *plan;
    assert_ok(plait_store_new(0, &store));
    assert_status(plait_compile(g, store, NULL, &plan), PLAIT_E_GROUP,
                  "for 2 ranks, but the group has 1");
    plait_assign(centre, plait_mean(x, PLAIT_ALL_AXES));
    assert_status(plait_graph_status(g), PLAIT_E_GROUP, "centre would differ");
    plait_store_free(store);
    plait_graph_free(g);
}

TEST(one_process_needs_no_mpi)
{
    plait_group *group;
    assert_ok(plait_group_new(NULL, &group));
    assert_int_equal(plait_group_ranks(group), 1);
    assert_null(dlopen("libmpi.so.40", RTLD_NOW | RTLD_NOLOAD));
    plait_group_free(group);
}

int main(void)
{
    const struct CMUnitTest on_ranks[] = {
        cmocka_unit_test(training_matches_one_process),
        cmocka_unit_test(all_ranks_skip_a_step_together),
        cmocka_unit_test(every_rank_learns_of_the_first_nan),
        cmocka_unit_test(every_rank_learns_that_one_differs),
        cmocka_unit_test(the_first_failure_reaches_all),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_two_ranks),
        cmocka_unit_test(on_three_ranks),
        cmocka_unit_test(a_state_cannot_take_one_ranks_value),
        cmocka_unit_test(one_process_needs_no_mpi),
    };
    return launched_group() ? run_beside_a_second_group(on_ranks, COUNT_OF(on_ranks))
                            : cmocka_run_group_tests(tests, NULL, NULL);
}
