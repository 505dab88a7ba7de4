/* A warp's access to shared memory: bounds, races and bank conflicts. */
#include "tests/sim/access.h"

enum { BANKS = 32, BANK_BYTES = 4, DYNAMIC_GAP = 256 };

/* The history of the narrowest unit that the kernel accesses. Times before the block's start belong
 * to earlier blocks. */
typedef struct cell {
    uint32_t write_time, read_time;
    uint32_t reader_warps, reader_lanes; /* of reads that no later read is known to follow */
    uint16_t writer;
    bool declared;
    bool atomic; /* the readers made atomic updates */
} cell;

static void declare_cells(block *b, uint32_t start, uint32_t size)
{
    const uint32_t grain = 1U << b->grain_shift;
    for (uint64_t at = align_up(start, grain); at + grain <= start + size; at += grain)
        b->cells[at >> b->grain_shift].declared = true;
}

void shared_prepare(block *b)
{
    const function *f = b->function;
    b->grain_shift = (uint32_t)__builtin_ctz(f->shared_grain);
    b->dynamic_start = (uint32_t)align_up(f->shared.end + DYNAMIC_GAP, 2 * f->dynamic_alignment) +
                       f->dynamic_alignment;
    b->shared_end = (uint32_t)align_up(b->dynamic_start + b->job->shared_bytes, 16);
    b->shared = zeroed(b->shared_end, 1);
    b->cells = zeroed(b->shared_end >> b->grain_shift, sizeof(cell));
    for (size_t i = 0; i < f->shared.regions.count; i++)
        declare_cells(b, f->shared.regions.items[i].start, f->shared.regions.items[i].size);
    declare_cells(b, b->dynamic_start, b->job->shared_bytes);
}

/* Whether what some threads did at `time` is ordered before what this lane does now. */
INLINE bool follows(const warp *w, uint32_t lane, uint32_t time, uint32_t warps, lanes others)
{
    if (time < w->block->last_barrier)
        return true;
    EACH_BIT (i, warps) {
        if (time < w->warps.of[i])
            continue;
        if (i != w->index)
            return false;
        EACH_BIT (other, others & ~(1U << lane))
            if (time >= w->lanes[lane].of[other])
                return false;
    }
    return true;
}

static bool follows_writer(const warp *w, uint32_t lane, const cell *c)
{
    return follows(w, lane, c->write_time, 1U << c->writer / WARP_SIZE,
                   1U << c->writer % WARP_SIZE);
}

static bool follows_readers(const warp *w, uint32_t lane, const cell *c)
{
    return follows(w, lane, c->read_time, c->reader_warps, c->reader_lanes);
}

static void check_history(request *r, uint32_t lane, const cell *c)
{
    const warp *w = r->warp;
    if (!c->declared)
        access_fault(r, lane, SHARED, CUDA_ERROR_ILLEGAL_ADDRESS, "is out of range");
    if (r->how & READ && c->write_time < w->block->start)
        access_fault(r, lane, SHARED, CUDA_ERROR_LAUNCH_FAILED,
                     "is of unwritten memory, or races with its first write");
    const bool excludes_readers = r->how == WRITE || (r->how == UPDATE) != c->atomic;
    if (excludes_readers && !follows_readers(w, lane, c))
        access_fault(r, lane, SHARED, CUDA_ERROR_LAUNCH_FAILED, "races with another thread's %s",
                     c->atomic ? "atomic" : "read");
    if (follows_writer(w, lane, c))
        return;
    if (r->how & READ)
        access_fault(r, lane, SHARED, CUDA_ERROR_LAUNCH_FAILED, "races with thread %u's write",
                     c->writer);
    r->contested |= 1U << lane;
}

static void touch(request *r, uint32_t lane, cell *c)
{
    const warp *w = r->warp;
    const uint32_t now = w->block->now;
    check_history(r, lane, c);
    if (r->how == WRITE) {
        *c = (cell){now, .writer = (uint16_t)(w->index * WARP_SIZE + lane), .declared = true};
        return;
    }
    if (follows_readers(w, lane, c))
        c->reader_warps = c->reader_lanes = 0;
    c->read_time = now;
    c->reader_warps |= 1U << w->index;
    c->reader_lanes |= 1U << lane;
    c->atomic = r->how == UPDATE;
}

/* The usual read: of what was written before the block's last barrier, and since only read.
 * Returns whether this is one, and has then done what touch() would for each of the lanes. */
INLINE bool read_settled(const block *b, cell *c, uint32_t warp_bit, lanes readers)
{
    if (c->write_time < b->start || c->write_time >= b->last_barrier || c->atomic)
        return false;
    const uint32_t keep = -(uint32_t)(c->read_time >= b->last_barrier);
    c->read_time = b->now;
    c->reader_warps = (c->reader_warps & keep) | warp_bit;
    c->reader_lanes = (c->reader_lanes & keep) | readers;
    return true;
}

/* Lanes whose accesses start in one word of one bank. */
typedef struct {
    lanes group;
    uint32_t bank;
} demand;

/* Banks serve 128 bytes a pass, so a warp goes in halves for 8 bytes a lane and quarters for 16.
 * Being aligned, two wide accesses share all their banks or none. */
static void count_conflicts(const request *r, const demand *demands, uint32_t count)
{
    const uint32_t size = r->bytes <= BANK_BYTES ? WARP_SIZE : BANKS * BANK_BYTES / r->bytes;
    for (uint32_t first = 0; first < WARP_SIZE; first += size) {
        const lanes part = (lanes)low_bits(size) << first;
        uint8_t depth[BANKS] = {0}, passes = 1;
        for (const demand *d = demands; d < demands + count; d++)
            if (d->group & part && ++depth[d->bank] > passes)
                passes++;
        r->traffic->bank_conflicts += passes - 1U;
    }
    r->traffic->shared_requests++;
}

/* For lanes that have one address. */
INLINE void touch_group(request *r, lanes group, uint32_t address)
{
    const block *b = r->warp->block;
    const bool plain = r->how == READ && b->last_partial <= b->last_barrier;
    cell *c = &b->cells[address >> b->grain_shift];
    for (const cell *end = c + (r->bytes >> b->grain_shift); c < end; c++)
        if (!plain || !read_settled(b, c, 1U << r->warp->index, group))
            EACH_BIT (lane, group)
                touch(r, lane, c);
}

INLINE lanes lanes_in_word(const uint32_t addresses[WARP_SIZE], uint32_t address)
{
    lanes found = 0;
    EVERY_LANE (lane)
        found |= (lanes)((addresses[lane] ^ address) < BANK_BYTES) << lane;
    return found;
}

void locate_shared(request *r, lanes active)
{
    const block *b = r->warp->block;
    uint32_t addresses[WARP_SIZE] = {0}, count = 0;
    EACH_BIT (lane, active) {
        if (r->address[lane] >= b->shared_end)
            access_fault(r, lane, SHARED, CUDA_ERROR_ILLEGAL_ADDRESS, "is out of range");
        addresses[lane] = (uint32_t)r->address[lane];
        r->host[lane] = b->shared + addresses[lane];
    }
    demand demands[WARP_SIZE];
    for (lanes left = active, group; left; left &= ~group) {
        const uint32_t address = addresses[first_lane(left)];
        group = left & lanes_in_word(addresses, address);
        demands[count++] = (demand){group, address / BANK_BYTES % BANKS};
        if (r->bytes >= BANK_BYTES)
            touch_group(r, group, address);
        else
            EACH_BIT (lane, group)
                touch_group(r, 1U << lane, addresses[lane]);
    }
    count_conflicts(r, demands, count);
}
