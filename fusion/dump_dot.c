/* A plan for Graphviz to draw: a box for each kernel, in running order, in columns like a
 * newspaper's. A free layout of a training step is a thicket, since the backward pass reads from
 * all over the forward one. So a box names all its producers, and only near ones get an arrow too.
 */
#include "fusion/dump.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMN_KERNELS = 12, ARROW_REACH = 4 };
/* A box says only what fits at a glance; the other dumps leave nothing out. */
enum { MOST_GROUPS = 3, MOST_BUFFERS = 2, MOST_PRODUCERS = 8, MOST_CHARACTERS = 48 };

static const char *const phase_colours[PHASE_COUNT] = {
    [PHASE_PREPARE] = "#e4e4e4",  [PHASE_FROZEN] = "#dccff0", [PHASE_FORWARD] = "#c4ddf5",
    [PHASE_BACKWARD] = "#fbdcb4", [PHASE_UPDATE] = "#c8e8c0",
};

/* ---- Text ---- */

/* The start of a long string, cut between characters. */
static const char *clipped(const dump *d, const char *string, int64_t room)
{
    for (const char *at = string; *at; at++)
        if ((*at & 0xc0) != 0x80 && room-- <= 0)
            return arena_printf(d->memory, "%.*s...", (int)(at - string), string);
    return string;
}

/* A user's name inside an HTML-like label, where Graphviz also expands \N and its kin. */
static const char *escaped(const dump *d, const char *name)
{
    text out = {.memory = d->memory};
    for (const char *at = dump_printable(d, clipped(d, name, MOST_CHARACTERS)); *at; at++) {
        if (strchr("&<>\"'[]", *at))
            text_printf(&out, "&#%d;", *at);
        else if (*at == '\\')
            text_put(&out, "\\\\");
        else
            text_append(&out, at, 1);
    }
    return text_string(&out);
}

PLAIT_PRINTF(2, 3) static void put_row(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_put(out, "    <tr><td align=\"left\">");
    text_vprintf(out, format, arguments);
    text_put(out, "</td></tr>\n");
    va_end(arguments);
}

static void open_box(text *out, const char *colour, const char *title)
{
    text_printf(out,
                "label=<<table border=\"1\" cellborder=\"0\" cellspacing=\"0\" cellpadding=\"2\" "
                "color=\"#777777\">\n"
                "    <tr><td align=\"left\" width=\"340\" bgcolor=\"%s\"><b>%s</b></td></tr>\n",
                colour, title);
}

static void close_box(text *out)
{
    text_put(out, "  </table>>];\n");
}

/* ---- Kernels ---- */

static bool among_heaviest(const call_summary *summary, uint32_t position)
{
    const node_group *groups = summary->groups.at;
    int ahead = 0;
    for (uint32_t i = 0; i < summary->groups.count && ahead < MOST_GROUPS; i++)
        ahead += groups[i].weight > groups[position].weight ||
                 (groups[i].weight == groups[position].weight && i < position);
    return ahead < MOST_GROUPS;
}

static void put_groups(const dump *d, text *out, const call_summary *summary)
{
    for (uint32_t i = 0; i < summary->groups.count; i++) {
        const node_group *group = &summary->groups.at[i];
        if (!among_heaviest(summary, i))
            continue;
        const char *scope = group->scope ? dump_scope(d, group->scope) : "(root)";
        const int64_t room = MOST_CHARACTERS - (int64_t)strlen(scope);
        put_row(out, "%s%s: %s", group->backward ? "&#8711;" : "", escaped(d, scope),
                clipped(d, dump_operations(d, group), room));
    }
    if (summary->groups.count > MOST_GROUPS)
        put_row(out, "and %u more", summary->groups.count - MOST_GROUPS);
}

static int largest_first(const void *left, const void *right, void *all)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const plan_buffer *buffers = all;
    if (buffers[a].bytes != buffers[b].bytes)
        return buffers[a].bytes > buffers[b].bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static void put_writes(const dump *d, text *out, plan_launch l)
{
    ARRAY(uint32_t) placed = {0};
    uint32_t states = 0;
    for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++) {
        const kernel *k = dump_kernel(d, call);
        for (uint32_t slot = 0; slot < k->arguments.count; slot++) {
            const uint32_t id = d->plan->calls.at[call].buffers[slot];
            if (k->arguments.at[slot].stored && d->plan->buffers.at[id].kind == BUFFER_STATE)
                states++;
            else if (k->arguments.at[slot].stored)
                ARRAY_PUSH(d->memory, placed, id);
        }
    }
    if (placed.count)
        qsort_r(placed.at, placed.count, sizeof *placed.at, largest_first, d->plan->buffers.at);
    for (uint32_t i = 0; i < placed.count && i < MOST_BUFFERS; i++) {
        const plan_buffer *b = &d->plan->buffers.at[placed.at[i]];
        const bool more = i + 1 == MOST_BUFFERS && placed.count > MOST_BUFFERS;
        put_row(out, "b%u: %s at %" PRId64 " until k%u%s", placed.at[i], dump_bytes(d, b->bytes),
                b->offset, b->last,
                more ? arena_printf(d->memory, ", and %u more", placed.count - MOST_BUFFERS) : "");
    }
    if (states)
        put_row(out, "assigns %u %s", states, states == 1 ? "state" : "states");
}

/* ---- Producers ---- */

typedef struct {
    uint32_t launch;
    apart_reason reason; /* for the largest buffer that comes from it */
    int64_t bytes;
} producer;

typedef ARRAY(producer) producer_list;

static producer_list producers_of(const dump *d, plan_launch l)
{
    producer_list list = {0};
    for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++) {
        for (uint32_t i = 0; i < d->plan->calls.at[call].refusals.count; i++) {
            const plan_refusal *r = &d->plan->calls.at[call].refusals.at[i];
            const producer found = {d->writers[r->buffer], r->reason,
                                    d->plan->buffers.at[r->buffer].bytes};
            uint32_t at = 0;
            while (at < list.count && list.at[at].launch != found.launch)
                at++;
            if (at == list.count)
                ARRAY_PUSH(d->memory, list, found);
            else if (found.bytes > list.at[at].bytes)
                list.at[at] = found;
        }
    }
    return list;
}

static void put_producers(const dump *d, text *out, producer_list list)
{
    for (apart_reason reason = 0; reason < APART_COUNT; reason++) {
        text names = {.memory = d->memory};
        int count = 0;
        for (uint32_t i = 0; i < list.count; i++)
            if (list.at[i].reason == reason && count++ < MOST_PRODUCERS)
                text_printf(&names, " k%u", list.at[i].launch);
        if (count)
            put_row(out, "<font color=\"#a02020\">%s:%s%s</font>", apart_reasons[reason].name,
                    names.data, count > MOST_PRODUCERS ? " ..." : "");
    }
}

/* An invisible arrow holds a kernel under one that it does not need. */
static void put_arrows(text *out, uint32_t id, producer_list list)
{
    const uint32_t reach = (uint32_t)min64(id % COLUMN_KERNELS, ARROW_REACH);
    bool held = !reach;
    for (const producer *from = list.at; from && from < list.at + list.count; from++) {
        if (id - from->launch > reach)
            continue;
        held |= from->launch + 1 == id;
        text_printf(out, "  k%u -> k%u%s;\n", from->launch, id,
                    from->launch + 1 == id ? " [weight=100]" : "");
    }
    if (!held)
        text_printf(out, "  k%u -> k%u [weight=100, style=invis];\n", id - 1, id);
}

static void put_journey(const dump *d, text *out, journey j)
{
    put_row(out, "%s between %d ranks, until k%u", dump_bytes(d, j.bytes), d->plan->graph->ranks,
            j.until);
    put_row(out, "beside %" PRId64 " kernels of %s", j.hidden.kernels,
            dump_flops(d, j.hidden.flops));
}

static void put_kernel(const dump *d, text *out, uint32_t id)
{
    const plan_launch l = d->plan->launches.at[id];
    const call_summary summary = dump_summarise(d, l.first_call, l.call_count);
    const producer_list producers = producers_of(d, l);
    text_printf(out, "  k%u [", id);
    open_box(out, phase_colours[summary.phase],
             arena_printf(d->memory, "k%u: %s", id, dump_title(d, id)));
    put_groups(d, out, &summary);
    text_put(out, "    <hr/>\n");
    if (launch_skeleton(d->plan, id) == SKELETON_COLLECTIVE)
        put_journey(d, out, dump_journey(d, id));
    else
        put_row(out, "%s moved, %s", dump_bytes(d, summary.bytes), dump_flops(d, summary.flops));
    put_writes(d, out, l);
    put_producers(d, out, producers);
    const char *schedule = dump_schedule(d, &l);
    if (schedule)
        put_row(out, "<font color=\"#1a4fa0\">%s</font>", schedule);
    close_box(out);
    put_arrows(out, id, producers);
}

/* ---- The legend ---- */

static void put_totals(const dump *d, text *out, const char *title, const plan_totals *totals)
{
    put_row(out, "%s: %" PRId64 " kernels, %s moved, %s, %s of temporaries", title, totals->kernels,
            dump_bytes(d, totals->bytes), dump_flops(d, totals->flops),
            dump_bytes(d, totals->temporary_bytes));
}

static void put_legend(const dump *d, text *out)
{
    text_put(out, "  graph [labelloc=t, labeljust=l, ");
    open_box(out, "white",
             arena_printf(d->memory, "Plan for %s, in an arena of %s%s", dump_target(d),
                          dump_bytes(d, d->plan->arena_bytes), dump_streams(d)));
    put_totals(d, out, "Before fusion", &d->plan->unfused);
    put_totals(d, out, "After fusion", &d->plan->fused);
    text_put(out, "    <tr><td><table border=\"0\"><tr>");
    for (int i = 0; i < PHASE_COUNT; i++)
        text_printf(out, "<td bgcolor=\"%s\">%s</td>", phase_colours[i], phase_names[i]);
    text_put(out, "</tr></table></td></tr>\n");
    put_row(out, "Kernels are listed down each column, left to right. &#8711; marks a gradient.");
    put_row(out, "Red names the kernels that one reads from, and why they are not fused with it.");
    for (int reason = 0; reason < APART_COUNT; reason++)
        if (d->reasons >> reason & 1)
            put_row(out, "<font color=\"#a02020\">%s: %s</font>", apart_reasons[reason].name,
                    apart_reasons[reason].explanation);
    close_box(out);
}

void plan_dump_dot(const plan *p, text *out)
{
    const dump d = dump_start(p, out->memory);
    text_put(out, "digraph plan {\n"
                  "  graph [ranksep=0.25, nodesep=0.15, fontname=Helvetica, fontsize=12];\n"
                  "  node [shape=plain, fontname=Helvetica, fontsize=12];\n"
                  "  edge [color=\"#666666\", arrowsize=0.6];\n");
    put_legend(&d, out);
    for (uint32_t i = 0; i < p->launches.count; i++)
        put_kernel(&d, out, i);
    text_put(out, "}\n");
}
