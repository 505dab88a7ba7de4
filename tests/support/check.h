/* cmocka, and the assertions and surroundings that tests share. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "plait/base.h"

/* Defines a test that needs no fixture. */
#define TEST(name) static void name(void **unused __attribute__((unused)))

/* ---- Assertions ---- */

/* `call` gives `expected`, and plait_last_error() then contains `words`, unless that is NULL. */
#define assert_status(call, expected, words) check_status(call, expected, words, __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, PLAIT_OK, NULL)
#define assert_contains(string, words) check_contains(string, words, __FILE__, __LINE__)
/* In f64, unlike cmocka's own; NaN is near nothing. */
#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, __FILE__, __LINE__)

void check_status(plait_status actual, plait_status expected, const char *words, const char *file,
                  int line);
void check_contains(const char *string, const char *words, const char *file, int line);
void check_near(double actual, double expected, double tolerance, const char *file, int line);

/* How often `words` stands in `string`. */
int occurrences(const char *string, const char *words);

/* Fails the test with a message. */
_Noreturn void fail_with(const char *format, ...) PLAIT_PRINTF(1, 2);

/* Zeroed memory for free(); running out fails the test. */
__attribute__((returns_nonnull)) void *checked_calloc(size_t count, size_t size);

/* Memory that ends where a page that may not be touched starts, so that a vector load past the
 * end faults. */
__attribute__((returns_nonnull)) void *fenced_alloc(size_t bytes);
void fenced_free(void *data, size_t bytes);

/* |actual - expected| / |expected| over two dense arrays, or |actual| if `expected` is all zero.
 * Infinite unless the two have the same NaNs and infinities in the same places. */
double relative_l2(plait_dtype dtype, const void *actual, const void *expected, int64_t count);

/* ---- Surroundings ---- */

/* `soak` under `make soak`, else `sample`. */
int sample_or_soak(int sample, int soak);

/* Has generated code compiled with little optimisation, in a third of the time, unless this is a
 * soak. It is for programs that compile whole training steps to test something else. */
void compile_quickly(void);

/* Ends the test for want of `what`: as a skip, or in CI as a failure. */
_Noreturn void skip_or_fail(const char *what);
/* The same, unless `program` is on the PATH. */
void require_tool(const char *program);

/* A path by value, so that it can stand in a call. */
typedef struct {
    char text[1024];
} file_path;

file_path path_in(const char *folder, const char *name);
/* The absolute path of something that make has built. */
file_path built_file(const char *name);

/* A new, empty folder. */
file_path temporary_folder(void);
/* Removes a folder and all that it holds. */
void remove_folder(const char *folder);

/* A cmocka fixture, whose state is the path (const char *) of a temporary folder. */
int folder_setup(void **state);
int folder_teardown(void **state);
#define folder_test(name) cmocka_unit_test_setup_teardown(name, folder_setup, folder_teardown)

#endif
