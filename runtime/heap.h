/* Host memory for tensors: zeroed, on huge pages where that wastes little, freed all at once. */
#ifndef RUNTIME_HEAP_H
#define RUNTIME_HEAP_H

#include "plait/base.h"

enum { HEAP_ALIGNMENT = 64, HEAP_PAGE_BYTES = 4 << 10 };

/* A zeroed heap is empty. A copy of one marks a moment to rewind to. */
typedef struct {
    struct heap_block *block;  /* the newest */
    size_t used;               /* of that block */
    unsigned staggered;        /* large tensors so far */
    plait_allocator allocator; /* if it is zeroed, blocks are mapped from the system */
} heap;

/* NULL if memory runs out. Mapped pages are taken only as they are first touched. */
void *heap_alloc(heap *memory, size_t bytes);
/* Frees all that was allocated since `mark` was copied from the heap. */
void heap_rewind(heap *memory, heap mark);
void heap_free(heap *memory);

#endif
