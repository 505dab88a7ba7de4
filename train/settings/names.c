#include "train/settings/names.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "train/support.h"

enum { COMPARED_BYTES = 40, MOST_TYPOS = 2 };

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters added, dropped, changed or swapped with a neighbour, ignoring case. */
static int64_t count_edits(const char *a, const char *b)
{
    const size_t rows = strnlen(a, COMPARED_BYTES), columns = strnlen(b, COMPARED_BYTES);
    int64_t edits[COMPARED_BYTES + 1][COMPARED_BYTES + 1]; /* between a[0..i) and b[0..j) */
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            int64_t best = (int64_t)(i + j);
            if (i && j)
                best = least(edits[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]),
                             least(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                best = least(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    return edits[rows][columns];
}

/* Whether `name` is the first letters of the words of `word`, as lr is of learning_rate. */
static bool abbreviates(const char *name, const char *word)
{
    for (; *name && alike(*name, *word); name++) {
        word += strcspn(word, "_-");
        word += strspn(word, "_-");
    }
    return !*name && !*word;
}

/* Another spelling of the same thing, such as batch_size for batch, is nearer than two typos.
 * Among such, the edits decide. */
static double distance(const char *word, const char *name)
{
    const double edits = (double)count_edits(word, name);
    const bool related = strcasestr(word, name) || (strlen(word) > 2 && strcasestr(name, word)) ||
                         abbreviates(name, word) || abbreviates(word, name);
    return related ? fmin(edits, 1.5 + edits / (4 * COMPARED_BYTES)) : edits;
}

void nearest_consider(nearest_name *nearest, const char *name)
{
    const double edits = distance(nearest->word, name);
    if (!nearest->name || edits < nearest->edits)
        *nearest = (nearest_name){nearest->word, name, edits};
}

void names_append(name_listing *listing, const char *name, bool last)
{
    const size_t used = strlen(listing->text);
    const char *joint = last ? " or " : ", ";
    snprintf(listing->text + used, sizeof listing->text - used, "%s%s", used ? joint : "", name);
}

name_listing names_join(name_list *list)
{
    name_listing all = {""};
    for (size_t i = 0; list(i); i++)
        names_append(&all, list(i), !list(i + 1));
    return all;
}

plait_status names_find(const char *what, const char *word, name_list *list, size_t *position)
{
    nearest_name nearest = {.word = word};
    for (*position = 0; list(*position); ++*position) {
        if (strcasecmp(word, list(*position)) == 0)
            return PLAIT_OK;
        nearest_consider(&nearest, list(*position));
    }
    const name_listing all = names_join(list);
    if (nearest.edits <= MOST_TYPOS && 2 * nearest.edits < (double)strlen(word))
        return plait_fail(PLAIT_E_ARGUMENT, "unknown %s \"%.80s\" (did you mean %s?): choose %s",
                          what, word, nearest.name, all.text);
    return plait_fail(PLAIT_E_ARGUMENT, "unknown %s \"%.80s\": choose %s", what, word, all.text);
}
