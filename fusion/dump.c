/* What the dumps work out about a plan: its calls' phases and nodes, and what hides a collective.
 */
#include "fusion/dump.h"

#include <string.h>

/* ---- Phases ---- */

static phase later(phase a, phase b)
{
    return a > b ? a : b;
}

static phase starting_phase(const plait_graph *g, const plan_buffer *b)
{
    if (b->kind != BUFFER_STATE || !g->states.at[b->entry].options.parameter)
        return PHASE_PREPARE;
    return g->states.at[b->entry].source ? PHASE_FROZEN : PHASE_FORWARD;
}

static phase inflow(const dump *d, uint32_t id, const phase *buffer_phases)
{
    const plan_call *call = &d->plan->calls.at[id];
    phase result = PHASE_PREPARE;
    for (uint32_t i = 0; i < call->nodes.count; i++)
        if (graph_node(d->plan->graph, call->nodes.at[i])->backward)
            result = PHASE_BACKWARD;
    for (uint32_t slot = 0; slot < dump_kernel(d, id)->arguments.count; slot++)
        result = later(result, buffer_phases[call->buffers[slot]]);
    return result;
}

/* Also notes what the call writes, and passes its phase on to that. */
static void trace_call(dump *d, uint32_t launch, uint32_t id, phase *buffer_phases)
{
    const plan_call *call = &d->plan->calls.at[id];
    const kernel *k = dump_kernel(d, id);
    const phase flow = inflow(d, id, buffer_phases);
    int64_t surplus = 0; /* of the state that it writes over all else */
    for (uint32_t slot = 0; slot < k->arguments.count; slot++) {
        const plan_buffer *b = &d->plan->buffers.at[call->buffers[slot]];
        if (!k->arguments.at[slot].stored)
            continue;
        surplus += b->kind == BUFFER_STATE ? b->bytes : -b->bytes;
        buffer_phases[call->buffers[slot]] = flow;
        d->writers[call->buffers[slot]] = launch;
    }
    d->call_phases[id] = flow == PHASE_BACKWARD && surplus > 0 ? PHASE_UPDATE : flow;
    for (uint32_t i = 0; i < call->refusals.count; i++)
        d->reasons |= 1U << call->refusals.at[i].reason;
}

dump dump_start(const plan *p, arena *memory)
{
    dump d = {p, memory, ARENA_NEW(memory, phase, p->calls.count),
              .writers = ARENA_NEW(memory, uint32_t, p->buffers.count)};
    phase *buffer_phases = ARENA_NEW(memory, phase, p->buffers.count);
    for (uint32_t i = 0; i < p->buffers.count; i++) {
        buffer_phases[i] = starting_phase(p->graph, &p->buffers.at[i]);
        d.writers[i] = NO_LAUNCH;
    }
    for (uint32_t launch = 0; launch < p->launches.count; launch++) {
        const plan_launch l = p->launches.at[launch];
        for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++)
            trace_call(&d, launch, call, buffer_phases);
    }
    return d;
}

/* ---- Summaries ---- */

static node_group *group_of(const dump *d, call_summary *summary, table *groups, const node *n)
{
    const uint64_t key = (uint64_t)n->scope << 1 | n->backward;
    uint32_t position = table_get(groups, &key, sizeof key);
    if (!position) {
        ARRAY_PUSH(d->memory, summary->groups,
                   (node_group){.scope = n->scope, .backward = n->backward});
        position = summary->groups.count;
        table_put(d->memory, groups, arena_copy(d->memory, &key, sizeof key), sizeof key, position);
    }
    return &summary->groups.at[position - 1];
}

static void count_node(const dump *d, node_group *group, const node *n)
{
    group->weight += node_contracts(n) ? PLAIT_MAX_ELEMENTS : node_elements(n);
    for (uint32_t i = 0; i < group->operations.count; i++) {
        if (strcmp(group->operations.at[i].name, node_name(n)) == 0) {
            group->operations.at[i].count++;
            return;
        }
    }
    ARRAY_PUSH(d->memory, group->operations, (operation_count){node_name(n), 1});
}

call_summary dump_summarise(const dump *d, uint32_t first_call, uint32_t call_count)
{
    call_summary summary = {0};
    table groups = {0};
    int64_t heaviest = -1;
    for (uint32_t id = first_call; id < first_call + call_count; id++) {
        const plan_call *call = &d->plan->calls.at[id];
        if (call->bytes > heaviest)
            summary.phase = d->call_phases[id];
        heaviest = max64(heaviest, call->bytes);
        summary.fusions |= call->fusions;
        summary.bytes += call->bytes;
        summary.flops += call->flops;
        for (uint32_t i = 0; i < call->nodes.count; i++) {
            const node *n = graph_node(d->plan->graph, call->nodes.at[i]);
            count_node(d, group_of(d, &summary, &groups, n), n);
        }
    }
    return summary;
}

/* ---- Collectives ---- */

static bool waits_for_collective(const plan *p, uint32_t launch, uint32_t since)
{
    const plan_launch *l = &p->launches.at[launch];
    for (uint32_t i = 0; i < l->waits.count; i++)
        if (l->waits.at[i] >= since && launch_skeleton(p, l->waits.at[i]) == SKELETON_COLLECTIVE)
            return true;
    return false;
}

journey dump_journey(const dump *d, uint32_t launch)
{
    const plan *p = d->plan;
    journey j = {0};
    for (uint32_t i = 0; i < p->launches.at[launch].call_count; i++) {
        const uint32_t *buffers = p->calls.at[p->launches.at[launch].first_call + i].buffers;
        j.bytes += max64(p->buffers.at[buffers[0]].bytes, p->buffers.at[buffers[1]].bytes);
    }
    for (j.until = launch + 1; j.until < p->launches.count; j.until++) {
        const plan_launch *l = &p->launches.at[j.until];
        if (launch_skeleton(p, j.until) == SKELETON_COLLECTIVE)
            continue;
        if (waits_for_collective(p, j.until, launch))
            break;
        j.hidden.kernels++;
        for (uint32_t call = l->first_call; call < l->first_call + l->call_count; call++) {
            j.hidden.bytes += p->calls.at[call].bytes;
            j.hidden.flops += p->calls.at[call].flops;
        }
    }
    return j;
}

const char *dump_exchanges(const dump *d, uint32_t launch)
{
    const plan_launch l = d->plan->launches.at[launch];
    node_group all = {0};
    for (uint32_t id = l.first_call; id < l.first_call + l.call_count; id++)
        count_node(d, &all, graph_node(d->plan->graph, d->plan->calls.at[id].nodes.at[0]));
    return dump_operations(d, &all);
}
