/* A training engine inside a host program. The host feeds it frames as they come, and asks for
 * embeddings at any time. Two plans share one store, so no weight is ever copied between them. */
#include <stdio.h>
#include <stdlib.h>

#include "plait/plait.h"

enum { SIDE = 16, PIXELS = SIDE * SIDE, BATCH = 64, WIDTH = 32 };

/* ---- The engine ---- */

typedef struct {
    plait_store *store;
    plait_plan *learn, *embed;
} engine;

static plait_tensor frames_input(plait_graph *g, int count)
{
    return plait_input(g, "frames", PLAIT_U8, PLAIT_SHAPE(count, 1, SIDE, SIDE));
}

/* Weights go by name, so both graphs mean the same ones. */
static plait_tensor encode(plait_graph *g, plait_tensor views)
{
    return plait_head(plait_scope_new(g, "encoder"), plait_flatten(views), 128, WIDTH, NULL);
}

static void declare_learning(plait_graph *g)
{
    plait_tensor views = plait_augment(frames_input(g, BATCH), 2, PLAIT_AUGMENT(.min_area = 0.8));
    plait_minimize(plait_ntxent_loss(encode(g, views), 0.2), PLAIT_ADAMW(.lr = 3e-3));
}

static void declare_embedding(plait_graph *g)
{
    plait_scope_set(plait_scope_root(g), PLAIT_SCOPE_TRAINING, 0); /* the running statistics */
    plait_tensor view = plait_clean_view(frames_input(g, 1), NULL);
    plait_output(plait_l2_normalize(encode(g, view)), "embedding");
}

static bool compile(void (*declare)(plait_graph *), plait_store *store, plait_plan **plan)
{
    plait_graph *g = plait_graph_new();
    declare(g);
    const plait_status status = plait_compile(g, store, PLAIT_COMPILE(.threads = 1), plan);
    plait_graph_free(g);
    return status == PLAIT_OK;
}

static bool engine_open(engine *e)
{
    return !plait_store_new(0, &e->store) && compile(declare_learning, e->store, &e->learn) &&
           compile(declare_embedding, e->store, &e->embed);
}

static bool engine_feed(engine *e, const uint8_t frames[BATCH * PIXELS])
{
    return !plait_plan_bind(e->learn, "frames", frames, BATCH * PIXELS) &&
           !plait_plan_step(e->learn);
}

static bool engine_embed(engine *e, const uint8_t frame[PIXELS], float embedding[WIDTH])
{
    return !plait_plan_bind(e->embed, "frames", frame, PIXELS) && !plait_plan_step(e->embed) &&
           !plait_plan_read(e->embed, "embedding", embedding, WIDTH * sizeof *embedding);
}

static void engine_close(engine *e)
{
    plait_plan_free(e->learn);
    plait_plan_free(e->embed);
    plait_store_free(e->store);
}

/* ---- The host: a camera that sees a wave, and must know it again in a mirror ---- */

/* A triangle of period 1, between -1 and 1. */
static double wave(double t)
{
    const double part = t < 0 ? (int)t - t : t - (int)t;
    return part < 0.5 ? 4 * part - 1 : 3 - 4 * part;
}

static void capture(uint8_t frame[PIXELS], int scene, bool mirrored)
{
    const double across = 0.1 * wave(0.1414 * scene), down = 0.1 * wave(0.2719 * scene);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            frame[y * SIDE + (mirrored ? SIDE - 1 - x : x)] =
                (uint8_t)(128 + 127 * wave(across * x + down * y + 0.3819 * scene));
}

static float cosine(const float a[WIDTH], const float b[WIDTH])
{
    float sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Counts the scenes, never trained on, whose nearest mirror image is their own. */
static bool report(engine *e, int step)
{
    enum { SCENES = 50 };
    float plain[SCENES][WIDTH], mirrored[SCENES][WIDTH];
    for (int i = 0; i < SCENES; i++) {
        uint8_t frame[PIXELS], reflection[PIXELS];
        capture(frame, -1 - i, false);
        capture(reflection, -1 - i, true);
        if (!engine_embed(e, frame, plain[i]) || !engine_embed(e, reflection, mirrored[i]))
            return false;
    }
    int known = 0;
    for (int i = 0; i < SCENES; i++) {
        int nearest = 0;
        for (int j = 1; j < SCENES; j++)
            if (cosine(plain[i], mirrored[j]) > cosine(plain[i], mirrored[nearest]))
                nearest = j;
        known += nearest == i;
    }
    printf("step %3d  known %2d of %d\n", step, known, SCENES);
    return true;
}

int main(void)
{
    engine e = {0};
    bool ok = engine_open(&e) && report(&e, 0);
    for (int step = 1; ok && step <= 300; step++) {
        uint8_t frames[BATCH * PIXELS];
        for (int i = 0; i < BATCH; i++)
            capture(&frames[i * PIXELS], step * BATCH + i, false);
        ok = engine_feed(&e, frames) && (step % 100 != 0 || report(&e, step));
    }
    if (!ok)
        (void)fprintf(stderr, "engine: %s\n", plait_last_error());
    engine_close(&e);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
