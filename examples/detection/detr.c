/* A small DETR: sixteen queries look at the scene, and each reports one garment or none. Training
 * matches them to the true boxes one to one, which takes the place of suppression. */
#include "examples/detection/example.h"

enum { STEPS = 20000, POSITION_CHANNELS = 32 };

/* [BATCH, POSITION_CHANNELS, side, side] */
static plait_tensor positions(plait_scope scope, int64_t side)
{
    const plait_tensor cells = plait_sincos(scope, side, side, POSITION_CHANNELS, NULL);
    const plait_tensor planes = plait_reshape(plait_transpose(cells), PLAIT_SHAPE(-1, side, side));
    return plait_broadcast(plait_scale(planes, 2),
                           PLAIT_SHAPE(BATCH, POSITION_CHANNELS, side, side));
}

/* A cell for every 8 pixels. The finer stage sees edges, and the coarser one whole garments. DETR's
 * own positions only steer attention, so these channels let a query read where it has looked. */
static plait_tensor feature_map(plait_scope scope, plait_tensor images)
{
    plait_features features = {.size = sizeof features};
    example_encode(images, &features);
    const plait_tensor fine = features.stages[1];
    const int64_t side = plait_dim(fine, 2);
    const plait_tensor coarse =
        plait_resize(features.stages[2], side, side, PLAIT_RESIZE(.mode = PLAIT_RESIZE_NEAREST));
    return plait_concat(plait_concat(fine, coarse, 1), positions(scope, side), 1);
}

static plait_detr_predictions predict(plait_graph *graph, plait_tensor images)
{
    const plait_scope scope = plait_scope_new(graph, "detr");
    return plait_detr(scope, images, feature_map(scope, images), CLASSES,
                      PLAIT_DETR(.width = 64, .heads = 8, .hidden = 128, .encoder_depth = 1,
                                 .decoder_depth = 3, .queries = 16, .dropout = 0,
                                 .pre_norm = true));
}

static void declare_training(plait_graph *graph, const scene_inputs *scene, long steps)
{
    const plait_tensor loss = plait_detr_loss(
        predict(graph, scene->images), scene->boxes, scene->classes, scene->present,
        PLAIT_DETR_LOSS(.class_weight = 2, .cost = PLAIT_DETR_COST(.class_weight = 2)));
    const plait_tensor schedule =
        plait_schedule(graph, PLAIT_SCHEDULE(.steps = steps, .warmup = steps / 20));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 2e-3, .schedule = schedule, .weight_decay = 0.02,
                                     .beta2 = 0.98, .clip_all = 1));
    plait_output(loss, "loss");
}

static void declare_detection(plait_graph *graph, const scene_inputs *scene)
{
    const plait_detections found = plait_detr_detections(predict(graph, scene->images));
    plait_output(found.boxes, "boxes");
    plait_output(found.scores, "scores");
    plait_output(found.classes, "classes");
}

int main(int argc, char **argv)
{
    return example_main(&(example){"detr", STEPS, declare_training, declare_detection}, argc, argv);
}
