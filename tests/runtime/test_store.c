/* The store: its tensors, their first values, and the heap that holds them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/heap.h"
#include "tests/runtime/fixture.h"

static const float six[] = {1, 2, 3, 4, 5, 6};

static plait_status write_six(plait_store *store, const char *name, plait_shape shape)
{
    return plait_store_write(store, name, PLAIT_F32, shape, six, sizeof six);
}

/* ---- Tensors ---- */

TEST(tensors_are_kept_in_order)
{
    plait_store *store = new_store(77);
    char name[16];
    for (int32_t i = 0; i < 500; i++) {
        (void)snprintf(name, sizeof name, "t%d", i);
        assert_ok(plait_store_write(store, name, PLAIT_I32, PLAIT_SHAPE(1, 1), &i, sizeof i));
    }
    assert_int_equal(plait_store_count(store), 501);
    assert_string_equal(plait_store_name(store, 0), "seed");
    assert_null(plait_store_name(store, 501));
    for (int32_t i = 0, held; i < 500; i++) {
        assert_ok(plait_store_read(store, plait_store_name(store, i + 1), &held, sizeof held));
        assert_int_equal(held, i);
    }
    plait_dtype dtype;
    plait_shape shape;
    assert_ok(plait_store_describe(store, "t499", &dtype, &shape));
    assert_int_equal(dtype, PLAIT_I32);
    assert_int_equal(shape.rank, 2);
    int64_t seed;
    assert_ok(plait_store_read(store, "seed", &seed, sizeof seed));
    assert_int_equal(seed, 77);
    plait_store_free(store);
}

TEST(bools_are_zero_or_one)
{
    plait_store *store = new_store(0);
    uint8_t flags[] = {0, 1, 200};
    assert_ok(plait_store_write(store, "flags", PLAIT_BOOL, PLAIT_SHAPE(3), flags, 3));
    assert_ok(plait_store_read(store, "flags", flags, 3));
    assert_memory_equal(flags, "\0\1\1", 3);
    plait_store_free(store);
}

TEST(misuse_is_refused_and_changes_nothing)
{
    plait_store *store = new_store(0), *before = new_store(0);
    assert_ok(write_six(store, "w", PLAIT_SHAPE(2, 3)));
    assert_ok(write_six(before, "w", PLAIT_SHAPE(2, 3)));
    char buffer[PLAIT_MAX_NAME + 2] = "";

    assert_status(write_six(store, "w", PLAIT_SHAPE(3, 2)), PLAIT_E_WEIGHT_SHAPE,
                  "w: the store holds f32[2,3], not f32[3,2]");
    assert_status(plait_store_write(store, "w", PLAIT_I32, PLAIT_SHAPE(2, 3), buffer, 24),
                  PLAIT_E_WEIGHT_SHAPE, "i32");
    assert_status(write_six(store, "v", PLAIT_SHAPE(7)), PLAIT_E_LENGTH, "takes 28 bytes");
    assert_status(write_six(store, "v", PLAIT_SHAPE(-2, -3)), PLAIT_E_SHAPE, "negative");
    assert_status(write_six(store, "v", PLAIT_SHAPE(INT64_MAX, 6)), PLAIT_E_SHAPE, "too large");
    assert_status(write_six(store, "v", (plait_shape){.rank = 99}), PLAIT_E_SHAPE, "rank 99");
    assert_status(plait_store_write(store, "v", 99, PLAIT_SCALAR, six, 4), PLAIT_E_PRECISION, "99");
    assert_status(plait_store_write(store, "v", PLAIT_U8, PLAIT_SCALAR, NULL, 1), PLAIT_E_ARGUMENT,
                  "null");
    const char *const names[] = {NULL, "", "\xff", "__metadata__"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_status(write_six(store, names[i], PLAIT_SHAPE(6)), PLAIT_E_ARGUMENT, "name");
    memset(buffer, 'n', PLAIT_MAX_NAME + 1);
    assert_status(write_six(store, buffer, PLAIT_SHAPE(6)), PLAIT_E_LIMIT, "1025 bytes");
    assert_status(plait_store_read(store, "v", buffer, 24), PLAIT_E_ARGUMENT, "no tensor \"v\"");
    assert_status(plait_store_read(store, "w", buffer, 20), PLAIT_E_LENGTH, "has 20");
    assert_status(plait_store_describe(NULL, "w", NULL, NULL), PLAIT_E_ARGUMENT, "null");
    assert_status(plait_store_new(0, NULL), PLAIT_E_ARGUMENT, "null");

    assert_stores_equal(store, before);
    plait_store_free(before);
    plait_store_free(store);
}

TEST(metadata_is_text)
{
    plait_store *store = new_store(0);
    assert_null(plait_store_metadata(store, "note"));
    assert_ok(plait_store_set_metadata(store, "note", "first"));
    assert_ok(plait_store_set_metadata(store, "note", "\"größer\"\n"));
    assert_status(plait_store_set_metadata(store, "note", "\xc3"), PLAIT_E_ARGUMENT, "UTF-8");
    assert_status(plait_store_set_metadata(store, "note", NULL), PLAIT_E_ARGUMENT, "null");
    assert_string_equal(plait_store_metadata(store, "note"), "\"größer\"\n");
    plait_store_free(store);
}

/* ---- First values ---- */

enum { DRAWN = 40001 };

static plait_status declare_in(plait_store *store, plait_graph *g)
{
    plait_plan *plan;
    const plait_status status =
        plait_compile(g, store, PLAIT_COMPILE(.device = "reference"), &plan);
    plait_plan_free(plan);
    plait_graph_free(g);
    return status;
}

static void draw(uint64_t seed, const char *name, plait_dtype dtype, plait_init init, void *values)
{
    plait_store *store = new_store(seed);
    plait_graph *g = plait_graph_new();
    plait_state(plait_scope_root(g), name, dtype, PLAIT_SHAPE(DRAWN),
                PLAIT_STATE(.init = init, .value = 2));
    assert_ok(declare_in(store, g));
    assert_ok(plait_store_read(store, name, values, DRAWN * plait_dtype_size(dtype)));
    plait_store_free(store);
}

static double share_below(const double *values, double bound)
{
    int below = 0;
    for (int i = 0; i < DRAWN; i++)
        below += values[i] < bound;
    return (double)below / DRAWN;
}

TEST(first_values_follow_their_distributions)
{
    static double values[DRAWN];
    draw(1, "w", PLAIT_F64, PLAIT_INIT_CONSTANT, values);
    for (int i = 0; i < DRAWN; i++)
        assert_true(values[i] == 2);

    draw(1, "w", PLAIT_F64, PLAIT_INIT_UNIFORM, values);
    for (int x = -2; x <= 2; x++)
        assert_near(share_below(values, x), (x + 2) / 4.0, abs(x) == 2 ? 0 : 0.01);

    draw(1, "w", PLAIT_F64, PLAIT_INIT_NORMAL, values);
    for (int x = -6; x <= 6; x++) {
        const double p = erfc(-x / 2.0 / sqrt(2)) / 2;
        assert_near(share_below(values, x), p, 4 * sqrt(p * (1 - p) / DRAWN));
    }
}

TEST(first_values_depend_on_the_seed_and_the_name_alone)
{
    static double wide[DRAWN], other[DRAWN];
    static float narrow[DRAWN];
    draw(1, "w", PLAIT_F64, PLAIT_INIT_NORMAL, wide);
    draw(1, "w", PLAIT_F32, PLAIT_INIT_NORMAL, narrow);
    for (int i = 0; i < DRAWN; i++)
        assert_true(narrow[i] == (float)wide[i]);
    draw(2, "w", PLAIT_F64, PLAIT_INIT_NORMAL, other);
    assert_near(relative_l2(PLAIT_F64, other, wide, DRAWN), sqrt(2), 0.03);
    draw(1, "v", PLAIT_F64, PLAIT_INIT_NORMAL, other);
    assert_near(relative_l2(PLAIT_F64, other, wide, DRAWN), sqrt(2), 0.03);
}

/* The copy is declared first, which is the harder order. */
static plait_graph *source_and_copy(void)
{
    plait_graph *g = plait_graph_new();
    const plait_scope source = plait_scope_new(g, "source");
    const plait_state_options *random = PLAIT_STATE(.init = PLAIT_INIT_UNIFORM, .value = 1);
    plait_state(plait_scope_copy(source, "copy"), "w", PLAIT_F32, PLAIT_SHAPE(6), random);
    plait_state(source, "w", PLAIT_F32, PLAIT_SHAPE(6), random);
    return g;
}

TEST(a_copy_starts_as_its_source_whether_drawn_or_loaded)
{
    for (int loaded = 0; loaded < 2; loaded++) {
        plait_store *store = new_store(0);
        if (loaded)
            assert_ok(write_six(store, "source.w", PLAIT_SHAPE(6)));
        assert_ok(declare_in(store, source_and_copy()));
        float source[6], copy[6];
        assert_ok(plait_store_read(store, "source.w", source, sizeof source));
        assert_ok(plait_store_read(store, "copy.w", copy, sizeof copy));
        assert_memory_equal(copy, source, sizeof copy);
        assert_true(loaded ? source[5] == 6 : source[5] != 0 && fabsf(source[5]) < 1);
        plait_store_free(store);
    }
}

TEST(a_failed_compilation_adds_nothing)
{
    plait_store *store = new_store(0);
    assert_ok(write_six(store, "last", PLAIT_SHAPE(6)));
    plait_graph *g = plait_graph_new();
    plait_state(plait_scope_root(g), "first", PLAIT_F32, PLAIT_SHAPE(2), PLAIT_STATE(.value = 1));
    plait_state(plait_scope_root(g), "last", PLAIT_F32, PLAIT_SHAPE(5), NULL);
    assert_status(declare_in(store, g), PLAIT_E_WEIGHT_SHAPE, "last");
    assert_int_equal(plait_store_count(store), 2);

    /* What takes the place of "first" inherits neither its name nor its value. */
    g = plait_graph_new();
    plait_state(plait_scope_root(g), "next", PLAIT_F32, PLAIT_SHAPE(2), NULL);
    assert_ok(declare_in(store, g));
    float next[2];
    assert_ok(plait_store_read(store, "next", next, sizeof next));
    assert_true(next[0] == 0 && next[1] == 0);
    assert_status(plait_store_describe(store, "first", NULL, NULL), PLAIT_E_ARGUMENT, NULL);
    plait_store_free(store);
}

/* ---- The heap ---- */

TEST(the_heap_gives_aligned_zeros_that_do_not_overlap)
{
    static const size_t sizes[] = {1, 0, 100, 20000, 300000, 64, 16384, 33 << 20, 7};
    enum { COUNT = sizeof sizes / sizeof *sizes };
    heap memory = {0};
    assert_non_null(heap_alloc(&memory, 1));
    const heap mark = memory;
    for (int round = 0; round < 2; round++, heap_rewind(&memory, mark)) {
        for (int i = 0; i < COUNT; i++) {
            char *bytes = heap_alloc(&memory, sizes[i]);
            assert_non_null(bytes);
            assert_int_equal((uintptr_t)bytes % HEAP_ALIGNMENT, 0);
            assert_null(memchr(bytes, 1, sizes[i]));
            memset(bytes, 1, sizes[i]);
        }
    }
    assert_null(heap_alloc(&memory, SIZE_MAX));
    heap_free(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_kept_in_order),
        cmocka_unit_test(bools_are_zero_or_one),
        cmocka_unit_test(misuse_is_refused_and_changes_nothing),
        cmocka_unit_test(metadata_is_text),
        cmocka_unit_test(first_values_follow_their_distributions),
        cmocka_unit_test(first_values_depend_on_the_seed_and_the_name_alone),
        cmocka_unit_test(a_copy_starts_as_its_source_whether_drawn_or_loaded),
        cmocka_unit_test(a_failed_compilation_adds_nothing),
        cmocka_unit_test(the_heap_gives_aligned_zeros_that_do_not_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
