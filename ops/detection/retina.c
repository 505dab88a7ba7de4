/* RetinaNet's head (Lin et al. 2017), and its anchors. */
#include <inttypes.h>

#include "ops/detection/parts.h"

static bool accept_levels(plait_scope scope, plait_tensor images, const plait_tensor *levels,
                          size_t count)
{
    if (!accept_rank(scope, "images", images, 4, 4) || !accept_maps(scope, "level", levels, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (plait_dim(levels[i], 1) != plait_dim(levels[0], 1))
            return REFUSE(scope, PLAIT_E_SHAPE,
                          "level %zu has %" PRId64 " channels, but the first has %" PRId64, i,
                          plait_dim(levels[i], 1), plait_dim(levels[0], 1));
        if (plait_dim(levels[i], 0) != plait_dim(images, 0) ||
            plait_dim(levels[i], 2) > plait_dim(images, 2) ||
            plait_dim(levels[i], 3) > plait_dim(images, 3))
            return REFUSE(scope, PLAIT_E_SHAPE,
                          "level %zu must have the images' N, and at most their H and W", i);
    }
    return true;
}

static bool accept_settings(plait_scope scope, int64_t classes, const plait_retina_options *o)
{
    return accept_range(scope, PLAIT_E_CLASSES, "classes", (double)classes, 1, PLAIT_MAX_CLASSES) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "depth", o->depth, 0, MOST_TOWER_DEPTH) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "anchor_size", o->anchor_size, 1) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "scales", o->scales, 1, PLAIT_MAX_CELL_ANCHORS) &&
           ((o->prior > 0 && o->prior < 1) ||
            REFUSE(scope, PLAIT_E_ARGUMENT, "prior is %.15g, but must be within (0, 1)", o->prior));
}

static plait_tensor anchors_for(plait_tensor images, plait_tensor map, int level,
                                const plait_retina_options *o)
{
    double sizes[PLAIT_MAX_CELL_ANCHORS];
    for (int i = 0; i < o->scales; i++)
        sizes[i] = floor(ldexp(o->anchor_size, level) * exp2((double)i / o->scales));
    const int64_t across = plait_dim(images, 3) / plait_dim(map, 3);
    const int64_t down = plait_dim(images, 2) / plait_dim(map, 2);
    return plait_anchors(map, (double)across,
                         PLAIT_ANCHORS(.sizes = sizes, .size_count = (size_t)o->scales,
                                       .ratios = o->ratios, .ratio_count = o->ratio_count,
                                       .vertical_stride = (double)down));
}

/* One of the head's two halves. */
typedef struct {
    const char *name, *output;
    int64_t width; /* its results for each anchor */
    double bias;   /* what they start as */
} branch;

/* [N, anchors, width], in the order of plait_anchors. */
static plait_tensor predict(plait_scope head, const branch *b, plait_tensor map, int64_t anchors,
                            const plait_retina_options *o)
{
    const plait_scope scope = plait_scope_child(head, b->name);
    const plait_scope output = plait_scope_child(scope, b->output);
    const int64_t channels = anchors / (plait_dim(map, 2) * plait_dim(map, 3)) * b->width;
    plait_tensor x =
        tower(plait_scope_child(scope, "conv"), map, o->depth, plait_dim(map, 1), o->fill);
    x = plait_convolution(
        output, x, channels,
        PLAIT_CONVOLUTION(.padding = 1, .bias = false, .fill = PLAIT_FILL_NORMAL, .std = 0.01));
    const plait_tensor bias = plait_state(output, "bias", plait_dtype_of(x), PLAIT_SHAPE(channels),
                                          PLAIT_STATE(.value = b->bias, .parameter = true));
    return plait_reshape(plait_add(plait_permute(x, PLAIT_AXES(0, 2, 3, 1)), bias),
                         PLAIT_SHAPE(plait_dim(map, 0), anchors, b->width));
}

static plait_tensor sizes_of(plait_tensor images)
{
    const int64_t sides[] = {plait_dim(images, 2), plait_dim(images, 3)};
    return plait_broadcast(plait_constant(images.graph, PLAIT_I64, PLAIT_SHAPE(2), sides),
                           PLAIT_SHAPE(plait_dim(images, 0), 2));
}

plait_retina_predictions plait_retina(plait_scope scope, plait_tensor images,
                                      const plait_tensor *levels, size_t count, int64_t classes,
                                      const plait_retina_options *options)
{
    const plait_tensor poison = poisoned(scope);
    plait_retina_options o = *PLAIT_RETINA();
    if (!accept_options(scope, &o, options) || !accept_levels(scope, images, levels, count) ||
        !accept_settings(scope, classes, &o))
        return (plait_retina_predictions){poison, poison, poison, poison, {0}};

    const branch logits = {"classification_head", "cls_logits", classes,
                           log(o.prior / (1 - o.prior))};
    const branch offsets = {"regression_head", "bbox_reg", 4, 0};
    plait_retina_predictions p = {.sizes = sizes_of(images)};
    for (int i = 0; i < (int)count; i++) {
        const plait_tensor anchors = anchors_for(images, levels[i], i, &o);
        const int64_t each = p.level_anchors[i] = plait_dim(anchors, 0);
        p.anchors = appended(p.anchors, anchors, 0);
        p.logits = appended(p.logits, predict(scope, &logits, levels[i], each, &o), 1);
        p.offsets = appended(p.offsets, predict(scope, &offsets, levels[i], each, &o), 1);
    }
    return p;
}
