#include "tests/ptx/forms/trials.h"

#include "graph/text.h"

trial *new_trial(const char *kind, sizes n, unsigned turned)
{
    arena memory = {0};
    trial *t = trial_new(arena_printf(&memory, "%s of %d x %d x %d x %d, turned %u", kind,
                                      (int)n.batch, (int)n.m, (int)n.n, (int)n.k, turned),
                         PLAIT_F32, turned + 1);
    arena_free(&memory);
    t->floor = 1;
    return t;
}

plait_tensor elements(trial *t, plait_shape shape, bool whole)
{
    return whole ? plait_cast(trial_integers(t, PLAIT_I32, shape, -3, 3), PLAIT_F32)
                 : trial_input(t, shape);
}

static plait_tensor matrices(trial *t, int64_t batch, int64_t rows, int64_t columns, bool turned,
                             bool whole)
{
    return turned ? plait_transpose(elements(t, PLAIT_SHAPE(batch, columns, rows), whole))
                  : elements(t, PLAIT_SHAPE(batch, rows, columns), whole);
}

plait_tensor multiplied(trial *t, sizes n, unsigned turned, bool whole)
{
    const plait_tensor a = matrices(t, n.batch, n.m, n.k, turned & 1, whole);
    return plait_matmul(a, matrices(t, n.batch, n.k, n.n, turned & 2, whole));
}

trial *product_trial(sizes n, unsigned turned, bool whole)
{
    trial *t = new_trial("a product", n, turned);
    (whole ? trial_keep_exact : trial_keep)(t, multiplied(t, n, turned, whole));
    return t;
}

trial *attention_trial(sizes n, unsigned turned, const plait_attention_options *options)
{
    trial *t = new_trial("an attention", n, turned);
    const plait_tensor queries = matrices(t, n.batch, n.m, n.n, turned & 1, false);
    const plait_tensor keys = matrices(t, n.batch, n.k, n.n, turned & 2, false);
    const plait_tensor values =
        turned & 8 ? keys : matrices(t, n.batch, n.k, n.n, turned & 4, false);
    /* Larger scores make each key count. */
    trial_keep(t, plait_attention(plait_scale(queries, 4), keys, values, options));
    return t;
}
