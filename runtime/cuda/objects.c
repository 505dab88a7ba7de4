/* The driver's objects that a plan owns. Room in the list is made before each object is, so that
 * none can be lost. */
#include "runtime/cuda/plan.h"

typedef struct cuda_object {
    cuda_address memory; /* one of these four is set */
    void *pinned;
    cuda_stream stream;
    cuda_event event;
} cuda_object;

static cuda_result make_room(cuda_plan *c)
{
    return ARRAY_RESERVE(&c->memory, c->objects) ? 0 : CUDA_OUT_OF_MEMORY;
}

static const cuda_object *keep(cuda_plan *c, cuda_object made)
{
    ARRAY_PUSH(&c->memory, c->objects, made);
    return &c->objects.at[c->objects.count - 1];
}

cuda_result cuda_new_memory(cuda_plan *c, size_t bytes, cuda_address *address)
{
    cuda_object made = {0};
    CUDA_TRY(make_room(c));
    CUDA_TRY(c->gpu->cuMemAlloc(&made.memory, bytes));
    *address = keep(c, made)->memory;
    return 0;
}

cuda_result cuda_new_pinned(cuda_plan *c, size_t bytes, char **memory)
{
    cuda_object made = {0};
    CUDA_TRY(make_room(c));
    CUDA_TRY(c->gpu->cuMemHostAlloc(&made.pinned, bytes, 0));
    *memory = keep(c, made)->pinned;
    return 0;
}

cuda_result cuda_new_stream(cuda_plan *c, cuda_stream *stream)
{
    cuda_object made = {0};
    CUDA_TRY(make_room(c));
    CUDA_TRY(c->gpu->cuStreamCreate(&made.stream, CUDA_NON_BLOCKING));
    *stream = keep(c, made)->stream;
    return 0;
}

cuda_result cuda_new_events(cuda_plan *c, unsigned flags, size_t count, cuda_event *events)
{
    for (size_t i = 0; i < count; i++) {
        cuda_object made = {0};
        CUDA_TRY(make_room(c));
        CUDA_TRY(c->gpu->cuEventCreate(&made.event, flags));
        events[i] = keep(c, made)->event;
    }
    return 0;
}

void cuda_drain(const cuda_plan *c)
{
    if (c->stream)
        c->gpu->cuStreamSynchronize(c->stream);
    for (uint32_t i = 0; i < c->objects.count; i++)
        if (c->objects.at[i].stream)
            c->gpu->cuStreamSynchronize(c->objects.at[i].stream);
}

void cuda_destroy_objects(const cuda_plan *c)
{
    const gpu *g = c->gpu;
    for (uint32_t i = 0; i < c->objects.count; i++) {
        const cuda_object *o = &c->objects.at[i];
        if (o->memory)
            g->cuMemFree(o->memory);
        else if (o->pinned)
            g->cuMemFreeHost(o->pinned);
        else if (o->stream)
            g->cuStreamDestroy(o->stream);
        else
            g->cuEventDestroy(o->event);
    }
}
