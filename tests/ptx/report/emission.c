#include "tests/ptx/report/emission.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ptx/ptx.h"
#include "runtime/plan.h"
#include "tests/support/check.h"

enum { TRIES = 25, GOAL_MICROSECONDS = 100 };

typedef struct {
    const char *workload;
    skeleton skeleton;
    uint32_t values; /* in its body */
    size_t lines;    /* of PTX */
    double microseconds;
} emission;

struct emissions {
    arena memory;
    ARRAY(emission) all;
};

emissions *emissions_new(void)
{
    return checked_calloc(1, sizeof(emissions));
}

static double thread_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

/* Each try starts from an empty module, so nothing is remembered from the last. */
static void try_emitting(emission *best, arena *memory, const kernel *k, int sm)
{
    jmp_buf escape;
    if (setjmp(escape))
        fail_with("out of memory");
    memory->escape = &escape;
    ptx_module module = ptx_module_start(memory, sm);
    const size_t header = module.source.length;
    const double start = thread_microseconds();
    ptx_module_add(&module, &k, 1);
    best->microseconds = fmin(best->microseconds, thread_microseconds() - start);
    best->lines = 0;
    for (size_t i = header; i < module.source.length; i++)
        best->lines += module.source.data[i] == '\n';
    arena_free(memory);
    memory->escape = NULL;
}

void emissions_measure(emissions *list, const char *workload, const plait_plan *compiled)
{
    const plan *p = compiled->plan;
    for (const kernel *k = p->kernels.at; k < p->kernels.at + p->kernels.count; k++) {
        if (k->skeleton != SKELETON_MAP && k->skeleton != SKELETON_ROW)
            continue;
        emission best = {workload, k->skeleton, k->values.count, .microseconds = INFINITY};
        for (int i = 0; i < TRIES; i++)
            try_emitting(&best, &(arena){0}, k, p->target.sm);
        if (!ARRAY_PUSH(&list->memory, list->all, best))
            fail_with("out of memory");
    }
}

static int by_time(const void *a, const void *b)
{
    const double x = ((const emission *)a)->microseconds, y = ((const emission *)b)->microseconds;
    return (x > y) - (x < y);
}

static void print_times(emission *all, uint32_t count)
{
    qsort(all, count, sizeof *all, by_time);
    printf("\nEmitting each of %u map and row kernels (thread CPU time, best of %d):\n"
           "median %.0f us, worst %.0f us\n",
           count, TRIES, all[count / 2].microseconds, all[count - 1].microseconds);
    for (const emission *e = all; e < all + count; e++)
        if (e->microseconds >= GOAL_MICROSECONDS)
            printf("    a %s of %s takes %.0f us: %u values, %zu lines\n",
                   skeleton_name(e->skeleton), e->workload, e->microseconds, e->values, e->lines);
}

void emissions_finish(emissions *list)
{
    if (list->all.count)
        print_times(list->all.at, list->all.count);
    arena_free(&list->memory);
    free(list);
}
