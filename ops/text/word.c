#include "ops/text/word.h"

#include <utf8proc.h>

/* A merge takes one pair from the queue and adds at most two, so the queue at most doubles. */
enum { QUEUED_PER_BYTE = 2, ROOM_PER_BYTE = QUEUED_PER_BYTE * sizeof(uint64_t) + sizeof(symbol) };

bool word_new(word *w, const plait_allocator *allocator, size_t bytes)
{
    *w = (word){.queue = plait_allocate(allocator, bytes * ROOM_PER_BYTE, 0), .capacity = bytes};
    if (w->queue)
        w->symbols = (symbol *)(w->queue + QUEUED_PER_BYTE * bytes);
    return w->queue != NULL;
}

void word_free(word *w, const plait_allocator *allocator)
{
    plait_release(allocator, w->queue, w->capacity * ROOM_PER_BYTE);
}

/* ---- The queue ---- */

static void push(word *w, uint64_t pair)
{
    size_t hole = w->queued++;
    for (; hole && w->queue[(hole - 1) / 2] > pair; hole = (hole - 1) / 2)
        w->queue[hole] = w->queue[(hole - 1) / 2];
    w->queue[hole] = pair;
}

static uint64_t pop(word *w)
{
    const uint64_t least = w->queue[0], last = w->queue[--w->queued];
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < w->queued; hole = child) {
        child += child + 1 < w->queued && w->queue[child + 1] < w->queue[child];
        if (last <= w->queue[child])
            break;
        w->queue[hole] = w->queue[child];
    }
    w->queue[hole] = last;
    return least;
}

/* ---- Merging ---- */

/* That of the symbol at `position` with the next, or NULL. */
static const merge *merge_at(const word *w, const merge_table *merges, int32_t position)
{
    if (position < 0 || w->symbols[position].token < 0 || w->symbols[position].next < 0)
        return NULL;
    const symbol *left = &w->symbols[position];
    const merge *m = merge_of(merges, left->token, w->symbols[left->next].token);
    return m->rank ? m : NULL;
}

static void offer(word *w, const merge_table *merges, int32_t position)
{
    const merge *m = merge_at(w, merges, position);
    if (m)
        push(w, (uint64_t)m->rank << 32 | (uint64_t)position);
}

static void join(word *w, int32_t position, int32_t token)
{
    symbol *left = &w->symbols[position], *right = &w->symbols[left->next];
    left->token = token;
    left->next = right->next;
    right->token = -1;
    if (left->next >= 0)
        w->symbols[left->next].previous = position;
}

static void list_bytes(word *w, const int32_t *text, size_t count)
{
    w->count = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[4];
        const utf8proc_ssize_t length = utf8proc_encode_char(text[i], bytes);
        for (utf8proc_ssize_t k = 0; k < length; k++, w->count++)
            w->symbols[w->count] = (symbol){token_of_byte(bytes[k]), w->count - 1, w->count + 1};
    }
    w->symbols[w->count - 1].token += BYTE_VALUES;
    w->symbols[w->count - 1].next = -1;
}

void word_encode(word *w, const merge_table *merges, const int32_t *text, size_t count)
{
    list_bytes(w, text, count);
    for (int32_t position = 0; position < w->count; position++)
        offer(w, merges, position);
    while (w->queued) {
        const uint64_t pair = pop(w);
        const int32_t position = (int32_t)(pair & UINT32_MAX);
        const merge *m = merge_at(w, merges, position);
        if (!m || (uint64_t)m->rank != pair >> 32) /* one of the two has merged since */
            continue;
        join(w, position, m->token);
        offer(w, merges, w->symbols[position].previous);
        offer(w, merges, position);
    }
}
