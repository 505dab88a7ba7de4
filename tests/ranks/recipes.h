/* Tiny recipes, trained on several ranks and in one process, and their results compared. */
#ifndef TESTS_RANKS_RECIPES_H
#define TESTS_RANKS_RECIPES_H

#include "graph/arena.h"
#include "tests/ranks/launch.h"

enum {
    IMAGES = 34,
    BATCH = 8,
    CHANNELS = 3,
    SIDE = 8,
    CLASSES = 3,
    CONTEXT = 4,
    STEPS = 3,
    MOST_ENTRIES = 4096
};

typedef struct {
    const char *method, *backbone;
    plait_setting settings[4];
    const char *augmentation;
    int64_t batch, local_views, accumulate;
    double drop_path, temperature;
    bool joint_statistics, mixed_sizes, adamw;
    bool narrow; /* one step in bf16, instead of several in f64 */
} variant;

plait_recipe recipe_of(const variant *v);
plait_graph *step_on_ranks(const plait_recipe *recipe, int ranks);
/* An image source's `read`, which fails if it has a context. */
plait_status read_images(void *context, int64_t first, int64_t count, uint8_t *pixels,
                         int32_t *sizes);

typedef struct {
    const char *name;
    int64_t count;
    double *values;
} entry;

typedef struct {
    plait_recipe recipe;
    plait_compile_options options;
    plait_store *store;
    plait_plan *plan;
    int64_t order[IMAGES];
    arena memory;
    entry entries[MOST_ENTRIES];
    size_t count;
} run;

run *run_start(const variant *v, const plait_compile_options *options, plait_group *group);
void take_step(run *r, int step);
void run_free(run *r);

/* The ranks of the options' group, or else the launched ones, all get the same bits, which are near
 * the reference's in one process. */
void check_variant(const variant *v, const plait_compile_options *options);

#endif
