#include "ops/detection/parts.h"

#include <inttypes.h>

#include "ops/layers/transformer.h"

bool accept_maps(plait_scope scope, const char *name, const plait_tensor *maps, size_t count)
{
    if (!maps || count < 1)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "there must be at least one %s", name);
    if (count > PLAIT_MAX_ROI_LEVELS)
        return REFUSE(scope, PLAIT_E_LIMIT, "there are %zu %ss, but at most %d are allowed", count,
                      name, PLAIT_MAX_ROI_LEVELS);
    for (size_t i = 0; i < count; i++) {
        if (!accept_floats(scope, name, maps[i], 4, 4))
            return false;
        if (plait_dim(maps[i], 0) != plait_dim(maps[0], 0))
            return REFUSE(scope, PLAIT_E_SHAPE,
                          "%s %zu has %" PRId64 " images, but the first has %" PRId64, name, i,
                          plait_dim(maps[i], 0), plait_dim(maps[0], 0));
    }
    return true;
}

bool accept_numbers(plait_scope scope, const char *name, plait_tensor x, plait_tensor like)
{
    return accept_rank(scope, name, x, 2, 2) && accept_indices(scope, name, x) &&
           accept_padded(scope, name, x, plait_dim(like, 0), plait_dim(like, 1));
}

bool accept_retina_predictions(plait_scope scope, const plait_retina_predictions *p)
{
    if (!accept_floats(scope, "logits", p->logits, 3, 3) ||
        !accept_boxes(scope, "offsets", p->offsets, 3, 3) ||
        !accept_boxes(scope, "anchors", p->anchors, 2, 2))
        return false;
    const int64_t images = plait_dim(p->logits, 0), anchors = plait_dim(p->logits, 1);
    return accept_padded(scope, "offsets", p->offsets, images, anchors) &&
           (plait_dim(p->anchors, 0) == anchors ||
            REFUSE(scope, PLAIT_E_SHAPE, "there are %" PRId64 " anchors, but logits for %" PRId64,
                   plait_dim(p->anchors, 0), anchors));
}

plait_tensor listed_convolution(plait_scope list, int number, plait_tensor x, int64_t channels,
                                int kernel, plait_fill fill)
{
    return plait_convolution(
        plait_scope_child(numbered_scope(list, "", number), "0"), x, channels,
        PLAIT_CONVOLUTION(.kernel = kernel, .padding = kernel / 2, .fill = fill, .std = 0.01));
}

plait_tensor tower(plait_scope list, plait_tensor x, int depth, int64_t channels, plait_fill fill)
{
    for (int i = 0; i < depth; i++)
        x = plait_relu(listed_convolution(list, i, x, channels, 3, fill));
    return x;
}

plait_tensor is_below(plait_tensor numbers, int64_t count)
{
    return plait_and(plait_less_equal(plait_like(numbers, 0), numbers),
                     plait_less(numbers, plait_like(numbers, (double)count)));
}

plait_tensor look_up(plait_tensor numbers, plait_tensor indices)
{
    return plait_where(is_below(indices, plait_dim(numbers, 1)), plait_gather(numbers, 1, indices),
                       plait_like(numbers, -1));
}

plait_tensor appended(plait_tensor a, plait_tensor b, int axis)
{
    return is_given(a) ? plait_concat(a, b, axis) : b;
}

plait_tensor only_where(plait_tensor kept, plait_tensor x)
{
    for (int rank = rank_of(kept); rank < rank_of(x); rank++)
        kept = new_axis(kept, -1);
    return plait_where(kept, x, plait_like(x, 0));
}
