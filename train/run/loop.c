/* Ranks agree before each step that all can take it, so all have always started the same steps.
 * That waits for hosts, and not for their GPUs. Between steps only the leader has work: it logs,
 * measures and saves by its own clock, while the others wait for the next agreement. */
#include "train/run/loop.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "train/ranks.h"
#include "train/run/checkpoint.h"
#include "train/run/stop.h"
#include "train/support.h"

/* The steps that a GPU has queued behind the one whose loss is awaited, so that it never idles. */
enum { GPU_LEAD = 2 };

/* Steps count from 1. One is finished when its loss is known and its lines are written. */
typedef struct {
    training *t;
    int64_t first, started, finished;
    bool diverged; /* the loss of the last finished step is not finite */
    struct {
        int64_t step;
        double seconds, waited;
    } measured;
} loop;

plait_compile_options loop_side_options(const training *t)
{
    plait_compile_options options = settings_compile_options(t->s);
    options.trace_steps = 0;
    options.hooks = stop_hooks();
    options.group = ranks_group();
    return options;
}

static bool logs(const training *t, int64_t step)
{
    return ranks_leading() && record_logs(&t->record, step);
}

static const char *metric_name(const training *t, size_t position)
{
    return plait_method_metric(t->s->recipe.method, position);
}

/* ---- Starting a step ---- */

static plait_status start_epoch(training *t, int64_t epoch)
{
    const plait_compile_options options = loop_side_options(t);
    const plait_image_source images = dataset_source(t->set);
    TRY(ranks_agree(PLAIT_OK));
    return plait_recipe_start_epoch(&t->s->recipe, t->program.store, &images, epoch, &options,
                                    loader_shuffle(t->batches, epoch));
}

static plait_status feed(training *t, plait_plan *plan, int64_t step)
{
    const image_batch *images;
    TRY(loader_fetch(t->batches, step - 1, &images));
    return batch_bind(images, plan);
}

static plait_status launch(training *t, int64_t step)
{
    TRY(plait_plan_step(t->program.plan));
    TRY(plait_plan_post(t->program.plan, "loss"));
    for (size_t i = 0; logs(t, step) && metric_name(t, i); i++)
        TRY(plait_plan_post(t->program.plan, metric_name(t, i)));
    return PLAIT_OK;
}

static plait_status start_step(loop *l)
{
    training *t = l->t;
    const int64_t step = l->started + 1, epoch_steps = loader_epoch_steps(t->batches);
    if (l->started == l->first || l->started % epoch_steps == 0)
        TRY(start_epoch(t, l->started / epoch_steps));
    TRY(ranks_agree(feed(t, t->program.plan, step)));
    TRY(ranks_exit_on(launch(t, step)));
    l->started = step;

    const int64_t taken = step - l->first;
    const bool traced =
        taken == 1 + TRACED_STEPS || (step == t->s->recipe.steps && taken <= TRACED_STEPS);
    return traced && *t->s->trace && ranks_leading()
               ? plait_plan_trace(t->program.plan, t->s->trace)
               : PLAIT_OK;
}

/* ---- Finishing it ---- */

static plait_status collect_figures(const training *t, json_t *figures)
{
    for (size_t i = 0; metric_name(t, i); i++) {
        double value;
        TRY(plait_plan_collect(t->program.plan, metric_name(t, i), &value, sizeof value));
        json_object_set_new(figures, metric_name(t, i), json_real(value)); /* unless it is NaN */
    }
    return PLAIT_OK;
}

static plait_status log_step(training *t, int64_t step, double loss)
{
    json_t *figures = record_logs(&t->record, step) ? json_object() : NULL;
    const plait_status status =
        record_logs(&t->record, step) ? collect_figures(t, figures) : PLAIT_OK;
    if (status == PLAIT_OK)
        return record_step(&t->record, step, (step - 1) / loader_epoch_steps(t->batches) + 1, loss,
                           figures);
    json_decref(figures);
    return status;
}

static void restart_clock(loop *l, int64_t step)
{
    l->measured.step = step;
    l->measured.seconds = seconds_now();
    l->measured.waited = loader_waited(l->t->batches);
}

static plait_status measure(loop *l, int64_t step, double loss)
{
    const monitor_pace pace = {.images = (step - l->measured.step) * l->t->s->recipe.batch,
                               .seconds = seconds_now() - l->measured.seconds,
                               .waiting = loader_waited(l->t->batches) - l->measured.waited};
    TRY(record_measurement(&l->t->record, step, loss, pace));
    restart_clock(l, step);
    return PLAIT_OK;
}

static plait_status write_step(loop *l, int64_t step, double loss)
{
    training *t = l->t;
    TRY(log_step(t, step, loss));
    if (monitor_due(t->watch, step) && (isfinite(loss) || !plait_store_check(t->program.store)))
        TRY(measure(l, step, loss));
    return PLAIT_OK;
}

static plait_status finish_step(loop *l)
{
    const int64_t step = l->finished + 1;
    double loss;
    TRY(ranks_exit_on(plait_plan_collect(l->t->program.plan, "loss", &loss, sizeof loss)));
    if (ranks_leading())
        TRY(write_step(l, step, loss));
    l->finished = step;
    l->diverged = !isfinite(loss);
    if (l->diverged)
        return plait_fail(PLAIT_E_NON_FINITE, "the loss of step %" PRId64 " is %s", step,
                          isnan(loss) ? "NaN" : "infinite");
    return PLAIT_OK;
}

static plait_status finish_until(loop *l, int64_t step)
{
    while (l->finished < step)
        TRY(finish_step(l));
    return PLAIT_OK;
}

/* Whatever reads or changes the store between steps waits for all that were started. */
static plait_status catch_up(loop *l)
{
    training *t = l->t;
    const int64_t step = l->started;
    const bool saves = ranks_leading() && record_checkpoint_due(&t->record, step);
    const bool waits = saves || (ranks_leading() && monitor_due(t->watch, step)) ||
                       step % loader_epoch_steps(t->batches) == 0 || !program_on_gpu(&t->program);
    TRY(finish_until(l, waits ? step : step - GPU_LEAD));
    return saves ? record_checkpoint(&t->record, step, false) : PLAIT_OK;
}

static plait_status take_steps(loop *l)
{
    const int64_t steps = l->t->s->recipe.steps;
    plait_status status = PLAIT_OK;
    while (l->started < steps && !stop_signal() && (status = start_step(l)) == PLAIT_OK)
        TRY(catch_up(l));
    const error_text cause = last_error_copy();
    TRY(finish_until(l, l->started));
    /* Also after a failure, since Ctrl-C reaches any compiler that is running. */
    if (stop_signal() && l->finished < steps)
        return plait_fail(PLAIT_E_CANCELLED, "stopped by %s", stop_signal_name());
    return status == PLAIT_OK ? status : plait_fail(status, "%s", cause.text);
}

/* ---- Ending ---- */

/* Whether the store is that of the last finished step. */
static bool is_settled(const loop *l)
{
    plait_store *store = l->t->program.store;
    int64_t step = -1;
    if (l->diverged)
        return run_rewind(store, l->finished) == PLAIT_OK;
    return plait_store_read(store, "step", &step, sizeof step) == PLAIT_OK && step == l->finished;
}

/* Whatever ended the run, the steps so far are worth keeping. */
static plait_status save(const loop *l, plait_status status)
{
    record *r = &l->t->record;
    const error_text cause = last_error_copy();
    if (r->tried == l->finished || (status != PLAIT_OK && !is_settled(l)))
        return status == PLAIT_OK ? status : plait_fail(status, "%s", cause.text);
    const plait_status saving = record_checkpoint(r, l->finished, l->diverged);
    if (status == PLAIT_OK)
        return saving;
    if (saving == PLAIT_OK)
        return plait_fail(status, "%s", cause.text);
    return plait_fail(status == PLAIT_E_CANCELLED ? saving : status, "%s. %s", cause.text,
                      plait_last_error());
}

static bool meets_nan(plait_plan *watchful)
{
    const plait_status status = plait_plan_step(watchful);
    if (status != PLAIT_E_NON_FINITE) /* which all ranks get */
        ranks_exit_on(status);
    return status == PLAIT_E_NON_FINITE;
}

/* Takes the rejected step again, with every node watched. It comes after saving, since such a plan
 * is larger and slow to compile. */
static plait_status locate_nan(const loop *l)
{
    training *t = l->t;
    const error_text cause = last_error_copy();
    plait_compile_options options = loop_side_options(t);
    options.find_nan = true;
    options.memory = 0;
    if (ranks_leading())
        printf("the loss is not finite; looking for the first NaN\n");
    fflush(stdout);
    plait_plan *plan = NULL;
    const bool found =
        ranks_settle(run_rewind(t->program.store, l->finished - 1)) == PLAIT_OK &&
        plait_compile(t->program.graph, t->program.store, &options, &plan) == PLAIT_OK &&
        ranks_settle(feed(t, plan, l->finished)) == PLAIT_OK && meets_nan(plan);
    plait_fail(PLAIT_E_NON_FINITE, "%s%s%s", cause.text, found ? "; " : "",
               found ? plait_last_error() : "");
    plait_plan_free(plan);
    return PLAIT_E_NON_FINITE;
}

/* As one word of a shell's. */
static const char *quote(const char *text, char quoted[static 4 * PATH_MAX + 3])
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./";
    if (!text[strspn(text, plain)])
        return text;
    char *end = stpcpy(quoted, "'");
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    stpcpy(end, "'");
    return quoted;
}

static const char *way_on(const loop *l, plait_status status)
{
    if (status == PLAIT_E_CANCELLED)
        return "to continue";
    if (status != PLAIT_E_NON_FINITE)
        return "once the cause is mended, to continue";
    return l->t->record.saved == l->finished
               ? "it has the last good weights. To go on without that batch"
               : "to go on from there";
}

static plait_status advise(const loop *l, plait_status status)
{
    const record *r = &l->t->record;
    char quoted[4 * PATH_MAX + 3];
    if (status == PLAIT_E_NON_FINITE)
        plait_fail(status, "%s. A new run with a lower lr%s may avoid it", plait_last_error(),
                   r->saved == l->finished ? "" : " or check_gradients=true");
    if (r->saved == NO_CHECKPOINT)
        return plait_fail(status, "%s. The run has no checkpoint yet", plait_last_error());
    return plait_fail(
        status, "%s. The checkpoint of step %" PRId64 " is kept; %s: plait train --resume --out %s",
        plait_last_error(), r->saved, way_on(l, status), quote(r->s->out, quoted));
}

plait_status loop_run(training *t, int64_t saved)
{
    const int64_t first = saved == NO_CHECKPOINT ? 0 : saved;
    loop l = {.t = t, .first = first, .started = first, .finished = first};
    restart_clock(&l, first);
    plait_status status = ranks_settle(take_steps(&l));
    if (ranks_leading()) {
        progress_break(&t->record.meter);
        status = save(&l, status);
    }
    bool searches = l.diverged && t->record.saved == l.finished;
    TRY(ranks_share(&searches, sizeof searches));
    if (searches)
        status = locate_nan(&l);
    return status == PLAIT_OK || !ranks_leading() ? status : advise(&l, status);
}
