/* Allocating memory, and asking about pointers. */
#include "tests/sim/memory.h"

#include "tests/sim/driver.h"

#include <inttypes.h>

static CUresult allocate(memory_kind what, size_t bytes, allocation **out)
{
    REQUIRE_VALUE(bytes, "the size is 0");
    *out = memory_allocate(current_context(), what, bytes);
    REQUIRE(*out, CUDA_ERROR_OUT_OF_MEMORY, "there is no room for %zu bytes", bytes);
    return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **out, size_t bytes)
{
    allocation *a;
    REQUIRE_POINTER(out);
    TRY(allocate(PINNED_MEMORY, bytes, &a));
    return GIVE(out, a->bytes);
}

/* Like the real driver's, it first waits for the device. */
static CUresult release(memory_kind what, uint64_t address)
{
    allocation *a = memory_find(address);
    REQUIRE_VALUE(a && a->address == address && a->kind == what,
                  "%#" PRIx64 " is not the start of a live allocation of this kind", address);
    TRY(context_wait(a->owner));
    memory_free(a);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    allocation *a;
    REQUIRE_POINTER(out);
    TRY(allocate(DEVICE_MEMORY, bytes, &a));
    return GIVE(out, a->address);
}

CUresult cuMemAllocHost_v2(void **out, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return allocate_pinned(out, bytes);
}

CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALUE(flags < 8, "unknown flags %#x", flags);
    return allocate_pinned(out, bytes);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    return address ? release(DEVICE_MEMORY, address) : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer)
{
    ENTER(NEEDS_CONTEXT);
    return pointer ? release(PINNED_MEMORY, (uintptr_t)pointer) : CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(NEEDS_CONTEXT);
    TRY(GIVE(total, driver.memory_bytes));
    return GIVE(available, *total - driver.devices[current_context()->device].used_bytes);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *out, void *pointer, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    const allocation *a = memory_find((uintptr_t)pointer);
    REQUIRE_VALUE(a && a->kind == PINNED_MEMORY && !flags, "the memory is not pinned");
    return GIVE(out, (uintptr_t)pointer);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const allocation *a = memory_find(address);
    REQUIRE(a, CUDA_ERROR_NOT_FOUND, "%#llx is in no live allocation", address);
    if (start)
        *start = a->address;
    if (bytes)
        *bytes = a->size;
    return CUDA_SUCCESS;
}

/* With no allocation, gives what the real driver gives for a pointer that it does not know. */
static CUresult describe(void *out, int attribute, const allocation *a, CUdeviceptr address)
{
    const bool pinned = a && a->kind == PINNED_MEMORY;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return GIVE((CUcontext *)out, a ? a->owner : NULL);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return GIVE((unsigned *)out, pinned ? CU_MEMORYTYPE_HOST : a ? CU_MEMORYTYPE_DEVICE : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return GIVE((CUdeviceptr *)out, a ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return GIVE((void **)out, pinned ? host_pointer(address) : NULL);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return GIVE((unsigned *)out, 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return GIVE((int *)out, a ? a->owner->device : -2);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return GIVE((CUdeviceptr *)out, a ? a->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return GIVE((size_t *)out, a ? a->size : 0);
    default:
        return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
    }
}

CUresult cuPointerGetAttribute(void *out, int attribute, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    const allocation *a = memory_find(address);
    REQUIRE_VALUE(a, "%#llx is in no live allocation", address);
    return describe(out, attribute, a, address);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the driver's signature
CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **out, CUdeviceptr address)
{
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(attributes && out);
    for (unsigned i = 0; i < count; i++)
        TRY(describe(out[i], attributes[i], memory_find(address), address));
    return CUDA_SUCCESS;
}
