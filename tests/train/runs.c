#include "tests/train/runs.h"

#include <stdlib.h>
#include <string.h>

#include "tests/train/files.h"

int toy_setup(void **state)
{
    const int failed = folder_setup(state);
    if (!failed)
        put_toy_set(*state);
    return failed;
}

json_t *all_metrics_of(const char *folder, const char *run)
{
    json_t *lines = json_array();
    char *text = get_file(path_in(folder, run).text, "metrics.jsonl", NULL);
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
        assert_int_equal(json_array_append_new(lines, json_loads(line, 0, NULL)), 0);
    free(text);
    return lines;
}

json_t *metrics_of(const char *folder, const char *run)
{
    json_t *lines = all_metrics_of(folder, run);
    for (size_t i = json_array_size(lines); i--;)
        if (json_object_get(json_array_get(lines, i), "epoch") &&
            !json_object_get(json_array_get(lines, i), "loss"))
            json_array_remove(lines, i);
    return lines;
}

double loss_of(const char *folder, const char *run, size_t line)
{
    json_t *lines = metrics_of(folder, run);
    const double loss = number_at(json_array_get(lines, line), "loss");
    json_decref(lines);
    return loss;
}

plait_store *loaded(const char *folder, const char *name)
{
    plait_store *store;
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_store_load(store, path_in(folder, name).text));
    return store;
}

int64_t saved_steps(const char *folder, const char *run)
{
    plait_store *store = loaded(path_in(folder, run).text, WEIGHTS);
    int64_t steps = -1;
    assert_ok(plait_store_read(store, "step", &steps, sizeof steps));
    plait_store_free(store);
    return steps;
}

/* A safetensors file after its header, which names the settings and the data. */
static const char *tensors_of(const char *file)
{
    uint64_t header;
    memcpy(&header, file, sizeof header);
    return file + sizeof header + header;
}

bool same_weights(const char *folder, const char *run, const char *other_run)
{
    size_t size, other_size;
    char *file = get_file(path_in(folder, run).text, WEIGHTS, &size);
    char *other = get_file(path_in(folder, other_run).text, WEIGHTS, &other_size);
    const ptrdiff_t bytes = file + size - tensors_of(file);
    const bool same = bytes == other + other_size - tensors_of(other) &&
                      memcmp(tensors_of(file), tensors_of(other), (size_t)bytes) == 0;
    free(file);
    free(other);
    return same;
}

/* All but the figures that depend on the clock. */
static char *steady_metrics(const char *folder, const char *run)
{
    json_t *lines = all_metrics_of(folder, run);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_object_del(json_array_get(lines, i), "images_per_second");
        json_object_del(json_array_get(lines, i), "data_wait");
    }
    char *text = json_dumps(lines, JSON_COMPACT);
    json_decref(lines);
    return text;
}

void assert_same_run(const char *folder, const char *run, const char *other_run)
{
    assert_true(same_file(path_in(folder, run).text, path_in(folder, other_run).text, WEIGHTS));
    char *lines = steady_metrics(folder, run), *other_lines = steady_metrics(folder, other_run);
    assert_string_equal(lines, other_lines);
    free(lines);
    free(other_lines);
}
