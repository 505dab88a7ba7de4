/* Names of classes, numbered from 0 in the order in which they were added. */
#ifndef TRAIN_DATA_CLASSES_H
#define TRAIN_DATA_CLASSES_H

#include <jansson.h>

#include "plait/base.h"

/* A zeroed one is empty. */
typedef struct {
    json_t *names, *numbers; /* an array, and its inverse */
} class_list;

/* Gives the number of `name`, which is added if it is new. */
plait_status classes_add(class_list *list, const char *name, int32_t *number);
/* -1 if there is no such class. */
int32_t classes_find(const class_list *list, const char *name);
/* Adds all of `other`, and writes the number here of each, unless that is NULL. If `sorted`, they
 * are added with whole numbers first, by value, and then the rest by their bytes. */
plait_status classes_merge(class_list *list, const class_list *other, bool sorted,
                           int32_t *numbers);
void classes_free(class_list *list);

int32_t classes_count(const class_list *list);
const char *classes_name(const class_list *list, int32_t number);

#endif
