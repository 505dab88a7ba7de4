/* What the runtime's tests share: files, the environment, and a few small graphs. */
#ifndef TESTS_RUNTIME_FIXTURE_H
#define TESTS_RUNTIME_FIXTURE_H

#include "plait/plait.h"
#include "tests/support/check.h"

/* ---- Files ---- */

/* `data` is for free(), and has a NUL after it. */
typedef struct {
    char *data;
    size_t bytes;
} contents;

contents read_whole(const char *path);
void write_whole(const char *path, const void *data, size_t bytes);
/* An executable shell script. */
void write_script(const char *path, const char *body);
/* How many names the folder holds. `last`, unless NULL, gets the path of one of them. */
int count_files(const char *folder, file_path *last);

/* ---- The environment ---- */

/* A test with a temporary folder, whose changes to the environment are undone. */
#define SANDBOXED(name) static void name(void **state)
#define sandboxed_test(name) cmocka_unit_test_setup_teardown(name, folder_setup, sandbox_teardown)
int sandbox_teardown(void **state);

/* NULL unsets it. */
void set_variable(const char *name, const char *value);

/* ---- Stores and graphs ---- */

plait_store *new_store(uint64_t seed);
void assert_stores_equal(plait_store *a, plait_store *b);

enum { TALLY_SIZE = 4 };

/* Each step adds the f32 input "x" to the parameter "total", and outputs the new one's "sum". */
plait_graph *tally_graph(void);
plait_status compile_tally(plait_store *store, const plait_compile_options *options,
                           plait_plan **plan);
/* Steps on {1, 2, 3, 4}, and gives the sum. */
float step_tally(plait_plan *plan);

/* A method's whole step with its default settings, bound to made-up images. */
plait_plan *compile_method(const char *method, const char *backbone, int64_t batch,
                           plait_store *store, const plait_compile_options *options);

#endif
