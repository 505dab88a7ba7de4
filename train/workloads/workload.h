/* The benchmarks' workloads, by name. bench/README.md defines them. */
#ifndef TRAIN_WORKLOADS_WORKLOAD_H
#define TRAIN_WORKLOADS_WORKLOAD_H

#include "train/settings/settings.h"
#include "train/workloads/inputs.h"

/* A workload as it is built. */
typedef struct {
    plait_graph *graph;
    const plait_recipe *recipe;
    bool backward;
    int64_t length; /* of a sequence, a queue or a product's sums, or the prototypes */
    input_set inputs;
    const char *value;   /* an f64 scalar output, such as the loss, to read every step; or NULL */
    bool has_result;     /* the output "result", which is read only after the first step */
    double flops, bytes; /* the least that a step can do and move; 0 if that is not known */
} workload;

/* These list names, with NULL past the end. */
const char *workload_name(size_t position);
const char *method_or_workload_name(size_t position);

/* Completes the recipe of `s` as the workload defines it, and builds a step in `graph`. A key that
 * the workload would ignore is refused. Free w->inputs whether or not this succeeds. */
plait_status workload_build(workload *w, const char *name, settings *s, plait_graph *graph);

/* ---- For the builders ---- */

typedef void workload_builder(workload *w);

workload_builder build_recipe, build_byol_heads, build_adamw_ema, build_ema, build_projector;
workload_builder build_tiny, build_ntxent, build_clip, build_moco, build_barlow, build_vicreg,
    build_mae, build_dino, build_sinkhorn, build_attention;
workload_builder build_simclr, build_dino_vit, build_classifier;
workload_builder build_augment, build_mask;
workload_builder build_matmul_nn, build_matmul_nt, build_matmul_tn, build_patch_embed, build_resize,
    build_normalize, build_pool, build_separable, build_copy, build_average, build_byol_cosine,
    build_row_cosine, build_queue_gather, build_selection, build_bernoulli;
workload_builder build_roi_align, build_focal, build_nms;

extern const double imagenet_means[3], imagenet_stds[3];

/* An input of the weights' type. */
plait_tensor workload_input(workload *w, const char *name, plait_shape shape, input_draw draw);
/* Likewise, but in bf16 and f16 it is stored in that type. It is drawn from bytes. */
plait_tensor workload_operand(workload *w, const char *name, plait_shape shape);
/* Keeps `x` in the operands' type, and counts its bytes and the inputs'. */
void workload_result(workload *w, plait_tensor x);
plait_optimizer workload_optimizer(const workload *w);
/* Makes `x`, of one element, the value that is read every step. */
void workload_report(workload *w, plait_tensor x, const char *name);

#endif
