/* The queue of keys: a ring, whose next row to write is its count of keys modulo its capacity. */
#include "ops/support.h"

static plait_tensor count_of(plait_scope queue)
{
    return plait_state(queue, "count", PLAIT_I64, PLAIT_SCALAR, NULL);
}

static plait_tensor has_no_keys(plait_scope queue)
{
    return plait_less(count_of(queue), plait_like(count_of(queue), 1));
}

/* Each row looks up its own distance past the next row to write, so a batch wraps by itself. */
static void enqueue(plait_scope queue, plait_tensor ring, plait_tensor held, plait_tensor keys)
{
    const int64_t capacity = plait_dim(ring, 0);
    const plait_tensor count = count_of(queue);
    const plait_tensor size = plait_like(count, (double)capacity);
    const plait_tensor batch = plait_like(count, (double)plait_dim(keys, 0));
    const plait_tensor rows =
        plait_reshape(plait_iota(queue.graph, PLAIT_I64, capacity), PLAIT_SHAPE(-1, 1));
    const plait_tensor past = plait_mod(plait_sub(rows, count), size);
    plait_assign(ring, plait_where(plait_less(past, batch), plait_gather(keys, 0, past), held));
    plait_assign(count, plait_add(count, batch));
}

plait_tensor plait_queue(plait_scope scope, plait_tensor keys, int64_t capacity,
                         const plait_queue_options *options)
{
    plait_queue_options o = *PLAIT_QUEUE();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "keys", keys, 2, 2))
        return poisoned(scope);
    keys = plait_label(plait_batch_gather(plait_stop_gradient(keys), 0), scope);
    if (!accept_at_least(scope, PLAIT_E_QUEUE_CAPACITY, "the queue's capacity", (double)capacity,
                         (double)plait_dim(keys, 0)))
        return poisoned(scope);

    const plait_tensor ring =
        plait_state(scope, "keys", plait_dtype_of(keys), PLAIT_SHAPE(capacity, plait_dim(keys, 1)),
                    o.empty ? PLAIT_STATE() : PLAIT_STATE(.init = PLAIT_INIT_NORMAL, .value = 1));
    /* Normal rows point every way alike, so the first step only has to scale them. */
    const plait_tensor held = plait_stop_gradient(
        o.empty ? ring : plait_where(has_no_keys(scope), plait_l2_normalize(ring), ring));
    if (o.read_only && o.empty)
        return plait_require(scope, held, plait_not(has_no_keys(scope)), PLAIT_E_QUEUE_EMPTY,
                             "the queue has 0 keys, but needs at least 1");
    if (o.read_only)
        return held;
    if (plait_next(count_of(scope)).id != count_of(scope).id)
        return plait_refuse(scope, PLAIT_E_ARGUMENT, "a step can write to a queue only once");
    enqueue(scope, ring, held, keys);
    return held;
}

plait_tensor plait_queue_filled(plait_scope scope, int64_t capacity)
{
    if (!accept_at_least(scope, PLAIT_E_QUEUE_CAPACITY, "the queue's capacity", (double)capacity,
                         1))
        return poisoned(scope);
    return plait_less(plait_iota(scope.graph, PLAIT_I64, capacity), count_of(scope));
}
