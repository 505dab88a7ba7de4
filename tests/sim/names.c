/* Scoped names, and the rows and addresses that they get when first used. */
#include "tests/sim/parser.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unused bytes between shared variables, so that running off the end of one is seen. */
enum { SHARED_GAP = 256 };

static const struct {
    const char *name;
    preset_kind kind;
    uint64_t value;
} specials[] = {
    {"%tid.x", THREAD_ID, 0},
    {"%tid.y", THREAD_ID, 1},
    {"%tid.z", THREAD_ID, 2},
    {"%ntid.x", BLOCK_SIZE, 0},
    {"%ntid.y", BLOCK_SIZE, 1},
    {"%ntid.z", BLOCK_SIZE, 2},
    {"%ctaid.x", BLOCK_ID, 0},
    {"%ctaid.y", BLOCK_ID, 1},
    {"%ctaid.z", BLOCK_ID, 2},
    {"%nctaid.x", GRID_SIZE, 0},
    {"%nctaid.y", GRID_SIZE, 1},
    {"%nctaid.z", GRID_SIZE, 2},
    {"%laneid", LANE_ID, 0},
    {"%warpid", WARP_ID, 0},
    {"%lanemask_lt", LANE_MASK, LESS},
    {"%lanemask_le", LANE_MASK, LESS | EQUAL},
    {"%lanemask_eq", LANE_MASK, EQUAL},
    {"%lanemask_ge", LANE_MASK, GREATER | EQUAL},
    {"%lanemask_gt", LANE_MASK, GREATER},
    {"%dynamic_smem_size", DYNAMIC_SHARED_SIZE, 0},
    {"WARP_SZ", CONSTANT, 32},
};

static bool is_built_in(const char *name)
{
    static const char *const others[] = {"%tid",  "%ntid",  "%ctaid",  "%nctaid", "%nwarpid",
                                         "%smid", "%nsmid", "%gridid", "%clock",  "%clock64"};
    for (size_t i = 0; i < COUNT(specials); i++)
        if (!strcmp(name, specials[i].name))
            return true;
    for (size_t i = 0; i < COUNT(others); i++)
        if (!strcmp(name, others[i]))
            return true;
    return false;
}

void open_scope(parser *p)
{
    PUSH(p->outer_scopes, p->scope);
    p->scope = p->outer_scopes.count - 1;
}

static symbol **bucket(parser *p, const char *name, size_t scope)
{
    uint64_t hash = scope;
    while (*name)
        hash = hash * 131 + (unsigned char)*name++;
    return &p->names[scramble(hash) % NAME_BUCKETS];
}

static symbol *find(parser *p, const char *name, size_t scope)
{
    symbol *s = *bucket(p, name, scope);
    while (s && (s->scope != scope || strcmp(s->name, name) != 0))
        s = s->next;
    return s;
}

static symbol *add(parser *p, const char *name, size_t scope, symbol_kind what)
{
    const size_t bytes = strlen(name) + 1;
    symbol **first = bucket(p, name, scope), *s = zeroed(1, sizeof *s + bytes);
    *s = (symbol){.next = *first, .scope = scope, .kind = what};
    memcpy(s->name, name, bytes);
    return *first = s;
}

/* %r7 comes into being when it is first used, from the range that is declared as "%r<". */
static symbol *find_in_range(parser *p, const char *name, size_t scope)
{
    size_t stem = strlen(name);
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    char range_name[MAX_TOKEN + 1];
    snprintf(range_name, sizeof range_name, "%.*s<", (int)stem, name);
    const symbol *range = name[stem] ? find(p, range_name, scope) : NULL;
    if (!range || strtoull(name + stem, NULL, 10) >= range->value)
        return NULL;
    symbol *s = add(p, name, scope, REGISTER);
    s->type = range->type;
    return s;
}

symbol *declare(parser *p, const char *name, symbol_kind what)
{
    if (is_built_in(name))
        reject(p, "%s would hide the special register of that name", name);
    if (find(p, name, p->scope) || find_in_range(p, name, p->scope))
        reject(p, "%s is declared twice", name);
    return add(p, name, p->scope, what);
}

symbol *look_up(parser *p, const char *name, size_t scope)
{
    for (;; scope = p->outer_scopes.items[scope]) {
        symbol *s = find(p, name, scope);
        if (!s)
            s = find_in_range(p, name, scope);
        if (s || !scope)
            return s;
    }
}

static row new_row(parser *p, const char *name)
{
    PUSH(p->function->row_names, duplicate_text(name));
    return (row)p->function->row_names.count - 1;
}

static symbol *preset_named(parser *p, const char *name, preset_kind what, uint64_t value)
{
    symbol *s = find(p, name, p->function_scope);
    if (!s) {
        s = add(p, name, p->function_scope, PRESET);
        s->type = (type){UNSIGNED, 32};
        s->row = new_row(p, name);
        PUSH(p->function->presets, (preset){what, value, s->row});
    }
    return s;
}

row constant_row(parser *p, uint64_t value)
{
    char name[24];
    snprintf(name, sizeof name, "#%" PRIx64, value);
    return preset_named(p, name, CONSTANT, value)->row;
}

symbol *resolve(parser *p, const char *name)
{
    symbol *s = look_up(p, name, p->scope);
    for (size_t i = 0; !s && i < COUNT(specials); i++)
        if (!strcmp(name, specials[i].name))
            s = preset_named(p, name, specials[i].kind, specials[i].value);
    if (!s || s->kind == LABEL)
        reject(p, "unknown register or variable %s", name);
    return s;
}

uint32_t place_variable(parser *p, layout *in, const symbol *s, uint32_t gap)
{
    uint32_t start = (uint32_t)align_up(in->end + gap, s->alignment);
    if (gap) /* no better aligned than it asked to be */
        start |= s->alignment;
    if (s->size > (512 << 10) - in->end || start > 512 << 10)
        reject(p, "%s does not fit in its state space", s->name);
    PUSH(in->regions, (region){start, s->size});
    in->end = start + s->size;
    in->declared_bytes = (uint32_t)align_up(in->declared_bytes, s->alignment) + s->size;
    return start;
}

row row_of(parser *p, symbol *s)
{
    if (!s->row)
        s->row = new_row(p, s->name);
    return s->row;
}

row address_row(parser *p, symbol *s, int64_t offset)
{
    function *f = p->function;
    if (s->space == SHARED && !s->size) {
        char name[32];
        snprintf(name, sizeof name, "#dynamic%+" PRId64, offset);
        if (f->dynamic_alignment < s->alignment)
            f->dynamic_alignment = s->alignment;
        return preset_named(p, name, DYNAMIC_SHARED_START, (uint64_t)offset)->row;
    }
    if (s->space == SHARED && s->placed_in != f) {
        s->placed_in = f;
        s->value = place_variable(p, &f->shared, s, SHARED_GAP);
    }
    return constant_row(p, s->value + (uint64_t)offset);
}

void free_names(parser *p)
{
    for (size_t i = 0; i < NAME_BUCKETS; i++)
        for (symbol *s = p->names[i], *next; s; s = next) {
            next = s->next;
            free(s);
        }
    free(p->outer_scopes.items);
}
