/* What other libraries call a backbone's tensors. Plait's own names are timm's. */
#ifndef OPS_WEIGHTS_LAYOUTS_H
#define OPS_WEIGHTS_LAYOUTS_H

#include "ops/support.h"

enum { NAME_BYTES = PLAIT_MAX_NAME + 1, MOST_PARTS = 3 };

typedef struct naming_rule naming_rule;

/* Where a file keeps a backbone, and what it calls its tensors. */
typedef struct {
    const naming_rule *rules;
    char prefix[NAME_BYTES];
} layout;

/* The tensors in a file that make up one of Plait's, joined along axis 0. */
typedef struct {
    char names[MOST_PARTS][NAME_BYTES];
    int count;
} origin;

/* For the whole of the method "clip". */
extern const layout hugging_face_clip_layout;

/* `name` is relative to the backbone. */
void translate_name(const layout *l, const char *name, origin *o);
/* The same, and false if the file lacks any of them. */
bool find_origin(const plait_store *file, const layout *l, const char *name, origin *found);

/* Finds the layout under which `file` has the most of the states under `backbone`, among those
 * whose prefix starts with `prefix`, if given. Fails with FORMAT if none has any, and with ARGUMENT
 * if two prefixes do equally well. */
plait_status choose_layout(const plait_store *file, plait_scope backbone, const char *prefix,
                           layout *best);

/* Of the layouts under which the file has `name`, the one with the shortest prefix; if there is
 * none, any. */
layout layout_with(const plait_store *file, const char *name);

/* A state's name without the backbone's path. */
const char *relative_name(plait_scope backbone, const plait_state_info *state);
bool starts_with(const char *name, const char *start);
bool ends_with(const char *name, const char *end);

#endif
