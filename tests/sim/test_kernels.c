/* What a kernel can do wrong, and the near misses that are right. */
#include "tests/sim/rig/rig.h"

enum { BLOCKS = 2, THREADS = 64, WORDS = BLOCKS * THREADS };

typedef struct {
    const char *name, *body;
    CUresult error;
    const char *words;
} trial;

#define FAILS CUDA_ERROR_LAUNCH_FAILED
#define FILL "st.shared.u32 [%r2], %r0; "
#define BARRIER "bar.sync 0; "
#define WARP_BARRIER "bar.warp.sync -1; "
/* Puts in %r3 the address of the shared word of thread %r0 ^ distance. */
#define PARTNER(distance)                                                                          \
    "xor.b32 %r3, %r0, " #distance "; mov.u32 %r4, s; mad.lo.u32 %r3, %r3, 4, %r4; "
#define PEEK "ld.shared.u32 %r5, [%r3]; "
#define REFILL "st.shared.u32 [%r2], 999; "
#define FIRST(count) "setp.lt.u32 %p0, %r0, " #count "; "

static const trial trials[] = {
    {"a copy", "ld.global.u32 %r3, [%rd3]; st.global.u32 [%rd2], %r3;", CUDA_SUCCESS, ""},
    {"a write past the end", "st.global.u32 [%rd2+4], %r0;", CUDA_ERROR_ILLEGAL_ADDRESS,
     "offset 512 of an allocation of 512 bytes"},
    {"a read before the start", "ld.global.u32 %r3, [%rd3+-4];", CUDA_ERROR_ILLEGAL_ADDRESS,
     "k: line 10, block (0,0,0), thread 0: global read of 4 bytes"},
    {"an address added in 32 bits",
     "mov.b64 {%r3, %r4}, %rd1; add.u32 %r3, %r3, 256; mov.b64 %rd4, {%r3, %r4}; ld.global.u32 "
     "%r5, [%rd4];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "out of range"},
    {"a misaligned vector", "ld.global.v2.u32 {%r3, %r4}, [%rd1+4];", CUDA_ERROR_MISALIGNED_ADDRESS,
     "misaligned"},
    {"a misaligned shared word", "st.shared.u32 [%r2+2], %r0;", CUDA_ERROR_MISALIGNED_ADDRESS,
     "shared write"},
    {"an underaligned shared array", ".shared .align 4 .b8 t[64]; st.shared.u64 [t], %rd0;",
     CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned"},
    {"a shared write past the end", "st.shared.u32 [%r2+772], %r0;", CUDA_ERROR_ILLEGAL_ADDRESS,
     "thread 63"},
    {"a shared write at the end", "st.shared.u32 [%r2+768], %r0;", CUDA_SUCCESS, ""},
    {"a shared address used as global", "mov.u64 %rd4, s; st.u32 [%rd4], %r0;",
     CUDA_ERROR_ILLEGAL_ADDRESS, "out of range"},
    {"a local write past the end", ".local .align 4 .b8 l[8]; st.local.u32 [l+8], %r0;",
     CUDA_ERROR_ILLEGAL_ADDRESS, "local write"},
    {"a parameter past the end", "ld.param.u32 %r3, [in+8];", CUDA_ERROR_ILLEGAL_ADDRESS,
     "parameter read"},

    {"an unwritten register", "add.u32 %r3, %r4, 1;", FAILS, "unwritten register %r4"},
    {"a register written under a guard",
     FIRST(63) "@%p0 mov.u32 %r3, 1; st.global.u32 [%rd2], %r3;", FAILS,
     "thread 63: read of the unwritten register %r3"},
    {"an unwritten guard", "@%p1 ret;", FAILS, "unwritten register %p1"},
    {"an unwritten register that is only moved", "mov.u32 %r3, %r4;", CUDA_SUCCESS, ""},
    {"an unwritten register moved and used", "mov.u32 %r3, %r4; add.u32 %r3, %r3, 1;", FAILS,
     "unwritten register %r3"},
    {"an unwritten register not selected",
     FIRST(9) "@%p0 mov.u32 %r3, 1; selp.u32 %r4, %r3, 0, %p0; st.global.u32 [%rd2], %r4;",
     CUDA_SUCCESS, ""},
    {"an unwritten register selected",
     FIRST(9) "selp.u32 %r4, %r3, 0, %p0; st.global.u32 [%rd2], %r4;", FAILS,
     "unwritten register %r4"},
    {"a shuffle from a thread that left",
     FIRST(48) "@!%p0 ret; shfl.sync.bfly.b32 %r3, %r0, 16, 31, -1; st.global.u32 [%rd2], %r3;",
     FAILS, "unwritten register %r3"},
    {"unwritten global memory", "ld.global.u32 %r3, [%rd2];", FAILS, "unwritten memory"},
    {"a partly written word", "st.global.u16 [%rd2], %r0; ld.global.u32 %r3, [%rd2];", FAILS,
     "unwritten memory"},
    {"unwritten shared memory", BARRIER "ld.shared.u32 %r3, [%r2];", FAILS, "unwritten memory"},
    {"another block's shared memory",
     "setp.lt.u32 %p0, %r1, 64; @%p0 " FILL BARRIER "ld.shared.u32 %r3, [%r2];", FAILS,
     "unwritten memory"},
    {"unwritten local memory",
     ".local .align 4 .b8 l[8]; st.local.u32 [l], %r0; ld.local.u32 %r3, [l+4];", FAILS,
     "unwritten memory"},
    {"a stale read-only cache", "st.global.u32 [%rd3], %r0; ld.global.nc.u32 %r3, [%rd3];", FAILS,
     "ld.global.nc"},

    {"a read that races a write", FILL BARRIER PARTNER(32) REFILL PEEK, FAILS, "races"},
    {"a write that races a read", FILL BARRIER PARTNER(32) PEEK REFILL, FAILS, "races"},
    {"a race within a warp", FILL PARTNER(1) PEEK, FAILS, "races with thread"},
    {"a write that races a read in its warp", FILL BARRIER PARTNER(1) PEEK REFILL, FAILS,
     "another thread's read"},
    {"a write that races one of two reads",
     FILL BARRIER PARTNER(1) PEEK "ld.shared.u32 %r6, [%r2];" REFILL, FAILS,
     "another thread's read"},
    {"a shuffle taken for a barrier", FILL PARTNER(1) "shfl.sync.idx.b32 %r6, %r0, 0, 31, -1;" PEEK,
     FAILS, "races"},
    {"a warp's barrier between warps", FILL BARRIER PARTNER(32) PEEK WARP_BARRIER REFILL, FAILS,
     "races"},
    {"an arrival taken for a wait", FILL BARRIER PARTNER(32) REFILL "bar.arrive 1, 64;" PEEK, FAILS,
     "races"},
    {"different writes to one word", "st.shared.u32 [s], %r0;", FAILS, "another thread's write"},
    {"equal writes to one word", "st.shared.u32 [s], 5;", CUDA_SUCCESS, ""},
    {"a read among atomics",
     FILL BARRIER "atom.shared.add.u32 %r3, [s], 1; ld.shared.u32 %r4, [s];", FAILS, "atomic"},
    {"neighbouring bytes",
     "mov.u32 %r3, s; add.u32 %r3, %r3, %r0; st.shared.u8 [%r3], %r0;" BARRIER
     "ld.shared.u32 %r4, [s];",
     CUDA_SUCCESS, ""},
    {"exchanges between barriers", FILL BARRIER PARTNER(33) PEEK BARRIER REFILL, CUDA_SUCCESS, ""},
    {"exchanges between a warp's barriers", FILL WARP_BARRIER PARTNER(1) PEEK WARP_BARRIER REFILL,
     CUDA_SUCCESS, ""},
    {"blocks that write one word", FIRST(1) "@%p0 st.global.u32 [%rd0], %r1;", FAILS,
     "races with another block"},
    {"a read of another block's word", "st.global.u32 [%rd3], %r1; ld.global.u32 %r3, [%rd1];",
     FAILS, "races with another block"},
    {"lanes that write one word", "setp.lt.u32 %p0, %r1, 2; @%p0 st.global.u32 [%rd0], %r1;", FAILS,
     "another thread's write"},

    {"a barrier that a warp skips", FIRST(32) "@%p0 " BARRIER, FAILS, "divergent barrier"},
    {"a barrier that lanes skip", FIRST(40) "@%p0 " BARRIER, FAILS, "thread 40 exited"},
    {"warps at two barriers", FIRST(32) "@%p0 " BARRIER "\n@!%p0 " BARRIER, FAILS,
     "other threads are at line"},
    {"lanes at two barriers", FIRST(5) "@%p0 " BARRIER "\n@!%p0 " BARRIER, FAILS,
     "divergent barrier"},
    {"a barrier for too many", "bar.sync 1, 96;", FAILS, "divergent barrier"},
    {"an unaligned barrier after exits", FIRST(20) "@!%p0 ret; barrier.sync 0;", CUDA_SUCCESS, ""},
    {"a barrier after paths that cross",
     FIRST(7) "@%p0 bra late; back: " BARRIER "ret; late: bra back;", CUDA_SUCCESS, ""},
    {"a shuffle in half a warp", FIRST(16) "@%p0 shfl.sync.bfly.b32 %r3, %r0, 1, 31, -1;" BARRIER,
     FAILS, "divergent"},
    {"a mask without its thread", "shfl.sync.bfly.b32 %r3, %r0, 1, 31, 0xffff;", FAILS,
     "leaves this thread out"},
    {"a uniform branch that is not", FIRST(3) "@%p0 bra.uni end; end:", FAILS, "bra.uni"},
    {"a trap", "trap;", FAILS, "trap"},
    {"an endless loop", "again: bra again;", CUDA_ERROR_LAUNCH_TIMEOUT, "still running"},
};

static void verdict_holds_for_every_schedule(void **state)
{
    const trial *t = *state;
    for (int seed = 0; seed < sample_or_soak(6, 100); seed++) {
        start("SEED=%d STEPS=100000", seed);
        const CUdeviceptr out = allocate(4 * WORDS), in = upload((int[WORDS]){0}, 4 * WORDS);
        ok(launch(kernel(t->body), BLOCKS, THREADS, NULL, out, in));
        assert_cuda(cuCtxSynchronize(), t->error, t->words);
        assert_int_equal(plait_sim.totals().faults, t->error != CUDA_SUCCESS);
    }
}

int main(void)
{
    struct CMUnitTest tests[LENGTH(trials)];
    for (size_t i = 0; i < LENGTH(trials); i++)
        tests[i] = (struct CMUnitTest){trials[i].name, verdict_holds_for_every_schedule,
                                       .initial_state = (void *)&trials[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
