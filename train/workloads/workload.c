#include "train/workloads/workload.h"

#include <string.h>

#include "plait/tensor.h"
#include "train/support.h"

#define OPTIMIZER_KEYS " optimizer lr weight_decay check_gradients "
#define HEAD_KEYS " batch hidden projection "
#define BYOL_KEYS OPTIMIZER_KEYS HEAD_KEYS " momentum joint_statistics "
#define IMAGE_KEYS " backbone channels height width min_area flip jitter mean std "

typedef struct {
    const char *name;
    workload_builder *build;
    const char *keys; /* those that it heeds, each between spaces */
    int64_t batch, hidden, projection;
} definition;

static const definition definitions[] = {
    {"byol-mlp", build_recipe, BYOL_KEYS IMAGE_KEYS, 256, 1024, 128},
    {"byol-mlp-b32", build_recipe, BYOL_KEYS IMAGE_KEYS, 32, 1024, 128},
    {"byol-heads", build_byol_heads, BYOL_KEYS, 256, 4096, 256},
    {"adamw-ema-25m", build_adamw_ema, OPTIMIZER_KEYS " momentum ", .batch = 0},
    {"ema-25m", build_ema, " momentum ", .batch = 0},
    {"projector-1", build_projector, HEAD_KEYS, 1, 2048, 256},
    {"tiny", build_tiny, OPTIMIZER_KEYS " batch ", .batch = 4},
    {"sinkhorn", build_sinkhorn, " batch ", .batch = 1024},
    {"ntxent", build_ntxent, " backward batch temperature ", .batch = 256},
    {"moco", build_moco, " backward batch ", .batch = 256},
    {"barlow", build_barlow, " backward batch ", .batch = 512},
    {"vicreg", build_vicreg, " backward batch ", .batch = 512},
    {"mae", build_mae, " backward batch ", .batch = 64},
    {"dino", build_dino, " backward batch ", .batch = 256},
};

const char *workload_name(size_t position)
{
    return position < COUNT_OF(definitions) ? definitions[position].name : NULL;
}

const char *method_or_workload_name(size_t position)
{
    size_t methods = 0;
    while (plait_method_name(methods))
        methods++;
    return position < methods ? plait_method_name(position) : workload_name(position - methods);
}

static bool heeds(const definition *d, const key *k)
{
    if (k->group & (KEYS_MACHINE | KEYS_DUMP | KEYS_TIMING | KEYS_JSON))
        return true;
    char word[64];
    snprintf(word, sizeof word, " %s ", k->name);
    return strstr(d->keys, word) || strstr(" seed precision ", word);
}

/* Spelled out, so that a benchmark stays the same work when the defaults for training move. */
static plait_status define_recipe(const definition *d, settings *s)
{
    plait_recipe r = {.size = sizeof r};
    TRY(plait_recipe_defaults("byol", "mlp", &r));
    r.batch = d->batch;
    r.hidden = d->hidden;
    r.projection = d->projection;
    r.optimizer = PLAIT_OPTIMIZER_ADAMW;
    r.lr = 1e-3;
    r.weight_decay = 1e-4;
    r.momentum = 0.99;
    r.temperature = 0.2;
    r.joint_statistics = true;
    settings_fill_recipe(s, &r);
    return PLAIT_OK;
}

plait_status workload_build(workload *w, const char *name, settings *s, plait_graph *graph)
{
    *w = (workload){.graph = graph, .recipe = &s->recipe, .backward = s->backward};
    size_t position;
    TRY(names_find("workload", name, workload_name, &position));
    const definition *d = &definitions[position];
    for (size_t i = 0; key_at(i); i++)
        if (settings_has(s, key_at(i)) && !heeds(d, key_at(i)))
            return plait_fail(PLAIT_E_ARGUMENT, "%s has no use for %s", name, key_at(i)->name);
    TRY(define_recipe(d, s));
    d->build(w);
    return plait_graph_status(graph);
}

plait_tensor workload_input(workload *w, const char *name, plait_shape shape, input_draw draw)
{
    return inputs_declare(&w->inputs, w->graph, name, w->recipe->dtype, shape, draw);
}

void workload_report(workload *w, plait_tensor x, const char *name)
{
    plait_output(plait_cast(x, PLAIT_F64), name);
    w->value = name;
}
