/* Cross-entropy from a teacher's probabilities over prototypes to a student's. */
#include "ops/clustering/prototypes.h"
#include "ops/losses/parts.h"

static plait_tensor row_sums(plait_tensor x)
{
    return plait_sum(x, PLAIT_AXES(-1));
}

static bool accept_dino(plait_scope scope, plait_dino_loss_options *o,
                        const plait_dino_loss_options *given, int64_t prototypes)
{
    *o = *PLAIT_DINO_LOSS();
    if (!accept_options(scope, o, given) || !accept_prototype_count(scope, prototypes) ||
        !accept_positive(scope, PLAIT_E_TEMPERATURE, "student_temperature",
                         o->student_temperature) ||
        !accept_positive(scope, PLAIT_E_TEMPERATURE, "teacher_temperature", o->teacher_temperature))
        return false;
    return !is_given(o->centre) ||
           (accept_floats(scope, "centre", o->centre, 1, 1) &&
            accept_same_shape(scope, "centre", o->centre, "the prototypes",
                              plait_iota(scope.graph, PLAIT_I64, prototypes)));
}

/* ---- From scores ---- */

/* The parts of softmax(scores * factor), whose logits are at most 0. */
typedef struct {
    plait_tensor logits, odds, total;
} softmax_parts;

static softmax_parts split_softmax(plait_tensor scores, plait_tensor factor)
{
    const plait_tensor peak = plait_reduce_max(scores, PLAIT_AXES(-1));
    const plait_tensor logits = plait_mul(plait_sub(scores, peak), factor);
    const plait_tensor odds = plait_exp(logits);
    return (softmax_parts){logits, odds, row_sums(odds)};
}

/* The student's probabilities less the teacher's, with all that is constant in a row taken out. */
static void dino_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                          plait_tensor *dxs)
{
    (void)inputs;
    const plait_tensor odds = saved[0], total = saved[1], factor = plait_mul(dy, saved[4]);
    const plait_tensor teacher_odds = saved[2], teacher_total = saved[3];
    dxs[0] = plait_fma(odds, plait_div(factor, total),
                       plait_mul(teacher_odds, plait_div(plait_neg(factor), teacher_total)));
}

plait_tensor plait_dino_loss(plait_tensor student, plait_tensor teacher,
                             const plait_dino_loss_options *options)
{
    const plait_scope scope = loss_scope(student);
    plait_dino_loss_options o;
    if (!accept_floats(scope, "student", student, 2, 2) ||
        !accept_floats(scope, "teacher", teacher, 2, 2) ||
        !accept_same_shape(scope, "teacher", teacher, "student", student) ||
        !accept_dino(scope, &o, options, plait_dim(student, 1)))
        return poisoned(scope);

    const plait_tensor factor = plait_like(student, 1 / o.student_temperature);
    const softmax_parts s = split_softmax(student, factor);
    const softmax_parts t =
        split_softmax(is_given(o.centre) ? plait_sub(teacher, o.centre) : teacher,
                      sharpness(scope, o.teacher_temperature, o.schedule, teacher));
    const plait_tensor expected = plait_div(row_sums(plait_mul(t.odds, s.logits)), t.total);
    const plait_tensor losses = plait_label(plait_sub(plait_log(s.total), expected), scope);
    const plait_gradient_rule rule = {
        dino_backward, {student}, {s.odds, s.total, t.odds, t.total, factor}};
    return plait_batch_mean(plait_custom_gradient(losses, &rule), PLAIT_ALL_AXES);
}

/* ---- From features ---- */

plait_tensor plait_prototype_targets(plait_tensor teacher, plait_tensor teacher_prototypes,
                                     plait_tensor student_prototypes,
                                     const plait_dino_loss_options *options)
{
    const plait_scope scope = loss_scope(teacher);
    plait_dino_loss_options o;
    if (!accept_prototypes(scope, teacher, teacher_prototypes) ||
        !accept_floats(scope, "student_prototypes", student_prototypes, 2, 2) ||
        !accept_same_shape(scope, "student_prototypes", student_prototypes, "teacher_prototypes",
                           teacher_prototypes) ||
        !accept_dino(scope, &o, options, plait_dim(teacher_prototypes, 0)))
        return poisoned(scope);

    const plait_tensor factor = sharpness(scope, o.teacher_temperature, o.schedule, teacher);
    plait_attention_options attention = *PLAIT_ATTENTION(.scale = 1);
    if (is_given(o.centre))
        attention.bias = plait_stop_gradient(plait_mul(o.centre, plait_neg(factor)));
    const plait_tensor queries = plait_stop_gradient(plait_mul(as_matrix(teacher), factor));
    const plait_tensor targets =
        plait_attention(plait_label(queries, scope), plait_stop_gradient(teacher_prototypes),
                        student_prototypes, &attention);
    return plait_reshape(targets, plait_shape_of(teacher));
}

plait_tensor plait_prototype_losses(plait_tensor student, plait_tensor prototypes,
                                    plait_tensor targets, double temperature)
{
    const plait_scope scope = loss_scope(student);
    if (!accept_prototypes(scope, student, prototypes) ||
        !accept_floats(scope, "targets", targets, 1, PLAIT_MAX_AXES) ||
        !accept_same_shape(scope, "targets", targets, "student", student) ||
        !accept_positive(scope, PLAIT_E_TEMPERATURE, "temperature", temperature))
        return poisoned(scope);

    const plait_tensor queries = plait_label(plait_scale(student, 1 / temperature), scope);
    const plait_tensor log_totals =
        plait_attention_lse(as_matrix(queries), prototypes, PLAIT_ATTENTION(.scale = 1));
    return plait_sub(plait_reshape(log_totals, one_per_row(student)),
                     row_sums(plait_mul(queries, targets)));
}

/* A loss is linear in its target, so each view is scored once, on the mean of its targets. */
plait_tensor plait_multi_crop_loss(plait_tensor student, plait_tensor prototypes,
                                   plait_tensor targets, double temperature)
{
    const plait_scope scope = loss_scope(student);
    if (!accept_floats(scope, "student", student, 3, 3) ||
        !accept_floats(scope, "targets", targets, 3, 3))
        return poisoned(scope);
    const int64_t views = plait_dim(student, 0), globals = plait_dim(targets, 0);
    if (!accept_at_least(scope, PLAIT_E_CROP_COUNT, "the number of views", (double)views,
                         fmax(2, (double)globals)) ||
        !accept_same_shape(scope, "targets", targets, "the student's global views",
                           plait_slice(student, 0, 0, globals, 1)))
        return poisoned(scope);

    const plait_tensor view = plait_iota(scope.graph, PLAIT_I64, views);
    const plait_tensor is_global =
        cast_like(plait_less(view, plait_like(view, (double)globals)), student);
    const plait_tensor pairs =
        plait_reshape(affine(is_global, -1, (double)globals), PLAIT_SHAPE(views, 1, 1));
    const plait_tensor others =
        plait_sub(plait_sum(targets, PLAIT_AXES(0)), plait_pad(targets, 0, 0, views - globals));
    const plait_tensor mean = plait_div(others, plait_max(pairs, plait_like(pairs, 1)));
    const plait_tensor losses = plait_prototype_losses(student, prototypes, mean, temperature);
    return plait_scale(plait_batch_mean(plait_mul(losses, pairs), PLAIT_ALL_AXES),
                       (double)views / ((double)globals * (double)(views - 1)));
}
