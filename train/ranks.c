#include "train/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "train/support.h"

static plait_group *group;
static bool failure_is_known; /* to all ranks, since the last settling */

plait_status ranks_join(void)
{
    TRY(plait_group_new(NULL, &group));
    warnings_mute(!ranks_leading());
    return PLAIT_OK;
}

void ranks_leave(void)
{
    plait_group_free(group);
    group = NULL;
}

plait_group *ranks_group(void)
{
    return group;
}

int ranks_count(void)
{
    return plait_group_ranks(group);
}

int ranks_own(void)
{
    return plait_group_rank(group);
}

bool ranks_leading(void)
{
    return ranks_own() == 0;
}

/* ---- Failing together ---- */

plait_status ranks_agree(plait_status status)
{
    if (failure_is_known)
        return status;
    status = plait_group_agree(group, status);
    failure_is_known = status != PLAIT_OK && ranks_count() > 1;
    return status;
}

plait_status ranks_settle(plait_status status)
{
    status = ranks_agree(status);
    failure_is_known = false;
    return status;
}

plait_status ranks_exit_on(plait_status status)
{
    if (status == PLAIT_OK || ranks_count() == 1)
        return status;
    fflush(stdout);
    fprintf(stderr, "plait: %s: rank %d: %s\n", plait_status_name(status), ranks_own(),
            plait_last_error());
    _exit(EXIT_FAILURE);
}

/* ---- Exchanges ---- */

plait_status ranks_share(void *data, size_t bytes)
{
    TRY(ranks_agree(PLAIT_OK));
    return ranks_exit_on(plait_group_broadcast(group, data, bytes));
}

typedef struct {
    char name[PLAIT_MAX_NAME + 1];
    plait_dtype dtype;
    plait_shape shape;
} tensor_label;

static plait_status send_tensor(plait_store *store, const tensor_label *t, void *data, size_t bytes)
{
    if (!data)
        return plait_fail(PLAIT_E_MEMORY, "no room to pass %s between ranks", t->name);
    if (ranks_leading())
        TRY(plait_store_read(store, t->name, data, bytes));
    TRY(ranks_share(data, bytes));
    return ranks_leading() ? PLAIT_OK
                           : plait_store_write(store, t->name, t->dtype, t->shape, data, bytes);
}

static plait_status share_tensor(plait_store *store, size_t position)
{
    tensor_label t = {.name = ""};
    if (ranks_leading()) {
        snprintf(t.name, sizeof t.name, "%s", plait_store_name(store, position));
        TRY(plait_store_describe(store, t.name, &t.dtype, &t.shape));
    }
    TRY(ranks_share(&t, sizeof t));
    const size_t bytes = (size_t)plait_shape_count(t.shape) * plait_dtype_size(t.dtype);
    void *data = malloc(bytes + 1);
    const plait_status status = send_tensor(store, &t, data, bytes);
    free(data);
    return status;
}

plait_status ranks_share_store(plait_store *store)
{
    size_t count = ranks_count() > 1 ? plait_store_count(store) : 0;
    TRY(ranks_share(&count, sizeof count));
    for (size_t i = 0; i < count; i++)
        TRY(share_tensor(store, i));
    return PLAIT_OK;
}

plait_status ranks_match(const char *name, const char *text)
{
    char leaders[200] = "";
    snprintf(leaders, sizeof leaders, "%s", text);
    TRY(ranks_share(leaders, sizeof leaders));
    if (strncmp(text, leaders, sizeof leaders - 1) != 0)
        return plait_fail(PLAIT_E_GROUP, "%s is %s, but on rank 0 it is %s", name, text, leaders);
    return PLAIT_OK;
}

int ranks_greatest(int number)
{
    static int all[PLAIT_MAX_RANKS];
    if (ranks_count() > PLAIT_MAX_RANKS || plait_group_gather(group, &number, sizeof number, all))
        return number;
    for (int i = 0; i < ranks_count(); i++)
        number = all[i] > number ? all[i] : number;
    return number;
}
