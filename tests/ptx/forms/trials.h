/* Products and attentions of given sizes. */
#ifndef TESTS_PTX_FORMS_TRIALS_H
#define TESTS_PTX_FORMS_TRIALS_H

#include "tests/support/trial.h"

typedef struct {
    int64_t batch, m, n, k;
} sizes;

trial *new_trial(const char *kind, sizes n, unsigned turned);
/* Small integers if `whole`, on which every form is exact. */
plait_tensor elements(trial *t, plait_shape shape, bool whole);
/* The bits of `turned` say which operands lie the other way in memory. */
plait_tensor multiplied(trial *t, sizes n, unsigned turned, bool whole);
trial *product_trial(sizes n, unsigned turned, bool whole);
/* It has m queries and k keys, and n is both the depth and the width. */
trial *attention_trial(sizes n, unsigned turned, const plait_attention_options *options);

#endif
