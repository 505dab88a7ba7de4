/* Fitting a published tensor to a backbone that wants it in another shape. */
#ifndef OPS_WEIGHTS_FIT_H
#define OPS_WEIGHTS_FIT_H

#include "ops/weights/values.h"

typedef struct {
    char text[128];
} fit_note;

/* Writes `state` to `staged`, which must already hold the backbone's tokens, and says in `note`
 * what it did. Fails with WEIGHT_SHAPE if there is no sound way. `source` is the file's name for
 * it. */
plait_status fit_tensor(plait_scope backbone, const plait_state_info *state, const values *given,
                        const char *source, plait_store *staged, fit_note *note);

#endif
