/* Which operations RandAugment and AutoAugment draw, and how strong. */
#include "ops/augment/operations.h"

enum { SUB_POLICIES = 25, POLICY_STEPS = 2, MAX_POLICY_LEVEL = 9 };

typedef struct {
    plait_image_operation operation;
    double probability;
    int level;
} policy_step;

#include "ops/augment/auto_policies.inc"

/* The ways in which a step can turn out, from which each sample picks one. */
typedef struct {
    int64_t count;
    struct {
        double operation, probability, magnitude, mirrored; /* the last is drawn half the time */
    } rows[SUB_POLICIES];
} menu;

/* `strength` is from 0 to 1. */
static double magnitude_at(plait_image_operation operation, double strength, plait_tensor images)
{
    const double farthest = 150.0 / 331;
    switch (operation) {
    case PLAIT_IMAGE_SHEAR_X:
    case PLAIT_IMAGE_SHEAR_Y:
        return 0.3 * strength;
    case PLAIT_IMAGE_TRANSLATE_X:
        return farthest * (double)plait_dim(images, COLUMN_AXIS) * strength;
    case PLAIT_IMAGE_TRANSLATE_Y:
        return farthest * (double)plait_dim(images, ROW_AXIS) * strength;
    case PLAIT_IMAGE_ROTATE:
        return 30 * strength;
    case PLAIT_IMAGE_POSTERIZE:
        return round(8 - 4 * strength);
    case PLAIT_IMAGE_SOLARIZE:
        return 1 - strength;
    default:
        return 0.9 * strength;
    }
}

static void add_row(menu *m, policy_step step, int max_level, plait_tensor images)
{
    const double magnitude = magnitude_at(step.operation, (double)step.level / max_level, images);
    m->rows[m->count].operation = step.operation;
    m->rows[m->count].probability = step.probability;
    m->rows[m->count].magnitude = magnitude;
    m->rows[m->count++].mirrored = step.operation <= PLAIT_IMAGE_SHARPNESS ? -magnitude : magnitude;
}

/* `choice` is a uniform that picks the row. */
static plait_tensor apply_menu(lottery l, plait_tensor levels, const menu *m, plait_tensor choice)
{
    const plait_tensor table =
        plait_constant(levels.graph, PLAIT_F64, PLAIT_SHAPE(m->count, 4), m->rows);
    const plait_tensor number = whole_below(choice, plait_like(choice, (double)m->count));
    const plait_tensor row = plait_gather(table, 0, plait_cast(number, PLAIT_I32));
    const plait_tensor u = draw_for(l, "operation", 2);
    const plait_tensor operation = plait_where(plait_less(column_of(u, 0), column_of(row, 1)),
                                               column_of(row, 0), plait_like(u, 0));
    const plait_tensor magnitude =
        plait_where(chance(column_of(u, 1), 0.5), column_of(row, 3), column_of(row, 2));
    return apply_operation(levels, plait_cast(operation, PLAIT_I32), magnitude);
}

static plait_tensor rand_augment(lottery l, plait_tensor levels, const plait_augment_options *o)
{
    menu m = {0};
    for (plait_image_operation operation = 0; operation < PLAIT_IMAGE_INVERT; operation++)
        add_row(&m, (policy_step){operation, 1, o->level}, MAX_LEVEL, levels);
    for (int i = 0; i < o->operations; i++)
        levels = apply_menu(l, levels, &m, draw_for(l, "choice", 1));
    return levels;
}

static plait_tensor auto_augment(lottery l, plait_tensor levels, plait_auto_kind kind)
{
    const plait_tensor choice = draw_for(l, "choice", 1);
    for (int step = 0; step < POLICY_STEPS; step++) {
        menu m = {0};
        for (int i = 0; i < SUB_POLICIES; i++)
            add_row(&m, auto_policies[kind - PLAIT_AUTO_IMAGENET][i][step], MAX_POLICY_LEVEL,
                    levels);
        levels = apply_menu(l, levels, &m, choice);
    }
    return levels;
}

plait_tensor apply_automatic(lottery l, plait_tensor levels, const plait_augment_options *options)
{
    l.dtype = PLAIT_F64;
    return options->automatic == PLAIT_AUTO_RANDOM ? rand_augment(l, levels, options)
                                                   : auto_augment(l, levels, options->automatic);
}
