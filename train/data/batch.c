#include <inttypes.h>
#include <stdlib.h>

#include "train/data/dataset.h"
#include "train/support.h"

plait_status batch_new(const dataset *set, int64_t room, image_batch *b)
{
    const size_t count = (size_t)room;
    *b = (image_batch){.room = room,
                       .image_bytes = (size_t)plait_shape_count(dataset_batch_shape(set, 1))};
    b->pixels = calloc(count, b->image_bytes);
    b->sizes = calloc(count, 2 * sizeof *b->sizes);
    b->indices = calloc(count, sizeof *b->indices);
    b->labels = calloc(count, sizeof *b->labels);
    if (!b->pixels || !b->sizes || !b->indices || !b->labels)
        return plait_fail(PLAIT_E_MEMORY,
                          "no room for a batch of %" PRId64 " images of %zu bytes; lower --batch",
                          room, b->image_bytes);
    return PLAIT_OK;
}

plait_status batch_add_tokens(image_batch *b, int64_t context)
{
    b->context = context;
    b->tokens = calloc((size_t)b->room, (size_t)context * sizeof *b->tokens);
    return b->tokens ? PLAIT_OK : plait_fail(PLAIT_E_MEMORY, "no room for a batch of captions");
}

void batch_free(image_batch *b)
{
    free(b->pixels);
    free(b->sizes);
    free(b->indices);
    free(b->labels);
    free(b->tokens);
    *b = (image_batch){0};
}

static plait_status bind(const image_batch *b, plait_plan *plan, const char *input,
                         const void *rows, size_t row_bytes)
{
    plait_dtype dtype;
    plait_shape shape;
    if (plait_plan_describe_input(plan, input, &dtype, &shape) != PLAIT_OK)
        return PLAIT_OK;
    const int64_t count = shape.dims[0] < b->room ? shape.dims[0] : b->room;
    return plait_plan_bind(plan, input, rows, (size_t)count * row_bytes);
}

plait_status batch_bind(const image_batch *b, plait_plan *plan)
{
    TRY(bind(b, plan, "images", b->pixels, b->image_bytes));
    TRY(bind(b, plan, "sizes", b->sizes, 2 * sizeof *b->sizes));
    TRY(bind(b, plan, "labels", b->labels, sizeof *b->labels));
    if (b->tokens)
        TRY(bind(b, plan, "tokens", b->tokens, (size_t)b->context * sizeof *b->tokens));
    return bind(b, plan, "indices", b->indices, sizeof *b->indices);
}
