/* The emitted text, executed by the simulated driver, gives the reference's results. */
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

static const int cards[] = {90, 75, 80, 120};

typedef struct {
    int sm;
    const plait_compile_options *options;
} setting;

static bool agrees(trial *t, const void *context)
{
    const setting *s = context;
    simulate(s->sm)->seed(t->seed);
    return trial_agrees(t, s->options);
}

#define ON_CARD(sm, ...) (&(setting){sm, PLAIT_COMPILE(.device = "cuda", __VA_ARGS__)})

/* The first card gets every case. The others share them out, unless this is a soak. Separate
 * buffers show stray accesses, and one arena shows memory that is reused too soon. */
static void check_card(void **state)
{
    const int *sm = *state, turn = (int)(sm - cards);
    const setting *fused = ON_CARD(*sm, .separate_buffers = true);
    const setting *unfused = ON_CARD(*sm, .fuse = false, .streams = PLAIT_MAX_STREAMS);
    const setting *streamed = ON_CARD(*sm, .launch = PLAIT_LAUNCH_STREAMS);
    assert_cases_pass(agrees, fused, PLAIT_F32, turn, sample_or_soak(turn ? 3 : 1, 1));
    assert_cases_pass(agrees, streamed, PLAIT_F64, turn, sample_or_soak(4, 1));
    assert_cases_pass(agrees, unfused, PLAIT_F32, turn, sample_or_soak(8, 1));

    const int graphs = sample_or_soak(24, 1000), first = 10000 * turn;
    assert_random_graphs_pass(agrees, fused, first, graphs);
    assert_random_graphs_pass(agrees, unfused, first, graphs / 4);
    assert_random_graphs_pass(agrees, streamed, first + graphs, graphs / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        {"sm_90", check_card, .initial_state = (void *)&cards[0]},
        {"sm_75", check_card, .initial_state = (void *)&cards[1]},
        {"sm_80", check_card, .initial_state = (void *)&cards[2]},
        {"sm_120", check_card, .initial_state = (void *)&cards[3]},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
