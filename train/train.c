/* plait train: makes a run ready, anew or from its checkpoint, and hands it to the loop. Of several
 * ranks, only the leader touches the folder or prints. */
#include <inttypes.h>

#include "train/commands.h"
#include "train/data/fit.h"
#include "train/merges.h"
#include "train/preview.h"
#include "train/ranks.h"
#include "train/run/checkpoint.h"
#include "train/run/folder.h"
#include "train/run/loop.h"
#include "train/run/resume.h"
#include "train/run/stop.h"
#include "train/settings/own.h"
#include "train/settings/shared.h"
#include "train/support.h"
#include "train/weights.h"

typedef struct {
    training t;
    run_folder folder;
    dataset *test; /* only for a classifier, and if the data has one */
    int64_t saved; /* the step of the checkpoint that was loaded */
} job;

/* ---- The folder and the settings ---- */

static plait_status open_new(job *run, const char *method)
{
    settings *s = run->t.s;
    TRY(run_choose_method(s, method));
    TRY(settings_require(s, "data"));
    TRY(settings_require(s, "out"));
    TRY(run_claim(&run->folder, s->out));
    if (run_exists(s->out) && !s->force)
        return plait_fail(PLAIT_E_IO,
                          "%s already holds a run; continue it with --resume, replace it with "
                          "--force, or choose another --out",
                          s->out);
    return PLAIT_OK;
}

/* The checkpoint comes first: if a later release wrote it, the config may be unreadable too. */
static plait_status open_old(job *run, const char *method)
{
    settings *s = run->t.s;
    TRY(settings_require(s, "out"));
    TRY(run_claim(&run->folder, s->out));
    TRY(checkpoint_load(s->out, &run->t.program.store, &run->saved));
    TRY(resume_settings(s, method));
    return settings_require(s, "data");
}

static plait_status open_run(job *run, const char *method)
{
    settings *s = run->t.s;
    if (ranks_leading()) {
        TRY((s->resume ? open_old : open_new)(run, method));
        TRY(run_note_pending(&run->folder, s));
    }
    TRY(ranks_share(&run->saved, sizeof run->saved));
    TRY(settings_follow_leader(s));
    return ranks_leading() ? PLAIT_OK : run_choose_method(s, method);
}

/* ---- The data ---- */

/* Of the whole first batch. */
static plait_status write_preview(const training *t)
{
    loader *batches;
    const image_batch *first;
    TRY(loader_open(t->set, t->s->recipe.batch, t->s->seed, &batches));
    plait_status status = loader_fetch(batches, 0, &first);
    if (status == PLAIT_OK && (status = preview_write(t->s, first)) == PLAIT_OK)
        printf("the preview is in %s\n", t->s->preview);
    loader_close(batches);
    return status;
}

static plait_status read_data(job *run)
{
    training *t = &run->t;
    settings *s = t->s;
    const dataset_options options = data_options_to_train(s);
    TRY(dataset_open(s->data, &options, &t->set));
    if (ranks_leading() && run_method(s).classifies && dataset_has_test(s->data))
        TRY(data_open_test(s, t->set, &run->test));
    TRY(data_fit_recipe(s, t->set));
    run_fit_length(s, dataset_count(t->set));
    if (ranks_leading() && run->saved != NO_CHECKPOINT)
        TRY(checkpoint_compare(t->program.store, s, t->set));
    return ranks_leading() && *s->preview ? write_preview(t) : PLAIT_OK;
}

static plait_status divide_data(training *t)
{
    char text[64];
    snprintf(text, sizeof text, "%" PRId64 " images with the fingerprint %016" PRIx64,
             dataset_count(t->set), ranks_count() > 1 ? dataset_fingerprint(t->set) : 0);
    TRY(ranks_match("the data", text));
    return loader_open_share(t->set, t->s->recipe.batch, t->s->seed, ranks_own(), ranks_count(),
                             &t->batches);
}

/* ---- The step ---- */

static plait_status share_weights(training *t)
{
    if (!ranks_leading())
        TRY(plait_store_new(t->s->seed, &t->program.store));
    return ranks_share_store(t->program.store);
}

static plait_status compile_new(training *t)
{
    if (ranks_leading())
        TRY(weights_prepare(&t->program, t->s));
    TRY(settings_follow_leader(t->s));
    TRY(settings_default_recipe(t->s));
    run_fit_length(t->s, dataset_count(t->set));
    run_build_step(t->program.graph, &t->s->recipe);
    if (ranks_leading()) {
        TRY(weights_start(&t->program, t->s));
        TRY(checkpoint_label(t->program.store, t->s, t->set));
    }
    TRY(share_weights(t));
    return program_compile(&t->program, t->s);
}

/* Compiling would give a state that the checkpoint lacks its initial value, in silence. */
static plait_status compile_old(training *t)
{
    TRY(share_weights(t));
    const size_t loaded = plait_store_count(t->program.store);
    run_build_step(t->program.graph, &t->s->recipe);
    TRY(program_compile(&t->program, t->s));
    const char *lacking = plait_store_name(t->program.store, loaded);
    if (lacking)
        return plait_fail(PLAIT_E_FORMAT, "cannot resume %s: its checkpoint lacks %s", t->s->out,
                          lacking);
    return PLAIT_OK;
}

static plait_status compile(job *run)
{
    training *t = &run->t;
    t->program.graph = plait_graph_new();
    plait_graph_set_ranks(t->program.graph, ranks_count());
    return run->saved == NO_CHECKPOINT ? compile_new(t) : compile_old(t);
}

static plait_status prepare_captions(training *t)
{
    TRY(merges_tokenizer(t->s, t->program.store, &t->tokenizer));
    TRY(loader_tokenize(t->batches, t->tokenizer, own_whole(&t->s->recipe, "context")));
    return ranks_leading() ? warn_of_cut_captions(t->s, t->tokenizer, t->set) : PLAIT_OK;
}

/* ---- The run ---- */

static void announce_captions(const training *t)
{
    printf("captions: such as \"%s\", in %" PRId64 " tokens from a vocabulary of %" PRId64 "\n",
           dataset_draw_caption(t->set, 0, t->s->seed, 0), own_whole(&t->s->recipe, "context"),
           plait_tokenizer_vocabulary(t->tokenizer));
}

static void announce_precision(const training *t)
{
    const plait_precision chosen = plait_plan_precision(t->program.plan);
    const bool narrowed =
        t->s->recipe.precision == PLAIT_PRECISION_AUTO && chosen != PLAIT_PRECISION_F32;
    printf("precision: %s%s\n", plait_precision_name(chosen),
           narrowed ? ", the default on this device; --precision f32 turns it off" : "");
}

static void announce(const job *run)
{
    const training *t = &run->t;
    const plait_recipe *r = &t->s->recipe;
    printf("%s with %s on %s: %" PRId64 " steps of %" PRId64 " from %" PRId64 " images of %" PRId64
           " x %" PRId64 " x %" PRId64 "\n",
           r->method, r->backbone, plait_plan_device(t->program.plan), r->steps, r->batch,
           dataset_count(t->set), r->channels, r->height, r->width);
    printf("device: %s\n", plait_plan_device_detail(t->program.plan));
    if (ranks_count() > 1)
        printf("ranks: %d, each with %" PRId64 " of a step's images\n", ranks_count(),
               r->batch / ranks_count());
    announce_precision(t);
    if (t->tokenizer)
        announce_captions(t);
    if (run->saved == r->steps)
        printf("the run has taken all its steps\n");
    else if (run->saved != NO_CHECKPOINT)
        printf("resuming after step %" PRId64 "\n", run->saved);
    else if (t->s->resume)
        printf("there is no checkpoint yet, so the run starts at step 1\n");
    fflush(stdout);
}

static plait_status test_classifier(job *run)
{
    training *t = &run->t;
    const plait_compile_options options = loop_side_options(t);
    double percent;
    TRY(data_accuracy(&t->s->recipe, t->program.store, &options, run->test, &percent));
    return record_accuracy(&t->record, percent);
}

static plait_status begin(job *run)
{
    training *t = &run->t;
    if (*t->s->trace) /* a bad path is found now */
        TRY(plait_plan_trace(t->program.plan, t->s->trace));
    TRY(monitor_open(&t->watch, t->s, &t->program, t->set));
    stop_listen();
    TRY(run_begin(&run->folder, t->s));
    TRY(record_open(&t->record, t->s, t->program.store, t->watch, run->saved));
    announce(run);
    return PLAIT_OK;
}

static plait_status conclude(job *run)
{
    const training *t = &run->t;
    char weights[PATH_MAX];
    TRY(join_path(weights, t->s->out, RUN_WEIGHTS));
    printf("trained for %.1f s; the weights are in %s\n", seconds_now() - t->record.meter.started,
           weights);
    return run->test ? test_classifier(run) : PLAIT_OK;
}

static plait_status train(job *run, const char *method)
{
    TRY(open_run(run, method));
    TRY(read_data(run));
    TRY(divide_data(&run->t));
    TRY(compile(run));
    if (run_method(run->t.s).captioned)
        TRY(prepare_captions(&run->t));
    if (ranks_leading())
        TRY(begin(run));
    else
        stop_listen();
    warnings_mute(false); /* from here on, a rank meets files that no other does */
    TRY(ranks_agree(PLAIT_OK));
    TRY(loop_run(&run->t, run->saved));
    return ranks_leading() ? conclude(run) : PLAIT_OK;
}

static plait_status only_preview(job *run, const char *method)
{
    TRY(run_choose_method(run->t.s, method));
    TRY(settings_require(run->t.s, "data"));
    return read_data(run);
}

static plait_status list_methods(void)
{
    for (size_t i = 0; plait_method_name(i); i++)
        puts(plait_method_name(i));
    return PLAIT_OK;
}

plait_status command_train(const char *subject, settings *s)
{
    const bool previews = *s->preview && !*s->out && !s->resume;
    if ((s->list || previews) && !ranks_leading())
        return PLAIT_OK;
    if (s->list)
        return list_methods();
    job run = {.t.s = s, .saved = NO_CHECKPOINT};
    plait_status status =
        previews ? only_preview(&run, subject) : ranks_agree(train(&run, subject));
    record_close(&run.t.record, status);
    status = run_release(&run.folder, status);
    monitor_close(run.t.watch);
    program_free(&run.t.program);
    loader_close(run.t.batches);
    plait_tokenizer_free(run.t.tokenizer);
    dataset_free(run.t.set);
    dataset_free(run.test);
    return status;
}
