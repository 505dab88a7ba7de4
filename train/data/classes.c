#include "train/data/classes.h"

#include <stdlib.h>
#include <string.h>

#include "plait/eval.h"
#include "train/support.h"

static plait_status no_room(void)
{
    return plait_fail(PLAIT_E_MEMORY, "no room for the names of the classes");
}

int32_t classes_count(const class_list *list)
{
    return (int32_t)json_array_size(list->names);
}

const char *classes_name(const class_list *list, int32_t number)
{
    return json_string_value(json_array_get(list->names, (size_t)number));
}

int32_t classes_find(const class_list *list, const char *name)
{
    const json_t *known = json_object_get(list->numbers, name);
    return known ? (int32_t)json_integer_value(known) : -1;
}

/* A name need not be UTF-8, hence "nocheck". */
plait_status classes_add(class_list *list, const char *name, int32_t *number)
{
    if ((*number = classes_find(list, name)) >= 0)
        return PLAIT_OK;
    if ((*number = classes_count(list)) == PLAIT_MAX_CLASSES)
        return plait_fail(PLAIT_E_CLASSES, "there are over %d classes", PLAIT_MAX_CLASSES);
    if (!list->names)
        *list = (class_list){json_array(), json_object()};
    if (json_array_append_new(list->names, json_string_nocheck(name)) ||
        json_object_set_new_nocheck(list->numbers, name, json_integer(*number)))
        return no_room();
    return PLAIT_OK;
}

/* A whole number's digits; anything else counts as longer. */
static size_t digits(const char *name)
{
    const size_t count = strspn(name, "0123456789");
    return name[count] ? SIZE_MAX : count;
}

static int by_name(const void *first, const void *second, void *list)
{
    const char *a = classes_name(list, *(const int32_t *)first);
    const char *b = classes_name(list, *(const int32_t *)second);
    return digits(a) == digits(b) ? strcmp(a, b) : digits(a) < digits(b) ? -1 : 1;
}

plait_status classes_merge(class_list *list, const class_list *other, bool sorted, int32_t *numbers)
{
    const int32_t count = classes_count(other);
    int32_t *order = calloc((size_t)count + 1, sizeof *order);
    if (!order)
        return no_room();
    for (int32_t i = 0; i < count; i++)
        order[i] = i;
    if (sorted)
        qsort_r(order, (size_t)count, sizeof *order, by_name, (void *)other);
    plait_status status = PLAIT_OK;
    for (int32_t i = 0, number; i < count && status == PLAIT_OK; i++) {
        status = classes_add(list, classes_name(other, order[i]), &number);
        if (numbers)
            numbers[order[i]] = number;
    }
    free(order);
    return status;
}

void classes_free(class_list *list)
{
    json_decref(list->names);
    json_decref(list->numbers);
    *list = (class_list){0};
}
