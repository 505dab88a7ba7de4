/* Fails each allocation in turn, from building a graph to dumping its plan. Under
 * AddressSanitizer this also shows that nothing leaks on the way out. */
#include "plait/plait.h"
#include "tests/support/check.h"

static int allocations_left = -1; /* until one fails; negative for never */

/* The linker sends calloc here: see memory.mk. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations_left >= 0 && !allocations_left-- ? NULL : __real_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static plait_graph *training_step(void)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor images = plait_input(g, "images", PLAIT_F32, PLAIT_SHAPE(64, 3, 16, 16));
    const plait_tensor w = plait_state(plait_scope_new(g, "conv"), "weight", PLAIT_F32,
                                       PLAIT_SHAPE(3, 3, 3, 3), PLAIT_STATE(.parameter = true));
    plait_tensor x = images, dw;
    for (int layer = 0; layer < 3; layer++) {
        x = plait_conv2d(x, w, NULL);
        x = plait_tanh(plait_div(x, plait_variance(x, PLAIT_AXES(0, 2, 3))));
    }
    plait_grad(x, &w, 1, &dw);
    plait_assign(w, plait_sub(w, dw));
    plait_output(x, "features");
    return g;
}

static plait_status plan_and_dump(const char *device)
{
    plait_graph *g = training_step();
    plait_plan *compiled;
    const char *dump;
    plait_status status = plait_compile(g, NULL, PLAIT_COMPILE(.device = device), &compiled);
    for (plait_format format = 0; !status && format <= PLAIT_FORMAT_DOT; format++)
        status = plait_plan_dump(compiled, format, &dump);
    plait_plan_free(compiled);
    plait_graph_free(g);
    return status;
}

static void assert_every_failure_is_reported(const char *device)
{
    for (int failing = 0;; failing++) {
        allocations_left = failing;
        const plait_status status = plan_and_dump(device);
        const bool failed = allocations_left < 0;
        allocations_left = -1;
        assert_status(status, failed ? PLAIT_E_MEMORY : PLAIT_OK, failed ? "memory" : NULL);
        if (!failed) {
            assert_true(failing > 20);
            return;
        }
    }
}

TEST(running_out_of_memory_is_a_named_error)
{
    assert_every_failure_is_reported("cpu");
    assert_every_failure_is_reported("sm_90");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(running_out_of_memory_is_a_named_error)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
