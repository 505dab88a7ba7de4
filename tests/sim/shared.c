/* Accesses to shared memory: bounds, races and bank conflicts. */
#include "tests/sim/access.h"

enum { BANKS = 32, BANK_BYTES = 4, DYNAMIC_GAP = 256 };

/* A cell's readers are the agents below FIRST_MBARRIER, and then the warps. */
enum { FIRST_WARP_READER = FIRST_MBARRIER, READERS = FIRST_WARP_READER + MAX_WARPS };

/* The history of a row of 16 bytes or, once a narrower access has split the row, of one of its
 * parts. Times before the block's start belong to earlier blocks. */
typedef struct cell {
    uint32_t write_time, read_time; /* the latter of the last warp to read */
    uint32_t reader_agents, reader_warps;
    uint16_t writer;
    uint8_t content;
    bool declared, split;
    bool atomic; /* the readers made atomic updates */
} cell;

/* One reader's last read of a cell. */
typedef struct reading {
    uint32_t time;
    lanes who;
} reading;

INLINE reading *reading_of(const block *b, const cell *c, uint32_t reader)
{
    return &b->readings[reader * b->cell_count + (size_t)(c - b->cells)];
}

/* ---- Rows and their parts ---- */

INLINE cell *part_at(const block *b, uint64_t address)
{
    return &b->cells[b->shared_end / ROW_BYTES + (address >> b->grain_shift)];
}

static void split(const block *b, cell *whole)
{
    cell *part = part_at(b, (uint64_t)(whole - b->cells) * ROW_BYTES);
    for (const cell *end = part + (ROW_BYTES >> b->grain_shift); part < end; part++) {
        *part = *whole;
        EACH_BIT (i, whole->reader_agents)
            *reading_of(b, part, i) = *reading_of(b, whole, i);
        EACH_BIT (i, whole->reader_warps)
            *reading_of(b, part, FIRST_WARP_READER + i) =
                *reading_of(b, whole, FIRST_WARP_READER + i);
    }
    whole->split = true;
}

typedef struct {
    cell *first, *end;
} cells;

INLINE cells cells_at(const block *b, uint64_t address, uint32_t bytes)
{
    cell *whole = &b->cells[address / ROW_BYTES];
    if (!whole->split) {
        if (bytes == ROW_BYTES)
            return (cells){whole, whole + 1};
        split(b, whole);
    }
    return (cells){part_at(b, address), part_at(b, address + bytes)};
}

static void declare_cells(block *b, uint32_t start, uint32_t size)
{
    const uint32_t grain = 1U << b->grain_shift;
    for (uint64_t at = align_up(start, grain), bytes; at + grain <= start + size; at += bytes) {
        bytes = at % ROW_BYTES || at + ROW_BYTES > start + size ? grain : ROW_BYTES;
        cells_at(b, at, (uint32_t)bytes).first->declared = true;
    }
}

void shared_prepare(block *b)
{
    static scratch cell_memory, reading_memory;
    const function *f = b->function;
    b->grain_shift = (uint32_t)__builtin_ctz(f->shared_grain);
    b->dynamic_start = (uint32_t)align_up(f->shared.end + DYNAMIC_GAP, 2 * f->dynamic_alignment) +
                       f->dynamic_alignment;
    b->shared_end = (uint32_t)align_up(b->dynamic_start + b->job->shared_bytes, ROW_BYTES);
    b->shared = zeroed(b->shared_end, 1);
    b->cell_count = b->shared_end / ROW_BYTES + (b->shared_end >> b->grain_shift);
    b->cells = reserve(&cell_memory, b->cell_count * sizeof(cell));
    b->readings = reserve(&reading_memory, READERS * b->cell_count * sizeof(reading));
    memset(b->cells, 0, b->shared_end / ROW_BYTES * sizeof(cell));
    for (size_t i = 0; i < f->shared.regions.count; i++)
        declare_cells(b, f->shared.regions.items[i].start, f->shared.regions.items[i].size);
    declare_cells(b, b->dynamic_start, b->job->shared_bytes);
}

void shared_mark(const block *b, uint32_t address, uint32_t bytes, content what, agent writer)
{
    const cells all = cells_at(b, address, bytes);
    for (cell *c = all.first; c < all.end; c++)
        *c = (cell){b->now, .writer = (uint16_t)writer, .content = (uint8_t)what, .declared = true};
}

/* ---- Races ---- */

#define RACE(r, lane, ...) access_fault(r, lane, SHARED, CUDA_ERROR_LAUNCH_FAILED, __VA_ARGS__)

/* Those of a warp's readers whose reads are not ordered before what the lanes `who` do now. */
static lanes unordered_readers(const warp *w, lanes who, uint32_t reader_warp, reading last)
{
    if (last.time < w->block->last_barrier)
        return 0;
    lanes unknown = 0;
    EACH_VIEW (v, w, who) {
        const uint32_t *seen = &v->known->seen[FIRST_THREAD + reader_warp * WARP_SIZE];
        EVERY_LANE (lane)
            unknown |= (lanes)(last.time >= seen[lane]) << lane;
    }
    const bool alone = reader_warp == w->index && lane_count(who) == 1;
    return last.who & unknown & ~(alone ? who : 0);
}

static void check_readers(const request *r, uint32_t lane, lanes who, const cell *c)
{
    const warp *w = r->warp;
    const block *b = w->block;
    EACH_BIT (i, c->reader_agents)
        if (!follows(w, who, i, reading_of(b, c, i)->time))
            RACE(r, lane, "races with the read of a %s that may still be running",
                 i < FIRST_STORER ? "wgmma" : "bulk store");
    if (c->read_time < b->last_barrier)
        return;
    EACH_BIT (i, c->reader_warps)
        if (unordered_readers(w, who, i, *reading_of(b, c, FIRST_WARP_READER + i)))
            RACE(r, lane, "races with another thread's %s", c->atomic ? "atomic" : "read");
}

static void check_proxy(const request *r, uint32_t lane, lanes who, const warp *w, const cell *c)
{
    if (c->content == BULK_COPIED || (c->content == COPIED && !driver.copies_need_fence))
        return;
    EACH_VIEW (v, w, who)
        if (!w->block->function->has_proxy_fence || c->write_time >= v->known->fenced[c->writer])
            RACE(r, lane, "is in the async proxy, and no fence.proxy.async follows the %s",
                 c->content == COPIED ? "cp.async's end" : "ordinary write");
}

static void check_writer(request *r, uint32_t lane, lanes who, const cell *c)
{
    for (const warp *w = r->warp; w < r->warp + r->warp_count; w++) {
        if (!follows(w, who, c->writer, c->write_time)) {
            if (c->writer < FIRST_THREAD)
                RACE(r, lane, "races with a copy: no wait on the mbarrier at %#x orders them",
                     w->block->mbarriers[c->writer - FIRST_MBARRIER].address);
            if (r->how & READ || r->content != STORED || c->content != STORED)
                RACE(r, lane, "races with thread %u's %s", c->writer - FIRST_THREAD,
                     c->content == COPIED     ? "cp.async"
                     : c->content == MBARRIER ? "mbarrier.init"
                                              : "write");
            r->contested |= 1U << lane;
        }
        if (r->agent < FIRST_THREAD)
            check_proxy(r, lane, who, w, c);
    }
}

static void check_history(request *r, uint32_t lane, lanes who, cell *c)
{
    const bool fresh = c->write_time < r->warp->block->start;
    if (!c->declared)
        access_fault(r, lane, SHARED, CUDA_ERROR_ILLEGAL_ADDRESS, "is out of range");
    if (fresh && r->how & READ)
        RACE(r, lane, "is of unwritten memory, or races with its first write");
    if (fresh)
        return;
    if (c->content == IN_FLIGHT)
        RACE(r, lane, "races with thread %u's cp.async, which it has not waited for",
             c->writer - FIRST_THREAD);
    if ((c->content == MBARRIER) != r->of_mbarrier)
        RACE(r, lane, "is of %s mbarrier", r->of_mbarrier ? "no valid" : "a valid");
    if (r->how == WRITE || (r->how == UPDATE) != c->atomic) {
        check_readers(r, lane, who, c);
        c->reader_agents = c->reader_warps = 0;
        c->atomic = r->how == UPDATE;
    }
    check_writer(r, lane, who, c);
}

INLINE void note_warp_read(const warp *w, lanes who, cell *c)
{
    const block *b = w->block;
    reading *last = reading_of(b, c, FIRST_WARP_READER + w->index);
    if (c->read_time < b->last_barrier)
        c->reader_warps = 0;
    if (c->reader_warps >> w->index & 1 && last->who & ~who)
        who |= last->time == b->now ? last->who : unordered_readers(w, who, w->index, *last);
    *last = (reading){b->now, who};
    c->read_time = b->now;
    c->reader_warps |= 1U << w->index;
}

/* The usual case: a thread wrote it before the block's last barrier, and it has since been read. */
INLINE bool settled(const block *b, const cell *c)
{
    return c->write_time >= b->start && c->write_time < b->last_barrier && c->content <= COPIED &&
           c->writer >= FIRST_THREAD && !c->atomic;
}

INLINE void read_cells(request *r, uint32_t lane, lanes who)
{
    const block *b = r->warp->block;
    const cells all = cells_at(b, r->address[lane], r->bytes);
    for (cell *c = all.first; c < all.end; c++) {
        if (r->how != READ || r->of_mbarrier || !settled(b, c))
            check_history(r, lane, who, c);
        note_warp_read(r->warp, who, c);
    }
}

static void write_cells(request *r, uint32_t lane)
{
    const block *b = r->warp->block;
    const uint32_t address = (uint32_t)r->address[lane];
    const cells all = cells_at(b, address, r->bytes);
    for (cell *c = all.first; c < all.end; c++)
        check_history(r, lane, 1U << lane, c);
    if (r->bytes == ROW_BYTES)
        b->cells[address / ROW_BYTES].split = false;
    shared_mark(b, address, r->bytes, r->content,
                r->agent < FIRST_THREAD ? r->agent : thread_agent(r->warp, lane));
}

INLINE uint8_t *in_range(request *r, uint32_t lane)
{
    const block *b = r->warp->block;
    if (r->address[lane] >= b->shared_end)
        access_fault(r, lane, SHARED, CUDA_ERROR_ILLEGAL_ADDRESS, "is out of range");
    return r->host[lane] = b->shared + r->address[lane];
}

void shared_touch(request *r, uint32_t lane, lanes who)
{
    in_range(r, lane);
    if (r->how == WRITE)
        write_cells(r, lane);
    else
        read_cells(r, lane, who);
}

uint8_t *shared_row(request *r, lanes who, uint32_t address)
{
    const block *b = r->warp->block;
    const uint32_t lane = first_lane(who);
    r->address[lane] = address;
    uint8_t *host = in_range(r, lane);
    if (r->how == WRITE) {
        write_cells(r, lane);
        return host;
    }
    const cells all = cells_at(b, address, ROW_BYTES);
    for (cell *c = all.first; c < all.end; c++) {
        /* The rows of one bulk copy have one history. */
        const uint64_t write = (uint64_t)c->write_time << 32 | c->writer;
        if (c->content != BULK_COPIED || c->atomic || write != r->last_checked)
            check_history(r, lane, who, c);
        r->last_checked = write;
        c->reader_agents |= 1U << r->agent;
        reading_of(b, c, r->agent)->time = b->now;
    }
    return host;
}

/* ---- A warp's request ---- */

/* Lanes whose accesses start in one word of one bank. */
typedef struct {
    lanes group;
    uint32_t word;
} demand;

/* How a request's lanes share words and banks, which stays so if all of them move by whole words.
 */
typedef struct {
    uint32_t words[WARP_SIZE]; /* counted from the first active lane's */
    lanes active;
    uint32_t bytes;
    demand demands[WARP_SIZE];
    uint32_t count, conflicts;
} spread;

static void list_demands(spread *s)
{
    uint8_t places[UINT8_MAX + 1] = {0}; /* a hash table of demands, counted from 1 */
    EACH_BIT (lane, s->active) {
        const uint32_t word = s->words[lane];
        uint8_t i = (uint8_t)(word * 0x9e3779b1 >> 24);
        while (places[i] && s->demands[places[i] - 1].word != word)
            i++;
        if (!places[i]) {
            s->demands[s->count++] = (demand){0, word};
            places[i] = (uint8_t)s->count;
        }
        s->demands[places[i] - 1].group |= 1U << lane;
    }
}

/* Banks serve 128 bytes a pass, so a warp goes in halves for 8 bytes a lane and quarters for 16.
 * Being aligned, two wide accesses share all their banks or none. */
static void count_conflicts(spread *s)
{
    const uint32_t size = s->bytes <= BANK_BYTES ? WARP_SIZE : BANKS * BANK_BYTES / s->bytes;
    for (uint32_t first = 0; first < WARP_SIZE; first += size) {
        const lanes part = (lanes)low_bits(size) << first;
        uint8_t depth[BANKS] = {0}, passes = 1;
        for (const demand *d = s->demands; d < s->demands + s->count; d++)
            if (d->group & part && ++depth[d->word % BANKS] > passes)
                passes++;
        s->conflicts += passes - 1U;
    }
}

/* A kernel repeats a few of these, so recent ones are kept. */
static const spread *spread_of(const request *r, lanes active)
{
    static spread recent[UINT8_MAX + 1];
    const uint32_t first = (uint32_t)r->address[first_lane(active)] / BANK_BYTES;
    uint32_t words[WARP_SIZE], hash = active + r->bytes;
    EVERY_LANE (lane) {
        words[lane] = ((uint32_t)r->address[lane] / BANK_BYTES - first) & -(active >> lane & 1);
        hash += words[lane] << lane / 2;
    }
    spread *s = &recent[hash * 0x9e3779b1 >> 24];
    if (s->active != active || s->bytes != r->bytes || memcmp(s->words, words, sizeof words) != 0) {
        *s = (spread){.active = active, .bytes = r->bytes};
        memcpy(s->words, words, sizeof words);
        list_demands(s);
        count_conflicts(s);
    }
    return s;
}

static void all_in_range(request *r, lanes active)
{
    const uintptr_t start = (uintptr_t)r->warp->block->shared, size = r->warp->block->shared_end;
    uint64_t outside = 0;
    EVERY_LANE (lane) {
        outside |= r->address[lane] >= size;
        r->host[lane] = (uint8_t *)(start + r->address[lane]); // NOLINT(performance-no-int-to-ptr)
    }
    if (outside)
        EACH_BIT (lane, active)
            in_range(r, lane);
}

void locate_shared(request *r, lanes active)
{
    all_in_range(r, active);
    const spread *s = spread_of(r, active);
    if (r->how == WRITE)
        EACH_BIT (lane, active)
            write_cells(r, lane);
    else if (r->how == READ && r->bytes >= BANK_BYTES)
        for (const demand *d = s->demands; d < s->demands + s->count; d++)
            read_cells(r, first_lane(d->group), d->group);
    else
        EACH_BIT (lane, active)
            read_cells(r, lane, 1U << lane);
    r->traffic->bank_conflicts += s->conflicts;
    r->traffic->shared_requests++;
}

void locate_matrices(request *r, lanes suppliers)
{
    all_in_range(r, suppliers);
    EACH_BIT (lane, suppliers)
        read_cells(r, lane, ALL_LANES);
    r->traffic->bank_conflicts += spread_of(r, suppliers)->conflicts;
    r->traffic->shared_requests++;
}
