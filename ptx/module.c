/* From launches to the entries of a module. */
#include "ptx/emitter.h"
#include "ptx/ptx.h"

#include <stdlib.h>

ptx_module ptx_module_start(arena *memory, int sm)
{
    ptx_module module = {.sm = sm, .source = {.memory = memory}};
    text_printf(&module.source, ".version %s\n.target sm_%d\n.address_size 64\n",
                ptx_architecture_for(sm)->version, sm);
    return module;
}

/* Declares the kernel's share of the entry's parameters. */
static emitter start_kernel(ptx_builder *b, int sm, const kernel *k)
{
    arena *memory = b->memory;
    const emitter e = {.memory = memory,
                       .b = b,
                       .k = k,
                       .multiprocessors = ptx_architecture_for(sm)->multiprocessors,
                       .dependences = kernel_dependences(k, memory),
                       .arguments = ARENA_NEW(memory, ptx_array, k->arguments.count),
                       .parameters = ARENA_NEW(memory, reg, k->parameters.count),
                       .indices = index_pool_new(memory)};
    for (uint32_t i = 0; i < k->arguments.count; i++) {
        const kernel_argument *a = &k->arguments.at[i];
        e.arguments[i] = (ptx_array){a->stored ? PTX_ORDERED : PTX_READ_ONLY, a->dtype, a->elements,
                                     ptx_pointer_parameter(b)};
    }
    for (uint32_t i = 0; i < k->parameters.count; i++)
        e.parameters[i] = ptx_parameter(b, k->parameters.at[i]);
    return e;
}

/* ---- Maps that share a launch ---- */

typedef struct {
    emitter e;
    map_shape shape;
    int64_t first_block;
} batched_map;

/* A block finds its map by halving. */
static void dispatch(ptx_builder *b, batched_map *maps, uint32_t count)
{
    if (count == 1) {
        ptx_map(&maps->e, &maps->shape, maps->first_block);
        return;
    }
    const uint32_t half = count / 2;
    const reg before = ptx_below(b, b->block, ptx_integer(PLAIT_I32, maps[half].first_block));
    ptx_if(b, before);
    dispatch(b, maps, half);
    ptx_end(b);
    ptx_if(b, ptx_not(b, before));
    dispatch(b, maps + half, count - half);
    ptx_end(b);
}

static ptx_grid write_maps(ptx_builder *b, int sm, const kernel *const *kernels, uint32_t count)
{
    batched_map *maps = ARENA_NEW(b->memory, batched_map, count);
    int64_t blocks = 0;
    for (uint32_t i = 0; i < count; i++) {
        maps[i].e = start_kernel(b, sm, kernels[i]);
        maps[i].shape = ptx_map_shape(&maps[i].e);
        maps[i].first_block = blocks;
        blocks += maps[i].shape.blocks;
    }
    dispatch(b, maps, count);
    return (ptx_grid){blocks, PTX_MAP_THREADS};
}

/* ---- Entries ---- */

static ptx_grid write_body(ptx_builder *b, int sm, const kernel *const *kernels, uint32_t count)
{
    if (kernels[0]->skeleton == SKELETON_MAP)
        return write_maps(b, sm, kernels, count);
    emitter e = start_kernel(b, sm, kernels[0]);
    switch (e.k->skeleton) {
    case SKELETON_CONTRACT:
        return ptx_contract(&e);
    case SKELETON_ATTENTION:
        return ptx_attention(&e);
    case SKELETON_SCATTER:
        return ptx_scatter(&e);
    default:
        return ptx_reduce(&e);
    }
}

static void add_entry(ptx_module *module, arena *scratch, const kernel *const *kernels,
                      uint32_t count)
{
    arena *memory = module->source.memory;
    ptx_builder *b = ptx_builder_new(scratch);
    const ptx_grid grid = write_body(b, module->sm, kernels, count);
    const char *name =
        arena_printf(memory, "%s_%u", skeleton_name(kernels[0]->skeleton), module->entries.count);
    ptx_write_entry(b, name, grid.threads, &module->source);
    ARRAY_PUSH(memory, module->entries, (ptx_entry){name, grid.blocks, grid.threads});
}

static void *take_block(void *context, size_t bytes, size_t alignment)
{
    (void)context;
    (void)alignment; /* an arena asks for no more than malloc gives */
    return malloc(bytes);
}

static void give_block(void *context, void *block, size_t bytes)
{
    (void)context;
    (void)bytes;
    free(block);
}

/* Without this an arena calls calloc, which may zero a block by giving back its pages. Faulting
 * them in again for each entry would take as long as writing it. */
static const plait_allocator recycling = {.allocate = take_block, .release = give_block};

/* An entry's working memory is many times its text, so it is given back at once. If either arena
 * runs out, this one is freed before the caller's escape is taken. */
static void add_with_scratch(ptx_module *module, arena *scratch, const kernel *const *kernels,
                             uint32_t count)
{
    arena *memory = module->source.memory;
    jmp_buf *const callers = memory->escape, own;
    if (setjmp(own)) {
        arena_free(scratch);
        memory->escape = callers;
        longjmp(*callers, 1);
    }
    memory->escape = scratch->escape = &own;
    add_entry(module, scratch, kernels, count);
    arena_free(scratch);
    memory->escape = callers;
    scratch->escape = NULL;
}

uint32_t ptx_module_add(ptx_module *module, const kernel *const *kernels, uint32_t count)
{
    arena *memory = module->source.memory;
    const size_t bytes = count * sizeof(const kernel *);
    const uint32_t found = table_get(&module->entry_ids, kernels, bytes);
    if (found)
        return found - 1;
    arena *scratch = ARENA_NEW(memory, arena, 1);
    scratch->allocator = memory->allocator.allocate ? memory->allocator : recycling;
    add_with_scratch(module, scratch, kernels, count);
    table_put(memory, &module->entry_ids, arena_copy(memory, kernels, bytes), bytes,
              module->entries.count);
    return module->entries.count - 1;
}
