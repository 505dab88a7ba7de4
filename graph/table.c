#include "graph/table.h"

#include <string.h>

struct table_slot {
    const void *key;
    size_t bytes;
    uint32_t hash, id;
};

/* The key's slot, or the empty one where it belongs. */
static struct table_slot *find(const table *map, const void *key, size_t bytes, uint32_t hash)
{
    for (uint32_t i = hash;; i++) {
        struct table_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->id ||
            (slot->hash == hash && slot->bytes == bytes && !memcmp(slot->key, key, bytes)))
            return slot;
    }
}

static bool grow(arena *memory, table *map)
{
    table grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.slots = ARENA_NEW(memory, struct table_slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < map->capacity; i++) {
        const struct table_slot *slot = &map->slots[i];
        if (slot->id)
            *find(&grown, slot->key, slot->bytes, slot->hash) = *slot;
    }
    *map = grown;
    return true;
}

uint32_t table_get(const table *map, const void *key, size_t bytes)
{
    return map->count ? find(map, key, bytes, (uint32_t)hash_bytes(0, key, bytes))->id : 0;
}

bool table_put(arena *memory, table *map, const void *key, size_t bytes, uint32_t id)
{
    if (2 * map->count >= map->capacity && !grow(memory, map))
        return false;
    const uint32_t hash = (uint32_t)hash_bytes(0, key, bytes);
    struct table_slot *slot = find(map, key, bytes, hash);
    map->count += !slot->id;
    *slot = (struct table_slot){key, bytes, hash, id};
    return true;
}
