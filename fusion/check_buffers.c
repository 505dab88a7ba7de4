/* Holds each buffer to what the graph declares, and to what a step must leave in it. */
#include "fusion/check.h"

#include <inttypes.h>

/* ---- As declared ---- */

static uint32_t entry_count(const plait_graph *g, buffer_kind kind)
{
    const uint32_t counts[] = {[BUFFER_INPUT] = g->inputs.count,
                               [BUFFER_STATE] = g->states.count,
                               [BUFFER_TABLE] = g->tables.count,
                               [BUFFER_OUTPUT] = g->outputs.count};
    return counts[kind];
}

bool find_declaration(const plait_graph *g, const plan_buffer *b, graph_port *port)
{
    if (b->kind == BUFFER_STATE)
        *port = (graph_port){.dtype = g->states.at[b->entry].dtype,
                             .shape = g->states.at[b->entry].shape};
    else if (b->kind == BUFFER_INPUT)
        *port = g->inputs.at[b->entry];
    else if (b->kind == BUFFER_OUTPUT)
        *port = g->outputs.at[b->entry];
    else
        return false;
    return true;
}

static int64_t declared_bytes(const plait_graph *g, const plan_buffer *b)
{
    graph_port port;
    if (find_declaration(g, b, &port))
        return array_bytes(port.dtype, port.shape);
    return (int64_t)g->tables.at[b->entry].bytes;
}

static void check_placement(checker *c, const plan_buffer *b)
{
    CHECK(c, b->offset % PLAN_ALIGNMENT == 0, "offset %" PRId64 " is not aligned", b->offset);
    CHECK(c, b->offset >= 0 && b->bytes > 0 && b->offset <= c->plan->arena_bytes - b->bytes,
          "%" PRId64 " bytes at %" PRId64 " are not inside the arena of %" PRId64, b->bytes,
          b->offset, c->plan->arena_bytes);
}

/* Two buffers for one entry would be one memory under two names, hidden from every other check. */
void check_buffers(checker *c)
{
    const plait_graph *g = c->plan->graph;
    bool *taken[BUFFER_DERIVED];
    for (buffer_kind kind = 0; kind < BUFFER_DERIVED; kind++)
        taken[kind] = ARENA_NEW(&c->memory, bool, entry_count(g, kind));

    for (uint32_t i = 0; i < c->plan->buffers.count; i++) {
        const plan_buffer *b = &c->plan->buffers.at[i];
        check_look_at(c, "buffer", i);
        CHECK(c, b->kind <= BUFFER_TEMPORARY && b->node < g->nodes.count, "no such kind or node");
        if (in_arena(b))
            check_placement(c, b);
        if (b->kind >= BUFFER_DERIVED)
            continue;
        CHECK(c, b->entry < entry_count(g, b->kind), "the graph has no entry %u", b->entry);
        CHECK(c, !taken[b->kind][b->entry], "entry %u has another buffer too", b->entry);
        taken[b->kind][b->entry] = true;
        CHECK(c, b->bytes == declared_bytes(g, b),
              "%" PRId64 " bytes, but %" PRId64 " are declared", b->bytes, declared_bytes(g, b));
    }
}

/* ---- As the step leaves them ---- */

void check_results(checker *c, const history *histories)
{
    const plan *p = c->plan;
    const plait_graph *g = p->graph;
    bool *assigned = ARENA_NEW(&c->memory, bool, g->states.count);
    bool *state_written = ARENA_NEW(&c->memory, bool, g->states.count);
    bool *output_written = ARENA_NEW(&c->memory, bool, g->outputs.count);
    for (node_id id = 1; id < g->nodes.count; id++)
        if (g->nodes.at[id].kind == NODE_ASSIGN)
            assigned[g->nodes.at[id].entry] = true;
    for (uint32_t i = 0; i < p->buffers.count; i++) {
        const plan_buffer *b = &p->buffers.at[i];
        if (b->kind == BUFFER_STATE)
            state_written[b->entry] = histories[i].write.happened;
        else if (b->kind == BUFFER_OUTPUT)
            output_written[b->entry] = histories[i].write.happened;
    }

    for (uint32_t i = 0; i < g->states.count; i++) {
        check_look_at(c, "state", i);
        CHECK(c, assigned[i] == state_written[i], "%s is %s", g->states.at[i].name,
              assigned[i] ? "assigned but never written" : "written but never assigned");
    }
    for (uint32_t i = 0; i < g->outputs.count; i++) {
        check_look_at(c, "output", i);
        CHECK(c, output_written[i], "%s is never written", g->outputs.at[i].name);
    }
}

void check_lifetimes(checker *c, history *histories)
{
    for (uint32_t i = 0; i < c->plan->buffers.count; i++) {
        const plan_buffer *b = &c->plan->buffers.at[i];
        history *h = &histories[i];
        if (!in_arena(b))
            continue;
        check_look_at(c, "buffer", i);
        CHECK(c, h->write.happened, "is never written");
        if (b->kind != BUFFER_TEMPORARY)
            h->last = c->plan->launches.count - 1;
        CHECK(c, b->first <= h->first && h->last <= b->last,
              "is live in launches %u to %u, not %u to %u", h->first, h->last, b->first, b->last);
    }
}

/* A step that skips the setup must find everything as if it had run. */
void check_setup(checker *c, const history *histories)
{
    const plan *p = c->plan;
    bool *watched = ARENA_NEW(&c->memory, bool, p->graph->states.count);
    for (uint32_t i = 0; i < p->setup_states.count; i++)
        watched[p->setup_states.at[i]] = true;
    for (uint32_t i = 0; i < p->buffers.count; i++) {
        const plan_buffer *b = &p->buffers.at[i];
        const history *h = &histories[i];
        const bool set_up = h->write.happened && h->write.launch < p->setup_launches;
        check_look_at(c, "buffer", i);
        if (b->kind == BUFFER_TEMPORARY)
            CHECK(c, !set_up || h->last < p->setup_launches,
                  "is needed by steps that skip the setup");
        else
            CHECK(c, set_up == (b->kind == BUFFER_DERIVED),
                  "is written on the wrong side of the setup");
        if (b->kind == BUFFER_INPUT || b->kind == BUFFER_STATE)
            CHECK(c,
                  !h->in_setup ||
                      (b->kind == BUFFER_STATE && watched[b->entry] && !h->write.happened),
                  "is read by the setup, but may change unnoticed");
    }
}
