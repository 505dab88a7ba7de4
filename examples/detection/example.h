/* What the examples share: they declare two graphs, and example_main does the rest. */
#ifndef EXAMPLES_DETECTION_EXAMPLE_H
#define EXAMPLES_DETECTION_EXAMPLE_H

#include "examples/detection/scenes.h"
#include "plait/plait.h"

/* A batch of scenes as a graph's inputs. G is MOST_GARMENTS. */
typedef struct {
    plait_tensor images;  /* f32 [BATCH, 1, SIDE, SIDE], normalised */
    plait_tensor present; /* bool [BATCH, G] */
    plait_tensor classes; /* i32 [BATCH, G] */
    plait_tensor boxes;   /* f32 [BATCH, G, 4], as corners in pixels */
    plait_tensor masks;   /* bool [BATCH, G, SIDE, SIDE] */
} scene_inputs;

/* The pretrained encoder, under the scope "encoder". Its four stages have strides of 4, 8, 16 and
 * 32 pixels, and 32, 64, 128 and 256 channels. */
void example_encode(plait_tensor images, plait_features *features);

typedef struct {
    const char *name;
    long steps; /* of a default run */

    /* Declares a training step, with the output "loss". */
    void (*declare_training)(plait_graph *graph, const scene_inputs *scene, long steps);
    /* Declares up to D detections for each scene, in a graph that is not in training. The outputs
     * are "boxes" f32 [BATCH, D, 4], "scores" f32 [BATCH, D] and "classes" i32 [BATCH, D], where a
     * class of -1 is no detection. Two more are optional: their "masks" bool [BATCH, D, SIDE,
     * SIDE], and "given_masks" bool [BATCH, G, SIDE, SIDE], for the true boxes and classes. */
    void (*declare_detection)(plait_graph *graph, const scene_inputs *scene);
} example;

/* Reads the arguments, trains, scores held-out scenes and draws some. Gives the exit code. */
int example_main(const example *e, int argc, char **argv);

#endif
