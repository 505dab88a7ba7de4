/* What the three dumps say about a plan, before it is put in their syntax. */
#ifndef FUSION_DUMP_H
#define FUSION_DUMP_H

#include "fusion/plan.h"

/* The part of a training step that a call belongs to, told by what flows into it and out. */
typedef enum {
    PHASE_PREPARE,  /* needs no parameter */
    PHASE_FROZEN,   /* needs parameters of copied scopes, and no others */
    PHASE_FORWARD,  /* needs trainable parameters */
    PHASE_BACKWARD, /* computes or needs a gradient */
    PHASE_UPDATE,   /* the same, and writes mostly state */
    PHASE_COUNT,
} phase;

#define NO_LAUNCH UINT32_MAX

typedef struct {
    const plan *plan;
    arena *memory;
    phase *call_phases;
    uint32_t *writers; /* each buffer's launch, or NO_LAUNCH */
    unsigned reasons;  /* a mask of the apart_reasons that occur */
} dump;

typedef struct {
    const char *name;
    uint32_t count;
} operation_count;

/* The nodes of one scope and direction. */
typedef struct {
    uint32_t scope;
    bool backward;
    ARRAY(operation_count) operations;
    int64_t weight; /* how much of the work is theirs, roughly */
} node_group;

/* Some consecutive calls, taken together. */
typedef struct {
    phase phase; /* that of the one that moves most */
    unsigned fusions;
    int64_t bytes, flops;
    ARRAY(node_group) groups; /* in order of appearance */
} call_summary;

dump dump_start(const plan *p, arena *memory);
call_summary dump_summarise(const dump *d, uint32_t first_call, uint32_t call_count);

/* A launch of collectives, and the kernels that can run before the step has to wait for it. */
typedef struct {
    int64_t bytes;  /* of each collective's larger array */
    uint32_t until; /* the first launch that waits, or the count of launches */
    plan_totals hidden;
} journey;

journey dump_journey(const dump *d, uint32_t launch);
/* Such as "2 all_reduce, all_gather". */
const char *dump_exchanges(const dump *d, uint32_t launch);

static inline const kernel *dump_kernel(const dump *d, uint32_t call)
{
    return &d->plan->kernels.at[d->plan->calls.at[call].kernel];
}

/* ---- Words ---- */

extern const char *const phase_names[PHASE_COUNT];
extern const char *const fusion_names[FUSION_COUNT];
extern const char *const buffer_kind_names[BUFFER_TEMPORARY + 1];

typedef struct {
    const char *name, *explanation;
} apart_words;

extern const apart_words apart_reasons[APART_COUNT];

/* "cpu", "sm_90" and so on. */
const char *dump_target(const dump *d);
/* The path of a scope, as the user wrote it. */
const char *dump_scope(const dump *d, uint32_t scope);
/* The name of an input, a state or an output; for other buffers, the scope of their node. */
const char *dump_buffer_name(const dump *d, const plan_buffer *b);

/* ---- For people ---- */

/* `name` with backslashes, control characters and non-characters spelled as C escapes. */
const char *dump_printable(const dump *d, const char *name);
/* Such as "1.50 MiB" and "268 MFLOP". */
const char *dump_bytes(const dump *d, int64_t bytes);
const char *dump_flops(const dump *d, int64_t flops);
/* Such as "contract [512,784] by [784,256]". */
const char *dump_shape(const dump *d, const kernel *k);
/* What a launch is called: its one kernel's shape, "3 maps", or its exchanges. */
const char *dump_title(const dump *d, uint32_t launch);
/* Such as "stream 1, after k4 k7, event 2"; NULL if the plan has one stream. */
const char *dump_schedule(const dump *d, const plan_launch *l);
/* Such as ", 4 streams, 30 events", or nothing. */
const char *dump_streams(const dump *d);
/* The named scope that does most of the work. */
const char *dump_main_scope(const dump *d, const call_summary *summary);
/* Such as "matmul, 2 add". */
const char *dump_operations(const dump *d, const node_group *group);

#endif
