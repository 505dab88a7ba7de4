/* A linear congruential generator. Many of its steps are again one multiplication and one addition,
 * so each element jumps straight to its own place in the stream. */
#include "ops/support.h"

typedef struct {
    uint64_t multiplier, increment;
} jump;

static const jump ONE_STEP = {UINT64_C(6364136223846793005), UINT64_C(1442695040888963407)};

static jump then(jump first, jump second)
{
    return (jump){first.multiplier * second.multiplier,
                  first.increment * second.multiplier + second.increment};
}

static plait_tensor jumped(plait_tensor x, jump by)
{
    return plait_add(plait_mul(x, plait_constant(x.graph, PLAIT_I64, PLAIT_SCALAR, &by.multiplier)),
                     plait_constant(x.graph, PLAIT_I64, PLAIT_SCALAR, &by.increment));
}

/* `x` after `steps` steps, of which there are at most `most`. */
static plait_tensor advanced(plait_tensor x, plait_tensor steps, int64_t most)
{
    jump by = ONE_STEP;
    for (int64_t power = 1; power <= most; power *= 2, by = then(by, by)) {
        const plait_tensor bit = plait_like(steps, (double)power);
        x = plait_where(plait_equal(plait_and(steps, bit), bit), jumped(x, by), x);
    }
    return x;
}

plait_tensor plait_lcg_uniform(plait_scope scope, plait_dtype dtype, plait_shape shape,
                               uint32_t seed)
{
    const plait_tensor state =
        plait_state(scope, "lcg", PLAIT_I64, PLAIT_SCALAR, PLAIT_STATE(.value = seed));
    const plait_tensor start = plait_next(state);
    if (!accept_float_type(scope, "dtype", dtype) || !plait_valid(plait_broadcast(start, shape)))
        return poisoned(scope);
    const int64_t count = plait_shape_count(shape);
    const plait_tensor x =
        advanced(start, plait_shift(plait_iota(scope.graph, PLAIT_I64, count), 1), count);
    plait_assign(state, advanced(start, plait_like(start, (double)count), count));

    const int bits = dtype == PLAIT_F32 ? 24 : 53;
    const plait_tensor high = plait_shift_right(x, plait_like(x, 64 - bits));
    return plait_reshape(plait_scale(plait_cast(high, dtype), ldexp(1, -bits)), shape);
}
