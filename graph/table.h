/* A hash table from byte strings to non-zero ids, inside an arena. */
#ifndef GRAPH_TABLE_H
#define GRAPH_TABLE_H

#include "graph/arena.h"
#include "graph/hash.h"

/* A zeroed table is empty. */
typedef struct {
    struct table_slot *slots;
    uint32_t count, capacity;
} table;

/* 0 if the key is absent. A struct used as a key must have no padding. */
uint32_t table_get(const table *map, const void *key, size_t bytes);
/* Adds or replaces. The key is not copied: it must last, unchanged, as long as the table. False
 * only if the arena has no escape. */
bool table_put(arena *memory, table *map, const void *key, size_t bytes, uint32_t id);

#endif
