/* The thread pool. Tasks touch plain memory, so that ThreadSanitizer checks its ordering. */
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "runtime/pool.h"
#include "tests/support/check.h"
#include "tests/support/rng.h"

enum { MOST_THREADS = 9, MOST_TASKS = 64 };

static const int sizes[] = {1, 2, 5, MOST_THREADS};
enum { SIZES = sizeof sizes / sizeof *sizes };

static pool *new_pool(int threads)
{
    pool *p;
    assert_ok(pool_new(threads, NULL, &p));
    return p;
}

/* ---- Sharing out tasks ---- */

static int by_task[MOST_TASKS], by_thread[MOST_THREADS];

static void count_task(const void *context, uint32_t task, int thread)
{
    by_task[task] += *(const int *)context;
    by_thread[thread]++;
}

static void assert_each_runs_once(pool *p, int threads, uint32_t count, int mark)
{
    pool_run(p, count_task, &mark, count);
    for (uint32_t task = 0; task < MOST_TASKS; by_task[task++] = 0)
        assert_int_equal(by_task[task], task < count ? mark : 0);
    int total = 0;
    for (int thread = 0; thread < threads; by_thread[thread++] = 0)
        total += by_thread[thread];
    assert_int_equal(total, count);
}

TEST(every_task_runs_once)
{
    rng r = {1};
    for (const int *size = sizes; size < sizes + SIZES; size++) {
        pool *p = new_pool(*size);
        for (int run = 1; run <= sample_or_soak(3000, 200000); run++)
            assert_each_runs_once(p, *size, (uint32_t)rng_between(&r, 0, MOST_TASKS), run);
        pool_free(p);
    }
}

static uint64_t rings[2][MOST_TASKS];

static void advance_ring(const void *context, uint32_t task, int thread)
{
    (void)thread;
    const int from = *(const int *)context % 2;
    rings[!from][task] = 3 * rings[from][task] + rings[from][(task + 37) % MOST_TASKS] + task;
}

static uint64_t ring_after(int threads, int runs)
{
    pool *p = new_pool(threads);
    for (int i = 0; i < MOST_TASKS; i++)
        rings[0][i] = 1;
    for (int run = 0; run < runs; run++)
        pool_run(p, advance_ring, &run, MOST_TASKS);
    pool_free(p);
    return rings[runs % 2][0];
}

TEST(a_run_sees_all_that_the_last_one_wrote)
{
    const int runs = sample_or_soak(2000, 100000);
    const uint64_t alone = ring_after(1, runs);
    for (const int *size = sizes; size < sizes + SIZES; size++)
        assert_int_equal(ring_after(*size, runs), alone);
}

/* ---- Every thread at once ---- */

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 5L * 1000 * 1000}, NULL);
}

static _Atomic int arrived;
static bool findings[MOST_THREADS];

typedef struct {
    int threads;
    bool (*probe)(int thread);
} meeting;

/* No task ends before all have started, so each has a thread of its own. */
static void meet(const void *context, uint32_t task, int thread)
{
    (void)task;
    const meeting *m = context;
    for (arrived++; arrived < m->threads;)
        sched_yield();
    findings[thread] = m->probe(thread);
}

static void assert_on_every_thread(pool *p, int threads, bool probe(int thread))
{
    arrived = 0;
    pool_run(p, meet, &(meeting){threads, probe}, (uint32_t)threads);
    for (int thread = 0; thread < threads; findings[thread++] = false)
        assert_true(findings[thread]);
}

static bool keep_the_caller_waiting(int thread)
{
    if (thread)
        nap();
    return true;
}

TEST(sleepers_are_woken)
{
    for (const int *size = sizes; size < sizes + SIZES; size++) {
        pool *p = new_pool(*size);
        for (int round = 0; round < 4; round++, nap())
            assert_on_every_thread(p, *size, keep_the_caller_waiting);
        pool_free(p);
    }
}

static bool only_the_caller_takes_signals(int thread)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGUSR1) == (thread != 0) && !sigismember(&blocked, SIGSEGV);
}

TEST(signals_are_left_to_the_program)
{
    pool *p = new_pool(3);
    assert_on_every_thread(p, 3, only_the_caller_takes_signals);
    pool_free(p);
}

static bool flushes_denormals(void)
{
    volatile float least = FLT_MIN, half = least / 2;
    return half == 0;
}

static bool is_in_task_mode(int thread)
{
    (void)thread;
    volatile float one = 1, sum = one + FLT_EPSILON / 4;
    return flushes_denormals() && sum == 1;
}

TEST(the_float_mode_is_set_and_restored)
{
#if !defined(__SSE2__) && !defined(__aarch64__)
    skip();
#endif
    assert_int_equal(fesetround(FE_UPWARD), 0);
    pool *p = new_pool(3);
    const float_mode callers = float_mode_enter();
    assert_on_every_thread(p, 3, is_in_task_mode);
    float_mode_restore(callers);
    pool_free(p);
    volatile float one = 1, sum = one + FLT_EPSILON / 4;
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_true(sum > 1);
    assert_false(flushes_denormals());
}

TEST(a_pool_may_end_at_any_time)
{
    for (int round = 0; round < sample_or_soak(100, 5000); round++) {
        pool *p = new_pool(3);
        if (round % 2)
            assert_each_runs_once(p, 3, 2, round);
        pool_free(p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(a_run_sees_all_that_the_last_one_wrote),
        cmocka_unit_test(sleepers_are_woken),
        cmocka_unit_test(signals_are_left_to_the_program),
        cmocka_unit_test(the_float_mode_is_set_and_restored),
        cmocka_unit_test(a_pool_may_end_at_any_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
