/* Copies and fills. */
#include "tests/sim/driver.h"
#include "tests/sim/launch.h"
#include "tests/sim/memory.h"

#include <inttypes.h>
#include <string.h>

/* ---- When they run ---- */

/* NULL for pageable memory. */
static allocation *end_of_copy(const work *job, uint64_t address, bool pageable)
{
    allocation *a = pageable ? NULL : memory_find(address);
    if (!pageable && !memory_holds(a, address, job->bytes))
        fault(CUDA_ERROR_ILLEGAL_ADDRESS, "the memory at %#" PRIx64 " has been freed", address);
    return a;
}

static void run_copy(const work *job)
{
    allocation *to = end_of_copy(job, job->to, job->pageable_target);
    allocation *from = end_of_copy(job, job->from, job->pageable_source);
    const void *source = from ? memory_bytes(from, job->from) : job->data;
    if (from && job->data && from->version == job->source_version &&
        memcmp(source, job->data, job->bytes) != 0)
        fault(CUDA_ERROR_LAUNCH_FAILED, "the host reused the pinned source before the copy ran");
    const char *wrong = to && from ? memory_touch_copy(to, job->to, from, job->from, job->bytes)
                        : to       ? memory_touch(to, job->to, job->bytes, WRITE)
                        : from     ? memory_touch(from, job->from, job->bytes, READ)
                                   : NULL;
    if (wrong)
        fault(CUDA_ERROR_LAUNCH_FAILED, "an access to %" PRIu64 " bytes %s", job->bytes, wrong);
    memmove(to ? memory_bytes(to, job->to) : host_pointer(job->to), source, job->bytes);
}

static void run_fill(const work *job)
{
    allocation *to = end_of_copy(job, job->to, false);
    const char *wrong = memory_touch(to, job->to, job->bytes, WRITE);
    if (wrong)
        fault(CUDA_ERROR_LAUNCH_FAILED, "a write of %" PRIu64 " bytes %s", job->bytes, wrong);
    uint8_t *bytes = memory_bytes(to, job->to);
    for (uint64_t i = 0; i < job->bytes; i++)
        bytes[i] = (uint8_t)(job->pattern >> i % 4 * 8);
}

/* ---- When they are asked for ---- */

static CUresult check_end(uint64_t address, int type, size_t bytes, bool *pageable)
{
    const allocation *a = memory_find(address);
    *pageable = !a && type != CU_MEMORYTYPE_DEVICE && address && !is_device_address(address);
    REQUIRE_VALUE(*pageable || memory_holds(a, address, bytes),
                  "%zu bytes at %#" PRIx64 " are out of range: %s", bytes, address,
                  memory_describe(address));
    REQUIRE_VALUE(type != CU_MEMORYTYPE_HOST || !is_device_address(address),
                  "a device address was given for host memory");
    return CUDA_SUCCESS;
}

CUresult copy_describe(work *job, uint64_t to, int to_type, uint64_t from, int from_type,
                       size_t bytes)
{
    static const char *const names[2][2] = {{"a host copy", "a download"},
                                            {"an upload", "a device copy"}};
    *job = (work){bytes ? run_copy : NULL,
                  names[is_device_address(to)][is_device_address(from)],
                  current_context(),
                  .to = to,
                  .from = from,
                  .bytes = bytes};
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(check_end(to, to_type, bytes, &job->pageable_target));
    TRY(check_end(from, from_type, bytes, &job->pageable_source));
    REQUIRE_VALUE(to == from || (to < from ? from - to : to - from) >= bytes,
                  "the source and the target overlap");
    return CUDA_SUCCESS;
}

CUresult fill_describe(work *job, uint64_t to, uint32_t value, size_t size, size_t count)
{
    REQUIRE_VALUE(size == 1 || size == 2 || size == 4, "an element has 1, 2 or 4 bytes");
    REQUIRE_VALUE(to % size == 0 && count <= SIZE_MAX / size,
                  "the target is misaligned or too big");
    const uint32_t ones = (uint32_t)low_bits(8 * size);
    *job = (work){count ? run_fill : NULL, "a fill",
                  current_context(),       .to = to,
                  .bytes = size * count,   .pattern = (value & ones) * (UINT32_MAX / ones)};
    return count ? check_end(to, CU_MEMORYTYPE_DEVICE, size * count, &job->pageable_target)
                 : CUDA_SUCCESS;
}

/* A pageable source is staged at once. A pinned one is read when the copy runs, and is kept here
 * only to see whether the host changed it in between. */
work work_instance(const work *job)
{
    work instance = *job;
    if (job->data) {
        instance.data = duplicate(job->data, job->data_bytes);
    } else if (job->run == run_copy && !is_device_address(job->from)) {
        const allocation *pinned = memory_find(job->from);
        if (job->pageable_source || memory_holds(pinned, job->from, job->bytes))
            instance.data = duplicate(host_pointer(job->from), job->bytes);
        instance.source_version = pinned ? pinned->version : 0;
    }
    return instance;
}

/* What the manual's "API synchronization behavior" promises, and no more. */
static CUresult copy(uint64_t to, int to_type, uint64_t from, int from_type, size_t bytes,
                     CUstream s, bool synchronous)
{
    work job;
    TRY(stream_resolve(&s));
    TRY(copy_describe(&job, to, to_type, from, from_type, bytes));
    if (synchronous && job.pageable_source)
        TRY(stream_wait(s));
    stream_submit(s, work_instance(&job));
    const bool lands_later =
        is_device_address(to) && (job.pageable_source || is_device_address(from));
    return job.pageable_target || (synchronous && !lands_later) ? stream_wait(s) : CUDA_SUCCESS;
}

#define COPIES(name, asynchronous_name, target, target_type, source, source_type)                  \
    CUresult name(target to, source from, size_t bytes)                                            \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return copy((uint64_t)to, CU_MEMORYTYPE_##target_type, (uint64_t)from,                     \
                    CU_MEMORYTYPE_##source_type, bytes, NULL, true);                               \
    }                                                                                              \
    CUresult asynchronous_name(target to, source from, size_t bytes, CUstream s)                   \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return copy((uint64_t)to, CU_MEMORYTYPE_##target_type, (uint64_t)from,                     \
                    CU_MEMORYTYPE_##source_type, bytes, s, false);                                 \
    }

COPIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, UNIFIED, CUdeviceptr, UNIFIED)
COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, DEVICE, const void *, HOST)
COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, HOST, CUdeviceptr, DEVICE)
COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, DEVICE, CUdeviceptr, DEVICE)

/* Even the plain calls do not wait, unless the memory is pinned. */
static CUresult fill(uint64_t to, uint32_t value, size_t size, size_t count, CUstream s,
                     bool synchronous)
{
    work job;
    TRY(stream_resolve(&s));
    TRY(fill_describe(&job, to, value, size, count));
    stream_submit(s, job);
    return synchronous && !is_device_address(to) ? stream_wait(s) : CUDA_SUCCESS;
}

#define FILLS(name, element)                                                                       \
    CUresult name##_v2(CUdeviceptr to, element value, size_t count)                                \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return fill(to, value, sizeof value, count, NULL, true);                                   \
    }                                                                                              \
    CUresult name##Async(CUdeviceptr to, element value, size_t count, CUstream s)                  \
    {                                                                                              \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return fill(to, value, sizeof value, count, s, false);                                     \
    }

FILLS(cuMemsetD8, unsigned char)
FILLS(cuMemsetD16, unsigned short)
FILLS(cuMemsetD32, unsigned)
