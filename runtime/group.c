#include "runtime/group.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cuda/network.h"
#include "runtime/host.h"

/* ---- Life ---- */

static bool names_several(const char *variable)
{
    const char *count = getenv(variable);
    return count && strtol(count, NULL, 10) > 1;
}

static bool was_launched(void)
{
    return names_several("OMPI_COMM_WORLD_SIZE") || names_several("SLURM_STEP_NUM_TASKS") ||
           names_several("PMI_SIZE");
}

static int count_local(plait_group *g)
{
    const mpi_library *mpi = &g->mpi;
    mpi_communicator machine;
    int result = mpi->Comm_split_type(g->communicator, MPI_BY_MACHINE, 0, mpi->no_info, &machine);
    if (result || (result = mpi->Comm_size(machine, &g->local_ranks)) ||
        (result = mpi->Comm_rank(machine, &g->local_rank)))
        return result;
    return mpi->Comm_free(&machine);
}

static int join(plait_group *g, mpi_communicator given)
{
    const mpi_library *mpi = &g->mpi;
    int started = 0, result = mpi->Initialized(&started);
    if (result || (!started && (result = mpi->Init_thread(NULL, NULL, MPI_SERIALISED, &(int){0}))))
        return result;
    g->finalises = !started;
    if ((result = mpi->Comm_dup(given ? given : mpi->world, &g->communicator)) ||
        (result = mpi->Comm_set_errhandler(g->communicator, mpi->errors_return)) ||
        (result = mpi->Comm_size(g->communicator, &g->ranks)) ||
        (result = mpi->Comm_rank(g->communicator, &g->rank)))
        return result;
    return count_local(g);
}

static bool is_over(const mpi_library *mpi)
{
    int finished = 0;
    return mpi->Finalized(&finished) || finished;
}

/* Another group, or the program, may have finalised MPI, which then aborts at any call. */
static plait_status check_running(const mpi_library *mpi)
{
    return is_over(mpi)
               ? plait_fail(PLAIT_E_GROUP, "MPI has been finalised, and cannot start again")
               : PLAIT_OK;
}

static plait_status connect_ranks(plait_group *g, mpi_communicator given)
{
    plait_status status = mpi_open(&g->mpi);
    if (status || (status = check_running(&g->mpi)) ||
        (status = mpi_check(&g->mpi, join(g, given), "joining the other ranks")))
        return status;
    if (!given && g->ranks == 1)
        return plait_fail(PLAIT_E_GROUP,
                          "several processes were launched, but Open MPI sees only this one; use "
                          "its own mpirun, or srun --mpi=pmix");
    return PLAIT_OK;
}

plait_status plait_group_new(const plait_group_options *options, plait_group **group)
{
    if (!group)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_group_new: the result pointer is null");
    *group = NULL;
    plait_group_options o = *PLAIT_GROUP(.communicator = NULL);
    if (plait_read_options(&o, options) || allocator_check(o.allocator))
        return PLAIT_E_ARGUMENT;
    plait_group *g = plait_allocate(o.allocator, sizeof *g, 0);
    if (!g)
        return plait_fail(PLAIT_E_MEMORY, "no memory for a group");
    *g =
        (plait_group){allocator_copy(o.allocator), 1, .ranks = 1, .local_ranks = 1, .nccl = o.nccl};
    const plait_status status =
        o.communicator || was_launched() ? connect_ranks(g, o.communicator) : PLAIT_OK;
    if (status)
        plait_release(o.allocator, g, sizeof *g);
    else
        *group = g;
    return status;
}

plait_group *group_retain(plait_group *group)
{
    if (group)
        group->references++;
    return group;
}

void plait_group_free(plait_group *group)
{
    if (!group || --group->references)
        return;
    network_free(group->network);
    if (group->communicator && !is_over(&group->mpi)) {
        group->mpi.Comm_free(&group->communicator);
        if (group->finalises)
            group->mpi.Finalize();
    }
    const plait_allocator allocator = group->allocator;
    plait_release(&allocator, group, sizeof *group);
}

int plait_group_ranks(const plait_group *group)
{
    return group ? group->ranks : 1;
}

int plait_group_rank(const plait_group *group)
{
    return group ? group->rank : 0;
}

int plait_group_local_rank(const plait_group *group)
{
    return group ? group->local_rank : 0;
}

int group_cores(const plait_group *group)
{
    const int sharing = group ? group->local_ranks : 1;
    const int64_t share = sharing > 1 ? sysconf(_SC_NPROCESSORS_ONLN) / sharing : INT_MAX;
    return (int)max64(min64(host_cores(), share), 1);
}

/* ---- A step's exchanges ---- */

exchange exchange_of(const plait_graph *graph, const node *collective)
{
    const int64_t sent = node_elements(graph_node(graph, collective->in[0]));
    return (exchange){collective->op, collective->dtype,
                      .count = min64(sent, node_elements(collective))};
}

static int start(const plait_group *g, const exchange *x, mpi_request *request)
{
    const mpi_library *mpi = &g->mpi;
    const int count = (int)x->count, bytes = count * (int)plait_dtype_size(x->dtype);
    if (x->op == COLLECTIVE_GATHER)
        return mpi->Iallgather(x->from, bytes, mpi->bytes, x->to, bytes, mpi->bytes,
                               g->communicator, request);
    return (x->op == COLLECTIVE_SUM ? mpi->Iallreduce : mpi->Ireduce_scatter_block)(
        x->from, x->to, count, mpi->numbers[x->dtype], mpi->sum, g->communicator, request);
}

static plait_status check_exchange(const plait_group *group, int result)
{
    return mpi_check(&group->mpi, result, "exchanging data with the other ranks");
}

plait_status exchanges_start(const plait_group *group, exchanges *open, const exchange *all,
                             uint32_t count)
{
    plait_status status = exchanges_finish(group, open);
    if (!status)
        status = check_running(&group->mpi);
    for (uint32_t i = 0; i < count && !status; i++) {
        status = check_exchange(group, start(group, &all[i], &open->requests[open->count]));
        open->count += !status;
    }
    return status;
}

plait_status exchanges_advance(const plait_group *group, exchanges *open)
{
    int done = 0;
    const int result =
        open->count ? group->mpi.Testall(open->count, open->requests, &done, NULL) : 0;
    open->count = done ? 0 : open->count;
    return result ? check_exchange(group, result) : PLAIT_OK;
}

plait_status exchanges_finish(const plait_group *group, exchanges *open)
{
    const int count = open->count;
    open->count = 0;
    return count ? check_exchange(group, group->mpi.Waitall(count, open->requests, NULL))
                 : PLAIT_OK;
}

plait_status exchange_now(const plait_group *group, exchange x)
{
    if (x.count > INT_MAX / (int64_t)plait_dtype_size(x.dtype))
        return plait_fail(PLAIT_E_LIMIT, "a rank cannot send 2 GiB at once");
    exchanges open = {.requests = (mpi_request[1]){NULL}};
    const plait_status status = exchanges_start(group, &open, &x, 1);
    return status ? status : exchanges_finish(group, &open);
}

/* ---- Between steps ---- */

static plait_status broadcast_from(plait_group *group, int root, void *data, size_t bytes)
{
    const plait_status status = check_running(&group->mpi);
    if (status)
        return status;
    int result = 0;
    for (size_t done = 0, part; done < bytes && !result; done += part) {
        part = bytes - done < INT_MAX ? bytes - done : INT_MAX;
        result = group->mpi.Bcast((char *)data + done, (int)part, group->mpi.bytes, root,
                                  group->communicator);
    }
    return check_exchange(group, result);
}

plait_status plait_group_broadcast(plait_group *group, void *data, size_t bytes)
{
    if (bytes && !data)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_group_broadcast: the buffer is null");
    return plait_group_ranks(group) > 1 ? broadcast_from(group, 0, data, bytes) : PLAIT_OK;
}

plait_status plait_group_gather(plait_group *group, const void *data, size_t bytes, void *all)
{
    if (!data || !all)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_group_gather: a buffer is null");
    if (plait_group_ranks(group) > 1)
        return exchange_now(group,
                            (exchange){COLLECTIVE_GATHER, PLAIT_U8, (int64_t)bytes, data, all});
    memmove(all, data, bytes);
    return PLAIT_OK;
}

/* The first rank that has failed, or the count of ranks. Failing ranks are halved until one is
 * left, which takes no memory however many there are. */
static plait_status find_failure(plait_group *group, bool failed, int *first)
{
    for (int low = 0, high = group->ranks + 1, middle = group->ranks;; middle = (low + high) / 2) {
        const int32_t own = failed && group->rank < middle;
        int32_t count = 0;
        const plait_status status =
            exchange_now(group, (exchange){COLLECTIVE_SUM, PLAIT_I32, 1, &own, &count});
        if (status)
            return status;
        *(count ? &high : &low) = middle;
        *first = low;
        if (high - low == 1)
            return PLAIT_OK;
    }
}

plait_status plait_group_agree(plait_group *group, plait_status status)
{
    if (plait_group_ranks(group) == 1)
        return status;
    struct {
        plait_status status;
        char message[2 * PLAIT_MAX_NAME];
    } failure = {status, ""};
    (void)snprintf(failure.message, sizeof failure.message, "%s", status ? plait_last_error() : "");
    int first = 0;
    if ((status = find_failure(group, status != PLAIT_OK, &first)) || first == group->ranks ||
        (status = broadcast_from(group, first, &failure, sizeof failure)))
        return status;
    return first ? plait_fail(failure.status, "rank %d: %s", first, failure.message)
                 : plait_fail(failure.status, "%s", failure.message);
}
