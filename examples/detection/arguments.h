/* An example's command line. */
#ifndef EXAMPLES_DETECTION_ARGUMENTS_H
#define EXAMPLES_DETECTION_ARGUMENTS_H

#include <stdbool.h>

typedef struct {
    const char *data, *device;
    const char *encoder, *init, *save, *out; /* optional */
    long steps, scenes, seed, threads;
} arguments;

/* Fills in the defaults, of which only `steps` is the caller's, and then what was given. If that
 * is wrong, it says so, prints the usage and gives false. */
bool arguments_read(int argc, char **argv, long steps, arguments *a);

#endif
