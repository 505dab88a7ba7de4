#include "train/workloads/workload.h"

#include <string.h>

#include "plait/tensor.h"
#include "train/support.h"

#define OPTIMIZER_KEYS " optimizer lr weight_decay check_gradients "
#define HEAD_KEYS " batch hidden projection "
#define BYOL_KEYS OPTIMIZER_KEYS HEAD_KEYS " momentum joint_statistics "
#define IMAGE_KEYS " backbone channels height width min_area flip jitter mean std "
#define LOSS_KEYS " backward batch projection "
#define SIDE_KEYS " batch channels height width "
#define NETWORK_KEYS OPTIMIZER_KEYS SIDE_KEYS " backbone stem embed_dim depth heads patch "
#define DINO_KEYS NETWORK_KEYS HEAD_KEYS " momentum length "
#define ROW_KEYS " batch projection "
#define REGION_KEYS SIDE_KEYS " backward length "

/* ---- What sets a workload's recipe apart ---- */

static void colour_images(plait_recipe *r, int64_t side)
{
    r->channels = 3;
    r->height = r->width = side;
}

static void resnet(plait_recipe *r, const char *backbone, int64_t side)
{
    colour_images(r, side);
    r->backbone = backbone;
    r->optimizer = PLAIT_OPTIMIZER_SGD;
    r->lr = 0.01;
    r->weight_decay = 5e-4;
}

static void small_resnet18(plait_recipe *r)
{
    resnet(r, "resnet18", 32);
}

static void large_resnet50(plait_recipe *r)
{
    resnet(r, "resnet50", 224);
}

static void shallow_vit(plait_recipe *r)
{
    colour_images(r, 32);
    r->backbone = "vit-tiny";
    r->depth = 6;
}

static void published_vit(plait_recipe *r)
{
    colour_images(r, 224);
    r->backbone = "vit-small";
    r->patch = 16;
}

static void test_vit(plait_recipe *r)
{
    shallow_vit(r);
    r->embed_dim = 64;
    r->depth = 2;
    r->heads = 4;
}

static void four_heads(plait_recipe *r)
{
    r->heads = 4;
}

static void stored_photographs(plait_recipe *r)
{
    colour_images(r, 256);
    r->crop = 224;
}

static void patches_of_16(plait_recipe *r)
{
    colour_images(r, 224);
    r->patch = 16;
}

static void large_photographs(plait_recipe *r)
{
    colour_images(r, 1024);
    r->crop = 640;
}

static void early_features(plait_recipe *r)
{
    r->channels = 64;
    r->height = r->width = 56;
}

static void regions_of_7(plait_recipe *r)
{
    r->channels = 256;
    r->height = r->width = 64;
    r->crop = 7;
}

static void regions_of_14(plait_recipe *r)
{
    regions_of_7(r);
    r->crop = 14;
}

/* ---- The workloads ---- */

typedef struct {
    const char *name;
    workload_builder *build;
    const char *keys; /* those that it heeds, each between spaces */
    int64_t batch, hidden, projection, length;
    void (*adjust)(plait_recipe *r);
} definition;

static const definition definitions[] = {
    {"byol-mlp", build_recipe, BYOL_KEYS IMAGE_KEYS, 256, 1024, .projection = 128},
    {"byol-mlp-b32", build_recipe, BYOL_KEYS IMAGE_KEYS, 32, 1024, .projection = 128},
    {"byol-heads", build_byol_heads, BYOL_KEYS, 256, 4096, .projection = 256},
    {"simclr-resnet18", build_simclr, NETWORK_KEYS HEAD_KEYS " temperature ", 32, 2048, 128,
     .adjust = small_resnet18},
    {"dino-vit", build_dino_vit, DINO_KEYS, 32, 1024, 256, 4096, shallow_vit},
    {"simclr-resnet50", build_simclr, NETWORK_KEYS HEAD_KEYS " temperature ", 256, 2048, 128,
     .adjust = large_resnet50},
    {"dino-vit-small", build_dino_vit, DINO_KEYS, 256, 2048, 256, 65536, published_vit},
    {"resnet50", build_classifier, NETWORK_KEYS " projection ", 16, .projection = 1000,
     .adjust = large_resnet50},
    {"small-vit", build_classifier, NETWORK_KEYS " projection ", 32, .projection = 10,
     .adjust = test_vit},
    {"adamw-ema-25m", build_adamw_ema, OPTIMIZER_KEYS " momentum ", .batch = 0},
    {"ema-25m", build_ema, " momentum ", .batch = 0},
    {"projector-1", build_projector, HEAD_KEYS, 1, 2048, .projection = 256},
    {"tiny", build_tiny, OPTIMIZER_KEYS " batch ", .batch = 4},
    {"augment-224", build_augment, " batch height width crop ", 32, .adjust = stored_photographs},
    {"patch-embed", build_patch_embed, SIDE_KEYS " patch projection ", 1, .projection = 768,
     .adjust = patches_of_16},
    {"mask", build_mask, " batch length ", 1, .length = 196},
    {"attention", build_attention, " batch heads length projection ", 8, .projection = 64,
     .length = 400, .adjust = four_heads},
    {"sinkhorn", build_sinkhorn, " batch projection ", 1024, .projection = 4096},
    {"ntxent", build_ntxent, LOSS_KEYS " temperature ", 256, .projection = 128},
    {"clip", build_clip, LOSS_KEYS, 1024, .projection = 512},
    {"moco", build_moco, LOSS_KEYS " temperature length ", 256, .projection = 128, .length = 65536},
    {"barlow", build_barlow, LOSS_KEYS, 512, .projection = 256},
    {"vicreg", build_vicreg, LOSS_KEYS, 512, .projection = 256},
    {"mae", build_mae, LOSS_KEYS " length ", 64, .projection = 768, .length = 196},
    {"dino", build_dino, LOSS_KEYS, 256, .projection = 65536},
    {"matmul-nn", build_matmul_nn, ROW_KEYS " length ", 1024, .projection = 1024, .length = 1024},
    {"matmul-nt", build_matmul_nt, ROW_KEYS " length ", 1024, .projection = 1024, .length = 1024},
    {"matmul-tn", build_matmul_tn, ROW_KEYS " length ", 1024, .projection = 1024, .length = 1024},
    {"copy", build_copy, " length ", .length = 1 << 24},
    {"average", build_average, " length momentum ", .length = 1 << 24},
    {"resize", build_resize, SIDE_KEYS " crop ", 1, .adjust = large_photographs},
    {"normalize", build_normalize, " batch height width ", 1, .adjust = large_photographs},
    {"pool", build_pool, SIDE_KEYS, 16, .adjust = early_features},
    {"separable", build_separable, SIDE_KEYS " projection ", 16, .projection = 128,
     .adjust = early_features},
    {"byol-cosine", build_byol_cosine, ROW_KEYS, 4096, .projection = 256},
    {"row-cosine", build_row_cosine, ROW_KEYS, 65536, .projection = 128},
    {"queue-gather", build_queue_gather, ROW_KEYS " length ", 65536, .projection = 128,
     .length = 65536},
    {"selection", build_selection, ROW_KEYS " length ", 65536, .projection = 56, .length = 40},
    {"bernoulli", build_bernoulli, " batch length ", 4096, .length = 196},
    {"roi-align-7", build_roi_align, REGION_KEYS, 1, .length = 1000, .adjust = regions_of_7},
    {"roi-align-14", build_roi_align, REGION_KEYS, 1, .length = 1000, .adjust = regions_of_14},
    {"focal", build_focal, LOSS_KEYS, 100000, .projection = 80},
    {"nms", build_nms, " length ", .length = 10000},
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
    if (k->group & (KEYS_MACHINE | KEYS_DUMP | KEYS_WORKLOAD | KEYS_TIMING | KEYS_JSON))
        return true;
    char word[64];
    snprintf(word, sizeof word, " %s ", k->name);
    return strstr(d->keys, word) || strstr(" seed precision ", word);
}

/* Spelled out, so that a benchmark stays the same work when the defaults for training move. */
static plait_status define_recipe(const definition *d, settings *s)
{
    plait_recipe r = {.size = sizeof r};
    TRY(plait_recipe_defaults("byol", "mlp", NULL, &r));
    r.batch = d->batch;
    r.hidden = d->hidden;
    r.projection = d->projection;
    r.optimizer = PLAIT_OPTIMIZER_ADAMW;
    r.lr = 1e-3;
    r.weight_decay = 1e-4;
    r.momentum = 0.99;
    r.temperature = 0.2;
    r.joint_statistics = true;
    if (d->adjust)
        d->adjust(&r);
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
    w->length = s->length ? s->length : d->length;
    plait_graph_set_precision(graph, s->recipe.precision);
    d->build(w);
    return plait_graph_status(graph);
}

plait_tensor workload_input(workload *w, const char *name, plait_shape shape, input_draw draw)
{
    return inputs_declare(&w->inputs, w->graph, name, plait_recipe_dtype(w->recipe), shape, draw);
}

static plait_dtype operand_type(const plait_recipe *r)
{
    if (r->precision == PLAIT_PRECISION_BF16)
        return PLAIT_BF16;
    return r->precision == PLAIT_PRECISION_F16 ? PLAIT_F16 : plait_recipe_dtype(r);
}

plait_tensor workload_operand(workload *w, const char *name, plait_shape shape)
{
    return plait_cast(
        inputs_declare(&w->inputs, w->graph, name, operand_type(w->recipe), shape, DRAW_BYTES),
        plait_recipe_dtype(w->recipe));
}

void workload_result(workload *w, plait_tensor x)
{
    const plait_dtype dtype = operand_type(w->recipe);
    plait_output(plait_cast(x, dtype), "result");
    w->has_result = true;
    w->bytes = inputs_bytes(&w->inputs) +
               (double)plait_shape_count(plait_shape_of(x)) * (double)plait_dtype_size(dtype);
}

plait_optimizer workload_optimizer(const workload *w)
{
    const plait_recipe *r = w->recipe;
    return *PLAIT_OPTIMIZER(.kind = r->optimizer, .lr = r->lr, .weight_decay = r->weight_decay,
                            .check_gradients = r->check_gradients);
}

void workload_report(workload *w, plait_tensor x, const char *name)
{
    plait_output(plait_cast(x, PLAIT_F64), name);
    w->value = name;
}
