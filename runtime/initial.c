/* Gives the states that a store lacks their initial values.
 *
 * Element i is made from word i % 4 of Philox at the counter i / 4, keyed by the hash of the name
 * under the seed. It is worked out in f64 whatever the type, so f32 and f64 models start alike.
 */
#include <math.h>
#include <string.h>

#include "runtime/store.h"

enum { PHILOX_WORDS = 4 };

static double horner(const double *coefficients, size_t count, double x)
{
    double sum = coefficients[0];
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++)
        sum = sum * x + coefficients[i];
    return sum;
}

#define POLYNOMIAL(coefficients, x) horner(coefficients, COUNT_OF(coefficients), x)

/* The normal distribution's quantile, to 1.2e-9, by Acklam's rational approximations. It takes one
 * word a value, and 95% of values need no call to libm. */
static double normal_quantile(double p)
{
    static const double centre_top[] = {-3.969683028665376e+01, 2.209460984245205e+02,
                                        -2.759285104469687e+02, 1.383577518672690e+02,
                                        -3.066479806614716e+01, 2.506628277459239e+00};
    static const double centre_bottom[] = {-5.447609879822406e+01, 1.615858368580409e+02,
                                           -1.556989798598866e+02, 6.680131188771972e+01,
                                           -1.328068155288572e+01, 1};
    static const double tail_top[] = {-7.784894002430293e-03, -3.223964580411365e-01,
                                      -2.400758277161838e+00, -2.549732539343734e+00,
                                      4.374664141464968e+00,  2.938163982698783e+00};
    static const double tail_bottom[] = {7.784695709041462e-03, 3.224671290700398e-01,
                                         2.445134137142996e+00, 3.754408661907416e+00, 1};
    const double offset = p - 0.5, tail = 0.5 - fabs(offset), square = offset * offset;
    if (tail >= 0.02425)
        return offset * POLYNOMIAL(centre_top, square) / POLYNOMIAL(centre_bottom, square);
    const double root = sqrt(-2 * log(tail));
    return copysign(POLYNOMIAL(tail_top, root) / POLYNOMIAL(tail_bottom, root), offset);
}

static void fill_random(store_entry *entry, const plait_state_options *options, uint64_t key)
{
    const int64_t count = plait_shape_count(entry->shape);
    for (int64_t first = 0; first < count; first += PHILOX_WORDS) {
        const uint64_t counter = (uint64_t)first / PHILOX_WORDS;
        uint32_t words[PHILOX_WORDS] = {(uint32_t)counter, (uint32_t)(counter >> 32)};
        philox(key, words);
        for (int64_t i = first; i < min64(first + PHILOX_WORDS, count); i++) {
            const double p = (words[i - first] + 0.5) * 0x1p-32;
            const double drawn =
                options->value *
                (options->init == PLAIT_INIT_NORMAL ? normal_quantile(p) : 2 * p - 1);
            if (entry->dtype == PLAIT_F32) /* the usual case, spared two calls */
                ((float *)entry->host)[i] = (float)drawn;
            else
                scalar_store(entry->dtype, entry->host, i, scalar_of(entry->dtype, drawn));
        }
    }
}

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
        fill_random(*entry, &state->options, hash_bytes(seed, key, strlen(key)));
    return PLAIT_OK;
}

plait_status store_declare(plait_store *store, const plait_graph *graph, store_entry **states)
{
    uint64_t seed = 0;
    plait_status status = plait_store_read(store, STORE_SEED_NAME, &seed, sizeof seed);
    for (uint32_t i = 0; i < graph->states.count && !status; i++)
        status = declare(store, &graph->states.at[i], seed, &states[i]);
    return status;
}
