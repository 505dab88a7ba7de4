/* From wrong results back to kernels, by way of the plan's JSON dump. */
#ifndef TRAIN_CHECK_BLAME_H
#define TRAIN_CHECK_BLAME_H

#include <jansson.h>

#include "plait/base.h"

/* Prints the kernels that are the first to write something wrong. `wrong` has a sentence under the
 * name of each wrong output and state; the others are taken to be right. */
plait_status blame_print(const json_t *dump, const json_t *wrong);

#endif
