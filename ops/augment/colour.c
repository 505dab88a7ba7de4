#include "ops/augment/colour.h"

static const double luma[COLOURS] = {0.299, 0.587, 0.114};

/* With the bound first, a back end need not test it for NaN. */
static plait_tensor within_unit(plait_tensor x)
{
    return plait_min(plait_like(x, 1), plait_max(plait_like(x, 0), x));
}

plait_tensor grey_of(planes x)
{
    if (x.count == 1)
        return plait_mean(x.at[0], PLAIT_AXES(CHANNEL_AXIS));
    plait_tensor grey = plait_scale(x.at[RED], luma[RED]);
    for (int c = GREEN; c < COLOURS; c++)
        grey = plait_fma(x.at[c], plait_like(grey, luma[c]), grey);
    return grey;
}

planes to_grey(planes x)
{
    const plait_tensor grey = grey_of(x);
    for (int c = 0; c < x.count; c++)
        x.at[c] = plait_broadcast(grey, plait_shape_of(x.at[c]));
    return x;
}

plait_tensor solarize(plait_tensor x, plait_tensor threshold)
{
    return plait_where(plait_less_equal(threshold, x), plait_sub(plait_like(x, 1), x), x);
}

/* ---- The four steps of jitter ---- */

static planes brighten(planes x, const colour_stage *s)
{
    const bool each = x.count > 1 && plait_dim(s->amount, CHANNEL_AXIS) > 1;
    for (int c = 0; c < x.count; c++) {
        const plait_tensor gain = each ? pick(s->amount, CHANNEL_AXIS, c) : s->amount;
        x.at[c] = plait_min(plait_like(gain, 1), plait_mul(x.at[c], gain));
    }
    return x;
}

static planes blend(planes x, const colour_stage *s, plait_tensor with)
{
    const plait_tensor offset = plait_mul(with, s->rest);
    for (int c = 0; c < x.count; c++)
        x.at[c] = within_unit(plait_fma(x.at[c], s->amount, offset));
    return x;
}

static plait_tensor mean_grey(planes x, plait_tensor wanted)
{
    if (x.count == 1 && plait_dim(x.at[0], CHANNEL_AXIS) == COLOURS)
        return grey_of(split_planes(plait_mean(x.at[0], PLAIT_AXES(ROW_AXIS, COLUMN_AXIS))));
    plait_tensor grey = x.count == 1 ? x.at[0] : grey_of(x);
    if (is_given(wanted))
        grey = plait_where(wanted, grey, plait_like(grey, 0));
    return plait_mean(grey, PLAIT_AXES(CHANNEL_AXIS, ROW_AXIS, COLUMN_AXIS));
}

static planes change_contrast(planes x, const colour_stage *s)
{
    return blend(x, s, mean_grey(x, s->wanted));
}

static planes saturate(planes x, const colour_stage *s)
{
    return blend(x, s, grey_of(x));
}

/* In sixths of a turn: red is at 0, green at 2 and blue at 4. */
static plait_tensor hue_of(planes x, plait_tensor high, plait_tensor chroma)
{
    plait_tensor scaled = plait_sub(x.at[GREEN], x.at[BLUE]);
    for (int c = GREEN; c < COLOURS; c++) {
        const plait_tensor lean = plait_sub(x.at[(c + 1) % COLOURS], x.at[(c + 2) % COLOURS]);
        scaled = plait_where(plait_equal(x.at[c], high),
                             plait_fma(chroma, plait_like(high, 2 * c), lean), scaled);
    }
    const plait_tensor is_grey = plait_equal(chroma, plait_like(high, 0));
    return plait_div(scaled, plait_where(is_grey, plait_like(high, 1), chroma));
}

/* The highest and lowest values stay. A channel is at its highest within one sixth of its own hue,
 * and falls to its lowest over the next. Red's hue lies on the seam, so it counts from cyan. */
static planes turn_hue(planes x, const colour_stage *s)
{
    const plait_tensor high = plait_max(plait_max(x.at[RED], x.at[GREEN]), x.at[BLUE]);
    const plait_tensor low = plait_min(plait_min(x.at[RED], x.at[GREEN]), x.at[BLUE]);
    const plait_tensor chroma = plait_sub(high, low);
    const plait_tensor turns =
        plait_fma(hue_of(x, high, chroma), plait_like(high, 1.0 / 6), s->amount);
    const plait_tensor hue = plait_sub(turns, plait_floor(turns));
    for (int c = 0; c < COLOURS; c++) {
        const plait_tensor distance = plait_abs(affine(hue, 6, c == RED ? -3 : -2 * c));
        const plait_tensor share = c == RED ? plait_shift(distance, -1) : affine(distance, -1, 2);
        x.at[c] = plait_fma(within_unit(share), chroma, low);
    }
    return x;
}

planes apply_jitter(planes x, const jitter_plan *plan)
{
    static planes (*const steps[COLOUR_STEPS])(planes, const colour_stage *) = {
        brighten, change_contrast, saturate, turn_hue};
    for (const colour_stage *s = plan->stages; s < plan->stages + plan->count; s++)
        x = planes_where(s->wanted, steps[s->step](x, s), x);
    return x;
}

/* ---- Their order ----
 *
 * Contrast needs the whole image as it is by then, so it comes once, in the middle. On each side
 * of it stands the shortest row of stages that holds every order of the other three. A sample takes
 * the stages that suit its own order.
 */

enum { C = 1 << CONTRAST, S = 1 << SATURATION, H = 1 << HUE };

typedef struct {
    colour_step step;
    unsigned after, before; /* the steps that it must follow and precede */
} slot;

static const slot row_of_slots[] = {
    {BRIGHTNESS, 0, S | H}, {SATURATION, 0, H}, {BRIGHTNESS, S, H},     {HUE, 0, 0},
    {BRIGHTNESS, H, S},     {SATURATION, H, 0}, {BRIGHTNESS, S | H, 0},
};

static plait_tensor goes_before(plait_tensor places, int a, int b)
{
    return (a < b ? plait_less_equal : plait_less)(column_of(places, a), column_of(places, b));
}

/* A step that is left out counts as the last. */
static void add_stage(jitter_plan *plan, const jitter *j, slot s)
{
    const plait_tensor amount = j->amounts[s.step];
    plait_tensor wanted = j->wanted;
    if (!is_given(amount))
        return;
    for (int other = 0; other < COLOUR_STEPS; other++) {
        const bool follows = s.after >> other & 1;
        if (follows && !is_given(j->amounts[other]))
            return;
        if (!((s.after | s.before) >> other & 1) || !is_given(j->amounts[other]))
            continue;
        const plait_tensor suits = follows ? goes_before(j->places, other, (int)s.step)
                                           : goes_before(j->places, (int)s.step, other);
        wanted = is_given(wanted) ? plait_and(wanted, suits) : suits;
    }
    plan->stages[plan->count++] = (colour_stage){s.step, amount, affine(amount, -1, 1), wanted};
}

static void add_row(jitter_plan *plan, const jitter *j, unsigned after, unsigned before)
{
    for (const slot *s = row_of_slots; s < row_of_slots + LENGTH_OF(row_of_slots); s++)
        add_stage(plan, j, (slot){s->step, s->after | after, s->before | before});
}

jitter_plan plan_jitter(const jitter *j)
{
    jitter_plan plan = {0};
    if (is_given(j->places)) {
        add_row(&plan, j, 0, C);
        add_stage(&plan, j, (slot){.step = CONTRAST});
        add_row(&plan, j, C, 0);
        return plan;
    }
    for (colour_step step = 0; step < COLOUR_STEPS; step++)
        add_stage(&plan, j, (slot){.step = step});
    return plan;
}

/* ---- The public steps ---- */

static plait_tensor jittered(plait_tensor images, jitter j)
{
    if (plait_dim(images, CHANNEL_AXIS) != COLOURS)
        j.amounts[SATURATION] = j.amounts[HUE] = (plait_tensor){0};
    for (colour_step step = 0; step < COLOUR_STEPS; step++)
        if (is_given(j.amounts[step]))
            j.amounts[step] = plait_cast(j.amounts[step], working_type(images));
    const jitter_plan plan = plan_jitter(&j);
    const bool mixes = is_given(j.amounts[SATURATION]) || is_given(j.amounts[HUE]);
    return join_planes(apply_jitter((mixes ? split_planes : one_plane)(to_unit(images)), &plan));
}

static plait_tensor adjust(plait_tensor images, colour_step step, plait_tensor amounts)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_step(scope, images, step == HUE ? "turns" : "factors", amounts))
        return poisoned(scope);
    jitter j = {0};
    j.amounts[step] = per_sample(amounts);
    return jittered(images, j);
}

plait_tensor plait_adjust_brightness(plait_tensor images, plait_tensor factors)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_images(scope, images) || !accept_floats(scope, "factors", factors, 0, 2))
        return poisoned(scope);
    if (rank_of(factors) < 2)
        return adjust(images, BRIGHTNESS, factors);
    const int64_t samples = plait_dim(images, SAMPLE_AXIS), gains = plait_dim(images, CHANNEL_AXIS);
    if (!accept_table(scope, "factors", factors, samples, gains))
        return poisoned(scope);
    factors = plait_reshape(factors, PLAIT_SHAPE(samples, gains, 1, 1));
    return jittered(images, (jitter){.amounts[BRIGHTNESS] = factors});
}

plait_tensor plait_adjust_contrast(plait_tensor images, plait_tensor factors)
{
    return adjust(images, CONTRAST, factors);
}

plait_tensor plait_adjust_saturation(plait_tensor images, plait_tensor factors)
{
    return adjust(images, SATURATION, factors);
}

plait_tensor plait_adjust_hue(plait_tensor images, plait_tensor turns)
{
    return adjust(images, HUE, turns);
}

plait_tensor plait_colour_jitter(plait_tensor images, plait_tensor amounts, plait_tensor places)
{
    const plait_scope scope = plait_scope_of(images);
    const int64_t samples = plait_dim(images, SAMPLE_AXIS);
    if (!accept_images(scope, images) || !accept_floats(scope, "amounts", amounts, 2, 2) ||
        !accept_table(scope, "amounts", amounts, samples, COLOUR_STEPS) ||
        !accept_table(scope, "places", places, samples, COLOUR_STEPS))
        return poisoned(scope);
    jitter j = {.places = plait_cast(places, working_type(images))};
    for (colour_step step = 0; step < COLOUR_STEPS; step++)
        j.amounts[step] = column_of(amounts, step);
    return jittered(images, j);
}

plait_tensor plait_greyscale(plait_tensor images)
{
    return plait_broadcast(grey_of(split_planes(to_unit(images))), plait_shape_of(images));
}

plait_tensor plait_solarize(plait_tensor images, plait_tensor thresholds)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_step(scope, images, "thresholds", thresholds))
        return poisoned(scope);
    const plait_tensor threshold = plait_cast(per_sample(thresholds), working_type(images));
    return solarize(to_unit(images), threshold);
}
