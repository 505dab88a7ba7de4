#include "train/bench/ceilings.h"

#include <math.h>

#include "plait/tensor.h"
#include "train/support.h"

enum { TRIES = 8, GPU_BURST = 8 };

/* Builds a step, and gives its work. A GPU needs a larger one. */
typedef double probe(plait_scope scope, bool gpu);

static plait_tensor array(plait_scope scope, const char *name, plait_shape shape)
{
    return plait_state(scope, name, PLAIT_F32, shape, PLAIT_STATE(.value = 0.5));
}

/* Independent chains, so that none waits, in one kernel that works in the nearest cache. */
static double multiply_adds(plait_scope scope, bool gpu)
{
    enum { CHAINS = 12, ROUNDS = 24 };
    const int64_t count = gpu ? 1 << 24 : 1 << 20;
    const plait_tensor x = plait_state(scope, "x", PLAIT_F32, PLAIT_SHAPE(count), NULL);
    plait_tensor sum = x;
    for (int i = 0; i < CHAINS; i++) {
        plait_tensor chain = plait_shift(x, i + 1);
        for (int round = 0; round < ROUNDS; round++)
            chain = plait_fma(chain, x, x);
        sum = plait_add(sum, chain);
    }
    plait_assign(x, sum);
    return 2.0 * (double)count * CHAINS * ROUNDS;
}

/* Only this reaches tensor cores. */
static double product(plait_scope scope, bool gpu)
{
    const int64_t side = gpu ? 4096 : 768;
    const plait_tensor x = array(scope, "x", PLAIT_SHAPE(side, side));
    plait_assign(x, plait_scale(plait_matmul(x, x), 2 / (double)side));
    return 2 * pow((double)side, 3);
}

/* An update in place, of more than any cache holds. */
static double traffic(plait_scope scope, bool gpu)
{
    const plait_shape shape = PLAIT_SHAPE(gpu ? 1 << 27 : 1 << 26);
    const plait_tensor x = array(scope, "x", shape);
    plait_assign(x, plait_neg(x));
    return 2.0 * sizeof(float) * (double)shape.dims[0];
}

static plait_status time_probe(plait_plan *plan, int burst, double *least)
{
    *least = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        const double start = seconds_now();
        for (int j = 0; j < burst; j++)
            TRY(plait_plan_step(plan));
        TRY(plait_plan_wait(plan));
        *least = fmin(*least, (seconds_now() - start) / burst);
    }
    return PLAIT_OK;
}

/* Raises `ceiling` to the probe's rate. */
static plait_status run_probe(probe *build, const program *like, const settings *s, double *ceiling)
{
    const bool gpu = program_on_gpu(like);
    const plait_compile_options *options =
        PLAIT_COMPILE(.device = plait_plan_device(like->plan), .threads = (int)s->threads,
                      .form = s->form);
    program p = {.graph = plait_graph_new()};
    if (build != traffic)
        plait_graph_set_precision(p.graph, plait_plan_precision(like->plan));
    const double work = build(plait_scope_root(p.graph), gpu);
    double seconds = INFINITY;
    plait_status status = plait_store_new(0, &p.store);
    if (!status && !(status = plait_compile(p.graph, p.store, options, &p.plan)))
        status = time_probe(p.plan, gpu ? GPU_BURST : 1, &seconds);
    program_free(&p);
    *ceiling = fmax(*ceiling, work / seconds);
    return status;
}

plait_status measure_ceilings(const program *like, const settings *s, ceilings *found)
{
    *found = (ceilings){0};
    TRY(run_probe(multiply_adds, like, s, &found->flops));
    TRY(run_probe(product, like, s, &found->flops));
    return run_probe(traffic, like, s, &found->bytes);
}
