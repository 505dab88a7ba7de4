#include "train/data/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/random.h"

plait_status loader_open(loader *batches, const dataset *set, int64_t batch, uint64_t seed)
{
    const int64_t count = dataset_count(set);
    *batches = (loader){.set = set, .seed = seed, .batch = batch, .order_epoch = -1};
    if (batch > count)
        return plait_fail(PLAIT_E_BATCH,
                          "a batch of %" PRId64 " is more than the %" PRId64
                          " images there are; lower --batch",
                          batch, count);
    batches->steps_per_epoch = count / batch;
    batches->bytes = (size_t)batch * dataset_image_bytes(set);
    batches->order = calloc((size_t)count, sizeof *batches->order);
    batches->pixels = malloc(batches->bytes);
    batches->indices = calloc((size_t)batch, sizeof *batches->indices);
    batches->labels = calloc((size_t)batch, sizeof *batches->labels);
    if (!batches->order || !batches->pixels || !batches->indices || !batches->labels)
        return plait_fail(PLAIT_E_MEMORY, "no room to shuffle %" PRId64 " images", count);
    return PLAIT_OK;
}

void loader_close(loader *batches)
{
    free(batches->order);
    free(batches->pixels);
    free(batches->indices);
    free(batches->labels);
    *batches = (loader){0};
}

/* Fisher-Yates, inside out, so that no epoch's order depends on the one before. */
void loader_shuffle(loader *batches, int64_t epoch)
{
    uint64_t seed = batches->seed;
    uint64_t state = random_next(&seed) ^ (uint64_t)epoch;
    state = random_next(&state);
    for (int64_t i = 0; i < dataset_count(batches->set); i++) {
        const uint64_t j = random_next(&state) % (uint64_t)(i + 1);
        batches->order[i] = batches->order[j];
        batches->order[j] = i;
    }
    batches->order_epoch = epoch;
}

void loader_fetch(loader *batches, int64_t step)
{
    const int64_t epoch = step / batches->steps_per_epoch;
    if (epoch != batches->order_epoch)
        loader_shuffle(batches, epoch);
    const int64_t *chosen = batches->order + step % batches->steps_per_epoch * batches->batch;
    const dataset *set = batches->set;
    const size_t bytes = dataset_image_bytes(set);
    for (int64_t i = 0; i < batches->batch; i++) {
        memcpy(batches->pixels + (size_t)i * bytes, set->images.bytes + (size_t)chosen[i] * bytes,
               bytes);
        batches->indices[i] = chosen[i];
        batches->labels[i] = set->labels.bytes ? set->labels.bytes[chosen[i]] : 0;
    }
}
