/* Running the built command as a user would. */
#ifndef TESTS_TRAIN_SPAWN_H
#define TESTS_TRAIN_SPAWN_H

#include <jansson.h>
#include <sys/types.h>

#include "tests/support/check.h"

/* The texts last until the next run. */
typedef struct {
    int code;
    const char *out, *err;
} ending;

/* Runs `plait` in `folder`. Spaces divide the words; leading ones such as PATH=x set its
 * environment, as in a shell. Death by a signal fails the test. */
ending plait(const char *folder, const char *words);
/* The same in two halves. */
pid_t plait_start(const char *folder, const char *words);
ending plait_wait(const char *folder, const char *words, pid_t child);

/* It exits with 0, and this gives its output. */
const char *plait_succeeds(const char *folder, const char *words);
/* The same for output that is JSON. Drop the result with json_decref. */
json_t *plait_json(const char *folder, const char *words);
/* It exits with `code`, and its message contains `message`. */
void plait_fails(const char *folder, const char *words, int code, const char *message);

/* A cmocka fixture, after which the command finds the simulated driver. */
int use_simulator(void **state);

/* The object's member `key`, which must be a number. */
double number_at(const json_t *object, const char *key);

#endif
