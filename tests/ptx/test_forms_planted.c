/* Faults planted in the text of the forms for tensor cores. The simulator must catch each. */
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/driver.h"
#include "tests/ptx/forms/forcing.h"
#include "tests/ptx/forms/trials.h"

/* Of 128 x 128 x 512, of 128 x 300 x 64, and of 128 x 128 x 576. */
typedef enum { IN_PRODUCT, IN_ATTENTION, IN_CONVOLUTION } victim;

typedef struct {
    setting setting;
    ptx_choice choice;
    victim in;
    const char *words, *replacement;
    bool last;          /* only the last place that has the words is changed */
    const char *caught; /* the simulator's words, or "wrong" or "conflicts" */
} fault;

#define MMA_PRODUCT                                                                                \
    {PTX_MMA, 80, PLAIT_PRECISION_BF16, false}, {PTX_MMA, 64, 64, 32, 3, 4}, IN_PRODUCT
#define MMA_ATTENTION                                                                              \
    {PTX_MMA, 80, PLAIT_PRECISION_F16, false}, {PTX_MMA, 64, 64, 32, 3, 4}, IN_ATTENTION
#define WGMMA                                                                                      \
    {                                                                                              \
        PTX_WGMMA, 90, PLAIT_PRECISION_BF16, false                                                 \
    }
#define WGMMA_PRODUCT WGMMA, {PTX_WGMMA, 128, 128, 64, 3, 4}, IN_PRODUCT
#define WGMMA_CONVOLUTION WGMMA, {PTX_WGMMA, 128, 128, 64, 3, 8}, IN_CONVOLUTION
#define WGMMA_ATTENTION WGMMA, {PTX_WGMMA, 128, 64, 64, 2, 8}, IN_ATTENTION

static const fault faults[] = {
    {MMA_PRODUCT, "ret;", "ret;", false, ""},
    {MMA_PRODUCT, ", 48;", ", 16;", true, "wrong"},         /* one reader's swizzle */
    {MMA_PRODUCT, ", 112;", ", 0;", false, "conflicts"},    /* everyone's */
    {MMA_PRODUCT, ", 16384;", ", 8192;", true, "cp.async"}, /* a ring that is a stage short */
    {MMA_PRODUCT, "wait_group 2", "wait_group 3", false, "cp.async"},
    {MMA_PRODUCT, "wait_group 1", "wait_group 2", false, "cp.async"},
    {MMA_PRODUCT, "cp.async.commit_group;", "", true, "cp.async"},
    {MMA_PRODUCT, "wait_group 1;\n\t\tbar.sync 0;", "wait_group 1;", false, "shared"},
    {MMA_PRODUCT, ".trans", "", true, "wrong"},
    {MMA_ATTENTION, "ret;", "ret;", false, ""},
    {MMA_ATTENTION, "wait_group 1", "wait_group 2", false, "cp.async"},
    {MMA_ATTENTION, "wait_group 1;\n\t\tbar.sync 0;", "wait_group 1;", false, "shared"},
    {MMA_ATTENTION, ", 2, 31, -1;", ", 0, 31, -1;", false, "wrong"}, /* a shuffle */

    {WGMMA_PRODUCT, "ret;", "ret;", false, ""},
    {WGMMA_PRODUCT, "1073741888;", "-2147483584;", true, "races"}, /* a descriptor's swizzle, */
    {WGMMA_PRODUCT, "1073741888;", "1073741856;", true, "wrong"},  /* its stride, */
    {WGMMA_PRODUCT, ", 33555456;", ", 16778240;", false, "wrong"}, /* its leading offset, */
    {WGMMA_PRODUCT, ", 65538;", ", 65536;", false, "wrong"},       /* and its address */
    {WGMMA_PRODUCT, ", 1, 1, 0, 1;", ", 1, 1, 1, 1;", true, "wrong"},
    {WGMMA_PRODUCT, ", 3;", ", 2;", true, "deadlock"}, /* the consumers have a stage too few */
    {WGMMA_PRODUCT, "], 4;", "], 3;", false,
     "too many arrivals"}, /* a stage is free a warp too soon */
    {WGMMA_PRODUCT, "], 32768;", "], 24576;", false,
     "too many arrivals"}, /* or full a box too soon */
    {WGMMA_PRODUCT, "aligned 1;", "aligned 2;", false, "still be running"},
    {WGMMA_PRODUCT, "wgmma.wait_group.sync.aligned 0;", "", false, "not been waited for"},
    {WGMMA_PRODUCT, "wgmma.commit_group.sync.aligned;", "", false, "still be running"},
    {WGMMA_PRODUCT, "wgmma.fence.sync.aligned;", "", false, "no wgmma.fence"},
    {WGMMA_PRODUCT, "bar.sync 0;", "", false, "mbarrier.init"},
    {WGMMA_PRODUCT, "aligned.u32 24;", "aligned.u32 40;", false, "deadlock"},
    {WGMMA_CONVOLUTION, "ret;", "ret;", false, ""},
    {WGMMA_CONVOLUTION, ", 112;", ", 48;", false, "wrong"}, /* the producer's swizzle */
    {WGMMA_CONVOLUTION, "fence.proxy.async.shared::cta;", "", true, "no fence.proxy.async"},
    {WGMMA_CONVOLUTION, "cp.async.mbarrier.arrive.noinc.shared::cta.b64",
     "mbarrier.arrive.shared::cta.b64 _,", false, "cp.async"},
    {WGMMA_CONVOLUTION, "aligned 0;\n\tbar.sync 1, 256;", "aligned 0;", false, "still be running"},
    {WGMMA_ATTENTION, "ret;", "ret;", false, ""},
    {WGMMA_ATTENTION, "wgmma.fence.sync.aligned;", "", true, "no wgmma.fence"},
    {WGMMA_ATTENTION, "wgmma.wait_group.sync.aligned 0;", "", true, "still be running"},
    {WGMMA_ATTENTION, ", 1, 1, 1, 1;", ", 0, 1, 1, 1;", true, "wrong"}, /* sums that start again */
};

static const fault *planted;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(gpu_load_module) __real_gpu_load_module, __wrap_gpu_load_module;

plait_status __wrap_gpu_load_module(const gpu *g, const char *ptx, cuda_module *module)
{
    const fault *f = planted;
    arena memory = {0};
    text edited = {.memory = &memory};
    assert_contains(ptx, f->words);
    for (const char *at; (at = strstr(ptx, f->words)); ptx = at + strlen(f->words)) {
        const bool spared = f->last && strstr(at + 1, f->words);
        text_printf(&edited, "%.*s%s", (int)(at - ptx), ptx, spared ? f->words : f->replacement);
    }
    text_put(&edited, ptx);
    const plait_status status = __real_gpu_load_module(g, edited.data, module);
    arena_free(&memory);
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static trial *victim_trial(victim in)
{
    if (in == IN_PRODUCT)
        return product_trial((sizes){1, 128, 128, 512}, 0, true);
    if (in == IN_ATTENTION)
        return attention_trial((sizes){1, 128, 64, 300}, 0, NULL);
    trial *t = new_trial("a convolution", (sizes){1, 128, 128, 576}, 0);
    const plait_tensor images = elements(t, PLAIT_SHAPE(1, 16, 8, 64), true);
    const plait_tensor filters = elements(t, PLAIT_SHAPE(128, 64, 3, 3), true);
    trial_keep_exact(t, plait_conv2d(plait_permute(images, PLAIT_AXES(0, 3, 1, 2)), filters,
                                     PLAIT_CONV(.padding = 1)));
    return t;
}

TEST(planted_faults_are_caught)
{
    for (const fault *f = faults; f < faults + COUNT_OF(faults); f++) {
        force(&f->setting, f->choice, 0);
        planted = f;
        setenv("PLAIT_SIM_LOG", "0", true);
        const char *verdict = judge(&f->setting, victim_trial(f->in),
                                    f->in == IN_ATTENTION ? ROUNDED_AFTER : ROUNDED_BEFORE);
        assert_true(choice_was_taken());
        if (*f->caught ? !strstr(verdict, f->caught) : *verdict)
            fail_with("with \"%s\" for \"%s\", the verdict is \"%s\"", f->replacement, f->words,
                      verdict);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(planted_faults_are_caught)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
