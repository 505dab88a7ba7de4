/* Most sizes are ragged, so that they end inside a vector and a tile. Round ones are there too,
 * since only they get the widest accesses. */
#include "train/check/cases.h"

#include <float.h>
#include <math.h>

#include "plait/plait.h"
#include "train/check/step.h"
#include "train/support.h"

static plait_tensor between(specimen *s, plait_dtype dtype, plait_shape shape, double low,
                            double high)
{
    return specimen_declare(
        s, (specimen_input){.is = {.dtype = dtype, .shape = shape}, .low = low, .high = high});
}

static plait_tensor input(specimen *s, plait_shape shape)
{
    return between(s, s->dtype, shape, -1, 1);
}

static plait_tensor with_corners(specimen *s, plait_shape shape, double low, double high)
{
    return specimen_declare(s, (specimen_input){.is = {.dtype = s->dtype, .shape = shape},
                                                .low = low,
                                                .high = high,
                                                .corners = true});
}

/* Keeps y, and its gradient for each of `xs` under a random gradient of its own. Keys are "w". */
static void keep_with_gradients(specimen *s, plait_tensor y, const plait_tensor *xs, size_t count)
{
    static const char *const names[] = {"dx", "dw", "dv", "dbias"};
    plait_tensor gradients[COUNT_OF(names)];
    specimen_keep(s, "y", y);
    plait_grad(plait_mul(y, input(s, plait_shape_of(y))), xs, count, gradients);
    for (size_t i = 0; i < count; i++)
        specimen_keep(s, names[i], gradients[i]);
}

/* ---- Maps ---- */

/* Each result is rounded once, so it is exactly the reference's. */
static void map_arithmetic(specimen *s)
{
    specimen_stage(s, "real");
    const plait_tensor a = with_corners(s, PLAIT_SHAPE(37, 131), -9, 9);
    const plait_tensor b = with_corners(s, PLAIT_SHAPE(37, 131), -9, 9);
    specimen_keep(s, "sub", plait_sub(a, plait_abs(b)));
    specimen_keep(s, "mul", plait_mul(plait_neg(a), b));
    specimen_keep(s, "div", plait_div(a, b));
    specimen_keep(s, "fma", plait_fma(a, b, a));
    specimen_keep(s, "sqrt", plait_sqrt(a));
    specimen_keep(s, "max", plait_max(a, b));
    specimen_keep(s, "min", plait_min(plait_floor(a), b));
    specimen_keep(s, "where", plait_where(plait_less(a, b), a, b));
    specimen_keep(s, "finite", plait_is_finite(a));
    specimen_keep(s, "cast", plait_cast(a, PLAIT_I32));

    const plait_dtype wide = s->dtype == PLAIT_F64 ? PLAIT_I64 : PLAIT_I32;
    const double most = s->dtype == PLAIT_F64 ? 0x1p62 : 0x1p30;
    specimen_stage(s, "integer");
    const plait_tensor i = between(s, wide, PLAIT_SHAPE(1003), -most, most);
    const plait_tensor j = between(s, wide, PLAIT_SHAPE(1003), -70, 70);
    specimen_keep(s, "mul", plait_add(plait_mul(i, i), j));
    specimen_keep(s, "div", plait_div(i, j));
    specimen_keep(s, "mod", plait_mod(i, j));
    specimen_keep(s, "bits", plait_xor(plait_shift_left(i, j), plait_shift_right(i, j)));
    specimen_keep(s, "byte", plait_cast(i, PLAIT_U8));

    specimen_stage(s, "pixels");
    specimen_keep(s, "y", plait_cast(between(s, PLAIT_U8, PLAIT_SHAPE(64, 48), 0, 256), s->dtype));
}

static void map_views(specimen *s)
{
    specimen_stage(s, "transpose");
    specimen_keep(s, "ragged", plait_transpose(input(s, PLAIT_SHAPE(67, 45))));
    specimen_keep(s, "round", plait_transpose(input(s, PLAIT_SHAPE(3, 64, 96))));

    specimen_stage(s, "view");
    const plait_tensor x = input(s, PLAIT_SHAPE(5, 6, 7, 12));
    specimen_keep(s, "permute", plait_permute(x, PLAIT_AXES(2, 0, 3, 1)));
    specimen_keep(s, "slice", plait_flip(plait_slice(x, 3, 1, 12, 2), 1));
    specimen_keep(s, "window", plait_window(plait_pad(x, 3, 2, 1), 3, 3, 2));
    specimen_keep(s, "concat", plait_roll(plait_concat(x, plait_neg(x), 2), 3, 5));
    specimen_keep(s, "broadcast", plait_add(x, input(s, PLAIT_SHAPE(6, 1, 12))));
}

/* Small states of many sizes, updated in place. */
static void map_batched(specimen *s)
{
    for (int size = 1; size < 2000; size = 2 * size + size % 3) {
        char name[16];
        snprintf(name, sizeof name, "size%d", size);
        const plait_tensor average =
            plait_state(specimen_stage(s, name), "average", s->dtype, PLAIT_SHAPE(size), NULL);
        plait_assign(average, plait_add(plait_scale(average, 0.5),
                                        between(s, s->dtype, PLAIT_SHAPE(size), 1, 2)));
    }
}

static void map_functions(specimen *s)
{
    static const struct {
        const char *name;
        plait_tensor (*apply)(plait_tensor x);
        double near, low, high; /* one input is in [-near, near], and one in [low, high] */
    } functions[] = {
        {"exp", plait_exp, 2, -80, 95},     {"log", plait_log, 2, 0, 1e30},
        {"sin", plait_sin, 4, -1e3, 1e3},   {"cos", plait_cos, 4, -1e3, 1e3},
        {"tanh", plait_tanh, 0.7, -20, 20}, {"erf", plait_erf, 1, -6, 6},
    };
    const plait_shape shape = PLAIT_SHAPE(2003);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        specimen_stage(s, functions[i].name);
        const plait_tensor near =
            between(s, s->dtype, shape, -functions[i].near, functions[i].near);
        const plait_tensor far = with_corners(s, shape, functions[i].low, functions[i].high);
        specimen_keep(s, "y", functions[i].apply(plait_concat(near, far, 0)));
    }
}

static void map_random(specimen *s)
{
    const plait_scope bits = specimen_stage(s, "bits");
    const plait_tensor index = between(s, PLAIT_I64, PLAIT_SHAPE(1001), 0, 0x1p40);
    specimen_keep(s, "y", plait_random_bits(bits, index));
    const plait_scope uniform = specimen_stage(s, "uniform");
    specimen_keep(s, "y",
                  plait_random_uniform(uniform, s->dtype, plait_iota(s->graph, PLAIT_I64, 1024)));
}

/* ---- Reductions ---- */

static void softmax(specimen *s, const char *name, int64_t rows, int64_t width)
{
    specimen_stage(s, name);
    const plait_tensor x = between(s, s->dtype, PLAIT_SHAPE(rows, width), -8, 8);
    keep_with_gradients(s, plait_log_softmax(x), &x, 1);
}

static void statistics(specimen *s, const char *name, plait_shape shape, int axis)
{
    specimen_stage(s, name);
    const plait_tensor x = between(s, s->dtype, shape, -1, 2);
    specimen_keep(s, "sum", plait_sum(x, PLAIT_AXES(axis)));
    specimen_keep(s, "variance", plait_variance(x, PLAIT_AXES(axis)));
    specimen_keep(s, "max", plait_reduce_max(x, PLAIT_AXES(axis)));
    specimen_keep(s, "argmax", plait_argmax(x, axis));
}

static void row_short(specimen *s)
{
    softmax(s, "narrow", 301, 7);
    softmax(s, "round", 70, 128);
    softmax(s, "wide", 9, 1001);
    statistics(s, "statistics", PLAIT_SHAPE(53, 99), 1);
}

static void row_long(specimen *s)
{
    softmax(s, "streamed", 3, 15001);
    statistics(s, "split", PLAIT_SHAPE(2, 40009), 1);
}

static void batch_norm(specimen *s, const char *name, plait_shape shape)
{
    const plait_scope scope = specimen_stage(s, name);
    const plait_tensor x = between(s, s->dtype, shape, -1, 2);
    keep_with_gradients(s, plait_batch_norm(scope, x, NULL), &x, 1);
}

static void column_short(specimen *s)
{
    statistics(s, "statistics", PLAIT_SHAPE(3, 203, 37), 1);
    batch_norm(s, "norm", PLAIT_SHAPE(96, 64));
}

static void column_long(specimen *s)
{
    statistics(s, "split", PLAIT_SHAPE(3001, 13), 0);
    batch_norm(s, "norm", PLAIT_SHAPE(2048, 12));
}

/* ---- Contractions ---- */

static plait_tensor matrix(specimen *s, int64_t rows, int64_t columns, bool transposed)
{
    return transposed ? plait_transpose(input(s, PLAIT_SHAPE(columns, rows)))
                      : input(s, PLAIT_SHAPE(rows, columns));
}

/* The name's first two letters say, as in BLAS, which operands are transposed. */
static void product(specimen *s, const char *name, int64_t m, int64_t k, int64_t n)
{
    specimen_stage(s, name);
    const plait_tensor a = matrix(s, m, k, name[0] == 't');
    specimen_keep(s, "y", plait_matmul(a, matrix(s, k, n, name[1] == 't')));
}

static void four_products(specimen *s, int64_t m, int64_t k, int64_t n)
{
    static const char *const names[] = {"nn", "nt", "tn", "tt"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        product(s, names[i], m, k, n);
}

static void contract_ragged(specimen *s)
{
    four_products(s, 67, 83, 45);
}

static void contract_round(specimen *s)
{
    four_products(s, 64, 96, 128);
}

static void contract_thin(specimen *s)
{
    product(s, "nt_row", 1, 300, 130);
    product(s, "nn_column", 130, 300, 1);
    product(s, "nn_shallow", 70, 2, 90);
    specimen_stage(s, "batch");
    const plait_tensor a = input(s, PLAIT_SHAPE(3, 1, 19, 33));
    specimen_keep(s, "y", plait_matmul(a, input(s, PLAIT_SHAPE(4, 33, 21))));
}

/* Enough results for a large chip to take its largest tiles. */
static void contract_large(specimen *s)
{
    product(s, "nt", 1400, 20, 1500);
}

static void contract_split(specimen *s)
{
    product(s, "tn", 20, 5003, 24);
    product(s, "nt", 16, 4096, 32);
}

static void contract_epilogue(specimen *s)
{
    const plait_scope scope = specimen_stage(s, "layer");
    const plait_tensor x = plait_scale(input(s, PLAIT_SHAPE(75, 50)), 3);
    const plait_tensor y = specimen_keep(s, "linear", plait_linear(scope, x, 70, NULL));
    specimen_keep(s, "y", plait_add(plait_gelu(y), matrix(s, 75, 70, true)));
}

static void normed_layer(specimen *s, const char *name, int views, int64_t batch, int64_t width)
{
    const plait_scope scope = specimen_stage(s, name);
    plait_scope_set(scope, PLAIT_SCOPE_VIEWS, views);
    const plait_tensor x = between(s, s->dtype, PLAIT_SHAPE(views * batch, 40), -1, 2);
    const plait_tensor y = plait_linear(plait_scope_child(scope, "fc"), x, width, NULL);
    specimen_keep(s, "y", plait_batch_norm(plait_scope_child(scope, "bn"), y, NULL));
}

static void contract_reduce(specimen *s)
{
    normed_layer(s, "whole", 2, 27, 50);
    normed_layer(s, "partial", 1, 1536, 20);
}

/* The optimizer and the moving average in the weight gradient's epilogue. */
static void contract_update(specimen *s)
{
    const plait_scope online = specimen_stage(s, "online");
    const plait_scope target = plait_scope_copy(online, "target");
    const plait_tensor x = input(s, PLAIT_SHAPE(41, 70));
    const plait_tensor y = specimen_keep(s, "y", plait_linear(online, x, 52, NULL));
    specimen_keep(s, "target", plait_linear(target, x, 52, NULL));
    plait_minimize(plait_mean(plait_mul(y, y), PLAIT_ALL_AXES), PLAIT_ADAMW(.lr = 0.1));
    plait_ema(target, PLAIT_EMA(.momentum = 0.5));
}

static void convolve(specimen *s, const char *name, plait_shape images, plait_shape filters,
                     const plait_conv_options *options)
{
    specimen_stage(s, name);
    const plait_tensor x = input(s, images);
    const plait_tensor w = input(s, filters);
    keep_with_gradients(s, plait_conv2d(x, w, options), (plait_tensor[]){x, w}, 2);
}

static void convolution(specimen *s)
{
    convolve(s, "same", PLAIT_SHAPE(3, 5, 9, 11), PLAIT_SHAPE(7, 5, 3, 3),
             PLAIT_CONV(.padding = 1));
    convolve(s, "strided", PLAIT_SHAPE(4, 8, 14, 13), PLAIT_SHAPE(16, 8, 3, 3),
             PLAIT_CONV(.stride = 2, .padding = 1));
    convolve(s, "oblong", PLAIT_SHAPE(2, 1, 17, 12), PLAIT_SHAPE(6, 1, 5, 2),
             PLAIT_CONV(.stride = 3));
}

static void convolution_grouped(specimen *s)
{
    convolve(s, "groups", PLAIT_SHAPE(2, 12, 9, 8), PLAIT_SHAPE(18, 4, 3, 3),
             PLAIT_CONV(.padding = 2, .dilation = 2, .groups = 3));
    convolve(s, "depthwise", PLAIT_SHAPE(3, 16, 9, 10), PLAIT_SHAPE(16, 1, 3, 3),
             PLAIT_CONV(.stride = 2, .padding = 1, .groups = 16));
    convolve(s, "wide", PLAIT_SHAPE(2, 5, 8, 7), PLAIT_SHAPE(10, 1, 7, 7),
             PLAIT_CONV(.padding = 3, .groups = 5));
}

/* ---- Attention ---- */

/* The bias is for each key, so that its gradient is computed in tiles too. */
static void attention_masked(specimen *s)
{
    enum { HEADS = 2, QUERIES = 75, KEYS = 101 };
    specimen_stage(s, "ragged");
    plait_tensor x[4];
    x[0] = between(s, s->dtype, PLAIT_SHAPE(HEADS, QUERIES, 13), -3, 3);
    x[1] = input(s, PLAIT_SHAPE(HEADS, KEYS, 13));
    x[2] = input(s, PLAIT_SHAPE(HEADS, KEYS, 21));
    x[3] = input(s, PLAIT_SHAPE(KEYS));
    const plait_tensor draw = input(s, PLAIT_SHAPE(QUERIES, KEYS));
    const plait_tensor mask = plait_less(draw, plait_like(draw, 0.5));
    const plait_tensor y = plait_attention(
        x[0], x[1], x[2], PLAIT_ATTENTION(.bias = x[3], .mask = mask, .causal = true));
    keep_with_gradients(s, y, x, COUNT_OF(x));
}

static void attend(specimen *s, const char *name, int64_t heads, int64_t queries, int64_t keys,
                   int64_t width)
{
    specimen_stage(s, name);
    const plait_tensor q = between(s, s->dtype, PLAIT_SHAPE(heads, queries, width), -3, 3);
    const plait_tensor k = input(s, PLAIT_SHAPE(heads, keys, width));
    const plait_tensor v = input(s, PLAIT_SHAPE(heads, keys, width));
    specimen_keep(s, "y", plait_attention(q, k, v, NULL));
}

static void attention_round(specimen *s)
{
    attend(s, "heads", 3, 64, 128, 32);
    attend(s, "wide", 1, 16, 80, 512);
    attend(s, "large", 40, 256, 32, 4); /* for a large chip to take its tallest tiles */
}

/* Few queries, whose keys are dealt out in parts. */
static void attention_lse(specimen *s)
{
    specimen_stage(s, "split");
    const plait_tensor q = between(s, s->dtype, PLAIT_SHAPE(37, 12), -3, 3);
    const plait_tensor k = input(s, PLAIT_SHAPE(2048, 12));
    keep_with_gradients(s, plait_attention_lse(q, k, NULL), (plait_tensor[]){q, k}, 2);
}

/* ---- Indexing by data. Some indices repeat, and some are out of range. ---- */

static void gather(specimen *s)
{
    specimen_stage(s, "rows");
    const plait_tensor table = input(s, PLAIT_SHAPE(50, 36));
    specimen_keep(s, "y",
                  plait_gather(table, 0, between(s, PLAIT_I32, PLAIT_SHAPE(77, 1), -3, 53)));
    specimen_stage(s, "elements");
    const plait_tensor x = input(s, PLAIT_SHAPE(33, 101));
    specimen_keep(s, "y", plait_gather(x, 1, between(s, PLAIT_I64, PLAIT_SHAPE(33, 57), -3, 104)));
}

static void scatter_into(specimen *s, const char *name, plait_shape updates, int axis,
                         plait_dtype dtype, plait_shape indices)
{
    enum { SIZE = 23 };
    specimen_stage(s, name);
    const plait_tensor x = input(s, updates);
    specimen_keep(s, "y",
                  plait_scatter_add(x, axis, between(s, dtype, indices, -2, SIZE + 2), SIZE));
}

static void scatter(specimen *s)
{
    scatter_into(s, "rows", PLAIT_SHAPE(77, 36), 0, PLAIT_I32, PLAIT_SHAPE(77, 1));
    scatter_into(s, "sifted", PLAIT_SHAPE(301, 36), 0, PLAIT_I32, PLAIT_SHAPE(301, 1));
    scatter_into(s, "elements", PLAIT_SHAPE(33, 57), 1, PLAIT_I64, PLAIT_SHAPE(33, 57));
    scatter_into(s, "crowded", PLAIT_SHAPE(3, 1001), 1, PLAIT_I32, PLAIT_SHAPE(1, 1001));
}

/* ---- Detection ---- */

/* Some boxes reach over the map's edge. */
static void roi_align(specimen *s)
{
    specimen_stage(s, "bins");
    const plait_tensor maps = input(s, PLAIT_SHAPE(2, 36, 7, 9));
    const plait_tensor start = between(s, s->dtype, PLAIT_SHAPE(2, 5, 2), -2, 7);
    const plait_tensor end = plait_add(start, between(s, s->dtype, PLAIT_SHAPE(2, 5, 2), 0.5, 6));
    const plait_tensor boxes = plait_concat(start, end, 2);
    keep_with_gradients(s, plait_roi_align(maps, boxes, PLAIT_ROI_ALIGN(.height = 2, .width = 3)),
                        &maps, 1);
}

static void focal(specimen *s)
{
    specimen_stage(s, "loss");
    const plait_tensor logits = between(s, s->dtype, PLAIT_SHAPE(101, 37), -12, 6);
    const plait_tensor labels = between(s, PLAIT_I32, PLAIT_SHAPE(101), PLAIT_IGNORED, 37);
    keep_with_gradients(s, plait_focal_loss(logits, labels, NULL), &logits, 1);
}

/* ---- Whole steps ---- */

/* Small, for the reference's sake; and with long strides, so that a wrong update shows. */
static void train(specimen *s, const char *method, const char *backbone,
                  plait_optimizer_kind optimizer)
{
    plait_recipe r = {.size = sizeof r};
    const plait_status status = plait_recipe_defaults(method, backbone, NULL, &r);
    if (status != PLAIT_OK)
        plait_refuse(s->stage, status, "%s", plait_last_error());
    r.batch = 10;
    r.height = r.width = 12;
    r.hidden = 72;
    r.projection = 20;
    r.steps = 10;
    r.optimizer = optimizer;
    r.lr = optimizer == PLAIT_OPTIMIZER_LARS ? 0.1 : 0.003;
    r.momentum = 0.5;
    step_build(s, r);
}

static void chosen_method(specimen *s)
{
    step_build(s, *s->recipe);
}

static void byol_mlp(specimen *s)
{
    train(s, "byol", "mlp", PLAIT_OPTIMIZER_ADAMW);
}

static void byol_conv(specimen *s)
{
    train(s, "byol", "tiny-conv", PLAIT_OPTIMIZER_LARS);
}

static void simclr_mlp(specimen *s)
{
    train(s, "simclr", "mlp", PLAIT_OPTIMIZER_LARS);
}

static void simclr_conv(specimen *s)
{
    train(s, "simclr", "tiny-conv", PLAIT_OPTIMIZER_ADAMW);
}

/* ---- The table ---- */

/* clang-format off */
#define EACH(x) {.measure = ERROR_OF_EACH, .most = (x)}
#define LARGEST(x) {.measure = ERROR_OF_LARGEST, .most = (x)}
#define LOSS(x) {.measure = ERROR_OF_LARGEST, .most = (x), .outputs_only = true}
/* clang-format on */

/* For f32 and f64, and then tf32, bf16 and f16. */
static const tolerance exact[] = {EACH(0), EACH(0)};
static const tolerance ulps[] = {EACH(4 * FLT_EPSILON), EACH(4 * DBL_EPSILON)};
static const tolerance sums[] = {LARGEST(1e-5), LARGEST(1e-12)};
/* The reference rounds the same operands, but tensor cores truncate their sums. */
static const tolerance products[] = {LARGEST(1e-5), LARGEST(1e-12), LARGEST(1e-4), LARGEST(1e-4),
                                     LARGEST(1e-4)};
/* An operand that is computed may round the other way. */
static const tolerance chains[] = {LARGEST(1e-5), LARGEST(1e-12), LARGEST(0x1p-10), LARGEST(0x1p-7),
                                   LARGEST(0x1p-10)};
/* Such a rounding can open a ReLU, which changes single gradients wholly. So the narrow precisions
 * are held only to the loss after an update. */
static const tolerance whole[] = {LARGEST(1e-3), LARGEST(1e-10), LOSS(5e-3), LOSS(5e-3),
                                  LOSS(5e-3)};

static const check_case cases[] = {
    {"map-arithmetic", map_arithmetic, exact, 1, false, false},
    {"map-views", map_views, exact, 1, false, false},
    {"map-batched", map_batched, sums, 5, true, false},
    {"map-functions", map_functions, ulps, 1, false, false},
    {"map-random", map_random, exact, 3, false, false},
    {"row-short", row_short, sums, 1, false, false},
    {"row-long", row_long, sums, 1, false, false},
    {"column-short", column_short, sums, 1, false, false},
    {"column-long", column_long, sums, 1, false, false},
    {"contract-ragged", contract_ragged, products, 1, false, true},
    {"contract-round", contract_round, products, 1, false, true},
    {"contract-thin", contract_thin, products, 1, false, true},
    {"contract-large", contract_large, products, 1, false, true},
    {"contract-split", contract_split, products, 1, false, true},
    {"contract-epilogue", contract_epilogue, chains, 1, false, true},
    {"contract-reduce", contract_reduce, chains, 1, false, true},
    {"contract-update", contract_update, chains, 2, false, true},
    {"convolution", convolution, products, 1, false, true},
    {"convolution-grouped", convolution_grouped, products, 1, false, true},
    {"attention-masked", attention_masked, chains, 1, false, true},
    {"attention-round", attention_round, chains, 1, false, true},
    {"attention-lse", attention_lse, chains, 1, false, true},
    {"gather", gather, exact, 1, false, false},
    {"scatter", scatter, sums, 1, false, false},
    {"detection-roi-align", roi_align, sums, 1, false, false},
    {"detection-focal", focal, sums, 1, false, false},
    {"step-byol-mlp-adamw", byol_mlp, whole, 2, true, true},
    {"step-byol-conv-lars", byol_conv, whole, 2, true, true},
    {"step-simclr-mlp-lars", simclr_mlp, whole, 2, true, true},
    {"step-simclr-conv-adamw", simclr_conv, whole, 2, true, true},
};

check_case check_method_case(const char *method)
{
    return (check_case){method, chosen_method, whole, 2, true, true};
}

const check_case *check_case_at(size_t position)
{
    return position < COUNT_OF(cases) ? &cases[position] : NULL;
}

const char *check_case_name(size_t position)
{
    return position < COUNT_OF(cases) ? cases[position].name : NULL;
}
