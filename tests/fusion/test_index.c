/* The index simplifier against brute force: each random expression is built twice, once in a pool
 * and once as a table of its value at every point. */
#include <inttypes.h>
#include <stdlib.h>

#include "fusion/index.h"
#include "tests/support/check.h"
#include "tests/support/rng.h"

enum { VARIABLES = 3, MOST_POINTS = 48 * 6 * 6, MOST_SAMPLES = 24, LARGEST_VALUE = 1 << 24 };

typedef struct {
    index_id id;
    int64_t values[MOST_POINTS];
} sample;

typedef struct {
    uint64_t seed;
    rng rng;
    arena memory;
    index_pool *pool;
    int64_t extents[VARIABLES], steps[VARIABLES], points;
    sample samples[MOST_SAMPLES]; /* the variables come first */
    int count;
} world;

static void require(const world *w, bool holds, const char *claim)
{
    if (!holds)
        fail_with("seed %" PRIu64 ", expression %d: it is not so that %s", w->seed, w->count,
                  claim);
}

static int64_t coordinate(const world *w, int64_t point, uint32_t variable)
{
    return point / w->steps[variable] % w->extents[variable];
}

static int64_t evaluate(const world *w, const index_pool *pool, index_id id, int64_t point)
{
    int64_t at[VARIABLES];
    for (uint32_t v = 0; v < VARIABLES; v++)
        at[v] = coordinate(w, point, v);
    return index_evaluate(pool, id, at);
}

/* ---- Random expressions ---- */

static void start(world *w, uint64_t seed)
{
    static const int64_t extents[] = {1, 2, 5, 7, 8, 12, 16, 18, 24, 35, 48};
    *w = (world){.seed = seed, .rng = {seed}, .points = 1, .count = VARIABLES};
    w->pool = index_pool_new(&w->memory);
    for (uint32_t v = 0; v < VARIABLES; v++) {
        w->extents[v] = v ? rng_between(&w->rng, 1, 6) : RNG_PICK(&w->rng, extents);
        w->steps[v] = w->points;
        w->points *= w->extents[v];
    }
    for (uint32_t v = 0; v < VARIABLES; v++) {
        w->samples[v].id = index_variable(w->pool, v, w->extents[v]);
        for (int64_t p = 0; p < w->points; p++)
            w->samples[v].values[p] = coordinate(w, p, v);
    }
}

static const sample *pick(world *w)
{
    return &w->samples[rng_chance(&w->rng, 0.5) ? w->count - 1 : rng_below(&w->rng, w->count)];
}

/* Mostly numbers with common factors, which is where the rules apply. */
static int64_t pick_factor(world *w)
{
    static const int64_t factors[] = {1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 12, 16, 24};
    return rng_chance(&w->rng, 0.3) ? RNG_PICK(&w->rng, w->extents) : RNG_PICK(&w->rng, factors);
}

static void make_sum(world *w, sample *s)
{
    const sample *a = pick(w), *b = pick(w);
    int64_t weight = pick_factor(w);
    weight *= rng_chance(&w->rng, 0.25) ? -1 : rng_chance(&w->rng, 0.95);
    s->id = index_add_scaled(w->pool, a->id, b->id, weight);
    for (int64_t p = 0; p < w->points; p++)
        s->values[p] = a->values[p] + b->values[p] * weight;
}

static void make_offset(world *w, sample *s)
{
    const sample *a = pick(w);
    const int64_t offset = rng_between(&w->rng, -17, 17);
    s->id = index_offset(w->pool, a->id, offset);
    for (int64_t p = 0; p < w->points; p++)
        s->values[p] = a->values[p] + offset;
}

static void make_division(world *w, sample *s)
{
    const sample *a = pick(w);
    const int64_t divisor = pick_factor(w);
    const bool remainder = rng_chance(&w->rng, 0.5);
    s->id = (remainder ? index_modulo : index_divide)(w->pool, a->id, divisor);
    for (int64_t p = 0; p < w->points; p++) {
        const int64_t rest = (a->values[p] % divisor + divisor) % divisor;
        s->values[p] = remainder ? rest : (a->values[p] - rest) / divisor;
    }
}

static index_id look_up(index_pool *to, const index_expr *variable, void *replacements)
{
    (void)to;
    return ((const index_id *)replacements)[variable->variable];
}

/* Each variable becomes an expression that stays within its extent. */
static void make_substitution(world *w, sample *s)
{
    const sample *a = pick(w), *sources[VARIABLES];
    index_id replacements[VARIABLES];
    for (int v = 0; v < VARIABLES; v++) {
        sources[v] = rng_chance(&w->rng, 0.5) ? &w->samples[v] : pick(w);
        replacements[v] = index_modulo(w->pool, sources[v]->id, w->extents[v]);
    }
    s->id = index_substitute(w->pool, w->pool, a->id, look_up, replacements);
    for (int64_t p = 0; p < w->points; p++) {
        int64_t there = 0;
        for (int v = 0; v < VARIABLES; v++) {
            const int64_t extent = w->extents[v];
            there += (sources[v]->values[p] % extent + extent) % extent * w->steps[v];
        }
        s->values[p] = a->values[there];
    }
}

typedef void sample_check(world *w, const sample *s);

static void check_random_expressions(sample_check *check)
{
    static void (*const makers[])(world *, sample *) = {
        make_sum, make_sum, make_sum, make_offset, make_division, make_division, make_substitution};
    world *w = checked_calloc(1, sizeof *w);
    for (int seed = 0; seed < sample_or_soak(400, 30000); seed++) {
        start(w, (uint64_t)seed);
        for (; w->count < MOST_SAMPLES; w->count++) {
            sample *s = &w->samples[w->count];
            RNG_PICK(&w->rng, makers)(w, s);
            if (index_magnitude(w->pool, s->id) > LARGEST_VALUE)
                break;
        }
        /* Only now, since building one expression may tighten the bounds of another. */
        while (w->count--)
            check(w, &w->samples[w->count]);
        arena_free(&w->memory);
    }
    free(w);
}

/* ---- Values, form and bounds ---- */

/* Evaluates as a back end would, holding each part to its promises. */
static int64_t walk(const world *w, index_id id, int64_t point, int64_t magnitude)
{
    const index_expr *e = index_at(w->pool, id);
    int64_t result = e->constant;
    if (e->kind == INDEX_VARIABLE)
        result = coordinate(w, point, e->variable);
    if (e->kind == INDEX_QUOTIENT) {
        result = walk(w, e->numerator, point, magnitude);
        require(w, e->numerator < id && result >= 0 && e->divisor > 1, "a quotient is well formed");
        result /= e->divisor;
    }
    for (uint32_t i = 0; i < e->term_count; i++) {
        const index_term t = e->terms[i];
        require(w, t.weight && index_at(w->pool, (index_id)t.atom)->kind != INDEX_SUM,
                "a term is a multiple of an atom");
        require(w, t.atom < (i + 1 < e->term_count ? e->terms[i + 1].atom : id), "ids ascend");
        const int64_t product = t.weight * walk(w, (index_id)t.atom, point, magnitude);
        result += product;
        require(w, max64(llabs(product), llabs(result)) <= magnitude, "the magnitude bounds it");
    }
    require(w, e->low <= result && result <= e->high, "a part is within its bounds");
    return result;
}

static void check_values(world *w, const sample *s)
{
    const int64_t magnitude = index_magnitude(w->pool, s->id), extent = pick_factor(w);
    const bool within = index_within(w->pool, s->id, extent);
    const bool constant = index_is_constant(w->pool, s->id);
    for (int64_t p = 0; p < w->points; p++) {
        const int64_t x = s->values[p];
        require(w, evaluate(w, w->pool, s->id, p) == x, "it has its value");
        require(w, walk(w, s->id, p, magnitude) == x && llabs(x) <= magnitude, "its parts add up");
        require(w, !within || (x >= 0 && x < extent), "it is within the extent");
        require(w, !constant || x == s->values[0], "it is constant");
    }
}

TEST(values_and_bounds_are_right)
{
    check_random_expressions(check_values);
}

/* ---- Strides ---- */

static bool advances_by(const world *w, const sample *s, uint32_t variable, int64_t run,
                        int64_t stride)
{
    for (int64_t p = 0; p < w->points; p++)
        if (coordinate(w, p, variable) % run &&
            s->values[p] - s->values[p - w->steps[variable]] != stride)
            return false;
    return true;
}

static void add_to_mask(uint32_t variable, void *mask)
{
    *(unsigned *)mask |= 1U << variable;
}

static void check_strides(world *w, const sample *s)
{
    unsigned visited = 0;
    index_visit(w->pool, s->id, add_to_mask, &visited);
    for (uint32_t v = 0; v < VARIABLES; v++) {
        const int64_t extent = w->extents[v];
        const int64_t wanted = rng_chance(&w->rng, 0.3) ? extent : pick_factor(w);
        const int64_t run = index_run(w->pool, s->id, v, wanted);
        int64_t stride;
        require(w, index_uses(w->pool, s->id, v) == (visited >> v & 1), "visits tell its uses");
        require(w, visited >> v & 1 || advances_by(w, s, v, extent, 0), "a variable is unused");
        if (index_stride(w->pool, s->id, v, &stride))
            require(w, advances_by(w, s, v, extent, stride) && run == wanted, "it has a stride");
        require(w, wanted % run == 0 && index_run_stride(w->pool, s->id, v, run, &stride),
                "the run is a steady divisor");
        for (int64_t length = 1; length <= wanted; length++)
            if (index_run_stride(w->pool, s->id, v, length, &stride))
                require(w,
                        advances_by(w, s, v, length, stride) && (wanted % length || length <= run),
                        "the run is the longest with a stride");
    }
}

TEST(strides_and_runs_are_right)
{
    check_random_expressions(check_strides);
}

/* ---- Substitution ---- */

static index_id same_variable(index_pool *to, const index_expr *variable, void *context)
{
    (void)context;
    return index_variable(to, variable->variable, variable->high + 1);
}

/* Out of its extent by `shift`, as under a padded view. */
static index_id shifted_variable(index_pool *to, const index_expr *variable, void *shift)
{
    return index_offset(to, same_variable(to, variable, NULL), *(int64_t *)shift);
}

static void check_copies(world *w, const sample *s)
{
    index_pool *other = index_pool_new(&w->memory);
    int64_t shift = rng_between(&w->rng, -3, 3);
    const index_id copy = index_substitute(other, w->pool, s->id, same_variable, NULL);
    const index_id moved = index_substitute(other, w->pool, s->id, shifted_variable, &shift);
    for (int64_t p = 0; p < w->points; p++) {
        const int64_t x = evaluate(w, other, moved, p);
        require(w, evaluate(w, other, copy, p) == s->values[p], "a copy has its value");
        require(w, index_at(other, moved)->low <= x && x <= index_at(other, moved)->high,
                "bounds hold where a variable leaves its extent");
        bool inside = true;
        int64_t there = p;
        for (uint32_t v = 0; v < VARIABLES; v++) {
            const int64_t position = coordinate(w, p, v) + shift;
            inside &= w->extents[v] == 1 || (position >= 0 && position < w->extents[v]);
            there += w->extents[v] == 1 ? 0 : shift * w->steps[v];
        }
        require(w, !inside || x == s->values[there], "a shifted copy has its value");
    }
}

TEST(expressions_move_between_pools)
{
    check_random_expressions(check_copies);
}

/* ---- What must simplify ---- */

TEST(the_usual_views_simplify)
{
    arena memory = {0};
    index_pool *p = index_pool_new(&memory);
    const index_id x = index_variable(p, 0, 7 * 5 * 16), y = index_variable(p, 1, 16);
    const index_id row = index_divide(p, x, 16), channel = index_modulo(p, x, 16);
    const index_id joined = index_add_scaled(p, y, x, 16);
    assert_int_equal(index_constant(p, 0), 0);
    assert_int_equal(index_variable(p, 2, 1), 0);
    assert_int_equal(index_add_scaled(p, x, x, -1), 0);
    assert_int_equal(index_add_scaled(p, x, y, 1), index_add_scaled(p, y, x, 1));
    assert_int_equal(index_divide(p, joined, 16), x);
    assert_int_equal(index_modulo(p, joined, 16), y);
    assert_int_equal(index_divide(p, joined, 16 * 16), row);
    assert_int_equal(index_divide(p, row, 5), index_divide(p, x, 80));
    assert_int_equal(index_modulo(p, channel, 16), channel);
    assert_true(index_within(p, channel, 16) && !index_within(p, channel, 15));
    assert_true(index_is_constant(p, index_divide(p, index_offset(p, y, 32), 16)));

    index_id rejoined = index_add_scaled(p, channel, index_modulo(p, row, 5), 16);
    rejoined = index_add_scaled(p, rejoined, index_divide(p, x, 80), 80);
    assert_int_equal(rejoined, x);

    int64_t stride;
    const index_id transposed = index_add_scaled(p, row, channel, 35);
    assert_false(index_stride(p, transposed, 0, &stride));
    assert_int_equal(index_run(p, transposed, 0, 48), 16);
    assert_true(index_run_stride(p, transposed, 0, 8, &stride) && stride == 35);
    arena_free(&memory);
}

TEST(long_sums_and_large_extents_are_exact)
{
    enum { TERMS = 100 };
    const int64_t side = INT64_C(1) << 20;
    arena memory = {0};
    index_pool *p = index_pool_new(&memory);
    int64_t at[TERMS] = {side * side - 2};
    const index_id x = index_variable(p, 0, side * side);
    index_id sum = index_add_scaled(p, index_divide(p, x, side), index_modulo(p, x, side), side);
    for (uint32_t v = 1; v < TERMS; v++) {
        sum = index_add_scaled(p, sum, index_variable(p, v, 2), v);
        at[v] = 1;
    }
    assert_int_equal(index_evaluate(p, sum, at), side * (side - 1) - 1 + TERMS * (TERMS - 1) / 2);
    assert_true(index_magnitude(p, sum) >= side * side);
    arena_free(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_bounds_are_right),
        cmocka_unit_test(strides_and_runs_are_right),
        cmocka_unit_test(expressions_move_between_pools),
        cmocka_unit_test(the_usual_views_simplify),
        cmocka_unit_test(long_sums_and_large_extents_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
