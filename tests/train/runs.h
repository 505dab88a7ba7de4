/* Training runs in a test's folder, and what they leave behind. */
#ifndef TESTS_TRAIN_RUNS_H
#define TESTS_TRAIN_RUNS_H

#include "plait/store.h"
#include "tests/train/spawn.h"

#define WEIGHTS "last.safetensors"

/* A temporary folder that holds the toy set. */
int toy_setup(void **state);
#define toy_test(name) cmocka_unit_test_setup_teardown(name, toy_setup, folder_teardown)

/* The lines of a run's metrics, as an array. */
json_t *all_metrics_of(const char *folder, const char *run);
/* Without the epochs' lines. */
json_t *metrics_of(const char *folder, const char *run);
double loss_of(const char *folder, const char *run, size_t line);
/* A new store with the tensors of a safetensors file. */
plait_store *loaded(const char *folder, const char *name);
int64_t saved_steps(const char *folder, const char *run);
bool same_weights(const char *folder, const char *run, const char *other_run);
/* The same checkpoint, byte for byte, and the same metrics but for their timings. */
void assert_same_run(const char *folder, const char *run, const char *other_run);

#endif
