#include "runtime/heap.h"

#include <string.h>
#include <sys/mman.h>

#include "graph/arena.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    STAGGERED_BYTES = 16 << 10,
    STAGGER_LINES = 23, /* coprime to the lines of a page, and near their golden section */
    FIRST_BLOCK_BYTES = 256 << 10, /* so that a small heap never takes a huge page */
    BLOCK_BYTES = 32 << 20,
};

/* It stands at the aligned start of its own mapping, or of what the allocator gave. */
struct heap_block {
    struct heap_block *previous;
    void *mapping;
    size_t mapped, capacity;
};

static struct heap_block *map_block(struct heap_block *previous, size_t capacity)
{
    const size_t mapped = capacity + HUGE_PAGE_BYTES;
    char *mapping = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    void *start = mapping + -(uintptr_t)mapping % HUGE_PAGE_BYTES;
    /* Only advice, and only for the huge pages that the block fills. */
    (void)madvise(start, capacity - capacity % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    struct heap_block *block = start;
    *block = (struct heap_block){previous, mapping, mapped, capacity};
    return block;
}

/* An allocator's memory is zeroed at once, so none of it is taken ahead of need. */
static struct heap_block *add_block(const heap *memory, size_t bytes)
{
    const bool mapped = !memory->allocator.allocate;
    const size_t usual = mapped && memory->block ? BLOCK_BYTES : FIRST_BLOCK_BYTES;
    const size_t capacity = bytes > usual ? bytes : usual;
    if (mapped)
        return map_block(memory->block, capacity);
    struct heap_block *block = plait_allocate(&memory->allocator, capacity, HEAP_PAGE_BYTES);
    if (block)
        *block = (struct heap_block){.previous = memory->block, .capacity = capacity};
    return block;
}

/* A weight, its moments and its average are walked side by side. Were they all to start at one
 * offset in a page, they would compete for the same cache sets, so each takes another offset. */
static size_t place(const heap *memory, size_t used, size_t bytes)
{
    if (bytes < STAGGERED_BYTES)
        return (size_t)round_up((int64_t)used, HEAP_ALIGNMENT);
    return (size_t)round_up((int64_t)used, HEAP_PAGE_BYTES) +
           (size_t)memory->staggered * STAGGER_LINES * HEAP_ALIGNMENT % HEAP_PAGE_BYTES;
}

void *heap_alloc(heap *memory, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    size_t start = place(memory, memory->used, bytes);
    if (!memory->block || start + bytes > memory->block->capacity) {
        start = place(memory, sizeof *memory->block, bytes);
        struct heap_block *block = add_block(memory, start + bytes);
        if (!block)
            return NULL;
        memory->block = block;
    }
    memory->used = start + bytes;
    memory->staggered += bytes >= STAGGERED_BYTES;
    return (char *)memory->block + start;
}

void heap_rewind(heap *memory, heap mark)
{
    while (memory->block != mark.block) {
        const struct heap_block block = *memory->block;
        if (block.mapping)
            (void)munmap(block.mapping, block.mapped);
        else
            plait_release(&memory->allocator, memory->block, block.capacity);
        memory->block = block.previous;
        memory->used = block.previous ? block.previous->capacity : 0;
    }
    if (mark.block)
        memset((char *)mark.block + mark.used, 0, memory->used - mark.used);
    mark.allocator = memory->allocator;
    *memory = mark;
}

void heap_free(heap *memory)
{
    heap_rewind(memory, (heap){0});
}
