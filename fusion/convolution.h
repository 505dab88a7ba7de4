/* What the lowerings of convolution share. Everything in them has its channels last. */
#ifndef FUSION_CONVOLUTION_H
#define FUSION_CONVOLUTION_H

#include "fusion/passes.h"

enum { HEIGHT = 1, WIDTH = 2, CHANNELS = 3 };

/* Along the height or the width. */
typedef struct {
    int64_t image, filter, output;
    int64_t stride, padding, dilation;
} side;

typedef struct {
    side at[CHANNELS]; /* by axis */
    int64_t count, groups;
    int64_t inputs, outputs; /* of each group */
} geometry;

static inline plait_tensor channels_last(plait_tensor x)
{
    return plait_permute(x, PLAIT_AXES(0, 2, 3, 1));
}

static inline plait_tensor channels_first(plait_tensor x)
{
    return plait_permute(x, PLAIT_AXES(0, 3, 1, 2));
}

/* Any of the three kinds of node, with groups or dilation. `x` is its operands. */
plait_tensor lower_grouped(node_kind kind, const geometry *c, const plait_tensor *x);

/* The matrices of Winograd's method, as tables of one type. Zeroed, it has none yet. */
typedef struct {
    plait_tensor images, filters, outputs;
    /* A twin, so that the backward pass transforms the images again: the result is too large to
     * keep. */
    plait_tensor images_again;
} winograd_tables;

bool winograd_pays(const geometry *c, const kernel_target *target);
plait_tensor lower_winograd(node_kind kind, const geometry *c, const plait_tensor *x,
                            winograd_tables *tables);

#endif
