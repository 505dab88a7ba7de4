/* Loads, stores and atomics. */
#include "tests/sim/access.h"

#include "tests/sim/number.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void access_fault(const request *r, uint32_t lane, space where, CUresult error, const char *format,
                  ...)
{
    static const char *const spaces[] = {"generic", "global",    "shared",
                                         "local",   "parameter", "constant"};
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    thread_fault(r->warp, lane, error, "%s %s of %u bytes at %#" PRIx64 " %s", spaces[where],
                 r->how & WRITE ? "write" : "read", r->bytes, r->address[lane], cause);
}

static void require_within(const request *r, uint32_t lane, space where, const layout *variables)
{
    for (size_t i = 0; i < variables->regions.count; i++) {
        const region v = variables->regions.items[i];
        const uint64_t offset = r->address[lane] - v.start;
        if (offset < v.size && r->bytes <= v.size - offset)
            return;
    }
    access_fault(r, lane, where, CUDA_ERROR_ILLEGAL_ADDRESS, "is out of range");
}

static void locate_parameters(request *r, lanes active)
{
    const block *b = r->warp->block;
    EACH_BIT (lane, active) {
        require_within(r, lane, PARAM, &b->function->parameters);
        r->host[lane] = (uint8_t *)b->job->data + r->address[lane];
    }
}

static void locate_local(request *r, lanes active)
{
    const block *b = r->warp->block;
    EACH_BIT (lane, active) {
        require_within(r, lane, LOCAL, &b->function->local);
        const size_t thread = r->warp->index * WARP_SIZE + lane;
        const size_t at = thread * b->function->local.end + r->address[lane];
        if (r->how & READ && memchr(b->local_written + at, 0, r->bytes))
            access_fault(r, lane, LOCAL, CUDA_ERROR_LAUNCH_FAILED, "is of unwritten memory");
        memset(b->local_written + at, 1, r->bytes);
        r->host[lane] = b->local + at;
    }
}

/* The lanes whose generic addresses lie in a space, which they then count from. */
static lanes enter_window(request *r, lanes active, space s)
{
    lanes inside = 0;
    EACH_BIT (lane, active)
        if (r->address[lane] - window_of(s) <= UINT32_MAX) {
            r->address[lane] -= window_of(s);
            inside |= 1U << lane;
        }
    return inside;
}

void locate_generic(request *r, lanes active)
{
    const lanes shared = enter_window(r, active, SHARED), local = enter_window(r, active, LOCAL);
    const lanes parameters = r->how & WRITE ? 0 : enter_window(r, active, PARAM);
    if (shared)
        locate_shared(r, shared);
    locate_local(r, local);
    locate_parameters(r, parameters);
    if (active & ~shared & ~local & ~parameters)
        locate_global(r, active & ~shared & ~local & ~parameters);
}

void request_begin(request *r, warp *w, const instruction *in, intent how, uint32_t bytes)
{
    static sim_traffic uncounted;
    r->warp = w;
    r->how = how;
    r->bytes = bytes;
    r->contested = 0;
    r->traffic =
        in->has_site ? &w->block->function->profile->sites[in->target].traffic : &uncounted;
    r->content = STORED;
    r->of_mbarrier = false;
    r->agent = FIRST_THREAD;
    r->warp_count = 1;
    r->last_checked = 0;
}

void request_aim(request *r, const instruction *in, int n, lanes active, uint32_t alignment)
{
    const address_operand a = in->addresses[n];
    const values *base = source(r->warp, in, a.source);
    const uint64_t width = low_bits(a.narrow ? 32 : 64), offset = (uint64_t)(int64_t)a.offset;
    const uint32_t odd = alignment - 1;
    uint32_t any = 0;
    EVERY_LANE (lane) {
        r->address[lane] = (get(base, lane) + offset) & width;
        any |= base->low[lane] + (uint32_t)offset;
    }
    EACH_BIT (lane, any & odd ? active : 0)
        if (r->address[lane] & odd)
            access_fault(r, lane, a.space, CUDA_ERROR_MISALIGNED_ADDRESS,
                         "is misaligned: it needs a multiple of %u", alignment);
}

void request_aim_shared(request *r, const instruction *in, int n, lanes active, uint32_t alignment)
{
    request_aim(r, in, n, active, alignment);
    if (in->addresses[n].space == SHARED)
        return;
    const lanes outside = active & ~enter_window(r, active, SHARED);
    if (outside)
        access_fault(r, first_lane(outside), GENERIC, CUDA_ERROR_ILLEGAL_ADDRESS,
                     "is not in shared memory");
}

void locate(request *r, warp *w, const instruction *in, lanes active, intent how)
{
    static void (*const locators[])(request *, lanes) = {
        [GENERIC] = locate_generic, [GLOBAL] = locate_global,    [SHARED] = locate_shared,
        [LOCAL] = locate_local,     [PARAM] = locate_parameters, [CONST] = locate_global};
    request_begin(r, w, in, how, in->type.bits / 8U * in->is.vector);
    request_aim(r, in, 0, active, r->bytes);
    locators[in->is.space](r, active);
}

INLINE uint64_t read_bits(const uint8_t *host, type t)
{
    uint64_t bits = 0;
    memcpy(&bits, host, t.bits / 8);
    return extend(bits, t);
}

/* A whole warp's, of 32-bit or 64-bit elements. The constant `count` of words lets it vectorise. */
INLINE void load_words(const request *r, const instruction *in, int count, bool wide)
{
    uint32_t flat[4 * WARP_SIZE], rows[4][WARP_SIZE];
    EVERY_LANE (lane)
        memcpy(flat + lane * count, r->host[lane], count * sizeof *flat);
    EVERY_LANE (lane)
        _Pragma("GCC unroll 4") for (int i = 0; i < count; i++) rows[i][lane] =
            flat[lane * count + i];
    for (int i = 0; i < count; i++) {
        values *to = result(r->warp, in, wide ? i / 2 : i);
        memcpy(wide && i % 2 ? to->high : to->low, rows[i], sizeof rows[i]);
    }
}

INLINE void load_parts(const request *r, const instruction *in, lanes active, uint8_t bits)
{
    for (int i = 0; i < in->is.vector; i++) {
        values *to = result(r->warp, in, i);
        const type t = {in->type.class, bits};
        EACH_BIT (lane, active)
            put(to, lane, read_bits(r->host[lane] + i * bits / 8, t));
    }
}

static void load(warp *w, const instruction *in, lanes active)
{
    request r;
    locate(&r, w, in, active, in->is.flags & NONCOHERENT ? READ_CONSTANT : READ);
    const bool wide = in->type.bits == 64;
    const bool whole = active == ALL_LANES && (wide || (in->type.bits == 32 && !in->wide_result));
    if (whole && r.bytes == 16)
        load_words(&r, in, 4, wide);
    else if (whole && r.bytes == 8)
        load_words(&r, in, 2, wide);
    else if (whole && r.bytes == 4)
        load_words(&r, in, 1, false);
    else if (wide)
        load_parts(&r, in, active, 64);
    else if (in->type.bits == 32)
        load_parts(&r, in, active, 32);
    else if (in->type.bits == 16)
        load_parts(&r, in, active, 16);
    else
        load_parts(&r, in, active, 8);
}

/* A parameter that is named has one address for all lanes. */
static void load_parameter(warp *w, const instruction *in, lanes active)
{
    if (!in->addresses[0].named) {
        load(w, in, active);
        return;
    }
    const uint32_t first = first_lane(active);
    request r;
    locate(&r, w, in, 1U << first, READ);
    for (int i = 0; i < in->is.vector; i++) {
        const uint64_t bits = read_bits(r.host[first] + i * in->type.bits / 8, in->type);
        values out;
        EVERY_LANE (lane)
            put(&out, lane, bits);
        commit(result(w, in, i), &out, 64, active);
    }
}

INLINE void store_bytes(const request *r, uint32_t lane, space where, size_t offset,
                        const void *data, size_t size)
{
    uint8_t *host = r->host[lane] + offset;
    if (r->contested >> lane & 1 && memcmp(host, data, size) != 0)
        access_fault(r, lane, where, CUDA_ERROR_LAUNCH_FAILED, "races with another thread's write");
    memcpy(host, data, size);
}

void store_shared(const request *r, uint32_t lane, const void *data)
{
    store_bytes(r, lane, SHARED, 0, data, r->bytes);
}

INLINE void store_parts(const request *r, const instruction *in, lanes active, size_t size)
{
    for (int i = 0; i < in->is.vector; i++) {
        const values *from = source(r->warp, in, 1 + i);
        EACH_BIT (lane, active) {
            const uint64_t bits = get(from, lane);
            store_bytes(r, lane, in->is.space, i * size, &bits, size);
        }
    }
}

static void store(warp *w, const instruction *in, lanes active)
{
    request r;
    locate(&r, w, in, active, WRITE);
    if (in->type.bits == 32)
        store_parts(&r, in, active, 4);
    else if (in->type.bits == 16)
        store_parts(&r, in, active, 2);
    else if (in->type.bits == 64)
        store_parts(&r, in, active, 8);
    else
        store_parts(&r, in, active, 1);
}

uint64_t combine(const instruction *in, uint64_t old, uint64_t b, uint64_t c)
{
    const type t = in->type;
    old = extend(old, t);
    b = extend(b, t);
    const bool less = t.class == SIGNED ? (int64_t)old < (int64_t)b : old < b;
    switch (in->is.operation) {
    case AND:
        return old & b;
    case OR:
        return old | b;
    case XOR:
        return old ^ b;
    case MIN:
        return less ? old : b;
    case MAX:
        return less ? b : old;
    case INC:
        return less ? old + 1 : 0;
    case DEC:
        return !old || old > b ? b : old - 1;
    case EXCH:
        return b;
    case CAS:
        return old == b ? c : old;
    default:
        return t.class != FLOAT ? old + b
               : t.bits == 32   ? f32_bits(as_f32(old) + as_f32(b))
                                : f64_bits(as_f64(old) + as_f64(b));
    }
}

static void update(warp *w, const instruction *in, lanes active)
{
    request r;
    locate(&r, w, in, active, UPDATE);
    EACH_BIT (lane, active) {
        const uint64_t old = read_bits(r.host[lane], in->type);
        const uint64_t new =
            combine(in, old, get(source(w, in, 1), lane), get(source(w, in, 2), lane));
        memcpy(r.host[lane], &new, r.bytes);
        if (in->result_count)
            put(result(w, in, 0), lane, old);
    }
}

#define DATA " v2|v4? f32|b32|u32|s32|f64|b64|u64|s64|b16|u16|s16|b8|u8|s8"
#define SPACES " global|shared|shared::cta"
#define SCOPES " cta|gpu|sys"
#define EVICTION                                                                                   \
    " L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"
#define PREFETCH " L2::64B|L2::128B|L2::256B"
#define ATOM "atom relaxed|acquire|release|acq_rel?" SCOPES "?" SPACES "?"
#define RED "red relaxed|release?" SCOPES "?" SPACES "?"

const form access_forms[] = {
    {"ld param" DATA, "Va", .run = load_parameter},
    {"ld weak?" SPACES "|local|const? ca|cg|cs|lu|cv?" DATA, "Va", .run = load},
    {"ld global nc ca|cg|cs?" DATA, "Va", .run = load},
    {"ld global nc?" EVICTION "?" PREFETCH "?" DATA, "Va", load, .version = 74},
    {"ld volatile" SPACES "?" DATA, "Va", .run = load},
    {"ld relaxed|acquire" SCOPES SPACES "?" DATA, "Va", .run = load},
    {"ldu global?" DATA, "Va", .run = load},
    {"st weak?" SPACES "|local? wb|cg|cs|wt?" DATA, "av", .run = store},
    {"st global" EVICTION DATA, "av", store, .version = 74},
    {"st volatile" SPACES "?" DATA, "av", .run = store},
    {"st relaxed|release" SCOPES SPACES "?" DATA, "av", .run = store},
    {ATOM " add u32|s32|u64|f32|f64", "Tat", .run = update},
    {ATOM " min|max u32|s32|u64|s64", "Tat", .run = update},
    {ATOM " inc|dec u32", "Tat", .run = update},
    {ATOM " and|or|xor|exch b32|b64", "Tat", .run = update},
    {ATOM " cas b32|b64|b16", "Tatt", .run = update},
    {RED " add u32|s32|u64|f32|f64", "at", .run = update},
    {RED " min|max u32|s32|u64|s64", "at", .run = update},
    {RED " inc|dec u32", "at", .run = update},
    {RED " and|or|xor b32|b64", "at", .run = update},
    {0},
};
