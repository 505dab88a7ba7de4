/* Orders the pieces and fuses them, in one list schedule. The earliest piece that is ready starts a
 * group, which then takes in every ready piece that fits and would otherwise read from memory what
 * the group has in hand. A piece joins only after all that it needs, so no cycle can form. */
#include "fusion/planner.h"

/* Of one tensor's readers, a group looks at no more, which keeps planning linear. */
enum { MOST_SIBLINGS = 64, PARTNER_DEPTH = 10 };

/* ---- The pieces that are ready, as a heap ---- */

typedef struct {
    planner *p;
    piece_list ready;
    piece_list candidates;  /* for the group that is growing */
    const group **offered;  /* for each node, the last group that its readers were offered to */
    const group **searched; /* and the last that looked for partners behind it */
    uint32_t *placed;       /* for each node, how many of its earliest readers are */
    uint32_t hosts;         /* that are not yet placed */

    /* Collectives that are ready: those that the step will wait for, and those that only its
     * results need. Then those of the latter that are placed, but whose readers are held back. */
    piece_list pressing, bucket, travelling;
    uint32_t pressing_to_come;
    int64_t bucket_bytes;
} scheduler;

/* The setup goes first. Then scalars: they cost nothing, and a kernel that had to wait for one
 * could not fuse. Then what is to be sent, so that it travels together and early. Then updates,
 * which are declared last but should not keep their gradients waiting. The rest keep the order in
 * which they were declared, which keeps lifetimes short. */
static bool precedes(const piece *a, const piece *b)
{
    if (a->settled != b->settled)
        return a->settled;
    if ((a->points > 1) != (b->points > 1))
        return a->points == 1;
    if (a->outbound != b->outbound)
        return a->outbound;
    return a->urgent != b->urgent ? a->urgent : a->root < b->root;
}

static void push_ready(scheduler *s, piece *x)
{
    if (root_of(s->p, x)->kind == NODE_COLLECTIVE) {
        ARRAY_PUSH(s->p->memory, *(x->final ? &s->bucket : &s->pressing), x);
        s->bucket_bytes += x->final ? node_bytes(root_of(s->p, x)) : 0;
        return;
    }
    ARRAY_PUSH(s->p->memory, s->ready, x);
    uint32_t at = s->ready.count - 1;
    for (; at && precedes(x, s->ready.at[(at - 1) / 2]); at = (at - 1) / 2)
        s->ready.at[at] = s->ready.at[(at - 1) / 2];
    s->ready.at[at] = x;
}

static void pop_ready(scheduler *s)
{
    piece **heap = s->ready.at, *last = heap[--s->ready.count];
    uint32_t at = 0;
    for (uint32_t child = 1; child < s->ready.count; at = child, child = 2 * at + 1) {
        child += child + 1 < s->ready.count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

static piece *first_ready(scheduler *s)
{
    while (s->ready.count && s->ready.at[0]->group)
        pop_ready(s);
    return s->ready.count ? s->ready.at[0] : NULL;
}

/* ---- Growing a group ---- */

static void release(scheduler *s, piece *x)
{
    if (--x->waiting)
        return;
    push_ready(s, x);
    ARRAY_PUSH(s->p->memory, s->candidates, x);
}

static bool is_first_read(const piece *x, const piece_read *read)
{
    for (const piece_read *earlier = x->reads.at; earlier < read; earlier++)
        if (earlier->source == read->source)
            return false;
    return true;
}

/* A host function may fail, and the step must then have changed nothing. So every assignment waits
 * once more, for the last of them. */
static void release_assignments(scheduler *s)
{
    for (uint32_t entry = 0; entry < s->p->graph->states.count; entry++)
        if (s->p->assignments[entry])
            release(s, s->p->pieces[s->p->assignments[entry]]);
}

static void release_successors(scheduler *s, const piece *x)
{
    const planner *p = s->p;
    if (root_of(p, x)->kind == NODE_HOST && !--s->hosts)
        release_assignments(s);
    for (uint32_t i = p->readers[x->root].count; i--;)
        release(s, p->readers[x->root].at[i]);
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const node *source = graph_node(p->graph, read->source);
        if (source->kind == NODE_STATE && p->assignments[source->entry] && is_first_read(x, read))
            release(s, p->pieces[p->assignments[source->entry]]);
    }
}

/* Whether x reads all of `source`, once and in order. */
static bool streams(const planner *p, const piece *x, node_id source)
{
    const index_id point = index_variable(x->draft.indices, VAR_COLUMN, x->points);
    if (node_is_product(root_of(p, x)) || x->points == 1 ||
        node_elements(graph_node(p->graph, source)) != x->points)
        return false;
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++)
        if (read->source == source && read->index == point)
            return true;
    return false;
}

static void offer_siblings(scheduler *s, const piece *x)
{
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const piece_list readers = s->p->readers[read->source];
        if (s->offered[read->source] == x->group || !streams(s->p, x, read->source))
            continue;
        s->offered[read->source] = x->group;
        uint32_t *placed = &s->placed[read->source];
        while (*placed < readers.count && readers.at[readers.count - 1 - *placed]->group)
            ++*placed;
        for (uint32_t i = readers.count - *placed, seen = 0; i-- && seen < MOST_SIBLINGS; seen++)
            if (!readers.at[i]->group && !readers.at[i]->waiting &&
                streams(s->p, readers.at[i], read->source))
                ARRAY_PUSH(s->p->memory, s->candidates, readers.at[i]);
    }
}

/* Offers the ready maps that `reader` streams, directly or through maps that are not ready. */
static void offer_sources(scheduler *s, const group *g, const piece *reader, int depth)
{
    const planner *p = s->p;
    for (uint32_t i = 0; depth && reader->waiting && i < reader->reads.count; i++) {
        piece *source = p->pieces[reader->reads.at[i].source];
        if (!source || source->group || root_of(p, source)->kind != NODE_MAP ||
            s->searched[source->root] == g || !streams(p, reader, source->root))
            continue;
        s->searched[source->root] = g;
        if (!source->waiting)
            ARRAY_PUSH(p->memory, s->candidates, source);
        offer_sources(s, g, source, depth - 1);
    }
}

/* A reader of x that still waits for other elementwise work could join if that did. */
static void offer_partners(scheduler *s, const piece *x)
{
    const piece_list readers = s->p->readers[x->root];
    for (uint32_t i = 0; i < readers.count && i < MOST_SIBLINGS; i++)
        if (streams(s->p, readers.at[i], x->root))
            offer_sources(s, x->group, readers.at[i], PARTNER_DEPTH);
}

static void place(scheduler *s, group *g, piece *x)
{
    group_add(s->p, g, x);
    release_successors(s, x);
    offer_siblings(s, x);
    offer_partners(s, x);
}

static bool join(scheduler *s, group *g, piece *x)
{
    if (x->group || group_obstacle(s->p, g, x))
        return false;
    place(s, g, x);
    return true;
}

/* Whether the piece that would run next has joined, though it shares nothing with the group.
 * Scalars cost only a launch. And two chains of reductions over like rows often meet further on. */
static bool take_next(scheduler *s, group *g)
{
    piece *next = first_ready(s);
    if (!next)
        return false;
    const bool on_rows = g->reductions && g->columns == 1 && !group_contracts(s->p, g);
    return (group_points(g) == 1 || (on_rows && root_of(s->p, next)->kind == NODE_REDUCE)) &&
           join(s, g, next);
}

static void grow_group(scheduler *s, piece *seed)
{
    group *g = group_start(s->p, seed);
    s->candidates.count = 0;
    place(s, g, seed);
    for (uint32_t i = 0; i < s->candidates.count || take_next(s, g);)
        if (i < s->candidates.count)
            join(s, g, s->candidates.at[i++]);
}

/* ---- Collectives ---- */

/* Empties the list into one launch, and gives what it held. */
static piece_list send(scheduler *s, piece_list *ready)
{
    const piece_list sent = *ready;
    *ready = (piece_list){0};
    for (uint32_t i = 0; i < sent.count; i++) {
        group *g = sent.at[i]->group = group_start(s->p, sent.at[i]);
        ARRAY_PUSH(s->p->memory, g->members, sent.at[i]);
        g->slots = 2;
        g->follows = i > 0;
    }
    return sent;
}

static void receive(scheduler *s, piece_list sent)
{
    for (uint32_t i = 0; i < sent.count; i++)
        release_successors(s, sent.at[i]);
}

/* A bucket's readers are let go only when the next one leaves. Until then the step has other work,
 * which hides the journey. */
static void send_bucket(scheduler *s)
{
    const piece_list earlier = s->travelling;
    s->travelling = send(s, &s->bucket);
    s->bucket_bytes = 0;
    receive(s, earlier);
}

/* A pressing collective would queue behind a bucket. So while any are to come, a bucket leaves just
 * after one, and has the longest time to itself. */
static void send_ready(scheduler *s)
{
    const bool clear = s->pressing.count || !s->pressing_to_come;
    s->pressing_to_come -= s->pressing.count;
    receive(s, send(s, &s->pressing));
    if (clear && s->bucket_bytes > s->p->plan->target.bucket_bytes)
        send_bucket(s);
}

/* ---- The schedule ---- */

/* False once all is placed. */
static bool schedule_next(scheduler *s)
{
    piece *next = first_ready(s);
    if (!next || !(next->settled || next->outbound || next->points == 1))
        send_ready(s);
    if ((next = first_ready(s)))
        grow_group(s, next);
    else if (s->bucket.count || s->travelling.count)
        send_bucket(s);
    else
        return s->pressing.count;
    return true;
}

static void count_waits(scheduler *s)
{
    planner *p = s->p;
    const plait_graph *graph = p->graph;
    for (node_id id = 1; id < graph->nodes.count; id++) {
        s->hosts += graph_node(graph, id)->kind == NODE_HOST && p->pieces[id];
        for (uint32_t i = 0; p->pieces[id] && i < p->readers[id].count; i++)
            p->readers[id].at[i]->waiting++;
    }
    for (uint32_t entry = 0; entry < graph->states.count; entry++)
        if (p->assignments[entry])
            p->pieces[p->assignments[entry]]->waiting +=
                p->readers[p->state_nodes[entry]].count + (s->hosts > 0);
}

void fuse_pieces(planner *p)
{
    scheduler s = {p, .offered = ARENA_NEW(p->memory, const group *, p->graph->nodes.count)};
    s.placed = ARENA_NEW(p->memory, uint32_t, p->graph->nodes.count);
    p->loaded_by = ARENA_NEW(p->memory, const group *, p->graph->nodes.count);
    s.searched = ARENA_NEW(p->memory, const group *, p->graph->nodes.count);
    count_waits(&s);
    for (node_id id = 1; id < p->graph->nodes.count; id++) {
        piece *x = p->pieces[id];
        if (!x)
            continue;
        s.pressing_to_come += root_of(p, x)->kind == NODE_COLLECTIVE && !x->final;
        if (!x->waiting)
            push_ready(&s, x);
    }
    while (schedule_next(&s))
        continue;
}
