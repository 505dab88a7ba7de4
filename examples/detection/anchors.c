/* RetinaNet (Lin et al., 2017): a feature pyramid with anchors, the focal loss and NMS. */
#include "examples/detection/example.h"

enum { STEPS = 7500, MOST_DETECTIONS = 20 };

/* Two levels, at strides of 8 and 16 pixels, with anchors of 12 to 38. */
static plait_retina_predictions predict(plait_graph *g, plait_tensor images)
{
    plait_features features = {.size = sizeof features};
    example_encode(images, &features);
    const plait_pyramid pyramid =
        plait_fpn(plait_scope_new(g, "fpn"), &features.stages[1], 2, PLAIT_FPN(.channels = 64));
    return plait_retina(plait_scope_new(g, "head"), images, pyramid.levels, pyramid.level_count,
                        CLASSES,
                        PLAIT_RETINA(.depth = 2, .fill = PLAIT_FILL_KAIMING, .anchor_size = 12));
}

/* Few anchors fit a small garment well, so the thresholds for a match are lower than usual. */
static void declare_training(plait_graph *g, const scene_inputs *scene, long steps)
{
    const plait_tensor loss =
        plait_retina_loss(predict(g, scene->images), scene->boxes, scene->classes, scene->present,
                          PLAIT_RETINA_LOSS(.class_weight = 4,
                                            .match = PLAIT_MATCH_ANCHORS(.low = 0.3, .high = 0.4)));
    const plait_tensor cosine =
        plait_schedule(g, PLAIT_SCHEDULE(.steps = steps, .warmup = steps / 20));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 2e-3, .schedule = cosine, .weight_decay = 0.05));
    plait_output(loss, "loss");
}

static void declare_detection(plait_graph *g, const scene_inputs *scene)
{
    const plait_detections found =
        plait_retina_detections(predict(g, scene->images), MOST_DETECTIONS, NULL);
    plait_output(found.boxes, "boxes");
    plait_output(found.scores, "scores");
    plait_output(found.classes, "classes");
}

int main(int argc, char **argv)
{
    return example_main(&(example){"anchors", STEPS, declare_training, declare_detection}, argc,
                        argv);
}
