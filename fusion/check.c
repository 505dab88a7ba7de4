/* The plan checker, as a list of checks. It replays the launches to learn who really reads and
 * writes each buffer, and holds that against the schedule, the graph's results and the arena. */
#include "fusion/check.h"

#include <stdio.h>

_Noreturn void check_fault(checker *c, const char *format, ...)
{
    text message = {.memory = &c->memory};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    c->status = plait_fail(PLAIT_E_INTERNAL, "faulty plan: %s: %s", c->place, message.data);
    longjmp(*c->memory.escape, 1);
}

void check_look_at(checker *c, const char *what, uint32_t number)
{
    (void)snprintf(c->place, sizeof c->place, "%s %u", what, number);
}

/* Apart from plan_check, since a longjmp may lose the locals of the function that called setjmp. */
static void check_all(checker *c, jmp_buf escape)
{
    if (setjmp(escape))
        return;
    for (uint32_t i = 0; i < c->plan->kernels.count; i++) {
        check_look_at(c, "code", i);
        check_kernel(c, &c->plan->kernels.at[i]);
    }
    check_buffers(c);
    check_order(c);
    history *histories = replay_launches(c);
    check_collectives(c);
    check_results(c, histories);
    check_setup(c, histories);
    check_lifetimes(c, histories);
    check_overlaps(c, histories);
    c->status = PLAIT_OK;
}

plait_status plan_check(const plan *p)
{
    jmp_buf escape;
    checker c = {.plan = p,
                 .memory = {.escape = &escape, .allocator = p->memory.allocator},
                 .status = PLAIT_E_MEMORY};
    check_all(&c, escape);
    arena_free(&c.memory);
    if (c.status == PLAIT_E_MEMORY)
        return plait_fail(PLAIT_E_MEMORY, "out of memory while checking the plan");
    return c.status;
}
