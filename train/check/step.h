/* A method's whole step, as something to check. */
#ifndef TRAIN_CHECK_STEP_H
#define TRAIN_CHECK_STEP_H

#include "train/check/specimen.h"

/* Completes the recipe of the method in `s`. Whatever was not given is tiny, for the reference's
 * sake. */
plait_status step_shrink(settings *s);

/* Builds the recipe's step, in the specimen's precision. */
void step_build(specimen *s, plait_recipe recipe);

#endif
