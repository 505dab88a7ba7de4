/* A file of texts for classes: one a line, or in rows of a class and a text. */
#ifndef TRAIN_DATA_CLASS_FILE_H
#define TRAIN_DATA_CLASS_FILE_H

#include "train/data/captions.h"
#include "train/data/classes.h"

/* What the data says of its classes, of which there may be none. */
typedef struct {
    const class_list *names;
    const bool *used; /* whether each has an image */
} known_classes;

/* Each text's owner is the number of its class among the known ones. The classes that only the file
 * has follow those, in the order of `others`. It fails with CLASSES unless every used class gets a
 * text. Failures give the reason alone. `tabular` says that the file is named as a table. */
plait_status class_file_parse(passage text, bool tabular, known_classes known, caption_store *texts,
                              class_list *others);

#endif
