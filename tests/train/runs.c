#include "tests/train/runs.h"

#include <stdlib.h>
#include <string.h>

#include "plait/store.h"
#include "tests/train/files.h"

int toy_setup(void **state)
{
    const int failed = folder_setup(state);
    if (!failed)
        put_toy_set(*state);
    return failed;
}

json_t *metrics_of(const char *folder, const char *run)
{
    json_t *lines = json_array();
    char *text = get_file(path_in(folder, run).text, "metrics.jsonl", NULL);
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
        assert_int_equal(json_array_append_new(lines, json_loads(line, 0, NULL)), 0);
    free(text);
    return lines;
}

double loss_of(const char *folder, const char *run, size_t line)
{
    json_t *lines = metrics_of(folder, run);
    const double loss = number_at(json_array_get(lines, line), "loss");
    json_decref(lines);
    return loss;
}

int64_t saved_steps(const char *folder, const char *run)
{
    plait_store *store;
    int64_t steps = -1;
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_store_load(store, path_in(path_in(folder, run).text, WEIGHTS).text));
    assert_ok(plait_store_read(store, "step", &steps, sizeof steps));
    plait_store_free(store);
    return steps;
}

bool same_weights(const char *folder, const char *run, const char *other_run)
{
    return same_file(path_in(folder, run).text, path_in(folder, other_run).text, WEIGHTS);
}
