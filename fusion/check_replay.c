/* Goes through the launches in order, and holds each use of a buffer against those before it. */
#include "fusion/check.h"

#include <inttypes.h>
#include <stdio.h>

static void check_argument(checker *c, const kernel_argument *a, uint32_t id, const history *h)
{
    const plan_buffer *b = &c->plan->buffers.at[id];
    const int64_t bytes = a->elements * (int64_t)plait_dtype_size(a->dtype);
    CHECK(c, bytes == b->bytes, "takes %" PRId64 " bytes, but buffer %u has %" PRId64, bytes, id,
          b->bytes);
    graph_port port = {.dtype = h->write.happened ? h->dtype : a->dtype};
    (void)find_declaration(c->plan->graph, b, &port);
    CHECK(c, a->dtype == port.dtype, "takes %s, but buffer %u holds %s", plait_dtype_name(a->dtype),
          id, plait_dtype_name(port.dtype));
}

bool find_rival(const checker *c, const history *h, uint32_t launch, uint32_t *rival)
{
    for (uint32_t s = 0; s < c->plan->streams; s++) {
        *rival = h->uses.until[s] - 1;
        if (h->uses.until[s] && !is_over(c, *rival, launch))
            return true;
    }
    return false;
}

static void check_read(checker *c, uint32_t id, const history *h, visit now)
{
    const plan_buffer *b = &c->plan->buffers.at[id];
    if (!h->write.happened) {
        CHECK(c, !in_arena(b), "reads buffer %u before it is written", id);
        return;
    }
    CHECK(c, h->write.launch != now.launch, "reads buffer %u while call %u writes it", id,
          h->write.call);
    CHECK(c, b->kind != BUFFER_STATE, "reads the state in buffer %u after call %u replaced it", id,
          h->write.call);
    CHECK(c, is_over(c, h->write.launch, now.launch),
          "reads buffer %u without waiting for launch %u, which writes it", id, h->write.launch);
}

static void check_write(checker *c, uint32_t id, const history *h, visit now)
{
    const buffer_kind kind = c->plan->buffers.at[id].kind;
    CHECK(c, kind != BUFFER_INPUT && kind != BUFFER_TABLE, "writes buffer %u, which is read-only",
          id);
    CHECK(c, !h->write.happened, "writes buffer %u, as call %u did", id, h->write.call);
    CHECK(c, !h->read.happened || h->read.launch != now.launch,
          "writes buffer %u while call %u reads it", id, h->read.call);
    uint32_t rival = 0;
    if (find_rival(c, h, now.launch, &rival))
        check_fault(c, "writes buffer %u without waiting for launch %u, which reads it", id, rival);
}

static void replay_call(checker *c, history *histories, const kernel *k, visit now)
{
    for (uint32_t slot = 0; slot < k->arguments.count; slot++) {
        const kernel_argument *a = &k->arguments.at[slot];
        const uint32_t id = c->plan->calls.at[now.call].buffers[slot];
        CHECK(c, id < c->plan->buffers.count, "there is no buffer %u", id);
        history *h = &histories[id];
        CHECK(c, !same_call(h->read, now) && !same_call(h->write, now), "buffer %u is passed twice",
              id);
        check_argument(c, a, id, h);
        if (a->loaded)
            check_read(c, id, h, now);
        if (a->stored) {
            check_write(c, id, h, now);
            h->write = now;
            h->first = now.launch;
            h->dtype = a->dtype;
        }
        if (a->loaded) {
            h->read_by_many = h->read.happened && h->read.launch == now.launch;
            h->read = now;
        }
        h->last = now.launch;
        h->in_setup |= now.launch < c->plan->setup_launches;
        h->uses.until[c->plan->launches.at[now.launch].stream] = now.launch + 1;
    }
}

static void replay_launch(checker *c, history *histories, uint32_t launch)
{
    const plan *p = c->plan;
    const plan_launch l = p->launches.at[launch];
    uint32_t slots = 0;
    for (uint32_t call = l.first_call; call < l.first_call + l.call_count; call++) {
        (void)snprintf(c->place, sizeof c->place, "launch %u, call %u", launch, call);
        CHECK(c, p->calls.at[call].kernel < p->kernels.count, "no such kernel");
        const kernel *k = &p->kernels.at[p->calls.at[call].kernel];
        const bool shares = k->skeleton == SKELETON_MAP || k->skeleton == SKELETON_COLLECTIVE;
        CHECK(c, l.call_count == 1 || (shares && k->skeleton == launch_skeleton(p, launch)),
              "only maps may share a launch, or collectives");
        for (uint32_t id = 0; k->skeleton == SKELETON_HOST && id < p->buffers.count; id++)
            CHECK(c, p->buffers.at[id].kind != BUFFER_STATE || !histories[id].write.happened,
                  "a host function could fail after the state in buffer %u has changed", id);
        slots += k->arguments.count + k->parameters.count;
        CHECK(c, slots <= KERNEL_MAX_SLOTS, "more than %d arguments and parameters",
              KERNEL_MAX_SLOTS);
        replay_call(c, histories, k, (visit){true, launch, call});
    }
}

history *replay_launches(checker *c)
{
    const plan *p = c->plan;
    history *histories = ARENA_NEW(&c->memory, history, p->buffers.count);
    uint32_t next_call = 0;
    for (uint32_t launch = 0; launch < p->launches.count; launch++) {
        const plan_launch l = p->launches.at[launch];
        check_look_at(c, "launch", launch);
        CHECK(c, l.first_call == next_call, "starts at call %u, not %u", l.first_call, next_call);
        CHECK(c, l.call_count > 0 && l.call_count <= p->calls.count - next_call,
              "cannot have %u calls", l.call_count);
        replay_launch(c, histories, launch);
        next_call += l.call_count;
    }
    check_look_at(c, "call", next_call);
    CHECK(c, next_call == p->calls.count, "is in no launch");
    return histories;
}
