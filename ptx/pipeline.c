#include "ptx/pipeline.h"

enum {
    REGISTER_STEP = 8,
    FEWEST_REGISTERS = 24, /* of a thread */
    MOST_REGISTERS = 248,
    BESIDE_SUMS = 32,
    MOST_BLOCKS = 3,
    BARRIER_BYTES = 8,
};

/* ---- Planning ---- */

feed *belt_add(belt *r, panel p)
{
    panel_plan(&p);
    feed *f = &r->feeds[r->count++];
    *f = (feed){p, r->stage_bytes, .way = FEED_LOADED};
    if (view_find(&p, &f->view))
        f->way = FEED_MAPPED;
    for (const feed *other = r->feeds; f->way == FEED_MAPPED && other < f; other++) {
        if (other->way == FEED_MAPPED &&
            view_coincides(&p, &f->view, &other->panel, &other->view)) {
            f->way = FEED_ALIASED;
            f->offset = other->offset;
        }
    }
    r->stage_bytes += f->way == FEED_ALIASED ? 0 : panel_bytes(&p);
    return f;
}

/* The ways in which a belt's panels arrive. */
typedef struct {
    int mapped_bytes;
    int copied, stored; /* how many come by cp.async, and through registers */
} arrivals;

static arrivals arrivals_of(const belt *r)
{
    arrivals a = {0};
    for (const feed *f = r->feeds; f < r->feeds + r->count; f++) {
        if (f->way == FEED_MAPPED)
            a.mapped_bytes += view_bytes(&f->panel);
        else if (f->way == FEED_LOADED)
            *(f->panel.copies ? &a.copied : &a.stored) += 1;
    }
    return a;
}

static bool is_loaded(const belt *r)
{
    return arrivals_of(r).copied || arrivals_of(r).stored;
}

/* Whether the producer needs more than one thread. */
static bool has_loads(const pipeline *p)
{
    return is_loaded(&p->belts[0]) || is_loaded(&p->belts[1]);
}

static void lay_out(pipeline *p, int least_bytes)
{
    p->bytes = 0;
    for (belt *r = p->belts; r < p->belts + MOST_BELTS; r++) {
        r->offset = p->bytes;
        p->bytes += r->stages * r->stage_bytes;
    }
    p->bytes = (int)round_up(max64(p->bytes, least_bytes), BARRIER_BYTES);
    for (belt *r = p->belts; r < p->belts + MOST_BELTS; r++) {
        r->barriers = p->bytes;
        p->bytes += 2 * r->stages * BARRIER_BYTES;
    }
}

/* It fills one belt after the other. With a block to itself it has room for any panel. */
static int producer_registers(const pipeline *p)
{
    int64_t most = 0;
    for (const belt *r = p->belts; r < p->belts + MOST_BELTS; r++) {
        int count = 0;
        for (const feed *f = r->feeds; f < r->feeds + r->count; f++)
            if (f->way == FEED_LOADED)
                count += panel_cost_of(&f->panel, WARPGROUP).registers + REGISTER_STEP;
        most = max64(most, count);
    }
    return (int)min64(round_up(FEWEST_REGISTERS + most, REGISTER_STEP), MOST_REGISTERS);
}

static int whole_steps(int registers)
{
    return (int)min64(registers / REGISTER_STEP * REGISTER_STEP, MOST_REGISTERS);
}

/* The warps are dealt out to four schedulers, each with its own registers. Only whole warpgroups
 * can trade them. The assembler wants each instruction to fit in the even share, with some to
 * spare. */
static bool share_registers(pipeline *p, int producer_threads, demands d)
{
    register_shares *r = &p->registers;
    p->threads = p->consumers * WARPGROUP + producer_threads;
    r->even = whole_steps(PTX_REGISTER_FILE / (int)round_up(p->blocks * p->threads, WARPGROUP));
    const bool trades = producer_threads == WARPGROUP && r->even < MOST_REGISTERS;
    r->producer = trades ? producer_registers(p) : r->even;
    r->consumer = whole_steps(r->even + (r->even - r->producer) / p->consumers);
    return producer_registers(p) <= r->even && d.registers <= r->consumer &&
           d.columns / 2 + BESIDE_SUMS <= r->even;
}

bool pipeline_fit(pipeline *p, demands d)
{
    lay_out(p, d.bytes);
    const int room = ptx_architecture_for(p->e->b->sm)->shared_bytes + PTX_RESERVED_BYTES;
    p->blocks =
        (int)min64(room / round_up(p->bytes + PTX_RESERVED_BYTES, PTX_PAGE_BYTES), MOST_BLOCKS);
    for (; p->blocks; p->blocks--)
        if (share_registers(p, WARPGROUP, d) || (!has_loads(p) && share_registers(p, PTX_WARP, d)))
            return true;
    return false;
}

/* ---- Barriers ---- */

typedef enum { FULL, EMPTY } barrier_kind;

static void say(const pipeline *p, const char *instruction)
{
    ptx_emit(p->e->b, ptx_truth(true), "%s", instruction);
}

static ptx_address shared_address(const pipeline *p, index_id byte)
{
    const index_parts parts = ptx_index_parts(p->e, byte);
    const reg base = ptx_advance(p->e->b, p->base, ptx_index(p->e, parts.terms, PLAIT_I32), 1);
    return (ptx_address){PTX_SHARED, base, (int32_t)parts.constant};
}

static ptx_address barrier_of(const pipeline *p, const belt *r, barrier_kind kind, index_id stage)
{
    const int first = r->barriers + (int)kind * r->stages * BARRIER_BYTES;
    return shared_address(
        p, ptx_join(p->e, stage, BARRIER_BYTES, index_constant(p->e->indices, first)));
}

static bool is_reused(const belt *r)
{
    return r->turns > r->stages;
}

static void initialize_barriers(const pipeline *p, const belt *r)
{
    const arrivals a = arrivals_of(r);
    const int counts[] = {
        [FULL] = 1 + ((a.copied > 0) + (a.stored > 0)) * WARPGROUP,
        [EMPTY] = p->consumers * WARPS_OF_GROUP,
    };
    for (barrier_kind kind = FULL; kind <= (is_reused(r) ? EMPTY : FULL); kind++)
        for (int stage = 0; stage < r->stages; stage++)
            ptx_emit(p->e->b, ptx_truth(true), "mbarrier.init.shared::cta.b64 %a, %d",
                     barrier_of(p, r, kind, index_constant(p->e->indices, stage)), counts[kind]);
}

/* A stage is full once in each lap of the belt, and empty once. A new barrier looks as if it had
 * completed the lap before the first. */
static void await_barrier(const cursor *c, barrier_kind kind)
{
    ptx_builder *b = c->pipeline->e->b;
    const reg parity =
        kind == FULL ? c->lap : ptx_binary(b, OP_XOR, c->lap, ptx_integer(PLAIT_I32, 1));
    const ptx_address barrier = barrier_of(c->pipeline, c->belt, kind, c->stage);
    const reg passed = ptx_poll(b);
    ptx_emit(b, ptx_truth(true), "mbarrier.try_wait.parity.shared::cta.b64 %r, %a, %r", passed,
             barrier, parity);
    ptx_end(b);
}

static void arrive(const pipeline *p, reg guard, ptx_address barrier)
{
    ptx_emit(p->e->b, guard, "mbarrier.arrive.shared::cta.b64 _, %a", barrier);
}

/* ---- The roles ---- */

/* The assembler keeps what comes from one lane in a uniform register, as wgmma and TMA need it. */
static index_id uniform_warp(const pipeline *p)
{
    ptx_builder *b = p->e->b;
    const reg own = ptx_quotient(b, b->thread, PTX_WARP), warp = ptx_fresh(b, PLAIT_I32);
    ptx_emit(b, ptx_truth(true), "shfl.sync.idx.b32 %r, %r, 0, 31, -1", warp, own);
    return ptx_bind(p->e, warp, p->threads / PTX_WARP);
}

static reg elect_leader(const pipeline *p, index_id warp)
{
    ptx_builder *b = p->e->b;
    const reg elected = ptx_fresh(b, PLAIT_BOOL);
    ptx_emit(b, ptx_truth(true), "elect.sync _|%r, -1", elected);
    const reg first = ptx_integer(PLAIT_I32, p->consumers * WARPS_OF_GROUP);
    return ptx_and(b, elected, ptx_binary(b, OP_EQUAL, ptx_index(p->e, warp, PLAIT_I32), first));
}

static void prepare_belts(pipeline *p)
{
    ptx_builder *b = p->e->b;
    for (belt *r = p->belts; r < p->belts + MOST_BELTS; r++)
        for (feed *f = r->feeds; f < r->feeds + r->count; f++)
            if (f->way == FEED_MAPPED)
                f->map = ptx_tensor_map_parameter(b, &f->view.map);

    ptx_if(b, p->leader);
    for (const belt *r = p->belts; r < p->belts + MOST_BELTS; r++) {
        for (const feed *f = r->feeds; f < r->feeds + r->count; f++)
            if (f->way == FEED_MAPPED)
                ptx_emit(b, ptx_truth(true), "prefetch.tensormap [%r]", f->map);
        initialize_barriers(p, r);
    }
    say(p, "fence.proxy.async.shared::cta"); /* TMA must see the barriers too */
    ptx_end(b);
    ptx_barrier(b);
}

static void set_registers(const pipeline *p, int count)
{
    if (count != p->registers.even)
        ptx_emit(p->e->b, ptx_truth(true), "setmaxnreg.%s.sync.aligned.u32 %d",
                 count < p->registers.even ? "dec" : "inc", count);
}

static void describe_feeds(const pipeline *p)
{
    text ways = {.memory = p->e->memory};
    for (const belt *r = p->belts; r < p->belts + MOST_BELTS; r++) {
        for (const feed *f = r->feeds; f < r->feeds + r->count; f++) {
            const char *loaded = f->panel.copies ? "cp.async" : "registers";
            text_printf(&ways, "%s %s", ways.length ? "," : "",
                        f->way == FEED_MAPPED   ? "TMA"
                        : f->way == FEED_LOADED ? loaded
                                                : "reuse");
        }
    }
    ptx_note(p->e->b, "producer, by%s", text_string(&ways));
}

void pipeline_begin_producer(pipeline *p)
{
    emitter *e = p->e;
    ptx_builder *b = e->b;
    ptx_require(b, 80);
    b->specific = true;
    b->resident_blocks = p->blocks;
    p->base = ptx_dynamic_shared(b, p->bytes);

    const index_id warp = uniform_warp(p);
    const index_id group = index_divide(e->indices, warp, WARPS_OF_GROUP);
    p->group = ptx_bind_index(e, group, p->consumers);
    p->leader = elect_leader(p, warp);
    prepare_belts(p);

    ptx_if(b, ptx_not(b, ptx_inside(e, group, p->consumers)));
    describe_feeds(p);
    set_registers(p, p->registers.producer);
    if (!has_loads(p)) {
        ptx_if(b, p->leader);
        p->leader = ptx_truth(true);
    }
}

void pipeline_end_producer(pipeline *p)
{
    ptx_builder *b = p->e->b;
    if (has_loads(p))
        say(p, "cp.async.wait_all");
    else
        ptx_end(b);
    say(p, "ret");
    ptx_end(b);

    ptx_note(b, "consumers");
    set_registers(p, p->registers.consumer);
    b->barrier = 1;
    b->barrier_threads = p->consumers * WARPGROUP;
}

/* ---- Going round a belt ---- */

/* It arrives for its warp. */
static reg is_first_lane(emitter *e)
{
    return ptx_binary(e->b, OP_EQUAL, ptx_lane(e->b), ptx_integer(PLAIT_I32, 0));
}

cursor belt_open(const pipeline *p, const belt *r)
{
    emitter *e = p->e;
    const reg zero = ptx_integer(PLAIT_I32, 0);
    cursor c = {p, r, .lap = zero};
    if (is_reused(r)) {
        c.lap = ptx_variable(e->b, zero);
        c.now = ptx_variable(e->b, zero);
        c.last = ptx_variable(e->b, zero);
        c.follows = ptx_variable(e->b, ptx_truth(false));
    }
    c.turn = ptx_repeat(e, r->turns);
    c.stage = is_reused(r) ? ptx_bind(e, c.now, r->stages) : c.turn;
    return c;
}

void belt_close(const cursor *c)
{
    emitter *e = c->pipeline->e;
    ptx_builder *b = e->b;
    if (is_reused(c->belt)) {
        const reg one = ptx_integer(PLAIT_I32, 1), next = ptx_binary(b, OP_ADD, c->now, one);
        const reg wraps = ptx_binary(b, OP_EQUAL, next, ptx_integer(PLAIT_I32, c->belt->stages));
        ptx_assign(b, c->follows, is_first_lane(e));
        ptx_assign(b, c->last, c->now);
        ptx_assign(b, c->lap, ptx_select(b, wraps, ptx_binary(b, OP_XOR, c->lap, one), c->lap));
        ptx_assign(b, c->now, ptx_select(b, wraps, ptx_integer(PLAIT_I32, 0), next));
    }
    ptx_end(b);
}

/* ---- Stages ---- */

static index_id stage_offset(const cursor *c)
{
    emitter *e = c->pipeline->e;
    return ptx_join(e, c->stage, c->belt->stage_bytes, index_constant(e->indices, c->belt->offset));
}

/* The leader arrives even with no bytes to expect. Only that orders its wait for the last lap
 * before the consumers' next release, as the arrival of a cp.async does not. */
static void copy_views(const cursor *c, ptx_address full)
{
    const pipeline *p = c->pipeline;
    emitter *e = p->e;
    ptx_if(e->b, p->leader);
    ptx_emit(e->b, ptx_truth(true), "mbarrier.arrive.expect_tx.shared::cta.b64 _, %a, %d", full,
             arrivals_of(c->belt).mapped_bytes);
    for (const feed *f = c->belt->feeds; f < c->belt->feeds + c->belt->count; f++) {
        const index_id to = index_offset(e->indices, stage_offset(c), f->offset);
        if (f->way == FEED_MAPPED)
            view_copy(&f->panel, &f->view, f->map, shared_address(p, to), full);
    }
    ptx_end(e->b);
}

/* Eight threads mostly share a line. With that digit apart, the simplifier sees what they share. */
static crew crew_of_producer(emitter *e)
{
    enum { OF_LINE = 8 };
    const reg own = ptx_binary(e->b, OP_AND, e->b->thread, ptx_integer(PLAIT_I32, WARPGROUP - 1));
    index_id line = ptx_bind(e, own, WARPGROUP);
    const index_id chunk = ptx_take_digit(e, &line, OF_LINE);
    return (crew){ptx_join(e, line, OF_LINE, chunk), .count = WARPGROUP};
}

/* No thread waits for its copies: they arrive at the barrier for it. */
static void load_panels(const cursor *c, ptx_address full)
{
    const pipeline *p = c->pipeline;
    emitter *e = p->e;
    const crew producer = crew_of_producer(e);
    const reg stage = ptx_index(e, stage_offset(c), PLAIT_I32);
    for (const feed *f = c->belt->feeds; f < c->belt->feeds + c->belt->count; f++)
        if (f->way == FEED_LOADED)
            panel_load(&f->panel, producer, ptx_offset(e->b, p->base, f->offset), stage);

    const arrivals a = arrivals_of(c->belt);
    ptx_emit(e->b, ptx_truth(a.copied), "cp.async.mbarrier.arrive.noinc.shared::cta.b64 %a", full);
    arrive(p, ptx_truth(a.stored), full);
}

void stage_fill(const cursor *c)
{
    const ptx_address full = barrier_of(c->pipeline, c->belt, FULL, c->stage);
    if (is_reused(c->belt))
        await_barrier(c, EMPTY);
    copy_views(c, full);
    if (is_loaded(c->belt))
        load_panels(c, full);
}

/* Threads write through the generic proxy, and wgmma reads through the asynchronous one. The fence
 * between the two is on this side because the producer never waits for its copies. */
index_id stage_await(const cursor *c)
{
    await_barrier(c, FULL);
    if (is_loaded(c->belt))
        say(c->pipeline, "fence.proxy.async.shared::cta");
    return stage_offset(c);
}

void stage_release(const cursor *c)
{
    const pipeline *p = c->pipeline;
    if (is_reused(c->belt))
        arrive(p, is_first_lane(p->e), barrier_of(p, c->belt, EMPTY, c->stage));
}

void stage_release_last(const cursor *c)
{
    const pipeline *p = c->pipeline;
    if (is_reused(c->belt))
        arrive(p, c->follows,
               barrier_of(p, c->belt, EMPTY, ptx_bind(p->e, c->last, c->belt->stages)));
}
