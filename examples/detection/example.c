#include "examples/detection/example.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "examples/detection/arguments.h"
#include "examples/detection/picture.h"
#include "examples/detection/score.h"

enum { REPORTS = 20 };
static const uint32_t HELD_OUT_SEED = UINT32_MAX;    /* which --seed cannot be */
static const double MEAN = 0.286, DEVIATION = 0.353; /* that the encoder was pretrained with */

/* All that a run owns. */
typedef struct {
    arguments arguments;
    wardrobe training_garments, held_out_garments;
    scenes batch;
    plait_store *store;
    plait_graph *training_graph, *detection_graph;
    plait_plan *training, *detection;
    found found;
    score *score;
} run;

/* ---- The graphs ---- */

void example_encode(plait_tensor images, plait_features *features)
{
    plait_backbone_features(plait_scope_new(images.graph, "encoder"), "resnet18", images,
                            PLAIT_BACKBONE(.width = 32, .depth = 1, .stem = PLAIT_STEM_LARGE),
                            features);
}

static scene_inputs declare_inputs(plait_graph *g)
{
    const plait_tensor pixels =
        plait_input(g, "pixels", PLAIT_U8, PLAIT_SHAPE(BATCH, 1, SIDE, SIDE));
    return (scene_inputs){
        plait_scale(plait_shift(plait_unit_images(pixels, PLAIT_F32), -MEAN), 1 / DEVIATION),
        plait_input(g, "present", PLAIT_BOOL, PLAIT_SHAPE(BATCH, MOST_GARMENTS)),
        plait_input(g, "true_classes", PLAIT_I32, PLAIT_SHAPE(BATCH, MOST_GARMENTS)),
        plait_input(g, "true_boxes", PLAIT_F32, PLAIT_SHAPE(BATCH, MOST_GARMENTS, 4)),
        plait_input(g, "true_masks", PLAIT_BOOL, PLAIT_SHAPE(BATCH, MOST_GARMENTS, SIDE, SIDE)),
    };
}

/* From here on, a function that gives true has failed, and plait_last_error() says why. */

static bool compile(run *r, const plait_graph *graph, plait_plan **plan)
{
    const arguments *a = &r->arguments;
    const scenes *b = &r->batch;
    return plait_compile(graph, r->store,
                         PLAIT_COMPILE(.device = a->device, .threads = (int)a->threads), plan) ||
           plait_plan_bind(*plan, "pixels", b->pixels, sizeof b->pixels) ||
           plait_plan_bind(*plan, "present", b->present, sizeof b->present) ||
           plait_plan_bind(*plan, "true_classes", b->classes, sizeof b->classes) ||
           plait_plan_bind(*plan, "true_boxes", b->boxes, sizeof b->boxes) ||
           plait_plan_bind(*plan, "true_masks", b->masks, sizeof b->masks);
}

static bool prepare_training(run *r, const example *e)
{
    plait_graph *g = r->training_graph = plait_graph_new();
    const scene_inputs scene = declare_inputs(g);
    e->declare_training(g, &scene, r->arguments.steps);
    return compile(r, g, &r->training);
}

static bool prepare_detection(run *r, const example *e)
{
    plait_graph *g = r->detection_graph = plait_graph_new();
    plait_scope_set(plait_scope_root(g), PLAIT_SCOPE_TRAINING, 0);
    const scene_inputs scene = declare_inputs(g);
    e->declare_detection(g, &scene);
    return compile(r, g, &r->detection);
}

/* A saved run has its count of steps, which would start the schedule at its end. */
static bool load_weights(run *r)
{
    const arguments *a = &r->arguments;
    const int64_t start = 0;
    if (a->init)
        return plait_store_load(r->store, a->init) ||
               plait_store_write(r->store, "step", PLAIT_I64, PLAIT_SCALAR, &start, sizeof start);
    const plait_scope encoder = plait_scope_new(r->detection_graph, "encoder");
    return a->encoder && plait_import_weights(encoder, r->store, a->encoder, NULL);
}

/* ---- Training ---- */

static bool train(run *r)
{
    const long steps = r->arguments.steps, period = (steps + REPORTS - 1) / REPORTS;
    const clock_t start = clock();
    double sum = 0;
    for (long step = 1, reported = 0; step <= steps; step++) {
        float loss;
        scenes_compose(&r->training_garments, (uint32_t)r->arguments.seed, (uint32_t)step,
                       &r->batch);
        if (plait_plan_step(r->training) ||
            plait_plan_read(r->training, "loss", &loss, sizeof loss))
            return true;
        if (!isfinite(loss))
            return plait_fail(PLAIT_E_NON_FINITE, "the loss of step %ld is not finite", step);
        sum += loss;
        if (step % period == 0 || step == steps) {
            printf("step %5ld  loss %.4f  %4.0f s of CPU time\n", step,
                   sum / (double)(step - reported), (double)(clock() - start) / CLOCKS_PER_SEC);
            (void)fflush(stdout);
            sum = 0;
            reported = step;
        }
    }
    return false;
}

/* ---- Detecting ---- */

static bool make_room(run *r, int64_t batches)
{
    found *f = &r->found;
    f->count = plait_dim(plait_find_output(r->detection_graph, "scores"), 1);
    const size_t slots = (size_t)(BATCH * f->count);
    const bool masks = plait_valid(plait_find_output(r->detection_graph, "masks"));
    const bool given = plait_valid(plait_find_output(r->detection_graph, "given_masks"));
    if ((f->classes = calloc(slots, sizeof *f->classes)) &&
        (f->scores = calloc(slots, sizeof *f->scores)) &&
        (f->boxes = calloc(slots, sizeof *f->boxes)) &&
        (!masks || (f->masks = calloc(slots, sizeof *f->masks))) &&
        (!given || (f->given_masks = malloc(sizeof r->batch.masks))) &&
        (r->score = score_new(batches, f)))
        return false;
    return plait_fail(PLAIT_E_MEMORY, "out of memory for the detections");
}

static bool detect(run *r, uint32_t number)
{
    plait_plan *plan = r->detection;
    const found *f = &r->found;
    const size_t slots = (size_t)(BATCH * f->count);
    scenes_compose(&r->held_out_garments, HELD_OUT_SEED, number, &r->batch);
    return plait_plan_step(plan) ||
           plait_plan_read(plan, "classes", f->classes, slots * sizeof *f->classes) ||
           plait_plan_read(plan, "scores", f->scores, slots * sizeof *f->scores) ||
           plait_plan_read(plan, "boxes", f->boxes, slots * sizeof *f->boxes) ||
           (f->masks && plait_plan_read(plan, "masks", f->masks, slots * sizeof *f->masks)) ||
           (f->given_masks &&
            plait_plan_read(plan, "given_masks", f->given_masks, sizeof r->batch.masks));
}

static bool evaluate(run *r)
{
    const int64_t batches = (r->arguments.scenes + BATCH - 1) / BATCH;
    if (make_room(r, batches))
        return true;
    for (uint32_t number = 0; number < batches; number++) {
        if (detect(r, number))
            return true;
        score_add(r->score, &r->batch, &r->found);
    }
    const char *out = r->arguments.out;
    return score_print(r->score, stdout) ||
           (out && (detect(r, 0) || picture_write(out, &r->batch, &r->found)));
}

/* ---- A whole run ---- */

static bool perform(run *r, const example *e)
{
    const arguments *a = &r->arguments;
    return wardrobe_read(a->data, "train", &r->training_garments) ||
           wardrobe_read(a->data, "t10k", &r->held_out_garments) ||
           plait_store_new((uint64_t)a->seed, &r->store) || prepare_detection(r, e) ||
           load_weights(r) || (a->steps && (prepare_training(r, e) || train(r))) ||
           (a->save && plait_store_save(r->store, a->save)) || evaluate(r);
}

static void release(run *r)
{
    score_free(r->score);
    free(r->found.classes);
    free(r->found.scores);
    free(r->found.boxes);
    free(r->found.masks);
    free(r->found.given_masks);
    plait_plan_free(r->training);
    plait_plan_free(r->detection);
    plait_graph_free(r->training_graph);
    plait_graph_free(r->detection_graph);
    plait_store_free(r->store);
    wardrobe_free(&r->training_garments);
    wardrobe_free(&r->held_out_garments);
}

int example_main(const example *e, int argc, char **argv)
{
    static run r;
    if (!arguments_read(argc, argv, e->steps, &r.arguments))
        return 2;
    const bool failed = perform(&r, e);
    if (failed)
        (void)fprintf(stderr, "%s: %s\n", e->name, plait_last_error());
    release(&r);
    return failed;
}
