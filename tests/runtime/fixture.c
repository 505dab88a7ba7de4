#include "tests/runtime/fixture.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/store.h"
#include "tests/support/rng.h"

/* ---- Files ---- */

contents read_whole(const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) ? NULL : fopen(path, "rb");
    if (!file)
        fail_with("cannot read %s", path);
    const contents whole = {checked_calloc((size_t)about.st_size + 1, 1), (size_t)about.st_size};
    assert_int_equal(fread(whole.data, 1, whole.bytes, file), whole.bytes);
    assert_int_equal(fclose(file), 0);
    return whole;
}

void write_whole(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        fail_with("cannot write %s", path);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void write_script(const char *path, const char *body)
{
    char script[1024];
    write_whole(path, script, (size_t)snprintf(script, sizeof script, "#!/bin/sh\n%s\n", body));
    assert_int_equal(chmod(path, 0700), 0);
}

int count_files(const char *folder, file_path *last)
{
    DIR *stream = opendir(folder);
    if (!stream)
        fail_with("cannot list %s", folder);
    int count = 0;
    for (const struct dirent *file; (file = readdir(stream));) {
        if (strcmp(file->d_name, ".") == 0 || strcmp(file->d_name, "..") == 0)
            continue;
        count++;
        if (last)
            *last = path_in(folder, file->d_name);
    }
    closedir(stream);
    return count;
}

/* ---- The environment ---- */

static struct {
    const char *name;
    char *value;
} earlier[32];
static size_t changes;

static int put_variable(const char *name, const char *value)
{
    return value ? setenv(name, value, true) : unsetenv(name);
}

void set_variable(const char *name, const char *value)
{
    assert_true(changes < COUNT_OF(earlier));
    const char *old = getenv(name);
    earlier[changes].name = name;
    earlier[changes++].value = old ? strdup(old) : NULL;
    assert_int_equal(put_variable(name, value), 0);
}

int sandbox_teardown(void **state)
{
    for (; changes; changes--) {
        put_variable(earlier[changes - 1].name, earlier[changes - 1].value);
        free(earlier[changes - 1].value);
    }
    return folder_teardown(state);
}

/* ---- Stores and graphs ---- */

plait_store *new_store(uint64_t seed)
{
    plait_store *store;
    assert_ok(plait_store_new(seed, &store));
    return store;
}

void assert_stores_equal(plait_store *a, plait_store *b)
{
    assert_int_equal(plait_store_count(a), plait_store_count(b));
    for (uint32_t i = 0; i < a->entries.count; i++) {
        store_entry *x = a->entries.at[i], *y = store_find(b, x->name);
        if (!y || x->dtype != y->dtype || !shapes_equal(x->shape, y->shape) || store_fetch(x) ||
            store_fetch(y) || memcmp(x->host, y->host, x->bytes) != 0)
            fail_with("the stores differ in %s", x->name);
    }
}

plait_graph *tally_graph(void)
{
    plait_graph *g = plait_graph_new();
    const plait_shape shape = PLAIT_SHAPE(TALLY_SIZE);
    const plait_tensor total =
        plait_state(plait_scope_root(g), "total", PLAIT_F32, shape, PLAIT_STATE(.parameter = true));
    plait_assign(total, plait_add(total, plait_input(g, "x", PLAIT_F32, shape)));
    plait_output(plait_sum(plait_next(total), PLAIT_ALL_AXES), "sum");
    return g;
}

plait_status compile_tally(plait_store *store, const plait_compile_options *options,
                           plait_plan **plan)
{
    plait_graph *g = tally_graph();
    const plait_status status = plait_compile(g, store, options, plan);
    plait_graph_free(g);
    return status;
}

float step_tally(plait_plan *plan)
{
    static const float x[TALLY_SIZE] = {1, 2, 3, 4};
    float sum = 0;
    assert_ok(plait_plan_bind(plan, "x", x, sizeof x));
    assert_ok(plait_plan_step(plan));
    assert_ok(plait_plan_read(plan, "sum", &sum, sizeof sum));
    return sum;
}

plait_plan *compile_method(const char *method, const char *backbone, int64_t batch,
                           plait_store *store, const plait_compile_options *options)
{
    static uint8_t images[256 * 28 * 28];
    rng r = {0};
    for (size_t i = 0; i < sizeof images; i++)
        images[i] = (uint8_t)rng_bits(&r);

    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(method, backbone, NULL, &recipe));
    recipe.batch = batch;
    recipe.steps = 20;
    plait_graph *g = plait_graph_new();
    plait_recipe_step(g, &recipe);
    plait_plan *plan;
    assert_ok(plait_compile(g, store, options, &plan));
    plait_graph_free(g);

    const size_t bytes = (size_t)(batch * recipe.channels * recipe.height * recipe.width);
    assert_true(bytes <= sizeof images);
    assert_ok(plait_plan_bind(plan, "images", images, bytes));
    return plan;
}
