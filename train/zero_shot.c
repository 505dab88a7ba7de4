#include "train/zero_shot.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/fit.h"
#include "train/data/prompts.h"
#include "train/data/source.h"
#include "train/merges.h"
#include "train/quote.h"
#include "train/run/folder.h"
#include "train/settings/own.h"
#include "train/staged.h"
#include "train/support.h"
#include "train/weights.h"

typedef struct {
    settings *s;
    program model; /* it has no plan */
    plait_tokenizer *tokenizer;
    dataset *set;
    bool labelled, tests; /* the latter if the set is the data's test part */
    class_prompts *prompts;
    int32_t *tokens, *labels; /* of the prompts */
    int32_t *classes;         /* of the images, among the prompts' */
    staged_file table;
} classification;

/* ---- The model ---- */

static plait_status read_run(classification *c, const char *folder)
{
    if (*c->s->merges)
        return plait_fail(PLAIT_E_ARGUMENT, "a run has its own merges; leave out --merges");
    TRY(run_read_recipe(c->s, folder));
    if (!run_method(c->s).captioned)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s is a run of %s, which has no text encoder; --zero-shot needs clip",
                          folder, c->s->recipe.method);
    TRY(plait_store_new(0, &c->model.store));
    return run_read_weights(c->model.store, folder);
}

/* ---- The images and the prompts ---- */

static plait_status read_data(classification *c)
{
    settings *s = c->s;
    dataset_options options;
    TRY(data_options_as_trained(s, c->model.store, &options));
    options.split =
        !settings_given(s, "split") && dataset_has_test(s->data) ? SPLIT_TEST : s->split;
    TRY(dataset_open(s->data, &options, &c->set));
    c->tests = options.split == SPLIT_TEST;
    for (int64_t i = 0; i < dataset_count(c->set) && !s->unlabelled; i++)
        c->labelled |= dataset_label(c->set, i) != NO_LABEL;
    if (!c->labelled && s->json && !*s->out)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "images without labels have no score; with --json, give --out F.csv for "
                          "their classes");
    return data_fit_recipe(s, c->set);
}

static plait_status read_prompts(classification *c)
{
    const settings *s = c->s;
    const plait_status status =
        prompts_read(s->zero_shot, s->templates, c->labelled ? c->set : NULL, &c->prompts);
    if (status == PLAIT_E_CLASSES && c->labelled)
        return plait_fail(status, "%s. To ignore the data's labels, give --unlabelled",
                          plait_last_error());
    TRY(status);
    const int32_t classes = classes_count(&c->prompts->classes), strangers = c->prompts->strangers;
    char example[NAME_MAX + 1];
    snprintf(example, sizeof example, "%s", classes_name(&c->prompts->classes, classes - 1));
    if (classes < 2)
        return plait_fail(PLAIT_E_CLASSES, "%s has only one class to choose from", s->zero_shot);
    if (c->labelled && strangers)
        warning("%s lacks %" PRId32 " of the classes of %s, such as \"%s\"; an image that gets one "
                "counts as wrong",
                s->data, strangers, s->zero_shot, make_printable(example));
    return PLAIT_OK;
}

static plait_status tokenize_prompts(classification *c)
{
    const int64_t context = own_whole(&c->s->recipe, "context");
    const caption_store *texts = &c->prompts->texts;
    c->tokens = calloc(texts->count, (size_t)context * sizeof *c->tokens);
    c->labels = calloc(texts->count, sizeof *c->labels);
    if (!c->tokens || !c->labels)
        return plait_fail(PLAIT_E_MEMORY, "no room for %zu prompts", texts->count);
    TRY(merges_tokenizer(c->s, c->model.store, &c->tokenizer));
    cut_tally tally = {0};
    for (int32_t label = 0; label < classes_count(&c->prompts->classes); label++) {
        const caption_list list = captions_of(texts, label);
        for (int64_t i = 0; i < list.count; i++) {
            c->labels[tally.texts] = label;
            TRY(tokenize_counting(c->s, c->tokenizer, caption_at(list, i),
                                  c->tokens + tally.texts * context, &tally));
        }
    }
    if (tally.cut)
        warning("%" PRId64 " of the %" PRId64 " prompts are cut short: they need up to %" PRId64
                " tokens, and the model reads %" PRId64,
                tally.cut, tally.texts, tally.longest, context);
    return PLAIT_OK;
}

/* A weight that the store lacked has been initialised, in silence. */
static plait_status classify(classification *c)
{
    plait_store *store = c->model.store;
    const size_t loaded = plait_store_count(store);
    const plait_compile_options options = settings_compile_options(c->s);
    const plait_image_source images = dataset_source(c->set);
    if (!(c->classes = calloc((size_t)images.count, sizeof *c->classes)))
        return plait_fail(PLAIT_E_MEMORY, "no room for the classes of %" PRId64 " images",
                          images.count);
    const plait_texts *prompts = PLAIT_TEXTS(.count = (int64_t)c->prompts->texts.count,
                                             .tokens = c->tokens, .labels = c->labels);
    TRY(plait_recipe_zero_shot(&c->s->recipe, store, &images, prompts, &options, c->classes));
    for (size_t i = loaded; plait_store_name(store, i); i++)
        if (strchr(plait_store_name(store, i), '.'))
            return plait_fail(PLAIT_E_FORMAT, "the weights lack %s", plait_store_name(store, i));
    return dataset_drop_damaged(c->set, c->classes, sizeof *c->classes);
}

/* ---- The results ---- */

static void write_classes(const classification *c, FILE *out)
{
    fputs(c->labelled ? "name,class,label\n" : "name,class\n", out);
    for (int64_t i = 0; i < dataset_count(c->set); i++) {
        char name[PATH_MAX];
        const int32_t label = dataset_label(c->set, i);
        quote_csv(out, dataset_name(c->set, i, name));
        fputc(',', out);
        quote_csv(out, classes_name(&c->prompts->classes, c->classes[i]));
        if (c->labelled) {
            fputc(',', out);
            quote_csv(out, label == NO_LABEL ? "" : dataset_class_name(c->set, label));
        }
        fputc('\n', out);
    }
}

static plait_status print_score(const classification *c)
{
    int64_t scored = 0, right = 0;
    for (int64_t i = 0; i < dataset_count(c->set) && c->labelled; i++) {
        const int32_t label = dataset_label(c->set, i);
        scored += label != NO_LABEL;
        right += label != NO_LABEL && c->classes[i] == c->prompts->of_label[label];
    }
    const double percent = scored ? 100 * (double)right / (double)scored : NAN;
    const int64_t images = scored ? scored : dataset_count(c->set);
    const int32_t classes = classes_count(&c->prompts->classes);
    if (c->s->json) /* which leaves out a NaN */
        return print_report(true, json_pack("{so* sI si sI}", "zero_shot",
                                            json_real(round_to(percent, 2)), "images",
                                            (json_int_t)images, "classes", classes, "prompts",
                                            (json_int_t)c->prompts->texts.count));
    if (scored)
        printf("zero-shot %.2f%% of %" PRId64 " %simages, by %zu prompts for %" PRId32 " classes\n",
               percent, images, c->tests ? "test " : "", c->prompts->texts.count, classes);
    if (*c->s->out)
        printf("each image's class is in %s\n", c->s->out);
    return PLAIT_OK;
}

/* ---- The command ---- */

static plait_status open_table(classification *c)
{
    const settings *s = c->s;
    if (!has_extension(s->out, "csv"))
        return plait_fail(PLAIT_E_ARGUMENT, "out is %s; it must end in .csv", s->out);
    if (is_same_file(s->out, s->data) || is_same_file(s->out, s->zero_shot) ||
        is_same_file(s->out, s->templates))
        return plait_fail(PLAIT_E_ARGUMENT, "writing %s would replace the data or the prompts",
                          s->out);
    return staged_open(&c->table, s->out);
}

static plait_status work(classification *c, const char *model)
{
    settings *s = c->s;
    TRY(*s->out ? open_table(c) : PLAIT_OK);
    TRY(run_has(model, RUN_CONFIG) ? read_run(c, model) : weights_open_clip(&c->model, s, model));
    TRY(read_data(c));
    TRY(read_prompts(c));
    TRY(tokenize_prompts(c));
    TRY(classify(c));
    if (*s->out || !c->labelled)
        write_classes(c, *s->out ? c->table.file : stdout);
    TRY(*s->out ? staged_commit(&c->table) : PLAIT_OK);
    return print_score(c);
}

plait_status zero_shot(const char *model, settings *s)
{
    classification c = {.s = s};
    const plait_status status = work(&c, model);
    staged_close(&c.table);
    free(c.classes);
    free(c.labels);
    free(c.tokens);
    prompts_free(c.prompts);
    dataset_free(c.set);
    plait_tokenizer_free(c.tokenizer);
    program_free(&c.model);
    return status;
}
