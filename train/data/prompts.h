/* Texts for a data set's classes: prompts to classify by, or captions to train on. docs/clip.md
 * gives the files' format. */
#ifndef TRAIN_DATA_PROMPTS_H
#define TRAIN_DATA_PROMPTS_H

#include "train/data/classes.h"
#include "train/data/dataset.h"

#define TEMPLATE_SLOT "{}"

typedef struct {
    class_list classes;  /* those that have texts: the data's, in its order, and then any others */
    caption_store texts; /* their owners are numbers in `classes` */
    int32_t *of_label;   /* that number for each of the data's classes, or NO_LABEL */
    int32_t strangers;   /* how many of `classes` the data lacks */
} class_prompts;

/* Every class that has an image in `set` gets the texts that the file `path` has for it or, without
 * a file, its own name. `templates` is a text with TEMPLATE_SLOT, or a file of such, and each text
 * then fills each of them. Either may be NULL or "". Without a set, the classes are the file's.
 * *prompts is NULL on failure. */
plait_status prompts_read(const char *path, const char *templates, const dataset *set,
                          class_prompts **prompts);
/* Takes NULL too. */
void prompts_free(class_prompts *prompts);

#endif
