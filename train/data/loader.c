#include "train/data/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/threads.h"
#include "train/random.h"
#include "train/support.h"

enum { NONE = -1 };

typedef struct {
    int64_t epoch, *indices;
} epoch_order;

struct loader {
    const dataset *set;
    uint64_t seed;
    int64_t epoch_steps;
    int rank, ranks; /* it reads that part of each batch */
    bool shuffled;
    const plait_tokenizer *tokenizer;
    epoch_order orders[2]; /* of an even epoch and an odd one, since reading ahead spans two */
    double waited;

    image_batch given, next;
    int64_t next_step;
    int64_t *asked; /* the indices of `next`, before any stand-in */
    task reading;
};

/* ---- The order ---- */

/* Fisher-Yates, inside out, so that no epoch's order depends on the one before. */
int64_t *loader_shuffle(loader *batches, int64_t epoch)
{
    epoch_order *order = &batches->orders[epoch % 2];
    uint64_t seed = batches->seed;
    uint64_t state = random_next(&seed) ^ (uint64_t)epoch;
    state = random_next(&state);
    for (int64_t i = 0, count = dataset_count(batches->set); i < count; i++) {
        const uint64_t j = random_next(&state) % (uint64_t)(i + 1);
        order->indices[i] = order->indices[j];
        order->indices[j] = i;
    }
    order->epoch = epoch;
    return order->indices;
}

/* Writes the indices of a step, and gives their number. */
static int64_t choose(loader *l, int64_t step, int64_t *indices)
{
    const int64_t epoch = step / l->epoch_steps;
    const int64_t first = (step % l->epoch_steps * l->ranks + l->rank) * l->next.room;
    const int64_t left = dataset_count(l->set) - first;
    const int64_t count = left < l->next.room ? left : l->next.room;
    const epoch_order *order = &l->orders[epoch % 2];
    if (l->shuffled && order->epoch != epoch)
        loader_shuffle(l, epoch);
    for (int64_t i = 0; i < count; i++)
        indices[i] = l->shuffled ? order->indices[first + i] : first + i;
    return count;
}

/* ---- Reading ---- */

static void drop_stand_ins(image_batch *b, const int64_t *asked)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < b->count; i++) {
        if (b->indices[i] != asked[i])
            continue;
        if (kept < i)
            memcpy(b->pixels + (size_t)kept * b->image_bytes,
                   b->pixels + (size_t)i * b->image_bytes, b->image_bytes);
        memmove(b->sizes + 2 * kept, b->sizes + 2 * i, 2 * sizeof *b->sizes);
        b->labels[kept] = b->labels[i];
        b->indices[kept++] = asked[i];
    }
    b->count = kept;
}

static plait_status tokenize(const loader *l, image_batch *b, int64_t epoch)
{
    for (int64_t i = 0; i < b->count; i++) {
        const char *caption = dataset_draw_caption(l->set, b->indices[i], l->seed, epoch);
        TRY(plait_tokenize(l->tokenizer, caption, strlen(caption), b->tokens + i * b->context,
                           b->context, NULL));
    }
    return PLAIT_OK;
}

static plait_status read_next(void *context)
{
    loader *l = context;
    TRY(dataset_read(l->set, l->seed + (uint64_t)l->next_step, &l->next));
    if (!l->shuffled)
        drop_stand_ins(&l->next, l->asked);
    return l->tokenizer ? tokenize(l, &l->next, l->next_step / l->epoch_steps) : PLAIT_OK;
}

static void ask_for(loader *l, int64_t step)
{
    l->next_step = step;
    l->next.count = choose(l, step, l->asked);
    memcpy(l->next.indices, l->asked, (size_t)l->next.count * sizeof *l->asked);
}

/* The caller may have jumped, or changed the order. The batch that it has had is free as scratch.
 */
static bool was_foreseen(loader *l, int64_t step)
{
    if (step != l->next_step)
        return false;
    const size_t count = (size_t)choose(l, step, l->given.indices);
    return memcmp(l->given.indices, l->asked, count * sizeof *l->asked) == 0;
}

static plait_status obtain(loader *l, int64_t step)
{
    const plait_status ahead = task_finish(&l->reading);
    const bool foreseen = was_foreseen(l, step);
    if (!foreseen)
        ask_for(l, step);
    const plait_status status = foreseen ? ahead : read_next(l);
    l->next_step = NONE;
    return status;
}

plait_status loader_fetch(loader *batches, int64_t step, const image_batch **fetched)
{
    loader *l = batches;
    const double started = seconds_now();
    TRY(obtain(l, step));
    const image_batch ready = l->next;
    l->next = l->given;
    l->given = ready;
    *fetched = &l->given;

    if (!dataset_is_at_hand(l->set) && (l->shuffled || step + 1 < l->epoch_steps)) {
        ask_for(l, step + 1);
        task_start(&l->reading);
    }
    l->waited += seconds_now() - started;
    return PLAIT_OK;
}

/* ---- Opening ---- */

static plait_status allocate(loader *l, int64_t batch_size)
{
    const int64_t count = dataset_count(l->set);
    TRY(batch_new(l->set, batch_size, &l->given));
    TRY(batch_new(l->set, batch_size, &l->next));
    bool room = (l->asked = calloc((size_t)batch_size, sizeof *l->asked));
    for (epoch_order *o = l->orders; room && l->shuffled && o < l->orders + 2; o++) {
        *o = (epoch_order){NONE, calloc((size_t)count, sizeof *o->indices)};
        room = o->indices;
    }
    return room ? PLAIT_OK
                : plait_fail(PLAIT_E_MEMORY, "no room to shuffle %" PRId64 " images", count);
}

static plait_status open_like(const loader *like, int64_t batch_size, loader **batches)
{
    loader *l = malloc(sizeof *l);
    if (!l)
        return plait_fail(PLAIT_E_MEMORY, "no room for a loader");
    *l = *like;
    l->next_step = NONE;
    l->reading = (task){.work = read_next, .context = l};
    const plait_status status = allocate(l, batch_size);
    if (status == PLAIT_OK)
        *batches = l;
    else
        loader_close(l);
    return status;
}

plait_status loader_open(const dataset *set, int64_t batch_size, uint64_t seed, loader **batches)
{
    return loader_open_share(set, batch_size, seed, 0, 1, batches);
}

plait_status loader_open_share(const dataset *set, int64_t batch_size, uint64_t seed, int rank,
                               int ranks, loader **batches)
{
    const int64_t count = dataset_count(set);
    *batches = NULL;
    if (batch_size % ranks)
        return plait_fail(PLAIT_E_BATCH,
                          "a batch of %" PRId64 " cannot be shared equally by %d ranks; give a "
                          "--batch that is a multiple of that",
                          batch_size, ranks);
    if (batch_size > count)
        return plait_fail(PLAIT_E_BATCH,
                          "a batch of %" PRId64 " is more than the %" PRId64
                          " images there are; lower --batch",
                          batch_size, count);
    return open_like(&(loader){set, seed, count / batch_size, rank, ranks, .shuffled = true},
                     batch_size / ranks, batches);
}

plait_status loader_open_ordered(const dataset *set, int64_t batch_size, loader **batches)
{
    *batches = NULL;
    return open_like(
        &(loader){set, .epoch_steps = (dataset_count(set) - 1) / batch_size + 1, .ranks = 1},
        batch_size, batches);
}

plait_status loader_tokenize(loader *batches, const plait_tokenizer *tokenizer, int64_t context)
{
    TRY(batch_add_tokens(&batches->given, context));
    TRY(batch_add_tokens(&batches->next, context));
    batches->tokenizer = tokenizer;
    return PLAIT_OK;
}

void loader_close(loader *batches)
{
    if (!batches)
        return;
    task_abandon(&batches->reading);
    batch_free(&batches->given);
    batch_free(&batches->next);
    free(batches->orders[0].indices);
    free(batches->orders[1].indices);
    free(batches->asked);
    free(batches);
}

int64_t loader_epoch_steps(const loader *batches)
{
    return batches->epoch_steps;
}

double loader_waited(const loader *batches)
{
    return batches->waited;
}
