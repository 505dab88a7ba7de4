/* Finds the work that only one side of a `where` needs. If the condition is the same for all the
 * points that a back end computes together, it can jump over that work. No result changes. */
#ifndef FUSION_BRANCHES_H
#define FUSION_BRANCHES_H

#include "fusion/kernel.h"

enum { BRANCH_MAX_DEPTH = 4 };

typedef struct branch {
    value_id condition;
    bool holds;              /* the branch is taken if the condition has this value */
    ARRAY(value_id) needs;   /* what it reads from outside; some may be listed twice */
    ARRAY(value_id) results; /* what is read of it, by wheres alone; anything will do if skipped */
    bool open;               /* the back end's own: whether it is writing this branch */

    /* For the search alone. */
    struct branch *parent, *children, *sibling;
    int depth;
    uint32_t stage;
    int64_t cost;
} branch;

/* Each has a flag for each value. */
typedef struct {
    const bool *wanted;   /* by the caller, whatever the conditions */
    const bool *computed; /* what that takes, but for the values that are at hand */
    const bool *steady;   /* conditions that may be branched on */
} branch_request;

/* For each value, the innermost branch that it belongs in, or NULL. The needs of a branch never
 * depend on its results, so it can be written whole when the first of those is asked for. */
branch **find_branches(arena *memory, const kernel *k, branch_request request);

#endif
