/* The parts of DINO, and of the methods that build on it. */
#ifndef OPS_METHODS_DISTILLATION_H
#define OPS_METHODS_DISTILLATION_H

#include "ops/methods/crops.h"

/* ---- Settings ---- */

enum { BY_CENTRE, BY_SINKHORN };

/* clang-format off */
#define UPDATE_SETTINGS                                                                            \
    {"decay_growth", "the factor by which weight decay rises", 1, 10, AT_LEAST(ARGUMENT, 0)},      \
    {"clip_each", "the largest norm of a tensor's gradient; 0 for any", 3, 3, AT_LEAST(ARGUMENT, 0)}

/* The arguments are the paper's. */
#define DINO_SETTINGS(prototypes, teacher_temperature, balance)                                    \
    GLOBAL_VIEWS_SETTING,                                                                          \
    {"prototypes", "of each head", 256, prototypes, WHOLE(PROTOTYPES, 2, MOST), .share = 0.25},    \
    {"head_norm", "BatchNorm in the heads", 1, 0, FLAG},                                           \
    {"teacher_temperature", "in the end", 0.04, teacher_temperature, POSITIVE(TEMPERATURE)},       \
    {"first_teacher_temperature", "in the first epoch", 0.04, 0.04, POSITIVE(TEMPERATURE)},        \
    {"temperature_epochs", "from the one to the other", 0, 30, WHOLE(ARGUMENT, 0, MOST)},          \
    {"balance", "what evens out the teacher's use of the prototypes", balance, balance,            \
     CHOICE("centre", "sinkhorn")},                                                                \
    {"centre_momentum", "of the centres", 0.9, 0.9, REAL(MOMENTUM, 0, 1)},                         \
    SINKHORN_SETTINGS,                                                                             \
    {"frozen_epochs", "before the prototypes learn", 0, 1, AT_LEAST(ARGUMENT, 0)},                 \
    UPDATE_SETTINGS

#define PATCH_SETTINGS(shared_head)                                                                \
    {"shared_head", "patches use the class token's head", shared_head, shared_head, FLAG},         \
    {"patch_weight", "of the masked patches' loss", 1, 1, AT_LEAST(LOSS_WEIGHT, 0)},               \
    {"mask_probability", "that a global view is masked", 0.5, 0.5, REAL(ARGUMENT, 0, 1)},          \
    {"min_mask_ratio", "the least share of its patches", 0.1, 0.1, BELOW_ONE(MASK_RATIO)},         \
    {"max_mask_ratio", "the largest", 0.5, 0.5, BELOW_ONE(MASK_RATIO)}
/* clang-format on */

#define SMALL_DINO_VIT(...)                                                                        \
    SMALL_IMAGES(.backbone = "vit-tiny", .embed_dim = 64, .depth = 2, .heads = 2, .patch = 7,      \
                 .batch = 64, .hidden = 128, .projection = 32, .momentum = 0.95, .warmup = 0.1,    \
                 __VA_ARGS__)
#define LARGE_DINO(...)                                                                            \
    LARGE_IMAGES(.backbone = "vit-small", .lr = 5e-4, .weight_decay = 0.04, .warmup = 0.1,         \
                 .projection = 256, .drop_path = 0.1, .augmentation = "dino", .local_views = 6,    \
                 __VA_ARGS__)

/* ---- Heads ---- */

/* Scores that are not multiplied out: unit features [..., D] and prototypes [K, D]. */
typedef struct {
    plait_tensor features, prototypes;
} projection;

/* The head `name` of `network`, and its "prototypes.<name>", on [V * N, D] or [V * N, P, D]. */
projection dino_project(const plait_recipe *recipe, plait_scope network, const char *name,
                        plait_tensor x);

/* The teacher's targets, as from plait_prototype_targets. Their centre lies under `scope`, and only
 * the rows that are `counted`, or all if that is "none", bear on it. */
plait_tensor dino_targets(const plait_recipe *recipe, plait_scope scope, projection teacher,
                          projection student, plait_tensor counted);

/* ---- Steps ---- */

/* What the two networks make of an image's crops. */
typedef struct {
    plait_scope online, target;
    plait_features teacher;         /* of the global views */
    plait_features globals, locals; /* the student's */
    plait_tensor mask;              /* the patches that it did not see in the global views */
} distillation;

/* With `masked`, as PATCH_SETTINGS say. */
void dino_encode(const plait_recipe *recipe, stored_images images, bool masked, distillation *d);
/* DINO's loss, on the pooled features. */
plait_tensor dino_image_loss(const plait_recipe *recipe, const distillation *d);
/* iBOT's loss, on the masked patches, times its weight. */
plait_tensor dino_patch_loss(const plait_recipe *recipe, const distillation *d);

/* From UPDATE_SETTINGS. */
plait_optimizer dino_optimizer(const plait_recipe *recipe, plait_graph *graph);
/* Updates the student, and then the teacher. */
void dino_update(const plait_recipe *recipe, const distillation *d, plait_tensor loss);

#endif
