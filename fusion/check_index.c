/* Bounds and evaluates index expressions afresh, from the kernel's extents alone, so that a fault
 * in the simplifier or in its bounds cannot vouch for itself. */
#include "fusion/check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLE_POINTS = 512, BODY_VARIABLES = VAR_COLUMN + 1 };

struct index_facts {
    bool checked;
    bool affine;       /* it has no quotient, so both bounds are reached */
    int64_t low, high; /* by interval arithmetic */
    index_parts parts;
    uint64_t point; /* the latest at which it was evaluated */
    int64_t result;
};

static const index_expr *expression(const index_checker *ic, index_id id)
{
    return &ic->kernel->indices->exprs.at[id];
}

index_checker check_indices(checker *c, const kernel *k)
{
    index_checker ic = {
        .checker = c,
        .kernel = k,
        .facts = ARENA_NEW(&c->memory, struct index_facts, k->indices->exprs.count),
        .extents = {[VAR_OUTER] = k->outer, [VAR_ROW] = k->rows, [VAR_COLUMN] = k->columns},
    };
    if (kernel_contracts(k)) {
        ic.extents[VAR_BATCH] = k->contract.batch;
        ic.extents[VAR_M] = k->contract.m;
        ic.extents[VAR_K] = k->contract.k;
    }
    for (int i = 0; k->skeleton == SKELETON_ATTENTION && i < k->attention.count; i++)
        ic.extents[VAR_DEPTH + i] = k->attention.scores[i].depth;
    return ic;
}

/* ---- Form and bounds ---- */

static void add_value(index_checker *ic, index_parts *parts, value_id v)
{
    for (uint32_t i = 0; i < parts->values.count; i++)
        if (parts->values.at[i] == v)
            return;
    ARRAY_PUSH(&ic->checker->memory, parts->values, v);
}

static const struct index_facts *include_part(index_checker *ic, index_id whole, int64_t part)
{
    CHECK(ic->checker, part >= 0 && part < whole, "index %u has a part that is not before it",
          whole);
    const index_parts *from = check_index(ic, (index_id)part);
    index_parts *to = &ic->facts[whole].parts;
    to->variables |= from->variables;
    for (uint32_t i = 0; i < from->values.count; i++)
        add_value(ic, to, from->values.at[i]);
    return &ic->facts[part];
}

static void bound_variable(index_checker *ic, index_id id)
{
    const index_expr *e = expression(ic, id);
    struct index_facts *f = &ic->facts[id];
    f->affine = true;
    f->high = e->high;
    if (e->variable >= VAR_VALUE) {
        const value_id v = e->variable - VAR_VALUE;
        CHECK(ic->checker,
              v < ic->kernel->values.count && e->high >= 0 &&
                  dtype_in(ic->kernel->values.at[v].dtype, TYPES_INTEGER),
              "index %u uses value %u, which is not an integer", id, v);
        add_value(ic, &f->parts, v);
        return;
    }
    CHECK(ic->checker, e->variable < VAR_SPARE && ic->extents[e->variable] == e->high + 1,
          "the kernel has no variable %u of extent %" PRId64, e->variable, e->high + 1);
    f->parts.variables = 1U << e->variable;
}

static bool add_product(int64_t *sum, int64_t a, int64_t b)
{
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

static void bound_sum(index_checker *ic, index_id id)
{
    const index_expr *e = expression(ic, id);
    struct index_facts *f = &ic->facts[id];
    f->affine = true;
    f->low = f->high = e->constant;
    for (uint32_t i = 0; i < e->term_count; i++) {
        const struct index_facts *atom = include_part(ic, id, e->terms[i].atom);
        const int64_t weight = e->terms[i].weight;
        f->affine &= atom->affine;
        CHECK(ic->checker,
              add_product(&f->low, weight, weight > 0 ? atom->low : atom->high) &&
                  add_product(&f->high, weight, weight > 0 ? atom->high : atom->low),
              "index %u overflows", id);
    }
}

static void bound_quotient(index_checker *ic, index_id id)
{
    const index_expr *e = expression(ic, id);
    const struct index_facts *numerator = include_part(ic, id, e->numerator);
    int64_t found = 0;
    CHECK(ic->checker, e->divisor > 0, "index %u divides by %" PRId64, id, e->divisor);
    if (find_escape(ic, e->numerator, INT64_MAX, &found))
        check_fault(ic->checker, "index %u divides the negative number %" PRId64, id, found);
    ic->facts[id].low = floor_div(numerator->low, e->divisor);
    ic->facts[id].high = floor_div(numerator->high, e->divisor);
}

const index_parts *check_index(index_checker *ic, index_id id)
{
    CHECK(ic->checker, id < ic->kernel->indices->exprs.count, "there is no index %u", id);
    if (!ic->facts[id].checked) {
        const index_kind kind = expression(ic, id)->kind;
        if (kind == INDEX_VARIABLE)
            bound_variable(ic, id);
        else if (kind == INDEX_QUOTIENT)
            bound_quotient(ic, id);
        else
            bound_sum(ic, id);
        ic->facts[id].checked = true;
    }
    return &ic->facts[id].parts;
}

/* ---- Points ---- */

/* Variables are sampled in a box, which has an extent of 1 for those that do not matter. */
typedef struct {
    int64_t extents[VAR_SPARE];
    int64_t count; /* of the points that are visited */
    bool in_full;
} box;

typedef struct {
    int64_t at[VAR_SPARE];
    int64_t number; /* which also picks the integer values of the body */
} point;

static box box_of(const index_checker *ic, unsigned variables, bool has_values)
{
    box b = {.count = 1};
    for (int v = 0; v < VAR_SPARE; v++) {
        b.extents[v] = variables >> v & 1 ? ic->extents[v] : 1;
        b.count = min64(b.count * min64(b.extents[v], SAMPLE_POINTS + 1), SAMPLE_POINTS + 1);
    }
    b.in_full = b.count <= SAMPLE_POINTS && !has_values;
    b.count = b.in_full ? b.count : SAMPLE_POINTS;
    return b;
}

/* The first points are the corners, and the rest are spread by a SplitMix64 hash. A corner's number
 * has a `bit` for each of the box's variables, and bit 0 for all the values of the body. */
static int64_t draw(int64_t number, uint32_t variable, int bit, int64_t extent)
{
    enum { CORNERS = 64 };
    if (number < CORNERS)
        return number >> bit & 1 ? extent - 1 : 0;
    uint64_t x = ((uint64_t)number << 32 | variable) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (int64_t)((x ^ x >> 31) % (uint64_t)extent);
}

static point point_in(const box *b, int64_t number)
{
    point p = {.number = number};
    int64_t rest = number;
    int bit = 0;
    for (uint32_t v = 0; v < VAR_SPARE; v++) {
        if (b->extents[v] == 1)
            continue;
        p.at[v] = b->in_full ? rest % b->extents[v] : draw(number, v, ++bit, b->extents[v]);
        rest /= b->extents[v];
    }
    return p;
}

static int64_t evaluate_part(index_checker *ic, index_id id, const point *p)
{
    const index_expr *e = expression(ic, id);
    struct index_facts *f = &ic->facts[id];
    if (f->point == ic->points)
        return f->result;
    f->point = ic->points;
    if (e->kind == INDEX_VARIABLE) {
        f->result = e->variable < VAR_SPARE ? p->at[e->variable]
                                            : draw(p->number, e->variable, 0, e->high + 1);
    } else if (e->kind == INDEX_QUOTIENT) {
        f->result = floor_div(evaluate_part(ic, e->numerator, p), e->divisor);
    } else {
        f->result = e->constant;
        for (uint32_t i = 0; i < e->term_count; i++)
            f->result += e->terms[i].weight * evaluate_part(ic, (index_id)e->terms[i].atom, p);
    }
    return f->result;
}

static int64_t evaluate(index_checker *ic, index_id id, const point *p)
{
    ic->points++;
    return evaluate_part(ic, id, p);
}

/* ---- Ranges ---- */

bool find_escape(index_checker *ic, index_id id, int64_t limit, int64_t *found)
{
    const struct index_facts *f = &ic->facts[id];
    if (f->low >= 0 && f->high < limit)
        return false;
    if (f->affine) {
        *found = f->low < 0 ? f->low : f->high;
        return true;
    }
    const box b = box_of(ic, f->parts.variables, f->parts.values.count > 0);
    for (int64_t number = 0; number < b.count; number++) {
        const point p = point_in(&b, number);
        *found = evaluate(ic, id, &p);
        if (*found < 0 || *found >= limit)
            return true;
    }
    return false;
}

/* ---- Collisions ---- */

typedef struct {
    int64_t element;
    int64_t writer; /* tells the stores and their points apart */
} write_sample;

typedef ARRAY(write_sample) write_samples;

static box store_box(const index_checker *ic, const kernel_store *store)
{
    return box_of(ic, 1U << VAR_OUTER | 1U << VAR_COLUMN | (store->reduced ? 0 : 1U << VAR_ROW),
                  false);
}

/* An affine index is one-to-one if each stride passes all that the lesser ones can add up to. */
static bool strides_nest(index_checker *ic, const kernel_store *store)
{
    const box b = store_box(ic, store);
    const int64_t origin = evaluate(ic, store->index, &(point){.number = 0});
    int64_t strides[BODY_VARIABLES];
    for (int v = 0; v < BODY_VARIABLES; v++) {
        point step = {.number = 0};
        step.at[v] = b.extents[v] > 1;
        strides[v] = llabs(evaluate(ic, store->index, &step) - origin);
    }
    for (int v = 0; v < BODY_VARIABLES; v++) {
        int64_t reach = 0;
        for (int other = 0; other < BODY_VARIABLES; other++)
            if (other != v && strides[other] <= strides[v])
                reach += strides[other] * (b.extents[other] - 1);
        if (b.extents[v] > 1 && strides[v] <= reach)
            return false;
    }
    return true;
}

static void sample_write(index_checker *ic, write_samples *samples, const kernel_store *stores,
                         uint32_t which, const point *p)
{
    const kernel *k = ic->kernel;
    const int64_t row = (which * k->outer + p->at[VAR_OUTER]) * k->rows + p->at[VAR_ROW];
    const write_sample sample = {evaluate(ic, stores[which].index, p),
                                 row * k->columns + p->at[VAR_COLUMN]};
    ARRAY_PUSH(&ic->checker->memory, *samples, sample);
}

/* Neighbours are the likeliest to collide, so each sampled point brings one. */
static void sample_store(index_checker *ic, write_samples *samples, const kernel_store *stores,
                         uint32_t which)
{
    const box b = store_box(ic, &stores[which]);
    for (int64_t number = 0; number < b.count; number++) {
        point p = point_in(&b, number);
        sample_write(ic, samples, stores, which, &p);
        const int64_t v = number % BODY_VARIABLES;
        if (!b.in_full && ++p.at[v] < b.extents[v])
            sample_write(ic, samples, stores, which, &p);
    }
}

static int compare_elements(const void *left, const void *right)
{
    const write_sample *a = left, *b = right;
    return (a->element > b->element) - (a->element < b->element);
}

bool find_collision(index_checker *ic, const kernel_store *stores, uint32_t count, int64_t *found)
{
    if (count == 1 && ic->facts[stores->index].affine && strides_nest(ic, stores))
        return false;
    write_samples samples = {0};
    for (uint32_t which = 0; which < count; which++)
        sample_store(ic, &samples, stores, which);
    if (!samples.count)
        return false;
    qsort(samples.at, samples.count, sizeof *samples.at, compare_elements);
    for (uint32_t i = 1; i < samples.count; i++) {
        *found = samples.at[i].element;
        if (samples.at[i - 1].element == *found && samples.at[i - 1].writer != samples.at[i].writer)
            return true;
    }
    return false;
}
