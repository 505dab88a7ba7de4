#include "ops/methods/shares.h"

#include <string.h>

enum { PIECE_BYTES = 1 << 24 }; /* of one exchange, from all ranks together */

/* Shares are of one size, so the last ones overlap. */
typedef struct {
    plait_group *group;
    const plait_image_source *whole;
    int64_t rows;
} shares;

static int64_t share_start(const shares *s, int rank)
{
    return tile_start(rank * s->rows, s->rows, s->whole->count);
}

static plait_status read_share(void *context, int64_t first, int64_t count, uint8_t *pixels,
                               int32_t *sizes)
{
    const shares *s = context;
    first += share_start(s, plait_group_rank(s->group));
    return s->whole->read(s->whole->context, first, count, pixels, sizes);
}

static plait_image_source own_share(const plait_recipe *r, shares *s)
{
    const plait_image_source *whole = s->whole;
    if (!whole->pixels)
        return *PLAIT_IMAGE_SOURCE(.count = s->rows, .read = read_share, .context = s);
    const int64_t first = share_start(s, plait_group_rank(s->group));
    return *PLAIT_IMAGE_SOURCE(.count = s->rows,
                               .pixels = whole->pixels + first * r->channels * r->height * r->width,
                               .sizes = r->mixed_sizes ? whole->sizes + 2 * first : NULL);
}

/* Each rank's `rows` start with its share. Rank 0's have room for the others, and get them. */
static void collect(job *j, const shares *s, char *rows, size_t row_bytes)
{
    const int ranks = plait_group_ranks(s->group);
    const size_t bytes = (size_t)s->rows * row_bytes, most = PIECE_BYTES / (size_t)ranks;
    char *pieces = job_alloc(j, ranks, bytes < most ? bytes : most);
    job_agree(j, s->group);
    for (size_t done = 0, piece; done < bytes && job_ok(j); done += piece) {
        piece = bytes - done < most ? bytes - done : most;
        accept_status(j->root, plait_group_gather(s->group, rows + done, piece, pieces));
        for (int rank = 1; rank < ranks && plait_group_rank(s->group) == 0; rank++)
            memcpy(rows + (size_t)share_start(s, rank) * row_bytes + done,
                   pieces + (size_t)rank * piece, piece);
    }
}

point_set embed_together(job *j, const plait_recipe *recipe, plait_store *store,
                         const plait_compile_options *options, const plait_image_source *images)
{
    const int ranks = plait_group_ranks(options->group);
    const bool collects = plait_group_rank(options->group) == 0;
    shares s = {options->group, images, (images->count - 1) / ranks + 1};
    int64_t width = 1;
    accept_status(j->root, plait_recipe_width(recipe, &width));
    const size_t row_bytes = (size_t)width * sizeof(float);
    float *features = job_alloc(j, collects ? images->count : s.rows, row_bytes);
    if (job_ok(j)) {
        const plait_image_source own = own_share(recipe, &s);
        accept_status(j->root, plait_recipe_embed(recipe, store, &own, options, features));
    }
    if (ranks > 1)
        collect(j, &s, (char *)features, row_bytes);
    return (point_set){collects ? features : NULL, images->count, width};
}
