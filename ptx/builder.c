/* Registers, and the operations that give them values. One without side effects is looked up before
 * it is written, and goes into the outermost scope that has its operands. */
#include "ptx/builder.h"

#include <string.h>

#include "ptx/syntax.h"

enum { ROOT_SERIAL = 1 };

/* ---- Registers and constants ---- */

static reg new_register(ptx_builder *b, plait_dtype type, int depth)
{
    return (reg){
        type, false, PTX_WHOLE, depth, b->scopes[depth].serial, b->register_counts[type]++};
}

reg ptx_fresh(ptx_builder *b, plait_dtype type)
{
    return new_register(b, type, b->depth);
}

reg ptx_integer(plait_dtype type, int64_t number)
{
    return (reg){type, true,        PTX_WHOLE,
                 0,    ROOT_SERIAL, type == PLAIT_I32 ? (int32_t)number : number};
}

reg ptx_truth(bool holds)
{
    return ptx_integer(PLAIT_BOOL, holds);
}

reg ptx_constant(plait_dtype type, scalar x)
{
    if (is_narrow(type))
        x = op_evaluate(OP_CAST, type, PLAIT_F32, &x);
    if (widened(type) == PLAIT_F32)
        x = op_evaluate(OP_BITCAST, PLAIT_F32, PLAIT_I32, &x);
    return ptx_integer(type, x.integer);
}

double ptx_real(reg x)
{
    const plait_dtype holder = x.type == PLAIT_F64 ? PLAIT_I64 : PLAIT_I32;
    return op_evaluate(OP_BITCAST, holder, x.type, &(scalar){.integer = x.bits}).real;
}

bool ptx_reaches(const ptx_builder *b, reg x)
{
    return x.depth <= b->depth && b->scopes[x.depth].serial == x.scope;
}

/* ---- Sharing and hoisting ---- */

typedef struct {
    const char *opcode, *suffix;
    reg in[3];
} operation;

struct ptx_result {
    struct ptx_result *next;
    operation operation;
    reg result;
};

static struct ptx_result **chain_of(ptx_builder *b, const operation *o)
{
    uint64_t hash = (uintptr_t)o->opcode;
    for (size_t i = 0; i < COUNT_OF(o->in); i++)
        hash = (hash + (uint64_t)o->in[i].bits) * UINT64_C(0x9e3779b97f4a7c15);
    return &b->results[hash >> (64 - PTX_HASH_BITS)];
}

/* Results from closed scopes are dropped on the way. */
static bool recall(ptx_builder *b, const operation *o, reg *result)
{
    for (struct ptx_result **link = chain_of(b, o); *link;) {
        if (!ptx_reaches(b, (*link)->result)) {
            *link = (*link)->next;
        } else if (memcmp(&(*link)->operation, o, sizeof *o) != 0) {
            link = &(*link)->next;
        } else {
            *result = (*link)->result;
            return true;
        }
    }
    return false;
}

static void remember(ptx_builder *b, const operation *o, reg result)
{
    struct ptx_result **chain = chain_of(b, o);
    *chain = arena_copy(b->memory, &(struct ptx_result){*chain, *o, result}, sizeof **chain);
}

/* The outermost scope that has all the operands. */
static int home_of(const ptx_builder *b, const operation *o)
{
    int64_t depth = b->scopes[b->depth].floor;
    for (size_t i = 0; i < COUNT_OF(o->in); i++)
        depth = max64(depth, o->in[i].depth);
    return (int)min64(depth, b->depth);
}

reg ptx_instruction(ptx_builder *b, const char *opcode, const char *suffix, plait_dtype result,
                    reg x, reg y, reg z)
{
    const operation o = {opcode, suffix, {x, y, z}};
    reg made;
    if (recall(b, &o, &made))
        return made;
    made = new_register(b, result, home_of(b, &o));
    write_instruction(b, made.depth, opcode, suffix, 4, (reg[]){made, x, y, z});
    remember(b, &o, made);
    return made;
}

reg ptx_in_register(ptx_builder *b, reg x)
{
    const reg none = {0};
    return x.constant ? ptx_instruction(b, "mov", ptx_suffix(x.type), x.type, x, none, none) : x;
}

/* The registers of an operation with several results have adjacent numbers. */
static bool recall_all(ptx_builder *b, const operation *o, int count, reg *results)
{
    if (!recall(b, o, results))
        return false;
    for (int i = 1; i < count; i++) {
        results[i] = results[0];
        results[i].bits += i;
    }
    return true;
}

static void move_vector(ptx_builder *b, const operation *o, int results, const reg *to,
                        int operands)
{
    write_vectors(b, o->opcode, o->suffix, results, to, operands, o->in);
    remember(b, o, *to);
}

void ptx_split(ptx_builder *b, reg x, plait_dtype type, reg *halves)
{
    const operation o = {"mov.b", plait_dtype_size(x.type) == 8 ? "64" : "32", {x}};
    if (recall_all(b, &o, 2, halves))
        return;
    for (int i = 0; i < 2; i++)
        halves[i] = new_register(b, type, home_of(b, &o));
    move_vector(b, &o, 2, halves, 1);
}

reg ptx_merge(ptx_builder *b, plait_dtype type, const reg *halves)
{
    const operation o = {
        "mov", plait_dtype_size(type) == 8 ? ".b64" : ".b32", {halves[0], halves[1]}};
    reg whole;
    if (recall(b, &o, &whole))
        return whole;
    whole = new_register(b, type, home_of(b, &o));
    move_vector(b, &o, 1, &whole, 2);
    return whole;
}

/* ---- Memory ---- */

static void load_registers(ptx_builder *b, ptx_address from, const char *suffix, reg guard,
                           int count, reg *x)
{
    static const char *const opcodes[] = {"ld.global.nc", "ld.global", "ld.global", "ld.shared"};
    const reg zero = x[0];
    const bool pure = from.space <= PTX_ORDERED;
    const operation o = {
        opcodes[from.space], suffix, {from.base, ptx_integer(PLAIT_I32, from.offset), guard}};
    if (ptx_same(guard, ptx_truth(false)) || (pure && recall_all(b, &o, count, x)))
        return;
    const int depth = pure ? home_of(b, &o) : b->depth;
    for (int i = 0; i < count; i++) {
        x[i] = new_register(b, zero.type, depth);
        if (!guard.constant)
            write_move(b, depth, x[i], zero);
    }
    write_load(b, guard, o.opcode, o.suffix, count, x, from);
    if (pure)
        remember(b, &o, x[0]);
}

void ptx_load(ptx_builder *b, ptx_address from, plait_dtype type, reg guard, int count, reg *x)
{
    const bool packed = is_half(type);
    reg loaded[PTX_MAX_VECTOR];
    for (int i = 0; i < PTX_MAX_VECTOR; i++)
        loaded[i] = ptx_integer(packed ? PLAIT_I32 : type, 0);
    load_registers(b, from, vector_suffix(type, count), guard, packed ? (count + 1) / 2 : count,
                   loaded);
    for (int i = 0; i < count; i++)
        x[i] = packed ? ptx_half(type, loaded[i / 2], i % 2 ? PTX_HIGH : PTX_LOW) : loaded[i];
}

void ptx_store(ptx_builder *b, ptx_address to, reg guard, int count, const reg *x)
{
    if (ptx_same(guard, ptx_truth(false)))
        return;
    const bool packed = is_half(x->type);
    const int registers = packed ? (count + 1) / 2 : count;
    reg held[PTX_MAX_VECTOR];
    for (int i = 0; i < registers; i++)
        held[i] = ptx_in_register(b, !packed      ? x[i]
                                     : count == 1 ? ptx_pack_alone(b, *x)
                                                  : ptx_pack(b, x[2 * i], x[2 * i + 1]));
    write_store(b, guard, to.space == PTX_SHARED ? "st.shared" : "st.global",
                vector_suffix(x->type, count), to, registers, held);
}

/* Shuffles move 32 bits, so a wider value goes as two halves. */
reg ptx_shuffle(ptx_builder *b, reg x, int mask)
{
    if (x.constant)
        return x;
    if (plait_dtype_size(x.type) == 8) {
        reg halves[2];
        ptx_split(b, x, PLAIT_I32, halves);
        for (int i = 0; i < 2; i++)
            halves[i] = ptx_shuffle(b, halves[i], mask);
        return ptx_merge(b, x.type, halves);
    }
    const reg result = ptx_fresh(b, x.type);
    ptx_emit(b, ptx_truth(true), "shfl.sync.bfly.b32 %r, %r, %d, %d, -1", result, x, mask,
             PTX_WARP - 1);
    return result;
}

/* ---- What an entry is given ---- */

static reg read_named(ptx_builder *b, int depth, const char *opcode, plait_dtype type,
                      const char *before, int64_t number, const char *after)
{
    const reg result = new_register(b, type, depth);
    write_named(b, opcode, result, before, number, after);
    return result;
}

ptx_builder *ptx_builder_new(arena *memory, int sm)
{
    ptx_builder *b = ARENA_NEW(memory, ptx_builder, 1);
    b->memory = memory;
    b->resident_blocks = 1;
    b->sm = sm;
    b->scopes[0].serial = b->scope_count = ROOT_SERIAL;
    b->thread = read_named(b, 0, "mov", PLAIT_I32, "%tid.x", -1, "");
    b->block = read_named(b, 0, "mov", PLAIT_I32, "%ctaid.x", -1, "");
    return b;
}

reg ptx_parameter(ptx_builder *b, plait_dtype type)
{
    ARRAY_PUSH(b->memory, b->parameters, type);
    return read_named(b, b->depth, "ld.param", type, "[param", b->parameters.count - 1, "]");
}

reg ptx_pointer_parameter(ptx_builder *b)
{
    const reg none = {0}, generic = ptx_parameter(b, PLAIT_I64);
    return ptx_instruction(b, "cvta.to.global", ".u64", PLAIT_I64, generic, none, none);
}

reg ptx_tensor_map_parameter(ptx_builder *b, const ptx_tensor_map *map)
{
    ARRAY_PUSH(b->memory, b->tensor_maps, *map);
    const reg none = {0};
    const reg place = read_named(b, 0, "mov", PLAIT_I64, "map", b->tensor_maps.count - 1, "");
    return ptx_instruction(b, "cvta.param", ".u64", PLAIT_I64, place, none, none);
}

reg ptx_shared(ptx_builder *b, int64_t bytes)
{
    ARRAY_PUSH(b->memory, b->shared_bytes, bytes);
    return read_named(b, 0, "mov", PLAIT_I32, "shared", b->shared_bytes.count - 1, "");
}

reg ptx_dynamic_shared(ptx_builder *b, int bytes)
{
    const int start = (int)round_up(b->dynamic_bytes, PTX_PAGE_BYTES);
    b->dynamic_bytes = start + bytes;
    return ptx_offset(b, read_named(b, 0, "mov", PLAIT_I32, "dynamic", -1, ""), start);
}
