/* Mask R-CNN's mask head (He et al., 2017), trained together with a smaller RetinaNet. It learns on
 * true boxes that are moved at random, and is then given the boxes that RetinaNet finds. */
#include "examples/detection/example.h"

enum { STEPS = 3500, MOST_DETECTIONS = 8, BINS = 14 };
static const double JITTER = 0.1; /* how far a box's edge may move, as a share of its side */

/* At strides of 4, 8 and 16 pixels. The finest level is for the masks, and the rest for boxes. */
static plait_pyramid pyramid_of(plait_graph *g, plait_tensor images)
{
    plait_features features = {.size = sizeof features};
    example_encode(images, &features);
    return plait_fpn(plait_scope_new(g, "fpn"), features.stages, 3, PLAIT_FPN(.channels = 32));
}

static plait_retina_predictions predict_boxes(plait_graph *g, plait_tensor images,
                                              const plait_pyramid *pyramid)
{
    return plait_retina(plait_scope_new(g, "head"), images, &pyramid->levels[1], 2, CLASSES,
                        PLAIT_RETINA(.depth = 2, .fill = PLAIT_FILL_KAIMING, .anchor_size = 12));
}

static plait_tensor predict_masks(plait_graph *g, const plait_pyramid *pyramid,
                                  plait_tensor regions, plait_tensor present)
{
    const plait_tensor features =
        plait_roi_align(pyramid->levels[0], regions,
                        PLAIT_ROI_ALIGN(.height = BINS, .width = BINS, .scale = 0.25, .samples = 1,
                                        .aligned = true, .present = present, .unchecked = true));
    return plait_roi_mask(plait_scope_new(g, "masks"), features, CLASSES,
                          PLAIT_ROI_MASK(.channels = 32, .depth = 2));
}

static plait_tensor jittered(plait_graph *g, plait_tensor boxes)
{
    const plait_tensor sides = plait_slice(plait_box_centres(boxes), 2, 2, 4, 1);
    const plait_tensor draws = plait_random_uniform(plait_scope_new(g, "jitter"), PLAIT_F32,
                                                    plait_draw_index(g, 1, plait_shape_of(boxes)));
    const plait_tensor shares = plait_scale(plait_shift(draws, -0.5), 2 * JITTER);
    return plait_fma(shares, plait_concat(sides, sides, 2), boxes);
}

static plait_tensor mask_loss(plait_graph *g, const plait_pyramid *pyramid,
                              const scene_inputs *scene)
{
    const plait_tensor regions = jittered(g, scene->boxes);
    const plait_tensor own = plait_iota(g, PLAIT_I32, MOST_GARMENTS);
    const plait_tensor matches = plait_where(scene->present, own, plait_like(own, -1));
    const plait_roi_targets targets = plait_roi_mask_targets(
        regions, matches, scene->masks, scene->classes,
        PLAIT_ROI_MASK_TARGETS(.height = 2 * BINS, .width = 2 * BINS, .aligned = true));
    return plait_roi_mask_loss(predict_masks(g, pyramid, regions, scene->present), targets);
}

static void declare_training(plait_graph *g, const scene_inputs *scene, long steps)
{
    const plait_pyramid pyramid = pyramid_of(g, scene->images);
    const plait_tensor box_loss =
        plait_retina_loss(predict_boxes(g, scene->images, &pyramid), scene->boxes, scene->classes,
                          scene->present, NULL);
    const plait_tensor loss = plait_add(box_loss, mask_loss(g, &pyramid, scene));
    const plait_tensor cosine =
        plait_schedule(g, PLAIT_SCHEDULE(.steps = steps, .warmup = steps / 20));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 3e-3, .schedule = cosine, .weight_decay = 0.05));
    plait_output(loss, "loss");
}

static plait_tensor masks_in(plait_graph *g, const plait_pyramid *pyramid, plait_tensor regions,
                             plait_tensor classes, plait_tensor present)
{
    const plait_tensor logits = predict_masks(g, pyramid, regions, present);
    const plait_tensor probabilities = plait_roi_mask_paste(logits, regions, classes, SIDE, SIDE);
    return plait_less(plait_like(probabilities, 0.5), probabilities);
}

static void declare_detection(plait_graph *g, const scene_inputs *scene)
{
    const plait_pyramid pyramid = pyramid_of(g, scene->images);
    const plait_detections found =
        plait_retina_detections(predict_boxes(g, scene->images, &pyramid), MOST_DETECTIONS, NULL);
    const plait_tensor present = plait_less(plait_like(found.classes, -1), found.classes);
    plait_output(found.boxes, "boxes");
    plait_output(found.scores, "scores");
    plait_output(found.classes, "classes");
    plait_output(masks_in(g, &pyramid, found.boxes, found.classes, present), "masks");
    plait_output(masks_in(g, &pyramid, scene->boxes, scene->classes, scene->present),
                 "given_masks");
}

int main(int argc, char **argv)
{
    return example_main(&(example){"masks", STEPS, declare_training, declare_detection}, argc,
                        argv);
}
