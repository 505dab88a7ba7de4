/* The merges of a byte-pair encoding, as read from their file. */
#ifndef OPS_TEXT_MERGES_H
#define OPS_TEXT_MERGES_H

#include "ops/support.h"

/* The first tokens are the bytes, and then the bytes at the end of a word. */
enum { BYTE_VALUES = 256, BYTE_TOKENS = 2 * BYTE_VALUES };

/* The token that a merge makes is also its rank: the lowest is applied first. */
typedef struct {
    int32_t left, right;
    int32_t rank;  /* 0 in an empty slot */
    int32_t token; /* the first of that spelling, which is `rank` unless the file has it twice */
} merge;

typedef struct {
    int32_t tokens; /* those of the bytes and of the merges */
    size_t slots;   /* a power of two, and at least twice the tokens */
    merge *by_pair; /* [slots] */
    int32_t *ids;   /* [slots]: for each token, the last of its spelling */
} merge_table;

/* Reads merges until there are `most_tokens`; there are none if `text` is NULL. The caller frees
 * the table, also after a failure. */
plait_status merges_read(merge_table *table, const plait_allocator *allocator, const char *text,
                         size_t bytes, int32_t most_tokens);
void merges_free(merge_table *table, const plait_allocator *allocator);

/* Its rank is 0 if the two do not merge. */
const merge *merge_of(const merge_table *table, int32_t left, int32_t right);
int32_t token_of_byte(uint8_t byte);

#endif
