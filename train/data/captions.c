#include "train/data/captions.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "train/quote.h"
#include "train/support.h"

typedef struct {
    int64_t rank; /* twice the owner, and one more for a flaw, whose text is the reason */
    size_t text;  /* in the pool */
} entry;

static entry *entries_of(const caption_store *store)
{
    return (entry *)store->entries.bytes;
}

/* ---- Adding ---- */

/* Copies a text to the end of the pool, where the next one overwrites it unless it is kept. */
static plait_status draft(caption_store *store, passage text, char **copy)
{
    const size_t length = (size_t)(text.end - text.at);
    TRY(buffer_reserve(&store->pool, store->used + length + 1));
    *copy = (char *)store->pool.bytes + store->used;
    for (size_t i = 0; i < length; i++)
        (*copy)[i] = iscntrl((unsigned char)text.at[i]) ? ' ' : text.at[i];
    const passage kept = passage_trim((passage){*copy, *copy + length});
    memmove(*copy, kept.at, (size_t)(kept.end - kept.at));
    (*copy)[kept.end - kept.at] = '\0';
    return PLAIT_OK;
}

static plait_status keep(caption_store *store, int64_t rank, const char *copy)
{
    TRY(buffer_reserve(&store->entries, (store->count + 1) * sizeof(entry)));
    entries_of(store)[store->count++] = (entry){rank, store->used};
    store->used += strlen(copy) + 1;
    return PLAIT_OK;
}

plait_status captions_add_usable(caption_store *store, int64_t owner, passage text)
{
    const size_t length = (size_t)(text.end - text.at);
    char *copy;
    if (length > MOST_CAPTION_BYTES)
        return plait_fail(PLAIT_E_LIMIT, "the text has over %d KiB", MOST_CAPTION_BYTES >> 10);
    TRY(draft(store, text, &copy));
    if (memchr(text.at, '\0', length) || !is_valid_utf8(copy))
        return plait_fail(PLAIT_E_FORMAT, "the text is not UTF-8");
    return *copy ? keep(store, 2 * owner, copy) : plait_fail(PLAIT_E_FORMAT, "the text is empty");
}

plait_status captions_add(caption_store *store, int64_t owner, passage text)
{
    const plait_status status = captions_add_usable(store, owner, text);
    return status == PLAIT_OK ? status : captions_add_failure(store, owner, status);
}

plait_status captions_add_lines(caption_store *store, int64_t owner, passage text)
{
    const size_t before = store->count;
    for (passage line; passage_next_line(&text, &line);) {
        line = passage_trim(line);
        if (line.at < line.end)
            TRY(captions_add(store, owner, line));
    }
    return store->count > before ? PLAIT_OK : captions_add(store, owner, passage_of(""));
}

plait_status captions_add_failure(caption_store *store, int64_t owner, plait_status status)
{
    char *copy;
    if (status == PLAIT_E_MEMORY)
        return status;
    TRY(draft(store, passage_of(plait_last_error()), &copy));
    return keep(store, 2 * owner + 1, copy);
}

static int by_rank(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->text > b->text) - (a->text < b->text);
}

void captions_finish(caption_store *store)
{
    if (store->count)
        qsort(entries_of(store), store->count, sizeof(entry), by_rank);
}

void captions_free(caption_store *store)
{
    free(store->pool.bytes);
    free(store->entries.bytes);
    *store = (caption_store){0};
}

/* ---- Finding ---- */

/* The number of entries of a lower rank. */
static size_t count_below(const caption_store *store, int64_t rank)
{
    size_t low = 0;
    for (size_t high = store->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (entries_of(store)[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

caption_list captions_of(const caption_store *store, int64_t owner)
{
    const size_t first = count_below(store, 2 * owner), end = count_below(store, 2 * owner + 1);
    caption_list list = {store, first, (int64_t)(end - first), NULL};
    if (end < store->count && entries_of(store)[end].rank == 2 * owner + 1)
        list.flaw = caption_at(list, list.count);
    return list;
}

const char *caption_at(caption_list list, int64_t position)
{
    return (const char *)list.store->pool.bytes +
           entries_of(list.store)[list.first + (size_t)position].text;
}
