/* A plan for Graphviz to draw: a box for each kernel, and an arrow wherever one reads what another
 * wrote. A box says only what fits at a glance; the other dumps leave nothing out. */
#include "fusion/dump.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_GROUPS = 4, MOST_BUFFERS = 3, MOST_CHARACTERS = 40 };

static const char *const phase_colours[PHASE_COUNT] = {
    [PHASE_PREPARE] = "#e4e4e4",  [PHASE_FROZEN] = "#dccff0", [PHASE_FORWARD] = "#c4ddf5",
    [PHASE_BACKWARD] = "#fbdcb4", [PHASE_UPDATE] = "#c8e8c0",
};

/* ---- Text ---- */

/* The start of a long string, cut between characters. */
static const char *clipped(const dump *d, const char *string)
{
    int characters = 0;
    for (const char *at = string; *at; at++)
        if ((*at & 0xc0) != 0x80 && ++characters > MOST_CHARACTERS)
            return arena_printf(d->memory, "%.*s...", (int)(at - string), string);
    return string;
}

/* A user's name inside an HTML-like label, where Graphviz also expands \N and its kin. */
static const char *escaped(const dump *d, const char *name)
{
    text out = {.memory = d->memory};
    for (const char *at = dump_printable(d, clipped(d, name)); *at; at++) {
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

static const char *faint(const dump *d, const char *words)
{
    return arena_printf(d->memory, "<font color=\"#555555\">%s</font>", words);
}

static void open_box(text *out, const char *id, const char *colour, const char *title)
{
    text_printf(out,
                "  %s [label=<<table border=\"1\" cellborder=\"0\" cellspacing=\"0\" "
                "cellpadding=\"2\" color=\"#777777\" bgcolor=\"white\">\n"
                "    <tr><td align=\"left\" bgcolor=\"%s\"><b>%s</b></td></tr>\n",
                id, colour, title);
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
        if (among_heaviest(summary, i))
            put_row(out, "%s%s: %s", group->backward ? "d " : "",
                    group->scope ? escaped(d, dump_scope(d, group->scope)) : "(root)",
                    faint(d, clipped(d, dump_operations(d, group))));
    }
    if (summary->groups.count > MOST_GROUPS)
        put_row(out, "and %u more", summary->groups.count - MOST_GROUPS);
}

static void put_writes(const dump *d, text *out, plan_launch l)
{
    uint32_t states = 0, others = 0;
    for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++) {
        const kernel *k = dump_kernel(d, call);
        for (uint32_t slot = 0; slot < k->arguments.count; slot++) {
            const uint32_t id = d->plan->calls.at[call].buffers[slot];
            const plan_buffer *b = &d->plan->buffers.at[id];
            if (!k->arguments.at[slot].stored)
                continue;
            if (b->kind == BUFFER_STATE)
                states++;
            else if (others++ < MOST_BUFFERS)
                put_row(out, "writes b%u: %s at %" PRId64 ", until k%u", id,
                        dump_bytes(d, b->bytes), b->offset, b->last);
        }
    }
    if (others > MOST_BUFFERS)
        put_row(out, "and %u more", others - MOST_BUFFERS);
    if (states)
        put_row(out, "assigns %u %s", states, states == 1 ? "state" : "states");
}

static void put_kernel(const dump *d, text *out, uint32_t id)
{
    const plan_launch l = d->plan->launches.at[id];
    const call_summary summary = dump_summarise(d, l.first_call, l.call_count);
    const char *name = arena_printf(d->memory, "k%u", id);
    const char *shape = l.call_count > 1 ? arena_printf(d->memory, "%u maps", l.call_count)
                                         : dump_shape(d, dump_kernel(d, l.first_call));
    open_box(out, name, phase_colours[summary.phase],
             arena_printf(d->memory, "%s %s", name, shape));
    put_groups(d, out, &summary);
    text_put(out, summary.groups.count ? "    <hr/>\n" : "");
    put_row(out, "%s, %s", dump_bytes(d, summary.bytes), dump_flops(d, summary.flops));
    put_writes(d, out, l);
    close_box(out);
}

/* ---- Arrows ---- */

/* Returns the reasons that it met, as a mask. `reasons` is all zero, before and after. */
static unsigned put_arrows(const dump *d, text *out, uint32_t id, unsigned *reasons)
{
    const plan_launch l = d->plan->launches.at[id];
    ARRAY(uint32_t) sources = {0};
    for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++) {
        for (uint32_t i = 0; i < d->plan->calls.at[call].refusals.count; i++) {
            const plan_refusal *r = &d->plan->calls.at[call].refusals.at[i];
            if (!reasons[d->writers[r->buffer]])
                ARRAY_PUSH(d->memory, sources, d->writers[r->buffer]);
            reasons[d->writers[r->buffer]] |= 1U << r->reason;
        }
    }
    unsigned met = 0;
    for (uint32_t i = 0; i < sources.count; i++) {
        const uint32_t from = sources.at[i];
        text_printf(out, "  k%u -> k%u [label=\"", from, id);
        for (int reason = 0; reason < APART_COUNT; reason++)
            if (reasons[from] >> reason & 1)
                text_printf(out, " %s\\l", apart_reasons[reason].name);
        text_put(out, "\"];\n");
        met |= reasons[from];
        reasons[from] = 0;
    }
    return met;
}

/* ---- The legend ---- */

static void put_totals(const dump *d, text *out, const char *title, const plan_totals *totals)
{
    put_row(out, "%s: %" PRId64 " kernels, %s moved, %s, %s of temporaries", title, totals->kernels,
            dump_bytes(d, totals->bytes), dump_flops(d, totals->flops),
            dump_bytes(d, totals->temporary_bytes));
}

static void put_legend(const dump *d, text *out, unsigned reasons)
{
    open_box(out, "legend", "white",
             arena_printf(d->memory, "Plan for %s, in an arena of %s", dump_target(d),
                          dump_bytes(d, d->plan->arena_bytes)));
    put_totals(d, out, "Before fusion", &d->plan->unfused);
    put_totals(d, out, "After fusion", &d->plan->fused);
    text_put(out, "    <tr><td><table border=\"0\"><tr>");
    for (int i = 0; i < PHASE_COUNT; i++)
        text_printf(out, "<td bgcolor=\"%s\">%s</td>", phase_colours[i], phase_names[i]);
    text_put(out, "</tr></table></td></tr>\n");
    put_row(out, "\"d\" marks the gradient of a scope.%s",
            reasons ? " An arrow says why its ends are not one kernel:" : "");
    for (int reason = 0; reason < APART_COUNT; reason++)
        if (reasons >> reason & 1)
            put_row(out, "<b>%s</b>: %s", apart_reasons[reason].name,
                    apart_reasons[reason].explanation);
    close_box(out);
}

void plan_dump_dot(const plan *p, text *out)
{
    const dump d = dump_start(p, out->memory);
    text_put(out, "digraph plan {\n"
                  "  graph [ranksep=0.2, nodesep=0.2];\n"
                  "  node [shape=plain, fontname=\"Helvetica\", fontsize=10];\n"
                  "  edge [color=\"#666666\", arrowsize=0.6, fontname=\"Helvetica\", fontsize=9, "
                  "fontcolor=\"#a02020\"];\n");
    unsigned *scratch = ARENA_NEW(d.memory, unsigned, p->launches.count), reasons = 0;
    for (uint32_t i = 0; i < p->launches.count; i++) {
        put_kernel(&d, out, i);
        reasons |= put_arrows(&d, out, i, scratch);
    }
    put_legend(&d, out, reasons);
    text_put(out, "}\n");
}
