/* Gives the states that a store lacks their initial values. */
#include <string.h>

#include "runtime/draw.h"
#include "runtime/store.h"

static void fill_constant(store_entry *entry, double constant)
{
    const scalar element = scalar_of(entry->dtype, constant);
    if (!element.integer) /* new memory is zero, and best left untouched */
        return;
    char *bytes = entry->host;
    scalar_store(entry->dtype, bytes, 0, element);
    for (size_t done = plait_dtype_size(entry->dtype); done < entry->bytes; done *= 2)
        memcpy(bytes + done, bytes, (size_t)min64((int64_t)done, (int64_t)(entry->bytes - done)));
}

static plait_status copy_source(plait_store *store, const graph_state *state, store_entry *entry)
{
    store_entry *source;
    plait_status status = store_ensure(store, state->source, state->dtype, state->shape, &source);
    if (status || (status = store_fetch(source)))
        return plait_fail(status, "%s starts as a copy of %s", state->name, plait_last_error());
    store_overwrite(entry, source->host);
    return PLAIT_OK;
}

static plait_status declare(plait_store *store, const graph_state *state, uint64_t seed,
                            store_entry **entry)
{
    const bool known = store_find(store, state->name);
    const bool copied = state->source && store_find(store, state->source);
    const plait_status status = store_ensure(store, state->name, state->dtype, state->shape, entry);
    if (status || known)
        return status;
    if (copied)
        return copy_source(store, state, *entry);
    const char *key = state->source ? state->source : state->name;
    if (state->options.init == PLAIT_INIT_CONSTANT)
        fill_constant(*entry, state->options.value);
    else
        draw_values((*entry)->host, (*entry)->bytes, plait_dtype_size(state->dtype),
                    state->options.init == PLAIT_INIT_NORMAL, state->options.value,
                    hash_bytes(seed, key, strlen(key)));
    return PLAIT_OK;
}

plait_status store_declare(plait_store *store, const plait_graph *graph, store_entry **states)
{
    uint64_t seed = 0;
    plait_status status = plait_store_read(store, STATE_SEED, &seed, sizeof seed);
    for (uint32_t i = 0; i < graph->states.count && !status; i++)
        if (!graph->states.at[i].shadows)
            status = declare(store, &graph->states.at[i], seed, &states[i]);
    return status;
}
