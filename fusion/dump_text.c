/* A plan for people to read: totals, passes, kernels and buffers. */
#include "fusion/dump.h"

#include <inttypes.h>

static const char *scope_label(const dump *d, uint32_t scope, bool backward)
{
    return arena_printf(d->memory, "%s%s",
                        scope ? dump_printable(d, dump_scope(d, scope)) : "(root)",
                        backward ? " (backward)" : "");
}

static const char *node_label(const dump *d, node_id id)
{
    const node *n = graph_node(d->plan->graph, id);
    return arena_printf(d->memory, "%s: %s", scope_label(d, n->scope, n->backward), node_name(n));
}

static void put_totals(const dump *d, text *out, const char *title, const plan_totals *totals)
{
    text_printf(out, "  %-14s %8" PRId64 " %12s %12s %12s\n", title, totals->kernels,
                dump_bytes(d, totals->bytes), dump_flops(d, totals->flops),
                dump_bytes(d, totals->temporary_bytes));
}

static void put_collectives(const dump *d, text *out)
{
    const plan *p = d->plan;
    int64_t count = 0, bytes = 0, alone = 0;
    text_printf(out, "\nCollectives of %d ranks, and the kernels that each overlaps\n",
                p->graph->ranks);
    text_printf(out, "  %-5s %10s  %-5s %8s %10s %11s  %s\n", "", "size", "until", "kernels",
                "moved", "work", "exchanges");
    for (uint32_t i = 0; i < p->launches.count; i++) {
        if (launch_skeleton(p, i) != SKELETON_COLLECTIVE)
            continue;
        const plan_launch l = p->launches.at[i];
        const call_summary summary = dump_summarise(d, l.first_call, l.call_count);
        const journey j = dump_journey(d, i);
        text_printf(out, "  k%-4u %10s  k%-4u %8" PRId64 " %10s %11s  %s: %s\n", i,
                    dump_bytes(d, j.bytes), j.until, j.hidden.kernels,
                    dump_bytes(d, j.hidden.bytes), dump_flops(d, j.hidden.flops),
                    dump_main_scope(d, &summary), dump_exchanges(d, i));
        count++;
        alone += !j.hidden.kernels;
        bytes += j.bytes;
    }
    text_printf(out, "  In all, %" PRId64 " launches of %s; %" PRId64 " overlap nothing\n", count,
                dump_bytes(d, bytes), alone);
}

static void put_overview(const dump *d, text *out)
{
    const plan *p = d->plan;
    text_printf(out, "Plan for %s: %u kernels that call %u distinct codes, an arena of %s%s\n",
                dump_target(d), p->launches.count, p->kernels.count, dump_bytes(d, p->arena_bytes),
                dump_streams(d));
    text_printf(out, "With its states, inputs and tables it takes %s.\n",
                dump_bytes(d, plan_bytes(p)));
    if (p->setup_launches)
        text_printf(out, "The kernels before k%u are the setup, which most steps skip.\n",
                    p->setup_launches);
    text_put(out, "\n");
    text_printf(out, "%-16s %8s %12s %12s %12s\n", "Totals", "kernels", "moved", "work",
                "temporaries");
    put_totals(d, out, "before fusion", &p->unfused);
    put_totals(d, out, "after fusion", &p->fused);
    text_printf(out, "\n%-16s %8s\n", "Passes", "nodes");
    for (uint32_t i = 0; i < p->passes.count; i++)
        text_printf(out, "  %-14s %8u\n", p->passes.at[i].name, p->passes.at[i].nodes);
    text_put(out, d->reasons ? "\nWhy a temporary's producer is apart from its user\n" : "");
    for (int reason = 0; reason < APART_COUNT; reason++)
        if (d->reasons >> reason & 1)
            text_printf(out, "  %-10s %s\n", apart_reasons[reason].name,
                        apart_reasons[reason].explanation);
}

static void put_arguments(const dump *d, text *out, uint32_t call, bool stored)
{
    const kernel *k = dump_kernel(d, call);
    text list = {.memory = d->memory};
    for (uint32_t slot = 0; slot < k->arguments.count; slot++)
        if (stored ? k->arguments.at[slot].stored : k->arguments.at[slot].loaded)
            text_printf(&list, " b%u", d->plan->calls.at[call].buffers[slot]);
    if (list.length)
        text_printf(out, "      %-6s%s\n", stored ? "writes" : "reads", list.data);
}

static void put_fusions(text *out, unsigned fusions)
{
    const char *separator = "      fused  ";
    for (int rule = 0; rule < FUSION_COUNT; rule++) {
        if (fusions >> rule & 1) {
            text_printf(out, "%s%s", separator, fusion_names[rule]);
            separator = ", ";
        }
    }
    text_put(out, fusions ? "\n" : "");
}

static void put_refusals(const dump *d, text *out, const plan_call *call)
{
    const char *title = "apart";
    for (apart_reason reason = 0; reason < APART_COUNT; reason++) {
        text list = {.memory = d->memory};
        for (uint32_t i = 0; i < call->refusals.count; i++) {
            const plan_refusal *r = &call->refusals.at[i];
            if (r->reason == reason)
                text_printf(&list, "%s b%u of k%u", list.length ? "," : "", r->buffer,
                            d->writers[r->buffer]);
        }
        if (list.length) {
            text_printf(out, "      %-6s %s:%s\n", title, apart_reasons[reason].name, list.data);
            title = "";
        }
    }
}

static void put_call(const dump *d, text *out, uint32_t id)
{
    const plan_call *call = &d->plan->calls.at[id];
    const call_summary summary = dump_summarise(d, id, 1);
    text_printf(out, "%s, %s, %s, code %u\n", dump_shape(d, dump_kernel(d, id)),
                dump_bytes(d, call->bytes), dump_flops(d, call->flops), call->kernel);
    for (uint32_t i = 0; i < summary.groups.count; i++) {
        const node_group *group = &summary.groups.at[i];
        text_printf(out, "      %-6s %s: %s\n", i ? "" : "nodes",
                    scope_label(d, group->scope, group->backward), dump_operations(d, group));
    }
    put_fusions(out, call->fusions);
    put_arguments(d, out, id, false);
    put_arguments(d, out, id, true);
    put_refusals(d, out, call);
}

static void put_launch(const dump *d, text *out, uint32_t id)
{
    const plan_launch l = d->plan->launches.at[id];
    const call_summary summary = dump_summarise(d, l.first_call, l.call_count);
    const char *schedule = dump_schedule(d, &l);
    text_printf(out, "\nk%-4u ", id);
    if (schedule)
        text_printf(out, "%s\n      ", schedule);
    text_printf(out, "%s: ", phase_names[summary.phase]);
    if (l.call_count > 1)
        text_printf(out, "%u %ss, %s, %s\n", l.call_count,
                    skeleton_name(launch_skeleton(d->plan, id)), dump_bytes(d, summary.bytes),
                    dump_flops(d, summary.flops));
    for (uint32_t i = 0; i < l.call_count; i++) {
        text_put(out, l.call_count > 1 ? "    - " : "");
        put_call(d, out, l.first_call + i);
    }
}

static void put_buffer(const dump *d, text *out, uint32_t id)
{
    const plan_buffer *b = &d->plan->buffers.at[id];
    const node *n = graph_node(d->plan->graph, b->node);
    const bool in_arena = lies_in_arena(b->kind);
    const bool named = b->kind != BUFFER_TABLE && b->kind < BUFFER_DERIVED;
    text_printf(out, "  b%-4u %-9s %10s %11s  %-11s %s %s%s\n", id, buffer_kind_names[b->kind],
                dump_bytes(d, b->bytes),
                in_arena ? arena_printf(d->memory, "%" PRId64, b->offset) : "-",
                in_arena ? arena_printf(d->memory, "k%u-k%u", b->first, b->last) : "-",
                named ? dump_printable(d, dump_buffer_name(d, b)) : node_label(d, b->node),
                plait_dtype_name(n->dtype), shape_format(node_shape(n)).text);
}

void plan_dump_text(const plan *p, text *out)
{
    const dump d = dump_start(p, out->memory);
    put_overview(&d, out);
    if (p->graph->ranks > 1)
        put_collectives(&d, out);
    for (uint32_t i = 0; i < p->launches.count; i++)
        put_launch(&d, out, i);
    text_printf(out, "\n%-17s %10s %11s  %-11s %s\n", "Buffers", "size", "offset", "live", "holds");
    for (uint32_t i = 0; i < p->buffers.count; i++)
        put_buffer(&d, out, i);
}
