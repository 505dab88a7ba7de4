/* BYOL (Grill et al., 2020) as one graph, from raw pixels to the target network's update.
 *
 *     zcat train-images-idx3-ubyte.gz | byol [weights.safetensors [STEPS]]
 */
#include <stdio.h>
#include <stdlib.h>

#include "plait/plait.h"

enum { IMAGES = 60000, SIDE = 28, IDX_HEADER = 16 }; /* Fashion-MNIST */
enum { BATCH = 256, BATCHES = IMAGES / BATCH };

static plait_tensor head(plait_scope network, const char *name, plait_tensor x)
{
    return plait_head(plait_scope_child(network, name), x, 256, 128, NULL);
}

static plait_tensor project(plait_scope network, plait_tensor views)
{
    plait_tensor y =
        plait_backbone(plait_scope_child(network, "encoder"), "tiny-conv", views, NULL);
    return head(network, "projector", y);
}

static void declare_step(plait_graph *g, long steps)
{
    plait_tensor images = plait_input(g, "images", PLAIT_U8, PLAIT_SHAPE(BATCH, 1, SIDE, SIDE));
    plait_tensor views = plait_augment(images, 2, PLAIT_AUGMENT(.mean = 0.286, .std = 0.353));

    plait_scope online = plait_scope_new(g, "online");
    plait_scope_set(online, PLAIT_SCOPE_VIEWS, 2);           /* BatchNorm statistics for each */
    plait_scope target = plait_scope_copy(online, "target"); /* starts equal, gets no gradient */

    plait_tensor p = head(online, "predictor", project(online, views));
    plait_tensor z = project(target, views);
    plait_tensor loss = plait_byol_loss(p, z);

    plait_tensor cosine = plait_schedule(g, PLAIT_SCHEDULE(.from = 1, .to = 0, .steps = steps));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 3e-3, .schedule = cosine, .weight_decay = 1e-4));
    plait_ema(target, PLAIT_EMA(.momentum = 0.99, .schedule = cosine));
    plait_output(loss, "loss");
}

static uint8_t batches[BATCHES][BATCH * SIDE * SIDE];

static plait_status read_images(void)
{
    uint8_t header[IDX_HEADER];
    if (!fread(header, sizeof header, 1, stdin) || !fread(batches, sizeof batches, 1, stdin))
        return plait_fail(PLAIT_E_IO, "expected an IDX file of 60,000 images on standard input");
    return PLAIT_OK;
}

static plait_status train(plait_plan *plan, long steps)
{
    for (long step = 0; step < steps; step++) {
        float loss;
        if (plait_plan_bind(plan, "images", batches[step % BATCHES], sizeof *batches) ||
            plait_plan_step(plan) || plait_plan_read(plan, "loss", &loss, sizeof loss))
            return plait_fail(PLAIT_E_DEVICE, "step %ld: %s", step, plait_last_error());
        if (step % 50 == 0 || step == steps - 1)
            printf("step %3ld  loss %.4f\n", step, (double)loss);
    }
    return PLAIT_OK;
}

int main(int argc, char **argv)
{
    const long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 2 * BATCHES;
    if (steps < 1) {
        (void)fputs("byol: STEPS must be a positive number\n", stderr);
        return 2;
    }

    /* No checks: the first error sticks to the graph, and compiling reports it. */
    plait_graph *g = plait_graph_new();
    declare_step(g, steps);

    plait_store *store = NULL;
    plait_plan *plan = NULL;
    const bool failed = read_images() || plait_store_new(0, &store) ||
                        plait_compile(g, store, NULL, &plan) || train(plan, steps) ||
                        (argc > 1 && plait_store_save(store, argv[1]));
    if (failed)
        (void)fprintf(stderr, "byol: %s\n", plait_last_error());
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
    return failed;
}
