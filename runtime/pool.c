/* A run ends when its tasks are done, not when every thread has turned up. A thread that is asleep
 * or has lost its core therefore holds nothing up: the others take its share. */
#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/host.h"

enum {
    APART = 128, /* bytes between what different threads write: lines are fetched in pairs */
    PAUSES_PER_YIELD = 256,
    /* Long enough to bridge a run of serial kernels, or the gap between two steps. */
    SPIN_NANOSECONDS = 1000 * 1000,
    CROWDED_SPIN_NANOSECONDS = 50 * 1000,
};

/* A number that only grows, and that threads can wait for. */
typedef struct {
    alignas(APART) _Atomic uint64_t value;
    _Atomic int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t grown;
} counter;

#define IDLE_COUNTER                                                                               \
    ((counter){.lock = PTHREAD_MUTEX_INITIALIZER, .grown = PTHREAD_COND_INITIALIZER})

typedef struct {
    /* The unclaimed tasks of its share: the first in the low half, the end in the high half. */
    alignas(APART) _Atomic uint64_t share;
    pool *pool;
    pthread_t id;
} worker;

struct pool {
    const plait_allocator *allocator;
    int size, started;
    bool crowded; /* there are more threads than cores */
    _Atomic bool closing;
    counter runs, done;

    /* Others read these only while they hold a task, which keeps the run from ending. */
    alignas(APART) pool_task *task;
    const void *context;

    worker workers[];
};

/* ---- The processor ---- */

#if defined(__SSE2__)
static const float_mode task_mode = 0x9fc0; /* MXCSR: FTZ, DAZ and every exception masked */

static float_mode swap_float_mode(float_mode mode)
{
    const float_mode previous = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr((unsigned)mode);
    return previous;
}

static void pause_briefly(void)
{
    __builtin_ia32_pause();
}
#elif defined(__aarch64__)
static const float_mode task_mode = 1 << 24; /* FPCR: FZ */

static float_mode swap_float_mode(float_mode mode)
{
    float_mode previous;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(previous) : "r"(mode) : "memory");
    return previous;
}

static void pause_briefly(void)
{
    __asm__ volatile("isb");
}
#else
static const float_mode task_mode = 0; /* whatever the processor's default is */

static float_mode swap_float_mode(float_mode mode)
{
    return mode;
}

static void pause_briefly(void)
{
}
#endif

float_mode float_mode_enter(void)
{
    return swap_float_mode(task_mode);
}

void float_mode_restore(float_mode previous)
{
    swap_float_mode(previous);
}

/* ---- Waiting ---- */

static void counter_add(counter *c, uint64_t amount)
{
    /* A sleeper counts itself and then checks the value; here it is the other way round. Both are
     * sequentially consistent, so one of the two sees the other. */
    c->value += amount;
    if (c->sleepers) {
        pthread_mutex_lock(&c->lock);
        pthread_mutex_unlock(&c->lock);
        pthread_cond_broadcast(&c->grown);
    }
}

static bool spin_until(const pool *p, counter *c, uint64_t goal)
{
    for (int64_t deadline = 0;; sched_yield()) {
        for (int i = p->crowded ? 1 : PAUSES_PER_YIELD; i > 0; i--, pause_briefly())
            if (c->value >= goal)
                return true;
        const int64_t now = host_nanoseconds();
        if (!deadline)
            deadline = now + (p->crowded ? CROWDED_SPIN_NANOSECONDS : SPIN_NANOSECONDS);
        if (now > deadline)
            return false;
    }
}

static void counter_await(const pool *p, counter *c, uint64_t goal)
{
    if (spin_until(p, c, goal))
        return;
    pthread_mutex_lock(&c->lock);
    c->sleepers++;
    while (c->value < goal)
        pthread_cond_wait(&c->grown, &c->lock);
    c->sleepers--;
    pthread_mutex_unlock(&c->lock);
}

/* ---- Sharing out tasks ---- */

/* The owner works from the front of a share and helpers from the back. */
static bool claim(worker *owner, bool own, uint32_t *task)
{
    uint64_t share = owner->share;
    for (;;) {
        const uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first == end)
            return false;
        *task = own ? first : end - 1;
        const uint64_t rest = own ? share + 1 : share - (UINT64_C(1) << 32);
        if (atomic_compare_exchange_weak(&owner->share, &share, rest))
            return true;
    }
}

static void take_part(pool *p, int thread)
{
    uint64_t done = 0;
    for (int i = 0; i < p->size; i++)
        for (uint32_t task; claim(&p->workers[(thread + i) % p->size], i == 0, &task); done++)
            p->task(p->context, task, thread);
    if (done)
        counter_add(&p->done, done);
}

void pool_run(pool *p, pool_task *task, const void *context, uint32_t count)
{
    const uint64_t goal = p->done.value + count, size = (uint64_t)p->size;
    p->task = task;
    p->context = context;
    for (uint64_t i = 0; i < size; i++) {
        const uint64_t first = (count * i + size - 1) / size;
        const uint64_t end = (count * (i + 1) + size - 1) / size;
        atomic_store_explicit(&p->workers[i].share, first | end << 32, memory_order_release);
    }
    counter_add(&p->runs, 1);
    take_part(p, 0);
    counter_await(p, &p->done, goal);
}

static void *serve(void *argument)
{
    const worker *self = argument;
    pool *p = self->pool;
    float_mode_enter();
    for (uint64_t seen = 0;;) {
        counter_await(p, &p->runs, seen + 1);
        seen = p->runs.value;
        if (p->closing)
            return NULL;
        take_part(p, (int)(self - p->workers));
    }
}

/* ---- Life ---- */

static int start_workers(pool *p)
{
    /* They inherit this mask, which leaves the program's signals to the program's threads. */
    sigset_t blocked, previous;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);

    int error = 0;
    for (; p->started < p->size; p->started++) {
        worker *next = &p->workers[p->started];
        next->pool = p;
        if ((error = pthread_create(&next->id, NULL, serve, next)))
            break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

static size_t pool_bytes(int threads)
{
    return sizeof(pool) + (size_t)threads * sizeof(worker);
}

plait_status pool_new(int threads, const plait_allocator *allocator, pool **result)
{
    pool *p = *result = plait_allocate(allocator, pool_bytes(threads), alignof(pool));
    if (!p)
        return plait_fail(PLAIT_E_MEMORY, "no memory for a pool of %d threads", threads);
    p->allocator = allocator;
    p->size = threads;
    p->started = 1;
    p->crowded = threads > host_cores();
    p->runs = IDLE_COUNTER;
    p->done = IDLE_COUNTER;

    const int error = start_workers(p);
    if (!error)
        return PLAIT_OK;
    const int failed = p->started + 1;
    pool_free(p);
    *result = NULL;
    return plait_fail(PLAIT_E_LIMIT, "cannot start thread %d of %d: %s; ask for fewer threads",
                      failed, threads, strerror(error));
}

void pool_free(pool *p)
{
    if (!p)
        return;
    p->closing = true;
    counter_add(&p->runs, 1);
    for (int i = 1; i < p->started; i++)
        pthread_join(p->workers[i].id, NULL);
    plait_release(p->allocator, p, pool_bytes(p->size));
}
