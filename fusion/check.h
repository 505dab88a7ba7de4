/* The parts of the plan checker. They read the planner's data, and call none of its code. */
#ifndef FUSION_CHECK_H
#define FUSION_CHECK_H

#include "fusion/plan.h"

/* For each stream, some launch on it + 1, or 0. It stands for that launch and those before it. */
typedef struct {
    uint32_t until[PLAN_MAX_STREAMS];
} frontier;

typedef struct {
    const plan *plan;
    arena memory;   /* its escape is also the way out for a fault */
    char place[48]; /* what is being checked, for messages */
    plait_status status;
    frontier *over; /* for each launch, those that are over when it starts */
} checker;

void check_look_at(checker *c, const char *what, uint32_t number);
/* Ends the check with INTERNAL. */
_Noreturn void check_fault(checker *c, const char *format, ...) PLAIT_PRINTF(2, 3);

#define CHECK(c, condition, ...) ((condition) ? (void)0 : check_fault(c, __VA_ARGS__))

/* Streams, waits and events. This must come before is_over. */
void check_order(checker *c);
/* Whether the schedule makes sure that `launch` ends before the launch `when` starts. */
bool is_over(const checker *c, uint32_t launch, uint32_t when);
void check_collectives(checker *c);

/* Everything that fusion/kernel.h promises a back end. */
void check_kernel(checker *c, const kernel *k);

/* ---- Buffers ---- */

static inline bool in_arena(const plan_buffer *b)
{
    return b->kind == BUFFER_OUTPUT || b->kind == BUFFER_DERIVED || b->kind == BUFFER_TEMPORARY;
}

/* Kinds, sizes and places. This must come before all that follows. */
void check_buffers(checker *c);
/* The type and shape of an input, a state or an output. False for other buffers. */
bool find_declaration(const plait_graph *g, const plan_buffer *b, graph_port *port);

typedef struct {
    bool happened;
    uint32_t launch, call;
} visit;

typedef struct {
    visit write, read; /* the latest of each */
    plait_dtype dtype;
    uint32_t first, last; /* its true lifetime, in list order */
    frontier uses;
    bool in_setup;     /* it is used there */
    bool read_by_many; /* calls of the latest launch that reads it */
} history;

static inline bool same_call(visit a, visit b)
{
    return a.happened && a.call == b.call;
}

/* Gives each buffer's history, having found no race. */
history *replay_launches(checker *c);
/* Whether a use of the buffer may still be running when `launch` starts, and if so which. */
bool find_rival(const checker *c, const history *h, uint32_t launch, uint32_t *rival);

void check_results(checker *c, const history *histories);
void check_setup(checker *c, const history *histories);
void check_lifetimes(checker *c, history *histories);
void check_overlaps(checker *c, const history *histories);

/* ---- A kernel's index expressions ---- */

typedef struct {
    checker *checker;
    const kernel *kernel;
    struct index_facts *facts; /* for each expression */
    int64_t extents[VAR_SPARE];
    uint64_t points; /* evaluated so far */
} index_checker;

/* What an expression is made of. */
typedef struct {
    unsigned variables; /* a mask of those below VAR_SPARE */
    ARRAY(value_id) values;
} index_parts;

index_checker check_indices(checker *c, const kernel *k);
/* Checks that the expression is well formed. This must come before the questions below. */
const index_parts *check_index(index_checker *ic, index_id id);

/* These two look for a counterexample, unless they can prove that there is none. They search a
 * small domain in full, and a large one at its corners and at a seeded sample of points. */

/* Whether the index leaves [0, limit), and if so a value outside. */
bool find_escape(index_checker *ic, index_id id, int64_t limit, int64_t *found);
/* Whether two points of the stores write one element, and if so which. */
bool find_collision(index_checker *ic, const kernel_store *stores, uint32_t count, int64_t *found);

#endif
