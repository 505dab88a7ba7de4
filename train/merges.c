#include "train/merges.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "plait/weights.h"
#include "train/data/source.h"
#include "train/published.h"
#include "train/settings/own.h"
#include "train/support.h"

#define MERGES_TENSOR "tokenizer.merges"

enum {
    BYTE_VOCABULARY = 514,
    MOST_MERGES_BYTES = 256 << 20,
    SAMPLED_CAPTIONS = 2000,
    MANY_CUT_PERCENT = 5,
};

/* ---- Merges as text, which is empty if each byte is a token ---- */

static size_t bytes_of(const text_file *merges)
{
    return (size_t)(merges->content.end - merges->content.at);
}

static plait_status read_stored(plait_store *store, text_file *merges)
{
    plait_shape shape;
    if (plait_store_describe(store, MERGES_TENSOR, NULL, &shape) != PLAIT_OK)
        return PLAIT_OK;
    const size_t bytes = (size_t)plait_shape_count(shape);
    TRY(buffer_reserve(&merges->memory, bytes + 1));
    const char *start = (const char *)merges->memory.bytes;
    merges->content = (passage){start, start + bytes};
    return plait_store_read(store, MERGES_TENSOR, merges->memory.bytes, bytes);
}

static plait_status read_file(const char *path, text_file *merges)
{
    TRY(text_load(path, MOST_MERGES_BYTES, merges));
    return bytes_of(merges) ? PLAIT_OK : plait_fail(PLAIT_E_FORMAT, "%s is empty", path);
}

/* `vocabulary` is the most ids, or 0 for as many as CLIP has. */
static plait_status new_tokenizer(const text_file *merges, int64_t vocabulary,
                                  plait_tokenizer **tokenizer)
{
    plait_tokenizer_options options =
        *PLAIT_TOKENIZER(.merges = bytes_of(merges) ? merges->content.at : NULL,
                         .merges_bytes = bytes_of(merges));
    options.vocabulary = vocabulary ? vocabulary : options.vocabulary;
    return plait_tokenizer_new(&options, tokenizer);
}

static plait_status count_ids(const text_file *merges, int64_t most, int64_t *ids)
{
    plait_tokenizer *tokenizer;
    TRY(new_tokenizer(merges, most, &tokenizer));
    *ids = plait_tokenizer_vocabulary(tokenizer);
    plait_tokenizer_free(tokenizer);
    return PLAIT_OK;
}

/* Skips blank lines, and the one with the file's version. */
static bool next_merge(passage *rest, passage *line)
{
    while (passage_next_line(rest, line)) {
        *line = passage_trim(*line);
        const size_t length = (size_t)(line->end - line->at);
        if (length && !memmem(line->at, length, "#version:", strlen("#version:")))
            return true;
    }
    return false;
}

static bool start_alike(passage a, passage b, int64_t merges)
{
    for (passage x, y; merges--;)
        if (!next_merge(&a, &x) || !next_merge(&b, &y) || x.end - x.at != y.end - y.at ||
            memcmp(x.at, y.at, (size_t)(x.end - x.at)) != 0)
            return false;
    return true;
}

/* ---- Choosing them ---- */

typedef struct {
    text_file given, inherited;
    char weights[PATH_MAX], beside[PATH_MAX];
    int64_t needed; /* the vocabulary of the weights, or 0 if they have no text encoder */
} choice;

/* They are in a file beside the weights, or in a run's checkpoint. */
static plait_status read_inherited(choice *c)
{
    TRY(published_beside(c->weights, PUBLISHED_MERGES, c->beside));
    if (is_file(c->beside))
        return read_file(c->beside, &c->inherited);
    snprintf(c->beside, sizeof c->beside, "%s", c->weights);
    plait_store *store;
    TRY(plait_store_new(0, &store));
    plait_status status = plait_store_load(store, c->weights);
    if (status == PLAIT_OK)
        status = read_stored(store, &c->inherited);
    plait_store_free(store);
    return status;
}

static plait_status consult_weights(const settings *s, choice *c)
{
    plait_weights_info file = {.size = sizeof file};
    TRY(published_find_weights(s->init, c->weights));
    TRY(plait_weights_describe(c->weights, &file));
    c->needed = file.vocabulary;
    if (c->needed == BYTE_VOCABULARY && *s->merges)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "the text encoder of %s reads plain bytes; leave out --merges",
                          c->weights);
    if (c->needed <= BYTE_VOCABULARY)
        return PLAIT_OK;
    TRY(read_inherited(c));
    if (!bytes_of(&c->inherited) && !*s->merges)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "the text encoder of %s needs the merges that it was trained with; put "
                          "its " PUBLISHED_MERGES " beside it, or give --merges",
                          c->weights);
    if (bytes_of(&c->inherited) && *s->merges &&
        !start_alike(c->given.content, c->inherited.content, c->needed - BYTE_VOCABULARY))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s has other merges than %s, which go with the text encoder; leave out "
                          "--merges",
                          s->merges, c->beside);
    return PLAIT_OK;
}

static plait_status choose(settings *s, plait_store *store, choice *c)
{
    TRY(*s->merges ? read_file(s->merges, &c->given) : PLAIT_OK);
    TRY(*s->init ? consult_weights(s, c) : PLAIT_OK);
    const text_file *merges = *s->merges ? &c->given : &c->inherited;
    const char *origin = *s->merges ? s->merges : bytes_of(merges) ? c->beside : "vocabulary";
    const bool settled = settings_given(s, "vocabulary");
    int64_t ids = 0;
    TRY(blame(origin, count_ids(merges, settled ? own_whole(&s->recipe, "vocabulary") : 0, &ids)));
    if (c->needed && ids != c->needed)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s makes %" PRId64 " tokens, but the text encoder of %s has %" PRId64,
                          origin, ids, c->weights, c->needed);
    if (!settled)
        TRY(settings_set_whole(s, "vocabulary", ids));
    TRY(own_settle(s));
    return bytes_of(merges) ? plait_store_write(store, MERGES_TENSOR, PLAIT_U8,
                                                PLAIT_SHAPE((int64_t)bytes_of(merges)),
                                                merges->content.at, bytes_of(merges))
                            : PLAIT_OK;
}

plait_status merges_choose(settings *s, plait_store *store)
{
    choice c = {0};
    const plait_status status = choose(s, store, &c);
    free(c.given.memory.bytes);
    free(c.inherited.memory.bytes);
    return status;
}

/* ---- Using them ---- */

plait_status merges_tokenizer(const settings *s, plait_store *store, plait_tokenizer **tokenizer)
{
    text_file merges = {0};
    plait_status status = read_stored(store, &merges);
    if (status == PLAIT_OK)
        status = new_tokenizer(&merges, own_whole(&s->recipe, "vocabulary"), tokenizer);
    free(merges.memory.bytes);
    return status;
}

plait_status merges_list(const settings *s, plait_store *store, json_t *list)
{
    const size_t most = (size_t)(own_whole(&s->recipe, "vocabulary") - BYTE_VOCABULARY);
    text_file merges = {0};
    plait_status status = read_stored(store, &merges);
    for (passage line;
         !status && json_array_size(list) < most && next_merge(&merges.content, &line);)
        if (json_array_append_new(list, json_stringn(line.at, (size_t)(line.end - line.at))))
            status = plait_fail(PLAIT_E_MEMORY, "no room to list the merges");
    free(merges.memory.bytes);
    return status;
}

/* ---- Texts that the context cuts short ---- */

plait_status tokenize_counting(const settings *s, const plait_tokenizer *tokenizer,
                               const char *text, int32_t *ids, cut_tally *tally)
{
    const int64_t context = own_whole(&s->recipe, "context");
    int64_t length;
    TRY(plait_tokenize(tokenizer, text, strlen(text), ids, context, &length));
    tally->texts++;
    tally->cut += length > context;
    tally->longest = length > tally->longest ? length : tally->longest;
    return PLAIT_OK;
}

plait_status warn_of_cut_captions(const settings *s, const plait_tokenizer *tokenizer,
                                  const dataset *set)
{
    const int64_t context = own_whole(&s->recipe, "context"), count = dataset_count(set);
    int32_t *ids = calloc((size_t)context, sizeof *ids);
    plait_status status = ids ? PLAIT_OK : plait_fail(PLAIT_E_MEMORY, "no room for a caption");
    cut_tally tally = {0};
    for (int64_t i = 0; i < SAMPLED_CAPTIONS && status == PLAIT_OK; i++) {
        const char *caption = dataset_draw_caption(set, i * count / SAMPLED_CAPTIONS, 0, i);
        status = tokenize_counting(s, tokenizer, caption, ids, &tally);
    }
    free(ids);
    if (status == PLAIT_OK && 100 * tally.cut >= MANY_CUT_PERCENT * tally.texts)
        warning("about %" PRId64 "%% of the captions are cut short: they need up to %" PRId64
                " tokens, and context is %" PRId64 ". Raise it%s",
                100 * tally.cut / tally.texts, tally.longest, context,
                plait_tokenizer_vocabulary(tokenizer) == BYTE_VOCABULARY
                    ? ", or give --merges, so that a token is more than a byte"
                    : "");
    return status;
}
