/* The attention skeleton, in each of its tiles: simulated, and assembled. */
#include <inttypes.h>
#include <stdio.h>

#include "ptx/ptx.h"
#include "tests/ptx/assembler.h"
#include "tests/ptx/shapes.h"
#include "tests/ptx/simulator.h"
#include "tests/ptx/traffic.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

TEST(random_attentions_give_the_references_results)
{
    for (int i = 0; i < seeds_chosen(sample_or_soak(16, 600)); i++) {
        const sim_controls *sim = simulate(75);
        trial *t = random_attention(seed_chosen(i));
        assert_true(trial_agrees(t, PLAIT_COMPILE(.device = "cuda", .separate_buffers = true)));
        trial_free(t);
        assert_int_equal(traffic_so_far(sim).multiplying.bank_conflicts, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_attentions_give_the_references_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
