/* The plan checker, on a plan that is made by hand and then given one fault at a time. */
#include "fusion/body.h"
#include "fusion/plan.h"
#include "tests/support/check.h"

/* Each is a kernel, its one call and that call's launch. All buffers are [SIDE, SIDE] but SUMS.
 *   DOUBLE    doubled = x + x
 *   SUM       sums = the sum of each row of doubled
 *   UPDATE    w += sums
 *   MULTIPLY  product = x by x
 *   SCATTER   y = the rows of product, each added to row `row / 2`
 */
enum { DOUBLE, SUM, UPDATE, MULTIPLY, SCATTER, KERNELS };
enum { X, W, Y, DOUBLED, SUMS, PRODUCT };
enum { SIDE = 32, AREA = SIDE * SIDE, BYTES = 4 * AREA };

typedef struct {
    plan plan;
    body bodies[KERNELS];
} draft;

static kernel *code(draft *d, int which)
{
    return &d->plan.kernels.at[which];
}

static value *last_value(draft *d, int which)
{
    return &code(d, which)->values.at[code(d, which)->values.count - 1];
}

/* major * SIDE + minor */
static index_id grid(const body *b, uint32_t major, uint32_t minor)
{
    index_pool *p = b->kernel->indices;
    return index_add_scaled(p, index_variable(p, minor, SIDE), index_variable(p, major, SIDE),
                            SIDE);
}

static index_id column(const body *b)
{
    return index_variable(b->kernel->indices, VAR_COLUMN, b->kernel->columns);
}

static value_id load(body *b, uint32_t slot, index_id index)
{
    b->kernel->arguments.at[slot].loaded = true;
    return body_add(b, (value){VALUE_LOAD, .dtype = PLAIT_F32, .slot = slot, .index = index});
}

static void store(body *b, index_id index, value_id stored, bool reduced)
{
    ARRAY_PUSH(b->memory, b->kernel->stores, (kernel_store){0, index, stored, reduced});
}

/* Every kernel stores to argument 0 and loads argument 1. */
static body *add_kernel(draft *d, kernel shape, uint32_t to, uint32_t from)
{
    plan *p = &d->plan;
    const uint32_t id = p->calls.count, buffers[] = {to, from};
    body *b = &d->bodies[id];
    p->kernels.at[id] = shape;
    *b = body_start(&p->memory, &p->kernels.at[id]);
    for (int i = 0; i < 2; i++)
        ARRAY_PUSH(&p->memory, b->kernel->arguments,
                   (kernel_argument){PLAIT_F32, p->buffers.at[buffers[i]].bytes / 4, .stored = !i});
    ARRAY_PUSH(&p->memory, p->calls,
               (plan_call){id, .buffers = arena_copy(&p->memory, buffers, sizeof buffers)});
    ARRAY_PUSH(&p->memory, p->launches, (plan_launch){id, .call_count = 1});
    return b;
}

static void add_kernels(draft *d)
{
    const kernel map = {SKELETON_MAP, 1, 1, .columns = AREA};
    body *b = add_kernel(d, map, DOUBLED, X);
    value_id v = load(b, 1, column(b));
    store(b, column(b), body_binary(b, OP_ADD, v, v), false);

    b = add_kernel(d, (kernel){SKELETON_ROW, SIDE, SIDE, .columns = 1}, SUMS, DOUBLED);
    v = load(b, 1, grid(b, VAR_OUTER, VAR_ROW));
    v = body_add(b, (value){VALUE_REDUCE, OP_ADD, PLAIT_F32, .in = {v}});
    store(b, index_variable(b->kernel->indices, VAR_OUTER, SIDE), v, true);

    b = add_kernel(d, map, W, SUMS);
    v = load(b, 0, column(b));
    v = body_binary(b, OP_ADD, v, load(b, 1, index_divide(b->kernel->indices, column(b), SIDE)));
    store(b, column(b), v, false);

    const kernel product = {SKELETON_CONTRACT, 1, SIDE, SIDE, .contract = {1, SIDE, SIDE, 1, 2}};
    b = add_kernel(d, product, PRODUCT, X);
    load(b, 1, grid(b, VAR_M, VAR_K));
    load(b, 1, grid(b, VAR_K, VAR_COLUMN));
    v = body_add(b, (value){VALUE_PRODUCT, .dtype = PLAIT_F32});
    store(b, grid(b, VAR_ROW, VAR_COLUMN), v, false);

    b = add_kernel(d, (kernel){SKELETON_SCATTER, 1, SIDE, SIDE, .scatter = {SIDE, 1, 2}}, Y,
                   PRODUCT);
    index_pool *p = b->kernel->indices;
    const index_id half = index_divide(p, index_variable(p, VAR_ROW, SIDE), 2);
    body_add(b, (value){VALUE_INDEX, .dtype = PLAIT_I64, .index = half});
    load(b, 1, grid(b, VAR_ROW, VAR_COLUMN));
}

static plait_graph *declarations(void)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(SIDE, SIDE));
    plait_assign(plait_state(plait_scope_root(g), "w", PLAIT_F32, plait_shape_of(x), NULL), x);
    plait_output(x, "y");
    plait_graph *sealed = graph_seal(g);
    plait_graph_free(g);
    return sealed;
}

/* PRODUCT takes the place of DOUBLED, and Y that of SUMS. */
static void start(draft *d)
{
    const plan_buffer buffers[] = {
        [X] = {BUFFER_INPUT, .bytes = BYTES},
        [W] = {BUFFER_STATE, .bytes = BYTES},
        [Y] = {BUFFER_OUTPUT, .bytes = BYTES, BYTES, SCATTER, SCATTER},
        [DOUBLED] = {BUFFER_TEMPORARY, .bytes = BYTES, 0, DOUBLE, SUM},
        [SUMS] = {BUFFER_TEMPORARY, .bytes = 4 * SIDE, BYTES, SUM, UPDATE},
        [PRODUCT] = {BUFFER_TEMPORARY, .bytes = BYTES, 0, MULTIPLY, SCATTER},
    };
    plan *p = &d->plan;
    *p = (plan){.target.tile_rows = SIDE / 2, .graph = declarations(), .arena_bytes = 2 * BYTES};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        ARRAY_PUSH(&p->memory, p->buffers, buffers[i]);
    p->kernels.at = ARENA_NEW(&p->memory, kernel, KERNELS);
    p->kernels.count = KERNELS;
    p->streams = 1;
    add_kernels(d);
}

/* Runs the statements on a sound draft `d`, whose plan is `p`, and checks what is left. */
#define assert_verdict(status, words, ...)                                                         \
    do {                                                                                           \
        draft *d = &(draft){0};                                                                    \
        plan *p = &d->plan;                                                                        \
        start(d);                                                                                  \
        __VA_ARGS__;                                                                               \
        assert_status(plan_check(p), status, words);                                               \
        plait_graph_free(p->graph);                                                                \
        arena_free(&p->memory);                                                                    \
    } while (0)
#define assert_caught(words, ...) assert_verdict(PLAIT_E_INTERNAL, words, __VA_ARGS__)

#define BUFFER(id) p->buffers.at[id]
#define ARGUMENT(call, slot) p->calls.at[call].buffers[slot]
#define VALUE(kernel, id) code(d, kernel)->values.at[id]
#define STORE(kernel) code(d, kernel)->stores.at[0]
/* An index of a map: offset + column * weight / divisor. */
#define COLUMN(kernel, offset, weight, divisor) scaled_column(d, kernel, offset, weight, divisor)

static index_id scaled_column(draft *d, int which, int64_t offset, int64_t weight, int64_t divisor)
{
    index_pool *p = code(d, which)->indices;
    const index_id scaled = index_add_scaled(p, 0, column(&d->bodies[which]), weight);
    return index_offset(p, index_divide(p, scaled, divisor), offset);
}

/* A map's column at both ends, and twice that between them. */
static index_id bulging_column(draft *d, int which)
{
    index_pool *p = code(d, which)->indices;
    const index_id at = column(&d->bodies[which]);
    return index_add_scaled(p, at, index_modulo(p, at, AREA - 1), 1);
}

static void swap_calls(plan *p, int a, int b)
{
    const plan_call call = p->calls.at[a];
    p->calls.at[a] = p->calls.at[b];
    p->calls.at[b] = call;
}

/* Turns SUM into another map like DOUBLE, in the same launch. */
static void share_launch(plan *p, uint32_t to, uint32_t from)
{
    p->calls.at[SUM].kernel = DOUBLE;
    ARGUMENT(SUM, 0) = to;
    ARGUMENT(SUM, 1) = from;
    p->launches.at[DOUBLE].call_count = 2;
}

#define LAUNCH(id) p->launches.at[id]

static void add_wait(plan *p, uint32_t launch, uint32_t earlier)
{
    ARRAY_PUSH(&p->memory, LAUNCH(launch).waits, earlier);
    if (!LAUNCH(earlier).event)
        LAUNCH(earlier).event = ++p->events;
}

/* Moves MULTIPLY and SCATTER to a second stream, which waits for `earlier` unless that is -1. */
static void branch(plan *p, int earlier)
{
    p->target.streams = 2;
    p->streams = 2;
    LAUNCH(MULTIPLY).stream = LAUNCH(SCATTER).stream = 1;
    if (earlier >= 0)
        add_wait(p, MULTIPLY, (uint32_t)earlier);
}

static void share_no_bytes(plan *p)
{
    for (int id = Y; id <= PRODUCT; id++)
        BUFFER(id).offset = id * BYTES;
    p->arena_bytes = (PRODUCT + 1) * BYTES;
}

TEST(a_sound_plan_passes)
{
    assert_verdict(PLAIT_OK, NULL, (void)0);
    assert_verdict(PLAIT_OK, NULL, STORE(DOUBLE).index = COLUMN(DOUBLE, AREA - 1, -1, 1));
    assert_verdict(PLAIT_OK, NULL, branch(p, UPDATE));
    assert_verdict(PLAIT_OK, NULL, branch(p, SUM), add_wait(p, SCATTER, UPDATE));
    assert_verdict(PLAIT_OK, NULL, branch(p, -1), share_no_bytes(p));
}

TEST(races_between_streams_are_caught)
{
    assert_caught("buffer 3, which launch 1 may still be using", branch(p, DOUBLE));
    assert_caught("buffer 4, which launch 2 may still be using", branch(p, SUM));
    assert_caught("without waiting for launch 3, which writes it", branch(p, UPDATE),
                  LAUNCH(SCATTER).stream = 0);
    assert_caught("without waiting for launch 2, which reads it", branch(p, -1), share_no_bytes(p),
                  ARGUMENT(MULTIPLY, 1) = W, swap_calls(p, UPDATE, MULTIPLY),
                  LAUNCH(UPDATE).stream = 1, LAUNCH(MULTIPLY).stream = 0);
}

TEST(faults_in_streams_and_events_are_caught)
{
    assert_caught("more than the target allows", branch(p, UPDATE), p->target.streams = 1);
    assert_caught("no stream 1", branch(p, UPDATE), p->streams = 1);
    assert_caught("not before it", branch(p, SCATTER));
    assert_caught("has no event", branch(p, UPDATE), LAUNCH(UPDATE).event = 0);
    assert_caught("not its own", branch(p, UPDATE), p->events = 0);
    assert_caught("not its own", branch(p, SUM), add_wait(p, SCATTER, UPDATE),
                  LAUNCH(UPDATE).event = 1);
    assert_caught("belongs to no launch", p->events = 1);
    assert_caught("nothing waits", LAUNCH(SUM).event = ++p->events);
    assert_caught("needlessly for launch 0", add_wait(p, UPDATE, DOUBLE));
    assert_caught("needlessly for launch 1", branch(p, SUM), add_wait(p, MULTIPLY, UPDATE));
    assert_caught("needlessly for launch 2", branch(p, UPDATE), add_wait(p, SCATTER, UPDATE));
}

TEST(faults_in_the_setup_are_caught)
{
    assert_caught("may change unnoticed", p->setup_launches = DOUBLE + 1);
    assert_caught("wrong side of the setup", BUFFER(SUMS).kind = BUFFER_DERIVED);
}

TEST(faults_in_the_arena_are_caught)
{
    assert_caught("overlaps buffer", p->target.overwrites = true, BUFFER(SUMS).offset = 0);
    assert_caught("overlaps buffer", BUFFER(SUMS).offset = 0);
    assert_caught("overlaps buffer", BUFFER(Y).offset = BYTES - PLAN_ALIGNMENT);
    assert_caught("which is an output", BUFFER(DOUBLED).kind = BUFFER_OUTPUT,
                  BUFFER(DOUBLED).last = SCATTER, BUFFER(Y).kind = BUFFER_TEMPORARY);
    assert_caught("not aligned", BUFFER(SUMS).offset += 4);
    assert_caught("not inside the arena", p->arena_bytes--);
    assert_caught("not inside the arena", BUFFER(DOUBLED).offset = -PLAN_ALIGNMENT);
    assert_caught("live in launches 0 to 1, not 0 to 0", BUFFER(DOUBLED).last = DOUBLE);
    assert_caught("are declared", BUFFER(W).bytes *= 2);
    assert_caught("but buffer 3 has", BUFFER(DOUBLED).bytes /= 2);
    assert_caught("no entry 1", BUFFER(X).entry = 1);
    assert_caught("another buffer too", BUFFER(PRODUCT).kind = BUFFER_STATE);
}

TEST(faults_in_the_order_are_caught)
{
    assert_caught("before it is written", swap_calls(p, DOUBLE, SUM));
    assert_caught("after call 2 replaced it", ARGUMENT(MULTIPLY, 1) = W);
    assert_caught("as call 0 did", ARGUMENT(MULTIPLY, 0) = DOUBLED);
    assert_caught("read-only", ARGUMENT(SCATTER, 0) = X);
    assert_caught("passed twice", ARGUMENT(SCATTER, 1) = Y);
    assert_caught("no buffer 99", ARGUMENT(SUM, 1) = 99);
    assert_caught("while call 0 writes it", share_launch(p, PRODUCT, DOUBLED));
    assert_caught("while call 0 reads it", ARGUMENT(DOUBLE, 1) = W, share_launch(p, W, X));
    assert_caught("only maps", LAUNCH(DOUBLE).call_count = 2);
    assert_caught("starts at call 2", LAUNCH(SUM).first_call++);
    assert_caught("in no launch", p->launches.count--);
    assert_caught("y is never written", p->launches.count--, p->calls.count--);
    assert_caught("w is assigned but never written", p->launches.count = p->calls.count = UPDATE);
}

TEST(faults_in_addresses_are_caught)
{
    assert_caught("loads element 1024", VALUE(DOUBLE, 1).index = COLUMN(DOUBLE, 1, 1, 1));
    assert_caught("loads element -1", VALUE(DOUBLE, 1).index = COLUMN(DOUBLE, -1, 1, 1));
    assert_caught("loads element 32", VALUE(UPDATE, 2).index = COLUMN(UPDATE, 1, 1, SIDE));
    assert_caught("loads element", VALUE(DOUBLE, 1).index = bulging_column(d, DOUBLE));
    assert_caught("stores element 2046", STORE(DOUBLE).index = COLUMN(DOUBLE, 0, 2, 1));
    assert_caught("twice", STORE(DOUBLE).index = COLUMN(DOUBLE, 0, 1, 2));
    assert_caught("twice", STORE(SUM).reduced = false);
    assert_caught("twice", store(&d->bodies[DOUBLE], STORE(DOUBLE).index, 1, false));
    assert_caught("stores 1024 elements", code(d, DOUBLE)->arguments.at[0].elements++);
    assert_caught("at another index", VALUE(UPDATE, 1).index = COLUMN(UPDATE, AREA - 1, -1, 1));
    assert_caught("a contraction's operand loads", VALUE(MULTIPLY, 1).slot = 0);
    assert_caught("no variable 2 of extent 1024", code(d, DOUBLE)->columns /= 2);
    assert_caught("not used as it is declared", code(d, SUM)->arguments.at[1].loaded = false);
}

TEST(faults_in_bodies_are_caught)
{
    assert_caught("not before it", last_value(d, DOUBLE)->in[1] = 2);
    assert_caught("ill-typed", last_value(d, DOUBLE)->dtype = PLAIT_F64);
    assert_caught("ill-typed", last_value(d, DOUBLE)->op = OP_AND);
    assert_caught("ill-typed", VALUE(SCATTER, 1).dtype = PLAIT_I32);
    assert_caught("that kernels lack", last_value(d, DOUBLE)->op = OP_EXP);
    assert_caught("is dead", body_real(&d->bodies[DOUBLE], PLAIT_F32, 1));
    assert_caught("belongs to pass 1", last_value(d, SUM)->pass = 0);
    assert_caught("has 1 passes", code(d, SUM)->passes = 2);
    assert_caught("a reduced store", STORE(SUM).value = 1);
    assert_caught("a variable that it lacks", code(d, MULTIPLY)->contract.a = 2);
    assert_caught("a variable that it lacks", STORE(MULTIPLY).value = 1);
    assert_caught("columns alone", code(d, SUM)->skeleton = SKELETON_MAP);
    assert_caught("not the body's", code(d, MULTIPLY)->contract.m++);
    assert_caught("a tile cannot reduce", code(d, MULTIPLY)->passes = 1);
    assert_caught("[outer, size, columns]", code(d, SCATTER)->scatter.size--);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_plan_passes),
        cmocka_unit_test(races_between_streams_are_caught),
        cmocka_unit_test(faults_in_streams_and_events_are_caught),
        cmocka_unit_test(faults_in_the_setup_are_caught),
        cmocka_unit_test(faults_in_the_arena_are_caught),
        cmocka_unit_test(faults_in_the_order_are_caught),
        cmocka_unit_test(faults_in_addresses_are_caught),
        cmocka_unit_test(faults_in_bodies_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
