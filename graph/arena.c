#include "graph/arena.h"

#include <stdalign.h>
#include <string.h>

enum { FIRST_BLOCK_BYTES = 4 << 10, LARGEST_SHARED_BLOCK_BYTES = 256 << 10, FIRST_CAPACITY = 4 };

struct arena_block {
    struct arena_block *next;
    size_t used, capacity;
    alignas(max_align_t) unsigned char data[];
};

static void *exhausted(const arena *memory)
{
    if (memory->escape)
        longjmp(*memory->escape, 1);
    return NULL;
}

static struct arena_block *add_block(arena *memory, size_t bytes)
{
    struct arena_block *current = memory->blocks;
    const size_t usual =
        current ? (size_t)min64(2 * (int64_t)current->capacity, LARGEST_SHARED_BLOCK_BYTES)
                : FIRST_BLOCK_BYTES;
    const size_t capacity = bytes > usual ? bytes : usual;
    struct arena_block *block = plait_allocate(&memory->allocator, sizeof *block + capacity, 0);
    if (!block)
        return NULL;
    block->capacity = capacity;
    /* An outsized block is full at once, so the current one stays in front. */
    struct arena_block **link = current && bytes > usual ? &current->next : &memory->blocks;
    block->next = *link;
    *link = block;
    return block;
}

void *arena_alloc(arena *memory, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
        return exhausted(memory);
    bytes = (size_t)round_up((int64_t)bytes, alignof(max_align_t));
    struct arena_block *block = memory->blocks;
    if (!block || block->capacity - block->used < bytes)
        block = add_block(memory, bytes);
    if (!block)
        return exhausted(memory);
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *arena_copy(arena *memory, const void *data, size_t bytes)
{
    void *copy = arena_alloc(memory, bytes, 1);
    if (copy && bytes)
        memcpy(copy, data, bytes);
    return copy;
}

char *arena_string(arena *memory, const char *string)
{
    return arena_copy(memory, string, strlen(string) + 1);
}

void arena_free(arena *memory)
{
    while (memory->blocks) {
        struct arena_block *block = memory->blocks;
        memory->blocks = block->next;
        plait_release(&memory->allocator, block, sizeof *block + block->capacity);
    }
}

void arena_free_owner(arena *memory, void *owner, size_t bytes)
{
    const plait_allocator allocator = memory->allocator;
    arena_free(memory);
    plait_release(&allocator, owner, bytes);
}

bool array_grow(arena *memory, void *items, uint32_t *capacity, size_t item_size)
{
    const uint32_t wanted = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    void *old, *grown = wanted ? arena_alloc(memory, wanted, item_size) : exhausted(memory);
    if (!grown)
        return false;
    memcpy(&old, items, sizeof old);
    if (old)
        memcpy(grown, old, *capacity * item_size);
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return true;
}
