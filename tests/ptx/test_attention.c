/* The attention skeleton, in tiles of every height and in every form: simulated, and assembled. */
#include "ptx/ptx.h"
#include "tests/ptx/assembler.h"
#include "tests/ptx/shapes.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

typedef struct {
    int64_t batch, queries, keys, depth, width;
} sizes;

static void assert_right(trial *t)
{
    const traffic counted = simulate_trial(t);
    assert_true(counted.multiplying.shared_requests > 0);
    assert_int_equal(counted.multiplying.bank_conflicts, 0);
}

static trial *new_trial(const char *name, plait_dtype dtype)
{
    trial *t = trial_new(name, dtype, 1);
    t->floor = 1;
    return t;
}

static plait_tensor matrices(trial *t, int64_t batch, int64_t rows, int64_t columns, bool turned)
{
    return turned ? plait_transpose(trial_input(t, PLAIT_SHAPE(batch, columns, rows)))
                  : trial_input(t, PLAIT_SHAPE(batch, rows, columns));
}

/* The bits of `turned` say which operands lie the other way in memory. */
static void attend(trial *t, sizes n, size_t turned, const plait_attention_options *options)
{
    const plait_tensor queries = matrices(t, n.batch, n.queries, n.depth, turned & 1);
    const plait_tensor keys = matrices(t, n.batch, n.keys, n.depth, turned & 2);
    const plait_tensor values = matrices(t, n.batch, n.keys, n.width, turned & 4);
    trial_keep(t, plait_attention(queries, keys, values, options));
}

/* ---- Simulated ---- */

TEST(random_attentions_give_the_references_results)
{
    for (int i = 0; i < seeds_chosen(sample_or_soak(4, 300)); i++)
        assert_int_equal(
            simulate_trial(random_attention(seed_chosen(i))).multiplying.bank_conflicts, 0);
}

TEST(tiles_are_right_and_free_of_bank_conflicts)
{
    static const struct {
        plait_dtype dtype;
        sizes n;
        const char *tile;
    } shapes[] = {
        {PLAIT_F32, {1, 4600, 14, 20, 12}, "64 queries, 16 keys and 16 columns"},
        {PLAIT_F32, {1, 2300, 13, 12, 13}, "32 queries, 16 keys and 16 columns"},
        {PLAIT_F32, {1, 40, 100, 20, 20}, "16 queries, 64 keys and 32 columns"},
        {PLAIT_F64, {1, 4600, 30, 12, 12}, "64 queries, 32 keys and 16 columns"},
        /* Only a soak comes this far. */
        {PLAIT_F32, {1, 4600, 60, 12, 28}, "64 queries, 64 keys and 32 columns"},
        {PLAIT_F32, {1, 1100, 30, 150, 500}, "16 queries, 32 keys and 512 columns"},
        {PLAIT_F32, {1, 4600, 130, 12, 60}, "64 queries, 32 keys and 64 columns"},
        {PLAIT_F32, {1, 4600, 60, 60, 124}, "32 queries, 64 keys and 128 columns"},
        {PLAIT_F32, {1, 2300, 30, 60, 250}, "32 queries, 32 keys and 256 columns"},
        {PLAIT_F64, {1, 4600, 30, 60, 60}, "64 queries, 32 keys and 64 columns"},
        {PLAIT_F64, {1, 2300, 60, 60, 124}, "32 queries, 64 keys and 128 columns"},
        {PLAIT_F64, {1, 1100, 60, 100, 250}, "16 queries, 64 keys and 256 columns"},
    };
    for (size_t i = 0; i < (size_t)sample_or_soak(4, COUNT_OF(shapes)); i++) {
        for (size_t turn = 0; turn < (size_t)sample_or_soak(1, 2); turn++) {
            trial *t = new_trial(shapes[i].tile, shapes[i].dtype);
            attend(t, shapes[i].n, turn ? ~i : i, NULL);
            assert_emits(t, shapes[i].tile);
            assert_right(t);
        }
    }
}

TEST(gradients_are_right_in_tall_tiles)
{
    for (int i = 0; i < sample_or_soak(1, 2); i++) {
        trial *t = new_trial("many heads", i ? PLAIT_F64 : PLAIT_F32);
        attend(t, (sizes){72, 61, i ? 30 : 60, 5, 4}, 0, PLAIT_ATTENTION(.causal = true));
        trial_keep_gradients(t);
        assert_emits(t, "64 queries");
        assert_right(t);
    }
}

/* At 512 the queries are loaded again for each tile of keys, and past it the scores are stored. */
TEST(scores_may_have_any_depth)
{
    static const int64_t depths[] = {1, 7, 9, PLAIT_MAX_TILED_WIDTH, PLAIT_MAX_TILED_WIDTH + 1};
    for (size_t i = 0; i < 2 * COUNT_OF(depths); i++) {
        trial *t = new_trial("a depth", i % 2 ? PLAIT_F64 : PLAIT_F32);
        attend(t, (sizes){1, 19, 70, depths[i / 2], 3}, i, NULL);
        assert_right(t);
    }
}

/* Its gradient weighs scores of one type into sums of the other. */
TEST(a_bias_may_be_cast_and_gathered)
{
    enum { QUERIES = 70, KEYS = 90 };
    for (int i = 0; i < 2; i++) {
        trial *t = new_trial("a computed bias", PLAIT_F32);
        const plait_dtype of_scores = i ? PLAIT_F64 : PLAIT_F32, other = i ? PLAIT_F32 : PLAIT_F64;
        const plait_shape shape = PLAIT_SHAPE(2, QUERIES, KEYS);
        const plait_tensor each = plait_cast(trial_input(t, PLAIT_SHAPE(KEYS)), other);
        const plait_tensor choices = trial_input(t, PLAIT_SHAPE(1, 1, 11));
        const plait_tensor picked =
            plait_gather(plait_broadcast(choices, PLAIT_SHAPE(2, QUERIES, 11)), 2,
                         trial_integers(t, PLAIT_I32, shape, -1, 11));
        const plait_tensor bias = plait_add(plait_cast(plait_broadcast(each, shape), of_scores),
                                            plait_cast(picked, of_scores));
        const plait_tensor queries = plait_cast(matrices(t, 2, QUERIES, 6, false), of_scores);
        const plait_tensor keys = plait_cast(matrices(t, 2, KEYS, 6, false), of_scores);
        const plait_tensor y = plait_attention(queries, keys, keys, PLAIT_ATTENTION(.bias = bias));
        trial_keep(t, plait_cast(y, PLAIT_F32));
        trial_keep_gradients(t);
        simulate_trial(t);
    }
}

TEST(round_operands_are_read_in_whole_sectors)
{
    for (size_t turned = 0; turned < 8; turned += 7) {
        trial *t = new_trial("round operands", PLAIT_F32);
        const plait_tensor bias = trial_input(t, PLAIT_SHAPE(64, 128));
        attend(t, (sizes){2, 64, 128, 32, 32}, turned, PLAIT_ATTENTION(.bias = bias));
        assert_true(sector_use(simulate_trial(t).contracting) >= 0.99);
    }
}

/* ---- Assembled ---- */

static void assert_assembles(plait_dtype dtype, int64_t width, int sm)
{
    enum { HEADS = 8, LENGTH = 4001 };
    plait_graph *g = plait_graph_new();
    static const char *const names[] = {"q", "k", "v"}, *const outputs[] = {"dq", "dk", "dv"};
    plait_tensor x[3], gradients[3];
    for (int i = 0; i < 3; i++)
        x[i] = plait_input(g, names[i], dtype, PLAIT_SHAPE(HEADS, LENGTH, width));
    const plait_tensor bias = plait_input(g, "bias", dtype, PLAIT_SHAPE(LENGTH, LENGTH));
    const plait_tensor mask = plait_input(g, "mask", PLAIT_BOOL, PLAIT_SHAPE(LENGTH, LENGTH));
    const plait_tensor y = plait_attention(
        x[0], x[1], x[2], PLAIT_ATTENTION(.bias = bias, .mask = mask, .causal = true));
    plait_grad(plait_mul(y, y), x, 3, gradients);
    for (int i = 0; i < 3; i++)
        plait_output(gradients[i], outputs[i]);
    assert_true(assembles("a long attention", g, sm, true));
    plait_graph_free(g);
}

/* Unless this is a soak, two architectures share out the first width. */
TEST(long_attentions_assemble_without_spills)
{
    static const int64_t widths[] = {511, 512, 127, 64};
    for (size_t a = 0; a < (size_t)sample_or_soak(2, PTX_ARCHITECTURES); a++) {
        const int sm = ptx_architectures[a].sm;
        require_assembler(sm);
        for (size_t i = 0; i < 2 * COUNT_OF(widths); i++)
            if (sample_or_soak(i == a, true))
                assert_assembles(i % 2 ? PLAIT_F32 : PLAIT_F64, widths[i / 2], sm);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_attentions_give_the_references_results),
        cmocka_unit_test(tiles_are_right_and_free_of_bank_conflicts),
        cmocka_unit_test(gradients_are_right_in_tall_tiles),
        cmocka_unit_test(scores_may_have_any_depth),
        cmocka_unit_test(a_bias_may_be_cast_and_gathered),
        cmocka_unit_test(round_operands_are_read_in_whole_sectors),
        cmocka_unit_test(long_attentions_assemble_without_spills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
