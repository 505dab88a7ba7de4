/* What a run is: its recipe, fitted to its data, and the files in its folder. */
#ifndef TRAIN_RUN_H
#define TRAIN_RUN_H

#include "train/settings/settings.h"

#define RUN_CONFIG "config.yaml"
#define RUN_METRICS "metrics.jsonl"
#define RUN_WEIGHTS "last.safetensors"
#define RUN_PREVIOUS "previous.safetensors"
#define RUN_DAMAGED "damaged.safetensors"
#define RUN_NEXT "next.safetensors" /* only while it is saved */
#define RUN_PENDING "pending.yaml"  /* only until the step is compiled */

/* Completes the recipe with the defaults of `method` or, if that is NULL, of the config's. */
plait_status run_choose_method(settings *s, const char *method);

/* What the library says of the recipe's method. */
plait_method_info run_method(const settings *s);

/* Refuses a command's subject if it is NULL or a file, such as a checkpoint. */
plait_status run_require_folder(const char *subject);

/* Takes the recipe of the run in `folder`. */
plait_status run_read_recipe(settings *s, const char *folder);

/* Loads its latest checkpoint. If that is damaged, the message says what is left. */
plait_status run_read_weights(plait_store *store, const char *folder);

/* Turns epochs over `count` images into the recipe's steps, unless steps were given. */
void run_fit_length(settings *s, int64_t count);

/* The recipe's step, which after a loss that is not finite changes nothing more. A GPU has queued
 * further steps by the time that the loss is known. */
void run_build_step(plait_graph *graph, const plait_recipe *recipe);
/* Lets such a store go on, as if it had taken this many steps. */
plait_status run_rewind(plait_store *store, int64_t steps);

/* With absolute paths, so that a config finds its files from any folder. */
settings run_anchor_paths(const settings *s);

#endif
