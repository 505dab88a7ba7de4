/* How PTX is spelled. Lines are put together without printf, which would take most of the time. */
#include "ptx/syntax.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* ---- Types ---- */

static const struct {
    const char *suffix, *declared, *prefix;
    const char *vectors[PTX_MAX_VECTOR + 1]; /* the suffix for each count of elements */
} types[PTX_TYPES] = {
    [PLAIT_F32] = {".f32", ".f32", "%f", {[1] = ".f32", [2] = ".v2.f32", [4] = ".v4.f32"}},
    [PLAIT_F64] = {".f64", ".f64", "%fd", {[1] = ".f64", [2] = ".v2.f64"}},
    [PLAIT_I32] = {".s32", ".b32", "%r", {[1] = ".b32", [2] = ".v2.b32", [4] = ".v4.b32"}},
    [PLAIT_I64] = {".s64", ".b64", "%rd", {[1] = ".b64", [2] = ".v2.b64"}},
    [PLAIT_U8] = {".s32", ".b32", "%rb", {[1] = ".u8", [2] = ".v2.u8", [4] = ".v4.u8"}},
    [PLAIT_BOOL] = {".pred", ".pred", "%p", {0}},
    [PLAIT_F16] = {".b16", ".b16", "%h", {0}},
    [PLAIT_TF32] = {".b32", ".b32", "%t", {[1] = ".b32", [2] = ".v2.b32", [4] = ".v4.b32"}},
};

const char *ptx_suffix(plait_dtype type)
{
    return types[type].suffix;
}

const char *vector_suffix(plait_dtype type, int count)
{
    if (!is_half(type))
        return types[type].vectors[count];
    return count == 1 ? ".u16" : types[PLAIT_I32].vectors[count / 2];
}

/* ---- Lines ---- */

enum { LONGEST_LINE = 256, PIECE_BYTES = 2000 };

/* Lines are written where they stay, and a scope joins its parent without being copied. */
struct ptx_piece {
    struct ptx_piece *next;
    size_t length;
    char text[PIECE_BYTES];
};

static void attach(ptx_scope *s, struct ptx_piece *first, struct ptx_piece *last)
{
    *(s->last ? &s->last->next : &s->first) = first;
    s->last = last;
}

/* Only one is open at a time. */
typedef struct {
    struct ptx_piece *piece;
    char *end;
    int operands;
} line;

static line open_line(ptx_builder *b, int depth)
{
    ptx_scope *s = &b->scopes[depth];
    if (!s->last || s->last->length > PIECE_BYTES - LONGEST_LINE) {
        struct ptx_piece *fresh = ARENA_NEW(b->memory, struct ptx_piece, 1);
        attach(s, fresh, fresh);
    }
    return (line){s->last, s->last->text + s->last->length, 0};
}

static void close_line(const line *l)
{
    l->piece->length = (size_t)(l->end - l->piece->text);
}

static inline void put(line *l, const char *string)
{
    char *end = l->end;
    while (*string)
        *end++ = *string++;
    l->end = end;
}

static void put_decimal(line *l, int64_t number)
{
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (number < 0)
        put(l, "-");
    char *digit = l->end + 1;
    for (uint64_t power = 10; power <= rest; power *= 10) /* rest is at most 2^63 */
        digit++;
    l->end = digit;
    do
        *--digit = (char)('0' + rest % 10);
    while (rest /= 10);
}

static void put_hexadecimal(line *l, const char *prefix, int digits, int64_t bits)
{
    put(l, prefix);
    char *end = l->end;
    while (digits--)
        *end++ = "0123456789ABCDEF"[(uint64_t)bits >> 4 * digits & 15];
    l->end = end;
}

static void put_reg(line *l, reg x)
{
    if (!x.constant)
        put(l, types[x.type].prefix);
    if (x.constant && x.type == PLAIT_F32)
        put_hexadecimal(l, "0f", 8, x.bits);
    else if (x.constant && x.type == PLAIT_F64)
        put_hexadecimal(l, "0d", 16, x.bits);
    else
        put_decimal(l, x.bits);
}

/* ---- Instructions ---- */

static void begin(ptx_builder *b, line *l, int depth, reg guard, const char *opcode,
                  const char *suffix)
{
    *l = open_line(b, depth);
    memset(l->end, '\t', PTX_MAX_DEPTH);
    l->end += depth + 1;
    if (!guard.constant) {
        put(l, "@");
        put_reg(l, guard);
        put(l, " ");
    }
    put(l, opcode);
    put(l, suffix);
}

static void next_operand(line *l)
{
    if (l->operands++)
        *l->end++ = ',';
    *l->end++ = ' ';
}

static void add_vector(line *l, int count, const reg *x)
{
    next_operand(l);
    for (int i = 0; i < count; i++) {
        put(l, count == 1 ? "" : i ? ", " : "{");
        put_reg(l, x[i]);
    }
    put(l, count == 1 ? "" : "}");
}

static void put_address(line *l, ptx_address address)
{
    put(l, "[");
    put_reg(l, address.base);
    if (address.offset) {
        put(l, "+");
        put_decimal(l, address.offset);
    }
    put(l, "]");
}

static void add_address(line *l, ptx_address address)
{
    next_operand(l);
    put_address(l, address);
}

static void finish(line *l)
{
    put(l, ";\n");
    close_line(l);
}

void write_instruction(ptx_builder *b, int depth, const char *opcode, const char *suffix, int count,
                       const reg *operands)
{
    line l;
    begin(b, &l, depth, ptx_truth(true), opcode, suffix);
    for (int i = 0; i < count && operands[i].scope; i++) {
        next_operand(&l);
        put_reg(&l, operands[i]);
    }
    finish(&l);
}

void write_move(ptx_builder *b, int depth, reg to, reg from)
{
    write_instruction(b, depth, "mov", ptx_suffix(to.type), 2, (reg[]){to, from});
}

void write_vectors(ptx_builder *b, const char *opcode, const char *suffix, int results,
                   const reg *to, int operands, const reg *from)
{
    line l;
    begin(b, &l, to->depth, ptx_truth(true), opcode, suffix);
    add_vector(&l, results, to);
    add_vector(&l, operands, from);
    finish(&l);
}

void write_named(ptx_builder *b, const char *opcode, reg to, const char *before, int64_t number,
                 const char *after)
{
    line l;
    begin(b, &l, to.depth, ptx_truth(true), opcode, types[to.type].declared);
    add_vector(&l, 1, &to);
    next_operand(&l);
    put(&l, before);
    if (number >= 0)
        put_decimal(&l, number);
    put(&l, after);
    finish(&l);
}

void write_load(ptx_builder *b, reg guard, const char *opcode, const char *suffix, int count,
                const reg *to, ptx_address from)
{
    line l;
    begin(b, &l, to->depth, guard, opcode, suffix);
    add_vector(&l, count, to);
    add_address(&l, from);
    finish(&l);
}

void write_store(ptx_builder *b, reg guard, const char *opcode, const char *suffix, ptx_address to,
                 int count, const reg *from)
{
    line l;
    begin(b, &l, b->depth, guard, opcode, suffix);
    add_address(&l, to);
    add_vector(&l, count, from);
    finish(&l);
}

/* A list can be longer than a piece, so each register makes room for a line. */
static void put_list(ptx_builder *b, line *l, int count, const reg *x)
{
    for (int i = 0; i < count; i++) {
        close_line(l);
        *l = open_line(b, b->depth);
        put(l, i ? ", " : "{");
        put_reg(l, x[i]);
    }
    put(l, "}");
}

void ptx_emit(ptx_builder *b, reg guard, const char *format, ...)
{
    if (ptx_same(guard, ptx_truth(false)))
        return;
    line l;
    begin(b, &l, b->depth, guard, "", "");
    va_list operands;
    va_start(operands, format);
    for (const char *c = format; *c; c++) {
        if (*c != '%') {
            *l.end++ = *c;
        } else if (*++c == 'r') {
            put_reg(&l, va_arg(operands, reg));
        } else if (*c == 'v') {
            const int count = va_arg(operands, int);
            put_list(b, &l, count, va_arg(operands, const reg *));
        } else if (*c == 'a') {
            put_address(&l, va_arg(operands, ptx_address));
        } else if (*c == 'd') {
            put_decimal(&l, va_arg(operands, int));
        } else {
            put(&l, va_arg(operands, const char *));
        }
    }
    va_end(operands);
    finish(&l);
}

void ptx_note(ptx_builder *b, const char *format, ...)
{
    char words[LONGEST_LINE - sizeof "\t// \n"];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    line l = open_line(b, b->depth);
    put(&l, "\t// ");
    put(&l, words);
    put(&l, "\n");
    close_line(&l);
}

/* ---- Scopes ---- */

void write_jump(ptx_builder *b, reg condition, const ptx_scope *target)
{
    line l;
    begin(b, &l, b->depth, condition, "bra", " $L");
    put_decimal(&l, target->serial);
    finish(&l);
}

void write_label(ptx_builder *b, const ptx_scope *s)
{
    line l = open_line(b, b->depth);
    put(&l, "$L");
    put_decimal(&l, s->serial);
    put(&l, ":\n");
    close_line(&l);
}

void write_scope(ptx_builder *b, const ptx_scope *s)
{
    if (s->first)
        attach(&b->scopes[b->depth], s->first, s->last);
}

void ptx_write_entry(const ptx_builder *b, const char *name, int threads, text *out)
{
    text_printf(out, "\n.visible .entry %s(", name);
    for (uint32_t i = 0; i < b->parameters.count; i++)
        text_printf(out, "%s\n\t.param %s param%u", i ? "," : "",
                    types[b->parameters.at[i]].declared, i);
    for (uint32_t i = 0; i < b->tensor_maps.count; i++)
        text_printf(out, ",\n\t.param .align 64 .b8 map%u[%d]", i, PTX_TENSOR_MAP_BYTES);
    /* Asking for one block lets the assembler take the registers that it needs, and not spill. */
    text_printf(out, ")\n.maxntid %d, 1, 1\n.minnctapersm %d\n{\n", threads, b->resident_blocks);
    for (size_t type = 0; type < COUNT_OF(types); type++)
        if (b->register_counts[type])
            text_printf(out, "\t.reg %s %s<%u>;\n", types[type].declared, types[type].prefix,
                        b->register_counts[type]);
    for (uint32_t i = 0; i < b->shared_bytes.count; i++)
        text_printf(out, "\t.shared .align %d .b8 shared%u[%" PRId64 "];\n", PTX_VECTOR_BYTES, i,
                    b->shared_bytes.at[i]);
    for (const struct ptx_piece *piece = b->scopes[0].first; piece; piece = piece->next)
        text_append(out, piece->text, piece->length);
    text_put(out, "\tret;\n}\n");
}
