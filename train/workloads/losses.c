/* Workloads without weights: losses and attention, on given inputs. */
#include <stdio.h>

#include "plait/plait.h"
#include "train/support.h"
#include "train/workloads/workload.h"

/* An input of one row for each sample. */
static plait_tensor rows(workload *w, const char *name, input_draw draw)
{
    return workload_input(w, name, PLAIT_SHAPE(w->recipe->batch, w->recipe->projection), draw);
}

static void finish(workload *w, plait_tensor loss, const plait_tensor *inputs, size_t count)
{
    enum { MOST_GRADIENTS = 3 };
    workload_report(w, loss, "loss");
    if (!w->backward)
        return;
    plait_tensor gradients[MOST_GRADIENTS];
    plait_grad(loss, inputs, count, gradients);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "gradient%zu", i);
        plait_output(gradients[i], name);
    }
}

void build_ntxent(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_tensor z =
        workload_input(w, "projections", PLAIT_SHAPE(2 * r->batch, r->projection), DRAW_NORMAL);
    finish(w, plait_ntxent_loss(z, r->temperature), &z, 1);
    const double count = 2 * (double)r->batch; /* the gradient takes two more products */
    w->flops = (w->backward ? 6 : 2) * count * count * (double)r->projection;
}

void build_clip(workload *w)
{
    const plait_recipe *r = w->recipe;
    plait_tensor x[3];
    x[0] = rows(w, "images", DRAW_NORMAL);
    x[1] = rows(w, "texts", DRAW_NORMAL);
    x[2] = plait_state(plait_scope_root(w->graph), "scale", plait_recipe_dtype(r), PLAIT_SCALAR,
                       PLAIT_STATE(.value = 1 / 0.07));
    finish(w, plait_clip_loss(x[0], x[1], x[2]), x, COUNT_OF(x));
    const double count = (double)r->batch;
    w->flops = (w->backward ? 6 : 2) * count * count * (double)r->projection;
}

void build_moco(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_tensor queries = rows(w, "queries", DRAW_NORMAL);
    const plait_tensor keys = rows(w, "keys", DRAW_UNIT_ROWS);
    const plait_tensor queue =
        workload_input(w, "queue", PLAIT_SHAPE(w->length, r->projection), DRAW_UNIT_ROWS);
    finish(w, plait_moco_loss(queries, keys, queue, PLAIT_MOCO_LOSS(.temperature = r->temperature)),
           &queries, 1);
}

void build_barlow(workload *w)
{
    plait_tensor z[2];
    z[0] = rows(w, "first", DRAW_NORMAL);
    z[1] = rows(w, "second", DRAW_NORMAL);
    finish(w, plait_barlow_loss(z[0], z[1], 0.005), z, 2);
}

void build_vicreg(workload *w)
{
    plait_tensor z[2];
    z[0] = rows(w, "first", DRAW_NORMAL);
    z[1] = rows(w, "second", DRAW_NORMAL);
    finish(w, plait_vicreg_loss(z[0], z[1], NULL), z, 2);
}

void build_mae(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_shape patches = PLAIT_SHAPE(r->batch, w->length, r->projection);
    const plait_tensor prediction = workload_input(w, "prediction", patches, DRAW_NORMAL);
    const plait_tensor target = workload_input(w, "target", patches, DRAW_NORMAL);
    const plait_tensor mask =
        workload_input(w, "mask", PLAIT_SHAPE(r->batch, w->length), DRAW_MASK);
    finish(w, plait_masked_loss(prediction, target, plait_cast(mask, PLAIT_BOOL), NULL),
           &prediction, 1);
}

void build_dino(workload *w)
{
    const plait_tensor student = rows(w, "student", DRAW_COSINES);
    const plait_tensor teacher = rows(w, "teacher", DRAW_COSINES);
    const plait_tensor centre =
        workload_input(w, "centre", PLAIT_SHAPE(w->recipe->projection), DRAW_COSINES);
    finish(w, plait_dino_loss(student, teacher, PLAIT_DINO_LOSS(.centre = centre)), &student, 1);
}

/* One row in a hundred has a class. */
void build_focal(workload *w)
{
    const plait_recipe *r = w->recipe;
    const double classes = (double)r->projection;
    const plait_tensor logits = workload_operand(w, "logits", PLAIT_SHAPE(r->batch, r->projection));
    const plait_tensor drawn = inputs_declare(&w->inputs, w->graph, "labels", PLAIT_I32,
                                              PLAIT_SHAPE(r->batch), DRAW_BYTES);
    const plait_tensor lot = plait_mod(drawn, plait_like(drawn, 100 * classes));
    const plait_tensor positive = plait_less(lot, plait_like(lot, classes));
    const plait_tensor labels = plait_where(positive, lot, plait_like(lot, PLAIT_BACKGROUND));
    finish(w, plait_focal_loss(logits, labels, NULL), &logits, 1);
    w->bytes = inputs_bytes(&w->inputs) + w->backward * (double)r->batch * classes *
                                              (double)plait_dtype_size(plait_dtype_of(logits));
}

void build_sinkhorn(workload *w)
{
    const plait_tensor codes = plait_sinkhorn(rows(w, "scores", DRAW_COSINES), NULL);
    plait_output(codes, "codes");
    /* A sum reads the codes as they are made. A slice would keep their operands alive for later. */
    const plait_tensor column = plait_iota(w->graph, PLAIT_I32, plait_dim(codes, 1));
    const plait_tensor first =
        plait_where(plait_equal(column, plait_like(column, 0)), codes, plait_like(codes, 0));
    workload_report(w, plait_slice(plait_sum(first, PLAIT_AXES(1)), 0, 0, 1, 1), "first_code");
}

void build_attention(workload *w)
{
    static const char *const names[] = {"queries", "keys", "values"};
    const plait_recipe *r = w->recipe;
    plait_tensor x[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        x[i] = workload_input(
            w, names[i], PLAIT_SHAPE(r->batch, r->heads, w->length, r->projection), DRAW_NORMAL);
    const plait_tensor y = plait_attention(x[0], x[1], x[2], NULL);
    w->backward = true;
    finish(w, plait_mean(plait_mul(y, y), PLAIT_ALL_AXES), x, COUNT_OF(x));
}
