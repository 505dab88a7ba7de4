/* Loops and branches, and the registers that carry values round and out of them. */
#include "ptx/syntax.h"

static ptx_scope *open_scope(ptx_builder *b, int floor, int64_t trips)
{
    ptx_scope *s = &b->scopes[++b->depth];
    s->first = s->last = NULL;
    s->serial = ++b->scope_count;
    s->floor = floor;
    s->trips = trips;
    return s;
}

reg ptx_loop(ptx_builder *b, int64_t trips)
{
    ptx_scope *s = open_scope(b, b->scopes[b->depth].floor, trips);
    s->control = trips == 1 ? ptx_integer(PLAIT_I32, 0)
                            : ptx_fresh(b, trips > INT32_MAX ? PLAIT_I64 : PLAIT_I32);
    return s->control;
}

void ptx_if(ptx_builder *b, reg condition)
{
    const reg skip = ptx_not(b, condition);
    open_scope(b, b->depth + 1, 0)->control = skip;
}

reg ptx_poll(ptx_builder *b)
{
    ptx_scope *s = open_scope(b, b->scopes[b->depth].floor, -1);
    return s->control = ptx_fresh(b, PLAIT_BOOL);
}

static void place_loop(ptx_builder *b, const ptx_scope *s)
{
    const reg counter = s->control, again = ptx_fresh(b, PLAIT_BOOL);
    const plait_dtype type = counter.type;
    write_move(b, b->depth, counter, ptx_integer(type, 0));
    write_label(b, s);
    write_scope(b, s);
    write_instruction(b, b->depth, "add", ptx_suffix(type), 3,
                      (reg[]){counter, counter, ptx_integer(type, 1)});
    write_instruction(b, b->depth, "setp.lt", ptx_suffix(type), 3,
                      (reg[]){again, counter, ptx_integer(type, s->trips)});
    write_jump(b, again, s);
}

static void place_poll(ptx_builder *b, const ptx_scope *s)
{
    const reg again = ptx_fresh(b, PLAIT_BOOL);
    write_label(b, s);
    write_scope(b, s);
    write_instruction(b, b->depth, "not", ".pred", 2, (reg[]){again, s->control});
    write_jump(b, again, s);
}

/* A scope joins its parent only now, after all that was hoisted out of it. */
void ptx_end(ptx_builder *b)
{
    const ptx_scope *s = &b->scopes[b->depth--];
    if (s->control.constant) {
        if (!s->control.bits) /* one trip, or never skipped */
            write_scope(b, s);
    } else if (s->trips < 0) {
        place_poll(b, s);
    } else if (s->trips) {
        place_loop(b, s);
    } else {
        write_jump(b, s->control, s);
        write_scope(b, s);
        write_label(b, s);
    }
}

void ptx_barrier(ptx_builder *b)
{
    if (b->barrier_threads)
        ptx_emit(b, ptx_truth(true), "bar.sync %d, %d", b->barrier, b->barrier_threads);
    else
        ptx_emit(b, ptx_truth(true), "bar.sync 0");
}

/* ---- Variables ---- */

reg ptx_variable(ptx_builder *b, reg initial)
{
    reg variable = ptx_fresh(b, initial.type);
    write_move(b, b->depth, variable, initial);
    variable.depth++; /* so that its uses stay inside the loop */
    return variable;
}

reg ptx_outcome(ptx_builder *b, plait_dtype type)
{
    if (is_half(type))
        return ptx_half(type, ptx_outcome(b, PLAIT_F32), PTX_UNROUNDED);
    const reg outcome = ptx_fresh(b, type);
    write_move(b, b->depth, outcome, ptx_integer(type, 0));
    return outcome;
}

void ptx_assign(ptx_builder *b, reg variable, reg x)
{
    if (is_half(variable.type))
        write_move(b, b->depth, ptx_unrounded(b, variable), ptx_unrounded(b, x));
    else
        write_move(b, b->depth, variable, x);
}

void ptx_accumulate(ptx_builder *b, reg sum, reg x, reg y)
{
    write_instruction(b, b->depth, "fma.rn", ptx_suffix(sum.type), 4, (reg[]){sum, x, y, sum});
}
