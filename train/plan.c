/* plait plan: draws up a method's or a workload's step, and shows it. */
#include "train/plan.h"

#include <string.h>

#include "train/commands.h"
#include "train/data/fit.h"
#include "train/merges.h"
#include "train/program.h"
#include "train/run.h"
#include "train/support.h"
#include "train/workloads/workload.h"

/* Some losses' workloads have their methods' names. */
static bool means_workload(const char *name, const settings *s)
{
    size_t position;
    if (!name || names_find("workload", name, workload_name, &position) != PLAIT_OK)
        return false;
    return s->workload || s->backward ||
           names_find("method", name, plait_method_name, &position) != PLAIT_OK;
}

static plait_status build_workload(plait_graph *graph, const char *name, settings *s)
{
    workload w;
    const plait_status status = workload_build(&w, name, s, graph);
    inputs_free(&w.inputs);
    return status;
}

static plait_status fit_data(settings *s)
{
    for (const key *k = key_at(0); k->name; k++)
        if (k->group == KEYS_SHAPE && settings_has(s, k))
            return plait_fail(PLAIT_E_ARGUMENT, "give data or the images' shape, not both");
    const dataset_options options = data_options_to_train(s);
    dataset *set;
    TRY(dataset_open(s->data, &options, &set));
    const plait_status status = data_fit_recipe(s, set);
    dataset_free(set);
    return status;
}

/* As in training, the tokenizer settles it. */
static plait_status fit_vocabulary(settings *s)
{
    plait_store *store;
    TRY(plait_store_new(0, &store));
    *s->init = '\0'; /* a plan reads no weights */
    const plait_status status = merges_choose(s, store);
    plait_store_free(store);
    return status;
}

static plait_status build_method(plait_graph *graph, const char *method, settings *s)
{
    size_t position;
    if (method)
        TRY(names_find("method or workload", method, method_or_workload_name, &position));
    if (s->workload)
        TRY(names_find("workload", method ? method : "", workload_name, &position));
    if (s->backward)
        return plait_fail(PLAIT_E_ARGUMENT, "backward is for workloads that are losses");
    TRY(run_choose_method(s, method));
    if (*s->data)
        TRY(fit_data(s));
    if (run_method(s).captioned)
        TRY(fit_vocabulary(s));
    run_fit_length(s, s->recipe.image_count);
    run_build_step(graph, &s->recipe);
    return PLAIT_OK;
}

plait_status plan_build_step(plait_graph *graph, const char *subject, settings *s)
{
    plait_graph_set_ranks(graph, (int)s->ranks);
    return (means_workload(subject, s) ? build_workload : build_method)(graph, subject, s);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static plait_status choose_target(const settings *s, const char **target)
{
    if (!*s->target) {
        /* There may be no GPU to ask for its architecture. */
        *target = starts_with(s->device, "cuda") ? "sm_90" : s->device;
        return PLAIT_OK;
    }
    if (strcmp(s->target, "cpu") != 0 && !starts_with(s->target, "sm_"))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "target is \"%.80s\", but must be cpu or an architecture such as sm_90",
                          s->target);
    *target = s->target;
    return PLAIT_OK;
}

static plait_status show(program *p, const char *subject, settings *s)
{
    plait_compile_options options = settings_compile_options(s);
    TRY(choose_target(s, &options.device));
    TRY(plan_build_step(p->graph, subject, s));
    TRY(plait_compile(p->graph, NULL, &options, &p->plan));
    if (plait_plan_warning(p->plan))
        warning("%s", plait_plan_warning(p->plan));
    if (*s->emit)
        TRY(plait_plan_emit(p->plan, s->emit));
    if (*s->standalone)
        TRY(plait_plan_standalone(p->plan, s->standalone, "step"));
    const char *dump;
    TRY(plait_plan_dump(p->plan, s->format, &dump));
    fputs(dump, stdout);
    return PLAIT_OK;
}

plait_status command_plan(const char *subject, settings *s)
{
    program p = {.graph = plait_graph_new()};
    const plait_status status = show(&p, subject, s);
    program_free(&p);
    return status;
}
