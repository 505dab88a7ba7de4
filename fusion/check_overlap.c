/* Looks for buffers that share bytes while both are in use.
 *
 * The arena is cut into cells wherever a buffer starts or ends. Buffers move in in the order of
 * their births, and each must find the last tenant of each of its cells gone. Earlier tenants were
 * gone before that one came, so they need no second look.
 */
#include "fusion/check.h"

#include <stdlib.h>

typedef struct {
    int64_t *edges;    /* ascending; cell i starts at edges[i] */
    uint32_t *tenants; /* for each cell, a buffer + 1, or 0 */
    size_t count;
} cells;

static int compare_integers(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static cells cut_arena(checker *c)
{
    const plan *p = c->plan;
    int64_t *edges = ARENA_NEW(&c->memory, int64_t, 2 * (size_t)p->buffers.count);
    size_t count = 0, distinct = 0;
    for (uint32_t i = 0; i < p->buffers.count; i++) {
        if (in_arena(&p->buffers.at[i])) {
            edges[count++] = p->buffers.at[i].offset;
            edges[count++] = p->buffers.at[i].offset + p->buffers.at[i].bytes;
        }
    }
    qsort(edges, count, sizeof *edges, compare_integers);
    for (size_t i = 0; i < count; i++)
        if (!i || edges[i] != edges[distinct - 1])
            edges[distinct++] = edges[i];
    return (cells){edges, ARENA_NEW(&c->memory, uint32_t, distinct), distinct};
}

/* Whether the call that writes the newcomer is the tenant's last reader, element for element. */
static bool is_overwritten(const checker *c, const history *histories, uint32_t tenant,
                           uint32_t newcomer)
{
    const plan *p = c->plan;
    const plan_buffer *old = &p->buffers.at[tenant], *new = &p->buffers.at[newcomer];
    const history *h = &histories[tenant];
    history elsewhere = *h;
    elsewhere.uses.until[p->launches.at[h->read.launch].stream] = 0;
    if (!p->target.overwrites || find_rival(c, &elsewhere, h->read.launch, &(uint32_t){0}) ||
        !same_call(h->read, histories[newcomer].write) || h->read_by_many ||
        old->offset != new->offset || h->dtype != histories[newcomer].dtype)
        return false;
    const plan_call *call = &p->calls.at[h->read.call];
    const kernel *k = &p->kernels.at[call->kernel];
    int stores = 0;
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++) {
        if (call->buffers[s->slot] != newcomer)
            continue;
        stores++;
        for (const value *v = k->values.at; v < k->values.at + k->values.count; v++)
            if (v->kind == VALUE_LOAD && call->buffers[v->slot] == tenant && v->index != s->index)
                return false;
    }
    return stores == 1;
}

static void check_gone(checker *c, const history *histories, uint32_t tenant, uint32_t newcomer)
{
    uint32_t rival = 0;
    CHECK(c, c->plan->buffers.at[tenant].kind != BUFFER_OUTPUT,
          "overlaps buffer %u, which is an output", tenant);
    CHECK(c, c->plan->buffers.at[tenant].kind != BUFFER_DERIVED,
          "overlaps buffer %u, which later steps need", tenant);
    if (find_rival(c, &histories[tenant], histories[newcomer].first, &rival) &&
        !is_overwritten(c, histories, tenant, newcomer))
        check_fault(c, "overlaps buffer %u, which launch %u may still be using", tenant, rival);
}

static void move_in(checker *c, const history *histories, cells all, uint32_t id)
{
    const plan_buffer *b = &c->plan->buffers.at[id];
    const int64_t *edge = bsearch(&b->offset, all.edges, all.count, sizeof *edge, compare_integers);
    check_look_at(c, "buffer", id);
    for (uint32_t checked = 0; *edge < b->offset + b->bytes; edge++) {
        uint32_t *tenant = &all.tenants[edge - all.edges];
        if (*tenant && *tenant != checked)
            check_gone(c, histories, *tenant - 1, id);
        checked = *tenant;
        *tenant = id + 1;
    }
}

void check_overlaps(checker *c, const history *histories)
{
    const plan *p = c->plan;
    const cells all = cut_arena(c);
    for (const plan_call *call = p->calls.at; call < p->calls.at + p->calls.count; call++) {
        const kernel *k = &p->kernels.at[call->kernel];
        for (uint32_t slot = 0; slot < k->arguments.count; slot++)
            if (k->arguments.at[slot].stored && in_arena(&p->buffers.at[call->buffers[slot]]))
                move_in(c, histories, all, call->buffers[slot]);
    }
}
