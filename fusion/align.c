/* Fits the memory round narrow products to a GPU. No result changes. */
#include "fusion/passes.h"

/* ---- Results ---- */

enum { MOST_JOINS = 24 };

/* Whether x is only products and constants, joined and rearranged, as a strided convolution's
 * gradient is. */
static bool is_patchwork(plait_tensor x, int *joins)
{
    const node *n = node_of(x);
    if (n->kind == NODE_MATMUL || n->kind == NODE_CONSTANT)
        return true;
    if (--*joins < 0 || (!node_is_view(n) && n->kind != NODE_CONCAT))
        return false;
    return is_patchwork(operand_of(x, 0), joins) &&
           (n->kind != NODE_CONCAT || is_patchwork(operand_of(x, 1), joins));
}

/* Each product then rounds its own part, in its epilogue. */
static plait_tensor rounded_in_parts(plait_tensor x, plait_dtype dtype)
{
    const node *n = node_of(x);
    if (n->kind == NODE_CONCAT)
        return plait_concat(rounded_in_parts(operand_of(x, 0), dtype),
                            rounded_in_parts(operand_of(x, 1), dtype), (int)n->axis);
    return node_is_view(n) ? build_view(n, rounded_in_parts(operand_of(x, 0), dtype))
                           : plait_cast(x, dtype);
}

/* ---- Operands ----
 *
 * Tensor cores are fed 16 bytes at a time, so rows of an odd length are stored with a longer pitch.
 * A convolution's patches are aligned already, through their channels. */

static bool is_patches(plait_tensor x)
{
    while (node_is_view(node_of(x)) && node_of(x)->kind != NODE_WINDOW)
        x = operand_of(x, 0);
    return node_of(x)->kind == NODE_WINDOW;
}

static plait_tensor aligned(plait_tensor x)
{
    const node *n = node_of(x);
    if (n->kind == NODE_PERMUTE || n->kind == NODE_EXPAND)
        return build_view(n, aligned(operand_of(x, 0)));
    const int64_t length = plait_dim(x, -1), pitch = round_up(length, operand_run(n->dtype));
    if (length == pitch || length == 1 || length == node_elements(n) || n->kind == NODE_CONSTANT ||
        is_patches(x))
        return x;
    x = in_memory(plait_pad(x, -1, 0, pitch - length));
    return build_slice(x, n->rank - 1, 0, length, 1);
}

static plait_tensor align(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    (void)context;
    if (node_narrows(old) && is_patchwork(x[0], &(int){MOST_JOINS}))
        return rounded_in_parts(x[0], old->dtype);
    plait_tensor operands[] = {x[0], x[1], x[2]};
    for (int i = old->kind == NODE_ATTENTION; i < 2; i++)
        if ((node_is_product(old) || old->kind == NODE_SCORES) && is_narrow(plait_dtype_of(x[i])))
            operands[i] = aligned(x[i]);
    return graph_keep(to, old, operands);
}

plait_graph *align_operands(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)scratch;
    (void)target;
    return graph_rewrite(g, align, NULL);
}
