/* Workloads that train a whole backbone, on images that are already normalised. */
#include "plait/plait.h"
#include "train/workloads/workload.h"

enum { VIEWS = 2 };

static plait_tensor images(workload *w, int views)
{
    const plait_recipe *r = w->recipe;
    return workload_input(
        w, "images", PLAIT_SHAPE(views * r->batch, r->channels, r->height, r->width), DRAW_BYTES);
}

static plait_tensor encode(const plait_recipe *r, plait_scope network, plait_tensor x)
{
    return plait_backbone(plait_scope_child(network, "encoder"), r->backbone, x,
                          PLAIT_BACKBONE(.stem = r->stem, .width = (int)r->embed_dim,
                                         .depth = (int)r->depth, .heads = (int)r->heads,
                                         .patch = (int)r->patch));
}

static void minimize(workload *w, plait_tensor loss)
{
    plait_optimizer optimizer = workload_optimizer(w);
    optimizer.decay_all = optimizer.kind != PLAIT_OPTIMIZER_LARS; /* as the peers do */
    plait_minimize(loss, &optimizer);
    workload_report(w, loss, "loss");
}

void build_simclr(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_scope online = plait_scope_new(w->graph, "online");
    const plait_tensor z =
        plait_head(plait_scope_child(online, "projector"), encode(r, online, images(w, VIEWS)),
                   r->hidden, r->projection, NULL);
    minimize(w, plait_ntxent_loss(z, r->temperature));
}

/* [VIEWS, N, D] */
static plait_tensor dino_features(const plait_recipe *r, plait_scope network, plait_tensor views)
{
    const plait_tensor z =
        plait_dino_head(plait_scope_child(network, "head"), encode(r, network, views), r->hidden,
                        r->projection, NULL);
    return plait_reshape(z, PLAIT_SHAPE(VIEWS, r->batch, r->projection));
}

static plait_tensor prototypes(const workload *w, plait_scope network, plait_tensor features)
{
    return plait_prototypes(plait_scope_child(network, "prototypes"), features, w->length);
}

void build_dino_vit(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_tensor views = images(w, VIEWS);
    const plait_scope student = plait_scope_new(w->graph, "online");
    const plait_scope teacher = plait_scope_copy(student, "target");
    const plait_tensor z = dino_features(r, student, views), c = prototypes(w, student, z);
    const plait_tensor taught = dino_features(r, teacher, views),
                       kept = prototypes(w, teacher, taught);

    const plait_tensor centre = plait_centre(plait_scope_root(w->graph), taught, kept, NULL);
    const plait_dino_loss_options *dino = PLAIT_DINO_LOSS(.centre = centre);
    const plait_tensor targets = plait_prototype_targets(taught, kept, c, dino);
    minimize(w, plait_multi_crop_loss(z, c, targets, dino->student_temperature));
    plait_ema(teacher, PLAIT_EMA(.momentum = r->momentum));
}

/* The projection's width is the number of classes. */
void build_classifier(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_scope online = plait_scope_new(w->graph, "online");
    const plait_tensor logits = plait_linear(plait_scope_child(online, "classifier"),
                                             encode(r, online, images(w, 1)), r->projection, NULL);
    const plait_tensor bytes = plait_cast(inputs_declare(&w->inputs, w->graph, "labels", PLAIT_U8,
                                                         PLAIT_SHAPE(r->batch), DRAW_PIXELS),
                                          PLAIT_I32);
    const plait_tensor labels = plait_mod(bytes, plait_like(bytes, (double)r->projection));
    minimize(w, plait_cross_entropy(logits, labels));
}
