/* Compiling a graph into a plan, running it, and looking inside it. */
#ifndef PLAIT_PLAN_H
#define PLAIT_PLAN_H

#include "plait/graph.h"
#include "plait/store.h"

#define PLAIT_MAX_THREADS 1024

typedef struct plait_plan plait_plan;

typedef struct {
    size_t size;
    /* "auto", "cpu", "cuda", "cuda:N" or "reference" (slow, unfused, in f64). "auto" is the CPU,
     * or the reference where there is neither a compiler nor cached code. Without a store the
     * plan is only drawn up, for "cpu" or for a GPU architecture such as "sm_90". */
    const char *device;
    int threads; /* CPU threads; 0 for every core that the process may use */
    bool fuse;   /* false gives every node a kernel of its own */
} plait_compile_options;

#define PLAIT_COMPILE(...)                                                                         \
    PLAIT_OPTIONS(plait_compile_options, .device = "auto", .fuse = true, __VA_ARGS__)

/* Plans the graph, generates and loads its code, and adds the states that `store` lacks. The plan
 * does not refer to the graph afterwards. With a NULL store the plan can be dumped but not run,
 * and needs no compiler or device. */
PLAIT_API plait_status plait_compile(const plait_graph *graph, plait_store *store,
                                     const plait_compile_options *options, plait_plan **plan);
PLAIT_API void plait_plan_free(plait_plan *plan);

/* Where the plan runs, such as "cpu", and a warning if "auto" had to fall back (else NULL). */
PLAIT_API const char *plait_plan_device(const plait_plan *plan);
PLAIT_API const char *plait_plan_warning(const plait_plan *plan);

/* Points an input at host memory of exactly its size, aligned to its element type. Nothing is
 * copied now: each step reads whatever `data` then holds. */
PLAIT_API plait_status plait_plan_bind(plait_plan *plan, const char *input, const void *data,
                                       size_t bytes);
/* Runs the graph once and updates the store. It allocates nothing. */
PLAIT_API plait_status plait_plan_step(plait_plan *plan);
/* Copies out an output of the latest step; `bytes` must be its exact size. */
PLAIT_API plait_status plait_plan_read(plait_plan *plan, const char *output, void *data,
                                       size_t bytes);

typedef enum {
    PLAIT_FORMAT_TEXT,
    PLAIT_FORMAT_JSON,
    PLAIT_FORMAT_DOT,
    PLAIT_FORMAT_SVG, /* runs Graphviz's dot */
} plait_format;

/* Describes the kernels, the buffers and the planner's decisions. The text lives until the plan's
 * next dump or its end. */
PLAIT_API plait_status plait_plan_dump(plait_plan *plan, plait_format format, const char **text);
/* Writes the generated .c or .ptx files into `directory`, which is created if need be. */
PLAIT_API plait_status plait_plan_emit(plait_plan *plan, const char *directory);

#endif
