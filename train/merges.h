/* A run's tokenizer. Its merges lie in the store, so every checkpoint and every rank has them. */
#ifndef TRAIN_MERGES_H
#define TRAIN_MERGES_H

#include <jansson.h>

#include "plait/text.h"
#include "train/settings/settings.h"

/* For a new run of a captioned method: puts in the store the merges of --merges, or else those that
 * go with a text encoder in --init, and settles the vocabulary. */
plait_status merges_choose(settings *s, plait_store *store);

/* The tokenizer that goes with the store's text encoder. */
plait_status merges_tokenizer(const settings *s, plait_store *store, plait_tokenizer **tokenizer);

/* Appends each merge that is in use to the array `list`, as its two tokens with a space between. */
plait_status merges_list(const settings *s, plait_store *store, json_t *list);

/* ---- Texts that the context cuts short ---- */

typedef struct {
    int64_t texts, cut, longest;
} cut_tally;

/* Writes `ids`, with room for the recipe's context, and counts the text. */
plait_status tokenize_counting(const settings *s, const plait_tokenizer *tokenizer,
                               const char *text, int32_t *ids, cut_tally *tally);
/* If many of a sample are. */
plait_status warn_of_cut_captions(const settings *s, const plait_tokenizer *tokenizer,
                                  const dataset *set);

#endif
