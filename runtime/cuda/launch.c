#include "runtime/cuda/launch.h"

_Static_assert(sizeof(cuda_tensor_map) == PTX_TENSOR_MAP_BYTES, "an entry takes a whole map");

void cuda_add_parameters(arena *memory, cuda_slots *slots, const kernel *k, const double *numbers)
{
    for (uint32_t i = 0; i < k->parameters.count; i++)
        ARRAY_PUSH(memory, *slots,
                   k->parameters.at[i] == PLAIT_F32 ? (cuda_slot){.f32 = (float)numbers[i]}
                                                    : (cuda_slot){.f64 = numbers[i]});
}

/* ---- Tensor maps ---- */

static cuda_tensor_map *new_tensor_map(arena *memory)
{
    enum { ALIGNMENT = _Alignof(cuda_tensor_map) };
    char *room = ARENA_NEW(memory, char, sizeof(cuda_tensor_map) + ALIGNMENT);
    return (cuda_tensor_map *)(room + -(uintptr_t)room % ALIGNMENT);
}

static cuda_swizzle swizzle_of(int bytes)
{
    return bytes == 32 ? CUDA_SWIZZLE_32 : bytes == 64 ? CUDA_SWIZZLE_64 : CUDA_SWIZZLE_128;
}

/* Elements are only copied, so their size is all that the driver needs to know. */
static cuda_result encode(const gpu *g, const ptx_tensor_map *view, cuda_address argument,
                          cuda_tensor_map *map)
{
    static const uint32_t every_element[PTX_TENSOR_RANK] = {1, 1, 1, 1, 1};
    const cuda_element element =
        plait_dtype_size(view->dtype) == 2 ? CUDA_ELEMENT_16_BITS : CUDA_ELEMENT_32_BITS;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *start = (void *)(uintptr_t)(argument + (cuda_address)view->offset);
    return g->cuTensorMapEncodeTiled(map, element, (uint32_t)view->rank, start, view->sizes,
                                     view->strides + 1, view->box, every_element,
                                     CUDA_NOT_INTERLEAVED, swizzle_of(view->swizzle),
                                     CUDA_PROMOTE_128, CUDA_FILL_ZEROS);
}

/* ---- Launches ---- */

static cuda_result bind_parameters(const gpu *g, arena *memory, const ptx_entry *entry,
                                   cuda_slots slots, cuda_launch *l)
{
    l->parameters = ARENA_NEW(memory, void *, slots.count + entry->tensor_map_count);
    for (uint32_t i = 0; i < slots.count; i++)
        l->parameters[i] = &slots.at[i];
    for (uint32_t i = 0; i < entry->tensor_map_count; i++) {
        const ptx_tensor_map *view = &entry->tensor_maps[i];
        cuda_tensor_map *map = l->parameters[slots.count + i] = new_tensor_map(memory);
        CUDA_TRY(encode(g, view, slots.at[view->slot].address, map));
    }
    return 0;
}

/* Static shared memory counts towards the usual limit too, so any dynamic amount is announced.
 * Large blocks also take all that the cache can spare, so that two can share a multiprocessor. */
static cuda_result allow_shared(const gpu *g, cuda_function function, int bytes)
{
    if (bytes)
        CUDA_TRY(g->cuFuncSetAttribute(function, CUDA_MOST_SHARED_BYTES, bytes));
    return bytes > PTX_USUAL_SHARED_BYTES
               ? g->cuFuncSetAttribute(function, CUDA_SHARED_PERCENT, 100)
               : 0;
}

plait_status cuda_prepare_launch(const gpu *g, arena *memory, cuda_module module,
                                 const ptx_entry *entry, cuda_slots slots, cuda_launch *l)
{
    if (entry->blocks > INT32_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the kernel %s needs 2^31 blocks or more", entry->name);
    *l = (cuda_launch){.blocks = {(unsigned)entry->blocks, 1, 1},
                       .threads = {(unsigned)entry->threads, 1, 1},
                       .shared_bytes = (unsigned)entry->shared_bytes};
    plait_status status =
        gpu_check(g, g->cuModuleGetFunction(&l->function, module, entry->name), "finding a kernel");
    if (status || (status = gpu_check(g, allow_shared(g, l->function, entry->shared_bytes),
                                      "giving a kernel its shared memory")))
        return status;
    return gpu_check(g, bind_parameters(g, memory, entry, slots, l), "encoding a tensor map");
}

cuda_result cuda_queue_launch(const gpu *g, const cuda_launch *l, cuda_stream stream)
{
    return g->cuLaunchKernel(l->function, l->blocks[0], 1, 1, l->threads[0], 1, 1, l->shared_bytes,
                             stream, l->parameters, NULL);
}
