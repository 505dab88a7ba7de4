/* Groups of processes that train one model, each on its share of the batch.
 *
 * They talk through Open MPI, and GPUs through NCCL. Both are opened only when needed. Every
 * function here that takes a group that is not const, and compiling and stepping a plan with a
 * group, must be called by all ranks in the same order. A group is used by one thread at a time. A
 * transport that is missing or fails is GROUP.
 */
#ifndef PLAIT_GROUP_H
#define PLAIT_GROUP_H

#include "plait/base.h"

typedef struct plait_group plait_group;

typedef struct {
    size_t size;
    /* The program's own MPI_Comm, of Open MPI, which is duplicated. With NULL the group is all that
     * mpirun or srun started, or else this process alone, which then needs no MPI. */
    void *communicator;
    /* Optional: the program's own ncclComm_t for the same ranks, on the GPU that the plans use. It
     * must outlive the group. After a step has failed, abort it before freeing the plans. */
    void *nccl;
    const plait_allocator *allocator; /* optional */
} plait_group_options;

#define PLAIT_GROUP(...) PLAIT_OPTIONS(plait_group_options, __VA_ARGS__)

/* Initialises MPI, unless the program has. */
PLAIT_API plait_status plait_group_new(const plait_group_options *options, plait_group **group);
/* Once its plans are gone too, it finalises MPI if it initialised it, which waits for all ranks. So
 * a rank whose step has failed should exit with an error instead: the launcher then ends the job.
 * Of several groups, free the first one last: without MPI the others give GROUP. */
PLAIT_API void plait_group_free(plait_group *group);

/* NULL is a group of one. The local rank counts only the processes on this machine. */
PLAIT_API int plait_group_ranks(const plait_group *group);
PLAIT_API int plait_group_rank(const plait_group *group);
PLAIT_API int plait_group_local_rank(const plait_group *group);

/* Gives every rank rank 0's bytes. */
PLAIT_API plait_status plait_group_broadcast(plait_group *group, void *data, size_t bytes);
/* `all` gets each rank's `bytes` of `data`, in the order of the ranks. LIMIT from 2 GiB on. */
PLAIT_API plait_status plait_group_gather(plait_group *group, const void *data, size_t bytes,
                                          void *all);
/* OK if every rank's `status` is. Otherwise all get the first failure, with its message. */
PLAIT_API plait_status plait_group_agree(plait_group *group, plait_status status);

#endif
