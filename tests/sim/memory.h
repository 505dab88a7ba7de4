/* Device and pinned memory, with a record of who wrote and who read each byte. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include "tests/sim/order.h"

typedef enum { DEVICE_MEMORY, PINNED_MEMORY, MODULE_MEMORY } memory_kind;

typedef struct {
    uint64_t address, size;
    uint8_t *bytes;
    memory_kind kind;
    struct context *owner;
    uint64_t version; /* grows when the device writes */
    struct page **pages;
} allocation;

/* READ_CONSTANT goes through a cache that does not see the running kernel's own writes. */
typedef enum { READ = 1, WRITE = 2, UPDATE = READ | WRITE, READ_CONSTANT = READ | 4 } intent;

/* NULL if there is no room. */
allocation *memory_allocate(struct context *owner, memory_kind what, uint64_t size);
void memory_free(allocation *a);
void memory_free_all(const struct context *owner);
allocation *memory_find(uint64_t address);
/* Says where a stray address lies, in words. */
const char *memory_describe(uint64_t address);

/* No host pointer is this high, so the host crashes if it follows a device address. */
#define FIRST_ADDRESS (UINT64_C(1) << 60)

static inline bool is_device_address(uint64_t address)
{
    return address >= FIRST_ADDRESS / 2;
}

static inline bool memory_holds(const allocation *a, uint64_t address, uint64_t bytes)
{
    return a && address - a->address < a->size && bytes <= a->size - (address - a->address);
}

static inline uint8_t *memory_bytes(const allocation *a, uint64_t address)
{
    return a->bytes + (address - a->address);
}

void memory_begin_work(const char *name, place where, const moment *after);
/* What follows is unordered with what the work has done so far. */
void memory_begin_block(void);
void memory_end_work(void);

/* Records an access by the running work. Returns NULL, or what is wrong with it. */
const char *memory_touch(allocation *a, uint64_t address, uint64_t bytes, intent how);
/* The same for both ends of a copy, in which unwritten bytes stay unwritten. */
const char *memory_touch_copy(allocation *to, uint64_t to_address, allocation *from,
                              uint64_t from_address, uint64_t bytes);
void memory_mark_written(allocation *a);

#endif
