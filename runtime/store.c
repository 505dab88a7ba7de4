/* The store's entries and metadata. Files are in safetensors/, and initial values in initial.c. */
#include "runtime/store.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

/* ---- Keeping copies in step ---- */

plait_status store_fetch(store_entry *entry)
{
    for (store_mirror *mirror = entry->mirrors; mirror && !entry->host_fresh;
         mirror = mirror->next) {
        if (!mirror->fresh)
            continue;
        const plait_status status = mirror->download(mirror, entry->host, entry->bytes);
        if (status)
            return status;
        entry->host_fresh = true;
    }
    return PLAIT_OK;
}

void store_changed(store_entry *entry, store_mirror *writer)
{
    entry->version++;
    entry->host_fresh = !writer;
    for (store_mirror *mirror = entry->mirrors; mirror; mirror = mirror->next)
        mirror->fresh = mirror == writer;
}

/* ---- Entries ---- */

bool is_entry_name(const char *name)
{
    return *name && is_utf8(name) && strcmp(name, STORE_METADATA_NAME) != 0;
}

store_entry *store_find(const plait_store *store, const char *name)
{
    const uint32_t position = table_get(&store->positions, name, strlen(name));
    if (!position || position > store->entries.count)
        return NULL;
    store_entry *entry = store->entries.at[position - 1];
    return strcmp(entry->name, name) == 0 ? entry : NULL;
}

static plait_status add_entry(plait_store *store, const char *name, plait_dtype dtype,
                              plait_shape shape, store_entry **result)
{
    if (!is_entry_name(name))
        return plait_fail(PLAIT_E_ARGUMENT, "a tensor's name must be UTF-8, not empty, and not "
                                            "\"" STORE_METADATA_NAME "\"");
    if (strlen(name) > PLAIT_MAX_NAME)
        return plait_fail(PLAIT_E_LIMIT, "a tensor's name has %zu bytes; the limit is %d",
                          strlen(name), PLAIT_MAX_NAME);

    const size_t bytes = (size_t)array_bytes(dtype, shape);
    store_entry *entry = ARENA_NEW(&store->memory, store_entry, 1);
    const char *own_name = arena_string(&store->memory, name);
    void *host = heap_alloc(&store->tensors, bytes);
    if (!entry || !own_name || !host ||
        !table_put(&store->memory, &store->positions, own_name, strlen(name),
                   store->entries.count + 1) ||
        !ARRAY_PUSH(&store->memory, store->entries, entry)) /* NOLINT(bugprone-sizeof-expression) */
        return plait_fail(PLAIT_E_MEMORY, "%s: no memory for its %zu bytes", name, bytes);

    *entry = (store_entry){own_name, dtype, shape, bytes, .host = host, .host_fresh = true};
    *result = entry;
    return PLAIT_OK;
}

plait_status store_ensure(plait_store *store, const char *name, plait_dtype dtype,
                          plait_shape shape, store_entry **entry)
{
    store_entry *found = *entry = store_find(store, name);
    if (!found)
        return add_entry(store, name, dtype, shape, entry);
    if (found->dtype != dtype || !shapes_equal(found->shape, shape))
        return plait_fail(PLAIT_E_WEIGHT_SHAPE, "%s: the store holds %s%s, not %s%s", name,
                          plait_dtype_name(found->dtype), shape_format(found->shape).text,
                          plait_dtype_name(dtype), shape_format(shape).text);
    return PLAIT_OK;
}

void store_overwrite(store_entry *entry, const void *data)
{
    if (data != entry->host)
        memcpy(entry->host, data, entry->bytes);
    if (entry->dtype == PLAIT_BOOL) /* kernels rely on 0 or 1 */
        for (uint8_t *flag = entry->host, *end = flag + entry->bytes; flag < end; flag++)
            *flag = *flag != 0;
    store_changed(entry, NULL);
}

store_mark store_mark_now(const plait_store *store)
{
    return (store_mark){store->entries.count, store->tensors};
}

void store_roll_back(plait_store *store, store_mark mark)
{
    while (store->entries.count > mark.entries) {
        store_mirror *mirror = store->entries.at[--store->entries.count]->mirrors;
        while (mirror) {
            store_mirror *next = mirror->next;
            mirror->release(mirror);
            mirror = next;
        }
    }
    heap_rewind(&store->tensors, mark.tensors);
}

/* ---- Life ---- */

plait_status plait_store_new(uint64_t seed, plait_store **store)
{
    return plait_store_new_with(seed, NULL, store);
}

plait_status plait_store_new_with(uint64_t seed, const plait_allocator *allocator,
                                  plait_store **store)
{
    if (!store)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_store_new: the result pointer is null");
    *store = NULL;
    if (allocator_check(allocator))
        return PLAIT_E_ARGUMENT;
    plait_store *made = *store = plait_allocate(allocator, sizeof *made, 0);
    if (made) {
        made->memory.allocator = made->tensors.allocator = allocator_copy(allocator);
        made->references = 1;
        made->metadata = json_object();
    }
    if (made && made->metadata &&
        !plait_store_write(made, STATE_SEED, PLAIT_I64, PLAIT_SCALAR, &seed, sizeof seed))
        return PLAIT_OK;
    plait_store_free(made);
    *store = NULL;
    return plait_fail(PLAIT_E_MEMORY, "no memory for a store");
}

plait_status store_usable(const plait_store *store)
{
    if (store && !store->freed)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "the store %s", store ? "has been freed" : "is null");
}

const plait_allocator *plait_store_allocator(const plait_store *store)
{
    return store_usable(store) ? NULL : &store->memory.allocator;
}

plait_store *store_retain(plait_store *store)
{
    if (store)
        store->references++;
    return store;
}

void store_release(plait_store *store)
{
    if (!store || --store->references)
        return;
    store_roll_back(store, (store_mark){0});
    json_decref(store->metadata);
    arena_free_owner(&store->memory, store, sizeof *store);
}

void plait_store_free(plait_store *store)
{
    if (!store || store->freed)
        return;
    store->freed = true;
    store_release(store);
}

/* ---- Reading and writing ---- */

size_t plait_store_count(const plait_store *store)
{
    return store_usable(store) ? 0 : store->entries.count;
}

const char *plait_store_name(const plait_store *store, size_t position)
{
    return position < plait_store_count(store) ? store->entries.at[position]->name : NULL;
}

/* NULL after an ARGUMENT error. */
static store_entry *named_entry(const plait_store *store, const char *name)
{
    if (store_usable(store))
        return NULL;
    if (!name) {
        plait_fail(PLAIT_E_ARGUMENT, "the tensor's name is null");
        return NULL;
    }
    store_entry *entry = store_find(store, name);
    if (!entry)
        plait_fail(PLAIT_E_ARGUMENT, "the store has no tensor \"%s\"", name);
    return entry;
}

plait_status plait_store_describe(const plait_store *store, const char *name, plait_dtype *dtype,
                                  plait_shape *shape)
{
    const store_entry *entry = named_entry(store, name);
    if (!entry)
        return PLAIT_E_ARGUMENT;
    if (dtype)
        *dtype = entry->dtype;
    if (shape)
        *shape = entry->shape;
    return PLAIT_OK;
}

plait_status check_buffer(const char *name, plait_dtype dtype, plait_shape shape, const void *data,
                          size_t bytes)
{
    const size_t wanted = (size_t)array_bytes(dtype, shape);
    if (bytes != wanted)
        return plait_fail(PLAIT_E_LENGTH, "%s: %s%s takes %zu bytes, but the buffer has %zu", name,
                          plait_dtype_name(dtype), shape_format(shape).text, wanted, bytes);
    return data ? PLAIT_OK : plait_fail(PLAIT_E_ARGUMENT, "%s: the buffer is null", name);
}

plait_status plait_store_read(plait_store *store, const char *name, void *data, size_t bytes)
{
    store_entry *entry = named_entry(store, name);
    if (!entry)
        return PLAIT_E_ARGUMENT;
    plait_status status = check_buffer(name, entry->dtype, entry->shape, data, bytes);
    if (!status)
        status = store_fetch(entry);
    if (!status)
        memcpy(data, entry->host, bytes);
    return status;
}

plait_status plait_store_write(plait_store *store, const char *name, plait_dtype dtype,
                               plait_shape shape, const void *data, size_t bytes)
{
    if (store_usable(store))
        return PLAIT_E_ARGUMENT;
    if (!name)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_store_write: the name is null");
    if (!plait_dtype_size(dtype))
        return plait_fail(PLAIT_E_PRECISION, "%s: %d is not an element type", name, (int)dtype);
    if (is_narrow(dtype))
        return plait_fail(PLAIT_E_PRECISION, "%s: a store holds no %s; write it as f32", name,
                          plait_dtype_name(dtype));
    if (plait_shape_count(shape) < 0)
        return plait_fail(PLAIT_E_SHAPE, "%s: the shape %s, of rank %d, is negative or too large",
                          name, shape_format(shape).text, shape.rank);
    store_entry *entry;
    plait_status status = check_buffer(name, dtype, shape, data, bytes);
    if (status || (status = store_ensure(store, name, dtype, shape, &entry)))
        return status;
    store_overwrite(entry, data);
    return PLAIT_OK;
}

static bool is_seed(const store_entry *entry)
{
    return strcmp(entry->name, STATE_SEED) == 0;
}

plait_status plait_store_update(plait_store *store, plait_store *other)
{
    if (store_usable(store) || store_usable(other))
        return PLAIT_E_ARGUMENT;
    const store_mark mark = store_mark_now(store);
    for (uint32_t i = 0; i < other->entries.count; i++) {
        store_entry *from = other->entries.at[i], *to;
        plait_status status = store_fetch(from);
        if (status || (status = store_ensure(store, from->name, from->dtype, from->shape, &to))) {
            store_roll_back(store, mark);
            return status;
        }
    }
    for (uint32_t i = 0; i < other->entries.count; i++) {
        const store_entry *from = other->entries.at[i];
        if (!is_seed(from))
            store_overwrite(store_find(store, from->name), from->host);
    }
    return PLAIT_OK;
}

plait_status plait_store_set_metadata(plait_store *store, const char *key, const char *value)
{
    if (store_usable(store))
        return PLAIT_E_ARGUMENT;
    if (!key || !value)
        return plait_fail(PLAIT_E_ARGUMENT, "metadata: the key or the value is null");
    if (!is_utf8(key) || !is_utf8(value))
        return plait_fail(PLAIT_E_ARGUMENT, "metadata: the key and the value must be UTF-8");
    if (json_object_set_new(store->metadata, key, json_string(value)))
        return plait_fail(PLAIT_E_MEMORY, "no memory for the metadata \"%s\"", key);
    return PLAIT_OK;
}

const char *plait_store_metadata(const plait_store *store, const char *key)
{
    return !store_usable(store) && key ? json_string_value(json_object_get(store->metadata, key))
                                       : NULL;
}

/* ---- Checking ---- */

static plait_status check_finite(store_entry *entry)
{
    const plait_status status = store_fetch(entry);
    if (status)
        return status;
    const float *f32 = entry->host;
    const double *f64 = entry->host;
    const int64_t count = plait_shape_count(entry->shape);
    for (int64_t i = 0; i < count; i++) {
        const double element = entry->dtype == PLAIT_F32 ? f32[i] : f64[i];
        if (!isfinite(element))
            return plait_fail(PLAIT_E_NON_FINITE, "%s: element %" PRId64 " is %s", entry->name, i,
                              isnan(element) ? "NaN" : "infinite");
    }
    return PLAIT_OK;
}

plait_status plait_store_check(plait_store *store)
{
    plait_status status = store_usable(store);
    for (uint32_t i = 0; !status && i < store->entries.count; i++)
        if (store->entries.at[i]->parameter && is_float(store->entries.at[i]->dtype))
            status = check_finite(store->entries.at[i]);
    return status;
}
