/* The names and phrases that the dumps share. */
#include "fusion/dump.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *const phase_names[PHASE_COUNT] = {
    [PHASE_PREPARE] = "prepare",   [PHASE_FROZEN] = "frozen", [PHASE_FORWARD] = "forward",
    [PHASE_BACKWARD] = "backward", [PHASE_UPDATE] = "update",
};

const char *const fusion_names[FUSION_COUNT] = {
    [FUSION_INLINE] = "inline",     [FUSION_RECOMPUTE] = "recompute",
    [FUSION_PROLOGUE] = "prologue", [FUSION_EPILOGUE] = "epilogue",
    [FUSION_PARTIALS] = "partials", [FUSION_UPDATE] = "update",
    [FUSION_IN_PLACE] = "in_place", [FUSION_SWEEPS] = "sweeps",
    [FUSION_SIBLING] = "sibling",   [FUSION_BATCH] = "batch",
};

const char *const buffer_kind_names[BUFFER_TEMPORARY + 1] = {
    [BUFFER_INPUT] = "input",   [BUFFER_STATE] = "state",     [BUFFER_TABLE] = "table",
    [BUFFER_OUTPUT] = "output", [BUFFER_DERIVED] = "derived", [BUFFER_TEMPORARY] = "temporary",
};

const apart_words apart_reasons[APART_COUNT] = {
    [APART_NONE] = {"none", "no reason was recorded"},
    [APART_HOST] = {"host", "a host function reads or writes it"},
    [APART_RANKS] = {"ranks", "it is sent to the other ranks, or comes from them"},
    [APART_UNFUSED] = {"unfused", "fusion is turned off"},
    [APART_OPERAND] = {"operand", "a contraction reads each element many times"},
    [APART_SCATTER] = {"scatter", "a scatter shares its kernel with nothing"},
    [APART_ACCESS] = {"access", "it is read in another order, or more than once"},
    [APART_DOMAIN] = {"domain", "the user ranges or reduces over a different shape"},
    [APART_TILE] = {"tile", "the user reduces over more than a contraction's tile"},
    [APART_LATER] = {"later", "the user also needs the result of a later kernel"},
    [APART_OLD_STATE] = {"old_state", "it replaces a state whose old value is still needed"},
    [APART_SETUP] = {"setup", "it does not change from step to step, so it is computed beforehand"},
    [APART_SIZE] = {"size", "the kernel is as large as it may be"},
};

const char *dump_target(const dump *d)
{
    return d->plan->target.sm ? arena_printf(d->memory, "sm_%d", d->plan->target.sm) : "cpu";
}

const char *dump_scope(const dump *d, uint32_t scope)
{
    return d->plan->graph->scopes.at[scope].path;
}

const char *dump_buffer_name(const dump *d, const plan_buffer *b)
{
    const plait_graph *g = d->plan->graph;
    switch (b->kind) {
    case BUFFER_INPUT:
        return g->inputs.at[b->entry].name;
    case BUFFER_STATE:
        return g->states.at[b->entry].name;
    case BUFFER_OUTPUT:
        return g->outputs.at[b->entry].name;
    default:
        return dump_scope(d, graph_node(g, b->node)->scope);
    }
}

/* ---- For people ---- */

const char *dump_printable(const dump *d, const char *name)
{
    text out = {.memory = d->memory};
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at == '\\' || *at == '\n') {
            text_put(&out, *at == '\n' ? "\\n" : "\\\\");
        } else if (*at < 0x20 || *at == 0x7f) {
            text_printf(&out, "\\x%02x", *at);
        } else if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) { /* the C1 controls */
            text_printf(&out, "\\u%04x", *++at);
        } else if (at[0] == 0xef && at[1] == 0xbf && at[2] >= 0xbe) { /* XML refuses these two */
            text_put(&out, at[2] == 0xbe ? "\\ufffe" : "\\uffff");
            at += 2;
        } else {
            text_append(&out, (const char *)at, 1);
        }
    }
    return text_string(&out);
}

/* Three digits and a unit. They are worked out in integers, which no locale changes. */
static const char *quantity(const dump *d, int64_t amount, int base, const char *const units[5])
{
    int unit = 0;
    int64_t size = 1;
    for (; unit < 4 && amount / size >= 1000; unit++)
        size *= base;
    int decimals = unit ? 2 : 0, scale = unit ? 100 : 1;
    const double exact = (double)amount / (double)size;
    for (; decimals && llround(exact * scale) >= 1000; decimals--)
        scale /= 10;
    const int64_t digits = llround(exact * scale);
    return arena_printf(d->memory, "%" PRId64 "%s%.*" PRId64 " %s", digits / scale,
                        decimals ? "." : "", decimals, digits % scale, units[unit]);
}

const char *dump_bytes(const dump *d, int64_t bytes)
{
    return quantity(d, bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB"});
}

const char *dump_flops(const dump *d, int64_t flops)
{
    return quantity(d, flops, 1000, (const char *[]){"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

/* `shape` without its first axis, if that is 1. */
static shape_text brief(plait_shape shape)
{
    if (shape.dims[0] == 1)
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape_format(shape);
}

const char *dump_shape(const dump *d, const kernel *k)
{
    const char *name = skeleton_name(k->skeleton);
    if (kernel_contracts(k))
        return arena_printf(
            d->memory, "%s %s by %s", name,
            brief(PLAIT_SHAPE(k->contract.batch, k->contract.m, k->contract.k)).text,
            brief(PLAIT_SHAPE(k->contract.batch, k->contract.k, k->columns)).text);
    const plait_shape shape =
        k->skeleton == SKELETON_MAP || !kernel_has_code(k) ? PLAIT_SHAPE(1, k->columns)
        : k->skeleton == SKELETON_ROW                      ? PLAIT_SHAPE(k->outer, k->rows)
                                      : PLAIT_SHAPE(k->outer, k->rows, k->columns);
    return arena_printf(d->memory, "%s %s", name, brief(shape).text);
}

const char *dump_title(const dump *d, uint32_t launch)
{
    const plan_launch l = d->plan->launches.at[launch];
    if (launch_skeleton(d->plan, launch) == SKELETON_COLLECTIVE)
        return dump_exchanges(d, launch);
    return l.call_count > 1 ? arena_printf(d->memory, "%u maps", l.call_count)
                            : dump_shape(d, dump_kernel(d, l.first_call));
}

const char *dump_schedule(const dump *d, const plan_launch *l)
{
    if (d->plan->streams <= 1)
        return NULL;
    text out = {.memory = d->memory};
    text_printf(&out, "stream %u", l->stream);
    for (uint32_t i = 0; i < l->waits.count; i++)
        text_printf(&out, "%s k%u", i ? "" : ", after", l->waits.at[i]);
    if (l->event)
        text_printf(&out, ", event %u", l->event - 1);
    return text_string(&out);
}

const char *dump_streams(const dump *d)
{
    const plan *p = d->plan;
    return p->streams <= 1 ? ""
                           : arena_printf(d->memory, ", %u streams, %u %s", p->streams, p->events,
                                          p->events == 1 ? "event" : "events");
}

const char *dump_operations(const dump *d, const node_group *group)
{
    text out = {.memory = d->memory};
    for (uint32_t i = 0; i < group->operations.count; i++) {
        const operation_count *op = &group->operations.at[i];
        text_put(&out, i ? ", " : "");
        if (op->count > 1)
            text_printf(&out, "%u ", op->count);
        text_put(&out, op->name);
    }
    return text_string(&out);
}

const char *dump_main_scope(const dump *d, const call_summary *summary)
{
    node_group most = {0};
    for (uint32_t i = 0; i < summary->groups.count; i++)
        if (summary->groups.at[i].scope && summary->groups.at[i].weight > most.weight)
            most = summary->groups.at[i];
    return dump_printable(d, dump_scope(d, most.scope));
}
