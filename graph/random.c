/* Random draws. Each is keyed by the seed, its scope's path and its place among that scope's. */
#include <math.h>
#include <string.h>

#include "graph/graph.h"

plait_tensor plait_random_bits(plait_scope scope, plait_tensor index)
{
    plait_graph *graph = scope.graph;
    const plait_tensor seed =
        plait_state(plait_scope_root(graph), STATE_SEED, PLAIT_I64, PLAIT_SCALAR, NULL);
    const plait_tensor given[] = {seed, index};
    if (!graph_accepts("random", given, 2) || !graph_scope_usable(scope))
        return graph_poison(given, 2);
    if (plait_dtype_of(index) != PLAIT_I64)
        return plait_refuse(scope, PLAIT_E_PRECISION, "random: the index is %s, not i64",
                            plait_dtype_name(plait_dtype_of(index)));
    graph_scope *drawer = &graph->scopes.at[scope.id];
    const uint64_t stream = hash_bytes(drawer->draws++, drawer->path, strlen(drawer->path));
    const plait_tensor key = plait_xor(
        seed, build_constant(graph, PLAIT_I64, PLAIT_SCALAR, (scalar){.integer = (int64_t)stream}));
    const plait_tensor operands[] = {key, plait_step_count(graph), index};
    return plait_label(build_map(OP_PHILOX, PLAIT_I64, operands), scope);
}

plait_tensor plait_random_uniform(plait_scope scope, plait_dtype dtype, plait_tensor index)
{
    if (!is_float(dtype))
        return plait_refuse(scope, PLAIT_E_PRECISION, "random_uniform is not defined for %s",
                            plait_dtype_name(dtype));
    const int digits = dtype == PLAIT_F32 ? 24 : 53;
    const plait_tensor bits = plait_random_bits(scope, index);
    const plait_tensor top = plait_shift_right(bits, plait_like(bits, 64 - digits));
    return plait_scale(plait_cast(top, dtype), ldexp(1, -digits));
}
