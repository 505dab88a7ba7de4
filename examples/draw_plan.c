/* Declares a small BYOL step, and draws its plan with Graphviz.
 *
 *     draw_plan > plan.svg
 */
#include <stdio.h>

#include "plait/plait.h"

static plait_tensor head(plait_scope network, const char *name, plait_tensor x)
{
    return plait_head(plait_scope_child(network, name), x, 1024, 128, NULL);
}

static void declare_step(plait_graph *g)
{
    plait_tensor images = plait_input(g, "images", PLAIT_U8, PLAIT_SHAPE(256, 1, 28, 28));
    plait_tensor views = plait_flatten(plait_augment(images, 2, NULL));
    plait_scope online = plait_scope_new(g, "online");
    plait_scope target = plait_scope_copy(online, "target"); /* starts equal, gets no gradient */

    plait_tensor p = head(online, "predictor", head(online, "encoder", views));
    plait_tensor loss = plait_byol_loss(p, head(target, "encoder", views));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 3e-3));
    plait_ema(target, PLAIT_EMA(.momentum = 0.99));
    plait_output(loss, "loss");
}

int main(void)
{
    plait_graph *g = plait_graph_new();
    declare_step(g);

    /* Without a store, a plan is only drawn up. */
    plait_plan *plan = NULL;
    const char *picture = NULL;
    const bool failed = plait_compile(g, NULL, PLAIT_COMPILE(.device = "cpu"), &plan) ||
                        plait_plan_dump(plan, PLAIT_FORMAT_SVG, &picture);
    if (failed)
        (void)fprintf(stderr, "draw_plan: %s\n", plait_last_error());
    else
        (void)fputs(picture, stdout);
    plait_plan_free(plan);
    plait_graph_free(g);
    return failed;
}
