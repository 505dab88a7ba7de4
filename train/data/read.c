/* A data set's pixels, and what happens when they are damaged. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/selection.h"
#include "train/data/threads.h"
#include "train/random.h"
#include "train/support.h"

enum { MOST_STAND_INS = 1000, MOST_COPIED_BYTES = 16 << 10 };

plait_status dataset_fetch(const dataset *set, int64_t index, int64_t most, workspace *work,
                           size_t *bytes)
{
    const source *s = set->source;
    const int64_t stored = s->kind->stored_bytes(s, set->items[index]);
    *bytes = (size_t)(stored < most ? stored : most);
    TRY(buffer_reserve(&work->stored, *bytes));
    return s->kind->fetch(s, set->items[index], work->stored.bytes, *bytes);
}

static plait_status decode(const dataset *set, int64_t index, workspace *work, picture *decoded)
{
    size_t bytes;
    TRY(dataset_fetch(set, index, INT64_MAX, work, &bytes));
    return set->source->kind->decode(set->source, work, bytes, set->form, decoded);
}

/* ---- Damage ---- */

bool dataset_is_damaged(const dataset *set, int64_t index)
{
    return set->source->damaged[set->items[index]];
}

const char *dataset_full_name(const dataset *set, int64_t index, long_name text)
{
    char name[PATH_MAX];
    snprintf(text, sizeof(long_name), "%s%s of %s", set->source->form.channels ? "image " : "",
             dataset_name(set, index, name), set->source->path);
    return make_printable(text);
}

/* Takes the outcome of reading an image. Only the machine's failures are passed on. */
static plait_status note(const dataset *set, int64_t index, plait_status status)
{
    long_name name;
    if (status == PLAIT_OK || status == PLAIT_E_MEMORY)
        return status == PLAIT_OK ? status : blame(dataset_full_name(set, index, name), status);
    if (!atomic_exchange(&set->source->damaged[set->items[index]], true))
        warning("%s %s: %s", set->strict ? "cannot read" : "skipping",
                dataset_full_name(set, index, name), plait_last_error());
    return PLAIT_OK;
}

static plait_status refuse_damaged(const dataset *set, int64_t index)
{
    long_name name;
    return plait_fail(PLAIT_E_FORMAT, "%s is damaged; mend it, or leave out --strict to skip it",
                      dataset_full_name(set, index, name));
}

plait_status dataset_drop_damaged(dataset *set, void *rows, size_t row_bytes)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < set->count; i++) {
        if (dataset_is_damaged(set, i) && set->strict)
            return refuse_damaged(set, i);
        if (dataset_is_damaged(set, i))
            continue;
        if (rows)
            memmove((char *)rows + (size_t)kept * row_bytes, (char *)rows + (size_t)i * row_bytes,
                    row_bytes);
        set->items[kept++] = set->items[i];
    }
    if (!kept)
        return plait_fail(PLAIT_E_FORMAT, "no image of %s can be read", set->source->path);
    set->count = kept;
    return PLAIT_OK;
}

plait_status dataset_skip_empty(dataset *set)
{
    const source *s = set->source;
    for (int64_t i = 0; i < set->count; i++)
        if (s->kind->stored_bytes(s, set->items[i]) == 0)
            TRY(note(set, i, s->kind->fetch(s, set->items[i], NULL, 0)));
    return set->strict ? PLAIT_OK : dataset_drop_damaged(set, NULL, 0); /* else the rest first */
}

/* ---- Sharing out the work ---- */

typedef struct job job;

struct job {
    const dataset *set;
    plait_status (*each)(const job *j, int64_t position, workspace *work);
    int64_t count;
    image_batch *batch;
    uint64_t salt;
    _Atomic int64_t next;
};

static plait_status take_turns(void *context)
{
    job *j = context;
    workspace work = {0};
    plait_status status = PLAIT_OK;
    for (int64_t position; status == PLAIT_OK && (position = j->next++) < j->count;)
        status = j->each(j, position, &work);
    if (status != PLAIT_OK)
        j->next = j->count;
    workspace_free(&work);
    return status;
}

static plait_status share_out(job *j)
{
    const int64_t threads = dataset_is_at_hand(j->set) ? 1 : j->set->threads;
    return run_on_threads(threads < j->count ? threads : j->count, take_turns, j);
}

bool dataset_is_at_hand(const dataset *set)
{
    const image_form own = set->source->form, form = set->form;
    return set->source->in_memory && own.height == form.height && own.width == form.width &&
           form.channels * form.height * form.width <= MOST_COPIED_BYTES;
}

/* ---- Checking ---- */

static plait_status check_one(const job *j, int64_t index, workspace *work)
{
    picture decoded;
    if (dataset_is_damaged(j->set, index))
        return PLAIT_OK;
    return note(j->set, index, decode(j->set, index, work, &decoded));
}

plait_status dataset_check(dataset *set)
{
    if (!set->checked && !set->source->sound)
        TRY(share_out(&(job){set, check_one, .count = set->count}));
    set->checked = true;
    return dataset_drop_damaged(set, NULL, 0);
}

/* ---- Batches ---- */

static plait_status read_image(const job *j, int64_t position, workspace *work)
{
    const image_batch *b = j->batch;
    picture decoded;
    TRY(decode(j->set, b->indices[position], work, &decoded));
    return picture_place(work, decoded, j->set->form, b->pixels + (size_t)position * b->image_bytes,
                         b->sizes + 2 * position);
}

/* Known damage only spares the reading, so what was met before changes no choice. */
static plait_status fill_position(const job *j, int64_t position, workspace *work)
{
    const dataset *set = j->set;
    int64_t *index = &j->batch->indices[position];
    uint64_t salt = j->salt, state = random_next(&salt) ^ (uint64_t)*index;
    for (int tries = 0; tries < MOST_STAND_INS; tries++) {
        if (!dataset_is_damaged(set, *index)) {
            const plait_status status = read_image(j, position, work);
            j->batch->labels[position] = dataset_label(set, *index);
            if (status == PLAIT_OK)
                return PLAIT_OK;
            TRY(note(set, *index, status));
        }
        if (set->strict)
            return refuse_damaged(set, *index);
        *index = (int64_t)(random_next(&state) % (uint64_t)set->count);
    }
    return plait_fail(PLAIT_E_FORMAT, "hardly any image of %s can be read", set->source->path);
}

plait_status dataset_read(const dataset *set, uint64_t salt, image_batch *b)
{
    return share_out(&(job){set, fill_position, b->count, b, .salt = salt});
}

/* NOLINTBEGIN(readability-non-const-parameter): the batch writes to them */
static plait_status read_range(void *context, int64_t first, int64_t count, uint8_t *pixels,
                               int32_t *sizes)
{
    const dataset *set = context;
    image_batch b = {count,
                     count,
                     (size_t)plait_shape_count(dataset_batch_shape(set, 1)),
                     pixels,
                     sizes,
                     calloc((size_t)count, sizeof *b.indices),
                     calloc((size_t)count, sizeof *b.labels),
                     0,
                     NULL};
    for (int64_t i = 0; b.indices && i < count; i++)
        b.indices[i] = first + i;
    const plait_status status = b.indices && b.labels
                                    ? dataset_read(set, 0, &b)
                                    : plait_fail(PLAIT_E_MEMORY, "no room to read a batch");
    free(b.indices);
    free(b.labels);
    return status;
}
/* NOLINTEND(readability-non-const-parameter) */

plait_image_source dataset_source(const dataset *set)
{
    return *PLAIT_IMAGE_SOURCE(.count = set->count, .read = read_range, .context = (void *)set);
}
