/* Byte-pair encoding of one word, in time n log n. */
#ifndef OPS_TEXT_WORD_H
#define OPS_TEXT_WORD_H

#include "ops/text/merges.h"

/* A list, which starts at symbols[0]. */
typedef struct {
    int32_t token;          /* -1 once it is merged into the one before */
    int32_t previous, next; /* -1 at the ends */
} symbol;

typedef struct {
    uint64_t *queue; /* a heap of the pairs that may merge: rank, then position */
    symbol *symbols;
    size_t queued, capacity;
    int32_t count;
} word;

/* Makes room for words of up to `bytes`. False if there is no memory. */
bool word_new(word *w, const plait_allocator *allocator, size_t bytes);
void word_free(word *w, const plait_allocator *allocator);

/* Makes the list of tokens for at least one code point. */
void word_encode(word *w, const merge_table *merges, const int32_t *text, size_t count);

#endif
