/* Host nodes on a GPU: operands come down to pinned memory, and the result goes back up. */
#include "runtime/cuda/plan.h"

static size_t bytes_of(const cuda_plan *c, const callback *host, int array)
{
    return (size_t)c->job.plan->buffers.at[host->buffers[array]].bytes;
}

cuda_result cuda_prepare_host(cuda_plan *c, uint32_t launch, callback **result)
{
    const plan *p = c->job.plan;
    callback *host = *result = ARENA_NEW(&c->memory, callback, 1);
    *host = callback_of_call(&c->memory, p, &p->calls.at[p->launches.at[launch].first_call]);
    for (int i = 0; i < host->count; i++) {
        char *pinned = NULL;
        CUDA_TRY(cuda_new_pinned(&c->objects, bytes_of(c, host, i), &pinned));
        host->arrays[i].data = pinned;
    }
    return 0;
}

/* The wait also covers the last step's upload of the result. */
static cuda_result download_operands(const cuda_plan *c, const callback *host)
{
    CUDA_TRY(cuda_await_collectives(c));
    for (int i = 0; i < host->count - 1; i++)
        CUDA_TRY(c->gpu->cuMemcpyDtoHAsync(host->arrays[i].data, c->buffers[host->buffers[i]],
                                           bytes_of(c, host, i), c->stream));
    return c->gpu->cuStreamSynchronize(c->stream);
}

plait_status cuda_call_host(const cuda_plan *c, const callback *host)
{
    const int last = host->count - 1;
    plait_status status = gpu_check(c->gpu, download_operands(c, host), "running a step");
    if (status || (status = callback_run(host)))
        return status;
    return gpu_check(c->gpu,
                     c->gpu->cuMemcpyHtoDAsync(c->buffers[host->buffers[last]],
                                               host->arrays[last].data, bytes_of(c, host, last),
                                               c->stream),
                     "uploading a host function's result");
}
