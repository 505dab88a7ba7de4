/* Memory that is freed all at once, and arrays that grow inside it. */
#ifndef GRAPH_ARENA_H
#define GRAPH_ARENA_H

#include <setjmp.h>

#include "graph/integers.h"
#include "plait/base.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Refuses an allocator that has only one of its functions. */
plait_status allocator_check(const plait_allocator *allocator);

static inline plait_allocator allocator_copy(const plait_allocator *allocator)
{
    return allocator ? *allocator : (plait_allocator){0};
}

/* A zeroed arena is empty, and takes its blocks from the C library. */
typedef struct {
    struct arena_block *blocks;
    /* Where to jump if memory runs out; without it, allocation returns NULL. The planner and the
     * emitters own nothing outside their arenas, so they set it once and never check. */
    jmp_buf *escape;
    plait_allocator allocator;
} arena;

/* Zeroed, and aligned for any scalar type. */
void *arena_alloc(arena *memory, size_t count, size_t size);
void *arena_copy(arena *memory, const void *data, size_t bytes);
char *arena_string(arena *memory, const char *string);
void arena_free(arena *memory);
/* Also releases `owner`, the struct of `bytes` from the arena's allocator that it is a member of.
 */
void arena_free_owner(arena *memory, void *owner, size_t bytes);

#define ARENA_NEW(memory, type, count) ((type *)arena_alloc(memory, count, sizeof(type)))

/* A zeroed array is empty. Growing moves it, but the old items stay readable. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *at;                                                                                  \
        uint32_t count, capacity;                                                                  \
    }

/* Makes room for one more item. False only if the arena has no escape. */
#define ARRAY_RESERVE(memory, array)                                                               \
    ((array).count < (array).capacity ||                                                           \
     array_grow(memory, &(array).at, &(array).capacity, sizeof(__typeof__(*(array).at))))

/* Appends, and yields whether it could. The item must not itself append to the array. */
#define ARRAY_PUSH(memory, array, ...)                                                             \
    array_pushed(ARRAY_RESERVE(memory, array) &&                                                   \
                 ((array).at[(array).count] = (__VA_ARGS__), ++(array).count))

bool array_grow(arena *memory, void *items, uint32_t *capacity, size_t item_size);

static inline bool array_pushed(bool result)
{
    return result;
}

#endif
