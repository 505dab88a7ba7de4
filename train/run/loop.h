/* Taking a run's steps, and leaving a checkpoint however they end. */
#ifndef TRAIN_RUN_LOOP_H
#define TRAIN_RUN_LOOP_H

#include "train/data/loader.h"
#include "train/run/record.h"

typedef struct {
    settings *s;
    dataset *set;
    loader *batches;
    plait_tokenizer *tokenizer; /* if the method is captioned */
    program program;
    monitor *watch; /* only the leader has this and the record */
    record record;
} training;

/* From the checkpoint of step `saved` to the recipe's last step, on all ranks. A signal gives
 * CANCELLED. The leader's message of a failure says what was saved, and how to go on. */
plait_status loop_run(training *t, int64_t saved);

/* For the plans that the library runs besides the step. */
plait_compile_options loop_side_options(const training *t);

#endif
