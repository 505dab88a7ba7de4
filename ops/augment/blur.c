#include "ops/augment/blur.h"

enum {
    DISTANCE_AXIS = 1,
    RING = 2,         /* distances that a sample takes or skips together */
    ROW_MULTIPLE = 8, /* padded rows are a whole number of vectors, so that all start alike */
};

/* exp(-x * x / 2) is under half a unit in the last place from here on. */
#define F32_SIGMAS 5.9
#define F64_SIGMAS 8.7

/* Small enough to leave the centre alone with any weight. */
#define LEAST_SIGMA 0.01

double blur_reach(double sigma)
{
    return ceil(F64_SIGMAS * sigma);
}

bool accept_taps(plait_scope scope, int taps, int64_t height, int64_t width)
{
    const double side = fmin((double)height, (double)width);
    return ((taps > 0 && taps % 2) ||
            REFUSE(scope, PLAIT_E_ARGUMENT, "taps is %d, but must be positive and odd", taps)) &&
           accept_range(scope, PLAIT_E_LIMIT, "taps", taps, 1, PLAIT_MAX_BLUR_TAPS) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "taps", taps, 1, 2 * side - 1);
}

blur_plan plan_blur(plait_tensor sigma, int taps)
{
    const plait_dtype dtype = plait_dtype_of(sigma);
    const plait_tensor distance =
        plait_div(positions(sigma.graph, dtype, DISTANCE_AXIS, taps / 2 + 1),
                  plait_max(plait_like(sigma, LEAST_SIGMA), sigma));
    const plait_tensor bell = plait_exp(plait_scale(plait_mul(distance, distance), -0.5));
    const plait_tensor total = affine(plait_sum(bell, PLAIT_AXES(DISTANCE_AXIS)), 2, -1);
    const double reach = dtype == PLAIT_F32 ? F32_SIGMAS : F64_SIGMAS;
    return (blur_plan){plait_div(bell, total), plait_less(distance, plait_like(sigma, reach))};
}

/* `count` positions from -radius on, turned back at both ends of the side. */
static plait_tensor reflected(plait_graph *graph, int axis, int64_t side, int64_t radius,
                              int64_t count)
{
    const plait_tensor place =
        plait_shift(positions(graph, PLAIT_I32, axis, count), -(double)radius);
    const plait_tensor last = plait_like(place, (double)side - 1);
    return plait_sub(last, plait_abs(plait_sub(last, plait_abs(place))));
}

/* One pass both pads the planes and joins them. */
static plait_tensor pad_by_reflection(planes x, int64_t radius)
{
    plait_graph *graph = x.at[0].graph;
    const plait_shape s = plait_shape_of(x.at[0]);
    const int64_t height = s.dims[ROW_AXIS], width = s.dims[COLUMN_AXIS];
    const int64_t pitch = (width + 2 * radius + ROW_MULTIPLE - 1) / ROW_MULTIPLE * ROW_MULTIPLE;
    const plait_dtype wide = height * width > INT32_MAX ? PLAIT_I64 : PLAIT_I32;
    const plait_tensor rows = reflected(graph, ROW_AXIS, height, radius, height + 2 * radius);
    const plait_tensor columns = reflected(graph, COLUMN_AXIS, width, radius, pitch);
    const plait_tensor sources =
        plait_add(plait_scale(plait_cast(rows, wide), (double)width), plait_cast(columns, wide));
    for (int c = 0; c < x.count; c++) {
        const plait_tensor flat = plait_reshape(x.at[c], PLAIT_SHAPE(s.dims[0], s.dims[1], 1, -1));
        x.at[c] = plait_gather(flat, COLUMN_AXIS, sources);
    }
    return join_planes(x);
}

static plait_tensor blur_along(plait_tensor x, int axis, int64_t size, blur_plan plan)
{
    const int64_t radius = plait_dim(plan.weights, DISTANCE_AXIS) - 1;
    plait_tensor sum = plait_mul(plait_slice(x, axis, radius, radius + size, 1),
                                 pick(plan.weights, DISTANCE_AXIS, 0));
    for (int64_t ring = 1; ring <= radius; ring += RING) {
        plait_tensor more = sum;
        for (int64_t d = ring; d < ring + RING && d <= radius; d++) {
            const plait_tensor before = plait_slice(x, axis, radius - d, radius - d + size, 1);
            const plait_tensor after = plait_slice(x, axis, radius + d, radius + d + size, 1);
            more = plait_fma(plait_add(before, after), pick(plan.weights, DISTANCE_AXIS, d), more);
        }
        sum = plait_where(pick(plan.wanted, DISTANCE_AXIS, ring), more, sum);
    }
    return sum;
}

plait_tensor apply_blur(planes x, blur_plan plan)
{
    const plait_tensor padded = pad_by_reflection(x, plait_dim(plan.weights, DISTANCE_AXIS) - 1);
    const plait_tensor down = blur_along(padded, ROW_AXIS, plait_dim(x.at[0], ROW_AXIS), plan);
    return blur_along(down, COLUMN_AXIS, plait_dim(x.at[0], COLUMN_AXIS), plan);
}

plait_tensor plait_gaussian_blur(plait_tensor images, plait_tensor sigmas, int taps)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_step(scope, images, "sigmas", sigmas) ||
        !accept_taps(scope, taps, plait_dim(images, ROW_AXIS), plait_dim(images, COLUMN_AXIS)))
        return poisoned(scope);
    const blur_plan plan = plan_blur(plait_cast(per_sample(sigmas), working_type(images)), taps);
    return apply_blur(one_plane(to_unit(images)), plan);
}
