/* The pipeline: it checks the options, draws a plan for each step, and applies them in turn. */
#include "ops/augment/blur.h"
#include "ops/augment/colour.h"
#include "ops/augment/crops.h"
#include "ops/augment/operations.h"

/* ---- Options ---- */

static bool resizes(const plait_augment_options *o)
{
    return o->crop == PLAIT_CROP_LIGHT || o->crop == PLAIT_CROP_RESIZED;
}

static bool accept_normalisation(plait_scope scope, int64_t channels,
                                 const plait_augment_options *o)
{
    for (int64_t c = 0; c < (o->means || o->stds ? channels : 1); c++) {
        const double mean = o->means ? o->means[c] : o->mean;
        if (!isfinite(mean))
            return REFUSE(scope, PLAIT_E_ARGUMENT, "mean is %g, but must be finite", mean);
        if (!accept_positive(scope, PLAIT_E_ARGUMENT, "std", o->stds ? o->stds[c] : o->std))
            return false;
    }
    return true;
}

static bool accept_window(plait_scope scope, plait_tensor images, const plait_augment_options *o)
{
    const double margins = 2 * (double)o->padding;
    return accept_range(scope, PLAIT_E_ARGUMENT, "padding", (double)o->padding, 0, MAX_SIDE) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)o->height, 1,
                        (double)plait_dim(images, ROW_AXIS) + margins) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)o->width, 1,
                        (double)plait_dim(images, COLUMN_AXIS) + margins);
}

/* Reads the options, fills in the result's size, and checks all that a clean view uses. */
static bool accept_view(plait_scope scope, plait_tensor images, plait_augment_options *o,
                        const plait_augment_options *given)
{
    if (!accept_options(scope, o, given) || !accept_images(scope, images))
        return false;
    o->height = o->height ? o->height : plait_dim(images, ROW_AXIS);
    o->width = o->width ? o->width : plait_dim(images, COLUMN_AXIS);
    return accept_float_type(scope, "dtype", o->dtype) &&
           accept_sides(scope, o->height, o->width) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "crop", o->crop, 0, PLAIT_CROP_CENTRE) &&
           (resizes(o) || accept_window(scope, images, o)) &&
           (!is_given(o->sizes) ||
            accept_table(scope, "sizes", o->sizes, plait_dim(images, SAMPLE_AXIS), 2)) &&
           accept_normalisation(scope, plait_dim(images, CHANNEL_AXIS), o);
}

static bool accept_probabilities(plait_scope scope, const plait_augment_options *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    return accept_range(scope, bad, "flip", o->flip, 0, 1) &&
           accept_range(scope, bad, "jitter", o->jitter, 0, 1) &&
           accept_range(scope, bad, "grey", o->grey, 0, 1) &&
           accept_range(scope, bad, "blur", o->blur, 0, 1) &&
           accept_range(scope, bad, "solarize", o->solarize, 0, 1) &&
           accept_range(scope, bad, "second_blur", o->second_blur, 0, 1) &&
           accept_range(scope, bad, "second_solarize", o->second_solarize, 0, 1);
}

static bool accept_amounts(plait_scope scope, const plait_augment_options *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    return accept_range(scope, PLAIT_E_IMAGE_SIZE, "max_area", o->max_area, 0, 1) &&
           accept_positive(scope, PLAIT_E_IMAGE_SIZE, "min_area", o->min_area) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "min_area", o->min_area, 0, o->max_area) &&
           accept_at_least(scope, bad, "max_ratio", o->max_ratio, 1) &&
           accept_range(scope, bad, "automatic", o->automatic, 0, PLAIT_AUTO_SVHN) &&
           accept_range(scope, bad, "operations", o->operations, 0, MAX_OPERATIONS) &&
           accept_range(scope, bad, "level", o->level, 0, MAX_LEVEL) &&
           accept_at_least(scope, bad, "brightness", o->brightness, 0) &&
           accept_at_least(scope, bad, "contrast", o->contrast, 0) &&
           accept_at_least(scope, bad, "saturation", o->saturation, 0) &&
           accept_range(scope, bad, "hue", o->hue, 0, 0.5) &&
           accept_positive(scope, bad, "min_sigma", o->min_sigma) &&
           accept_at_least(scope, bad, "max_sigma", o->max_sigma, o->min_sigma);
}

static int usual_taps(const plait_augment_options *o)
{
    const double side = fmin((double)o->height, (double)o->width);
    const double tenth = fmin(fmax(side / 10, 2), side);
    return (int)fmin(fmin(tenth, 2 * blur_reach(o->max_sigma)), PLAIT_MAX_BLUR_TAPS) | 1;
}

/* Also fills in the taps, and gives odd views the probabilities that apply to them. */
static bool accept_policy(plait_scope scope, int views, plait_augment_options *o)
{
    if (!accept_range(scope, PLAIT_E_CROP_COUNT, "views", views, 1, PLAIT_MAX_VIEWS) ||
        !accept_probabilities(scope, o) || !accept_amounts(scope, o))
        return false;
    if (!o->asymmetric || views == 1) {
        o->second_blur = o->blur;
        o->second_solarize = o->solarize;
    }
    o->taps = o->taps ? o->taps : usual_taps(o);
    return accept_taps(scope, o->taps, o->height, o->width);
}

/* ---- Plans ---- */

/* A step that no sample can draw is left zeroed. */
typedef struct {
    filter rows, columns;
    jitter_plan jitter;
    plait_tensor grey;
    blur_plan blur;
    plait_tensor threshold;
    plait_tensor gain, offset;
    bool mixes_colours;
} pipeline;

/* The draws that every policy makes. The index of each is (sample * PLAIT_MAX_VIEWS + view) *
 * MAX_DRAWS + its place here, and resuming a run bit for bit depends on that. */
enum { AREA, RATIO, TOP, LEFT, FLIP, GAIN, SPREAD, DRAWS, MAX_DRAWS = 256 };

static void draw_common(lottery l, plait_tensor *u)
{
    plait_graph *graph = l.scope.graph;
    const plait_tensor first =
        plait_scale(plait_draw_index(graph, l.views, PLAIT_SHAPE(l.views * l.samples)), MAX_DRAWS);
    const plait_tensor place =
        plait_reshape(plait_iota(graph, PLAIT_I64, DRAWS), PLAIT_SHAPE(-1, 1));
    const plait_tensor all = plait_random_uniform(l.scope, l.dtype, plait_add(first, place));
    for (int i = 0; i < DRAWS; i++)
        u[i] = per_sample(pick(all, 0, i));
}

/* A resized crop is an image by itself; the others may reach beyond their boxes. */
static filter plan_side(plait_tensor images, cut c, const plait_augment_options *o)
{
    if (o->crop == PLAIT_CROP_RESIZED) {
        c.bounds = c.part;
        return plan_resize(c, plait_dim(images, c.axis));
    }
    return resizes(o) ? plan_resize(c, 0) : plan_copy(c);
}

static void plan_crop(pipeline *p, plait_tensor images, box whole, box part, plait_tensor flipped,
                      const plait_augment_options *o)
{
    p->rows = plan_side(images, (cut){ROW_AXIS, o->height, part.rows, .bounds = whole.rows}, o);
    p->columns =
        plan_side(images, (cut){COLUMN_AXIS, o->width, part.columns, whole.columns, flipped}, o);
}

static plait_tensor jitter_factor(plait_tensor u, double strength)
{
    return strength ? between(u, fmax(0, 1 - strength), 1 + strength) : (plait_tensor){0};
}

static void plan_colours(pipeline *p, lottery l, const plait_tensor *u, int64_t channels,
                         const plait_augment_options *o)
{
    if (o->grey && channels > 1)
        p->grey = chance(per_sample(draw_for(l, "grey", 1)), o->grey);
    p->mixes_colours = o->grey || (o->jitter && (o->saturation || o->hue));
    if (!o->jitter)
        return;
    const plait_tensor gains = o->channel_gains ? plait_reshape(draw_for(l, "gains", channels),
                                                                PLAIT_SHAPE(-1, channels, 1, 1))
                                                : u[GAIN];
    jitter j = {
        .amounts = {jitter_factor(gains, o->brightness), jitter_factor(u[SPREAD], o->contrast)}};
    const plait_tensor more = draw_for(l, "jitter", 3 + COLOUR_STEPS);
    if (o->jitter < 1)
        j.wanted = chance(column_of(more, 0), o->jitter);
    if (channels == COLOURS)
        j.amounts[SATURATION] = jitter_factor(column_of(more, 1), o->saturation);
    if (channels == COLOURS && o->hue)
        j.amounts[HUE] = between(column_of(more, 2), -o->hue, o->hue);
    if (o->random_order)
        j.places = plait_slice(more, 1, 3, 3 + COLOUR_STEPS, 1);
    p->jitter = plan_jitter(&j);
}

/* True with one probability in even views, and with another in odd ones. */
static plait_tensor chance_by_view(lottery l, plait_tensor u, double even, double odd)
{
    const plait_tensor row = positions(u.graph, PLAIT_I64, SAMPLE_AXIS, l.views * l.samples);
    const plait_tensor view = plait_div(row, plait_like(row, (double)l.samples));
    const plait_tensor is_odd =
        plait_equal(plait_and(view, plait_like(row, 1)), plait_like(row, 1));
    return plait_less(u, plait_where(is_odd, plait_like(u, odd), plait_like(u, even)));
}

static void plan_blur_and_solarize(pipeline *p, lottery l, const plait_augment_options *o)
{
    const plait_tensor u = draw_for(l, "finish", 3);
    const plait_tensor blurs = chance_by_view(l, column_of(u, 0), o->blur, o->second_blur);
    const plait_tensor sigma = between(column_of(u, 1), o->min_sigma, o->max_sigma);
    const plait_tensor inverts =
        chance_by_view(l, column_of(u, 2), o->solarize, o->second_solarize);
    if (o->blur || o->second_blur)
        p->blur = plan_blur(plait_where(blurs, sigma, plait_like(u, 0)), o->taps);
    if (o->solarize || o->second_solarize)
        p->threshold = plait_where(inverts, plait_like(u, 0.5), plait_like(u, INFINITY));
}

static plait_tensor channel_values(plait_tensor x, const double *each, double all)
{
    const plait_shape shape = PLAIT_SHAPE(plait_dim(x, CHANNEL_AXIS), 1, 1);
    return each ? plait_constant(x.graph, PLAIT_F64, shape, each)
                : plait_scalar(x.graph, PLAIT_F64, all);
}

static void plan_normalisation(pipeline *p, plait_tensor images, const plait_augment_options *o)
{
    const plait_tensor gain = reciprocal(channel_values(images, o->stds, o->std));
    p->gain = plait_cast(gain, o->dtype);
    p->offset =
        plait_cast(plait_neg(plait_mul(channel_values(images, o->means, o->mean), gain)), o->dtype);
}

/* ---- Pixels ---- */

/* The crops, with their colours apart if `split`. Rows go first, since they are read along memory.
 */
static planes crop(plait_scope scope, plait_tensor images, const pipeline *p, plait_dtype dtype,
                   bool split)
{
    plait_tensor x = plait_label(plait_cast(images, dtype), scope);
    x = plait_scale(apply_filter(x, p->rows), unit_scale(images));
    planes y = split ? split_planes(x) : one_plane(x);
    for (int c = 0; c < y.count; c++)
        y.at[c] = apply_filter(y.at[c], p->columns);
    return y;
}

static planes crop_and_operate(lottery l, plait_tensor images, const pipeline *p,
                               const plait_augment_options *o)
{
    if (!o->automatic)
        return crop(l.scope, images, p, l.dtype, p->mixes_colours);
    const plait_tensor levels = to_levels(crop(l.scope, images, p, l.dtype, false).at[0]);
    const plait_tensor x = plait_unit_images(apply_automatic(l, levels, o), l.dtype);
    return p->mixes_colours ? split_planes(x) : one_plane(x);
}

static plait_tensor normalise(plait_scope scope, plait_tensor x, const pipeline *p)
{
    return plait_label(plait_fma(x, p->gain, p->offset), plait_scope_child(scope, "normalize"));
}

static plait_tensor apply_pipeline(lottery l, plait_tensor images, const pipeline *p,
                                   const plait_augment_options *o)
{
    planes colours = apply_jitter(crop_and_operate(l, images, p, o), &p->jitter);
    if (is_given(p->grey))
        colours = planes_where(p->grey, to_grey(colours), colours);
    plait_tensor x =
        is_given(p->blur.weights) ? apply_blur(colours, p->blur) : join_planes(colours);
    if (is_given(p->threshold))
        x = solarize(x, p->threshold);
    return normalise(l.scope, x, p);
}

plait_views plait_augment_views(plait_tensor images, int views,
                                const plait_augment_options *options)
{
    const plait_scope scope = plait_scope_new(images.graph, "augment");
    plait_augment_options o = *PLAIT_AUGMENT();
    if (!accept_view(scope, images, &o, options) || !accept_policy(scope, views, &o))
        return (plait_views){poisoned(scope), poisoned(scope), poisoned(scope)};
    const lottery l = {scope, o.dtype, views, plait_dim(images, SAMPLE_AXIS)};
    plait_tensor u[DRAWS];
    draw_common(l, u);

    const box whole = whole_images(l, images, o.sizes);
    const box part = draw_crop(l, (crop_draws){u[AREA], u[RATIO], u[TOP], u[LEFT]}, whole, &o);
    const plait_tensor flipped = chance(u[FLIP], o.flip);
    pipeline p = {0};
    plan_crop(&p, images, whole, part, flipped, &o);
    plan_colours(&p, l, u, plait_dim(images, CHANNEL_AXIS), &o);
    plan_blur_and_solarize(&p, l, &o);
    plan_normalisation(&p, images, &o);
    const plait_tensor boxes = box_corners(part, views * l.samples);
    return (plait_views){apply_pipeline(l, images, &p, &o), boxes,
                         plait_reshape(flipped, PLAIT_SHAPE(-1))};
}

plait_tensor plait_augment(plait_tensor images, int views, const plait_augment_options *options)
{
    return plait_augment_views(images, views, options).images;
}

plait_tensor plait_clean_view(plait_tensor images, const plait_augment_options *options)
{
    const plait_scope scope = plait_scope_new(images.graph, "view");
    plait_augment_options o = *PLAIT_AUGMENT();
    if (!accept_view(scope, images, &o, options))
        return poisoned(scope);
    pipeline p = {0};
    plan_normalisation(&p, images, &o);
    if (o.height == plait_dim(images, ROW_AXIS) && o.width == plait_dim(images, COLUMN_AXIS) &&
        !is_given(o.sizes))
        return normalise(scope, plait_unit_images(images, o.dtype), &p);

    const lottery l = {scope, o.dtype, 1, plait_dim(images, SAMPLE_AXIS)};
    const box whole = whole_images(l, images, o.sizes);
    const box part = resizes(&o) ? whole : central_box(whole, &o);
    plan_crop(&p, images, whole, part, (plait_tensor){0}, &o);
    return normalise(scope, crop(scope, images, &p, o.dtype, false).at[0], &p);
}
