#include "tests/ptx/forms/forcing.h"

#include <string.h>

#include "tests/ptx/shapes.h"
#include "tests/ptx/simulator.h"
#include "tests/support/plans.h"

static struct {
    ptx_form form;
    ptx_choice choice;
    int turn;
} forced;

/* Of the kernels that were written since this was cleared. */
static struct {
    int in_form, in_others, as_chosen;
} written;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(ptx_list_choices) __real_ptx_list_choices, __wrap_ptx_list_choices;

ptx_choices __wrap_ptx_list_choices(arena *memory, int sm, unsigned forms, const kernel *k)
{
    const ptx_choices all =
        __real_ptx_list_choices(memory, sm, forms & ((2U << forced.form) - 1), k);
    if (!all.count)
        return all;
    uint32_t count = 0, chosen = 0;
    while (count < all.count && all.at[count].form == all.at[0].form)
        count++;
    while (chosen < count && memcmp(&all.at[chosen], &forced.choice, sizeof forced.choice) != 0)
        chosen++;
    written.as_chosen += chosen < count;
    if (is_narrow(k->values.at[k->contract.b].dtype) ||
        !k->stores.count) /* not a bias's gradient */
        ++*(all.at[0].form == forced.form ? &written.in_form : &written.in_others);
    all.at[0] = all.at[chosen < count ? chosen : (uint32_t)forced.turn % count];
    return all;
}
/* NOLINTEND(bugprone-reserved-identifier) */

void force(const setting *s, ptx_choice choice, int turn)
{
    memset(&written, 0, sizeof written);
    forced = (__typeof__(forced)){s->form, choice, turn};
}

bool choice_was_taken(void)
{
    return written.as_chosen;
}

/* ---- Judging ---- */

/* The outcome is empty if the step fails. */
static outcome one_step(trial *t, const char *device)
{
    const bool simulated = strcmp(device, "cuda") == 0;
    plait_store *store = trial_store(t);
    plait_plan *compiled = trial_compile(
        t, store,
        PLAIT_COMPILE(.device = device, .separate_buffers = simulated, .trust_forms = true));
    outcome o = {0};
    if (!plait_plan_step(compiled) && !plait_plan_wait(compiled))
        outcome_record(&o, 0, t, store, read_from_plan, compiled);
    plait_plan_free(compiled);
    plait_store_free(store);
    return o;
}

const char *judge(const setting *s, trial *t, rounding how)
{
    const sim_controls *sim = simulate(s->sm);
    t->graph->precision = s->precision;
    const outcome expected = one_step(t, "reference"), actual = one_step(t, "cuda");
    if (how == ROUNDED_BEFORE)
        t->graph->precision = PLAIT_PRECISION_F32;
    const char *verdict = !actual.after[0].count                           ? sim->last_fault()
                          : !outcomes_close(t, &actual, &expected)         ? "wrong"
                          : traffic_so_far(sim).multiplying.bank_conflicts ? "conflicts"
                                                                           : "";
    trial_free(t);
    return verdict;
}

void assert_right(const setting *s, trial *t, rounding how)
{
    char name[sizeof t->name];
    memcpy(name, t->name, sizeof name);
    const char *verdict = judge(s, t, how);
    const ptx_choice *c = &forced.choice;
    if (*verdict)
        fail_with("%s, by %s in %s for sm_%d (turn %d, %d x %d x %d, %d stages, %d warps): %s",
                  name, ptx_form_name(s->form), plait_precision_name(s->precision), s->sm,
                  forced.turn, c->rows, c->columns, c->depth, c->stages, c->warps, verdict);
    if (!s->partial && (!written.in_form || written.in_others))
        fail_with("%s has a product that is not by %s", name, ptx_form_name(s->form));
}

ptx_choices choices_for(arena *memory, const setting *s, trial *t)
{
    t->graph->precision = s->precision;
    const kernel_target target = ptx_target(s->sm);
    plan *p = trial_plan(t, &target, true);
    ptx_choices all = {0}, own = {0};
    for (const kernel *k = p->kernels.at; k < p->kernels.at + p->kernels.count; k++)
        all = kernel_contracts(k) ? __real_ptx_list_choices(memory, s->sm, 1U << s->form, k) : all;
    for (uint32_t i = 0; i < all.count; i++)
        if (all.at[i].form == s->form)
            ARRAY_PUSH(memory, own, all.at[i]);
    plan_free(p);
    trial_free(t);
    assert_true(own.count || s->partial);
    return own;
}
