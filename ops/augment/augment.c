/* Augmentation works on [views, N, C, H, W]. What varies by sample is [views, N, 1, 1, 1], and
 * positions are worked out once for each row and column, not for each pixel. */
#include "ops/augment/draws.h"

enum { VIEW_AXIS, SAMPLE_AXIS, CHANNEL_AXIS, ROW_AXIS, COLUMN_AXIS };

/* A draw's index is (sample * MAX_VIEWS + view) * MAX_DRAWS + its place in this list. Resuming a
 * run bit for bit depends on it, so new draws go at the end. */
enum { AREA, RATIO, TOP, LEFT, FLIP, BRIGHTNESS, CONTRAST, DRAWS };
enum { MAX_VIEWS = 256, MAX_DRAWS = 256 };

/* Beyond this, f32 positions lose their fractions. */
enum { MAX_SIDE = 1 << 16 };

/* Part of a side, in shares of it. A negative extent runs backwards from `start`. */
typedef struct {
    plait_tensor start, extent;
} span;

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

/* Reads the options, fills in the result's size, and checks all that a clean view uses. */
static bool accept_images(plait_scope scope, plait_tensor images, plait_augment_options *o,
                          const plait_augment_options *given)
{
    if (!accept_options(scope, o, given) || !accept_rank(scope, "images", images, 4, 4))
        return false;
    const plait_dtype stored = plait_dtype_of(images);
    if (stored != PLAIT_U8 && !is_float(stored))
        return REFUSE(scope, PLAIT_E_PRECISION, "images are %s, but must be u8, f32 or f64",
                      plait_dtype_name(stored));
    const int64_t height = plait_dim(images, 2), width = plait_dim(images, 3);
    o->height = o->height ? o->height : height;
    o->width = o->width ? o->width : width;
    return accept_float_type(scope, "dtype", o->dtype) &&
           accept_range(scope, PLAIT_E_LIMIT, "the images' longer side",
                        (double)(height > width ? height : width), 1, MAX_SIDE) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)o->height, 1, MAX_SIDE) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)o->width, 1, MAX_SIDE) &&
           accept_normalisation(scope, plait_dim(images, 1), o);
}

static bool accept_policy(plait_scope scope, int views, const plait_augment_options *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    return accept_range(scope, PLAIT_E_CROP_COUNT, "views", views, 1, MAX_VIEWS) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "max_area", o->max_area, 0, 1) &&
           accept_positive(scope, PLAIT_E_IMAGE_SIZE, "min_area", o->min_area) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "min_area", o->min_area, 0, o->max_area) &&
           accept_at_least(scope, bad, "max_ratio", o->max_ratio, 1) &&
           accept_range(scope, bad, "flip", o->flip, 0, 1) &&
           accept_at_least(scope, bad, "brightness", o->brightness, 0) &&
           accept_at_least(scope, bad, "contrast", o->contrast, 0);
}

/* Lays a vector along one of the five axes. */
static plait_tensor along(int axis, plait_tensor vector)
{
    plait_shape shape = PLAIT_SHAPE(1, 1, 1, 1, 1);
    shape.dims[axis] = plait_dim(vector, 0);
    return plait_reshape(vector, shape);
}

/* Uniforms in [0, 1), each [views, N, 1, 1, 1]. */
static void draw_uniforms(plait_scope scope, plait_dtype dtype, int views, int64_t count,
                          plait_tensor *u)
{
    const plait_tensor sample = along(SAMPLE_AXIS, plait_batch_index(scope.graph, count));
    const plait_tensor view = along(VIEW_AXIS, plait_iota(scope.graph, PLAIT_I64, views));
    const plait_tensor draw =
        plait_reshape(plait_iota(scope.graph, PLAIT_I64, DRAWS), PLAIT_SHAPE(DRAWS, 1, 1, 1, 1, 1));
    const plait_tensor first =
        plait_scale(plait_add(plait_scale(sample, MAX_VIEWS), view), MAX_DRAWS);
    const plait_tensor all = plait_random_uniform(scope, dtype, plait_add(first, draw));
    for (int i = 0; i < DRAWS; i++)
        u[i] = plait_reshape(plait_slice(all, 0, i, i + 1, 1), plait_shape_of(first));
}

/* The images with a view axis, in floating point but at their stored scale. */
static plait_tensor load(plait_scope scope, plait_tensor images, plait_dtype dtype)
{
    const plait_shape s = plait_shape_of(images);
    const plait_tensor x =
        plait_reshape(images, PLAIT_SHAPE(1, s.dims[0], s.dims[1], s.dims[2], s.dims[3]));
    return plait_cast(plait_label(x, scope), dtype);
}

/* What brings stored values into [0, 1]. */
static double unit_scale(plait_tensor images)
{
    return plait_dtype_of(images) == PLAIT_U8 ? 1.0 / UINT8_MAX : 1;
}

/* Resizes `part` of an axis to `size` by linear interpolation between pixel centres. */
static plait_tensor resample(plait_tensor x, int axis, span part, int64_t size)
{
    const double side = (double)plait_dim(x, axis);
    const plait_tensor centres =
        plait_shift(along(axis, plait_iota(x.graph, plait_dtype_of(x), size)), 0.5);
    const plait_tensor unclamped = plait_fma(centres, plait_scale(part.extent, side / (double)size),
                                             affine(part.start, side, -0.5));
    const plait_tensor source = plait_clamp(unclamped, 0, side - 1);
    const plait_tensor whole = plait_floor(source), index = plait_cast(whole, PLAIT_I32);
    /* Past the last pixel the second tap reads 0, and its share is 0. */
    return lerp(plait_gather(x, axis, index), plait_gather(x, axis, plait_shift(index, 1)),
                plait_sub(source, whole));
}

/* A span of extent sqrt(squared), cut to the side and placed uniformly by `u`. */
static span place(plait_tensor squared, plait_tensor u)
{
    const plait_tensor extent = plait_min(plait_sqrt(squared), plait_like(u, 1));
    return (span){plait_mul(u, affine(extent, -1, 1)), extent};
}

static span mirror_where(plait_tensor condition, span s)
{
    return (span){plait_where(condition, plait_add(s.start, s.extent), s.start),
                  plait_where(condition, plait_neg(s.extent), s.extent)};
}

static plait_tensor crop_and_flip(plait_scope scope, plait_tensor x, const plait_tensor *u,
                                  const plait_augment_options *o, plait_views *out)
{
    const double log_ratio = log(o->max_ratio);
    const plait_tensor area = plait_label(between(u[AREA], o->min_area, o->max_area), scope);
    const plait_tensor ratio = plait_exp(between(u[RATIO], -log_ratio, log_ratio));
    const plait_tensor flipped = plait_less(u[FLIP], plait_like(x, o->flip));
    const span rows = place(plait_div(area, ratio), u[TOP]);
    const span across = place(plait_mul(area, ratio), u[LEFT]);
    const span columns = mirror_where(flipped, across);
    const double h = (double)plait_dim(x, ROW_AXIS), w = (double)plait_dim(x, COLUMN_AXIS);
    const plait_tensor first =
        plait_concat(plait_scale(across.start, w), plait_scale(rows.start, h), -1);
    const plait_tensor extent =
        plait_concat(plait_scale(across.extent, w), plait_scale(rows.extent, h), -1);
    out->boxes =
        plait_reshape(plait_concat(first, plait_add(first, extent), -1), PLAIT_SHAPE(-1, 4));
    out->flipped = plait_reshape(flipped, PLAIT_SHAPE(-1));
    return resample(resample(x, ROW_AXIS, rows, o->height), COLUMN_AXIS, columns, o->width);
}

static plait_tensor jitter_factor(plait_scope scope, plait_tensor u, double strength)
{
    return plait_label(between(u, fmax(0, 1 - strength), 1 + strength), scope);
}

/* Three channels are red, green and blue; any other number count equally. */
static plait_tensor mean_grey(plait_tensor x)
{
    static const double luma[] = {0.299, 0.587, 0.114};
    if (plait_dim(x, CHANNEL_AXIS) != LENGTH_OF(luma))
        return plait_mean(x, PLAIT_AXES(CHANNEL_AXIS, ROW_AXIS, COLUMN_AXIS));
    const plait_tensor weights =
        plait_constant(x.graph, PLAIT_F64, PLAIT_SHAPE(LENGTH_OF(luma), 1, 1), luma);
    const plait_tensor means = plait_mean(x, PLAIT_AXES(ROW_AXIS, COLUMN_AXIS));
    return plait_sum(plait_mul(means, cast_like(weights, x)), PLAIT_AXES(CHANNEL_AXIS));
}

/* Brightness, then contrast. The first also applies `scale`, which brings x into [0, 1]. */
static plait_tensor jitter(plait_scope scope, plait_tensor x, double scale, const plait_tensor *u,
                           const plait_augment_options *o)
{
    const plait_tensor brightness = jitter_factor(scope, u[BRIGHTNESS], o->brightness);
    const plait_tensor contrast = jitter_factor(scope, u[CONTRAST], o->contrast);
    x = plait_min(plait_mul(x, plait_scale(brightness, scale)), plait_like(x, 1));
    const plait_tensor grey = plait_mul(mean_grey(x), affine(contrast, -1, 1));
    return plait_clamp(plait_fma(x, contrast, grey), 0, 1);
}

static plait_tensor channel_values(plait_tensor x, const double *each, double all)
{
    const plait_shape shape = PLAIT_SHAPE(plait_dim(x, CHANNEL_AXIS), 1, 1);
    return each ? plait_constant(x.graph, PLAIT_F64, shape, each)
                : plait_scalar(x.graph, PLAIT_F64, all);
}

/* (x * scale - mean) / std, with the views joined to the samples. */
static plait_tensor normalise(plait_scope scope, plait_tensor x, double scale,
                              const plait_augment_options *o)
{
    const plait_tensor gain = reciprocal(channel_values(x, o->stds, o->std));
    const plait_tensor offset = plait_neg(plait_mul(channel_values(x, o->means, o->mean), gain));
    const plait_tensor y =
        plait_fma(x, cast_like(plait_scale(gain, scale), x), cast_like(offset, x));
    return plait_reshape(plait_label(y, plait_scope_child(scope, "normalize")),
                         PLAIT_SHAPE(-1, plait_dim(x, CHANNEL_AXIS), o->height, o->width));
}

plait_views plait_augment_views(plait_tensor images, int views,
                                const plait_augment_options *options)
{
    const plait_scope scope = plait_scope_new(images.graph, "augment");
    plait_augment_options o = *PLAIT_AUGMENT();
    if (!accept_images(scope, images, &o, options) || !accept_policy(scope, views, &o))
        return (plait_views){poisoned(scope), poisoned(scope), poisoned(scope)};
    plait_views out;
    plait_tensor u[DRAWS];
    draw_uniforms(scope, o.dtype, views, plait_dim(images, 0), u);
    plait_tensor x = load(scope, images, o.dtype);
    x = crop_and_flip(plait_scope_child(scope, "crop"), x, u, &o, &out);
    x = jitter(plait_scope_child(scope, "jitter"), x, unit_scale(images), u, &o);
    out.images = normalise(scope, x, 1, &o);
    return out;
}

plait_tensor plait_augment(plait_tensor images, int views, const plait_augment_options *options)
{
    return plait_augment_views(images, views, options).images;
}

plait_tensor plait_clean_view(plait_tensor images, const plait_augment_options *options)
{
    const plait_scope scope = plait_scope_new(images.graph, "view");
    plait_augment_options o = *PLAIT_AUGMENT();
    if (!accept_images(scope, images, &o, options))
        return poisoned(scope);
    plait_tensor x = load(scope, images, o.dtype);
    const span whole = {plait_like(x, 0), plait_like(x, 1)};
    if (o.height != plait_dim(x, ROW_AXIS))
        x = resample(x, ROW_AXIS, whole, o.height);
    if (o.width != plait_dim(x, COLUMN_AXIS))
        x = resample(x, COLUMN_AXIS, whole, o.width);
    return normalise(scope, x, unit_scale(images), &o);
}
