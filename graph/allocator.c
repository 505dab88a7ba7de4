/* Host memory, from the program's allocator or else the C library's. */
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "graph/arena.h"

plait_status allocator_check(const plait_allocator *allocator)
{
    if (!allocator || !allocator->allocate == !allocator->release)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "an allocator needs both allocate and release");
}

/* Allocators disagree on what a request for 0 bytes means. */
static size_t at_least_one(size_t bytes)
{
    return bytes ? bytes : 1;
}

void *plait_allocate(const plait_allocator *allocator, size_t bytes, size_t alignment)
{
    if (allocator_check(allocator) || bytes > SIZE_MAX / 4 || alignment > SIZE_MAX / 4 ||
        (alignment & (alignment - 1)))
        return NULL;
    bytes = at_least_one(bytes);
    if (alignment < alignof(max_align_t))
        alignment = alignof(max_align_t);
    void *memory;
    if (allocator && allocator->allocate)
        memory = allocator->allocate(allocator->context, bytes, alignment);
    else if (alignment > alignof(max_align_t))
        memory = aligned_alloc(alignment, (size_t)round_up((int64_t)bytes, (int64_t)alignment));
    else
        return calloc(1, bytes); /* which need not touch fresh pages */
    return memory ? memset(memory, 0, bytes) : NULL;
}

void plait_release(const plait_allocator *allocator, void *memory, size_t bytes)
{
    if (!allocator || !allocator->release)
        free(memory);
    else if (memory)
        allocator->release(allocator->context, memory, at_least_one(bytes));
}
