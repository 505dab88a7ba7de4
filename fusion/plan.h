/* A plan: the kernels of one step, in order, with the memory that they use. */
#ifndef FUSION_PLAN_H
#define FUSION_PLAN_H

#include "fusion/kernel.h"
#include "graph/graph.h"

enum { PLAN_ALIGNMENT = 256, PLAN_MAX_STREAMS = 16 };

typedef enum {
    BUFFER_INPUT,     /* the graph's inputs[entry], in the caller's memory */
    BUFFER_STATE,     /* states[entry], in the store, updated in place */
    BUFFER_TABLE,     /* tables[entry] */
    BUFFER_OUTPUT,    /* outputs[entry], in the arena, kept until the next step */
    BUFFER_DERIVED,   /* in the arena, written by the setup and kept from step to step */
    BUFFER_TEMPORARY, /* in the arena */
} buffer_kind;

static inline bool lies_in_arena(buffer_kind kind)
{
    return kind >= BUFFER_OUTPUT;
}

/* In the arena, but no later buffer takes over its bytes. */
static inline bool outlasts_step(buffer_kind kind)
{
    return kind == BUFFER_OUTPUT || kind == BUFFER_DERIVED;
}

/* Why a value went to memory, instead of staying inside the kernel of one that uses it. */
typedef enum {
    APART_NONE,
    APART_UNFUSED,   /* fusion is turned off */
    APART_OPERAND,   /* a contraction reads each element many times */
    APART_SCATTER,   /* a scatter shares its kernel with nothing */
    APART_ACCESS,    /* it is read in another order, or more than once */
    APART_DOMAIN,    /* the user ranges or reduces over a different shape */
    APART_TILE,      /* the user reduces over more than a contraction's tile */
    APART_LATER,     /* the user also needs the result of a later kernel */
    APART_OLD_STATE, /* it replaces a state whose old value is still needed */
    APART_SIZE,      /* the kernel is as large as it may be */
    APART_HOST,      /* a host function reads or writes it */
    APART_RANKS,     /* it is sent to the other ranks, or comes from them */
    APART_SETUP,     /* it does not change from step to step, so it is computed beforehand */
    APART_COUNT,
} apart_reason;

typedef struct {
    buffer_kind kind;
    uint32_t entry;
    node_id node; /* whose value it holds */
    int64_t bytes;
    int64_t offset;       /* in the arena, a multiple of PLAN_ALIGNMENT */
    uint32_t first, last; /* the launches between which it is live, inclusive, in list order */
} plan_buffer;

/* A temporary that a call reads, and why its producer is not part of that call. */
typedef struct {
    uint32_t buffer;
    node_id user;
    apart_reason reason;
} plan_refusal;

/* The fusions, as bits of plan_call.fusions. */
typedef enum {
    FUSION_INLINE,    /* a producer is computed where its only user needs it */
    FUSION_RECOMPUTE, /* a cheap shared producer is computed again, not kept */
    FUSION_PROLOGUE,  /* arithmetic while loading a contraction's operand */
    FUSION_EPILOGUE,  /* arithmetic on a contraction's result */
    FUSION_PARTIALS,  /* a reduction in a contraction's epilogue */
    FUSION_UPDATE,    /* a state is assigned in a contraction's epilogue */
    FUSION_IN_PLACE,  /* a state is read and assigned in one kernel */
    FUSION_SWEEPS,    /* a reduction's result is used on the rows that it came from */
    FUSION_SIBLING,   /* independent readers of one tensor share a kernel */
    FUSION_BATCH,     /* small maps share a launch */
    FUSION_COUNT,
} fusion_rule;

/* A kernel applied to buffers. */
typedef struct {
    uint32_t kernel;
    uint32_t *buffers;    /* one for each argument */
    double *parameters;   /* one for each parameter, already rounded to its type */
    ARRAY(node_id) nodes; /* all that it computes but views, in order */
    ARRAY(plan_refusal) refusals;
    unsigned fusions;
    int64_t bytes, flops;
} plan_call;

/* Calls that are independent and start together. Maps share launches, and so do collectives. This
 * is what dumps call a kernel.
 *
 * A launch runs after the one before it on its stream and after those that it waits for, and
 * nothing else orders a step. So running them all in the order of the list is always right. A step
 * starts when all streams have finished the last one. Collectives have a stream to themselves. */
typedef struct {
    uint32_t first_call, call_count;
    uint32_t stream;
    ARRAY(uint32_t) waits; /* earlier launches on other streams; the rest imply none of them */
    uint32_t event;        /* if some launch waits for it, its event's number + 1 */
} plan_launch;

typedef struct {
    int64_t kernels, bytes, flops;
    int64_t temporary_bytes; /* all temporaries, laid end to end */
} plan_totals;

/* The graph's size after one of the planner's passes. */
typedef struct {
    const char *name;
    uint32_t nodes;
} plan_pass;

typedef struct {
    arena memory;
    kernel_target target;
    plait_graph *graph; /* sealed, as the last rewriting pass left it; node ids refer to this */
    ARRAY(plan_pass) passes;
    ARRAY(kernel) kernels; /* distinct */
    ARRAY(plan_call) calls;
    ARRAY(plan_launch) launches;
    ARRAY(plan_buffer) buffers; /* only inputs, states and tables that are used have one */
    /* The first launches read only tables and states that the plan does not assign. They need to
     * run again only when something else has changed one of those states, whose entries are listed.
     */
    uint32_t setup_launches;
    ARRAY(uint32_t) setup_states;
    uint32_t streams, events;
    int64_t arena_bytes;
    plan_totals unfused, fused; /* with a kernel for each node, and as planned */
} plan;

/* Plans a sealed graph within the target's memory, and checks the result. The plan does not refer
 * to `sealed`. */
plait_status plan_new(const plait_graph *sealed, const kernel_target *target, bool fuse,
                      plan **result);
void plan_free(plan *p);
int64_t node_flops(const plait_graph *g, const node *n);
/* What a memory budget counts: the arena, and the inputs, states and tables that are used. */
int64_t plan_bytes(const plan *p);

/* That of its first call. The others' have the same skeleton. */
static inline const kernel *launch_kernel(const plan *p, uint32_t launch)
{
    return &p->kernels.at[p->calls.at[p->launches.at[launch].first_call].kernel];
}

static inline skeleton launch_skeleton(const plan *p, uint32_t launch)
{
    return launch_kernel(p, launch)->skeleton;
}

static inline bool launch_is_host(const plan *p, uint32_t launch)
{
    return launch_skeleton(p, launch) == SKELETON_HOST;
}

/* Proves, sharing no logic with the planner, that the plan is free of overlaps and races. */
plait_status plan_check(const plan *p);

/* These append to `out`. */
void plan_dump_text(const plan *p, text *out);
void plan_dump_json(const plan *p, text *out);
void plan_dump_dot(const plan *p, text *out);

#endif
