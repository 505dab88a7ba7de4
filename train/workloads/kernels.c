/* Workloads of one kernel or a few, to hold against a card's ceilings. */
#include "plait/plait.h"
#include "train/workloads/workload.h"

static plait_scope online(const workload *w)
{
    return plait_scope_new(w->graph, "online");
}

static plait_shape shape_of_images(const plait_recipe *r)
{
    return PLAIT_SHAPE(r->batch, r->channels, r->height, r->width);
}

static plait_tensor images(workload *w)
{
    return workload_operand(w, "images", shape_of_images(w->recipe));
}

/* ---- Products ---- */

static plait_tensor matrix(workload *w, const char *name, int64_t rows, int64_t columns,
                           bool transposed)
{
    return transposed ? plait_transpose(workload_operand(w, name, PLAIT_SHAPE(columns, rows)))
                      : workload_operand(w, name, PLAIT_SHAPE(rows, columns));
}

static void multiply(workload *w, bool transpose_left, bool transpose_right)
{
    const int64_t m = w->recipe->batch, k = w->length, n = w->recipe->projection;
    const plait_tensor left = matrix(w, "left", m, k, transpose_left);
    workload_result(w, plait_matmul(left, matrix(w, "right", k, n, transpose_right)));
    w->flops = 2 * (double)m * (double)k * (double)n;
}

void build_matmul_nn(workload *w)
{
    multiply(w, false, false);
}

void build_matmul_nt(workload *w)
{
    multiply(w, false, true);
}

void build_matmul_tn(workload *w)
{
    multiply(w, true, false);
}

void build_patch_embed(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_tensor x = images(w);
    workload_result(w, plait_patch_embed(online(w), x, (int)r->patch, r->projection, NULL));
    w->flops = 2 * (double)plait_shape_count(plait_shape_of(x)) * (double)r->projection;
}

/* ---- Images ---- */

void build_resize(workload *w)
{
    workload_result(w, plait_resize(images(w), w->recipe->crop, w->recipe->crop, NULL));
}

void build_normalize(workload *w)
{
    const plait_tensor bytes = inputs_declare(&w->inputs, w->graph, "images", PLAIT_U8,
                                              shape_of_images(w->recipe), DRAW_BYTES);
    workload_result(
        w, plait_clean_view(bytes, PLAIT_AUGMENT(.dtype = plait_recipe_dtype(w->recipe),
                                                 .means = imagenet_means, .stds = imagenet_stds)));
}

void build_pool(workload *w)
{
    workload_result(w, plait_adaptive_pool(images(w), 1, 1));
}

void build_separable(workload *w)
{
    plait_scope_set(online(w), PLAIT_SCOPE_TRAINING, false);
    workload_result(w, plait_separable(online(w), images(w), w->recipe->projection, NULL));
}

/* ---- Rows ---- */

static plait_tensor rows(workload *w, const char *name, int64_t count)
{
    return workload_operand(w, name, PLAIT_SHAPE(count, w->recipe->projection));
}

void build_copy(workload *w)
{
    workload_result(w, workload_operand(w, "x", PLAIT_SHAPE(w->length)));
}

void build_average(workload *w)
{
    const plait_dtype dtype = plait_recipe_dtype(w->recipe);
    const plait_tensor x = workload_operand(w, "x", PLAIT_SHAPE(w->length));
    const plait_tensor average =
        plait_state(plait_scope_root(w->graph), "average", dtype, PLAIT_SHAPE(w->length), NULL);
    plait_assign(average,
                 plait_fma(plait_sub(x, average), plait_like(x, 1 - w->recipe->momentum), average));
    w->bytes += 2 * (double)w->length * (double)plait_dtype_size(dtype);
}

void build_byol_cosine(workload *w)
{
    const plait_tensor predictions = rows(w, "predictions", 2 * w->recipe->batch);
    workload_report(w, plait_byol_loss(predictions, rows(w, "targets", 2 * w->recipe->batch)),
                    "loss");
    w->bytes = inputs_bytes(&w->inputs);
}

void build_row_cosine(workload *w)
{
    const plait_tensor a = plait_l2_normalize(rows(w, "first", w->recipe->batch));
    const plait_tensor b = plait_l2_normalize(rows(w, "second", w->recipe->batch));
    workload_result(w, plait_sum(plait_mul(a, b), PLAIT_AXES(1)));
}

void build_queue_gather(workload *w)
{
    const plait_tensor queue = rows(w, "queue", w->length);
    const plait_tensor drawn = inputs_declare(&w->inputs, w->graph, "indices", PLAIT_I32,
                                              PLAIT_SHAPE(w->recipe->batch, 1), DRAW_BYTES);
    workload_result(w,
                    plait_gather(queue, 0, plait_mod(drawn, plait_like(drawn, (double)w->length))));
}

/* The projection's width is the rows' stride, and the length their variables. */
void build_selection(workload *w)
{
    const plait_tensor x = rows(w, "rows", w->recipe->batch);
    workload_result(w, plait_variable_selection(online(w), x, w->length, NULL).selected);
    w->bytes -= inputs_bytes(&w->inputs) * (1 - (double)w->length / (double)w->recipe->projection);
}

void build_bernoulli(workload *w)
{
    const plait_patch_grid grid = {1, w->recipe->batch, 1, w->length};
    plait_output(plait_mask_bernoulli(plait_scope_root(w->graph), grid, 0.75), "mask");
    w->bytes = (double)w->recipe->batch * (double)w->length;
}
