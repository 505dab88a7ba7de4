/* Reads a file that may be damaged or hostile. The store changes only once all of it is sound. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "graph/narrow.h"
#include "runtime/guard.h"
#include "runtime/safetensors/format.h"
#include "runtime/store.h"

typedef struct {
    const char *name;
    plait_dtype dtype; /* in the file; a narrow one is loaded as f32 */
    plait_shape shape;
    size_t begin, end;
    store_entry *entry;
    void *data;
} record;

typedef struct {
    plait_store *store;
    const char *path;
    int descriptor;
    size_t file_bytes, data_start;
    json_t *header, *metadata;
    checksum *sum; /* if the file has one */
    ARRAY(record) records;
    heap staged; /* new values for old entries, until nothing more can fail */
} loading;

static plait_status damaged(const loading *l, const char *part, const char *fault)
{
    return plait_fail(PLAIT_E_FORMAT, "%s is damaged, or is not safetensors: %s %s", l->path, part,
                      fault);
}

static plait_status read_header(arena *memory, loading *l)
{
    uint64_t length = 0;
    if (l->file_bytes < LENGTH_BYTES)
        return damaged(l, "the header", "is cut off");
    plait_status status = file_read_at(l->descriptor, l->path, 0, &length, LENGTH_BYTES);
    if (status)
        return status;
    if (length > MAX_HEADER_BYTES)
        return damaged(l, "the header", "claims more than the format's 100 MB");
    l->data_start = LENGTH_BYTES + length;
    if (l->data_start > l->file_bytes)
        return damaged(l, "the header", "is cut off");

    char *json = arena_alloc(memory, length, 1);
    if ((status = file_read_at(l->descriptor, l->path, LENGTH_BYTES, json, length)))
        return status;
    json_error_t error;
    errno = 0; /* jansson reports a failed allocation as a syntax error */
    l->header = json_loadb(json, length, JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM && !l->header)
        return no_memory_for(l->path);
    if (!l->header)
        return damaged(l, "the header is not JSON:", error.text);
    return json_is_object(l->header) ? PLAIT_OK : damaged(l, "the header", "is not an object");
}

static plait_status read_metadata(arena *memory, loading *l)
{
    json_t *given = json_object_get(l->header, STORE_METADATA_NAME), *item;
    if (!given || json_is_null(given))
        return PLAIT_OK;
    if (!json_is_object(given))
        return damaged(l, "the metadata", "is not an object");
    const char *key;
    json_object_foreach (given, key, item)
        if (!json_is_string(item))
            return damaged(l, key, "in the metadata is not a string");

    const char *version = json_string_value(json_object_get(given, VERSION_KEY));
    if (version && strcmp(version, VERSION) != 0)
        return plait_fail(
            PLAIT_E_VERSION,
            "%s is in Plait's format %.20s, but this release reads only format " VERSION
            "; use the release that wrote it, or a later one",
            l->path, version);
    if (json_object_get(given, CHECKSUM_KEY))
        l->sum = checksum_new(memory);
    l->metadata = merge_metadata(l->store->metadata, given);
    return l->metadata ? PLAIT_OK : no_memory_for(l->path);
}

/* -1 if it is something else. */
static int64_t integer_at(const json_t *array, int position)
{
    const json_t *item = json_array_get(array, (size_t)position);
    return json_is_integer(item) ? json_integer_value(item) : -1;
}

static plait_status read_record(const loading *l, json_t *description, record *r)
{
    const char *dtype = json_string_value(json_object_get(description, "dtype"));
    json_t *dims = json_object_get(description, "shape");
    json_t *offsets = json_object_get(description, "data_offsets");
    if (!dtype || !json_is_array(dims) || json_array_size(offsets) != 2)
        return damaged(l, r->name, "needs a dtype, a shape and two data_offsets");

    r->dtype = PLAIT_F32;
    while (strcmp(dtype, stored_type_names[r->dtype]) != 0)
        if (++r->dtype == COUNT_OF(stored_type_names))
            return plait_fail(PLAIT_E_PRECISION, "%s: %s has the type %s, which Plait lacks",
                              l->path, r->name, dtype);
    if (json_array_size(dims) > PLAIT_MAX_AXES)
        return plait_fail(PLAIT_E_LIMIT, "%s: %s has %zu axes; the limit is %d", l->path, r->name,
                          json_array_size(dims), PLAIT_MAX_AXES);
    r->shape.rank = (int)json_array_size(dims);
    for (int axis = 0; axis < r->shape.rank; axis++)
        r->shape.dims[axis] = integer_at(dims, axis);

    if (plait_shape_count(r->shape) < 0)
        return damaged(l, r->name, "has an impossible shape");
    const int64_t begin = integer_at(offsets, 0), end = integer_at(offsets, 1);
    if (begin < 0 || end < begin || end - begin != array_bytes(r->dtype, r->shape))
        return damaged(l, r->name, "has data_offsets that do not fit its type and shape");
    r->begin = (size_t)begin;
    r->end = (size_t)end;
    return PLAIT_OK;
}

static int compare_records(const void *left, const void *right)
{
    const record *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->name, b->name);
}

/* Leaves them in the file's order, having checked that they tile its data exactly. */
static plait_status read_records(arena *memory, loading *l)
{
    const char *name;
    json_t *description;
    json_object_foreach (l->header, name, description) {
        if (strcmp(name, STORE_METADATA_NAME) == 0)
            continue;
        record r = {.name = name};
        const plait_status status = read_record(l, description, &r);
        if (status)
            return status;
        ARRAY_PUSH(memory, l->records, r);
    }
    if (l->records.count)
        qsort(l->records.at, l->records.count, sizeof(record), compare_records);

    const size_t data_bytes = l->file_bytes - l->data_start;
    size_t covered = 0;
    for (uint32_t i = 0; i < l->records.count; covered = l->records.at[i++].end) {
        const record *r = &l->records.at[i];
        if (r->begin != covered)
            return damaged(l, r->name, r->begin < covered ? "overlaps another" : "follows a gap");
        if (r->end > data_bytes)
            return damaged(l, r->name, "is cut off");
    }
    return covered == data_bytes ? PLAIT_OK : damaged(l, "the data", "has bytes left over");
}

/* From 16 bits to f32. In place, and so from the end. */
static void widen(void *data, int64_t count, plait_dtype from)
{
    while (count--) {
        uint16_t bits;
        memcpy(&bits, (char *)data + (size_t)count * sizeof bits, sizeof bits);
        ((float *)data)[count] = narrow_decode(from, bits);
    }
}

static plait_status read_tensor(loading *l, record *r)
{
    const bool known = store_find(l->store, r->name);
    plait_status status = store_ensure(l->store, r->name, widened(r->dtype), r->shape, &r->entry);
    if (status)
        return plait_fail(status, "%s: %s", l->path, plait_last_error());
    r->data = known ? heap_alloc(&l->staged, r->entry->bytes) : r->entry->host;
    if (!r->data)
        return no_memory_for(l->path);
    const size_t bytes = r->end - r->begin;
    if ((status = file_read_at(l->descriptor, l->path, l->data_start + r->begin, r->data, bytes)))
        return status;
    if (l->sum)
        checksum_add(l->sum, r->name, r->dtype, r->shape, (file_piece){r->data, bytes});
    if (is_narrow(r->dtype))
        widen(r->data, plait_shape_count(r->shape), r->dtype);
    return PLAIT_OK;
}

static plait_status verify(const loading *l)
{
    json_t *metadata = json_object_get(l->header, STORE_METADATA_NAME);
    const char *expected = json_string_value(json_object_get(metadata, CHECKSUM_KEY));
    if (!l->sum || strcmp(checksum_finish(l->sum, metadata), expected) == 0)
        return PLAIT_OK;
    return plait_fail(
        PLAIT_E_FORMAT,
        "%s is damaged: its checksum does not match (if you edited it, leave " CHECKSUM_KEY
        " out of its metadata)",
        l->path);
}

static plait_status load(arena *memory, void *context)
{
    loading *l = context;
    plait_status status = read_header(memory, l);
    if (status || (status = read_metadata(memory, l)) || (status = read_records(memory, l)))
        return status;
    for (uint32_t i = 0; i < l->records.count; i++)
        if ((status = read_tensor(l, &l->records.at[i])))
            return status;
    if ((status = verify(l)))
        return status;

    for (uint32_t i = 0; i < l->records.count; i++)
        store_overwrite(l->records.at[i].entry, l->records.at[i].data);
    if (l->metadata) {
        json_decref(l->store->metadata);
        l->store->metadata = json_incref(l->metadata);
    }
    return PLAIT_OK;
}

plait_status plait_store_load(plait_store *store, const char *path)
{
    if (store_usable(store))
        return PLAIT_E_ARGUMENT;
    if (!path)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_store_load: the path is null");
    loading l = {.store = store, .path = path, .staged.allocator = store->memory.allocator};
    plait_status status = file_open(path, &l.descriptor, &l.file_bytes);
    if (status)
        return status;
    const store_mark mark = store_mark_now(store);
    if ((status = guard_scratch(&store->memory.allocator, load, &l)))
        store_roll_back(store, mark);
    heap_free(&l.staged);
    json_decref(l.metadata);
    json_decref(l.header);
    close(l.descriptor);
    return status;
}
