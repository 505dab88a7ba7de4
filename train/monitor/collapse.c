#include "train/monitor/collapse.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "train/settings/own.h"
#include "train/support.h"

/* A new network's features are much alike, and its running statistics are not yet the data's. So
 * until a run has settled, only features that are equal up to rounding count as collapsed. */
enum { SETTLING_STEPS = 100, FEWEST_JUDGED_STEPS = 20 };

/* As shares of the spread of features that fill the sphere. */
static const double EQUAL_SPREAD = 1e-7, COLLAPSED_SPREAD = 0.01;

static const double LOWEST_RANK = 2;
enum { FEWEST_DIMENSIONS = 32 }; /* for a low rank to mean anything */

static const double STUCK_WITHIN = 2e-3, ONE_READING_WITHIN = 1e-4; /* relative, but for 0 */

/* ---- What a recipe says ---- */

static bool is_one_of(const plait_recipe *r, const char *methods)
{
    const size_t length = strlen(r->method);
    for (const char *at = methods; *at; at += strspn(at, " ")) {
        const size_t word = strcspn(at, " ");
        if (word == length && strncmp(at, r->method, length) == 0)
            return true;
        at += word;
    }
    return false;
}

/* Among how many the loss has the network choose, or 0. DeepCluster and DeeperCluster are left out,
 * since they start each epoch at chance. */
static double choices(const plait_recipe *r)
{
    if (is_one_of(r, "simclr"))
        return 2 * (double)r->batch - 1;
    if (is_one_of(r, "infonce mocov3 clip"))
        return (double)r->batch;
    if (is_one_of(r, "moco densecl"))
        return own_value(r, "queue") + 1;
    if (is_one_of(r, "supervised"))
        return (double)r->classes;
    return own_value(r, "prototypes") + own_value(r, "codes");
}

double collapsed_loss(const plait_recipe *recipe)
{
    if (is_one_of(recipe, "byol simsiam"))
        return is_one_of(recipe, "byol") ? 0 : -1;
    const double scale = is_one_of(recipe, "mocov3") ? 4 * recipe->temperature : 1;
    return choices(recipe) > 1 ? scale * log(choices(recipe)) : NAN;
}

static bool has_taken(const plait_recipe *r, int64_t step, int64_t steps)
{
    const double warmup = r->warmup_steps ? (double)r->warmup_steps : r->warmup * (double)r->steps;
    return step >= steps && (double)step >= warmup;
}

/* ---- Symptoms ---- */

static double value_at(const history *past, const char *name, size_t position)
{
    const series *s = history_find(past, name);
    return s && position < s->count ? s->at[position].value : 0;
}

/* Without the terms that iBOT and DINOv2 add to DINO's loss. */
static double main_loss(const plait_recipe *r, const history *past, size_t position)
{
    return value_at(past, "loss", position) - value_at(past, "patch_loss", position) -
           own_value(r, "koleo_weight") * value_at(past, "koleo", position);
}

/* A healthy loss may start at that value, or pass through it, but does not stay. */
static bool is_stuck(const plait_recipe *r, const history *past, int64_t step)
{
    const series *loss = history_find(past, "loss");
    const double target = collapsed_loss(r);
    if (!loss || !has_taken(r, step, r->steps < SETTLING_STEPS ? r->steps : SETTLING_STEPS) ||
        step < FEWEST_JUDGED_STEPS)
        return false;
    const double within =
        (loss->count > 1 ? STUCK_WITHIN : ONE_READING_WITHIN) * fmax(fabs(target), 1);
    for (size_t i = loss->count; i--;) {
        if (!(fabs(main_loss(r, past, i) - target) <= within))
            return false;
        if (loss->at[i].step <= loss->at[loss->count - 1].step - SETTLING_STEPS)
            break;
    }
    return true;
}

/* ---- Words ---- */

PLAIT_PRINTF(3, 4) static void find(diagnosis *d, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(d->finding, sizeof d->finding, format, arguments);
    va_end(arguments);
    d->kind = kind;
}

PLAIT_PRINTF(2, 3) static void suspect(diagnosis *d, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (d->cause_count < MOST_CAUSES)
        vsnprintf(d->causes[d->cause_count++], sizeof *d->causes, format, arguments);
    va_end(arguments);
}

static void find_stuck(diagnosis *d, const plait_recipe *r)
{
    if (choices(r) > 1)
        find(d, "stuck",
             "The loss is stuck at %.4f, that of guessing among %.0f choices: the network is not "
             "telling images apart.",
             collapsed_loss(r), choices(r));
    else
        find(d, "stuck",
             "The loss is stuck at %.0f, its least: the heads give every image the same output, or "
             "the views do not differ.",
             collapsed_loss(r));
}

static void list_causes(diagnosis *d, const plait_recipe *r)
{
    if (strcmp(d->kind, "stuck") == 0)
        suspect(d, "lr, %g, is too high, or too low to learn anything", r->lr);
    else
        suspect(d, "lr, %g, or weight_decay, %g, is too high", r->lr, r->weight_decay);
    if (strcmp(d->kind, "non_finite") == 0)
        return;
    if (is_one_of(r, "byol moco mocov3 densecl pixpro msn dino ibot dinov2 esvit data2vec ijepa"))
        suspect(d, "momentum, %g, is too low, so the target follows the student too closely",
                r->momentum);
    if (own_value(r, "teacher_temperature") > 0)
        suspect(d, "teacher_temperature, %g, is not well below temperature, %g",
                own_value(r, "teacher_temperature"), r->temperature);
    else if (choices(r) > 1 && !is_one_of(r, "supervised beit"))
        suspect(d, "temperature, %g, is too high", r->temperature);
    if (own_value(r, "plain_heads") > 0)
        suspect(d, "plain_heads takes the BatchNorm out of the heads");
    suspect(d, "the images are blank or all alike, or augmentation leaves nothing of them");
}

diagnosis collapse_diagnose(const plait_recipe *recipe, const findings *found, const history *past)
{
    diagnosis d = {.early = !has_taken(recipe, found->step, SETTLING_STEPS)};
    const double full = 1 / sqrt((double)found->width);
    if (!found->finite)
        find(&d, "non_finite", "The encoder gives features that are not finite.");
    else if (found->spread < (d.early ? EQUAL_SPREAD : COLLAPSED_SPREAD) * full)
        find(&d, "constant",
             "The encoder gives every image nearly the same features: their spread is %.2g, where "
             "unrelated ones would have %.2g.",
             found->spread, full);
    else if (is_stuck(recipe, past, found->step))
        find_stuck(&d, recipe);
    else if (!d.early && found->highest_rank >= FEWEST_DIMENSIONS && found->rank < LOWEST_RANK)
        find(&d, "low_rank",
             "The features lie almost on a line: their effective rank is %.1f, of a possible "
             "%" PRId64 ".",
             found->rank, found->highest_rank);
    if (d.kind)
        list_causes(&d, recipe);
    return d;
}
