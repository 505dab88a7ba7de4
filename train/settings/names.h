/* Looking a word up in a list, and helping whoever mistyped it. */
#ifndef TRAIN_SETTINGS_NAMES_H
#define TRAIN_SETTINGS_NAMES_H

#include "plait/base.h"

/* Gives NULL past the end. */
typedef const char *name_list(size_t position);

/* Keeps the name that is the fewest edits from `word`. Start with only `word` set. */
typedef struct {
    const char *word, *name;
    double edits;
} nearest_name;

void nearest_consider(nearest_name *nearest, const char *name);

/* "a, b or c", by value so that it can stand in a call. */
typedef struct {
    char text[1024];
} name_listing;

name_listing names_join(name_list *list);
void names_append(name_listing *listing, const char *name, bool last);

/* Ignores case, since papers write SimCLR and AdamW. Fails with ARGUMENT, listing the names that a
 * `what` may have. */
plait_status names_find(const char *what, const char *word, name_list *list, size_t *position);

#endif
