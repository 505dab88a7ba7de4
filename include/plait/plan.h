/* Compiling a graph into a plan, running it, and looking inside it.
 *
 * A store and all its plans are used by one thread at a time. An input or output that a plan lacks
 * is ARGUMENT, and a buffer of another size LENGTH. Any call that uses a GPU may fail with DEVICE.
 */
#ifndef PLAIT_PLAN_H
#define PLAIT_PLAN_H

#include "plait/graph.h"
#include "plait/group.h"
#include "plait/store.h"

#define PLAIT_MAX_THREADS 1024
#define PLAIT_MAX_STREAMS 16
#define PLAIT_MAX_POSTED 4
#define PLAIT_MAX_TRACE_STEPS 1000
#define PLAIT_MAX_PROFILED_STEPS 100

typedef struct plait_plan plait_plan;

typedef enum { PLAIT_LOG_INFO, PLAIT_LOG_WARNING } plait_log_level;

/* How a long call keeps the host program informed. Either function may be NULL. They run on the
 * caller's thread and only during the call, and must not use its graph or store. Their strings
 * last until they return. */
typedef struct {
    size_t size;
    void *context;
    /* The device chosen, whether code came from the cache, and warnings. */
    void (*log)(void *context, plait_log_level level, const char *message);
    /* `task` is "compile", or one such as "knn", "probe" or "embed", which compile too. `done`
     * goes from 0 to `total`, and may repeat. False stops the call, which fails with CANCELLED. */
    bool (*progress)(void *context, const char *task, int64_t done, int64_t total);
} plait_hooks;

#define PLAIT_HOOKS(...) PLAIT_OPTIONS(plait_hooks, __VA_ARGS__)

typedef enum {
    PLAIT_LAUNCH_GRAPH,   /* one CUDA graph launch a step */
    PLAIT_LAUNCH_STREAMS, /* the same schedule, kernel by kernel, on streams and events */
} plait_launch;

/* The instructions that a GPU multiplies with. Only tf32, bf16 and f16 have the last two. */
typedef enum {
    PLAIT_FORM_AUTO,     /* the latest that the card has */
    PLAIT_FORM_PORTABLE, /* no tensor cores */
    PLAIT_FORM_MMA,      /* mma.sync */
    PLAIT_FORM_WGMMA,    /* only on sm_90 */
} plait_form;

/* "auto", "portable", "mma" or "wgmma"; NULL past the last. */
PLAIT_API const char *plait_form_name(plait_form form);

typedef struct {
    size_t size;
    /* "auto", "cpu", "cuda", "cuda:N" or "reference" (slow, unfused, in f64). "auto" is the first
     * usable GPU, else the CPU, else (with neither a compiler nor cached code) the reference.
     * With a `group` of several, it and "cuda" take the GPU that falls to the local rank.
     * Without a store the plan is only drawn up, for "cpu" or an architecture such as "sm_90". */
    const char *device;
    int threads; /* CPU threads; 0 for every core that the process may use */
    bool fuse;   /* false gives every node a kernel of its own */
    /* Lets the CPU compute large 3 x 3 convolutions with a quarter of the multiplications. Their
     * rounding errors are then several times larger. */
    bool winograd;
    /* For debugging: a step in which any tensor holds NaN fails with NON_FINITE, names the first
     * such node, and changes no state. It compiles and runs several times more slowly. */
    bool find_nan;
    /* If not 0, the most bytes for the plan's states, inputs and temporaries together. To fit, the
     * backward pass computes again what is cheapest instead of keeping it. If nothing fits,
     * compiling fails with MEMORY, and the message gives the least budget that does. The reference
     * has no plan, and ignores it. */
    int64_t memory;
    int trace_steps; /* for plait_plan_trace: time the kernels of so many steps after the first */

    /* For a graph of several ranks, as many processes; the plan keeps a reference. Compiling fails
     * on all if it does on one, or if their steps, states or kinds of machine differ (GROUP). */
    plait_group *group;

    /* The rest matter only on a GPU. */
    plait_launch launch;
    int streams; /* the most kernels to run side by side; 0 for the default */
    /* The caller's CUstream or cudaStream_t, of the device's primary context, which must outlive
     * the plan. A step then follows what is already on it, and precedes what is put on it later.
     * NULL gives the plan its own; the default stream is CU_STREAM_LEGACY. */
    void *stream;
    bool separate_buffers; /* for memory checkers: each buffer is an allocation of its own */
    /* The latest form that products may have. The first time one is used on a card and a driver, it
     * is held against the portable one. If it fails, the plan does without it and has a warning. */
    plait_form form;
    bool trust_forms;   /* for testing them: there is no such check, and no falling back */
    const char *tuning; /* optional: a file from plait_tune, whose tiles the products then get */

    const plait_hooks *hooks; /* optional; not kept after the call */
} plait_compile_options;

#define PLAIT_COMPILE(...)                                                                         \
    PLAIT_OPTIONS(plait_compile_options, .device = "auto", .fuse = true, .winograd = true,         \
                  __VA_ARGS__)

/* Plans the graph, generates and loads its code, and adds the states that `store` lacks. The plan
 * does not refer to the graph afterwards. With a NULL store the plan can be dumped but not run,
 * and needs no compiler or device.
 * It fails with the graph's own error; WEIGHT_SHAPE if a state differs from the store's; NO_DEVICE,
 * NO_COMPILER or COMPILE; or CANCELLED. Then *plan is NULL and the store is as it was. */
PLAIT_API plait_status plait_compile(const plait_graph *graph, plait_store *store,
                                     const plait_compile_options *options, plait_plan **plan);
PLAIT_API void plait_plan_free(plait_plan *plan);

/* Times several tiles for each of the graph's products on the options' GPU, and adds the fastest to
 * the file options->tuning. Products that the file has are not timed again, and it is saved after
 * each, so a call that was stopped can go on. The hooks get a line for each, and the task "tune".
 * Here and in plait_compile, a damaged file is FORMAT, a newer one VERSION, and one for another
 * architecture ARGUMENT; here so is one for another card. With a group, all ranks call it, and
 * rank 0 does the work. */
PLAIT_API plait_status plait_tune(const plait_graph *graph, const plait_compile_options *options);

/* Where the plan runs, such as "cpu" or "cuda:0"; the same for people, with the card's name and,
 * under "auto", why it was chosen; and a warning if something had to fall back (else NULL). */
PLAIT_API const char *plait_plan_device(const plait_plan *plan);
PLAIT_API const char *plait_plan_device_detail(const plait_plan *plan);
PLAIT_API const char *plait_plan_warning(const plait_plan *plan);
/* The latest form that any of its products has; never PLAIT_FORM_AUTO. */
PLAIT_API plait_form plait_plan_form(const plait_plan *plan);
/* The graph's precision, or what was chosen for PLAIT_PRECISION_AUTO. */
PLAIT_API plait_precision plait_plan_precision(const plait_plan *plan);

/* The type and shape of an input or an output, also of a plan with no store. Either result may be
 * NULL. Fails with ARGUMENT if there is no such name. */
PLAIT_API plait_status plait_plan_describe_input(const plait_plan *plan, const char *input,
                                                 plait_dtype *dtype, plait_shape *shape);
PLAIT_API plait_status plait_plan_describe_output(const plait_plan *plan, const char *output,
                                                  plait_dtype *dtype, plait_shape *shape);

/* ---- Stepping ---- */

/* Points an input at host memory of exactly its size, aligned to its element type. Nothing is
 * copied now: each step reads whatever `data` then holds, so it must last as long as steps use
 * it. On a GPU, an input's first binding allocates the buffers that it is uploaded through. */
PLAIT_API plait_status plait_plan_bind(plait_plan *plan, const char *input, const void *data,
                                       size_t bytes);
/* The same for data that will not change while it is bound, so that a GPU uploads it only once. */
PLAIT_API plait_status plait_plan_bind_fixed(plait_plan *plan, const char *input, const void *data,
                                             size_t bytes);
/* Like plait_plan_bind, for memory on the plan's GPU. Each step reads it in stream order. */
PLAIT_API plait_status plait_plan_bind_device(plait_plan *plan, const char *input, const void *data,
                                              size_t bytes);

/* Runs the graph once and updates the store. It allocates nothing. On a GPU it returns before the
 * step has run, but host inputs may be changed at once. A fault is reported by a later call.
 * ARGUMENT if an input is not bound, or if the plan has no store. */
PLAIT_API plait_status plait_plan_step(plait_plan *plan);
/* Waits until every step so far is over. */
PLAIT_API plait_status plait_plan_wait(plait_plan *plan);

/* Copies out an output of the latest step; `bytes` must be its exact size. ARGUMENT before the
 * first step. */
PLAIT_API plait_status plait_plan_read(plait_plan *plan, const char *output, void *data,
                                       size_t bytes);
/* Like plait_plan_read, into memory on the plan's GPU, in stream order and without waiting. */
PLAIT_API plait_status plait_plan_read_device(plait_plan *plan, const char *output, void *data,
                                              size_t bytes);
/* Reading without stalling, on any device. Posting sets an output of the latest step aside, and
 * does not wait. Collecting gives the oldest that is posted, and waits only for its step. An output
 * has at most PLAIT_MAX_POSTED uncollected; its first posting allocates room for them. One more
 * is LIMIT, and collecting when none is posted is ARGUMENT. */
PLAIT_API plait_status plait_plan_post(plait_plan *plan, const char *output);
PLAIT_API plait_status plait_plan_collect(plait_plan *plan, const char *output, void *data,
                                          size_t bytes);

/* ---- Looking inside ----
 *
 * A file that cannot be written is IO.
 */

typedef enum {
    PLAIT_FORMAT_TEXT,
    PLAIT_FORMAT_JSON,
    PLAIT_FORMAT_DOT,
    PLAIT_FORMAT_SVG, /* runs Graphviz's dot */
} plait_format;

/* Describes the kernels, the buffers and the planner's decisions. The text lives until the plan's
 * next dump or its end. NO_TOOL if SVG is asked for and Graphviz is missing or fails. */
PLAIT_API plait_status plait_plan_dump(plait_plan *plan, plait_format format, const char **text);
/* Each kernel's share of a step's time, as TEXT or JSON that lives as a dump does. The CPU times
 * up to PLAIT_MAX_PROFILED_STEPS steps after the first, and a GPU its trace_steps. If no step was
 * timed, the shares come from a model, and the result says so. */
PLAIT_API plait_status plait_plan_profile(plait_plan *plan, plait_format format, const char **text);
/* Writes the generated .c or .ptx files into `directory`, which is created if need be. */
PLAIT_API plait_status plait_plan_emit(plait_plan *plan, const char *directory);
/* Writes `name`.c and `name`.h into `directory`: the whole step, for one thread of a CPU like this
 * one, needing only libc and libm. `name` is a C identifier, and starts all that they declare. The
 * states start from a seed, not from the plan's store. Fails with ARGUMENT if the graph has a host
 * node. */
PLAIT_API plait_status plait_plan_standalone(plait_plan *plan, const char *directory,
                                             const char *name);
/* Writes the kernels' times of the traced steps so far, atomically, as JSON for Perfetto.
 * ARGUMENT unless the plan was compiled with trace_steps. */
PLAIT_API plait_status plait_plan_trace(plait_plan *plan, const char *path);

#endif
