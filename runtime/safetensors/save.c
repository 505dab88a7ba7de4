/* Writes a store, or the part of it under a prefix. The same store gives the same bytes. */
#include <stdlib.h>
#include <string.h>

#include "runtime/guard.h"
#include "runtime/safetensors/format.h"
#include "runtime/store.h"

typedef struct {
    plait_store *store;
    const char *prefix, *path;
    json_t *header;
} saving;

/* Wide types go first, so that every tensor is aligned. Names make the order canonical. */
static int compare_entries(const void *left, const void *right)
{
    const store_entry *a = *(store_entry *const *)left, *b = *(store_entry *const *)right;
    const int wider = (int)plait_dtype_size(b->dtype) - (int)plait_dtype_size(a->dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

/* NULL if memory runs out. */
static json_t *describe_entry(const store_entry *entry, size_t offset)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < entry->shape.rank; axis++) {
        if (json_array_append_new(dims, json_integer(entry->shape.dims[axis]))) {
            json_decref(dims);
            return NULL;
        }
    }
    return json_pack("{s:s,s:o,s:[I,I]}", "dtype", stored_type_names[entry->dtype], "shape", dims,
                     "data_offsets", (json_int_t)offset, (json_int_t)(offset + entry->bytes));
}

static plait_status write_file(arena *memory, saving *s, file_piece *pieces, size_t count)
{
    const size_t flags = JSON_COMPACT | JSON_SORT_KEYS;
    const size_t used = json_dumpb(s->header, NULL, 0, flags);
    const uint64_t length = (uint64_t)round_up((int64_t)used, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES)
        return plait_fail(PLAIT_E_LIMIT, "%s: the header would have %zu bytes; the limit is %d",
                          s->path, used, MAX_HEADER_BYTES);
    char *start = arena_alloc(memory, LENGTH_BYTES + length, 1);
    memcpy(start, &length, LENGTH_BYTES);
    memset(start + LENGTH_BYTES, ' ', length);
    if (!used || json_dumpb(s->header, start + LENGTH_BYTES, used, flags) != used)
        return no_memory_for(s->path);
    pieces[0] = (file_piece){start, LENGTH_BYTES + length};
    return file_write(s->path, FILE_DURABLE, pieces, count);
}

static plait_status save(arena *memory, void *context)
{
    saving *s = context;
    const size_t cut = strlen(s->prefix);
    store_entry **entries = ARENA_NEW(memory, store_entry *, s->store->entries.count);
    size_t count = 0;
    for (uint32_t i = 0; i < s->store->entries.count; i++)
        if (strncmp(s->store->entries.at[i]->name, s->prefix, cut) == 0)
            entries[count++] = s->store->entries.at[i];
    if (!count)
        return plait_fail(PLAIT_E_ARGUMENT, "the store has no tensor under \"%s\"", s->prefix);
    file_piece *pieces = ARENA_NEW(memory, file_piece, count + 1);
    qsort(entries, count, sizeof(store_entry *), compare_entries);

    json_t *version = json_pack("{s:s}", VERSION_KEY, VERSION);
    s->header =
        json_pack("{s:o}", STORE_METADATA_NAME, merge_metadata(s->store->metadata, version));
    json_decref(version);
    checksum *sum = checksum_new(memory);
    for (size_t i = 0, offset = 0; i < count; offset += entries[i++]->bytes) {
        const plait_status status = store_fetch(entries[i]);
        if (status)
            return status;
        const char *name = entries[i]->name + cut;
        if (!is_entry_name(name))
            return plait_fail(PLAIT_E_ARGUMENT, "%s has no usable name without \"%s\"",
                              entries[i]->name, s->prefix);
        if (json_object_set_new(s->header, name, describe_entry(entries[i], offset)))
            return no_memory_for(s->path);
        pieces[i + 1] = (file_piece){entries[i]->host, entries[i]->bytes};
        checksum_add(sum, name, entries[i]->dtype, entries[i]->shape, pieces[i + 1]);
    }
    json_t *metadata = json_object_get(s->header, STORE_METADATA_NAME);
    if (json_object_set_new(metadata, CHECKSUM_KEY, json_string(checksum_finish(sum, metadata))))
        return no_memory_for(s->path);
    return write_file(memory, s, pieces, count + 1);
}

plait_status plait_store_save(plait_store *store, const char *path)
{
    return plait_store_save_part(store, "", path);
}

plait_status plait_store_save_part(plait_store *store, const char *prefix, const char *path)
{
    if (store_usable(store))
        return PLAIT_E_ARGUMENT;
    if (!path || !prefix)
        return plait_fail(PLAIT_E_ARGUMENT, "saving: the %s is null", path ? "prefix" : "path");
    plait_status status = plait_store_check(store);
    if (status)
        return plait_fail(status, "%s was not written: %s", path, plait_last_error());
    saving s = {store, prefix, path, NULL};
    status = guard_scratch(&store->memory.allocator, save, &s);
    json_decref(s.header);
    return status;
}
