/* Work that only one side of a `where` needs is jumped over, on both back ends. */
#include <string.h>

#include "cpu/cpu.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

enum { SAMPLES = 4 };

#define ON(name, ...) PLAIT_COMPILE(.device = (name), __VA_ARGS__)

/* bool [SAMPLES, 1, 1], with a bit of `bits` for each. */
static plait_tensor flags(trial *t, unsigned bits)
{
    const bool each[SAMPLES] = {bits & 1, bits & 2, bits & 4, bits & 8};
    return trial_data(t, PLAIT_BOOL, PLAIT_SHAPE(SAMPLES, 1, 1), each);
}

static plait_tensor costly(plait_tensor x)
{
    return plait_tanh(plait_sqrt(plait_abs(x)));
}

static plait_tensor sometimes(plait_tensor wanted, plait_tensor x)
{
    return plait_where(wanted, costly(x), x);
}

static void declare_tangle(trial *t, int64_t rows, int64_t columns)
{
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(SAMPLES, rows, columns));
    const plait_tensor a = flags(t, 0x5), b = flags(t, 0x3);
    const plait_tensor shared = plait_exp(x);
    trial_keep(t, sometimes(a, sometimes(b, sometimes(a, x))));
    trial_keep(t, plait_where(a, plait_add(shared, sometimes(b, x)), plait_sin(x)));
    trial_keep(t, plait_where(a, plait_neg(shared), x));
    trial_keep(t, plait_where(b, x, plait_cos(plait_flip(x, 2))));
}

/* What a branch gave in one sweep is not to be trusted in the next. */
static void declare_sweeps(trial *t, int64_t rows, int64_t columns, int axis)
{
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(SAMPLES, rows, columns)), y = costly(x);
    const plait_tensor peak = plait_reduce_max(plait_where(flags(t, 0x6), y, x), PLAIT_AXES(axis));
    trial_keep(t, plait_sub(y, peak));
}

/* Unfused, each operation has a kernel to itself, and there is nothing to jump over. */
static void assert_no_bit_changes(trial *t)
{
    simulate(90);
    const outcome plain = outcome_of(t, ON("cuda", .fuse = false));
    const outcome gpu = outcome_of(t, ON("cuda")), cpu = outcome_of(t, ON("cpu"));
    assert_true(outcomes_identical(t, &gpu, &plain));
    assert_true(outcomes_identical(t, &cpu, &plain));
    trial_free(t);
}

TEST(branches_change_no_bit)
{
    trial *t = trial_new("tangle", PLAIT_F32, 1);
    declare_tangle(t, 5, 37); /* so a vector is cut short, and a warp spans two samples */
    assert_no_bit_changes(t);

    t = trial_new("sweeps", PLAIT_F64, 1);
    declare_sweeps(t, 3, 70, 2);
    declare_sweeps(t, 9, 40, 1);
    assert_no_bit_changes(t);
}

static trial *guarded_work(unsigned bits)
{
    trial *t = trial_new("guarded", PLAIT_F32, 1);
    trial_keep(t, sometimes(flags(t, bits), trial_input(t, PLAIT_SHAPE(SAMPLES, 16, 64))));
    return t;
}

static double instructions_for(unsigned bits)
{
    const sim_controls *sim = simulate(90);
    trial *t = guarded_work(bits);
    assert_true(trial_agrees(t, ON("cuda")));
    trial_free(t);
    return (double)sim->profile(0)->thread_instructions;
}

TEST(a_gpu_works_only_for_the_samples_that_want_it)
{
    const double none = instructions_for(0), all = instructions_for(0xf);
    assert_true(none < all / 3);
    assert_near(instructions_for(0x2), none + (all - none) / SAMPLES, 1);
}

TEST(the_cpus_costly_work_lies_inside_the_branch)
{
    trial *t = guarded_work(0);
    const kernel_target target = cpu_target();
    plan *p = trial_plan(t, &target, true);
    const char *code = cpu_emit(&t->memory, cpu_host_isa(), 1, p->kernels.at, "k").source;
    const char *start = strstr(code, "if (v"), *root = strstr(code, "sqrt_");
    assert_true(start && root > start && !memchr(start, '}', (size_t)(root - start)));
    plan_free(p);
    trial_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branches_change_no_bit),
        cmocka_unit_test(a_gpu_works_only_for_the_samples_that_want_it),
        cmocka_unit_test(the_cpus_costly_work_lies_inside_the_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
